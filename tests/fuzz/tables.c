/* Fuzzers for the line tables of CPython and of DWARF, and for the two sources of names for
 * generated code: gdb's JIT interface and perf maps. */
#include <string.h>

#include "fuzz.h"
#include "native/dwarf_line.h"
#include "native/module.h"
#include "python/line_table.h"

#define BASE 0x1000

void fuzz_lines(struct reader input)
{
    SCOPED_ARENA(arena);
    int first_line = (int)reader_uint(&input, 4);
    uint64_t position = reader_uint(&input, 4);
    struct reader table = reader_of(input.bytes + input.at, input.size - input.at);
    for (enum line_format format = 0; format <= LINES_LOCATIONS; format++)
        lines_find(format, table, first_line, (int32_t)position);
    struct dwarf_line_table *lines =
        dwarf_line_table_open(&(struct dwarf_line_sections){table, table, table}, 0,
                              position & 1 ? "/src" : NULL, &arena);
    const uint64_t addresses[] = {position, position / 2, UINT64_MAX};
    for (size_t i = 0; lines && i < COUNT_OF(addresses); i++) {
        uint64_t file = i;
        dwarf_line_table_find(lines, addresses[i], &file, &arena);
        fuzz_touch(dwarf_line_table_file(lines, file, &arena));
    }
}

static struct reader memory;

/* With a NULL target, the fuzzer's input stands for the target's memory from BASE on. */
WRAP(bool, target_read, struct target *target, remote_addr from, void *to, size_t size)
{
    if (target)
        return REAL(target_read)(target, from, to, size);
    if (!region_contains(&(struct region){.start = BASE, .size = memory.size}, from, size))
        return false;
    memcpy(to, memory.bytes + (from - BASE), size);
    return true;
}

void fuzz_generated(struct reader input)
{
    struct jit_symbolizer jit CLEANUP(jit_clear) = {.gdb.searched = true};
    struct modules modules = {0};
    memory = input;
    *LIST_PUSH(&jit.gdb.arena, &jit.gdb.descriptors) = BASE;
    perf_map_parse(&jit.perf_map, fuzz_text(input, &jit.arena), input.size);
    /* Clearing the fingerprint forces each update. The second one meets objects that are already
     * known. */
    for (int round = 0; round < 2; round++) {
        jit.gdb.fingerprint = 0;
        jit_gdb_update(&jit.gdb, &modules);
    }
    for (remote_addr address = 0; address < 0x40; address += 0x10) {
        fuzz_touch(jit_gdb_find(&jit.gdb, address));
        fuzz_touch(jit_symbol_find(&jit.perf_map.entries, address));
    }
}

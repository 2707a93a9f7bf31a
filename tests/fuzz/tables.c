/* Tables of lines, CPython's and DWARF's, and the two sources of names for generated code. */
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
    uint64_t place = reader_uint(&input, 4);
    struct reader table = reader_of(input.bytes + input.at, input.size - input.at);
    for (enum line_format format = 0; format <= LINES_LOCATIONS; format++)
        lines_find(format, table, first_line, (int32_t)place);
    struct line_table *lines = line_table_read(&(struct line_sections){table, table, table}, 0,
                                               place & 1 ? "/src" : NULL, &arena);
    const uint64_t addresses[] = {place, place / 2, UINT64_MAX};
    for (size_t i = 0; lines && i < COUNT_OF(addresses); i++) {
        uint64_t file = i;
        line_table_find(lines, addresses[i], &file, &arena);
        fuzz_touch(line_table_file(lines, file, &arena));
    }
}

static struct reader memory;

/* With no target, the input is the memory from BASE on. */
WRAP(bool, target_read, struct target *target, remote_addr from, void *to, size_t size)
{
    if (target)
        return REAL(target_read)(target, from, to, size);
    return region_holds(&(struct region){BASE, memory.size, NULL}, from, size) &&
           memcpy(to, memory.bytes + (from - BASE), size);
}

void fuzz_generated(struct reader input)
{
    struct generated generated CLEANUP(generated_clear) = {.list.searched = true};
    struct modules modules = {0};
    memory = input;
    *LIST_PUSH(&generated.list.arena, &generated.list.descriptors) = BASE;
    perf_map_parse(&generated.map, fuzz_text(input, &generated.arena), input.size);
    for (int round = 0; round < 2; round++) {
        generated.list.fingerprint = 0;
        jit_list_update(&generated.list, &modules);
    }
    for (remote_addr address = 0; address < 0x40; address += 0x10) {
        fuzz_touch(jit_list_find(&generated.list, address));
        fuzz_touch(named_code_find(&generated.map.entries, address));
    }
}

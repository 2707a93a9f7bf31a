/* Finds separate debug files, in the places that gdb documents, and opens MiniDebugInfo. Nothing is
 * fetched from the network. */
#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <string.h>
#include <zlib.h>

#include "module.h"

/* A larger file is not checksummed: anyone can make a huge sparse file at no cost, and so stall
 * lwpstack. */
#define CHECKSUM_MAX_BYTES ((size_t)4 << 30)

/* What a candidate file must match: the build ID if there is one, else the CRC-32 from
 * .gnu_debuglink. */
struct debug_file_id {
    const char *build_id;
    uint32_t checksum;
};

static bool file_matches(const struct elf_file *file, struct debug_file_id expected)
{
    SCOPED_ARENA(scratch);
    if (expected.build_id)
        return text_equal(elf_file_build_id(file, &scratch), expected.build_id);
    return file->size <= CHECKSUM_MAX_BYTES &&
           crc32_z(0, file->bytes, file->size) == expected.checksum;
}

static bool open_if_matching(struct module *module, const char *path, struct debug_file_id expected,
                             struct elf_file *file)
{
    if (!elf_file_open(file, target_open_file(module->modules->target, path), path))
        return false;
    if (file_matches(file, expected))
        return true;
    elf_file_close(file);
    return false;
}

static bool open_by_build_id(struct module *module, const char *id, struct elf_file *file)
{
    if (!id)
        return false;
    const char *path =
        arena_printf(&module->shared->arena, DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2);
    return open_if_matching(module, path, (struct debug_file_id){.build_id = id}, file);
}

/* The directory part of `path`, including its last slash. */
static const char *directory_of(struct arena *arena, const char *path)
{
    return arena_strndup(arena, path, (size_t)(text_basename(path) - path));
}

static void open_by_debuglink(struct module *module)
{
    struct arena *arena = &module->shared->arena;
    struct debug_file_id expected = {.build_id = module->shared->build_id};
    const char *name = dwelf_elf_gnu_debuglink(module->file.elf, &expected.checksum);
    if (!name)
        return;
    const char *directory = directory_of(arena, module_path(module));
    const char *paths[] = {
        arena_printf(arena, "%s%s", directory, name),
        arena_printf(arena, "%s.debug/%s", directory, name),
        arena_printf(arena, DEBUG_ROOT "%s%s", directory, name),
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (strcmp(paths[i], module_path(module)) != 0 &&
            open_if_matching(module, paths[i], expected, &module->shared->debug))
            return;
    }
}

struct elf_file *debug_file_find(struct module *module)
{
    if (module_open(module) && !module->shared->debug_searched &&
        !open_by_build_id(module, module->shared->build_id, &module->shared->debug))
        open_by_debuglink(module);
    module->shared->debug_searched = true;
    return module->shared->debug.elf ? &module->shared->debug : NULL;
}

static void open_mini_debug_file(struct module *module)
{
    SCOPED_ARENA(scratch);
    const Elf_Data *compressed =
        elf_rawdata(elf_file_section(&module->file, ".gnu_debugdata"), NULL);
    if (!compressed || !compressed->d_buf)
        return;
    /* The decompressed size is not known, so the buffer grows until the data fits. */
    lzma_ret result = LZMA_BUF_ERROR;
    for (size_t capacity = compressed->d_size * 16 + 1;
         result == LZMA_BUF_ERROR && capacity <= MODULE_COPY_MAX_BYTES; capacity *= 4) {
        uint8_t *bytes = arena_reserve(&scratch, capacity);
        uint64_t memory_limit = MODULE_COPY_MAX_BYTES;
        size_t used = 0, size = 0;
        result = lzma_stream_buffer_decode(&memory_limit, 0, NULL, compressed->d_buf, &used,
                                           compressed->d_size, bytes, &size, capacity);
        if (result == LZMA_OK)
            elf_file_from_memory(&module->shared->mini_debug,
                                 arena_strndup(&module->shared->arena, (char *)bytes, size), size,
                                 module->shared->path);
    }
}

struct elf_file *debug_file_find_mini(struct module *module)
{
    if (module_open(module) && !module->shared->mini_debug_searched)
        open_mini_debug_file(module);
    module->shared->mini_debug_searched = true;
    return module->shared->mini_debug.elf ? &module->shared->mini_debug : NULL;
}

bool debug_file_open_alt(struct module *module, const struct elf_file *debug_file, Dwarf *dwarf,
                         struct elf_file *alt_file)
{
    struct arena *arena = &module->shared->arena;
    const char *path;
    const void *id_bytes;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf, &path, &id_bytes);
    const char *id = size > 0 ? elf_format_build_id(id_bytes, (size_t)size, arena) : NULL;
    if (!id)
        return false;
    if (path[0] != '/')
        path = arena_printf(arena, "%s%s", directory_of(arena, debug_file->path), path);
    return open_by_build_id(module, id, alt_file) ||
           open_if_matching(module, path, (struct debug_file_id){.build_id = id}, alt_file);
}

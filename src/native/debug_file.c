/* Finding separate debug files, in the places that gdb documents. Nothing is fetched. */
#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <string.h>
#include <zlib.h>

#include "module.h"

/* A sparse file can be of any size at no cost to its maker. */
#define MAX_CHECKSUMMED ((size_t)4 << 30)

/* What a candidate must match: the build ID if there is one, else the checksum. */
struct wanted {
    const char *build_id;
    uint32_t checksum;
};

static bool open_if_wanted(struct module *module, const char *path, struct wanted wanted,
                           struct elf_file *file)
{
    SCOPED_ARENA(scratch);
    if (!elf_file_open(file, target_open_file(module->owner->target, path), path))
        return false;
    if (wanted.build_id ? text_equal(elf_file_build_id(file, &scratch), wanted.build_id)
                        : file->size <= MAX_CHECKSUMMED &&
                              crc32_z(0, file->bytes, file->size) == wanted.checksum)
        return true;
    elf_file_close(file);
    return false;
}

static bool open_by_build_id(struct module *module, const char *id, struct elf_file *file)
{
    if (!id)
        return false;
    const char *path =
        arena_printf(&module->arena, DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2);
    return open_if_wanted(module, path, (struct wanted){.build_id = id}, file);
}

/* With its last slash. */
static const char *directory_of(struct arena *arena, const char *path)
{
    return arena_strndup(arena, path, (size_t)(text_basename(path) - path));
}

static void open_by_link(struct module *module)
{
    struct arena *arena = &module->arena;
    struct wanted wanted = {.build_id = module->build_id};
    const char *name = dwelf_elf_gnu_debuglink(module->file.elf, &wanted.checksum);
    if (!name)
        return;
    const char *directory = directory_of(arena, module->mapping.path);
    const char *paths[] = {
        arena_printf(arena, "%s%s", directory, name),
        arena_printf(arena, "%s.debug/%s", directory, name),
        arena_printf(arena, DEBUG_ROOT "%s%s", directory, name),
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (strcmp(paths[i], module->mapping.path) != 0 &&
            open_if_wanted(module, paths[i], wanted, &module->debug))
            return;
    }
}

struct elf_file *module_debug_file(struct module *module)
{
    if (!module->debug_searched && module_open(module) &&
        !open_by_build_id(module, module->build_id, &module->debug))
        open_by_link(module);
    module->debug_searched = true;
    return module->debug.elf ? &module->debug : NULL;
}

static void open_mini_debug_file(struct module *module)
{
    SCOPED_ARENA(scratch);
    const Elf_Data *packed = elf_rawdata(elf_file_section(&module->file, ".gnu_debugdata"), NULL);
    if (!packed || !packed->d_buf)
        return;
    lzma_ret result = LZMA_BUF_ERROR;
    for (size_t room = packed->d_size * 16 + 1; result == LZMA_BUF_ERROR && room <= MAX_IMAGE_PART;
         room *= 4) {
        uint8_t *bytes = arena_reserve(&scratch, room);
        uint64_t memory = MAX_IMAGE_PART;
        size_t used = 0, size = 0;
        result = lzma_stream_buffer_decode(&memory, 0, NULL, packed->d_buf, &used, packed->d_size,
                                           bytes, &size, room);
        if (result == LZMA_OK)
            elf_file_from_memory(&module->mini_debug,
                                 arena_strndup(&module->arena, (char *)bytes, size), size,
                                 module->mapping.path);
    }
}

struct elf_file *module_mini_debug_file(struct module *module)
{
    if (!module->mini_debug_searched && module_open(module))
        open_mini_debug_file(module);
    module->mini_debug_searched = true;
    return module->mini_debug.elf ? &module->mini_debug : NULL;
}

bool module_open_shared_debug_file(struct module *module, const struct elf_file *referrer,
                                   Dwarf *dwarf, struct elf_file *shared)
{
    struct arena *arena = &module->arena;
    const char *path;
    const void *id_bytes;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf, &path, &id_bytes);
    const char *id = size > 0 ? elf_format_build_id(id_bytes, (size_t)size, arena) : NULL;
    if (!id)
        return false;
    if (path[0] != '/')
        path = arena_printf(arena, "%s%s", directory_of(arena, referrer->path), path);
    return open_by_build_id(module, id, shared) ||
           open_if_wanted(module, path, (struct wanted){.build_id = id}, shared);
}

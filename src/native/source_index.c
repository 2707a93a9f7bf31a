/* Finds, opens and frees a module's DWARF. See source_index.h. */
#include "source_index.h"

#include <stdlib.h>

static bool has_dwarf(const struct elf_file *file)
{
    return file &&
           (elf_file_section(file, ".debug_info") || elf_file_section(file, ".zdebug_info"));
}

static struct source_index *plan_index(struct module *module)
{
    const struct elf_file *file = debug_file_find(module);
    struct source_index *source = must_calloc(sizeof(*source));
    if (!has_dwarf(file))
        file = &module->file;
    if (!has_dwarf(file) || !elf_begin(-1, ELF_C_READ_MMAP_PRIVATE, file->elf))
        return source;
    source->file = *file;
    source->plan = elf_file_plan_dwarf(file, &source->arena);
    return source;
}

static Dwarf *open_alt_dwarf(struct source_index *source, struct module *module)
{
    if (!debug_file_open_alt(module, &source->file, source->dwarf, &source->alt_file) ||
        !elf_file_prepare_dwarf(&source->alt_file, &source->arena))
        return NULL;
    elf_file_hide_debugaltlink(&source->alt_file);
    return dwarf_begin_elf(source->alt_file.elf, DWARF_C_READ, NULL);
}

static void open_dwarf(struct source_index *source, struct module *module)
{
    const struct elf_file *file = &source->file;
    if (!source->dwarf && dwarf_plan_finish(&source->plan))
        source->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    if (source->dwarf)
        source->alt_dwarf = open_alt_dwarf(source, module);
    if (source->alt_dwarf) {
        dwarf_setalt(source->dwarf, source->alt_dwarf);
    } else if (source->dwarf && elf_file_hide_debugaltlink(file)) {
        /* Opens the DWARF again without the link, so that libdw does not follow it. */
        dwarf_end(source->dwarf);
        source->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    }
    /* A libdw that does not know zstd ignores the sections, and may still open the file. */
    if (elf_file_has_zstd_section(file))
        source->failure =
            "its debug sections are compressed with zstd, which this build of "
            "lwpstack cannot read; `objcopy --compress-debug-sections=zlib` converts them";
    else if (!source->dwarf)
        source->failure = "its debug sections are damaged, or too large to unpack";
    source->sections = (struct dwarf_line_sections){
        .debug_line = elf_file_dwarf_section(file, "debug_line"),
        .debug_line_str = elf_file_dwarf_section(file, "debug_line_str"),
        .debug_str = elf_file_dwarf_section(file, "debug_str"),
    };
}

struct source_index *source_index_of(struct module *module)
{
    struct module_file *file = module->shared;
    if (!file->source) {
        file->source = module_cache_find_source(module->modules->module_cache, file->build_id)
                           ?: plan_index(module);
        file->source->users++;
    }
    return file->source;
}

void source_index_open(struct source_index *source, struct module *module)
{
    if (!source->is_open && source->file.elf)
        open_dwarf(source, module);
    source->is_open = true;
    work_item_finish(&source->read_ahead);
}

bool source_index_has_dwarf(const struct source_index *source)
{
    return source && source->is_open && source->dwarf;
}

void source_index_release(struct source_index *source)
{
    if (!source || --source->users)
        return;
    for (struct opened_unit *unit = source->units; unit; unit = unit->hh.next) {
        if (unit->split)
            split_unit_close(unit->split);
    }
    HASH_CLEAR(hh, source->units);
    dwarf_end(source->dwarf);
    dwarf_end(source->alt_dwarf);
    elf_file_close(&source->file);
    elf_file_close(&source->alt_file);
    arena_clear(&source->arena);
    free(source);
}

/* Keeps the set of modules in step with the target's mappings, opens each module's ELF file, and
 * works out its load bias. */
#include <stdlib.h>
#include <string.h>

#include "lwpstack/base_watchdog.h"
#include "lwpstack/target_elf.h"
#include "module.h"

/* Enough for the headers of any file, and for the whole vDSO. */
#define MAX_HEADER_COPY ((size_t)64 << 10)
#define DATA_COPY_MAX_BYTES ((size_t)16 << 20)

static bool is_same_image(const struct loaded_image *a, const struct loaded_image *b)
{
    bool same = mapping_has_same_file(&a->mapping, &b->mapping) &&
                a->mapping.start - a->mapping.offset == b->mapping.start - b->mapping.offset &&
                a->code.count == b->code.count;
    for (size_t i = 0; same && i < a->code.count; i++)
        same = a->code.items[i].start == b->code.items[i].start &&
               a->code.items[i].size == b->code.items[i].size;
    return same;
}

static struct module *add_module(struct modules *modules, const struct loaded_image *image)
{
    struct module *module = must_calloc(sizeof(*module));
    module->modules = modules;
    module->image = *image;
    module->image.mapping.path = arena_strdup(&module->arena, image->mapping.path);
    module->image.code = LIST_COPY(&module->arena, module->image.code);
    /* The second is an estimate, which find_bias corrects. */
    module->bias = image->has_bias ? image->bias : image->mapping.start - image->mapping.offset;
    *LIST_PUSH(&modules->arena, &modules->all) = module;
    return module;
}

static void add_range(struct modules *modules, struct module *module, const struct region *range)
{
    uint64_t first = range->start / ADDRESS_FILTER_GRANULE,
             last = (range->start + range->size - 1) / ADDRESS_FILTER_GRANULE;
    for (uint64_t bit = first; bit <= last && bit < first + ADDRESS_FILTER_BITS; bit++)
        modules->address_filter[bit % ADDRESS_FILTER_BITS / 64] |= UINT64_C(1) << bit % 64;
    *LIST_PUSH(&modules->arena, &modules->ranges) = (struct module_range){*range, module};
}

/* The modules from `first_new` on are those that this refresh has added. */
static void note_reused_addresses(struct modules *modules, size_t first_new)
{
    struct region *unloaded = &modules->unloaded;
    for (size_t i = 0; i < modules->all.count; i++) {
        struct module *module = modules->all.items[i];
        const struct region *code = module->image.code.items;
        remote_addr end = code->start + code->size, unloaded_end = unloaded->start + unloaded->size;
        if (i >= first_new) {
            module->reuses_address = code->start < unloaded_end && unloaded->start < end;
        } else if (!module->mapped) {
            unloaded->start = unloaded->size ? min_u64(unloaded->start, code->start) : code->start;
            unloaded->size = max_u64(unloaded_end, end) - unloaded->start;
        }
    }
}

void modules_refresh(struct modules *modules)
{
    SCOPED_ARENA(scratch);
    module_list current = {0};
    size_t old_count = modules->all.count;
    loaded_image_list images = loaded_images_list(modules->target, &scratch);
    FOR_EACH (image, &images) {
        struct module *module = modules_find(modules, image->code.items->start);
        if (!module || !is_same_image(&module->image, image))
            module = add_module(modules, image);
        *LIST_PUSH(&scratch, &current) = module;
    }
    if (modules->all.count != old_count || current.count != modules->mapped.count)
        modules->generation++;
    FOR_EACH (module, &modules->mapped)
        (*module)->mapped = false;
    modules->mapped.count = modules->ranges.count = 0;
    memset(modules->address_filter, 0, sizeof(modules->address_filter));
    FOR_EACH (module, &current) {
        (*module)->mapped = true;
        FOR_EACH (range, &(*module)->image.code)
            add_range(modules, *module, range);
        *LIST_PUSH(&modules->arena, &modules->mapped) = *module;
    }
    note_reused_addresses(modules, old_count);
}

struct modules *modules_new(struct target *target, struct module_cache *module_cache)
{
    struct modules *modules = must_calloc(sizeof(*modules));
    modules->target = target;
    modules->module_cache = module_cache;
    return modules;
}

static void free_module(struct module *module)
{
    module_file_release(module->shared);
    arena_clear(&module->arena);
    free(module);
}

void modules_free_unmapped(struct modules *modules)
{
    size_t kept = 0;
    FOR_EACH (module, &modules->all) {
        if ((*module)->mapped)
            modules->all.items[kept++] = *module;
        else
            free_module(*module);
    }
    modules->all.count = kept;
}

void modules_free(struct modules *modules)
{
    if (!modules)
        return;
    FOR_EACH (module, &modules->all)
        free_module(*module);
    jit_clear(&modules->jit);
    arena_clear(&modules->arena);
    free(modules);
}

uint64_t modules_generation(const struct modules *modules)
{
    return modules->generation;
}

void module_invalidate(struct module *module)
{
    module->image.mapping.inode = 0;
    module->image.mapping.device = UINT64_MAX;
}

bool module_is_mapped(const struct module *module)
{
    return module->mapped;
}

const module_list *modules_list(const struct modules *modules)
{
    return &modules->mapped;
}

struct module *modules_find(const struct modules *modules, remote_addr address)
{
    size_t low = 0, high = modules->ranges.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct module_range *found = &modules->ranges.items[middle];
        if (region_contains(&found->range, address, 1))
            return found->module;
        if (address < found->range.start)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

const char *module_path(const struct module *module)
{
    return module->image.mapping.path;
}

bool module_lacks_file(const struct module *module)
{
    return module->lacks_file;
}

const char *module_why_lines_missing(const struct module *module)
{
    return module->shared ? module->shared->lines_missing : NULL;
}

static void set_file(struct module *module, struct module_file *file)
{
    module_file_release(module->shared);
    module->shared = file;
    module->file = file->elf;
}

static bool open_from_memory(struct module *module)
{
    set_file(module, module_file_new(module_path(module)));
    struct module_file *image = module->shared;
    size_t size = min_u64(module->image.header.size, MAX_HEADER_COPY);
    char *bytes = arena_reserve(&image->arena, size);
    size = target_read_some(module->modules->target, module->image.header.start, bytes, size);
    elf_file_from_memory(&image->elf, bytes, size, image->path);
    module->file = image->elf;
    return module->file.elf;
}

/* Sets the load bias from the executable segment that overlaps the mapping. False if none does. */
static bool find_bias(struct module *module)
{
    const struct mapping *mapping = &module->image.mapping;
    size_t page_size = target_facts(module->modules->target)->page_size;
    if (module->image.has_bias)
        return module->file.elf;
    FOR_EACH (segment, &module->file.segments) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            page_start(segment->p_offset, page_size) <
                mapping->offset + (mapping->end - mapping->start) &&
            mapping->offset < segment->p_offset + segment->p_filesz) {
            module->bias = mapping->start - mapping->offset + segment->p_offset - segment->p_vaddr;
            return true;
        }
    }
    return false;
}

/* Reinstalling a package puts the same bytes under a new inode. So if the file now at the module's
 * path has the same build ID and first bytes as the image in memory, it is used instead of the
 * image. */
static bool open_reinstalled_file(struct module *module)
{
    SCOPED_ARENA(scratch);
    const char *path = module_path(module);
    const char *id = elf_file_build_id(&module->file, &scratch);
    if (!id)
        return false;
    int fd = target_open_file(module->modules->target, mapping_strip_deleted(path, &scratch));
    struct module_file *reinstalled = module_file_open(module->modules->module_cache, fd, path);
    if (!reinstalled)
        return false;
    size_t compared =
        min_u64(min_u64(reinstalled->elf.size, module->file.size), MODULE_HEADER_SIZE);
    bool same = text_equal(elf_file_build_id(&reinstalled->elf, &scratch), id) &&
                memcmp(reinstalled->elf.bytes, module->file.bytes, compared) == 0;
    if (same)
        set_file(module, reinstalled);
    else
        module_file_release(reinstalled);
    return same;
}

static void open_file(void *context)
{
    struct module *module = context;
    int fd = target_open_mapped_file(module->modules->target, &module->image.mapping,
                                     module->image.header.start);
    struct module_file *file =
        module_file_open(module->modules->module_cache, fd, module_path(module));
    if (file)
        set_file(module, file);
    else if (open_from_memory(module))
        module->lacks_file =
            !text_equal(module_path(module), "[vdso]") && !open_reinstalled_file(module);
}

bool module_open(struct module *module)
{
    if (module->shared)
        return module->file.elf;
    watchdog_run_killably(open_file, module);
    if (!find_bias(module)) {
        set_file(module, module_file_new(module_path(module)));
        module->lacks_file = false;
        return false;
    }
    if (!module->shared->build_id)
        module->shared->build_id = elf_file_build_id(&module->file, &module->shared->arena);
    module->exported = elf_file_symbols(&module->file, SHT_DYNSYM);
    if (!module->exported.count)
        module->exported = dynsym_from_memory(module);
    return true;
}

struct loaded_module module_describe(struct module *module)
{
    module_open(module);
    return (struct loaded_module){
        .path = module_path(module), .build_id = module->shared->build_id, .bias = module->bias};
}

remote_addr module_link_address(struct module *module)
{
    const Elf64_Phdr *first = module_open(module) ? elf_file_segment(&module->file, PT_LOAD) : NULL;
    return first ? page_start(first->p_vaddr, MIN_PAGE_BYTES) : 0;
}

remote_addr module_section(struct module *module, const char *name)
{
    const Elf64_Shdr *header =
        module_open(module) ? elf64_getshdr(elf_file_section(&module->file, name)) : NULL;
    return header ? module->bias + header->sh_addr : 0;
}

struct region module_bss(struct module *module)
{
    module_open(module);
    FOR_EACH (segment, &module->file.segments) {
        if (segment->p_type == PT_LOAD && segment->p_memsz > segment->p_filesz)
            return (struct region){.start = module->bias + segment->p_vaddr + segment->p_filesz,
                                   .size = segment->p_memsz - segment->p_filesz};
    }
    return (struct region){0};
}

region_list module_copy_data(struct module *module, bool with_bss, struct arena *arena)
{
    region_list copies = {0};
    size_t budget = DATA_COPY_MAX_BYTES;
    module_open(module);
    FOR_EACH (segment, &module->file.segments) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        size_t size = min_u64(with_bss ? segment->p_memsz : segment->p_filesz, budget);
        remote_addr start = (module->bias + segment->p_vaddr) & ~(sizeof(remote_addr) - 1);
        uint8_t *bytes = arena_reserve(arena, size);
        budget -= size;
        size = target_read_some(module->modules->target, start, bytes, size);
        *LIST_PUSH(arena, &copies) = (struct region){start, size, bytes};
    }
    return copies;
}

bool module_take_first_visit(struct module *module)
{
    bool first = !module->visited;
    module->visited = true;
    return first;
}

void module_set_has_python(struct module *module)
{
    module->has_python = true;
    module->methods_searched = module->methods.count;
}

static const Elf64_Phdr *loaded_segment_at(struct module *module, remote_addr address)
{
    module_open(module);
    FOR_EACH (segment, &module->file.segments) {
        if (segment->p_type == PT_LOAD &&
            address - module->bias - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

bool module_has_data_at(struct module *module, remote_addr address)
{
    const Elf64_Phdr *segment = loaded_segment_at(module, address);
    return segment && segment->p_flags & PF_W;
}

struct region module_segment_at(struct module *module, remote_addr address, bool writable_too)
{
    const Elf64_Phdr *segment = loaded_segment_at(module, address);
    if (!segment || (segment->p_flags & PF_W && !writable_too))
        return (struct region){0};
    /* Without the file there is a range but no bytes: they must come from the target. */
    struct region range = {.start = module->bias + segment->p_vaddr, .size = segment->p_filesz};
    if (segment->p_offset <= module->file.size &&
        segment->p_filesz <= module->file.size - segment->p_offset)
        range.bytes = module->file.bytes + segment->p_offset;
    return range;
}

struct region module_copy_segment(struct module *module, remote_addr address, struct arena *arena)
{
    struct region region = module_segment_at(module, address, false);
    if (!region.bytes) {
        region.size = min_u64(region.size, MODULE_COPY_MAX_BYTES);
        uint8_t *copy = arena_reserve(arena, region.size);
        region.size = target_read_some(module->modules->target, region.start, copy, region.size);
        region.bytes = copy;
    }
    return region;
}

struct pc_cache_entry *module_pc_cache_entry(struct module *module, remote_addr pc)
{
    module_open(module);
    struct module_file *file = module->shared;
    uint64_t offset = pc - module->bias;
    struct pc_cache_entry *cached = (void *)address_table_find(&file->pc_cache, offset);
    if (!cached) {
        cached = arena_alloc(&file->arena, sizeof(*cached));
        cached->offset = offset;
        address_table_add(&file->pc_cache, offset, cached, &file->arena);
    }
    return cached;
}

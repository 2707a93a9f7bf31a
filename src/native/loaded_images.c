/* Most files have one executable mapping, and the list of mappings says all about them. The
 * target's memory is read only for the others:
 *
 * - A file can have several executable segments, as after BOLT.
 * - A program can copy its code into anonymous memory or a memfd at the same address, as is done to
 *   put it on huge pages.
 *
 * In both cases the file's program headers say which ranges are its code. */
#include "loaded_images.h"

#include "lwpstack/target_elf.h"

/* So many mappings after moved code are searched for one of its file. */
#define MAX_SEGMENTS 8

/* An executable mapping that may belong to an image. */
struct code_mapping {
    const struct mapping *mapping;
    const struct mapping *file; /* a mapping of the image's file */
    struct region header;
    bool moved; /* `mapping` is not of that file */
};

struct image_search {
    struct target *target;
    struct arena *arena;
    const mapping_list *mappings;
    /* The last file whose header was passed, and so the one that moved code could belong to. */
    const struct mapping *file;
    struct region header;
    /* The layout that was read last, and the address of its header. */
    struct elf_layout layout;
    remote_addr layout_header;
};

static struct region range_of(const struct mapping *mapping)
{
    return (struct region){.start = mapping->start, .size = mapping->end - mapping->start};
}

static const struct elf_layout *layout_at(struct image_search *search, remote_addr header)
{
    if (search->layout_header != header)
        search->layout = target_read_elf_layout(search->target, header, search->arena);
    search->layout_header = header;
    return &search->layout;
}

/* Returns the mapping of the ELF header, at or below `mapping`, or NULL. In a small file, several
 * segments can begin in the first page. The header's is then the lowest. */
static const struct mapping *find_header(const mapping_list *mappings,
                                         const struct mapping *mapping)
{
    const struct mapping *header = mapping;
    while (header->offset || !mapping_has_same_file(header, mapping)) {
        if (header-- == mappings->items)
            return NULL;
    }
    while (header > mappings->items && header[-1].end == header->start && !header[-1].offset &&
           !header[-1].writable && header->inode && mapping_has_same_file(header - 1, header))
        header--;
    return header;
}

static bool is_sandwiched(const struct image_search *search, const struct mapping *mapping)
{
    const struct mapping *end = search->mappings->items + search->mappings->count;
    return search->file && mapping + 1 < end && mapping_has_same_file(mapping + 1, search->file);
}

/* A loaded file has several mappings. One with a single mapping is data, and reading a page of it
 * could wait for a file server. */
static bool file_has_segments(const struct image_search *search, const struct mapping *code)
{
    const struct mapping *end = search->mappings->items + search->mappings->count;
    bool found = search->file > code || mapping_has_same_file(search->file + 1, search->file);
    for (const struct mapping *next = code + 1; next < end && next <= code + MAX_SEGMENTS; next++)
        found |= mapping_has_same_file(next, search->file);
    return found;
}

/* A linker can put the header into the executable segment, so it is moved with the code. The file
 * then shows only in a later mapping. */
static bool holds_moved_header(struct image_search *search, const struct mapping *mapping)
{
    const struct mapping *end = search->mappings->items + search->mappings->count;
    const struct mapping *next = mapping + 1;
    if (next == end || !next->offset || mapping_has_same_file(next, mapping) ||
        find_header(search->mappings, next))
        return false;
    /* If segments are aligned to more than a page, the loader leaves a mapping in the gap. */
    const struct elf_layout *layout = layout_at(search, mapping->start);
    if (!elf_layout_maps(layout, next) && next + 1 < end && mapping_has_same_file(next + 1, next))
        next++;
    if (!elf_layout_maps(layout, next))
        return false;
    search->file = next;
    search->header = range_of(mapping);
    return true;
}

static bool is_moved_code(struct image_search *search, const struct mapping *mapping)
{
    if (*mapping->path == '[' && !text_starts_with(mapping->path, "[anon"))
        return false;
    if (search->file && mapping_has_same_file(mapping, search->file))
        return false;
    if (mapping->inode && !text_ends_with(mapping->path, " (deleted)") &&
        !is_sandwiched(search, mapping))
        return false;
    return (search->file && file_has_segments(search, mapping) &&
            elf_layout_has_code_in(layout_at(search, search->header.start), mapping)) ||
           holds_moved_header(search, mapping);
}

/* Returns false if the mapping is in no ELF file, as a JIT compiler's is. `previous` is the last
 * mapping for which it was true, or NULL. */
static bool classify(struct image_search *search, const struct mapping *mapping,
                     const struct code_mapping *previous, struct code_mapping *code)
{
    *code = (struct code_mapping){.mapping = mapping, .file = mapping};
    code->moved = is_moved_code(search, mapping);
    if (code->moved) {
        code->file = search->file;
        code->header = search->header;
        return true;
    }
    if (!mapping->inode && !text_equal(mapping->path, "[vdso]"))
        return false;
    /* A further segment can begin in the file's first page too, and so look like a header. */
    const struct mapping *header = find_header(search->mappings, mapping);
    if (previous && previous->header.start && mapping->inode &&
        mapping_has_same_file(mapping, previous->file) &&
        elf_layout_maps(layout_at(search, previous->header.start), mapping))
        code->header = previous->header;
    else if (header)
        code->header = range_of(header);
    return true;
}

static void add_range(struct loaded_image *image, remote_addr start, remote_addr end,
                      struct arena *arena)
{
    struct region *last = image->code.count ? &image->code.items[image->code.count - 1] : NULL;
    if (image->code.count && start <= last->start + last->size)
        last->size = max_u64(last->size, end - last->start);
    else
        *LIST_PUSH(arena, &image->code) = (struct region){.start = start, .size = end - start};
}

/* Adds the mapping to the image that its program headers describe. Returns false if it is no part
 * of that image: a program can map some of its file once more, at any address. */
static bool add_by_layout(struct image_search *search, const struct code_mapping *code,
                          loaded_image_list *images)
{
    const struct mapping *mapping = code->mapping;
    const struct elf_layout *layout = layout_at(search, code->header.start);
    if (!elf_layout_has_code_in(layout, mapping) ||
        !(code->moved || elf_layout_maps(layout, mapping)))
        return false;
    struct loaded_image *image = images->count ? &images->items[images->count - 1] : NULL;
    if (!images->count || !image->has_bias || image->header.start != code->header.start) {
        image = LIST_PUSH(search->arena, images);
        *image = (struct loaded_image){
            .mapping = *code->file, .header = code->header, .has_bias = true, .bias = layout->bias};
    }
    /* The kernel can have merged anonymous memory with its neighbours. */
    FOR_EACH (segment, &layout->segments) {
        struct mapping loaded = elf_layout_mapping(layout, segment);
        remote_addr start = max_u64(loaded.start, mapping->start);
        remote_addr end = min_u64(loaded.end, mapping->end);
        if (loaded.executable && start < end)
            add_range(image, start, end, search->arena);
    }
    return true;
}

static void note_header(struct image_search *search, const struct mapping *mapping)
{
    if (!mapping->inode || mapping->offset || mapping->shared || mapping->writable)
        return;
    search->file = find_header(search->mappings, mapping);
    search->header = range_of(search->file);
}

loaded_image_list loaded_images_list(struct target *target, struct arena *arena)
{
    struct image_search search = {
        .target = target, .arena = arena, .mappings = target_mappings(target)};
    LIST(struct code_mapping) codes = {0};
    FOR_EACH (mapping, search.mappings) {
        struct code_mapping code = {0};
        const struct code_mapping *previous = codes.count ? &codes.items[codes.count - 1] : NULL;
        if (mapping->executable && classify(&search, mapping, previous, &code))
            *LIST_PUSH(arena, &codes) = code;
        if (!code.moved)
            note_header(&search, mapping);
    }
    loaded_image_list images = {0};
    for (size_t i = 0; i < codes.count; i++) {
        const struct code_mapping *code = &codes.items[i];
        bool has_sibling = (i && code[-1].header.start == code->header.start) ||
                           (i + 1 < codes.count && code[1].header.start == code->header.start);
        if (code->header.start && (code->moved || has_sibling) &&
            add_by_layout(&search, code, &images))
            continue;
        struct loaded_image *image = LIST_PUSH(arena, &images);
        *image = (struct loaded_image){.mapping = *code->mapping, .header = code->header};
        add_range(image, code->mapping->start, code->mapping->end, arena);
    }
    return images;
}

/* Finding a function with no name by a message that only it prints. */
#include <string.h>

#include "unwinder.h"

/* Bytes that look like a jump can occur by chance, but not twice each way. */
#define LEAST_JUMPS 2

/* From the file, or else from the target. */
static struct region bytes_of(struct module *module, const Elf64_Phdr *segment, struct arena *arena)
{
    struct region region = module_segment_at(module, module->bias + segment->p_vaddr, false);
    if (!region.bytes) {
        uint8_t *copy = arena_reserve(arena, region.size = min_u64(region.size, MAX_IMAGE_PART));
        region.size = target_read_some(module->owner->target, region.start, copy, region.size);
        region.bytes = copy;
    }
    return region;
}

static address_list jumps_from(const struct region *text, struct region function,
                               struct arena *arena)
{
    if (!region_holds(text, function.start, function.size))
        return (address_list){0};
    function.bytes = text->bytes + (function.start - text->start);
    return code_jumps_out(&function, arena);
}

static size_t count_within(const address_list *addresses, const struct region *function)
{
    size_t count = 0;
    FOR_EACH (address, addresses)
        count += region_holds(function, *address, 1);
    return count;
}

static bool add_new(region_list *functions, struct region function, struct arena *arena)
{
    FOR_EACH (known, functions) {
        if (known->start == function.start)
            return false;
    }
    if (function.size)
        *LIST_PUSH(arena, functions) = function;
    return function.size;
}

/* A function's hot part and its cold part each have a table entry, and jump into each other. */
static void add_with_parts(struct unwinder *unwinder, const struct region *text,
                           struct region function, region_list *found, struct arena *arena)
{
    SCOPED_ARENA(scratch);
    region_list tried = {0};
    if (!add_new(found, function, arena))
        return;
    address_list jumps = jumps_from(text, function, &scratch);
    FOR_EACH (jump, &jumps) {
        bool known = !region_holds(text, *jump, 1);
        FOR_EACH (part, &tried)
            known |= region_holds(part, *jump, 1);
        struct region part = known ? (struct region){0} : cfi_function_at(unwinder, *jump);
        if (!add_new(&tried, part, &scratch) || count_within(&jumps, &part) < LEAST_JUMPS)
            continue;
        address_list back = jumps_from(text, part, &scratch);
        if (count_within(&back, &function) >= LEAST_JUMPS)
            add_new(found, part, arena);
    }
}

/* The linker can merge a text into the end of a longer one, so each is a range. */
static void find_texts(const struct region *data, const char *text, region_list *found,
                       struct arena *arena)
{
    const uint8_t *end = data->bytes + data->size;
    for (const uint8_t *at = data->bytes; (at = memmem(at, (size_t)(end - at), text, strlen(text)));
         at++) {
        const uint8_t *start = at;
        while (start > data->bytes && start[-1])
            start--;
        *LIST_PUSH(arena, found) = (struct region){data->start + (size_t)(start - data->bytes),
                                                   (size_t)(at - start) + 1, NULL};
    }
}

region_list find_string_xrefs(struct unwinder *unwinder, struct module *module, const char *text,
                              struct arena *arena)
{
    SCOPED_ARENA(scratch);
    region_list functions = {0}, texts = {0};
    struct region code = {0};
    module_open(module);
    FOR_EACH (segment, &module->file.segments) {
        if (segment->p_type != PT_LOAD || segment->p_flags & PF_W)
            continue;
        struct region bytes = bytes_of(module, segment, &scratch);
        if (region_holds(&bytes,
                         module->mapping.start + (module->mapping.end - module->mapping.start) / 2,
                         1))
            code = bytes;
        if (bytes.size)
            find_texts(&bytes, text, &texts, &scratch);
    }
    FOR_EACH (place, &texts) {
        address_list users = code_referring_to(&code, place, &scratch);
        FOR_EACH (user, &users)
            add_with_parts(unwinder, &code, cfi_function_at(unwinder, *user), &functions, arena);
    }
    return functions;
}

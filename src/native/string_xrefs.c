/* Finds a function that has no symbol by its cross-references (xrefs) to a string that only it
 * uses. */
#include <string.h>

#include "unwinder.h"

/* Two ranges of code are parts of one function if each has this many jumps into the other. Bytes
 * that resemble a jump can occur by chance, but not twice in each direction. */
#define MIN_JUMPS 2

/* `code` has the bytes of each executable segment. */
static address_list jumps_from(const region_list *code, struct region function, struct arena *arena)
{
    FOR_EACH (segment, code) {
        if (!region_contains(segment, function.start, function.size))
            continue;
        function.bytes = segment->bytes + (function.start - segment->start);
        return insn_jumps_out(&function, arena);
    }
    return (address_list){0};
}

static size_t count_within(const address_list *addresses, const struct region *function)
{
    size_t count = 0;
    FOR_EACH (address, addresses) {
        if (region_contains(function, *address, 1))
            count++;
    }
    return count;
}

/* False if `function` is empty or already in the list. */
static bool add_if_new(region_list *functions, struct region function, struct arena *arena)
{
    FOR_EACH (known, functions) {
        if (known->start == function.start)
            return false;
    }
    if (!function.size)
        return false;
    *LIST_PUSH(arena, functions) = function;
    return true;
}

/* Adds the parts that the compiler split from `function`. Its hot, warm and cold parts each have an
 * FDE, and jump into each other. */
static void add_split_parts(struct unwinder *unwinder, struct module *module,
                            const region_list *code, struct region function, region_list *found,
                            struct arena *arena)
{
    SCOPED_ARENA(scratch);
    region_list tried = {0};
    address_list jumps = jumps_from(code, function, &scratch);
    FOR_EACH (jump, &jumps) {
        bool skip = !module_code_at(module, *jump);
        FOR_EACH (part, &tried)
            skip |= region_contains(part, *jump, 1);
        if (skip)
            continue;
        struct region part = unwinder_function_at(unwinder, *jump);
        if (!add_if_new(&tried, part, &scratch) || count_within(&jumps, &part) < MIN_JUMPS)
            continue;
        address_list jumps_back = jumps_from(code, part, &scratch);
        if (count_within(&jumps_back, &function) >= MIN_JUMPS)
            add_if_new(found, part, arena);
    }
}

/* Adds a range for each occurrence of `text`, from the start of the C string that contains it up to
 * the occurrence. Code may refer to any address in that range, because the linker can merge a
 * string into the tail of a longer one. */
static void find_strings(const struct region *data, const char *text, region_list *found,
                         struct arena *arena)
{
    const uint8_t *end = data->bytes + data->size;
    for (const uint8_t *at = data->bytes; (at = memmem(at, (size_t)(end - at), text, strlen(text)));
         at++) {
        const uint8_t *start = at;
        while (start > data->bytes && start[-1])
            start--;
        *LIST_PUSH(arena, found) = (struct region){
            .start = data->start + (size_t)(start - data->bytes),
            .size = (size_t)(at - start) + 1,
        };
    }
}

region_list find_string_xrefs(struct unwinder *unwinder, struct module *module, const char *text,
                              struct arena *arena)
{
    SCOPED_ARENA(scratch);
    region_list functions = {0}, strings = {0}, code = {0};
    module_open(module);
    FOR_EACH (segment, &module->file.segments) {
        if (segment->p_type != PT_LOAD || segment->p_flags & PF_W)
            continue;
        struct region bytes =
            module_copy_segment(module, module->bias + segment->p_vaddr, &scratch);
        if (segment->p_flags & PF_X)
            *LIST_PUSH(&scratch, &code) = bytes;
        if (bytes.size)
            find_strings(&bytes, text, &strings, &scratch);
    }
    FOR_EACH (string, &strings) {
        FOR_EACH (segment, &code) {
            address_list xrefs = insn_find_xrefs(segment, string, &scratch);
            FOR_EACH (xref, &xrefs)
                add_if_new(&functions, unwinder_function_at(unwinder, *xref), arena);
        }
    }
    /* The list grows meanwhile, as a part can lead to further parts. */
    for (size_t i = 0; i < functions.count; i++)
        add_split_parts(unwinder, module, &code, functions.items[i], &functions, arena);
    return functions;
}

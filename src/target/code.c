/* Reads a target's machine code, for the functions of arch_insn.h. */
#include "lwpstack/target.h"

struct insn_window target_read_code(struct target *target, remote_addr address)
{
    struct insn_window code = {.address = address};
    const struct mapping *mapping = target_mapping_at(target, address - 1);
    size_t before = mapping ? min_u64(sizeof(code.before), address - mapping->start) : 0;
    target_read_some(target, address - before, code.before + sizeof(code.before) - before, before);
    target_read_some(target, address, code.after, sizeof(code.after));
    return code;
}

address_list target_referenced_addresses(struct target *target, remote_addr function, size_t size,
                                         struct arena *arena)
{
    uint8_t *bytes = arena_reserve(arena, size);
    size = target_read_some(target, function, bytes, size);
    return insn_referenced_addresses(&(struct region){function, size, bytes}, arena);
}

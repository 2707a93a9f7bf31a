/* Applies the cached rules for a step, and makes them for code that has no unwind table. */
#include "unwinder.h"

#define ANALYSED_FUNCTION_MAX_BYTES ((size_t)1 << 20)

enum step_result cfi_rule_apply(struct unwinder *unwinder, const struct cfi_rule *rule,
                                const struct unwind_cursor *from, struct unwind_cursor *to)
{
    if (!registers_has(&from->registers, rule->cfa_register))
        return STEP_NEEDS_REGISTER;
    remote_addr cfa = from->registers.value[rule->cfa_register] + rule->cfa_offset;
    *to = (struct unwind_cursor){.registers = from->registers};
    to->registers.known &= arch.preserved & ~(rule->saved | rule->lost);
    registers_set(&to->registers, arch.sp, cfa);
    for (uint64_t left = rule->saved; left; left &= left - 1) {
        int number = __builtin_ctzll(left);
        uint64_t value;
        if (unwinder_read_stack(unwinder, cfa - rule->saved_below_cfa[number], &value))
            registers_set(&to->registers, number, value);
    }
    if (!(rule->saved & REGISTER_BIT(arch.pc))) {
        if (!registers_has(&from->registers, arch.lr))
            return STEP_NEEDS_REGISTER;
        registers_set(&to->registers, arch.pc, from->registers.value[arch.lr]);
    }
    to->registers.value[arch.pc] &= unwinder->address_mask;
    return registers_has(&to->registers, arch.pc) ? STEP_DONE : STEP_FAILED;
}

struct cfi_rule *cfi_rule_from_code(struct unwinder *unwinder, const struct unwind_cursor *cursor)
{
    SCOPED_ARENA(scratch);
    struct module *module = unwinder->module;
    remote_addr pc = pc_for_lookup(cursor_pc(cursor), cursor->interrupted);
    struct region function = module_function_at(module, pc);
    struct region text = module_segment_at(module, pc, false);
    if (function.size > ANALYSED_FUNCTION_MAX_BYTES ||
        !region_contains(&text, function.start, function.size))
        return NULL;
    uint8_t *copy = text.bytes ? NULL : arena_reserve(&scratch, function.size);
    function.bytes = copy ?: text.bytes + (function.start - text.start);
    struct frame_shape shape;
    if ((copy && !target_read(unwinder->target, function.start, copy, function.size)) ||
        !insn_analyse_frame(&function, pc, &shape) ||
        (!shape.return_address_depth && !cursor->interrupted))
        return NULL;
    struct cfi_rule *rule = arena_alloc(&module->shared->arena, sizeof(*rule));
    rule->cfa_register = shape.cfa_register;
    rule->cfa_offset = shape.cfa_offset;
    rule->lost = arch.preserved & ~REGISTER_BIT(arch.fp);
    rule->saved_below_cfa[arch.pc] = (int32_t)shape.return_address_depth;
    rule->saved_below_cfa[arch.fp] = (int32_t)shape.frame_pointer_depth;
    rule->saved = (shape.return_address_depth ? REGISTER_BIT(arch.pc) : 0) |
                  (shape.frame_pointer_depth ? REGISTER_BIT(arch.fp) : 0);
    return rule;
}

struct region unwinder_analysed_function_at(struct unwinder *unwinder, remote_addr address)
{
    struct region function = unwinder_function_at(unwinder, address);
    struct module *module = modules_find(unwinder->modules, address);
    return !function.size && module && arch.analyses_frames ? module_function_at(module, address)
                                                            : function;
}

bool cfi_frame_record_offset(struct unwinder *unwinder, const struct unwind_cursor *cursor,
                             uint64_t *offset)
{
    if (cfi_step(unwinder, cursor, &(struct unwind_cursor){0}) != STEP_DONE)
        return false;
    const struct cfi_rule *rule =
        module_pc_cache_entry(unwinder->module, cursor_pc(cursor))->cfi_rules[cursor->interrupted];
    if (!rule || rule->cfa_register != arch.sp || !(rule->saved & REGISTER_BIT(arch.fp)))
        return false;
    *offset = rule->cfa_offset - rule->saved_below_cfa[arch.fp];
    return true;
}

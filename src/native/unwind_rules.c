/* Applies the cached rules for a step, and makes them from the code where there is no unwind table,
 * or where that is inexact. */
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

static bool analyse_function(struct unwinder *unwinder, struct region function,
                             const struct unwind_cursor *cursor, struct cfi_rule *rule)
{
    SCOPED_ARENA(scratch);
    remote_addr pc = pc_for_lookup(cursor_pc(cursor), cursor->interrupted);
    struct region text = module_segment_at(unwinder->module, pc, false);
    if (function.size > ANALYSED_FUNCTION_MAX_BYTES ||
        !region_contains(&text, function.start, function.size))
        return false;
    uint8_t *copy = text.bytes ? NULL : arena_reserve(&scratch, function.size);
    function.bytes = copy ?: text.bytes + (function.start - text.start);
    struct frame_shape shape;
    if ((copy && !target_read(unwinder->target, function.start, copy, function.size)) ||
        !insn_analyse_frame(&function, pc, &shape) ||
        (!shape.return_address_depth && !cursor->interrupted))
        return false;
    *rule = (struct cfi_rule){.cfa_register = shape.cfa_register,
                              .cfa_offset = shape.cfa_offset,
                              .lost = arch.preserved & ~REGISTER_BIT(arch.fp)};
    rule->saved_below_cfa[arch.pc] = (int32_t)shape.return_address_depth;
    rule->saved_below_cfa[arch.fp] = (int32_t)shape.frame_pointer_depth;
    rule->saved = (shape.return_address_depth ? REGISTER_BIT(arch.pc) : 0) |
                  (shape.frame_pointer_depth ? REGISTER_BIT(arch.fp) : 0);
    return true;
}

struct cfi_rule *cfi_rule_keep(struct unwinder *unwinder, const struct cfi_rule *rule)
{
    struct cfi_rule *copy = arena_reserve(&unwinder->module->shared->arena, sizeof(*copy));
    *copy = *rule;
    return copy;
}

struct cfi_rule *cfi_rule_from_code(struct unwinder *unwinder, const struct unwind_cursor *cursor)
{
    struct cfi_rule rule;
    struct region function =
        module_function_at(unwinder->module, pc_for_lookup(cursor_pc(cursor), cursor->interrupted));
    return analyse_function(unwinder, function, cursor, &rule) ? cfi_rule_keep(unwinder, &rule)
                                                               : NULL;
}

struct cfi_rule *cfi_rule_for_resolver(struct unwinder *unwinder,
                                       const struct unwind_cursor *cursor)
{
    struct region function =
        unwinder_function_at(unwinder, pc_for_lookup(cursor_pc(cursor), cursor->interrupted));
    struct unwind_cursor entry = {.interrupted = true};
    registers_set(&entry.registers, arch.pc, function.start);
    struct cfi_rule rule;
    if (!function.size || !analyse_function(unwinder, function, &entry, &rule) ||
        !rule.cfa_offset || !analyse_function(unwinder, function, cursor, &rule))
        return NULL;
    /* It leaves the preserved registers alone, and its caller's table may need them. */
    rule.lost = 0;
    return cfi_rule_keep(unwinder, &rule);
}

/* Whether the FDE begins with no frame, as the analysis assumes. That of a cold part does not. */
static bool begins_without_frame(struct unwinder *unwinder, remote_addr start, remote_addr sp)
{
    struct unwind_cursor entry = {.interrupted = true}, caller;
    remote_addr any_caller = start + arch.insn_alignment;
    registers_set(&entry.registers, arch.pc, start);
    registers_set(&entry.registers, arch.sp, sp);
    registers_set(&entry.registers, arch.lr, any_caller);
    return cfi_step(unwinder, &entry, &caller) == STEP_DONE && cursor_sp(&caller) == sp &&
           cursor_pc(&caller) == any_caller;
}

static bool is_same_frame(const struct unwind_cursor *first, const struct unwind_cursor *second)
{
    return cursor_pc(first) == cursor_pc(second) && cursor_sp(first) == cursor_sp(second) &&
           first->registers.value[arch.fp] == second->registers.value[arch.fp];
}

enum step_result cfi_check_by_code(struct unwinder *unwinder, const struct unwind_cursor *from,
                                   enum step_result by_table, struct unwind_cursor *to)
{
    remote_addr pc = cursor_pc(from);
    if (module_pc_cache_entry(unwinder->module, pc)->table_is_checked[from->interrupted])
        return by_table;
    struct region function = unwinder_function_at(unwinder, pc_for_lookup(pc, from->interrupted));
    struct cfi_rule rule;
    struct unwind_cursor caller;
    bool has_rule =
        function.size && pc != function.start && analyse_function(unwinder, function, from, &rule);
    /* A sleeper's few registers may not be enough for a comparison. */
    if (has_rule && cfi_rule_apply(unwinder, &rule, from, &caller) != STEP_DONE)
        return by_table;
    bool table_is_wrong = has_rule && (by_table != STEP_DONE || !is_same_frame(to, &caller)) &&
                          begins_without_frame(unwinder, function.start, cursor_sp(from));
    struct pc_cache_entry *cached = module_pc_cache_entry(unwinder->module, pc);
    cached->table_is_checked[from->interrupted] = true;
    if (!table_is_wrong)
        return by_table;
    cached->cfi_rules[from->interrupted] = cfi_rule_keep(unwinder, &rule);
    *to = caller;
    return STEP_DONE;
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

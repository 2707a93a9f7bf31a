/* Checking that the modules on a stack are the ones that the mappings named.
 *
 * Reading the mappings takes too long to do while a thread is held. But a library can be unloaded,
 * and another loaded at its address, between that read and the stop. So the first bytes of each
 * module that the stack may refer to are copied with it. They hold the headers and the build ID. */
#include <string.h>

#include "module.h"

static void request(struct module_proofs *proofs, struct module *module, struct arena *arena)
{
    if (!module || !module->header.start || module->proof_round == module->owner->proof_round)
        return;
    module->proof_round = module->owner->proof_round;
    /* The executable is never unloaded. */
    remote_addr entry = target_facts(module->owner->target)->entry;
    if (entry >= module->mapping.start && entry < module->mapping.end)
        return;
    *LIST_PUSH(arena, &proofs->modules) = module;
    *LIST_PUSH(arena, &proofs->copies) = (struct transfer){
        .from = module->header.start, .size = HEADER_SIZE, .to = arena_reserve(arena, HEADER_SIZE)};
}

void proofs_request(struct module_proofs *proofs, struct modules *modules, remote_addr pc,
                    const struct region *stack, struct arena *arena)
{
    if (proofs->copied == proofs->copies.count)
        modules->proof_round++;
    request(proofs, modules_find(modules, pc), arena);
    const struct module *last = NULL;
    for (size_t at = 0; at + sizeof(remote_addr) <= stack->size; at += sizeof(remote_addr)) {
        remote_addr word;
        memcpy(&word, stack->bytes + at, sizeof(word));
        if (!modules_may_hold(modules, word) ||
            (last && word >= last->mapping.start && word < last->mapping.end))
            continue;
        struct module *module = modules_find(modules, word);
        request(proofs, module, arena);
        last = module ?: last;
    }
}

void proofs_copy(struct module_proofs *proofs, struct modules *modules)
{
    if (proofs->copied < proofs->copies.count)
        target_read_many(modules->target, proofs->copies.items + proofs->copied,
                         proofs->copies.count - proofs->copied);
    proofs->copied = proofs->copies.count;
}

module_list proofs_refute(const struct module_proofs *proofs, struct arena *arena)
{
    module_list refuted = {0};
    for (size_t i = 0; i < proofs->copied; i++) {
        struct module *module = proofs->modules.items[i];
        const struct transfer *copy = &proofs->copies.items[i];
        /* A module that no unwind has opened is on no stack. */
        if (module->file.elf &&
            (!copy->done ||
             memcmp(copy->to, module->file.bytes, min_u64(HEADER_SIZE, module->file.size)) != 0))
            *LIST_PUSH(arena, &refuted) = module;
    }
    return refuted;
}

bool call_stack_is_stale(const struct call_stack *stack, const struct modules *modules,
                         const module_list *refuted)
{
    FOR_EACH (call, &stack->calls) {
        if (call->module ? !call->module->mapped : modules_find(modules, call->pc) != NULL)
            return true;
        FOR_EACH (module, refuted) {
            if (call->module == *module)
                return true;
        }
    }
    return false;
}

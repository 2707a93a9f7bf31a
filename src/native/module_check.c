/* Checks that the modules on a stack are still the ones that the mappings named.
 *
 * Reading the mappings takes too long to do while a thread is held. But a library can be unloaded,
 * and another loaded at its address, between that read and the stop. So the first bytes of each
 * module that the stack may refer to are copied along with the stack, and later compared with the
 * file. They hold the ELF headers and the build ID. */
#include <string.h>

#include "module.h"

static void request_header(struct module_check *module_check, struct module *module,
                           struct arena *arena)
{
    if (!module || !module->image.header.start ||
        module->check_round == module->modules->check_round)
        return;
    module->check_round = module->modules->check_round;
    /* The executable is never unloaded. */
    remote_addr entry = target_facts(module->modules->target)->entry;
    if (module_code_at(module, entry))
        return;
    *LIST_PUSH(arena, &module_check->modules) = module;
    *LIST_PUSH(arena, &module_check->copies) =
        (struct remote_read){.from = module->image.header.start,
                             .size = MODULE_HEADER_SIZE,
                             .to = arena_reserve(arena, MODULE_HEADER_SIZE)};
}

void module_check_begin_round(struct modules *modules)
{
    modules->check_round++;
}

void module_check_request(struct module_check *module_check, struct modules *modules,
                          const struct registers *registers, const struct region *stack,
                          struct arena *arena)
{
    request_header(module_check, modules_find(modules, registers->value[arch.pc]), arena);
    const struct module *last = NULL;
    remote_addr mask = target_address_mask(modules->target);
    if (registers_has(registers, arch.lr))
        request_header(module_check, modules_find(modules, registers->value[arch.lr] & mask),
                       arena);
    for (size_t at = 0; at + sizeof(remote_addr) <= stack->size; at += sizeof(remote_addr)) {
        remote_addr word;
        memcpy(&word, stack->bytes + at, sizeof(word));
        word &= mask;
        if (!modules_may_contain(modules, word) || (last && module_code_at(last, word)))
            continue;
        struct module *module = modules_find(modules, word);
        request_header(module_check, module, arena);
        if (module)
            last = module;
    }
}

void module_check_read(struct module_check *module_check, struct modules *modules)
{
    if (module_check->copied < module_check->copies.count)
        target_read_many(modules->target, module_check->copies.items + module_check->copied,
                         module_check->copies.count - module_check->copied);
    module_check->copied = module_check->copies.count;
}

module_list module_check_find_replaced(const struct module_check *module_check, struct arena *arena)
{
    module_list replaced = {0};
    for (size_t i = 0; i < module_check->copied; i++) {
        struct module *module = module_check->modules.items[i];
        const struct remote_read *copy = &module_check->copies.items[i];
        /* A module that no unwind has opened is on no stack. */
        if (!module->file.elf ||
            (copy->done && memcmp(copy->to, module->file.bytes,
                                  min_u64(MODULE_HEADER_SIZE, module->file.size)) == 0))
            continue;
        *LIST_PUSH(arena, &replaced) = module;
        /* A file server can give a new file the identity of an old one. But a header that cannot be
         * read, as after an exit, says nothing about a file that other processes share. */
        if (copy->done)
            module_file_forget(module->shared);
    }
    return replaced;
}

bool native_stack_is_stale(const struct native_stack *stack, const struct modules *modules,
                           const module_list *replaced)
{
    FOR_EACH (frame, &stack->frames) {
        if (frame->module && !frame->module->mapped)
            return true;
        if (!frame->module && modules_find(modules, frame->pc))
            return true;
        FOR_EACH (module, replaced) {
            if (frame->module == *module)
                return true;
        }
    }
    return false;
}

size_t native_stack_count_before_reused_address(const struct native_stack *stack)
{
    const struct native_frame *frames = stack->frames.items;
    size_t count = 0;
    while (count < stack->frames.count &&
           !(frames[count].module && frames[count].module->reuses_address))
        count++;
    return count;
}

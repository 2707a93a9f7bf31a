/* Reads the rank that a process has now. /proc/PID/environ has only the environment at the exec,
 * and setproctitle overwrites even that. So the C library's own list is read, and then whatever
 * torch.distributed was told. */
#include <string.h>

#include "lwpstack/capture.h"

#define MAX_VARIABLES 4096
/* No variable that tells of a rank is longer. */
#define MAX_VARIABLE_BYTES 128

static bool has_name(struct module *module, const char *const *prefixes, size_t count)
{
    return text_starts_with_any(text_basename(module_path(module)), prefixes, count);
}

static remote_addr environ_in(struct module *module)
{
    static const char *const names[] = {"__environ", "environ"};
    remote_addr addresses[COUNT_OF(names)] = {0};
    if (module)
        module_find_symbols(module, names, COUNT_OF(names), true, addresses);
    return addresses[0] ?: addresses[1];
}

/* An executable that uses the variable has its own copy, which the C library then uses too. */
static remote_addr find_environ(const struct inferior *inferior)
{
    static const char *const libc[] = {"libc.so", "libc-", "ld-musl"};
    remote_addr address =
        environ_in(modules_find(inferior->modules, target_facts(inferior->target)->entry));
    FOR_EACH (module, modules_list(inferior->modules)) {
        if (!address && has_name(*module, libc, COUNT_OF(libc)))
            address = environ_in(*module);
    }
    return address;
}

/* The list is empty if it cannot be found. Long variables are cut short. */
static text_list read_environment(const struct inferior *inferior, struct arena *arena)
{
    text_list environment = {0};
    remote_addr list = 0, variable = find_environ(inferior);
    if (!variable || !target_read(inferior->target, variable, &list, sizeof(list)))
        return environment;
    remote_addr *pointers = arena_reserve(arena, MAX_VARIABLES * sizeof(*pointers));
    size_t count =
        target_read_some(inferior->target, list, pointers, MAX_VARIABLES * sizeof(*pointers)) /
        sizeof(*pointers);
    LIST(struct remote_read) reads = {0};
    for (size_t i = 0; i < count && pointers[i]; i++) {
        const struct mapping *mapping = target_mapping_at(inferior->target, pointers[i]);
        char *text = arena_alloc(arena, MAX_VARIABLE_BYTES + 1);
        *LIST_PUSH(arena, &environment) = text;
        *LIST_PUSH(arena, &reads) = (struct remote_read){
            .from = pointers[i],
            .to = text,
            .size = min_u64(MAX_VARIABLE_BYTES, mapping ? mapping->end - pointers[i] : UINT64_MAX)};
    }
    target_read_many(inferior->target, reads.items, reads.count);
    return environment;
}

static bool has_torch(const struct inferior *inferior)
{
    static const char *const torch[] = {"libtorch_python"};
    FOR_EACH (module, modules_list(inferior->modules)) {
        if (has_name(*module, torch, COUNT_OF(torch)))
            return true;
    }
    return false;
}

void inferior_read_membership(struct inferior *inferior)
{
    SCOPED_ARENA(scratch);
    const struct membership *first = &target_facts(inferior->target)->membership;
    text_list environment = read_environment(inferior, &scratch);
    struct membership now = membership_from_environment(&environment);
    if (!now.has_rank && (first->has_rank || !environment.count))
        now = *first;
    if (inferior->python && has_torch(inferior))
        python_read_torch_membership(inferior->python, &now, &scratch);
    now.world.set_late = !first->has_rank || first->rank != now.rank ||
                         first->world.size != now.world.size || first->world.job != now.world.job;
    inferior->membership = now.has_rank ? now : (struct membership){0};
}

void inferior_describe_membership(const struct inferior *inferior, struct process *process)
{
    process->has_rank = inferior->membership.has_rank;
    process->rank = inferior->membership.rank;
    process->world = inferior->membership.world;
}

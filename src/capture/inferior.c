#include "lwpstack/capture.h"

#define OPEN_ALLOWANCE (5 * SECOND)

bool subject_follow_interpreter(struct subject *subject)
{
    bool was_readable = subject->python;
    bool unloaded = subject->found && !module_is_mapped(python_module(subject->found));
    if (unloaded || (subject->searched != modules_generation(subject->modules) &&
                     !(subject->found && python_has_started(subject->found)))) {
        python_free(subject->found);
        subject->found = python_find(subject->target, subject->modules, subject->unwinder);
        subject->searched = modules_generation(subject->modules);
    }
    struct interpreter *found = subject->found;
    subject->python = found && python_has_started(found) && !python_problem(found) ? found : NULL;
    return unloaded || was_readable != (subject->python != NULL);
}

static struct error *open_work(struct tracer *tracer, void *context)
{
    struct subject *subject = context;
    if (!subject->remains)
        TRY(target_open(subject->pid, &subject->target));
    else if (subject->remains->core)
        TRY(target_open_core(subject->remains, &subject->target));
    else
        TRY(held_crash_open(tracer, &subject->remains->fatality, &subject->target));
    subject->pid = target_facts(subject->target)->pid;
    subject->modules = modules_new(subject->target, subject->pool);
    subject->unwinder = unwinder_new(subject->target, subject->modules);
    subject_follow_interpreter(subject);
    return NULL;
}

struct error *subject_open(struct subject *subject, pid_t pid, struct source_pool *pool,
                           int64_t timeout)
{
    *subject = (struct subject){.pid = pid, .pool = pool};
    return tracer_run(pid, timeout + OPEN_ALLOWANCE, open_work, subject);
}

struct error *subject_open_remains(struct subject *subject, const struct remains *remains,
                                   struct source_pool *pool, int64_t timeout)
{
    *subject = (struct subject){.pid = remains->fatality.pid, .remains = remains, .pool = pool};
    return tracer_run(subject->pid, timeout + OPEN_ALLOWANCE, open_work, subject);
}

void subject_close(struct subject *subject)
{
    python_free(subject->found);
    unwinder_free(subject->unwinder);
    modules_free(subject->modules);
    target_close(subject->target);
    *subject = (struct subject){0};
}

struct error *subject_refresh(struct subject *subject)
{
    TRY(target_refresh_mappings(subject->target));
    modules_refresh(subject->modules);
    return NULL;
}

static struct error *refresh_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    return subject_refresh(context);
}

struct error *subject_reread_mappings(struct subject *subject, int64_t timeout)
{
    return tracer_run(subject->pid, timeout + HOLD_ALLOWANCE, refresh_work, subject);
}

void subject_describe(const struct subject *subject, struct process *process, struct arena *arena)
{
    const struct target_facts *facts = target_facts(subject->target);
    process->pid = facts->pid;
    process->ppid = facts->ppid;
    process->inner_pid = facts->inner_pid;
    process->has_rank = facts->rank >= 0;
    process->rank = facts->rank;
    FOR_EACH (word, &facts->cmdline)
        *LIST_PUSH(arena, &process->cmdline) = arena_strdup(arena, *word);
    if (subject->found)
        process->python_version = arena_strdup(arena, python_version(subject->found));
    process->python_unread = subject->found && python_problem(subject->found);
    if (process->python_unread)
        *LIST_PUSH(arena, &process->warnings) =
            arena_printf(arena, "process %d has native frames only: %s", facts->pid,
                         python_problem(subject->found));
    FOR_EACH (warning, &facts->warnings)
        *LIST_PUSH(arena, &process->warnings) = arena_strdup(arena, *warning);
    FOR_EACH (module, modules_list(subject->modules)) {
        if (module_lacks_file(*module) && !facts->core)
            *LIST_PUSH(arena, &process->warnings) = arena_printf(
                arena,
                "process %d: cannot open %s, so only its exported functions have names; "
                "root with CAP_SYS_ADMIN would see the others",
                facts->pid, module_path(*module));
    }
}

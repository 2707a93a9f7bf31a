/* Opens a target with its modules, unwinder and interpreter, and keeps them up to date as the
 * process loads and unloads libraries. */
#include "stop_history.h"

/* What the tracer that opens an inferior may take on top of --timeout before it is killed. */
#define OPEN_EXTRA_TIME (5 * SECOND)

/* What to open: the live process of the inferior's PID, or else a postmortem source. */
struct open_request {
    struct inferior *inferior;
    const struct postmortem_source *postmortem;
};

/* This is the one place that chooses a target's back end. */
static struct error *open_target(struct tracer *tracer, const struct open_request *request)
{
    struct target **target = &request->inferior->target;
    if (!request->postmortem)
        return target_open(request->inferior->pid, target);
    if (request->postmortem->core)
        return target_open_core(request->postmortem, target);
    return held_crash_open(tracer, &request->postmortem->fatal_signal, target);
}

static struct error *open_work(struct tracer *tracer, void *context)
{
    const struct open_request *request = context;
    struct inferior *inferior = request->inferior;
    TRY(open_target(tracer, request));
    inferior->pid = target_facts(inferior->target)->pid;
    inferior->stop_history = stop_history_new(inferior->target);
    inferior->modules = modules_new(inferior->target, inferior->module_cache);
    modules_refresh(inferior->modules);
    inferior->unwinder = unwinder_new(inferior->target, inferior->modules);
    inferior_follow_interpreter(inferior);
    inferior_read_membership(inferior);
    return NULL;
}

struct error *inferior_open(struct inferior *inferior, pid_t pid, struct module_cache *module_cache,
                            int64_t timeout)
{
    *inferior = (struct inferior){.pid = pid, .module_cache = module_cache};
    return tracer_run(pid, timeout + OPEN_EXTRA_TIME, open_work,
                      &(struct open_request){inferior, NULL});
}

struct error *inferior_open_postmortem(struct inferior *inferior,
                                       const struct postmortem_source *postmortem,
                                       struct module_cache *module_cache, int64_t timeout)
{
    *inferior =
        (struct inferior){.pid = postmortem->fatal_signal.pid, .module_cache = module_cache};
    return tracer_run(inferior->pid, timeout + OPEN_EXTRA_TIME, open_work,
                      &(struct open_request){inferior, postmortem});
}

void inferior_close(struct inferior *inferior)
{
    stop_history_free(inferior->stop_history);
    for (size_t i = 0; i < MAX_INTERPRETER_COPIES; i++)
        python_free(inferior->copies[i]);
    unwinder_free(inferior->unwinder);
    modules_free(inferior->modules);
    target_close(inferior->target);
    *inferior = (struct inferior){0};
}

void inferior_forget_thread(struct inferior *inferior, pid_t tid)
{
    stop_history_forget(inferior->stop_history, tid);
    target_forget_thread(inferior->target, tid);
}

struct error *inferior_refresh(struct inferior *inferior)
{
    TRY(target_refresh_mappings(inferior->target));
    modules_refresh(inferior->modules);
    return NULL;
}

static struct error *refresh_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    return inferior_refresh(context);
}

struct error *inferior_refresh_in_new_tracer(struct inferior *inferior, int64_t timeout)
{
    return tracer_run(inferior->pid, timeout + TRACER_EXTRA_TIME, refresh_work, inferior);
}

static const char *explain_other_python(const struct inferior *inferior, struct interpreter *copy,
                                        struct arena *arena)
{
    const char *reason = python_unreadable_reason(copy);
    return arena_printf(
        arena, "process %d runs another Python in %s: %s", inferior->pid,
        module_path(python_module(copy)),
        reason
            ?: arena_printf(arena,
                            "of that CPython %s only the frames are read, and not its GIL, "
                            "locks, tasks or thread names",
                            python_version(copy)));
}

static void add_interpreter_warnings(const struct inferior *inferior, text_list *warnings,
                                     struct arena *arena)
{
    if (inferior->any_python && python_unreadable_reason(inferior->any_python))
        *LIST_PUSH(arena, warnings) =
            arena_printf(arena, "process %d has native frames only: %s", inferior->pid,
                         python_unreadable_reason(inferior->any_python));
    if (inferior->python && !python_knows_gil(inferior->python))
        *LIST_PUSH(arena, warnings) = arena_printf(arena,
                                                   "process %d: its interpreter has no symbols, so "
                                                   "the GIL's holder and waiters are unknown",
                                                   inferior->pid);
    for (size_t i = 0; i < MAX_INTERPRETER_COPIES; i++) {
        struct interpreter *copy = inferior->copies[i];
        if (copy && copy != inferior->any_python && python_was_in_use(copy))
            *LIST_PUSH(arena, warnings) = explain_other_python(inferior, copy, arena);
    }
}

text_list inferior_warnings(const struct inferior *inferior, struct arena *arena)
{
    text_list warnings = {0};
    add_interpreter_warnings(inferior, &warnings, arena);
    FOR_EACH (warning, &target_facts(inferior->target)->warnings)
        *LIST_PUSH(arena, &warnings) = arena_strdup(arena, *warning);
    FOR_EACH (module, modules_list(inferior->modules)) {
        const char *path = module_path(*module), *why = module_why_lines_missing(*module);
        const char *missing = module_lacks_file(*module)
                                  ? target_explain_missing_file(inferior->target, path, arena)
                                  : NULL;
        if (missing)
            *LIST_PUSH(arena, &warnings) = missing;
        if (why)
            *LIST_PUSH(arena, &warnings) =
                arena_printf(arena, "source lines of %s are missing: %s", path, why);
    }
    return warnings;
}

void inferior_describe(const struct inferior *inferior, struct process *process,
                       struct arena *arena)
{
    const struct target_facts *facts = target_facts(inferior->target);
    process->pid = facts->pid;
    process->ppid = facts->ppid;
    process->inner_pid = facts->inner_pid;
    inferior_describe_membership(inferior, process);
    process->core = facts->core;
    process->forked = facts->forked;
    FOR_EACH (argument, &facts->cmdline)
        *LIST_PUSH(arena, &process->cmdline) = arena_strdup(arena, *argument);
    if (inferior->any_python)
        process->python_version = arena_strdup(arena, python_version(inferior->any_python));
    process->python_unread = inferior->any_python && python_unreadable_reason(inferior->any_python);
    text_list warnings = inferior_warnings(inferior, arena);
    FOR_EACH (warning, &warnings)
        *LIST_PUSH(arena, &process->warnings) = *warning;
}

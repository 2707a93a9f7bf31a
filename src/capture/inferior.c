/* Opens a target with its modules, unwinder and interpreter, and keeps them up to date as the
 * process loads and unloads libraries. */
#include "stop_history.h"

/* What the tracer that opens an inferior may take on top of --timeout before it is killed. */
#define OPEN_EXTRA_TIME (5 * SECOND)

bool inferior_follow_interpreter(struct inferior *inferior)
{
    bool was_readable = inferior->python;
    bool unloaded = inferior->any_python && !module_is_mapped(python_module(inferior->any_python));
    bool modules_changed = inferior->searched_generation != modules_generation(inferior->modules);
    /* An interpreter that has started is kept for as long as it stays mapped. */
    if (unloaded ||
        (modules_changed && !(inferior->any_python && python_has_started(inferior->any_python)))) {
        python_free(inferior->any_python);
        /* The tracer can end inside python_find, and inferior_close must not free this again. */
        inferior->any_python = inferior->python = NULL;
        inferior->any_python = python_find(inferior->target, inferior->modules, inferior->unwinder);
        inferior->searched_generation = modules_generation(inferior->modules);
    }
    struct interpreter *found = inferior->any_python;
    inferior->python =
        found && python_has_started(found) && !python_unreadable_reason(found) ? found : NULL;
    if (inferior->python) {
        python_locate_stdlib(inferior->python);
        python_locate_greenlets(inferior->python, inferior->modules);
    }
    return unloaded || was_readable != (inferior->python != NULL);
}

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
    inferior->modules = modules_new(inferior->target, inferior->debug_info);
    inferior->unwinder = unwinder_new(inferior->target, inferior->modules);
    inferior_follow_interpreter(inferior);
    inferior_read_membership(inferior);
    return NULL;
}

struct error *inferior_open(struct inferior *inferior, pid_t pid,
                            struct debug_info_cache *debug_info, int64_t timeout)
{
    *inferior = (struct inferior){.pid = pid, .debug_info = debug_info};
    return tracer_run(pid, timeout + OPEN_EXTRA_TIME, open_work,
                      &(struct open_request){inferior, NULL});
}

struct error *inferior_open_postmortem(struct inferior *inferior,
                                       const struct postmortem_source *postmortem,
                                       struct debug_info_cache *debug_info, int64_t timeout)
{
    *inferior = (struct inferior){.pid = postmortem->fatal_signal.pid, .debug_info = debug_info};
    return tracer_run(inferior->pid, timeout + OPEN_EXTRA_TIME, open_work,
                      &(struct open_request){inferior, postmortem});
}

void inferior_close(struct inferior *inferior)
{
    stop_history_free(inferior->stop_history);
    python_free(inferior->any_python);
    unwinder_free(inferior->unwinder);
    modules_free(inferior->modules);
    target_close(inferior->target);
    *inferior = (struct inferior){0};
}

void inferior_forget_thread(struct inferior *inferior, pid_t tid)
{
    stop_history_forget(inferior->stop_history, tid);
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
    if (process->python_unread)
        *LIST_PUSH(arena, &process->warnings) =
            arena_printf(arena, "process %d has native frames only: %s", facts->pid,
                         python_unreadable_reason(inferior->any_python));
    FOR_EACH (warning, &facts->warnings)
        *LIST_PUSH(arena, &process->warnings) = arena_strdup(arena, *warning);
    FOR_EACH (module, modules_list(inferior->modules)) {
        if (!module_lacks_file(*module))
            continue;
        const char *warning =
            target_explain_missing_file(inferior->target, module_path(*module), arena);
        if (warning)
            *LIST_PUSH(arena, &process->warnings) = warning;
    }
}

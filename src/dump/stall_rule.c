/* See stall_rule.h. */
#include "stall_rule.h"

#include "lwpstack/diagnose.h"

/* The loops of a runtime use several percent of a processor even while the job hangs. */
#define RUNTIME_CPU_DIVISOR 4
#define MAX_ANCESTORS 8

struct stall_job {
    const struct snapshot *snapshot;
    int64_t interval;
    bool has_work;      /* some thread is not idle, and is in own code or in a task */
    bool has_busy_rank; /* the same, in a rank */
    id_list launchers;  /* the processes above the ranks */
};

static bool is_work(const struct process *process, const struct thread *thread)
{
    bool is_rank = process_has_peers(process) && thread->tid == process->pid;
    return thread->activity != ACTIVITY_IDLE && !thread_runtime_name(process, thread) &&
           (is_rank || thread_has_own_code(thread) || thread_is_in_task(thread));
}

static void add_launchers(struct stall_job *job, const struct process *rank, struct arena *arena)
{
    pid_t parent = rank->ppid;
    for (int up = 0; up < MAX_ANCESTORS && !id_list_has(&job->launchers, parent); up++) {
        const struct process *found = NULL;
        FOR_EACH (process, &job->snapshot->processes)
            found = process->pid == parent ? process : found;
        if (!found || found->has_rank)
            return;
        *LIST_PUSH(arena, &job->launchers) = parent;
        parent = found->ppid;
    }
}

/* Whether the thread runs the program, and not the standard library's or a native library's part.
 */
static bool runs_program(const struct process *process, const struct thread *thread,
                         const struct place *place)
{
    if (thread->tid == process->pid)
        return true;
    if (!place->frame)
        return false;
    if (thread_innermost_python(thread))
        return frame_origin(place->frame) != STANDARD_PYTHON;
    return !process->python_version && !process->has_rank;
}

static void choose_evidence(const struct stall_job *job, const struct process *process,
                            const struct thread *thread, const struct place *place,
                            struct stall_rule *rule)
{
    bool is_idle = thread->activity == ACTIVITY_IDLE;
    bool in_own_code = thread_has_own_code(thread), in_task = thread_is_in_task(thread);
    bool in_rank = job->has_busy_rank && (process->has_rank || process->worker);
    bool only_launches = thread_has_role(thread, FRAME_LAUNCHES) && !in_own_code && !in_task;
    if (thread_runtime_name(process, thread) || only_launches ||
        id_list_has(&job->launchers, process->pid)) {
        rule->cpu_divisor = RUNTIME_CPU_DIVISOR;
        return;
    }
    /* What a rank does on the side, such as logging its GPU's temperature, is not its work. */
    if (is_idle && (in_rank || process->worker == WORKER_LOADER))
        return;
    bool is_library_timer =
        job->has_work && is_idle && !in_own_code && thread_waits_on_timer(thread);
    rule->by_place = runs_program(process, thread, place) && !is_library_timer;
    rule->is_certain = in_task || (in_own_code && !in_rank) || !job->has_work;
    rule->cpu_divisor = process->has_rank ? 0 : WORKER_CPU_DIVISOR;
}

/* A loop around a sleep may do its work in between, and nothing shows that. A loop around a wait
 * for something is there for that thing, whose coming shows by itself. */
static unsigned polling_of(const struct stall_job *job, const struct process *process,
                           const struct thread *thread, const struct known_call *call)
{
    const struct wait *wait = thread->wait;
    bool holds_up_ranks =
        process_has_peers(process) && job->snapshot->summary.items[thread->entry].behind;
    bool has_timeout =
        call->kind == CALL_REMOTE_RESULT && text_equal(call->frame->function, "wait");
    if ((holds_up_ranks && !call->kind) || call->kind == CALL_RENDEZVOUS ||
        call->kind == CALL_LOADER)
        return POLLS_ALWAYS;
    if (!wait || wait->timeout != TIMEOUT_SET)
        return POLLS_NEVER;
    if (has_timeout || wait->kind >= WAIT_PYTHON_LOCK || wait->role == ROLE_LOCK_FILE ||
        (wait->socket && wait->socket->silence >= job->interval))
        return POLLS_UNLESS_BUSY;
    return text_starts_with(wait->object ?: "", "pipe:[") ? POLLS_UNLESS_IT_READS : POLLS_NEVER;
}

static struct stall_rule rule_of(const struct stall_job *job, const struct process *process,
                                 const struct thread *thread)
{
    struct place place = place_of(thread);
    struct known_call call = known_call_of(process, thread);
    const struct wait *wait = thread->wait;
    const struct frame *innermost = thread_innermost_python(thread);
    bool in_stdlib = innermost && frame_origin(innermost) == STANDARD_PYTHON;
    struct stall_rule rule = {.polls = polling_of(job, process, thread, &call)};
    choose_evidence(job, process, thread, &place, &rule);
    /* A thread that waits for the GIL, or in a timed wait of the standard library, wakes often. The
     * native libraries of a rank wait by spinning. */
    bool wakes_often = thread->awaits_gil || (in_stdlib && thread_waits_on_timer(thread));
    bool may_spin = call.kind || (process->has_rank && place.callee);
    rule.wait_uses_cpu = wakes_often || (may_spin && !(wait && wait->timeout == TIMEOUT_NONE));
    bool in_call = place.frame && place.frame != thread->frames.items;
    if (rule.by_place && in_call && !in_stdlib && !thread->approximate &&
        rule.polls != POLLS_ALWAYS)
        rule.return_address = place.frame->address;
    if (wait && wait->kind == WAIT_SLEEP && thread->activity != ACTIVITY_IDLE &&
        wait_timeout(wait) <= RANK_PATIENCE)
        rule.sleep_left = wait->left ?: wait->length - wait->age;
    return rule;
}

struct stall_rule *stall_rules_of(const struct snapshot *snapshot, int64_t interval,
                                  struct arena *arena)
{
    struct stall_job job = {.snapshot = snapshot, .interval = interval};
    FOR_EACH (process, &snapshot->processes) {
        bool works = false;
        FOR_EACH (thread, &process->threads)
            works = works || is_work(process, thread);
        job.has_work |= works;
        job.has_busy_rank |= works && process->has_rank;
        if (works && process->has_rank)
            add_launchers(&job, process, arena);
    }
    LIST(struct stall_rule) rules = {0};
    FOR_EACH (process, &snapshot->processes) {
        FOR_EACH (thread, &process->threads)
            *LIST_PUSH(arena, &rules) = rule_of(&job, process, thread);
    }
    return rules.items;
}

bool stall_job_is_suspended(const struct snapshot *snapshot)
{
    bool any_stopped = false, any_rank_runs = false, only_ranks_stopped = true;
    FOR_EACH (process, &snapshot->processes) {
        char state = process->threads.items->state;
        bool is_stopped = state == 'T' || state == 't';
        any_stopped |= is_stopped;
        any_rank_runs |= !is_stopped && process_has_peers(process);
        only_ranks_stopped &= !is_stopped || process_has_peers(process) || process->worker;
    }
    return any_stopped && !(any_rank_runs && only_ranks_stopped);
}

/* Tells a rank that is stuck from one that is slow, by the end of its chain of waits. The rules
 * rest on how long that thread has got nowhere, and never on what one sample happens to catch, so
 * that each dump of a job gives the same verdict. lwpstack-dump(1) has them, under RANKS. */
#include "rank_graph.h"

const struct thread_facts *rank_root_of(const struct thread_facts *facts)
{
    const struct thread_facts *end = wait_chain_root(facts);
    while (facts != end && !facts->group)
        facts = facts->next;
    return facts;
}

int64_t rank_time_unmoved(const struct thread *thread)
{
    if (rank_has_moved(thread))
        return 0;
    int64_t age = thread->wait ? thread->wait->age : 0;
    return max_i64(age, max_i64(thread->unmoved, thread->stalled));
}

bool rank_has_moved(const struct thread *thread)
{
    const struct wait *wait = thread->wait;
    bool woke = thread->progress > PROGRESS_NEVER_WOKE;
    return thread->progress == PROGRESS_ADVANCING || thread->varies ||
           (woke && wait && wait->timeout == TIMEOUT_NONE && wait->kind != WAIT_GIL);
}

/* With `watch --stall`, the user has said how long is too long. */
bool rank_has_lasted(const struct diagnosis *diagnosis, const struct thread *thread, int64_t time)
{
    return !rank_has_moved(thread) && (thread->stalled || rank_time_unmoved(thread) >= time ||
                                       (diagnosis->assume_lasted && time <= SHORT_TIMEOUT));
}

static enum evidence inferred_if(bool holds)
{
    return holds ? EVIDENCE_INFERRED : EVIDENCE_NONE;
}

/* A loop that polls is stuck once it has done so for long, and no collective has ended meanwhile.
 * Two of its turns show enough if the others have waited for much longer. */
static enum evidence judge_polling(const struct diagnosis *diagnosis, const struct thread *thread,
                                   int64_t turn, int64_t waited)
{
    bool seen_twice = thread->progress > PROGRESS_NEVER_WOKE && turn && thread->unmoved >= 2 * turn;
    bool holds_up = waited >= SHORT_TIMEOUT || thread->stalled || diagnosis->assume_lasted;
    return inferred_if((holds_up && rank_has_lasted(diagnosis, thread, SHORT_TIMEOUT)) ||
                       (seen_twice && waited >= LONG_WAIT));
}

/* One long native call may be getting on, which nothing outside it shows. */
static enum evidence judge_running(const struct diagnosis *diagnosis, const struct thread *thread,
                                   int64_t waited)
{
    bool may_loop = diagnosis->assume_lasted && !thread->progress;
    if (thread->loops || thread->progress == PROGRESS_POLLING || may_loop)
        return judge_polling(diagnosis, thread, MILLISECOND, waited);
    return inferred_if(thread->stalled || (thread->progress && waited >= COLLECTIVE_TIMEOUT));
}

/* A wait that has lasted for long is no longer an inference. A dump of 0.1.0 has no times. */
static enum evidence judge_one_wait(const struct diagnosis *diagnosis, const struct thread *thread,
                                    int64_t time)
{
    if (rank_time_unmoved(thread) >= LONG_WAIT)
        return EVIDENCE_FIRM;
    return inferred_if(rank_has_lasted(diagnosis, thread, time) || !rank_time_unmoved(thread));
}

static enum evidence judge_timed_wait(const struct diagnosis *diagnosis,
                                      const struct thread *thread, int64_t waited)
{
    const struct wait *wait = thread->wait;
    int64_t length = wait->length ?: wait->left + (wait->left ? wait->age : 0);
    if (length <= SHORT_TIMEOUT)
        return judge_polling(diagnosis, thread, length, waited);
    if (length >= COLLECTIVE_TIMEOUT)
        return wait->kind == WAIT_SLEEP ? EVIDENCE_FIRM
                                        : judge_one_wait(diagnosis, thread, SHORT_TIMEOUT);
    bool has_retried = wait->socket && wait->socket->silence > max_i64(2 * length, LONG_WAIT);
    return inferred_if(thread->stalled || has_retried);
}

/* Whether the thread waits for a process of the job whose work the snapshot does not show: one that
 * was not read, or that was caught between two steps. */
static bool awaits_hidden_work(const struct thread_facts *facts)
{
    const struct wait *wait = facts->ref.thread->wait;
    if (facts->call.kind == CALL_LOADER || facts->call.kind == CALL_REMOTE_RESULT)
        return true;
    if (!wait || wait->socket || facts->next)
        return false;
    FOR_EACH (owner, &wait->owners) {
        if (wait_chain_is_for_child(&facts->ref, owner))
            return true;
    }
    return wait->kind == WAIT_CHILD || wait->role == ROLE_CHILD;
}

static enum evidence judge_thread(const struct diagnosis *diagnosis,
                                  const struct thread_facts *facts, int64_t waited)
{
    const struct thread *thread = facts->ref.thread;
    const struct wait *wait = thread->wait;
    if (thread->state == 'T' || facts->ref.process->restraints.frozen || facts->accused)
        return EVIDENCE_FIRM;
    if (rank_has_moved(thread) || thread->activity == ACTIVITY_IDLE)
        return EVIDENCE_NONE;
    if (awaits_hidden_work(facts))
        return inferred_if(thread->stalled);
    if (facts->call.kind)
        return inferred_if(rank_has_lasted(
            diagnosis, thread, facts->call.kind == CALL_GPU ? LONG_WAIT : SHORT_TIMEOUT));
    if (thread->state == 'R' || thread->awaits_gil || thread->progress == PROGRESS_SPINNING)
        return judge_running(diagnosis, thread, waited);
    if (wait && wait->timeout == TIMEOUT_SET)
        return judge_timed_wait(diagnosis, thread, waited);
    /* Native threads that seem idle may be at work for this one, between two reads. */
    bool awaits_native_work = wait && wait_is_on_futex(wait) && wait->kind < WAIT_PYTHON_LOCK &&
                              !wait->owners.count && !wait->role;
    return judge_one_wait(diagnosis, thread, awaits_native_work ? LONG_WAIT : SHORT_TIMEOUT);
}

/* Whether another thread of the process could yet end a wait that has no owner. */
static bool has_helper(const struct diagnosis *diagnosis, const struct thread_facts *root,
                       int64_t waited)
{
    const struct process *process = root->ref.process;
    const struct wait *wait = root->ref.thread->wait;
    if (!wait || !wait_is_on_futex(wait) || wait->shared || wait->owners.count || root->call.kind ||
        root->accused || root->ref.thread->stalled)
        return false;
    FOR_EACH (thread, &process->threads) {
        if (thread == root->ref.thread || thread->bystander ||
            (wait->kind >= WAIT_PYTHON_LOCK && !thread_innermost_python(thread)))
            continue;
        const struct thread_facts *other =
            rank_root_of(thread_facts_of(diagnosis, &(struct thread_ref){process, thread}));
        if (thread->activity == ACTIVITY_IDLE
                ? thread_waits_on_timer(thread) && thread_has_own_code(thread)
                : !judge_thread(diagnosis, other, waited))
            return true;
    }
    return false;
}

enum evidence rank_is_stuck(const struct diagnosis *diagnosis, const struct thread_facts *rank,
                            int64_t waited)
{
    const struct thread_facts *root = rank, *end = rank_root_of(rank);
    for (; root != end && !root->accused; root = root->next) {
        if (root->ref.thread->progress == PROGRESS_ADVANCING)
            return EVIDENCE_NONE;
    }
    return has_helper(diagnosis, root, waited) ? EVIDENCE_NONE
                                               : judge_thread(diagnosis, root, waited);
}

bool rank_may_await_work(const struct thread_facts *rank)
{
    const struct thread_facts *root = rank_root_of(rank);
    const struct wait *wait = root->ref.thread->wait;
    if (!wait || root->accused || root->ref.process != rank->ref.process)
        return false;
    if (wait->socket)
        return wait->socket->accepted;
    return wait->kind == WAIT_PYTHON_QUEUE || wait->kind == WAIT_PYTHON_EVENT ||
           wait->kind == WAIT_PYTHON_CONDITION || wait->role == ROLE_PROCESS_SEMAPHORE ||
           wait_is_multiplexed(wait) || text_equal(wait->stream, wait_stream_name(0)) ||
           root->ref.thread->activity == ACTIVITY_POLLING;
}

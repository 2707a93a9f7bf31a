/* Gives each thread its activity, and links each thread that waits to the one that holds it up. The
 * links form chains, whose last threads are the root blockers. Unlike deadlock.c, this proves
 * nothing: it follows one owner of each wait, whatever the wait's timeout. */
#include "diagnosis.h"

/* Idleness passes from owner to waiter, as from a worker to the shell that started its supervisor.
 * It is followed for this many steps. */
#define IDLE_STEPS 4
#define MAX_CHAIN_LENGTH 64
/* A timeout from this length on is no end in sight. */
#define ENDLESS_TIMEOUT (50 * MINUTE)

struct thread_facts *thread_facts_of(const struct diagnosis *diagnosis,
                                     const struct thread_ref *ref)
{
    const struct process_facts *facts =
        &diagnosis->facts[process_index_number(diagnosis, ref->process)];
    return ref->thread ? &facts->threads[process_member_index(ref->process, ref->thread)]
                       : facts->principal;
}

static void choose_principal(struct process_facts *facts, const struct process *process)
{
    facts->principal = facts->threads;
    facts->busy_threads = 0;
    for (size_t i = 0; i < process->threads.count; i++) {
        facts->busy_threads += process->threads.items[i].activity != ACTIVITY_IDLE;
        if (facts->principal->ref.thread->activity == ACTIVITY_IDLE &&
            process->threads.items[i].activity != ACTIVITY_IDLE)
            facts->principal = &facts->threads[i];
    }
}

/* Whether the holder of a lock only waits for work with it, as the waiter would in its turn. */
static bool holds_lock_idly(const struct thread *holder, const struct thread *waiter)
{
    const struct frame *theirs = location_of(holder).frame, *ours = location_of(waiter).frame;
    if (holder->task || thread_waits_on_timer(holder) || !theirs || !ours)
        return false;
    bool in_own_code = frame_origin(theirs) == OWN_PYTHON || frame_origin(ours) == OWN_PYTHON;
    return !in_own_code || text_equal(theirs->function, ours->function);
}

static enum owner_activity judge_owners(struct diagnosis *diagnosis, const struct thread_ref *ref)
{
    const struct wait *wait = ref->thread->wait;
    enum owner_activity result = OWNERS_IDLE;
    FOR_EACH (id, &wait->owners) {
        struct thread_ref owner = process_index_find_owner(diagnosis, ref->process, id);
        const struct thread *thread =
            owner.process ? thread_facts_of(diagnosis, &owner)->ref.thread : NULL;
        if (!thread)
            result = OWNERS_UNKNOWN;
        else if (thread->activity != ACTIVITY_IDLE ||
                 (wait_is_on_lock(wait) && !holds_lock_idly(thread, ref->thread)))
            return OWNERS_BUSY;
    }
    return result;
}

/* Returns whether any thread's activity has changed. */
static bool reconsider_activities(struct diagnosis *diagnosis)
{
    bool changed = false;
    for (size_t i = 0; i < diagnosis->processes.count; i++) {
        const struct process *process = diagnosis->processes.items[i];
        for (size_t k = 0; k < process_member_count(process); k++) {
            struct thread *thread = process_member(process, k);
            if (!thread->wait || !thread->wait->owners.count)
                continue;
            enum activity before = thread->activity;
            thread->activity = activity_of(
                process, thread, judge_owners(diagnosis, &(struct thread_ref){process, thread}));
            changed |= thread->activity != before;
        }
        choose_principal(&diagnosis->facts[i], process);
    }
    return changed;
}

/* Of several owners, the one that is least likely to be getting on is followed. */
static struct thread_facts *find_next(struct diagnosis *diagnosis, const struct thread_facts *facts)
{
    const struct wait *wait = facts->ref.thread->wait;
    struct thread_facts *next = NULL;
    /* Any worker of a server could accept the connection, so none of them holds it up. */
    if (!wait || facts->ref.thread->activity == ACTIVITY_IDLE ||
        (wait->socket && wait->owners.count > 1))
        return NULL;
    FOR_EACH (id, &wait->owners) {
        struct thread_ref ref = process_index_find_owner(diagnosis, facts->ref.process, id);
        if (!ref.process || (!ref.thread && ref.process == facts->ref.process))
            continue;
        /* It is not known which of a server's threads has the other end of a socket. */
        if (wait->socket &&
            diagnosis->facts[process_index_number(diagnosis, ref.process)].busy_threads > 1)
            continue;
        struct thread_facts *owner = thread_facts_of(diagnosis, &ref);
        enum activity activity = owner->ref.thread->activity;
        if (owner != facts && activity != ACTIVITY_IDLE &&
            (!next || activity < next->ref.thread->activity))
            next = owner;
    }
    return next;
}

/* Passes each thread's count on to the next, once all that wait for it have passed theirs on. That
 * never happens in a cycle, so its threads do not count each other. */
static void count_behind(struct thread_facts *facts)
{
    while (facts->next && !facts->uncounted) {
        facts->uncounted = SIZE_MAX;
        facts->next->behind.threads += facts->behind.threads;
        facts->next->behind.tasks += facts->behind.tasks;
        member_count_add(&facts->next->behind, facts->ref.thread);
        facts = facts->next;
        facts->uncounted--;
    }
}

static void add_process(struct diagnosis *diagnosis, struct process_facts *facts,
                        const struct process *process)
{
    size_t count = process_member_count(process);
    facts->threads = arena_alloc(&diagnosis->scratch, count * sizeof(*facts->threads));
    for (size_t i = 0; i < count; i++) {
        struct thread *thread = process_member(process, i);
        thread->activity = activity_of(process, thread, OWNERS_UNKNOWN);
        facts->threads[i] =
            (struct thread_facts){.ref = {process, thread}, .own_activity = thread->activity};
        if (thread->activity != ACTIVITY_IDLE)
            facts->threads[i].call = known_call_of(process, thread);
    }
    choose_principal(facts, process);
}

/* Whatever a task waits for, it cannot go on while a call keeps its thread from the event loop. */
static void link_to_loops(struct diagnosis *diagnosis, const struct process *process)
{
    struct thread_facts *loop = NULL;
    bool is_blocked = false, is_ending = false;
    FOR_EACH (task, &process->tasks) {
        if (task == process->tasks.items || task->loop_tid != task[-1].loop_tid) {
            struct thread_id id = {
                .host = process->host, .pid = process->pid, .tid = task->loop_tid};
            struct thread_ref ref = process_index_find_owner(diagnosis, process, &id);
            loop = ref.thread ? thread_facts_of(diagnosis, &ref) : NULL;
            is_blocked = loop && thread_blocks_event_loop(ref.thread);
            is_ending =
                loop && thread_is_inside(ref.thread, "asyncio/runners.py", "_cancel_all_tasks");
        }
        struct thread_facts *facts =
            thread_facts_of(diagnosis, &(struct thread_ref){process, task});
        if (loop) {
            loop->loop_tasks++;
            loop->loop_turns |= task->progress == PROGRESS_ADVANCING;
        }
        facts->outlives_run = is_ending;
        if (is_ending && task->activity == ACTIVITY_IDLE)
            task->activity = ACTIVITY_BLOCKED;
        if (is_blocked)
            facts->next = facts->blocked_loop = loop;
    }
}

bool wait_chain_occupies_loop(const struct thread_facts *facts)
{
    const struct thread *thread = facts->ref.thread;
    /* A thread has a `task_kind` only if it ran that task at two moments of the dump. */
    return thread_blocks_event_loop(thread) ||
           (thread_holds_event_loop(thread) && thread->task_kind && !facts->loop_turns);
}

void wait_chain_build(struct diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->processes.count; i++)
        add_process(diagnosis, &diagnosis->facts[i], diagnosis->processes.items[i]);
    for (int step = 0; step < IDLE_STEPS && reconsider_activities(diagnosis); step++)
        continue;
    for (size_t i = 0; i < diagnosis->processes.count; i++) {
        for (size_t k = 0; k < process_member_count(diagnosis->processes.items[i]); k++) {
            struct thread_facts *facts = &diagnosis->facts[i].threads[k];
            facts->next = find_next(diagnosis, facts);
        }
        link_to_loops(diagnosis, diagnosis->processes.items[i]);
    }
}

void wait_chain_count(struct diagnosis *diagnosis)
{
    LIST(struct thread_facts *) linked = {0};
    for (size_t i = 0; i < diagnosis->processes.count; i++) {
        for (size_t k = 0; k < process_member_count(diagnosis->processes.items[i]); k++) {
            struct thread_facts *facts = &diagnosis->facts[i].threads[k];
            if (!facts->next)
                continue;
            facts->next->uncounted++;
            *LIST_PUSH(&diagnosis->scratch, &linked) = facts;
        }
    }
    FOR_EACH (facts, &linked)
        count_behind(*facts);
}

const struct thread_facts *wait_chain_root(const struct thread_facts *facts)
{
    const struct thread_facts *passed[MAX_CHAIN_LENGTH];
    for (size_t length = 0; facts->next && length < MAX_CHAIN_LENGTH; facts = facts->next) {
        passed[length++] = facts;
        for (size_t i = 0; i < length; i++) {
            if (passed[i] == facts->next)
                return facts;
        }
    }
    return facts;
}

bool wait_chain_is_for_child(const struct thread_ref *ref, const struct thread_id *owner)
{
    const struct wait *wait = ref->thread->wait;
    bool is_child = wait->kind == WAIT_CHILD || wait->role == ROLE_CHILD ||
                    wait->role == ROLE_POOL_RESULT || wait->role == ROLE_FUTURE ||
                    wait->role == ROLE_LOADER;
    FOR_EACH (child, &ref->process->children)
        is_child |= *child == owner->pid;
    return is_child && owner->pid != ref->process->pid &&
           text_equal(owner->host, ref->process->host);
}

static bool is_blocked_endlessly(const struct thread *thread)
{
    if (thread->activity != ACTIVITY_BLOCKED || !thread->wait)
        return false;
    if (thread->wait->timeout == TIMEOUT_SET)
        return wait_timeout(thread->wait) >= ENDLESS_TIMEOUT;
    return thread->wait->age >= LONG_WAIT;
}

/* Whether some thread is at work, and so could end a wait that has no owner. */
static bool has_working_thread(const struct process *process)
{
    FOR_EACH (thread, &process->threads) {
        bool rests = thread->activity == ACTIVITY_IDLE && !thread_waits_on_timer(thread);
        if (!rests && !thread->bystander && !is_blocked_endlessly(thread))
            return true;
    }
    return false;
}

bool wait_chain_has_no_end(const struct thread_facts *facts)
{
    const struct thread *thread = facts->ref.thread;
    if (thread->state == 'T')
        return true;
    return is_blocked_endlessly(thread) &&
           !(wait_is_on_futex(thread->wait) && !thread->wait->shared &&
             has_working_thread(facts->ref.process));
}

struct member_count wait_chain_count_behind(const struct diagnosis *diagnosis,
                                            const thread_ref_list *threads)
{
    FOR_EACH (ref, threads)
        thread_facts_of(diagnosis, ref)->is_counted = true;
    /* A thread that waits for another of these is in that one's count, with all behind it. */
    struct member_count total = {0}, inside = {0};
    FOR_EACH (ref, threads) {
        const struct thread_facts *facts = thread_facts_of(diagnosis, ref);
        bool is_in_cycle = facts->next && facts->uncounted != SIZE_MAX;
        if (facts->next && facts->next->is_counted && !is_in_cycle) {
            member_count_add(&inside, ref->thread);
            continue;
        }
        total.threads += facts->behind.threads;
        total.tasks += facts->behind.tasks;
    }
    FOR_EACH (ref, threads)
        thread_facts_of(diagnosis, ref)->is_counted = false;
    return (struct member_count){total.threads - min_u64(total.threads, inside.threads),
                                 total.tasks - min_u64(total.tasks, inside.tasks)};
}

/* Describes the waits for the interpreter itself: for the GIL and, in a free-threaded build, for
 * the world to stop or to start again. The GIL changes hands all the time in a healthy job, so
 * every claim about it rests on several reads. */
#include "wait_scan.h"

/* A thread that wants the GIL wakes every 5 ms, which can spoil an attempt to catch it asleep. */
#define PROOF_ATTEMPTS 8
#define PROOF_INTERVAL (300 * MICROSECOND)
/* A holder keeps the GIL if it stays at one instruction through these reads. The first follow each
 * other at once, and the others come a little more than the usual switch interval apart. */
#define QUICK_READS 3
#define SLOW_READS 5
#define SLOW_READ_INTERVAL (6 * MILLISECOND)

/* A thread that waits for the GIL wakes every 5 ms, so it may have been captured running. It is a
 * candidate if its innermost named frame outside the system's libraries is the interpreter's. */
bool gil_may_be_awaited(const struct wait_context *context, const struct waiter *waiter)
{
    if (waiter->thread->awaits_gil)
        return true;
    if (!context->python || waiter->thread->holds_gil || waiter->thread->state != 'R')
        return false;
    FOR_EACH (frame, &waiter->thread->frames) {
        if (frame_origin(frame) != SYSTEM_NATIVE && frame_origin(frame) != SYSTEM_NAMELESS)
            return text_equal(frame->module, module_path(python_module(context->python)));
    }
    return false;
}

/* With a GIL for each interpreter, it is not known which one a thread waits for. */
static remote_addr only_holder(const struct interpreter *python)
{
    address_list holders = python_gil_holders(python);
    return holders.count == 1 && !python_has_several_gils(python) ? holders.items[0] : 0;
}

/* Returns the thread pointer of the thread that `waiter` waits for, or 0. A thread is recorded as
 * the holder a moment after it takes the GIL, and a fork can fall in between. If the child's only
 * thread then waits, the holder is among the threads that the fork left behind. */
static remote_addr awaited_holder(struct wait_context *context, const struct waiter *waiter)
{
    if (python_gil_holders(context->python).count || python_has_several_gils(context->python) ||
        !context->process.forked || context->waiters.count != 1)
        return only_holder(context->python);
    address_list pointers = python_thread_pointers(context->python);
    FOR_EACH (pointer, &pointers) {
        if (*pointer != waiter->lwp.thread_pointer)
            return *pointer;
    }
    return 0;
}

/* Reads the sleep of a thread that may have woken only to ask for the GIL again. On a busy machine
 * it can wait long for a processor to do that, so it is given time until it has used some. */
static void read_next_sleep(struct wait_scan *scan, struct lwp *lwp)
{
    struct target *target = scan->context->target;
    int64_t first_cpu_time = lwp_cpu_time(target, lwp->tid, -1);
    if (!scan->resleep_deadline)
        scan->resleep_deadline = clock_now() + scan->context->resleep_timeout;
    lwp_read_sleep_and_runs(target, lwp);
    while (!lwp->asleep && !lwp->gone && clock_now() < scan->resleep_deadline &&
           lwp_cpu_time(target, lwp->tid, -1) - first_cpu_time < MILLISECOND) {
        clock_sleep(PROOF_INTERVAL);
        lwp_read_sleep_and_runs(target, lwp);
    }
}

/* Returns the thread pointer of the GIL's holder at a moment when the thread slept in its wait for
 * the GIL and the process had no unknown thread. Returns 0 if no such moment was caught. */
static remote_addr holder_during_wait(struct wait_scan *scan, const struct waiter *waiter)
{
    struct wait_context *context = scan->context;
    for (int attempt = 0; attempt < PROOF_ATTEMPTS; attempt++) {
        struct lwp lwp = {.tid = waiter->lwp.tid};
        if (!owners_knows_all_threads(scan))
            return 0;
        read_next_sleep(scan, &lwp);
        python_begin_read(context->python, &scan->scratch);
        if (lwp.asleep && !python_awaits_gil(context->python, &lwp))
            return 0;
        if (lwp.asleep && !lwp_has_run(context->target, &lwp) && owners_knows_all_threads(scan))
            return awaited_holder(context, waiter);
        clock_sleep(PROOF_INTERVAL);
    }
    return 0;
}

static bool is_in_native_function(const struct thread *thread, const char *name)
{
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind == FRAME_PYTHON)
            break;
        if (text_equal(frame->function, name))
            return true;
    }
    return false;
}

static bool awaits_own_gil(struct wait_scan *scan, const struct waiter *waiter)
{
    if (!waiter->thread->holds_gil || !waiter->lwp.thread_pointer)
        return false;
    bool wants_gil = waiter->in_syscall ? python_awaits_gil(scan->context->python, &waiter->lwp)
                                        : is_in_native_function(waiter->thread, "take_gil");
    return wants_gil && holder_during_wait(scan, waiter) == waiter->lwp.thread_pointer;
}

static bool stays_in_one_call(struct wait_scan *scan, const struct waiter *holder)
{
    struct wait_context *context = scan->context;
    struct pystack first = python_read_stack(context->python, holder->lwp.thread_pointer, false);
    uint64_t variables = python_hash_variables(context->python, &first);
    for (int read = 0; read < QUICK_READS + SLOW_READS; read++) {
        if (read >= QUICK_READS)
            clock_sleep(SLOW_READ_INTERVAL);
        python_begin_read(context->python, &scan->scratch);
        struct pystack now = python_read_stack(context->python, holder->lwp.thread_pointer, false);
        if (only_holder(context->python) != holder->lwp.thread_pointer ||
            !python_stacks_agree(&first, &now, false) ||
            python_hash_variables(context->python, &now) != variables)
            return false;
    }
    return first.frames.count;
}

/* A thread that is short of a processor can be captured with no native frames. */
static bool may_have_woken_for_gil(const struct wait_context *context, const struct waiter *waiter)
{
    const struct thread *thread = waiter->thread;
    if (waiter->awaits_gil || thread->holds_gil || thread->state != 'R' || !thread->frames.count)
        return false;
    return thread->frames.items->kind == FRAME_PYTHON || gil_may_be_awaited(context, waiter);
}

/* While one call keeps the GIL, a thread that was captured as it woke to ask for the GIL soon
 * sleeps in that wait again. Returns whether any does. */
static bool find_woken_waiters(struct wait_scan *scan)
{
    struct wait_context *context = scan->context;
    bool found = false;
    FOR_EACH (waiter, &context->waiters) {
        struct lwp *lwp = &waiter->sleep_state;
        if (!may_have_woken_for_gil(context, waiter))
            continue;
        read_next_sleep(scan, lwp);
        waiter->awaits_gil = lwp->asleep && python_awaits_gil(context->python, lwp);
        waiter->still_blocked = waiter->awaits_gil;
        found |= waiter->awaits_gil;
    }
    return found;
}

void gil_waits_find(struct wait_scan *scan)
{
    struct wait_context *context = scan->context;
    bool any_waits = false, any_may_wait = false;
    FOR_EACH (waiter, &context->waiters) {
        bool awaits_now = awaits_own_gil(scan, waiter) ||
                          (waiter->sleep_state.asleep && gil_may_be_awaited(context, waiter) &&
                           python_awaits_gil(context->python, &waiter->sleep_state));
        waiter->awaits_gil = waiter->thread->awaits_gil || awaits_now;
        /* A thread that has woken to ask for the GIL again is still in its wait. */
        if (waiter->awaits_gil)
            waiter->still_blocked = awaits_now || !waiter->sleep_state.asleep;
        any_waits |= waiter->awaits_gil;
        any_may_wait |= may_have_woken_for_gil(context, waiter);
    }
    FOR_EACH (waiter, &context->waiters) {
        /* A holder that waits for its own GIL runs only to ask for it again. */
        bool stays = (any_waits || any_may_wait) && waiter->thread->holds_gil &&
                     !waiter->awaits_gil && waiter->thread->state == 'R' &&
                     target_has_procfs(context->target) && stays_in_one_call(scan, waiter);
        waiter->keeps_gil = stays && (find_woken_waiters(scan) || any_waits);
    }
}

static void describe_gil(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    struct wait_context *context = scan->context;
    remote_addr pointer = awaited_holder(context, waiter);
    const struct waiter *holder = owner_by_thread_pointer(scan, pointer);
    /* The futex wait has a timeout, but on expiry the thread only asks for the GIL again. */
    *wait = (struct wait){.kind = WAIT_GIL, .timeout = TIMEOUT_NONE, .syscall = "futex"};
    if (holder && holder->thread->holds_gil && (holder != waiter || awaits_own_gil(scan, waiter)))
        owner_add_thread(scan, wait, holder);
    if (holder || !pointer || !context->process.forked)
        return;
    FOR_EACH (other, &context->waiters) {
        if (other->thread->holds_gil)
            return;
    }
    if (holder_during_wait(scan, waiter) == pointer)
        owner_add_recorded(scan, pointer, wait);
}

static bool stops_world(const struct thread *thread)
{
    return is_in_native_function(thread, "stop_the_world") &&
           !is_in_native_function(thread, "_PyMutex_LockTimed");
}

/* A thread that stops the world waits for each thread that is still attached to the interpreter,
 * and every thread that has paused waits for it. */
static bool describe_stop_the_world(struct wait_scan *scan, const struct waiter *waiter,
                                    struct wait *wait)
{
    *wait = (struct wait){.kind = WAIT_FUTEX, .timeout = TIMEOUT_NONE, .syscall = "futex"};
    if (stops_world(waiter->thread)) {
        wait->role = ROLE_STOPS_WORLD;
        address_list attached = python_attached_threads(scan->context->python);
        FOR_EACH (pointer, &attached) {
            const struct waiter *owner = owner_by_thread_pointer(scan, *pointer);
            if (owner && owner != waiter)
                owner_add_thread(scan, wait, owner);
        }
    } else if (waiter->in_syscall &&
               is_in_native_function(waiter->thread, "_PyThreadState_Attach") &&
               is_in_native_function(waiter->thread, "_PyParkingLot_Park")) {
        FOR_EACH (other, &scan->context->waiters) {
            if (stops_world(other->thread))
                owner_add_thread(scan, wait, other);
        }
        wait->role = wait->owners.count ? ROLE_WORLD_STOPPED : ROLE_NONE;
    }
    return wait->role;
}

bool gil_wait_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    if (!waiter->awaits_gil)
        return describe_stop_the_world(scan, waiter, wait);
    describe_gil(scan, waiter, wait);
    return true;
}

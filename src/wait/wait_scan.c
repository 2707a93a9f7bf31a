/* The wait scan and its confirmation. The scan records each sleeping thread's count of runs, and
 * only then reads the owners. If the confirmation finds that no thread of a cycle has run since,
 * all of them were in the cycle at the same time. */
#include "wait_scan.h"

#include <string.h>
#include <uthash.h>

/* A thread that was stopped and released needs a little CPU time to go back into its syscall. A
 * thread that uses more than RESLEEP_MAX_CPU_TIME has really woken up. */
#define RESLEEP_POLL_INTERVAL (200 * MICROSECOND)
#define RESLEEP_MAX_CPU_TIME (500 * MICROSECOND)
/* How long the scan of one process may go on looking up the names of locks. */
#define NAMING_TIMEOUT (200 * MILLISECOND)

/* The most native frames that a C library puts between its caller and a blocking syscall. */
#define MAX_LIBC_WAIT_FRAMES 5

struct object_name_entry {
    remote_addr address;
    struct object_name name;
    UT_hash_handle hh;
};

struct object_name *wait_scan_object_name(struct wait_scan *scan, remote_addr address)
{
    struct object_name_entry *known;
    HASH_FIND(hh, scan->object_names, &address, sizeof(address), known);
    if (!known && clock_now() < scan->naming_deadline) {
        known = arena_alloc(&scan->scratch, sizeof(*known));
        known->address = address;
        HASH_ADD(hh, scan->object_names, address, sizeof(address), known);
    }
    return known ? &known->name : NULL;
}

bool waiter_is_in_function(const struct waiter *waiter, const char *substring)
{
    size_t depth = 0;
    const char *library = NULL;
    FOR_EACH (frame, &waiter->thread->frames) {
        if (frame->kind == FRAME_KERNEL)
            continue;
        if (!library)
            library = frame->module;
        /* With a link register, a guess within the library rests on a direct call. */
        if (depth == MAX_LIBC_WAIT_FRAMES || !text_equal(frame->module, library) ||
            (frame->guessed && arch.lr == NO_REGISTER))
            break;
        if (frame->function && strstr(frame->function, substring))
            return true;
        if (!frame->inlined)
            depth++;
    }
    return false;
}

bool waiter_is_idle(const struct wait_scan *scan, const struct waiter *waiter)
{
    struct thread thread = *waiter->thread;
    thread.wait = waiter->wait;
    return waiter->wait && waiter->still_blocked &&
           activity_of(&scan->context->process, &thread, OWNERS_UNKNOWN) == ACTIVITY_IDLE;
}

address_list waiter_stack_pointers(struct wait_scan *scan, const struct waiter *waiter, size_t size)
{
    struct target *target = scan->context->target;
    remote_addr *words = arena_reserve(&scan->scratch, size);
    remote_addr sp = waiter->sleep_state.registers.value[arch.sp];
    /* A thread's stack ends below its struct pthread, and another's can follow. */
    if (waiter->lwp.thread_pointer > sp)
        size = min_u64(size, waiter->lwp.thread_pointer - sp);
    size_t count = target_read_some(target, sp, words, size) / sizeof(*words);
    address_list pointers = {0};
    for (size_t i = 0; i < count; i++) {
        const struct mapping *mapping = target_mapping_at(target, words[i]);
        if (mapping && !mapping->executable)
            *LIST_PUSH(&scan->scratch, &pointers) = words[i];
    }
    return pointers;
}

static void begin_pass(struct wait_scan *scan, struct wait_context *context)
{
    size_t count = context->waiters.count;
    *scan = (struct wait_scan){.context = context};
    scan->inner_tids = arena_alloc(&scan->scratch, count * sizeof(pid_t));
    scan->python_stacks = arena_alloc(&scan->scratch, count * sizeof(struct pystack *));
}

static void end_pass(struct wait_scan *scan)
{
    if (scan->context->python)
        python_end_read(scan->context->python);
    HASH_CLEAR(hh, scan->object_names);
    arena_clear(&scan->scratch);
}

/* Whether the thread was waiting when it was captured. A thread stopped by job control or by a
 * debugger does not count: the stop has interrupted its syscall, which may not resume. */
static bool was_waiting(const struct waiter *waiter)
{
    return waiter->in_syscall && waiter->thread->state != 'T' && waiter->thread->state != 't';
}

/* Whether the GIL's holder is waiting, or may be a thread that a fork left behind. */
static bool gil_may_stay_held(const struct wait_context *context)
{
    bool has_holder = false;
    FOR_EACH (waiter, &context->waiters) {
        if (waiter->thread->holds_gil && was_waiting(waiter))
            return true;
        has_holder |= waiter->thread->holds_gil;
    }
    return !has_holder && context->process.forked;
}

/* A thread that is expected to fall asleep again, but has not been seen asleep yet. */
struct pending_sleeper {
    struct waiter *waiter;
    int64_t first_cpu_time; /* its CPU time when it was first seen running, or -1 */
};

/* Whether the thread was read asleep, and has not run since. */
static bool has_slept_on(const struct wait_context *context, const struct waiter *waiter)
{
    return waiter->thread->read_method == READ_ASLEEP && waiter->lwp.asleep && waiter->lwp.runs &&
           !lwp_was_scheduled(context->target, &waiter->lwp);
}

/* Sets each waiter's `sleep_state`, and gives released threads time to fall asleep again. */
static void record_sleep_states(struct wait_scan *scan)
{
    struct wait_context *context = scan->context;
    bool gil_stays_held = gil_may_stay_held(context);
    LIST(struct pending_sleeper) pending = {0};
    FOR_EACH (waiter, &context->waiters) {
        waiter->sleep_state =
            (struct lwp){.tid = waiter->lwp.tid, .thread_pointer = waiter->lwp.thread_pointer};
        if (waiter->lwp.stack_hash)
            waiter->sleep_state = waiter->lwp;
        if (has_slept_on(context, waiter)) {
            waiter->sleep_state = waiter->lwp;
            scan->python_stacks[waiter - context->waiters.items] = waiter->python;
            continue;
        }
        if (waiter->thread->state != 'R' || (gil_stays_held && gil_may_be_awaited(context, waiter)))
            *LIST_PUSH(&scan->scratch, &pending) =
                (struct pending_sleeper){.waiter = waiter, .first_cpu_time = -1};
    }
    int64_t deadline = clock_now() + context->resleep_timeout;
    while (pending.count) {
        size_t still_pending = 0;
        FOR_EACH (sleeper, &pending) {
            struct lwp *sleep_state = &sleeper->waiter->sleep_state;
            lwp_read_sleep_and_runs(context->target, sleep_state);
            if (!lwp_is_running(sleep_state))
                continue;
            int64_t cpu_time = lwp_cpu_time(context->target, sleep_state->tid, -1);
            if (sleeper->first_cpu_time < 0)
                sleeper->first_cpu_time = cpu_time;
            if (cpu_time - sleeper->first_cpu_time < RESLEEP_MAX_CPU_TIME)
                pending.items[still_pending++] = *sleeper;
        }
        pending.count = clock_now() < deadline ? still_pending : 0;
        if (pending.count)
            clock_sleep(RESLEEP_POLL_INTERVAL);
    }
}

/* Fills in `wait`, or returns false if the thread was not waiting. */
static bool describe_wait(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    struct wait_context *context = scan->context;
    if (context->python && gil_wait_describe(scan, waiter, wait))
        return true;
    if (!was_waiting(waiter) || !syscall_describe(scan, waiter, wait))
        return false;
    if (wait->kind == WAIT_FUTEX) {
        libc_lock_describe(scan, waiter, wait);
        native_guard_describe(scan, waiter, wait);
    }
    if (context->python)
        python_wait_describe(scan, waiter, wait);
    process_wait_find_owners(scan, waiter, wait);
    own_process_note_wait(scan, wait);
    if (signal_alarm_may_end(scan, waiter, wait))
        wait->timeout = TIMEOUT_UNKNOWN;
    if (waiter->thread->state == 'D' && waiter->still_blocked)
        wait->wchan = lwp_read_wchan(context->target, waiter->lwp.tid, context->arena);
    return true;
}

/* Whether a thread in this wait wakes regularly only to ask again, so that a wakeup proves nothing.
 */
static bool retries(const struct wait *wait)
{
    return wait->kind == WAIT_GIL || wait->role == ROLE_STOPS_WORLD;
}

/* Many a service waits on an Event until it is told to stop, and does its work on a timer. */
static bool may_await_shutdown(const struct wait_scan *scan, const struct waiter *waiter,
                               const struct wait *wait)
{
    if (wait->kind != WAIT_PYTHON_EVENT || thread_is_in_task(waiter->thread))
        return false;
    FOR_EACH (other, &scan->context->waiters) {
        if (other->bystander)
            return true;
    }
    return false;
}

static bool is_internal(struct wait_scan *scan, const struct waiter *waiter,
                        const struct wait *wait)
{
    return wait_is_on_futex(wait) && !wait->shared && !wait->owners.count && !wait->orphaned &&
           wait->timeout == TIMEOUT_NONE && !retries(wait) && wait->kind != WAIT_JOIN &&
           wait->kind != WAIT_PYTHON_JOIN && !may_await_shutdown(scan, waiter, wait) &&
           !signal_handler_may_end(scan, waiter, wait) && owners_no_new_threads(scan);
}

/* Adds what can be said of a wait only once the other threads have been described. */
static void infer_owners(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    if (scan->context->python && waiter->still_blocked)
        python_lock_infer_owner(scan, waiter, wait);
    /* Without a count of its runs, nothing proves that the thread has not left and come back. */
    wait->inferred |= waiter->lwp.stack_hash && !waiter->sleep_state.runs && wait->owners.count;
    wait->internal = waiter->still_blocked && is_internal(scan, waiter, wait);
}

void waits_scan(struct wait_context *context)
{
    struct wait_scan scan;
    begin_pass(&scan, context);
    record_sleep_states(&scan);
    scan.naming_deadline = clock_now() + NAMING_TIMEOUT;
    FOR_EACH (waiter, &context->waiters)
        waiter->still_blocked =
            waiter->sleep_state.asleep && lwp_is_in_same_call(&waiter->lwp, &waiter->sleep_state);
    if (context->python) {
        python_begin_read(context->python, &scan.scratch);
        gil_waits_find(&scan);
    }
    signal_handlers_find(&scan);
    FOR_EACH (waiter, &context->waiters) {
        struct wait *wait = arena_reserve(context->arena, sizeof(*wait));
        waiter->wait = describe_wait(&scan, waiter, wait) ? wait : NULL;
    }
    bystanders_find(&scan);
    FOR_EACH (waiter, &context->waiters) {
        if (waiter->wait)
            infer_owners(&scan, waiter, waiter->wait);
    }
    wait_ages_read(&scan);
    task_waits_describe(&scan);
    rank_state_read(&scan);
    end_pass(&scan);
}

/* Whether the confirmation has to describe the wait again. */
static bool has_owners(const struct waiter *waiter)
{
    const struct wait *wait = waiter->wait;
    return wait && !wait->internal && !waiter->linked && (wait->owners.count || wait->orphaned);
}

static bool any_has_owners(const struct wait_context *context)
{
    FOR_EACH (waiter, &context->waiters) {
        if (has_owners(waiter))
            return true;
    }
    return false;
}

static bool has_same_owners(struct wait_scan *scan, const struct waiter *waiter)
{
    const struct wait *before = waiter->wait;
    struct wait now;
    if (before->internal)
        return owners_no_new_threads(scan);
    if (!has_owners(waiter))
        return true;
    if (!describe_wait(scan, waiter, &now))
        return false;
    infer_owners(scan, waiter, &now);
    return now.kind == before->kind && now.role == before->role &&
           wait_has_same_owners(&now, before);
}

/* A wait that retries has lasted if that of one of its owners has, or if gil_waits.c has proved
 * that its owner is the thread itself or is gone. */
static bool has_lasting_owner(const struct wait_context *context, const struct wait *wait)
{
    FOR_EACH (owner, &wait->owners) {
        FOR_EACH (other, &context->waiters) {
            if (other->thread->tid == owner->tid && other->wait && other->wait->confirmed &&
                (!retries(other->wait) || (other->awaits_gil && other->thread->holds_gil)))
                return true;
        }
    }
    return wait->orphaned;
}

void waits_confirm(struct wait_context *context)
{
    struct wait_scan scan;
    task_waits_confirm(context);
    begin_pass(&scan, context);
    if (any_has_owners(context)) {
        if (context->python)
            python_begin_read(context->python, &scan.scratch);
        signal_handlers_find(&scan);
    }
    FOR_EACH (waiter, &context->waiters) {
        if (waiter->wait)
            waiter->wait->confirmed =
                (waiter->still_blocked || waiter->wait->role == ROLE_STOPS_WORLD) &&
                has_same_owners(&scan, waiter);
    }
    FOR_EACH (waiter, &context->waiters) {
        if (waiter->wait && waiter->wait->confirmed && !retries(waiter->wait))
            waiter->wait->confirmed = !lwp_has_run(context->target, &waiter->sleep_state);
    }
    FOR_EACH (waiter, &context->waiters) {
        if (waiter->wait && waiter->wait->confirmed && retries(waiter->wait))
            waiter->wait->confirmed = has_lasting_owner(context, waiter->wait);
    }
    end_pass(&scan);
}

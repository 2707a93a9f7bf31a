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
        if (depth == MAX_LIBC_WAIT_FRAMES || !text_equal(frame->module, library) || frame->guessed)
            break;
        if (frame->function && strstr(frame->function, substring))
            return true;
        if (!frame->inlined)
            depth++;
    }
    return false;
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

/* A thread that waits for the GIL wakes every 5 ms, so it may have been captured running. It is a
 * candidate if its innermost named frame outside the system's libraries is the interpreter's. */
static bool may_await_gil(const struct wait_context *context, const struct waiter *waiter)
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

static bool gil_holder_is_waiting(const struct wait_context *context)
{
    FOR_EACH (waiter, &context->waiters) {
        if (waiter->thread->holds_gil && was_waiting(waiter))
            return true;
    }
    return false;
}

/* Whether the scan found the thread asleep where it was captured: with the same stack pointer and
 * program counter and, in a syscall, the same first two arguments. The syscall's number is not
 * compared, as a stop can change it to restart_syscall. */
static bool is_in_same_syscall(const struct waiter *waiter)
{
    const struct lwp *before = &waiter->lwp, *now = &waiter->sleep_state;
    if (!now->asleep || now->registers.value[arch.sp] != before->registers.value[arch.sp] ||
        now->registers.value[arch.pc] != before->registers.value[arch.pc])
        return false;
    if (!was_waiting(waiter) || before->syscall < 0)
        return true;
    return memcmp(now->arguments, before->arguments, 2 * sizeof(uint64_t)) == 0;
}

/* A thread that is expected to fall asleep again, but has not been seen asleep yet. */
struct pending_sleeper {
    struct waiter *waiter;
    int64_t first_cpu_time; /* its CPU time when it was first seen running, or -1 */
};

/* Sets each waiter's `sleep_state`, and gives released threads time to fall asleep again. */
static void record_sleep_states(struct wait_scan *scan)
{
    struct wait_context *context = scan->context;
    bool gil_holder_waits = gil_holder_is_waiting(context);
    LIST(struct pending_sleeper) pending = {0};
    FOR_EACH (waiter, &context->waiters) {
        waiter->sleep_state =
            (struct lwp){.tid = waiter->lwp.tid, .thread_pointer = waiter->lwp.thread_pointer};
        if (waiter->thread->state != 'R' || (gil_holder_waits && may_await_gil(context, waiter)))
            *LIST_PUSH(&scan->scratch, &pending) =
                (struct pending_sleeper){.waiter = waiter, .first_cpu_time = -1};
    }
    int64_t deadline = clock_now() + context->resleep_timeout;
    while (pending.count) {
        size_t still_pending = 0;
        FOR_EACH (sleeper, &pending) {
            struct lwp *sleep_state = &sleeper->waiter->sleep_state;
            lwp_read_sleep_and_runs(context->target, sleep_state);
            if (sleep_state->asleep || sleep_state->gone)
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
    if (waiter->awaits_gil) {
        python_wait_describe_gil(scan, wait);
        return true;
    }
    if (!was_waiting(waiter) || !syscall_describe(scan, waiter, wait))
        return false;
    if (wait->kind == WAIT_FUTEX)
        libc_lock_describe(scan, waiter, wait);
    if (context->python)
        python_wait_describe(scan, waiter, wait);
    process_wait_find_owners(scan, waiter, wait);
    if (waiter->thread->state == 'D' && waiter->still_blocked)
        wait->wchan = lwp_read_wchan(context->target, waiter->lwp.tid, context->arena);
    return true;
}

void waits_scan(struct wait_context *context)
{
    struct wait_scan scan;
    begin_pass(&scan, context);
    record_sleep_states(&scan);
    scan.naming_deadline = clock_now() + NAMING_TIMEOUT;
    if (context->python)
        python_begin_read(context->python, &scan.scratch);
    FOR_EACH (waiter, &context->waiters) {
        bool awaits_gil_now = context->python && waiter->sleep_state.asleep &&
                              may_await_gil(context, waiter) &&
                              python_awaits_gil(context->python, &waiter->sleep_state);
        waiter->awaits_gil = context->python && (waiter->thread->awaits_gil || awaits_gil_now);
        waiter->still_blocked = waiter->awaits_gil ? awaits_gil_now : is_in_same_syscall(waiter);
    }
    FOR_EACH (waiter, &context->waiters) {
        struct wait *wait = arena_reserve(context->arena, sizeof(*wait));
        waiter->wait = describe_wait(&scan, waiter, wait) ? wait : NULL;
    }
    end_pass(&scan);
}

static bool has_same_owners(struct wait_scan *scan, const struct waiter *waiter)
{
    const struct wait *before = waiter->wait;
    struct wait now;
    if (!before->owners.count && !before->orphaned)
        return true;
    bool same = describe_wait(scan, waiter, &now) && now.kind == before->kind &&
                now.orphaned == before->orphaned && now.owners.count == before->owners.count;
    for (size_t i = 0; same && i < now.owners.count; i++)
        same = now.owners.items[i].pid == before->owners.items[i].pid &&
               now.owners.items[i].tid == before->owners.items[i].tid;
    return same;
}

void waits_confirm(struct wait_context *context)
{
    struct wait_scan scan;
    begin_pass(&scan, context);
    if (context->python)
        python_begin_read(context->python, &scan.scratch);
    FOR_EACH (waiter, &context->waiters) {
        if (waiter->wait)
            waiter->wait->confirmed = waiter->still_blocked && has_same_owners(&scan, waiter);
    }
    bool gil_holder_confirmed = false;
    FOR_EACH (waiter, &context->waiters) {
        if (!waiter->wait || waiter->awaits_gil)
            continue;
        waiter->wait->confirmed =
            waiter->wait->confirmed && !lwp_has_run(context->target, &waiter->sleep_state);
        gil_holder_confirmed |= waiter->thread->holds_gil && waiter->wait->confirmed;
    }
    /* Threads that wait for the GIL keep waking, so lwp_has_run says nothing about them. Their
     * waits have lasted if the wait of the GIL's holder has. */
    FOR_EACH (waiter, &context->waiters) {
        if (waiter->wait && waiter->awaits_gil)
            waiter->wait->confirmed &= gil_holder_confirmed && waiter->wait->owners.count;
    }
    end_pass(&scan);
}

/* The two looks. The first begins to watch every sleeper, and only then reads the owners. If the
 * second finds that none of a cycle's threads has run since, they all stood in it at one time. */
#include "wait_scan.h"

#include <string.h>

/* A thread that was let go needs a processor to fall asleep again. One that uses it for more than a
 * moment has woken. */
#define SETTLING_PAUSE (200 * MICROSECOND)
#define SETTLING_WORK (500 * MICROSECOND)
#define TIME_FOR_NAMES (200 * MILLISECOND)

static void begin(struct wait_scan *scan, struct wait_context *context)
{
    size_t count = context->waiters.count;
    *scan = (struct wait_scan){.context = context};
    scan->inner_tids = arena_alloc(&scan->scratch, count * sizeof(pid_t));
    scan->stacks = arena_alloc(&scan->scratch, count * sizeof(struct pystack *));
}

static void end(struct wait_scan *scan)
{
    if (scan->context->python)
        python_end_read(scan->context->python);
    names_forget(scan);
    arena_clear(&scan->scratch);
}

/* A stopped job's calls have been interrupted, and some of them will not go on. */
static bool was_waiting(const struct waiter *waiter)
{
    return waiter->in_syscall && waiter->thread->state != 'T' && waiter->thread->state != 't';
}

/* One that wants the GIL wakes every 5 ms, and may have been caught at that. */
static bool may_want_gil(const struct wait_context *context, const struct waiter *waiter)
{
    if (waiter->thread->awaits_gil || !context->python || waiter->thread->holds_gil ||
        waiter->thread->state != 'R')
        return waiter->thread->awaits_gil;
    FOR_EACH (frame, &waiter->thread->frames) {
        if (frame_origin(frame) != SYSTEM_NATIVE && frame_origin(frame) != NAMELESS)
            return text_equal(frame->module, module_path(python_module(context->python)));
    }
    return false;
}

static bool is_gil_held_asleep(const struct wait_context *context)
{
    FOR_EACH (waiter, &context->waiters) {
        if (waiter->thread->holds_gil && was_waiting(waiter))
            return true;
    }
    return false;
}

static bool is_in_same_call(const struct waiter *waiter)
{
    const struct lwp *then = &waiter->lwp, *now = &waiter->sleep_state;
    return now->asleep && now->registers.value[arch.sp] == then->registers.value[arch.sp] &&
           now->registers.value[arch.pc] == then->registers.value[arch.pc] &&
           (!was_waiting(waiter) || then->syscall < 0 ||
            memcmp(now->arguments, then->arguments, 2 * sizeof(uint64_t)) == 0);
}

struct straggler {
    struct waiter *waiter;
    int64_t cpu_time;
};

static void watch_sleepers(struct wait_scan *scan)
{
    struct wait_context *context = scan->context;
    bool gil_is_stuck = is_gil_held_asleep(context);
    LIST(struct straggler) left = {0};
    FOR_EACH (waiter, &context->waiters) {
        waiter->sleep_state =
            (struct lwp){.tid = waiter->lwp.tid, .thread_pointer = waiter->lwp.thread_pointer};
        if (waiter->thread->state != 'R' || (gil_is_stuck && may_want_gil(context, waiter)))
            *LIST_PUSH(&scan->scratch, &left) = (struct straggler){waiter, -1};
    }
    int64_t deadline = clock_now() + context->settle_timeout;
    while (left.count) {
        size_t kept = 0;
        FOR_EACH (straggler, &left) {
            struct lwp *sleep_state = &straggler->waiter->sleep_state;
            lwp_read_sleep_and_runs(context->target, sleep_state);
            if (sleep_state->asleep || sleep_state->gone)
                continue;
            int64_t used = lwp_cpu_time(context->target, sleep_state->tid, -1);
            straggler->cpu_time = straggler->cpu_time < 0 ? used : straggler->cpu_time;
            if (used - straggler->cpu_time < SETTLING_WORK)
                left.items[kept++] = *straggler;
        }
        left.count = clock_now() < deadline ? kept : 0;
        if (left.count)
            clock_sleep(SETTLING_PAUSE);
    }
}

static bool describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    struct wait_context *context = scan->context;
    if (waiter->wants_gil) {
        interpreter_describe_gil(scan, wait);
        return true;
    }
    if (!was_waiting(waiter) || !syscall_describe(scan, waiter, wait))
        return false;
    if (wait->kind == WAIT_FUTEX)
        futex_describe(scan, waiter, wait);
    if (context->python)
        interpreter_describe(scan, waiter, wait);
    peers_describe(scan, waiter, wait);
    if (waiter->thread->state == 'D' && waiter->still_blocked)
        wait->wchan = lwp_read_wchan(context->target, waiter->lwp.tid, context->arena);
    return true;
}

void waits_scan(struct wait_context *context)
{
    struct wait_scan scan;
    begin(&scan, context);
    watch_sleepers(&scan);
    scan.naming_until = clock_now() + TIME_FOR_NAMES;
    if (context->python)
        python_begin_read(context->python, &scan.scratch);
    FOR_EACH (waiter, &context->waiters) {
        bool waits_now = context->python && waiter->sleep_state.asleep &&
                         may_want_gil(context, waiter) &&
                         python_awaits_gil(context->python, &waiter->sleep_state);
        waiter->wants_gil = context->python && (waiter->thread->awaits_gil || waits_now);
        waiter->still_blocked = waiter->wants_gil ? waits_now : is_in_same_call(waiter);
    }
    FOR_EACH (waiter, &context->waiters) {
        struct wait *wait = arena_reserve(context->arena, sizeof(*wait));
        waiter->wait = describe(&scan, waiter, wait) ? wait : NULL;
    }
    end(&scan);
}

static bool has_same_owner(struct wait_scan *scan, const struct waiter *waiter)
{
    const struct wait *then = waiter->wait;
    struct wait now;
    if (!then->owners.count && !then->orphaned)
        return true;
    bool same = describe(scan, waiter, &now) && now.kind == then->kind &&
                now.orphaned == then->orphaned && now.owners.count == then->owners.count;
    for (size_t i = 0; same && i < now.owners.count; i++)
        same = now.owners.items[i].pid == then->owners.items[i].pid &&
               now.owners.items[i].tid == then->owners.items[i].tid;
    return same;
}

void waits_confirm(struct wait_context *context)
{
    struct wait_scan scan;
    begin(&scan, context);
    if (context->python)
        python_begin_read(context->python, &scan.scratch);
    FOR_EACH (waiter, &context->waiters) {
        if (waiter->wait)
            waiter->wait->confirmed = waiter->still_blocked && has_same_owner(&scan, waiter);
    }
    bool gil_stayed = false;
    FOR_EACH (waiter, &context->waiters) {
        if (!waiter->wait || waiter->wants_gil)
            continue;
        waiter->wait->confirmed =
            waiter->wait->confirmed && !lwp_has_run(context->target, &waiter->sleep_state);
        gil_stayed |= waiter->thread->holds_gil && waiter->wait->confirmed;
    }
    /* Its waiters keep waking, but get nowhere while its holder sleeps on. */
    FOR_EACH (waiter, &context->waiters) {
        if (waiter->wait && waiter->wants_gil)
            waiter->wait->confirmed &= gil_stayed && waiter->wait->owners.count;
    }
    end(&scan);
}

/* The two looks. The first begins to watch every sleeper, and only then reads the owners. If the
 * second finds that none of a cycle's threads has run since, they all stood in it at one time. */
#include "wait_scan.h"

#include <string.h>

/* A thread that was let go needs a processor to fall asleep again. One that uses it for more than a
 * moment has woken. */
#define SETTLING_PAUSE (200 * MICROSECOND)
#define SETTLING_WORK (500 * MICROSECOND)
#define TIME_FOR_NAMES (200 * MILLISECOND)

static void begin(struct look *look, struct wait_scene *scene)
{
    size_t count = scene->waiters.count;
    *look = (struct look){.scene = scene};
    look->inner_tids = arena_alloc(&look->scratch, count * sizeof(pid_t));
    look->stacks = arena_alloc(&look->scratch, count * sizeof(struct pystack *));
}

static void end(struct look *look)
{
    if (look->scene->python)
        python_end_look(look->scene->python);
    names_forget(look);
    arena_clear(&look->scratch);
}

/* A stopped job's calls have been interrupted, and some of them will not go on. */
static bool was_waiting(const struct waiter *waiter)
{
    return waiter->in_call && waiter->thread->state != 'T' && waiter->thread->state != 't';
}

/* One that wants the GIL wakes every 5 ms, and may have been caught at that. */
static bool may_want_gil(const struct wait_scene *scene, const struct waiter *waiter)
{
    if (waiter->thread->awaits_gil || !scene->python || waiter->thread->holds_gil ||
        waiter->thread->state != 'R')
        return waiter->thread->awaits_gil;
    FOR_EACH (frame, &waiter->thread->frames) {
        if (frame_origin(frame) != SYSTEM_NATIVE && frame_origin(frame) != NAMELESS)
            return text_equal(frame->module, module_path(python_module(scene->python)));
    }
    return false;
}

static bool is_gil_held_asleep(const struct wait_scene *scene)
{
    FOR_EACH (waiter, &scene->waiters) {
        if (waiter->thread->holds_gil && was_waiting(waiter))
            return true;
    }
    return false;
}

static bool is_in_same_call(const struct waiter *waiter)
{
    const struct lwp *then = &waiter->lwp, *now = &waiter->watch;
    return now->asleep && now->registers.value[machine.sp] == then->registers.value[machine.sp] &&
           now->registers.value[machine.pc] == then->registers.value[machine.pc] &&
           (!was_waiting(waiter) || then->syscall < 0 ||
            memcmp(now->arguments, then->arguments, 2 * sizeof(uint64_t)) == 0);
}

struct straggler {
    struct waiter *waiter;
    int64_t cpu_time;
};

static void watch_sleepers(struct look *look)
{
    struct wait_scene *scene = look->scene;
    bool gil_is_stuck = is_gil_held_asleep(scene);
    LIST(struct straggler) left = {0};
    FOR_EACH (waiter, &scene->waiters) {
        waiter->watch =
            (struct lwp){.tid = waiter->lwp.tid, .thread_pointer = waiter->lwp.thread_pointer};
        if (waiter->thread->state != 'R' || (gil_is_stuck && may_want_gil(scene, waiter)))
            *LIST_PUSH(&look->scratch, &left) = (struct straggler){waiter, -1};
    }
    for (int64_t deadline = clock_now() + scene->patience; left.count && clock_now() < deadline;) {
        size_t kept = 0;
        FOR_EACH (straggler, &left) {
            struct lwp *watch = &straggler->waiter->watch;
            lwp_watch_sleep(scene->target, watch);
            if (watch->asleep || watch->gone || target_facts(scene->target)->still)
                continue;
            int64_t used = lwp_cpu_time(scene->target, watch->tid, -1);
            straggler->cpu_time = straggler->cpu_time < 0 ? used : straggler->cpu_time;
            if (used - straggler->cpu_time < SETTLING_WORK)
                left.items[kept++] = *straggler;
        }
        if ((left.count = kept))
            clock_sleep(SETTLING_PAUSE);
    }
}

static bool describe(struct look *look, const struct waiter *waiter, struct wait *wait)
{
    struct wait_scene *scene = look->scene;
    if (waiter->wants_gil) {
        interpreter_describe_gil(look, wait);
        return true;
    }
    if (!was_waiting(waiter) || !call_describe(look, waiter, wait))
        return false;
    if (wait->kind == WAIT_FUTEX)
        futex_describe(look, waiter, wait);
    if (scene->python)
        interpreter_describe(look, waiter, wait);
    peers_describe(look, waiter, wait);
    if (waiter->thread->state == 'D' && waiter->steady)
        wait->channel = lwp_read_channel(scene->target, waiter->lwp.tid, scene->arena);
    return true;
}

void waits_look(struct wait_scene *scene)
{
    struct look look;
    begin(&look, scene);
    watch_sleepers(&look);
    look.naming_until = clock_now() + TIME_FOR_NAMES;
    if (scene->python)
        python_look(scene->python, &look.scratch);
    FOR_EACH (waiter, &scene->waiters) {
        bool waits_now = scene->python && waiter->watch.asleep && may_want_gil(scene, waiter) &&
                         python_awaits_gil(scene->python, &waiter->watch);
        waiter->wants_gil = scene->python && (waiter->thread->awaits_gil || waits_now);
        waiter->steady = waiter->wants_gil ? waits_now : is_in_same_call(waiter);
    }
    FOR_EACH (waiter, &scene->waiters) {
        struct wait *wait = arena_reserve(scene->arena, sizeof(*wait));
        waiter->wait = describe(&look, waiter, wait) ? wait : NULL;
    }
    end(&look);
}

static bool has_same_owner(struct look *look, const struct waiter *waiter)
{
    const struct wait *then = waiter->wait;
    struct wait now;
    if (!then->owners.count && !then->orphaned)
        return true;
    bool same = describe(look, waiter, &now) && now.kind == then->kind &&
                now.orphaned == then->orphaned && now.owners.count == then->owners.count;
    for (size_t i = 0; same && i < now.owners.count; i++)
        same = now.owners.items[i].pid == then->owners.items[i].pid &&
               now.owners.items[i].tid == then->owners.items[i].tid;
    return same;
}

void waits_confirm(struct wait_scene *scene)
{
    struct look look;
    begin(&look, scene);
    if (scene->python)
        python_look(scene->python, &look.scratch);
    FOR_EACH (waiter, &scene->waiters) {
        if (waiter->wait)
            waiter->wait->confirmed = waiter->steady && has_same_owner(&look, waiter);
    }
    bool gil_stayed = false;
    FOR_EACH (waiter, &scene->waiters) {
        if (!waiter->wait || waiter->wants_gil)
            continue;
        waiter->wait->confirmed =
            waiter->wait->confirmed && !lwp_has_run(scene->target, &waiter->watch);
        gil_stayed |= waiter->thread->holds_gil && waiter->wait->confirmed;
    }
    /* Its waiters keep waking, but get nowhere while its holder sleeps on. */
    FOR_EACH (waiter, &scene->waiters) {
        if (waiter->wait && waiter->wants_gil)
            waiter->wait->confirmed &= gil_stayed && waiter->wait->owners.count;
    }
    end(&look);
}

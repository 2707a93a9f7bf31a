/* The table of thread histories, which owns their perf events. See stop_history.h. */
#include "stop_history.h"

#include <stdlib.h>

struct stop_history *stop_history_new(struct target *target)
{
    struct stop_history *history = must_calloc(sizeof(*history));
    if (target_has_procfs(target)) {
        history->children_faults = target_children_faults(target);
        history->cpu_time = history->cpu_time_at_reaping = target_cpu_time(target);
    }
    return history;
}

struct thread_history *stop_history_of(struct stop_history *history, pid_t tid)
{
    struct thread_history *thread;
    HASH_FIND_INT(history->threads, &tid, thread);
    if (thread)
        return thread;
    thread = must_calloc(sizeof(*thread));
    thread->tid = tid;
    for (size_t i = 0; i < COUNT_OF(thread->breakpoint_fds); i++)
        thread->breakpoint_fds[i] = -1;
    HASH_ADD_INT(history->threads, tid, thread);
    return thread;
}

void thread_history_disarm(struct thread_history *thread)
{
    perf_timer_put_aside(&thread->user_timer);
    perf_timer_put_aside(&thread->any_timer);
    perf_timer_close(&thread->stack_timer);
    for (size_t i = 0; i < COUNT_OF(thread->breakpoint_fds); i++)
        fd_close(&thread->breakpoint_fds[i]);
}

void stop_history_disarm(struct stop_history *history)
{
    for (struct thread_history *thread = history->threads; thread; thread = thread->hh.next)
        thread_history_disarm(thread);
}

static void free_thread(struct thread_history *thread)
{
    thread_history_disarm(thread);
    perf_timer_close(&thread->user_timer);
    perf_timer_close(&thread->any_timer);
    perf_timer_close(&thread->long_call.timer);
    free(thread->sites);
    free(thread);
}

void stop_history_forget(struct stop_history *history, pid_t tid)
{
    struct thread_history *thread;
    HASH_FIND_INT(history->threads, &tid, thread);
    if (!thread)
        return;
    HASH_DEL(history->threads, thread);
    free_thread(thread);
}

void stop_history_free(struct stop_history *history)
{
    if (!history)
        return;
    struct thread_history *thread = history->threads;
    HASH_CLEAR(hh, history->threads);
    while (thread) {
        struct thread_history *next = thread->hh.next;
        free_thread(thread);
        thread = next;
    }
    arena_clear(&history->pair_arena);
    free(history);
}

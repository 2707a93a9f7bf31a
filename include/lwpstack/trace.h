/* Stops threads and releases them, without harm to the target. This is the only folder that calls
 * ptrace. The caller decides which threads may be stopped, and reads them through target.h.
 *
 * This header has the tracer. trace_stop.h, trace_perf.h and trace_watcher.h have the rest. */
#ifndef LWPSTACK_TRACE_H
#define LWPSTACK_TRACE_H

#include "lwpstack/base_work_item.h"
#include "lwpstack/target.h"

/* The tracer: a short-lived helper process that shares lwpstack's memory and file descriptors.
 *
 * Code that holds a thread, or that could block on the target, runs in a tracer. The tracer's exit
 * releases every thread, even one that never reached its stop. A tracer that holds threads does
 * not depend on lwpstack to release them, and one that holds none dies with lwpstack. */

struct tracer;

typedef struct error *tracer_work(struct tracer *tracer, void *context);

/* Runs `work` in a new tracer, waits for it, and returns its error. `pid` serves only for messages.
 * After `timeout`, unless that is 0, the tracer ends at a safe point (base_watchdog.h) and the
 * result is ERROR_TIMEOUT. A cancelled tracer ends in the same way, with another kind of error. Any
 * data that `work` was changing may then be inconsistent, and may only be freed.
 *
 * If the tracer dies at any other point, this does not return: see struct tracer_policy. */
struct error *tracer_run(pid_t pid, int64_t timeout, tracer_work *work, void *context);

/* Restarts the tracer's timeout. Long-running work calls this before it stops threads, and never
 * while it holds one. A timeout of 0 means none, and is for work that stops no thread. */
void tracer_set_timeout(struct tracer *tracer, int64_t timeout);

/* What tracer_run does when a tracer may have left the heap in disorder, or may yet do so. */
struct tracer_policy {
    /* Prints `reason` and ends lwpstack without using the heap. If it is NULL, lwpstack aborts. */
    void (*exit_without_heap)(const char *reason);
    /* lwpstack also ends if a tracer is seconds past its deadline and cannot be ended safely, as in
     * a page fault on a library. Otherwise it waits until the tracer gets to a safe point. */
    bool gives_up_when_stuck;
};

void tracer_set_policy(struct tracer_policy policy);

/* The helper thread (helper_thread.c), which does work before it is needed. */
struct helper_thread;

/* Whether a processor is idle, so that a helper would take none from a job. */
bool helper_thread_is_harmless(void);
/* Starts on the items, in their order, or returns NULL. They must last until helper_thread_end.
 * Neither function may be called in a tracer. `pid` serves only for messages. */
struct helper_thread *helper_thread_start(pid_t pid, const work_item_list *items);
/* Waits for the item that is under way, and leaves the others undone. Accepts NULL. */
void helper_thread_end(struct helper_thread *helper);

/* Starts the fd closer, unless it runs already. That process shares lwpstack's file descriptors and
 * closes them once lwpstack has exited, so that a tracer which cannot die holds up neither that
 * exit nor the readers of lwpstack's pipes. This uses no heap, and must not be called in a tracer.
 */
void fd_closer_start(void);

/* Closes every pipe and socket other than the standard streams and `except`. It uses no heap, and
 * waits for no file server. */
void fd_close_pipes_and_sockets(int except);

/* How much longer than --timeout a tracer may run before it is ended. */
#define TRACER_EXTRA_TIME (2 * SECOND)

/* Checks that a process can be read and, with `attach`, that ptrace can attach to it. It does not
 * stop the process. */
struct error *trace_check_access(pid_t pid, bool attach);

#endif

/* Stops threads and releases them, without harm to the target. This is the only folder that calls
 * ptrace. The caller decides which threads may be stopped, and reads them through target.h.
 *
 * This header has the tracer. trace_stop.h, trace_perf.h and trace_watcher.h have the rest. */
#ifndef LWPSTACK_TRACE_H
#define LWPSTACK_TRACE_H

#include "lwpstack/target.h"

/* The tracer: a short-lived helper process that shares lwpstack's memory and file descriptors.
 *
 * Code that holds a thread, or that could block on the target, runs in a tracer. The tracer's exit
 * releases every thread, even one that never reached its stop. If lwpstack is killed or suspended
 * meanwhile, the tracer still finishes its work. */

struct tracer;

typedef struct error *tracer_work(struct tracer *tracer, void *context);

/* Runs `work` in a new tracer, waits for it, and returns its error. `pid` serves only for messages.
 * After `timeout`, unless that is 0, the tracer is killed and the result is ERROR_TIMEOUT. Any data
 * that `work` was changing may then be inconsistent, and may only be freed. */
struct error *tracer_run(pid_t pid, int64_t timeout, tracer_work *work, void *context);

/* Restarts the tracer's timeout. Long-running work calls this before it stops threads. A timeout of
 * 0 means none, and is for work that has released all threads: the tracer then dies if lwpstack
 * does. */
void tracer_set_timeout(struct tracer *tracer, int64_t timeout);

/* How much longer than --timeout a tracer may run before it is killed. */
#define TRACER_EXTRA_TIME (2 * SECOND)

#endif

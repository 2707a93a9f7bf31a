/* Decides whether a thread may be stopped, and by which method. docs/safety.md explains the rules
 * to users, and docs/architecture.md the methods. */
#ifndef LWPSTACK_CAPTURE_STOP_POLICY_H
#define LWPSTACK_CAPTURE_STOP_POLICY_H

#include "stop_history.h"

/* How often a thread may wake or fall asleep during a capture, before it is read as it runs. */
#define MAX_CAPTURE_ATTEMPTS 8

enum stop_method {
    METHOD_NONE,      /* the thread is not to be stopped */
    METHOD_INTERRUPT, /* interrupt it, wherever it is */
    METHOD_SLEEPER,   /* interrupt it if it is still in the same sleep */
    /* The same, with a breakpoint that stops the thread if it wakes at the last moment. */
    METHOD_GUARDED_SLEEPER,
    METHOD_TIMER, /* a timer stops it in user mode */
    /* The same, but if it is in a system call, a breakpoint stops it where that call returns. A
     * profile then shows the time that is spent in system calls. */
    METHOD_RETURN_OR_TIMER,
};

/* The policy's state during one capture. */
struct stop_policy {
    struct capture *capture;
    struct target *target;
    struct stop_history *history;
    /* Whether perf_access was called. That can be slow, so it is not called once threads are held.
     */
    bool perf_known;
    enum perf_access perf;
    bool fragility_known, process_is_fragile, worker_is_fragile;
};

/* Whether the capture has many threads, whose states must have been read, and all sleep, and the
 * process has used no CPU time since it was opened. It is then worth trying to read them with no
 * stop. */
bool stop_policy_seems_idle(const struct capture *capture);
/* Call this in place of stop_policy_survey, if that has succeeded. */
void stop_policy_survey_idle(struct capture *capture);
/* Starts the policy for a capture, and observes the capture's threads. No thread may be held yet.
 * Without perf events, a dump can spend some tenths of a second here. */
void stop_policy_survey(struct stop_policy *policy, struct capture *capture);
/* Call this right after lwp_read_sleep, and begin the stop at once. */
enum stop_method stop_policy_choose(struct stop_policy *policy, struct thread_capture *captured);
/* Whether the thread was last seen on the caller's processor. */
bool stop_policy_shares_processor(struct stop_policy *policy, const struct lwp *lwp);
/* Checks whether the stop of a thread has cut a system call short, and logs that. */
void stop_policy_check_harm(struct stop_policy *policy, const struct lwp *lwp);
/* Call this after the last thread is released. */
void stop_policy_finish(struct stop_policy *policy);

#endif

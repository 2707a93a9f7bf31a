/* Perf events on the threads of a target. An event changes nothing in the target, and ends when its
 * descriptor is closed. */
#ifndef LWPSTACK_TRACE_PERF_H
#define LWPSTACK_TRACE_PERF_H

#include <signal.h>

#include "lwpstack/target.h"

/* Whether the signal came from the perf event that has this descriptor in the process that armed
 * it. The kernel uses SI_SIGIO for a signal that has codes of its own, as SIGCHLD does. */
static inline bool perf_sent_signal(int perf_fd, const siginfo_t *info)
{
    bool is_default_ignored =
        info->si_signo == SIGURG || info->si_signo == SIGWINCH || info->si_signo == SIGCHLD;
    int code = info->si_signo == SIGCHLD ? SI_SIGIO : POLL_HUP;
    return perf_fd >= 0 && is_default_ignored && info->si_code == code && info->si_fd == perf_fd;
}

/* Hardware breakpoints. One of these only records that a thread has reached an address. */

/* Returns a descriptor that the caller closes, or -1 if the kernel allows no breakpoint. */
int hw_breakpoint_open(pid_t tid, remote_addr address);
/* Also returns true if the breakpoint's count cannot be read. */
bool hw_breakpoint_was_hit(int breakpoint_fd);

#endif

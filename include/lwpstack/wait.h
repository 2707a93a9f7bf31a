/* What each thread of a process waits for, and who owns that. It comes after the stacks were read,
 * and stops nothing. Reads can block, so both looks belong in a tracer. */
#ifndef LWPSTACK_WAIT_H
#define LWPSTACK_WAIT_H

#include "lwpstack/python.h"

struct waiter {
    /* Given. */
    const struct thread *thread;
    struct lwp lwp;       /* as it was when `thread` was read */
    bool in_syscall;      /* its frames are those of the call that `lwp` has */
    int64_t sleep_length; /* from wait_read_sleep_length, or 0 */

    struct wait *wait; /* NULL if it was not waiting */
    /* The first look found it still asleep in that place, and began to watch it. Only then does the
     * wait have what must be read from the process: a name, an owner, a length. */
    bool still_blocked;
    bool awaits_gil;
    struct lwp sleep_state;
};

typedef LIST(struct waiter) waiter_list;

/* One process. Results go into `arena`. */
struct wait_context {
    struct target *target;
    struct modules *modules;
    struct interpreter *python; /* or NULL */
    const char *host;
    int64_t settle_timeout; /* the longest wait for threads that were let go to fall asleep again */
    waiter_list waiters;    /* all of its threads */
    struct host_cache *host_cache; /* a new one for the second look; processes can share it */
    struct arena *arena;
};

/* For a sleeper that is about to be stopped, as a stop overwrites the length of a sleep. */
int64_t wait_read_sleep_length(struct target *target, const struct lwp *lwp);

void waits_scan(struct wait_context *context);
/* Sets `confirmed` on the waits that have lasted since. A cycle of those is no matter of chance, if
 * every process in it had its first look before any had its second. */
void waits_confirm(struct wait_context *context);

/* Whether each thread of another process sleeps in a call that a deadlock can be made of. It reads
 * only /proc. */
bool waits_may_be_stuck(pid_t pid);

#endif

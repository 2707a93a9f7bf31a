/* The threads that a watcher traces. All of this runs in the watcher's process, and never blocks.
 */
#ifndef LWPSTACK_TRACE_WATCHER_TRACEES_H
#define LWPSTACK_TRACE_WATCHER_TRACEES_H

#include "watcher_protocol.h"

/* Zeroed but for the first two, it is empty. */
struct ward {
    bool descendants;
    int news; /* where each crash is written, as a struct fatality */
    struct tracee *tracees;
    struct arena arena;
    LIST(struct crash_hold) crashes;
    size_t loans;
    unsigned stops;
};

/* 0, or a value of errno and the thread that it is about. */
int ward_attach(struct ward *ward, pid_t pid, pid_t *refused);

enum ward_state {
    WARD_QUIET,
    WARD_BUSY, /* there may be more to do at once */
    WARD_EMPTY,
};

/* Sees to the threads that have stopped or died. */
enum ward_state ward_tend(struct ward *ward);
/* Ends the holds whose time is up, and returns when the next one's will be, or 0. */
int64_t ward_expire(struct ward *ward);
void ward_let_die(struct ward *ward, pid_t pid);

/* Loans. A borrower is any number above 0. */
int ward_lend(struct ward *ward, int borrower, const struct request *request, struct reply *reply);
void ward_recall(struct ward *ward, int borrower);

#endif

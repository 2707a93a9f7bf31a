/* Finds the timeout of a system call that a traced thread was interrupted in. */
#ifndef LWPSTACK_TRACE_CALL_TIMEOUT_H
#define LWPSTACK_TRACE_CALL_TIMEOUT_H

#include <sys/types.h>

#include "call_table.h"

struct call_timeout {
    bool known;     /* the call is a known wait; if not, the other members are 0 */
    int64_t length; /* 0 if the call waits for ever */
    int64_t result; /* what the call returns when it times out */
    bool per_part;  /* the timeout starts again whenever some bytes have been transferred */
};

struct call_timeout call_timeout_read(pid_t tid, const struct system_call *call);

#endif

/* How a watcher is spoken to: one reply for each request, over a local socket. A thread has only
 * one tracer, so this is how the threads of a watched process are stopped for a dump. */
#ifndef LWPSTACK_TRACE_WATCHER_PROTOCOL_H
#define LWPSTACK_TRACE_WATCHER_PROTOCOL_H

#include "lwpstack/target_arch.h"

#define WATCHER_REPLY_TIMEOUT SECOND

enum request_kind {
    /* Of a thread. EBUSY says that another holds it, and EAGAIN that it has yet to stop. */
    REQUEST_HOLD,
    REQUEST_GET_REGISTERS,
    REQUEST_RELEASE,
    /* Of a process, and only for the watcher's parent. */
    REQUEST_ATTACH,
    REQUEST_RELEASE_CRASH,
    REQUEST_FINISH_ADDING,
};

struct watcher_request {
    uint32_t serial, kind;
    pid_t id;
    int64_t deadline; /* a hold ends by itself then */
};

struct watcher_reply {
    uint32_t serial;
    int error_code; /* 0, or a value of errno */
    pid_t tid;      /* the thread that could not be attached to */
    elf_gregset_t registers;
};

/* These three give -1 if they fail. Only root and the watcher's own user are accepted. */
int watcher_listen(void);
int watcher_accept(int listener);
int watcher_connect(pid_t watcher);
/* The reply's outcome, or EPIPE if none came. */
int watcher_send_request(int watcher_fd, const struct watcher_request *request,
                         struct watcher_reply *reply, int64_t timeout);

#endif

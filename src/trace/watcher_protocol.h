/* The protocol between a watcher and its clients: one reply for each request, over a Unix socket.
 * A thread can have only one tracer, so a dump of a watched process asks the watcher to stop the
 * threads. watcher.c serves the requests. */
#ifndef LWPSTACK_TRACE_WATCHER_PROTOCOL_H
#define LWPSTACK_TRACE_WATCHER_PROTOCOL_H

#include "lwpstack/target.h"

#define WATCHER_REPLY_TIMEOUT SECOND

enum request_kind {
    /* Any client may make these requests, whose `id` is a TID. They fail with ESRCH if the watcher
     * does not trace the thread, and with EBUSY if it is held neither for this client nor at a
     * crash. */
    REQUEST_HOLD,          /* stop the thread, and keep it stopped for this client */
    REQUEST_GET_REGISTERS, /* fails with EAGAIN until the thread has stopped */
    REQUEST_RELEASE,       /* end this client's hold */
    /* Only the watcher's parent may make these requests, whose `id` is a PID. */
    REQUEST_ATTACH,        /* see watcher_add */
    REQUEST_RELEASE_CRASH, /* see watcher_release_crash */
    REQUEST_FINISH_ADDING, /* see watcher_finish_adding; `id` is unused */
    /* Any client may make this request. It is like REQUEST_HOLD, but does not interrupt the thread,
     * which is held when it next stops. A REQUEST_HOLD may follow, to interrupt it after all. */
    REQUEST_HOLD_AT_NEXT_STOP,
    REQUEST_DETACH, /* only from the parent: undoes a REQUEST_ATTACH that failed partway */
    /* From any client: fails with EAGAIN unless job control has stopped the thread. */
    REQUEST_CHECK_GROUP_STOP,
};

struct watcher_request {
    uint32_t serial, kind; /* the reply repeats `serial`; `kind` is an enum request_kind */
    pid_t id;
    /* For REQUEST_HOLD_AT_NEXT_STOP: the client's descriptor of the perf event that will signal the
     * thread. That signal is not delivered. */
    int perf_fd;
    int64_t deadline; /* for REQUEST_HOLD: when the hold expires, or 0 for the longest allowed */
};

struct watcher_reply {
    uint32_t serial;
    int error_code;          /* 0, or a value of errno */
    pid_t tid;               /* if REQUEST_ATTACH failed: the thread that could not be seized */
    struct regset registers; /* the watcher of release 0.1.0 sends only `general` */
};

/* The next three functions return a socket that the caller closes, or -1. */

/* Listens on the socket that is named after the calling process. */
int watcher_listen(void);
/* Accepts a client only if it runs as root or as the watcher's own user. */
int watcher_accept(int listener);
/* Connects to the watcher with this PID. Fails if another process has taken the socket's name. */
int watcher_connect(pid_t watcher);

/* Sends a request and waits for its reply. Returns the reply's `error_code`, or EPIPE if the
 * connection is broken or no reply came within `timeout`. */
int watcher_send_request(int watcher_fd, const struct watcher_request *request,
                         struct watcher_reply *reply, int64_t timeout);

#endif

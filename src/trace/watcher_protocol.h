/* How a watcher is spoken to: one reply for each request, over a local socket. A thread has only
 * one tracer, so this is how the threads of a watched process are stopped for a dump. */
#ifndef LWPSTACK_TRACE_WATCHER_PROTOCOL_H
#define LWPSTACK_TRACE_WATCHER_PROTOCOL_H

#include "lwpstack/target_arch.h"

#define LINK_PATIENCE SECOND

enum verb {
    /* Of a thread. EBUSY says that another holds it, and EAGAIN that it has yet to stop. */
    VERB_HOLD,
    VERB_PEEK,
    VERB_RELEASE,
    /* Of a process, and only for the watcher's parent. */
    VERB_ATTACH,
    VERB_LET_DIE,
    VERB_SEAL,
};

struct request {
    uint32_t serial, verb;
    pid_t id;
    int64_t until; /* a hold ends by itself then */
};

struct reply {
    uint32_t serial;
    int outcome; /* 0, or a value of errno */
    pid_t tid;   /* the thread that could not be attached to */
    elf_gregset_t registers;
};

/* These three give -1 if they fail. Only root and the watcher's own user are accepted. */
int link_listen(void);
int link_accept(int listener);
int link_connect(pid_t watcher);
/* The reply's outcome, or EPIPE if none came. */
int link_ask(int link, const struct request *request, struct reply *reply, int64_t patience);

#endif

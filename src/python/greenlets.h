/* Reads the objects of the greenlet extension. All greenlets of a thread take turns on its one
 * native stack: a switch copies the part that is in the way to the heap, and keeps the innermost
 * Python frame in the greenlet. greenlet_search.c finds the objects, and gevent_waits.c says what
 * they wait for. */
#ifndef LWPSTACK_PYTHON_GREENLETS_H
#define LWPSTACK_PYTHON_GREENLETS_H

#include "interpreter.h"

struct greenlet {
    enum {
        GREENLET_INVALID,  /* there is no such object, or its fields make no sense */
        GREENLET_INACTIVE, /* it has not started, or has finished */
        GREENLET_RUNNING,
        GREENLET_SUSPENDED,
    } state;
    bool is_genuine;           /* it is surely a greenlet, even if it is invalid */
    bool is_main;              /* it stands for the thread's own code */
    remote_addr stack_address; /* an address in its thread's native stack, or 0 */
    struct saved_stack saved;
    remote_addr top_frame; /* a frame object, or 0 */
    remote_addr parent;
};

/* The interpreter's `greenlets.type` must be set. */
struct greenlet greenlet_read(struct object object);

#endif

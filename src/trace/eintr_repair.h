/* Has a thread repeat a system call that a tracer's stop has made fail with EINTR. The program must
 * still get EINTR if a signal handler runs first, as it would have without the stop. */
#ifndef LWPSTACK_TRACE_EINTR_REPAIR_H
#define LWPSTACK_TRACE_EINTR_REPAIR_H

#include "lwpstack/target.h"

enum tracer_stop {
    STOPPED_BY_LWPSTACK,
    STOPPED_BY_SIGNAL, /* the signal is `lwp->signal` */
    STOPPED_BY_JOB_CONTROL,
    STOPPED_AT_CALL, /* only for a thread that is `reentering` */
};

enum eintr_outcome {
    EINTR_SETTLED, /* there was none, or it is undone, or it is not lwpstack's doing */
    EINTR_STAYS,   /* the program will get it */
    EINTR_RESUMED, /* the thread was resumed, and will stop again at once */
};

/* Must be called at each stop, by the thread that has attached. It keeps `regset` up to date, and
 * does not use the heap. */
enum eintr_outcome eintr_repair(struct lwp *lwp, enum tracer_stop stop, struct regset *regset);

#endif

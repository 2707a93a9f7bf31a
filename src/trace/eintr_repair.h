/* Has a thread repeat a system call that a tracer's stop has made fail with EINTR. The program must
 * still get EINTR if a signal handler runs first, as it would have without the stop.
 *
 * Only the thread that has attached may call these functions. They do not use the heap. */
#ifndef LWPSTACK_TRACE_EINTR_REPAIR_H
#define LWPSTACK_TRACE_EINTR_REPAIR_H

#include "lwpstack/target.h"

/* Call this at a stop, unless job control has made it: that would have caused EINTR even without
 * lwpstack. It keeps `regset` up to date. Returns false if lwpstack may have caused an EINTR, and
 * cannot undo it. */
bool eintr_repair(struct lwp *lwp, struct regset *regset);
/* Call this just before the thread is released. */
void eintr_repair_finish(struct lwp *lwp);

#endif

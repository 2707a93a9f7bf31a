/* Gives thread states to the threads that run them, where a program that embeds Python has lent
 * them to other threads. python.h has the rules; this supplies the stacks. */
#ifndef LWPSTACK_CAPTURE_STATE_OWNERS_H
#define LWPSTACK_CAPTURE_STATE_OWNERS_H

#include "lwpstack/capture.h"

/* Call it once a round's read session has begun, and before any frames are read. It does nothing
 * unless the interpreter may have borrowed states. */
void state_owners_assign(struct capture *capture, struct interpreter *python);
/* Whether a symbolized capture has a thread whose Python frames do not fit its native stack, as
 * with a borrowed state. The next capture then looks for those. */
bool state_owners_need_recapture(struct capture *capture);

#endif

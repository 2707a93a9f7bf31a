/* Keeps short bursts of work in a profile. A safe stop takes a moment, in which a thread that was
 * running at the tick can fall asleep. Counting it as asleep would hide most of a thread's work, if
 * that comes in bursts of under a millisecond. So once that has happened to a thread, its Python
 * frames are read before each stop, and are its sample if the stop comes too late. */
#ifndef LWPSTACK_CAPTURE_SHORT_BURSTS_H
#define LWPSTACK_CAPTURE_SHORT_BURSTS_H

#include "lwpstack/capture.h"

/* Call this when the capture first sees the thread running. */
void short_bursts_read_early(struct capture *capture, struct thread_capture *captured);
/* Puts the early reads in place of the captures that came too late. No thread may be held. */
void short_bursts_restore(struct capture *capture);

#endif

/* Captures a thread again, alone, where its first capture gave a wrong or truncated stack. */
#ifndef LWPSTACK_CAPTURE_RECAPTURE_H
#define LWPSTACK_CAPTURE_RECAPTURE_H

#include "lwpstack/capture.h"

/* Returns a capture of only the thread `*only`, with the settings and the arena of `original`. */
struct capture capture_of_one(const struct capture *original, struct thread_capture **only);
/* Unwinds the thread's copied stack into `captured->native`, if the thread has such a copy. */
void capture_unwind_copy(struct capture *capture, struct thread_capture *captured);
/* Recaptures each thread that needs it. `thorough` is explained at struct finish_options. */
struct error *capture_recapture(struct capture *capture, bool thorough);

#endif

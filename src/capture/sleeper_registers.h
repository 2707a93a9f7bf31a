/* Makes the stack of a sleeping thread exact where unwinding it needed a register that /proc does
 * not show, as in code that is built with frame pointers. */
#ifndef LWPSTACK_CAPTURE_SLEEPER_REGISTERS_H
#define LWPSTACK_CAPTURE_SLEEPER_REGISTERS_H

#include "lwpstack/capture.h"

/* The threads of one capture that have been stopped for their registers. Zeroed, it is empty. */
struct known_sleepers {
    thread_capture_list threads;
};

/* Whether the thread lacks such a register, and a stop would do no harm. */
bool sleeper_should_be_stopped(const struct capture *capture,
                               const struct thread_capture *captured);
/* Confirms the guessed frames by a known thread that has the same, or else stops the thread for its
 * registers alone. Sets `*done` unless the thread has run, and so needs a whole recapture. */
struct error *sleeper_complete_registers(struct capture *capture, struct thread_capture *captured,
                                         struct known_sleepers *known, bool *done);

#endif

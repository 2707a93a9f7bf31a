/* The threads whose system call a stop has cut short. The log lasts as long as lwpstack runs, since
 * `watch` and repeated dumps open a process many times. */
#ifndef LWPSTACK_CAPTURE_HARM_LOG_H
#define LWPSTACK_CAPTURE_HARM_LOG_H

#include "lwpstack/capture.h"

/* Logs the call in `lwp->finished`, unless the thread is in the log already. */
void harm_log_add(pid_t pid, const struct lwp *lwp, enum stop_mode mode);
bool harm_log_has(pid_t tid);
bool harm_log_has_process(pid_t pid);

#endif

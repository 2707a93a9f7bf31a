/* Restores the terminal when lwpstack itself crashes while it shows the live view. */
#ifndef LWPSTACK_TUI_CRASH_GUARD_H
#define LWPSTACK_TUI_CRASH_GUARD_H

#include <signal.h>

/* Installs the handlers, and puts the earlier ones back. */
void crash_guard_install(void);
void crash_guard_remove(void);
/* Lets the handlers run in the calling thread, even after its stack has overflowed. It may be
 * called for two threads. */
void crash_guard_cover_thread(void);

#endif

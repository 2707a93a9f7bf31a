/* A library with an event loop like uvloop's: it waits in native code, and calls back into Python
 * now and then. */
#include <poll.h>
#include <stddef.h>

void run_loop(void (*callback)(void))
{
    for (;;) {
        poll(NULL, 0, 300);
        callback();
    }
}

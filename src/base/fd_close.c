/* Closing a file descriptor, in a form that CLEANUP can use. */
#include <errno.h>
#include <unistd.h>

#include "lwpstack/base.h"

void fd_close(int *fd)
{
    /* As a scope guard, this runs between a failed system call and the code that reads errno. */
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

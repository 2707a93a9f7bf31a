#include <errno.h>
#include <unistd.h>

#include "lwpstack/base.h"

void fd_close(int *fd)
{
    /* As a scope guard this runs after the call whose errno the caller wants. */
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

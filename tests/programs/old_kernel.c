/* Preloaded into lwpstack, this makes /proc look as on another kernel. OLD_KERNEL lists how:
 *
 *   no-nspid    status files have no NSpid, as before Linux 4.1
 *   stale-sp    the stack pointer in a syscall file is off by SP_ERROR bytes, as it can be there
 *   no-syscall  syscall and schedstat do not exist, as under gVisor */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "scene.h"

static int imitates(const char *what)
{
    return strstr(getenv("OLD_KERNEL") ?: "", what) != NULL;
}

static int is_syscall_file(int fd)
{
    char link[64], path[256] = "";
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, "/syscall");
}

/* The stack pointer is the last number but one. */
static ssize_t shift_stack_pointer(char *text, ssize_t size)
{
    char *pc = memrchr(text, ' ', (size_t)size);
    char *sp = pc ? memrchr(text, ' ', (size_t)(pc - text)) : NULL, rest[32];
    if (!sp || *text == '-')
        return size;
    snprintf(rest, sizeof(rest), "%.*s", (int)(text + size - pc), pc);
    unsigned long wrong = strtoul(sp, NULL, 16) + (unsigned long)atol(getenv("SP_ERROR") ?: "0");
    return sp - text + snprintf(sp, 64, " %#lx%s", wrong, rest);
}

static ssize_t edit(int fd, char *text, ssize_t size)
{
    char *line =
        size > 0 && imitates("no-nspid") ? memmem(text, (size_t)size, "\nNSpid:", 7) : NULL;
    if (line)
        line[1] = 'X';
    return size > 0 && imitates("stale-sp") && is_syscall_file(fd) ? shift_stack_pointer(text, size)
                                                                   : size;
}

ssize_t read(int fd, void *to, size_t size)
{
    return edit(fd, to, syscall(SYS_read, fd, to, size));
}

ssize_t pread(int fd, void *to, size_t size, off_t offset)
{
    return edit(fd, to, syscall(SYS_pread64, fd, to, size, offset));
}

int openat(int folder, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (imitates("no-syscall") && (strstr(path, "/syscall") || strstr(path, "/schedstat"))) {
        errno = ENOENT;
        return -1;
    }
    return (int)syscall(SYS_openat, folder, path, flags, mode);
}

/* Tells whether a stop has cut a system call short. The kernel does not say why a count is short,
 * so this asks whether the call could have come out short without the stop. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "lwpstack/base_watchdog.h"
#include "lwpstack/target_activity.h"
#include "lwpstack/target_elf.h"

/* The kernel moves no more than this in one call. */
#define MAX_TRANSFER_BYTES 0x7ffff000

/* Where a call has its size: in argument 2, in an array of iovecs, or in a struct msghdr. */
enum size_source {
    SIZE_IN_COUNT,
    SIZE_IN_VECTOR,
    SIZE_IN_MESSAGE,
};

static const struct transfer_call {
    long number;
    enum size_source size;
    bool writes;
    int flags_argument; /* the index of its MSG_* flags, or 0 */
} transfer_calls[] = {
    {SYS_write, SIZE_IN_COUNT, true, 0},     {SYS_read, SIZE_IN_COUNT, false, 0},
    {SYS_pwrite64, SIZE_IN_COUNT, true, 0},  {SYS_pread64, SIZE_IN_COUNT, false, 0},
    {SYS_writev, SIZE_IN_VECTOR, true, 0},   {SYS_readv, SIZE_IN_VECTOR, false, 0},
    {SYS_pwritev, SIZE_IN_VECTOR, true, 0},  {SYS_preadv, SIZE_IN_VECTOR, false, 0},
    {SYS_pwritev2, SIZE_IN_VECTOR, true, 0}, {SYS_preadv2, SIZE_IN_VECTOR, false, 0},
    {SYS_sendto, SIZE_IN_COUNT, true, 3},    {SYS_recvfrom, SIZE_IN_COUNT, false, 3},
    {SYS_sendmsg, SIZE_IN_MESSAGE, true, 2}, {SYS_recvmsg, SIZE_IN_MESSAGE, false, 2},
};

static uint64_t vector_size(struct target *target, remote_addr vector, uint64_t count)
{
    struct iovec parts[IOV_MAX];
    if (count > IOV_MAX || !target_read(target, vector, parts, count * sizeof(*parts)))
        return 0;
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].iov_len;
    return size;
}

static uint64_t requested_size(struct target *target, const struct transfer_call *call,
                               const uint64_t *arguments)
{
    if (call->size == SIZE_IN_COUNT)
        return arguments[2];
    if (call->size == SIZE_IN_VECTOR)
        return vector_size(target, arguments[1], arguments[2]);
    struct msghdr message;
    if (!target_read(target, arguments[1], &message, sizeof(message)))
        return 0;
    return vector_size(target, (uintptr_t)message.msg_iov, message.msg_iovlen);
}

/* The mount table is used because a call on the file itself would wait for the file server. Each of
 * its lines begins with the mount's ID, and has the type after " - ". */
static bool is_on_fuse(pid_t tid, int fd, struct arena *arena)
{
    uint64_t mount = procfs_number(procfs_read_fdinfo(arena, tid, fd) ?: "", "mnt_id", 0, 10);
    char *table = procfs_read(arena, tid, "mountinfo", NULL);
    for (const char *line; (line = strsep(&table, "\n"));) {
        if (strtoull(line, NULL, 10) == mount)
            return strstr(line, " - fuse");
    }
    return false;
}

/* Whether a read from this descriptor comes out short only if it is interrupted. A read on FUSE is
 * interrupted only between pages. It is also short at the end of the file, which seldom is there.
 */
static bool read_is_usually_whole(struct target *target, const struct lwp *lwp)
{
    static const char *const endless_devices[] = {"/dev/urandom", "/dev/random", "/dev/zero"};
    SCOPED_ARENA(arena);
    int fd = (int)lwp->finished.arguments[0];
    const char *name = target_fd_name(target, fd, &arena);
    for (size_t i = 0; i < COUNT_OF(endless_devices); i++) {
        if (text_equal(name, endless_devices[i]))
            return true;
    }
    return name && *name == '/' && lwp->finished.result % MIN_PAGE_BYTES == 0 &&
           is_on_fuse(lwp->tid, fd, &arena);
}

static bool transfer_was_cut(struct target *target, const struct lwp *lwp,
                             const struct transfer_call *call)
{
    const uint64_t *arguments = lwp->finished.arguments;
    uint64_t flags = call->flags_argument ? arguments[call->flags_argument] : 0;
    uint64_t size = min_u64(requested_size(target, call, arguments), MAX_TRANSFER_BYTES);
    if ((uint64_t)lwp->finished.result >= size || flags & MSG_DONTWAIT)
        return false;
    if (!call->writes && !call->flags_argument)
        return read_is_usually_whole(target, lwp);
    return (call->writes || flags & MSG_WAITALL) &&
           !open_fd_is_nonblocking(&(struct open_fd){.pid = lwp->tid, .fd = (int)arguments[0]});
}

/* sendfile also comes out short at the end of its input. The size is taken from the kernel's cache,
 * so that no file server is asked. */
static bool sendfile_was_cut(struct target *target, const struct lwp *lwp)
{
    SCOPED_ARENA(arena);
    const uint64_t *arguments = lwp->finished.arguments;
    if ((uint64_t)lwp->finished.result >= min_u64(arguments[3], MAX_TRANSFER_BYTES) ||
        open_fd_is_nonblocking(&(struct open_fd){.pid = lwp->tid, .fd = (int)arguments[0]}))
        return false;
    int input = (int)arguments[1];
    uint64_t position;
    if (!arguments[2] || !target_read(target, arguments[2], &position, sizeof(position)))
        position = procfs_number(procfs_read_fdinfo(&arena, lwp->tid, input) ?: "", "pos", 0, 10);
    const char *path = arena_printf(&arena, "/proc/%d/fd/%d", lwp->tid, input);
    struct statx file;
    return BLOCKING(statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_SIZE, &file)) != 0 ||
           position < file.stx_size;
}

bool lwp_call_was_cut(struct target *target, const struct lwp *lwp)
{
    const struct system_call *finished = &lwp->finished;
    if (finished->number < 0 || finished->result <= 0)
        return finished->number >= 0 && finished->result == -EINTR;
    if (finished->number == SYS_getrandom)
        return (uint64_t)finished->result < min_u64(finished->arguments[1], MAX_TRANSFER_BYTES);
    if (finished->number == SYS_sendfile)
        return sendfile_was_cut(target, lwp);
    for (size_t i = 0; i < COUNT_OF(transfer_calls); i++) {
        if (transfer_calls[i].number == finished->number)
            return transfer_was_cut(target, lwp, &transfer_calls[i]);
    }
    return false;
}

/* Implements tracee_facts.h. */
#include "tracee_facts.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lwpstack/arch_syscalls.h"
#include "lwpstack/procfs.h"

/* Whether the thread belongs to PID 1 of its namespace. */
static bool is_in_init(const char *status)
{
    uint64_t pid = procfs_number(status, "Tgid", 0, 10), inner;
    for (int level = 1; (inner = procfs_number(status, "NStgid", level, 10)); level++)
        pid = inner;
    return pid == 1;
}

uint64_t tracee_ignored_signals(const char *status)
{
    uint64_t by_default = procfs_signal_bit(SIGCHLD) | procfs_signal_bit(SIGWINCH) |
                          procfs_signal_bit(SIGURG) | procfs_signal_bit(SIGCONT);
    if (is_in_init(status))
        by_default = ~(procfs_signal_bit(SIGKILL) | procfs_signal_bit(SIGSTOP));
    return procfs_number(status, "SigIgn", 0, 16) |
           (by_default & ~procfs_number(status, "SigCgt", 0, 16));
}

/* process_vm_readv is not used, because before Linux 5.7 it waits for any exec in the process,
 * which in turn can wait for the watcher. */
bool tracee_read_words(pid_t tid, remote_addr from, void *to, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof(long)) {
        errno = 0;
        long word = ptrace(PTRACE_PEEKDATA, tid, from + done, NULL);
        if (errno)
            return false;
        memcpy((char *)to + done, &word, sizeof(word));
    }
    return true;
}

/* Fills in what stat tells. Without statx, that is only safe for a file that has no server. */
static bool read_cached_attributes(const char *path, struct tracee_file *file)
{
#ifdef STATX_TYPE
    struct statx cached;
    if (syscall(SYS_statx, AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO | STATX_SIZE,
                &cached) == 0) {
        *file =
            (struct tracee_file){.type = cached.stx_mode & S_IFMT,
                                 .inode = cached.stx_ino,
                                 .size = cached.stx_size,
                                 .device = makedev(cached.stx_rdev_major, cached.stx_rdev_minor)};
        return true;
    }
#endif
    char name[sizeof("/dev/")] = "";
    struct stat local;
    if (readlink(path, name, sizeof(name) - 1) < 0 ||
        (name[0] == '/' && !text_equal(name, "/dev/")) || stat(path, &local) != 0)
        return false;
    *file = (struct tracee_file){
        .type = local.st_mode & S_IFMT, .inode = local.st_ino, .device = local.st_rdev};
    return true;
}

static int read_int_option(int socket_fd, int option)
{
    int value = -1;
    getsockopt(socket_fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof(value)});
    return value;
}

static int64_t read_timeout_option(int socket_fd, int option)
{
    struct timeval timeout = {0};
    getsockopt(socket_fd, SOL_SOCKET, option, &timeout, &(socklen_t){sizeof(timeout)});
    return min_i64(timeout.tv_sec, INT32_MAX) * SECOND + timeout.tv_usec * MICROSECOND;
}

/* Only the socket itself tells its timeouts, so this briefly takes a copy of the descriptor. That
 * needs Linux 5.6, and a container may forbid it. */
static bool describe_socket_by_copy(pid_t tid, int fd, struct tracee_file *file)
{
    int pidfd CLEANUP(fd_close) = proc_open_pidfd(proc_tgid(tid));
    int copy CLEANUP(fd_close) = (int)syscall(SYS_pidfd_getfd, pidfd, fd, 0);
    int type = read_int_option(copy, SO_TYPE);
    struct stat copied;
    if (type < 0 || fstat(copy, &copied) != 0 || copied.st_ino != file->inode)
        return false;
    struct pollfd state = {.fd = copy};
    file->is_stream = type == SOCK_STREAM;
    file->is_unix = read_int_option(copy, SO_DOMAIN) == AF_UNIX;
    file->has_error = poll(&state, 1, 0) > 0 && state.revents & POLLERR;
    file->knows_timeouts = true;
    file->receive_timeout = read_timeout_option(copy, SO_RCVTIMEO);
    file->send_timeout = read_timeout_option(copy, SO_SNDTIMEO);
    return true;
}

/* Before Linux 5.15, the name does not tell Unix streams from datagrams. */
static void describe_socket_by_name(const char *path, struct tracee_file *file)
{
    char protocol[32] = "";
    getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1);
    file->is_stream = text_starts_with(protocol, "TCP") || text_equal(protocol, "UNIX-STREAM");
    file->is_unix = text_starts_with(protocol, "UNIX");
}

bool tracee_describe_file(pid_t tid, int fd, struct tracee_file *file)
{
    SCOPED_ARENA(arena);
    const char *path = arena_printf(&arena, "/proc/%d/fd/%d", tid, fd);
    const char *info = procfs_read_fdinfo(&arena, tid, fd);
    if (!info || !read_cached_attributes(path, file))
        return false;
    file->position = procfs_number(info, "pos", 0, 10);
    file->nonblocking = procfs_number(info, "flags", 0, 8) & O_NONBLOCK;
    if (file->type == S_IFSOCK && !describe_socket_by_copy(tid, fd, file))
        describe_socket_by_name(path, file);
    return true;
}

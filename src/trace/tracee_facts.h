/* What the watcher reads about a thread in order to repair its system call: the signals that it
 * ignores, the call's arguments in memory, and the file that the call uses. */
#ifndef LWPSTACK_TRACE_TRACEE_FACTS_H
#define LWPSTACK_TRACE_TRACEE_FACTS_H

#include <sys/types.h>

#include "lwpstack/base.h"

/* Returns the signals that the kernel would discard if the thread were not traced, as a mask like
 * those in its status file, `status`. */
uint64_t tracee_ignored_signals(const char *status);

/* Reads the memory of a stopped thread. `size` must be a multiple of the size of a word. */
bool tracee_read_words(pid_t tid, remote_addr from, void *to, size_t size);

/* A file that the thread has open. */
struct tracee_file {
    mode_t type; /* such as S_IFREG */
    uint64_t inode, size, position;
    dev_t device; /* the one that a device file stands for */
    bool nonblocking;
    /* The rest is for sockets. */
    bool is_stream, is_unix;
    bool has_error;                        /* an error is pending, which the next call would take */
    bool knows_timeouts;                   /* the next two could be read */
    int64_t receive_timeout, send_timeout; /* 0 if there is none */
};

/* Describes the thread's descriptor `fd`, or returns false. It does not ask the file's server,
 * which could be a process that is waiting for the watcher. */
bool tracee_describe_file(pid_t tid, int fd, struct tracee_file *file);

#endif

/* The inside of a host cache, for the files that fill its tables. Other folders use the functions
 * in lwpstack/procfs.h. */
#ifndef LWPSTACK_PROCFS_HOST_CACHE_H
#define LWPSTACK_PROCFS_HOST_CACHE_H

#include "lwpstack/procfs.h"

/* A file as /proc/locks names it. `device` is major << 32 | minor. */
struct file_identity {
    uint64_t device, inode;
};

/* A line of /proc/locks. */
struct file_lock {
    bool waiting;  /* a blocked request, not a held lock */
    char kind[16]; /* such as "POSIX", "FLOCK" or "OFDLCK" */
    pid_t pid;     /* -1 for an OFD lock */
    struct file_identity file;
    const char *range; /* the locked bytes, as in "0 EOF" */
};

struct host_cache {
    struct arena arena;
    bool has_processes, has_open_fds, has_locks; /* whether each table has been read */
    bool partial, timed_out; /* see host_cache_is_partial and host_cache_timed_out */
    proc_info_list processes;
    open_fd_list open_fds;        /* sorted by name, which is only the basename, and then by PID */
    LIST(struct file_lock) locks; /* in the order of /proc/locks */
    text_list net_namespaces;     /* the network namespaces whose sockets have been read */
    LIST(struct host_socket) sockets; /* sorted by inode */
};

/* sockets.c */

/* Returns the socket with this inode among those that have been read, or NULL. */
struct host_socket *host_cache_socket_with(const struct host_cache *host_cache, uint64_t inode);

/* sock_diag.c. Each function asks about the network namespace of the thread `tid`, and changes
 * nothing if the kernel does not answer. */

/* Fills in the peers and the queues of the Unix sockets that have been read. */
void sock_diag_read_unix(struct host_cache *host_cache, pid_t tid);
/* Fills in the `silence` of a TCP socket. */
void sock_diag_read_tcp(struct host_socket *socket, pid_t tid);

#endif

/* The inside of a host cache, for the files that fill its tables. Other folders use the functions
 * in lwpstack/procfs.h. */
#ifndef LWPSTACK_PROCFS_HOST_CACHE_H
#define LWPSTACK_PROCFS_HOST_CACHE_H

#include "lwpstack/procfs.h"

/* A line of /proc/locks. */
struct file_lock {
    bool waiting;  /* a blocked request, not a held lock */
    char kind[16]; /* such as "POSIX", "FLOCK" or "OFDLCK" */
    pid_t pid;     /* -1 for an OFD lock */
    uint64_t inode;
    const char *range; /* the locked bytes, as in "0 EOF" */
};

/* The address of one end of a socket. A Unix socket can have an entry for each end. */
struct named_socket {
    uint64_t inode;
    const char *protocol, *address;
    bool is_peer_address; /* `address` is the other end's, not the socket's own */
};

struct host_cache {
    struct arena arena;
    bool has_processes, has_open_fds, has_locks; /* whether each table has been read */
    bool partial, timed_out; /* see host_cache_is_partial and host_cache_timed_out */
    proc_info_list processes;
    open_fd_list open_fds;        /* sorted by name, which is only the basename, and then by PID */
    LIST(struct file_lock) locks; /* in the order of /proc/locks */
    text_list net_namespaces;     /* the network namespaces whose sockets have been read */
    LIST(struct named_socket) sockets; /* sorted by inode */
};

#endif

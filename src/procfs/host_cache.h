#ifndef LWPSTACK_PROCFS_HOST_CACHE_H
#define LWPSTACK_PROCFS_HOST_CACHE_H

#include "lwpstack/procfs.h"

/* A line of /proc/locks. */
struct file_lock {
    bool waiting;
    char kind[16];
    pid_t pid; /* -1 for an OFD lock */
    uint64_t inode;
    const char *range;
};

struct named_socket {
    uint64_t inode;
    const char *protocol, *address;
    bool is_peer_address;
};

struct host_cache {
    struct arena arena;
    bool has_processes, has_open_fds, has_locks;
    bool partial, timed_out;
    proc_info_list processes;
    open_fd_list open_fds; /* by the last part of the name, which is all that is kept of it */
    LIST(struct file_lock) locks;
    text_list networks; /* the namespaces whose sockets were read */
    LIST(struct named_socket) sockets;
};

#endif

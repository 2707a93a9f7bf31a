/* Facts about the machine and its processes, by PID, from /proc and netlink. Nothing here stops a
 * process or reads its memory: trace.h and target.h do that. */
#ifndef LWPSTACK_PROCFS_H
#define LWPSTACK_PROCFS_H

#include <sys/stat.h>
#include <sys/types.h>

#include "lwpstack/base.h"

/* A list of PIDs, TIDs or file descriptors. */
typedef LIST(pid_t) id_list;

static inline bool id_list_has(const id_list *ids, pid_t wanted)
{
    FOR_EACH (id, ids) {
        if (*id == wanted)
            return true;
    }
    return false;
}

/* Reading and parsing files in /proc (procfs.c). A `pid` here may also be a TID. */

/* Reads a whole file and appends a NUL. On failure, returns NULL and sets errno. `size`, which may
 * be NULL, receives the length without the NUL. */
char *procfs_read_path(struct arena *arena, const char *path, size_t *size);
/* Like procfs_read_path, for /proc/PID/NAME. */
char *procfs_read(struct arena *arena, pid_t pid, const char *name, size_t *size);
/* Reads the start of an open file afresh, as text, without the heap. `fd` may be negative. Returns
 * whether there was any text. */
bool procfs_read_fd(int fd, char *text, size_t size);
/* Reads the symbolic link /proc/PID/NAME. Returns NULL on failure. */
const char *procfs_read_link(struct arena *arena, pid_t pid, const char *name);
/* Reads /proc/PID/fdinfo/FD. Returns NULL on failure. */
char *procfs_read_fdinfo(struct arena *arena, pid_t pid, int fd);
/* Lists the numeric names in the directory `fd`, and closes `fd`. On failure, or if `fd` is
 * negative, returns false with errno left set. */
bool procfs_list_ids(int fd, struct arena *arena, id_list *ids);
/* Lists the process's open file descriptors. The list is empty on failure. */
id_list procfs_list_fds(struct arena *arena, pid_t pid);

/* Returns a pointer to the value after "KEY:" in a status or fdinfo file, or "" if there is no such
 * line. The rest of the file follows the value. */
const char *procfs_field(const char *status, const char *key);
/* Returns the number at position `index`, from 0, in such a value, or 0 if there is none. */
uint64_t procfs_number(const char *status, const char *key, int index, int base);
/* Returns the PID or TID in the innermost PID namespace, from a status file's NSpid. Returns 0 if
 * that namespace is lwpstack's own. */
pid_t procfs_inner_id(const char *status);

/* Returns the signal's bit in the masks of a status file, such as SigCgt. */
static inline uint64_t procfs_signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

/* Splits a cmdline or environ file at its NULs. The words point into `text`, which may be NULL. */
text_list procfs_split(const char *text, size_t size, struct arena *arena);

/* Like procfs_split, but drops the padding that a program leaves when it changes its title. */
text_list procfs_split_cmdline(char *text, size_t size, struct arena *arena);

/* Bits of procfs_stat.flags. */
enum {
    PROCFS_FORKED_NO_EXEC = 0x40, /* PF_FORKNOEXEC: it was forked, and has not called exec since */
    PROCFS_KERNEL_THREAD = 0x200000, /* PF_KTHREAD */
};

/* The fields of /proc/PID/stat that lwpstack uses. */
struct procfs_stat {
    char name[64]; /* comm */
    char state;
    pid_t ppid;
    unsigned flags;
    uint64_t user_time, start_time; /* utime and starttime, in clock ticks */
    int64_t cpu_time;               /* utime + stime, in nanoseconds */
    int64_t children_time;          /* cutime + cstime, in nanoseconds */
    uint64_t children_faults;       /* cminflt, which rises with each child that is reaped */
    uint64_t resident;              /* rss, in bytes */
    int processor;                  /* the one that it last ran on */
    int wait_status;                /* exit_code, in the form that waitpid reports */
};

/* Returns false if `text` is malformed. Fields that are missing from its end become 0. */
bool procfs_parse_stat(const char *text, struct procfs_stat *stat);

/* A range of a process's address space, as in a line of /proc/PID/maps. */
struct mapping {
    remote_addr start, end; /* `end` is exclusive */
    uint64_t offset;        /* the offset of `start` in the file */
    uint64_t device, inode; /* identify the file; `device` is major << 32 | minor */
    bool writable, executable, shared;
    const char *path; /* "" for anonymous memory */
};

typedef LIST(struct mapping) mapping_list;

static inline bool mapping_has_same_file(const struct mapping *a, const struct mapping *b)
{
    return a->inode == b->inode && a->device == b->device;
}

/* Parses a maps file in place, so the paths point into `text`. The mappings are in ascending order
 * and do not overlap. */
mapping_list procfs_parse_maps(char *text, struct arena *arena);
/* Returns a copy of `path` without the " (deleted)" that the kernel appends for a deleted file. */
const char *mapping_strip_deleted(const char *path, struct arena *arena);

/* The machine's processes (process_list.c). */

const char *proc_hostname(struct arena *arena);

/* A process's entry in the directory /proc. */
struct proc_dirent {
    pid_t pid;
    uint64_t inode; /* changes if the PID is reused, and sometimes also when it is not */
};

typedef LIST(struct proc_dirent) proc_dirent_list;

/* Lists all processes in ascending order of PID, without reading any of their files. */
proc_dirent_list proc_list(struct arena *arena);

/* The basic facts about a process. */
struct proc_info {
    pid_t pid, ppid;
    uint64_t start_time; /* in clock ticks; tells the process from a later one with its PID */
    bool exited;      /* it is a zombie: all its threads have exited, but it has not been reaped */
    int64_t cpu_time; /* the CPU time of all its threads, including those that have exited */
    int64_t children_time; /* the CPU time of the children that it has reaped */
    uint64_t resident;     /* in bytes */
};

typedef LIST(struct proc_info) proc_info_list;

/* Returns false if there is no such process. */
bool proc_read_info(pid_t pid, struct proc_info *info);
/* Reads every process that has not exited. */
proc_info_list proc_read_all(struct arena *arena);
/* Whether the process has not exited. A later process with the same PID does not count. */
bool proc_is_alive(const struct proc_info *process);
/* Returns the process's command line, or its name if the command line is empty. The list is empty
 * for a kernel thread, or if there is no such process. This read can block. */
text_list proc_cmdline(pid_t pid, struct arena *arena);
/* Returns the children that the process's main thread has started, if the kernel tells. */
id_list proc_children(pid_t pid, struct arena *arena);
/* Whether any process but those in `known` may have the file of `mapping` mapped. */
bool proc_others_may_map(const struct mapping *mapping, const id_list *known);
/* Returns the PID in the process's own PID namespace, or 0 if that namespace is lwpstack's. */
pid_t proc_inner_pid(pid_t pid);
/* Whether the thread, whose status file this is, is in another PID namespace than lwpstack. */
bool proc_has_inner_ids(pid_t tid, const char *status);
/* Whether /proc shows which signals a process handles or ignores. gVisor's does not. */
bool proc_shows_signal_masks(void);
/* Whether /proc may leave out processes of other users, as with the mount option hidepid. */
bool proc_hides_processes(void);
/* Returns the PID of the process that the thread `pid` belongs to, or `pid` itself if there is no
 * such thread. */
pid_t proc_tgid(pid_t pid);
/* Returns the PID or TID that the kernel allocated last, or 0 if that is unknown. While it stays
 * the same, no process or thread has been created. */
pid_t proc_last_pid(void);
/* The processors that the caller may use, less the machine's threads that run or are ready to, the
 * caller included. It is negative on an overloaded machine, and 0 if it is unknown. */
int proc_count_idle_processors(void);
bool kernel_is_at_least(long major, long minor);
/* Opens a pidfd, which stays valid after the process has exited and which the caller closes.
 * Returns -1 on failure, as on a kernel that has no pidfds. */
int proc_open_pidfd(pid_t pid);
/* Returns the wait status of a process that has exited, or -1 if that is unknown. `pidfd` may be
 * -1. Before Linux 6.15, the status is known only until the parent has reaped the process. */
int proc_wait_status(const struct proc_info *process, int pidfd);

/* Finding new descendants (descendants.c). */

/* To make a scanner, set `self` and zero the rest. */
struct descendant_scanner {
    struct arena arena;
    proc_dirent_list seen; /* every process on the machine, at the last scan */
    pid_t self;            /* lwpstack's PID, which is never reported */
    pid_t last_pid;        /* what proc_last_pid returned at the last scan */
    int64_t next_scan;     /* no scan starts before this time on the monotonic clock */
    int64_t forced_scan;   /* from this time on, a scan is due even if `last_pid` is unchanged */
};

/* Returns the processes that have appeared since the last scan and descend from one of `ancestors`.
 * The first call returns all their descendants. If scans are costly, a call may skip its scan and
 * leave new processes to a later call. */
proc_info_list descendants_find_new(struct descendant_scanner *scanner, const id_list *ancestors,
                                    struct arena *arena);
/* Tells the scanner that a process has exited, so that a new process with its PID counts as new. */
void descendants_forget(struct descendant_scanner *scanner, pid_t pid);
/* Frees the scanner's memory. The scanner must not be used afterwards. */
void descendants_clear(struct descendant_scanner *scanner);

/* The host cache (host_cache.c). */

/* Tables of the whole machine, which are too costly to read again for each thread. Each table is
 * read when it is first needed and is never refreshed, so a later pass needs a new cache. */
struct host_cache;

struct host_cache *host_cache_new(void);
/* Accepts NULL. */
void host_cache_free(struct host_cache *host_cache);
/* Returns every process that has not exited. The cache owns the list. */
const proc_info_list *host_cache_processes(struct host_cache *host_cache);
/* Whether host_cache_find_open_fds may have missed a process, for lack of permission to see it or
 * to read its descriptors. */
bool host_cache_is_partial(const struct host_cache *host_cache);
/* Whether host_cache_find_open_fds finds nothing because reading all descriptors took too long. */
bool host_cache_timed_out(const struct host_cache *host_cache);

/* Who has a file, a pipe or a socket open (open_fds.c). */

/* One file descriptor of one process. */
struct open_fd {
    const char *name; /* the file's basename, "pipe:[INODE]" or "socket:[INODE]" */
    pid_t pid;
    int fd;
    bool reads, writes; /* the descriptor's access mode */
};

typedef LIST(struct open_fd) open_fd_list;

/* Returns the descriptors, in all processes, whose link in /proc/PID/fd matches `name`, in order of
 * PID. Paths match by basename, as processes can have different root directories. The names in the
 * result point into `name`. */
open_fd_list host_cache_find_open_fds(struct host_cache *host_cache, const char *name,
                                      struct arena *arena);
/* Whether the descriptor has O_NONBLOCK set. */
bool open_fd_is_nonblocking(const struct open_fd *open_fd);

/* Who holds a file lock (file_locks.c). */

/* Returns the PIDs that hold the lock for which process `pid` waits on its descriptor `fd`. `tid`
 * is any live thread of that process. `in_flock` says whether the wait is in flock or fcntl. */
id_list host_cache_find_lock_holders(struct host_cache *host_cache, pid_t pid, pid_t tid, int fd,
                                     bool in_flock, struct arena *arena);

/* Returns the processes other than `pid` that hold a lock on the file which the thread `tid` has
 * open as `fd`. */
id_list host_cache_find_other_lockers(struct host_cache *host_cache, pid_t pid, pid_t tid, int fd,
                                      struct arena *arena);

/* Describing a socket (sockets.c). */

/* An IP address and a port. An IPv4 address is in its IPv6 form. */
struct ip_endpoint {
    uint32_t words[4]; /* in network byte order */
    uint16_t port;
};

/* One socket. The fields that struct socket_state also has mean what they do there. */
struct host_socket {
    uint64_t inode;
    const char *protocol, *local, *remote;
    bool has_queues, listening, accepted, not_accepted;
    int64_t unread, unsent, silence;
    uint64_t peer_inode; /* the other end or, until that is accepted, the listener; or 0 */

    /* For sockets.c. */
    size_t net_namespace;
    int family;
    struct ip_endpoint local_ip, remote_ip;
    bool completed;
};

/* Looks up a socket of the thread `tid` by its descriptor's link, "socket:[INODE]". Returns NULL if
 * it is not found. The result lasts until the next call. */
const struct host_socket *host_cache_find_socket(struct host_cache *host_cache, pid_t tid,
                                                 const char *name);

/* Describes such a socket, as in "TCP socket to 10.0.0.7:5000". Returns `name` itself if no address
 * is known. */
const char *host_cache_name_socket(struct host_cache *host_cache, pid_t tid, const char *name,
                                   struct arena *arena);

typedef LIST(struct host_socket) host_socket_list;

/* Returns the TCP connections of the thread's process, and those that wait for it to accept them,
 * which have an inode of 0. Only their addresses and queues are filled in. */
host_socket_list host_cache_list_connections(struct host_cache *host_cache, pid_t tid,
                                             struct arena *arena);

/* The limits that control groups set (cgroups.c). */

struct cgroup_state {
    const char *frozen; /* the path of the process's cgroup if that is frozen, or NULL */
    /* The smallest CPU quota that has ever throttled the process, in percent of one processor, or
     * 0. Then the quota's period, and the number of periods in which it has throttled. */
    int quota_percent;
    int64_t period;
    uint64_t throttled_periods;
    int memory_pressure; /* the percentage of the last 10 s in which it waited for memory */
};

struct cgroup_state proc_read_cgroups(pid_t pid, struct arena *arena);

/* Counting how often a process has run (taskstats.c). */

/* A connection to the kernel's taskstats interface. A zeroed struct connects at its first use. */
struct taskstats_socket {
    bool tried; /* connecting has been attempted, so `fd` is set */
    int fd;
    uint16_t family; /* the generic netlink family of taskstats; 0 if it cannot be used */
};

/* Returns how often the process's threads, including those that have exited, have been scheduled on
 * a CPU. Returns 0 on failure, as without CAP_NET_ADMIN, and from then on always returns 0. */
uint64_t taskstats_total_runs(struct taskstats_socket *taskstats, pid_t pid);
void taskstats_close(struct taskstats_socket *taskstats);

/* Opening a process's files safely (open_in_root.c). */

/* Resolves `path` as a process would whose root directory is `root`: neither a symbolic link nor
 * ".." can lead outside it. A link in the last component is followed only if `follow` is set.
 * Returns an O_PATH descriptor that the caller closes, or -1. */
int open_in_root(const char *root, const char *path, bool follow);
/* Opens for reading the file that an O_PATH descriptor refers to, and fills in `file`. Returns -1
 * if `path_fd` is -1 or the file is not a regular one, as opening a FIFO would block, and opening a
 * device can have side effects. Files in /proc and /sys are refused too. Closes `path_fd`. */
int reopen_regular_file(int path_fd, struct stat *file);

/* Explaining why access to a process was denied (permission_error.c). */

/* The facts that decide whether lwpstack may trace a process. */
struct permission_facts {
    pid_t pid;
    const char *owner;   /* the name of the target's effective user */
    bool same_user;      /* its real, effective and saved user and group are all lwpstack's */
    bool dumpable;       /* see PR_SET_DUMPABLE; meaningful only if `same_user` */
    bool privileged;     /* lwpstack has CAP_SYS_PTRACE */
    bool files_closed;   /* the owner and mode of its files in /proc keep lwpstack out */
    bool can_be_granted; /* CAP_SYS_PTRACE is in the bounding set, so sudo would grant it */
    bool root;           /* lwpstack runs as root */
    bool descendant;     /* the target descends from lwpstack, and its ancestor thread runs */
    int yama_scope;      /* kernel.yama.ptrace_scope; 0 without Yama */
};

/* Returns an ERROR_PERMISSION that gives the cause that fits the facts, and its remedy. */
struct error *permission_error_explain(const struct permission_facts *facts);
/* Whether Yama lets this process trace only its own descendants. */
bool permission_needs_ancestor(void);
/* Gathers the facts about process `pid`, through its thread `tid`, and explains them. */
struct error *permission_error_for(pid_t pid, pid_t tid);

#endif

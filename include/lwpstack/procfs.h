/* Facts about the machine and its processes, by PID. */
#ifndef LWPSTACK_PROCFS_H
#define LWPSTACK_PROCFS_H

#include <sys/stat.h>
#include <sys/types.h>

#include "lwpstack/base.h"

typedef LIST(pid_t) id_list;

static inline bool id_list_has(const id_list *ids, pid_t wanted)
{
    FOR_EACH (id, ids) {
        if (*id == wanted)
            return true;
    }
    return false;
}

struct mapping {
    remote_addr start, end;
    uint64_t offset, device, inode;
    bool executable, shared;
    const char *path; /* "" for anonymous memory */
};

typedef LIST(struct mapping) mapping_list;

/* Without the mark that the kernel adds once the file is deleted. */
const char *mapping_plain_path(const char *path, struct arena *arena);
/* The whole file, with a NUL after it. NULL sets errno. `size` may be NULL. */
char *procfs_read_path(struct arena *arena, const char *path, size_t *size);
/* The same for /proc/PID/NAME. */
char *procfs_read(struct arena *arena, pid_t pid, const char *name, size_t *size);

/* Where /proc/PID/NAME leads, or NULL. */
const char *procfs_read_link(struct arena *arena, pid_t pid, const char *name);
/* Its file in fdinfo, or NULL. */
char *procfs_read_fdinfo(struct arena *arena, pid_t pid, int fd);
id_list procfs_list_fds(struct arena *arena, pid_t pid);

/* The text after "KEY:" in a status file, or "" if there is no such line. */
const char *procfs_field(const char *status, const char *key);
/* The number at `index` in such a field, or 0. */
uint64_t procfs_number(const char *status, const char *key, int index, int base);

/* In the masks of a status file. */
static inline uint64_t procfs_signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

/* The ID in the innermost PID namespace, or 0 if that is the reader's. */
pid_t procfs_inner_id(const char *status);

/* The words of a cmdline or environ file. */
text_list procfs_split(const char *text, size_t size, struct arena *arena);

enum {
    PROCFS_FORKED = 0x40,
    PROCFS_KERNEL_THREAD = 0x200000,
};

struct procfs_stat {
    char name[64];
    char state;
    pid_t ppid;
    unsigned flags;
    uint64_t user_time, start_time; /* in clock ticks */
    int64_t cpu_time, children_time;
    uint64_t resident; /* in bytes */
    int wait_status;
};

bool procfs_parse_stat(const char *text, struct procfs_stat *stat);
/* The numbers among the names in a directory. False sets errno. Closes `fd`. */
bool procfs_list_ids(int fd, struct arena *arena, id_list *ids);
/* Parses a maps file in place: the paths point into `text`. */
mapping_list procfs_parse_maps(char *text, struct arena *arena);

/* The machine's processes. */

struct proc_info {
    pid_t pid, ppid;
    uint64_t start_time;   /* tells a process from a later one with its PID */
    bool exited;           /* and not yet waited for */
    int64_t cpu_time;      /* of all its threads, past and present */
    int64_t children_time; /* that of the children that it has waited for */
    uint64_t resident;     /* in bytes */
};

typedef LIST(struct proc_info) proc_info_list;

const char *proc_hostname(struct arena *arena);

struct proc_dirent {
    pid_t pid;
    uint64_t inode; /* differs for a later process with that PID, and now and then for the same */
};

typedef LIST(struct proc_dirent) proc_dirent_list;

/* In ascending order. It reads nothing of the processes. */
proc_dirent_list proc_list(struct arena *arena);
/* False if there is no such process. */
bool proc_read_info(pid_t pid, struct proc_info *info);
/* Whether that very process is still there, and has not exited. */
bool proc_is_alive(const struct proc_info *process);
/* Its command line, or else its name. Empty for a kernel thread, and if it has gone. The read can
 * block. */
text_list proc_cmdline(pid_t pid, struct arena *arena);
/* Like `inner_pid`. */
pid_t proc_inner_pid(pid_t pid);
/* Those that have not exited. */
proc_info_list proc_read_all(struct arena *arena);
/* The ID that the kernel gave out last, or 0. While it stays the same, nothing was born. */
pid_t proc_last_pid(void);

/* A handle that outlives the process, or -1 where the kernel has none. */
int proc_open_pidfd(pid_t pid);
/* The wait status of a process that has exited, or -1. Before Linux 6.15 it is known only until the
 * parent has waited. */
int proc_wait_status(const struct proc_info *process, int pidfd);
/* The process that `pid`, which may be a TID, belongs to; `pid` itself if there is none. */
pid_t proc_tgid(pid_t pid);

/* Zeroed and given `self`, it is empty. */
struct descendant_scanner {
    struct arena arena;
    proc_dirent_list seen; /* every process of the machine, at the last look */
    pid_t self;            /* lwpstack's PID */
    pid_t last_pid;
    int64_t next_scan, forced_scan;
};

/* The processes that have appeared since the last call and descend from one of `ancestors`. Where
 * looking is costly, it is put off to a later call. */
proc_info_list descendants_find_new(struct descendant_scanner *scanner, const id_list *ancestors,
                                    struct arena *arena);
/* A member has exited, so its PID may come back before the next look. */
void descendants_forget(struct descendant_scanner *scanner, pid_t pid);
void descendants_clear(struct descendant_scanner *scanner);

/* The atlas: tables of the whole machine, which are too costly to read for each thread. Each is
 * read when it is first needed, and then kept. */

struct host_cache;

struct host_cache *host_cache_new(void);
void host_cache_free(struct host_cache *host_cache);
/* Those that have not exited. */
const proc_info_list *host_cache_processes(struct host_cache *host_cache);

struct open_fd {
    const char *name;
    pid_t pid;
    int fd;
    bool reads, writes;
};

typedef LIST(struct open_fd) open_fd_list;

/* Who has it open, by PID. Paths match by their last part, as processes can have different roots.
 */
open_fd_list host_cache_find_open_fds(struct host_cache *host_cache, const char *name,
                                      struct arena *arena);
/* Whether those searches missed a process that does not show us its descriptors. */
bool host_cache_is_partial(const struct host_cache *host_cache);
/* Whether they found nothing, as they took too long. */
bool host_cache_timed_out(const struct host_cache *host_cache);
bool open_fd_is_nonblocking(const struct open_fd *open_fd);

/* The processes that hold the lock that a thread waits for, in flock or else in fcntl. */
id_list host_cache_find_lock_holders(struct host_cache *host_cache, pid_t pid, pid_t tid, int fd,
                                     bool in_flock, struct arena *arena);
/* As in: TCP socket to 10.0.0.7:5000. `name` is the descriptor's, and the result if no more is
 * known. */
const char *host_cache_name_socket(struct host_cache *host_cache, pid_t tid, const char *name,
                                   struct arena *arena);

/* A connection to the kernel's taskstats interface. A zeroed one connects at its first use. */
struct taskstats_socket {
    bool tried;
    int fd;
    uint16_t family;
};

/* How often the threads of the process have been given a processor, those that have exited too. It
 * needs CAP_NET_ADMIN, and is 0 without. */
uint64_t taskstats_total_runs(struct taskstats_socket *taskstats, pid_t pid);
void taskstats_close(struct taskstats_socket *taskstats);

/* A handle (O_PATH) on what `path` is to a process whose root is the folder `root`. Neither a
 * symbolic link nor .. leads out of that. Without `follow`, a link at the end is not followed. */
int open_in_root(const char *root, const char *path, bool follow);
/* Opens the handle for reading, if it is a regular file's: a FIFO would block, and a device would
 * be acted on. Fills in `file`, and closes the handle. */
int reopen_regular_file(int path_fd, struct stat *file);

struct permission_facts {
    pid_t pid;
    const char *owner;   /* the target's user */
    bool same_user;      /* and group: real, effective and saved */
    bool dumpable;       /* meaningful for the same user only */
    bool privileged;     /* we have CAP_SYS_PTRACE */
    bool can_be_granted; /* sudo would give it to us */
    bool root;
    int yama_scope;
};

struct error *permission_error_explain(const struct permission_facts *facts);
/* Gathers the facts about `pid`, through its thread `tid`, and explains them. */
struct error *permission_error_for(pid_t pid, pid_t tid);

#endif

/* The inside of a target. A live process, a crash that the watcher holds and a core file each
 * implement target.h in their own way, so each has a back end: a table of functions. backends.c has
 * the three tables, and target.c passes each public call on to the target's table. */
#ifndef LWPSTACK_TARGET_BACKEND_H
#define LWPSTACK_TARGET_BACKEND_H

#include "lwpstack/target.h"

/* Each member does what the function of target.h with a similar name does. None may be NULL. */
struct target_backend {
    bool has_procfs;

    size_t (*read_some)(struct target *, remote_addr from, void *to, size_t size);
    void (*read_many)(struct target *, struct remote_read *reads, size_t count);
    struct error *(*refresh_mappings)(struct target *);
    struct error *(*check_unchanged)(struct target *);

    struct error *(*list_threads)(struct target *, struct arena *, id_list *tids);
    size_t (*count_threads)(struct target *);
    void (*read_state)(struct target *, struct lwp *);
    void (*read_sleep)(struct target *, struct lwp *);
    void (*read_sleep_and_runs)(struct target *, struct lwp *);
    bool (*has_run)(struct target *, const struct lwp *);
    pid_t (*inner_tid)(struct target *, pid_t tid);
    int64_t (*cpu_time)(struct target *, pid_t tid, int schedstat_fd);
    bool (*read_kernel_stack)(struct target *, pid_t tid, text_list *names, struct arena *);
    const char *(*read_wchan)(struct target *, pid_t tid, struct arena *);

    int (*open_mapped_file)(struct target *, const struct mapping *, remote_addr header);
    const char *(*explain_missing_file)(struct target *, const char *path, struct arena *);
    int (*open_file)(struct target *, const char *path);
    int (*open_perf_map)(struct target *);
    const char *(*fd_name)(struct target *, int fd, struct arena *);

    uint64_t (*handled_signals)(struct target *);
    void (*read_details)(struct target *, struct details *, struct arena *);
    void (*close)(struct target *);
};

extern const struct target_backend live_backend, held_crash_backend, core_backend;

struct target {
    const struct target_backend *backend;
    struct arena arena;
    struct target_facts facts;
    struct arena mapping_arena;
    mapping_list mappings;
    size_t pthread_distance; /* how far below a thread's TLS its struct pthread is, once known */

    /* For a live process and a held crash. */
    int task_dir_fd;               /* /proc/PID/task */
    struct task_files *task_files; /* a hash table, by TID */
    int memory_fd;                 /* /proc/PID/mem if process_vm_readv is refused, or else -1 */
    bool needs_ancestor;           /* see target_needs_ancestor */
    uid_t uid;                     /* the effective user */
    gid_t gid;                     /* the effective group */
    uint64_t start_time;           /* in clock ticks since boot */
    /* A thread that has not exited. Once the main thread has exited, neither the memory nor the
     * mappings can be read through the PID. */
    pid_t live_tid;
    /* The kernel puts 16 random bytes into each new exec image (AT_RANDOM), so a change in them
     * shows an exec. */
    remote_addr at_random_address;
    uint8_t at_random[16];

    /* For a held crash and a core: every thread with its registers, sorted by TID. */
    lwp_list saved_threads;

    /* For a core. */
    struct core *core;
};

/* target.c: what all back ends share. */

struct target *target_new(const struct target_backend *backend);
/* Opens a regular file by its absolute path under `root`, and fills in `file`. A path under
 * DEBUG_ROOT is also tried in lwpstack's own root. Returns -1 if there is no such file. */
int target_open_under(const char *root, const char *path, struct stat *file);

/* live_process.c */

/* Points `live_tid` at a thread that still has its memory. Returns false if none is left. */
bool live_find_thread(struct target *target);
struct error *live_refresh_mappings(struct target *target);
struct error *live_check_unchanged(struct target *target);
struct error *live_list_threads(struct target *target, struct arena *arena, id_list *tids);
size_t live_count_threads(struct target *target);
uint64_t live_handled_signals(struct target *target);
void live_close(struct target *target);

/* live_memory.c */

/* Finds a way to read the word at `address`, and so all memory. Returns false, with errno set, if
 * there is none. */
bool live_open_memory(struct target *target, remote_addr address);
size_t live_read_some(struct target *target, remote_addr from, void *to, size_t size);
void live_read_many(struct target *target, struct remote_read *reads, size_t count);

/* task_files.c */

/* Reads up to `size` - 1 bytes of /proc/PID/task/TID/NAME as a string. Returns false, and gives an
 * empty string, if the file is empty or cannot be read. */
bool live_read_task_file(struct target *target, pid_t tid, const char *name, char *text,
                         size_t size);
/* For a caller that keeps the descriptor itself, and reads it with procfs_read_fd. */
int task_file_open(int task_dir_fd, pid_t tid, const char *name);
void task_files_close(struct target *target);

/* live_threads.c */

/* Reads and parses the thread's file `stat`. Returns false if the thread has gone. */
bool live_read_task_stat(struct target *target, pid_t tid, struct procfs_stat *stat);
/* How often the thread has been scheduled, according to its file `schedstat`, or 0. */
uint64_t live_read_run_count(struct target *target, pid_t tid);
void live_read_state(struct target *target, struct lwp *lwp);
void live_read_sleep(struct target *target, struct lwp *lwp);
void live_read_sleep_and_runs(struct target *target, struct lwp *lwp);
bool live_has_run(struct target *target, const struct lwp *lwp);
pid_t live_inner_tid(struct target *target, pid_t tid);
int64_t live_cpu_time(struct target *target, pid_t tid, int schedstat_fd);
bool live_read_kernel_stack(struct target *target, pid_t tid, text_list *names,
                            struct arena *arena);
const char *live_read_wchan(struct target *target, pid_t tid, struct arena *arena);

/* thread_registers.c */

/* Sets `registers` to the few that /proc/PID/task/TID/syscall reveals: sp, pc and those that hold
 * the system call's arguments. `syscall` and `arguments` must already be filled in. */
void lwp_set_sleep_registers(struct lwp *lwp, remote_addr sp, remote_addr pc);

/* thread_pointer.c: each of these returns a pthread_t, or 0. */

/* `tls` is the value of the thread's TLS register. */
remote_addr target_pthread_of_tls(struct target *target, remote_addr tls);
/* This needs no register. */
remote_addr live_find_pthread(struct target *target, pid_t tid);

/* stale_sp.c */

/* Whether this kernel can show a wrong stack pointer for a sleeping thread. The first call, which
 * finds that out, must be in a tracer. */
bool kernel_shows_stale_sp(void);

/* live_files.c */

int live_open_mapped_file(struct target *target, const struct mapping *mapping, remote_addr header);
const char *live_explain_missing_file(struct target *target, const char *path, struct arena *arena);
int live_open_file(struct target *target, const char *path);
int live_open_perf_map(struct target *target);
const char *live_fd_name(struct target *target, int fd, struct arena *arena);

/* live_details.c */

void live_read_details(struct target *target, struct details *details, struct arena *arena);

/* saved_threads.c */

/* Sorts `saved_threads` once it is filled, and derives each thread's state from its registers. */
void saved_threads_finish(struct target *target);
struct error *saved_list_threads(struct target *target, struct arena *arena, id_list *tids);
size_t saved_count_threads(struct target *target);
void saved_read_state(struct target *target, struct lwp *lwp);
void saved_read_sleep(struct target *target, struct lwp *lwp);

#endif

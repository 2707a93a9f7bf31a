/* A process, live or in a core file, as memory, mappings and threads. This is the only module that
 * calls ptrace. It knows nothing of symbols or Python. */
#ifndef LWPSTACK_TARGET_H
#define LWPSTACK_TARGET_H

#include "lwpstack/model.h"
#include "lwpstack/procfs.h"

/* The process. */

struct target;

/* A signal, and where its thread stood. */
struct signal_info {
    int number, code; /* a number of 0 is none */
    remote_addr address;
    pid_t sender; /* as the process knows it */
    remote_addr pc, sp;
};

/* A handler can survive further faults before it gives up, as the JVM's does. */
#define REMEMBERED_FAULTS 12

struct fatal_signal {
    pid_t pid, tid;
    struct signal_info signal;
    struct signal_info handled[REMEMBERED_FAULTS]; /* the thread's last that went to a handler */
};

struct target_facts {
    pid_t pid, ppid;
    pid_t inner_pid; /* in its own PID namespace, if that is not ours; else 0 */
    text_list cmdline;
    int rank;                         /* in a parallel job, by its environment; else -1 */
    bool forked;                      /* and has not called exec since */
    remote_addr entry;                /* of the executable */
    struct fatal_signal fatal_signal; /* what ends a postmortem target; all zero if nothing does */
    bool knows_handled_signals; /* `fatal_signal.handled` is filled in, as the watcher saw each
                                   signal */
    const char *core;           /* the path of the core file, or NULL */
    int64_t time;               /* when the core was written, since the epoch; else 0 */
    text_list warnings;         /* they grow as files are opened */
};

/* Checks that the process can be read, and reads its facts and mappings. A TID means its
 * process. `*target` must be closed even after an error. */
struct error *target_open(pid_t pid, struct target **target);

/* What is left of a process: a core file, or else one that a watcher holds at its crash. */
struct postmortem_source {
    const char *core, *executable, *sysroot; /* the last two may be NULL */
    struct fatal_signal fatal_signal;
};

/* Opens the core file. `*target` must be closed even after an error. */
struct error *target_open_core(const struct postmortem_source *source, struct target **target);
void target_close(struct target *target);
const struct target_facts *target_facts(const struct target *target);
/* Fails with ERROR_CHANGED after an exec, and ERROR_NO_PROCESS after an exit. */
struct error *target_check_unchanged(struct target *target);
struct error *target_error_exited(pid_t pid);
/* Whether our /proc shows the process and its peers. A core may be from another machine or boot. */
bool target_has_procfs(const struct target *target);
/* A thread through which /proc shows the process. */
pid_t target_live_tid(const struct target *target);
/* Whether it has a handler for a signal that is neither a fault, nor SIGINT, nor the C library's.
 */
bool target_handles_signals(struct target *target);
/* Fills in all but the modules. */
void target_read_details(struct target *target, struct details *details, struct arena *arena);

/* Descriptors. A name is a path, or is like pipe:[4711]. */

/* NULL if it is not open. */
const char *target_fd_name(struct target *target, int fd, struct arena *arena);

/* Memory. Nothing here stops or changes the target. */

/* Copies up to `size` bytes, as far as they are readable, and returns their number. */
size_t target_read_some(struct target *target, remote_addr from, void *to, size_t size);
bool target_read(struct target *target, remote_addr from, void *to, size_t size);

struct remote_read {
    remote_addr from;
    void *to;
    size_t size;
    bool done;
};

/* Makes many reads with few system calls, and sets `done` on those that were whole. */
void target_read_many(struct target *target, struct remote_read *reads, size_t count);

typedef LIST(remote_addr) address_list;

static inline bool address_list_has(const address_list *addresses, remote_addr wanted)
{
    FOR_EACH (address, addresses) {
        if (*address == wanted)
            return true;
    }
    return false;
}

/* Our copy of some of the target's memory. */
struct region {
    remote_addr start;
    size_t size;
    const uint8_t *bytes;
};

static inline bool region_holds(const struct region *region, remote_addr from, size_t size)
{
    return from - region->start < region->size && size <= region->size - (from - region->start);
}

/* Reads whole pages and keeps them, so that neighbouring objects cost one system call. */
struct page_cache;

struct page_cache *page_cache_new(struct target *target);
void page_cache_free(struct page_cache *cache);
/* Forgets all contents. */
void page_cache_flush(struct page_cache *cache);
/* After a flush: reads at once the pages that were used before it, as they will be again. */
void page_cache_prefetch(struct page_cache *cache);
bool page_cache_read(struct page_cache *cache, remote_addr from, void *to, size_t size);

/* Mappings, and the files behind them. */

/* By address. They last until the next refresh. */
const mapping_list *target_mappings(const struct target *target);
const struct mapping *target_mapping_at(const struct target *target, remote_addr address);
struct error *target_refresh_mappings(struct target *target);
/* Opens the very file that is mapped, never another of the same name. Returns -1 otherwise.
 * `header` is where its first byte is mapped, or 0. */
int target_open_mapped_file(struct target *target, const struct mapping *mapping,
                            remote_addr header);
/* The warning for a mapped file that could not be opened, or NULL if the target's facts have one.
 */
const char *target_explain_missing_file(struct target *target, const char *path,
                                        struct arena *arena);
/* The target's /tmp/perf-PID.map, if it can be its own. Returns -1 otherwise. */
int target_open_perf_map(struct target *target);
/* Opens a regular file that the target could read, as it would find that. Only what is under
 * DEBUG_ROOT is also looked for in our own root. Returns -1 otherwise. */
#define DEBUG_ROOT "/usr/lib/debug"
int target_open_file(struct target *target, const char *path);

/* Registers, by their DWARF numbers. */

#define MAX_REGISTERS 32

struct registers {
    uint64_t value[MAX_REGISTERS];
    uint32_t known; /* a bit for each */
};

extern const struct arch {
    int pc, sp, fp;
    uint32_t preserved; /* across calls */
    size_t red_zone;    /* bytes in use below the stack pointer */
    uint16_t elf_machine;
} arch;

static inline bool registers_has(const struct registers *registers, int number)
{
    return registers->known >> number & 1;
}

static inline void registers_set(struct registers *registers, int number, uint64_t value)
{
    registers->value[number] = value;
    registers->known |= UINT32_C(1) << number;
}

/* Threads. */

enum lwp_stop_state {
    LWP_FREE,
    LWP_STOPPING,
    LWP_STOPPED,
};

struct lwp {
    pid_t tid;
    char name[64];
    bool name_unknown;  /* a core names only the main thread */
    char state;         /* 0 until it is read */
    uint64_t user_time; /* spent outside the kernel, in coarse ticks */
    bool gone;
    bool asleep;
    long syscall; /* the call it sleeps in, or -1 */
    uint64_t arguments[6];
    uint64_t runs;              /* how often it has been given a processor */
    struct registers registers; /* all when stopped, a few when asleep */
    remote_addr thread_pointer; /* its pthread_t, or 0 */
    enum lwp_stop_state stop_state;
    bool seized;         /* by us, and not by a watcher on our behalf */
    bool stopped_asleep; /* the stop found it in a call that it will go back into */
    int signal;          /* one that was on its way in at the stop */
};

typedef LIST(struct lwp) lwp_list;

/* Makes a live target a still one, whose threads are these. */
struct error *target_make_postmortem(struct target *target, const lwp_list *threads,
                                     const struct fatal_signal *fatal_signal);
/* The thread of a still target, or NULL. */
const struct lwp *target_saved_thread(const struct target *target, pid_t tid);

struct error *target_list_threads(struct target *target, struct arena *arena, id_list *tids);
/* Includes a main thread that has exited. */
size_t target_count_threads(struct target *target);

/* These three read procfs, which the thread cannot notice. Each may set `gone`. */

/* Fills in `name`, `state` and `user_time`. */
void lwp_read_state(struct target *target, struct lwp *lwp);
/* Fills in `asleep` and, for a sleeper, `syscall`, `arguments` and `registers`. */
void lwp_read_sleep(struct target *target, struct lwp *lwp);
/* The same, with `thread_pointer` and the count that lwp_has_run compares. */
void lwp_read_sleep_and_runs(struct target *target, struct lwp *lwp);
/* For a thread that has no `thread_pointer` by then: sets it if it is one of these, which are in
 * ascending order. */
void lwp_match_pthread(struct target *target, struct lwp *lwp, const address_list *pointers);
/* Like `inner_pid`. */
pid_t lwp_inner_tid(struct target *target, pid_t tid);
/* Its functions in the kernel, innermost first. False if the kernel does not show them to us. */
bool lwp_read_kernel_stack(struct target *target, pid_t tid, text_list *names, struct arena *arena);
/* The kernel's function that it sleeps in, or NULL. */
const char *lwp_read_wchan(struct target *target, pid_t tid, struct arena *arena);
/* Whether it has run, or may have, since lwp_read_sleep_and_runs. */
bool lwp_has_run(struct target *target, const struct lwp *lwp);

/* The same question, asked again and again, at a third of the cost. `*counter` starts as -1 and is
 * the caller's to close. It stays with this thread, so `gone` is set even if the TID is reused. */
bool lwp_still_sleeps(struct target *target, struct lwp *lwp, int *schedstat_fd);
/* The count of runs that such a counter has now, or 0. */
uint64_t lwp_read_runs(int schedstat_fd);
/* How long the thread has had a processor for, or 0 if it has gone. `schedstat_fd` may be closed.
 */
int64_t lwp_cpu_time(struct target *target, pid_t tid, int schedstat_fd);
/* The name of a system call, or NULL. */
const char *arch_syscall_name(long syscall);

enum stop_effect {
    STOP_UNSEEN,
    STOP_MAY_INTERRUPT, /* with EINTR, which a stop of ours undoes where that is safe */
    STOP_CUTS_SHORT,    /* a transfer; nothing can undo that */
};

/* What a stop, or a signal, does to the call that the thread sleeps in. */
enum stop_effect lwp_stop_effect(struct target *target, const struct lwp *lwp);

/* The fault that a handler for `number` was called for, by the context that the kernel saved at
 * `context`. Its number is 0 if the context shows none. */
struct signal_info target_read_saved_fault(struct target *target, remote_addr context, int number);
/* The context of a handler that has just returned to where `signal` came, or 0. */
remote_addr target_find_stale_sigframe(struct target *target, const struct signal_info *signal);

/* Copies the part of a stack that is in use. */
struct region target_copy_stack(struct target *target, remote_addr sp, remote_addr thread_pointer,
                                struct arena *arena);

#endif

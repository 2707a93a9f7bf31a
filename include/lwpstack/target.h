/* Reads a target as memory, mappings and threads. A target is a live process, or a postmortem one:
 * a core file, or a crash that the watcher holds.
 *
 * Nothing here stops or changes the target; trace.h stops threads. Symbols and Python are left to
 * native.h and python.h. A function works on every kind of target, unless it is marked "Live
 * only". */
#ifndef LWPSTACK_TARGET_H
#define LWPSTACK_TARGET_H

#include <signal.h>

#include "lwpstack/arch_insn.h"
#include "lwpstack/model_code.h"
#include "lwpstack/procfs.h"

/* The process. */

struct target;

/* A signal, and where the thread was when it received the signal. */
struct signal_info {
    int number, code;    /* si_signo and si_code; `number` is 0 if there is no signal */
    remote_addr address; /* the faulting address; 0 for a signal that a process sent */
    pid_t sender;        /* the sender's PID in the target's PID namespace, or 0 */
    remote_addr pc, sp;
};

/* How many handled signals are kept for each thread. One is not enough, because a handler can
 * survive further faults before it gives up, as the JVM's does. */
#define MAX_HANDLED_SIGNALS 12

/* The signal that kills a process, and the thread that received it. */
struct fatal_signal {
    pid_t pid, tid;
    struct signal_info signal;
    /* The thread's latest crash signals that went to a handler, newest first. */
    struct signal_info handled[MAX_HANDLED_SIGNALS];
};

/* A process's place in a distributed job. */
struct membership {
    bool has_rank;
    int rank;
    struct world world;
};

/* Reads the variables that launchers set (membership.c). The world's `job` and `local_inferred` are
 * set even if there is no rank. */
struct membership membership_from_environment(const text_list *environment);
/* Sets the rank and the world's size, and drops what then no longer fits. */
void membership_set(struct membership *membership, enum rank_source source, int rank, int size);

struct target_facts {
    pid_t pid, ppid;
    pid_t inner_pid; /* the PID in the target's own PID namespace; 0 if that is lwpstack's */
    /* The target is in another PID namespace. Before Linux 4.1, `inner_pid` can still be unknown.
     */
    bool has_inner_ids;
    text_list cmdline;
    struct membership membership; /* by the environment that the process started with */
    bool forked;                  /* the process was forked, and has not called exec since */
    remote_addr entry;            /* the executable's entry point (AT_ENTRY) */
    size_t page_size;             /* for a core, that of the machine which wrote it */
    /* What killed a postmortem target. It is all zero if no signal did. */
    struct fatal_signal fatal_signal;
    /* Whether `fatal_signal.handled` is filled in. Only the watcher sees those signals. */
    bool knows_handled_signals;
    const char *core;   /* the path of the core file, or NULL */
    int64_t time;       /* when the core was written, since the epoch; 0 without a core */
    text_list warnings; /* problems with a core; more are added as its mapped files are opened */
};

/* Opens a live process: checks that it can be read, and reads its facts and mappings. `pid` may be
 * the TID of any of its threads. `*target` must be closed even after an error. */
struct error *target_open(pid_t pid, struct target **target);

/* Names a postmortem target: a core file or, if `core` is NULL, a crash that the watcher holds. */
struct postmortem_source {
    const char *core, *executable, *sysroot; /* --core, --exe and --sysroot; each may be NULL */
    text_list library_folders;               /* --lib-path */
    struct fatal_signal fatal_signal;        /* the crash, as the watcher reported it */
};

/* Opens a core file. The strings in `source` must outlive the target. `*target` must be closed even
 * after an error. */
struct error *target_open_core(const struct postmortem_source *source, struct target **target);
/* Accepts NULL. */
void target_close(struct target *target);
/* The target owns the result. */
const struct target_facts *target_facts(const struct target *target);
/* Fails with ERROR_CHANGED if the process has called exec since it was opened, and with
 * ERROR_NO_PROCESS if it has exited. */
struct error *target_check_unchanged(struct target *target);
/* Returns a new ERROR_NO_PROCESS which says that the process has exited. */
struct error *target_error_exited(pid_t pid);
/* Whether lwpstack's /proc shows the process and its peers. That is false for a core, which may be
 * from another machine or boot. */
bool target_has_procfs(const struct target *target);
/* Whether Yama lets only the ancestor thread (base_ancestor.h) trace the process. */
bool target_needs_ancestor(const struct target *target);
/* Returns a thread through which /proc shows the process, even if the main thread has exited.
 * Live only, or for a held crash: a core gives 0. */
pid_t target_live_tid(const struct target *target);
/* The mask of the signals that the process has a handler for, other than SIGINT, the crash signals
 * and the C library's own. It has every signal if that is unknown, as for a core. */
uint64_t target_handled_signals(struct target *target);
/* Fills in everything in `details` except the modules. For a core it fills in nothing. */
void target_read_details(struct target *target, struct details *details, struct arena *arena);
/* Returns what a file descriptor of the target refers to: a path, or a name such as "pipe:[4711]".
 * Returns NULL if the descriptor is not open, and for a core. */
const char *target_fd_name(struct target *target, int fd, struct arena *arena);

/* Memory. */

/* Copies up to `size` bytes, as far as they are readable, and returns their number. */
size_t target_read_some(struct target *target, remote_addr from, void *to, size_t size);
/* Copies exactly `size` bytes, or returns false. */
bool target_read(struct target *target, remote_addr from, void *to, size_t size);

/* Copies the code around an address. */
struct insn_window target_read_code(struct target *target, remote_addr address);
/* As insn_referenced_addresses, for the first `size` bytes of a function. */
address_list target_referenced_addresses(struct target *target, remote_addr function, size_t size,
                                         struct arena *arena);

/* One read in a batch for target_read_many. */
struct remote_read {
    remote_addr from;
    void *to;
    size_t size;
    bool done; /* set if all `size` bytes were copied */
};

/* Makes many reads with few system calls. A read that fails does not affect the others. */
void target_read_many(struct target *target, struct remote_read *reads, size_t count);

/* A cache of whole pages of the target's memory, so that neighbouring objects cost one system call.
 * It does not notice when the memory changes: its user must flush it. */
struct page_cache;

/* The target must stay open while the cache is used. */
struct page_cache *page_cache_new(struct target *target);
void page_cache_free(struct page_cache *cache);
/* Discards all cached contents. */
void page_cache_flush(struct page_cache *cache);
/* Reads, in one batch, the pages that were used before the last flush, as they are likely to be
 * used again. */
void page_cache_prefetch(struct page_cache *cache);
/* Takes in the pages of a copy that is up to date, and that lasts until the next flush. */
void page_cache_adopt(struct page_cache *cache, const struct region *copy);
/* Like target_read, but through the cache. */
bool page_cache_read(struct page_cache *cache, remote_addr from, void *to, size_t size);
/* The cached copy of an aligned word, which holds until the next read; or NULL. */
const void *page_cache_word(struct page_cache *cache, remote_addr from);

/* Mappings, and the files behind them. The caller closes each descriptor that is returned. */

/* Returns the mappings in order of address. They are valid until target_refresh_mappings. */
const mapping_list *target_mappings(const struct target *target);
/* Returns the mapping that contains `address`, or NULL. */
const struct mapping *target_mapping_at(const struct target *target, remote_addr address);
/* The bits that an address in the target can have. A return address can be signed in the others. */
remote_addr target_address_mask(const struct target *target);
/* Reads a live process's mappings again. After an error the old ones stay. */
struct error *target_refresh_mappings(struct target *target);
/* Opens the very file that is mapped, never another of the same name, or returns -1. `header` is
 * the address at which the file's first byte is mapped, or 0. */
int target_open_mapped_file(struct target *target, const struct mapping *mapping,
                            remote_addr header);
/* Returns the warning for a mapped file that could not be opened. Returns NULL for a core, which
 * puts its own warning into the target's facts. */
const char *target_explain_missing_file(struct target *target, const char *path,
                                        struct arena *arena);
/* Opens the target's /tmp/perf-PID.map. Returns -1 if there is none, or if its owner or age shows
 * that it is not the target's own. */
int target_open_perf_map(struct target *target);

/* Opens a source file of a live process, with the rights of the process's user. A relative path
 * starts at its working directory. Returns -1 if the file has changed since the process started, or
 * since the ancestor did that it was forked from. It must run in a tracer. */
int target_open_source(struct target *target, const char *path);

/* The directory of separate debug files. */
#define DEBUG_ROOT "/usr/lib/debug"

/* Opens a regular file by its absolute path in the target's root directory, or for a core in the
 * sysroot. A path under DEBUG_ROOT is also tried in lwpstack's own root. Returns -1 on failure, or
 * if the user of a process that still exists may not read the file. */
int target_open_file(struct target *target, const char *path);

/* Threads. */

/* How far lwpstack has got in stopping a thread. The functions of trace.h change it. */
enum lwp_stop_state {
    LWP_NOT_HELD, /* lwpstack does not hold the thread */
    LWP_STOPPING, /* lwpstack is attached to the thread, which is not known to have stopped */
    LWP_STOPPED,  /* the thread has stopped, and its registers were read */
};

/* What is known about one kernel thread (a lightweight process, as gdb calls it). Start with only
 * `tid` set. The lwp_read_* functions and those of trace.h fill in the rest. */
struct lwp {
    pid_t tid;
    char name[64];           /* comm */
    bool name_unknown;       /* a core names only the main thread */
    char state;              /* the letter from /proc, such as R, S or D; 0 until it is read */
    int processor;           /* the one that it last ran on, when `state` was read */
    uint64_t processor_runs; /* `runs` from just before that, or 0 */
    bool gone;               /* the thread has exited */
    bool asleep; /* the thread was blocked in the kernel, or stopped, when it was read */
    /* /proc does not show the thread's system call, as under gVisor. `asleep` then stays false,
     * unless there is a `stack_hash`. */
    bool call_is_hidden;
    uint64_t stack_hash; /* see lwp_note_hidden_call */
    /* The system call that the thread is blocked in, or -1 if it is blocked outside of one. This is
     * meaningful only with `asleep` or `stopped_asleep`. */
    long syscall;
    uint64_t arguments[6]; /* the arguments of `syscall` */
    uint64_t runs;         /* how often the thread has been scheduled on a CPU */
    /* How long it has been on a processor, and has waited for one; both 0 if unknown. */
    int64_t running_time, queued_time;
    struct registers registers; /* all of them after a stop; only a few from lwp_read_sleep */
    /* Those few are from a kernel before 4.1, whose /proc can show the stack pointer of the
     * thread's last fault or interrupt. */
    bool sp_may_be_stale;
    remote_addr thread_pointer; /* the thread's pthread_t, or 0 if that is unknown */
    enum lwp_stop_state stop_state;
    bool seized;           /* the tracer attached to the thread itself, and not through a watcher */
    bool through_ancestor; /* the ancestor thread did that for it */
    bool stopped_asleep;   /* the stop interrupted a system call, which the thread will restart */
    bool moved_back;       /* lwpstack has put it back at that call; see trace/eintr_repair.c */
    int signal;  /* a signal that the stop intercepted, to be delivered at release, or 0 */
    int perf_fd; /* see stop_attach */
    /* The system call that the thread was leaving when it stopped, unless it will restart that. */
    struct system_call finished;
};

typedef LIST(struct lwp) lwp_list;

/* How far from a stale stack pointer the true one is looked for. */
#define STALE_SP_MAX_BYTES ((size_t)16 << 10)

/* Whether lwp_read_sleep found the thread blocked, but could not tell in what. */
static inline bool lwp_sleeps_in_hidden_call(const struct lwp *lwp)
{
    return lwp->call_is_hidden && !lwp->asleep && lwp->state != 'R' && !lwp->gone;
}

static inline bool lwp_is_running(const struct lwp *lwp)
{
    return !lwp->asleep && !lwp->gone && !lwp_sleeps_in_hidden_call(lwp);
}

/* Whether two readings have the same stack pointer and program counter and, if the first is of a
 * syscall, the same first two arguments. The syscall's number is not compared, as a stop can change
 * it to restart_syscall. */
static inline bool lwp_is_in_same_call(const struct lwp *before, const struct lwp *now)
{
    return (now->sp_may_be_stale ||
            now->registers.value[arch.sp] == before->registers.value[arch.sp]) &&
           now->registers.value[arch.pc] == before->registers.value[arch.pc] &&
           (before->syscall < 0 || !(before->asleep || before->stopped_asleep) ||
            (now->arguments[0] == before->arguments[0] &&
             now->arguments[1] == before->arguments[1]));
}

/* Turns a live target into a held crash, which is postmortem. From then on, questions about threads
 * are answered from a copy of `threads`. Fails if that list is empty. Live only. */
struct error *target_make_postmortem(struct target *target, const lwp_list *threads,
                                     const struct fatal_signal *fatal_signal);
/* Returns a thread of a postmortem target, which the target owns. Returns NULL if there is no such
 * thread, and always for a live target. */
const struct lwp *target_saved_thread(const struct target *target, pid_t tid);

/* Fails if the process has exited, or has too many threads to be held briefly. */
struct error *target_list_threads(struct target *target, struct arena *arena, id_list *tids);
/* For a live process, the count includes a main thread that has exited. */
size_t target_count_threads(struct target *target);
/* Closes the files that are kept open for a thread. */
void target_forget_thread(struct target *target, pid_t tid);
/* Makes room for the descriptors that make repeated reads of threads fast. Call it before starting
 * any thread or tracer: the kernel takes milliseconds to enlarge a table that is shared. */
void target_reserve_descriptors(void);

/* The four lwp_read_* functions below read a live thread through /proc, which the thread cannot
 * notice. Each sets `gone` if it finds that the thread has exited. */

/* Fills in `name`, `state` and `processor`. */
void lwp_read_state(struct target *target, struct lwp *lwp);
/* Fills in `asleep` and, for a sleeping thread, `syscall`, `arguments` and `registers`. */
void lwp_read_sleep(struct target *target, struct lwp *lwp);
/* Like lwp_read_state, but also sets `processor_runs`, by which `processor` can be used later. */
void lwp_read_state_and_processor(struct target *target, struct lwp *lwp);
/* Like lwp_read_sleep, but also fills in `runs` and, if it can be found, `thread_pointer`. */
void lwp_read_sleep_and_runs(struct target *target, struct lwp *lwp);

/* For a thread that was stopped in a call which /proc hides. It keeps a hash of the innermost part
 * of the stack, which any other call would overwrite. From then on, lwp_read_sleep shows the same
 * call whenever the thread sleeps with that part unchanged. */
void lwp_note_hidden_call(struct target *target, struct lwp *lwp);

/* Whether the thread has run, or may have, since lwp_read_sleep_and_runs. */
bool lwp_has_run(struct target *target, const struct lwp *lwp);
/* A faster lwp_has_run, which is false for a thread that was woken and has yet to get a processor.
 * That is enough to show that its memory has not changed. Live only. */
bool lwp_was_scheduled(struct target *target, const struct lwp *lwp);
/* A fallback for a thread whose `thread_pointer` is still unknown: sets it to the one of `pointers`
 * whose struct pthread records the thread's TID, if any. `pointers` must be in ascending order. */
void lwp_match_pthread(struct target *target, struct lwp *lwp, const address_list *pointers);
/* Returns the TID in the target's own PID namespace, or 0 if that namespace is lwpstack's or the
 * TID is unknown. */
pid_t lwp_inner_tid(struct target *target, pid_t tid);
/* Reads the names of the functions on the thread's kernel stack, innermost first. Returns false if
 * the kernel does not show kernel stacks to lwpstack, and for a core. */
bool lwp_read_kernel_stack(struct target *target, pid_t tid, text_list *names, struct arena *arena);
/* Returns the thread's wchan, the kernel function that it sleeps in, or NULL. */
const char *lwp_read_wchan(struct target *target, pid_t tid, struct arena *arena);

/* The opposite of lwp_has_run, for repeated use. It costs a third as much, as it keeps the thread's
 * schedstat file open in `*schedstat_fd`, which starts as -1 and which the caller closes. The
 * descriptor stays bound to this thread, so `gone` is set even if the TID is reused. It also
 * updates `lwp->running_time` and `lwp->queued_time`. Live only. */
bool lwp_still_sleeps(struct target *target, struct lwp *lwp, int *schedstat_fd);
/* Whether the thread has exited, by a descriptor that lwp_still_sleeps has opened. Live only. */
bool lwp_has_exited(int schedstat_fd);
/* Returns the present value of `runs` from a descriptor that lwp_still_sleeps has opened, or 0 if
 * it is unknown. Live only. */
uint64_t lwp_read_runs(int schedstat_fd);
/* Returns the thread's CPU time, or 0 if the thread has exited or is in a core. `schedstat_fd` is a
 * descriptor that lwp_still_sleeps has opened, or negative. */
int64_t lwp_cpu_time(struct target *target, pid_t tid, int schedstat_fd);

/* thread_registers.c */

/* Fills in `registers`, `thread_pointer` and `stopped_asleep` from a stopped thread's registers. If
 * the stop interrupted a system call, also fills in `syscall` and `arguments`, and otherwise
 * `finished`. */
void lwp_set_registers(struct target *target, struct lwp *lwp, const struct regset *regset);
/* Combines a siginfo_t with the pc and sp of the thread that received the signal. */
struct signal_info signal_info_of(const siginfo_t *info, const struct registers *registers);

/* Signal frames and stacks. */

/* Whether a process that dies of this signal has crashed. */
bool signal_is_crash(int number);
/* Works out why a handler for signal `number` was called, from the ucontext_t that the kernel saved
 * at `context`. The result's `number` is 0 if the context shows neither a matching fault nor that
 * the process raised the signal itself. */
struct signal_info target_read_saved_fault(struct target *target, remote_addr context, int number);
/* Searches below the stack pointer for the frame of a signal handler that has just returned to the
 * pc and sp of `signal`. Returns the address of that frame's ucontext_t, or 0. */
remote_addr target_find_stale_sigframe(struct target *target, const struct signal_info *signal);

/* The addresses that a thread's own stack can occupy, with no bytes. It is empty if unknown. */
struct region target_stack_range(const struct target *target, const struct lwp *lwp);
/* Copies the part of a stack that is in use, with the red zone. `thread_pointer`, which may be 0,
 * helps to find the top of the stack. If the top is unknown, only the innermost part is copied. */
struct region target_copy_stack(struct target *target, remote_addr sp, remote_addr thread_pointer,
                                struct arena *arena);

#endif

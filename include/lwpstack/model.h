/* The data model of one moment of a job: frames, waits, threads, processes and findings, and the
 * snapshot that holds them all.
 *
 * This is plain data, and nothing here reads a process or formats output. model_code.h says whose
 * code a frame is, model_view.h which frames are shown, and model_ticks.h has the model of a job
 * over time. Unless a comment says otherwise, an unknown string is NULL, and the structs do not own
 * what they point to. lwpstack-json(5) describes the same data for users. */
#ifndef LWPSTACK_MODEL_H
#define LWPSTACK_MODEL_H

#include <sys/types.h>

#include "lwpstack/base.h"

/* Frames. */

enum frame_kind {
    FRAME_NATIVE,
    FRAME_PYTHON,
    FRAME_JIT, /* generated code: executable memory that belongs to no ELF file */
    FRAME_KERNEL,
    FRAME_NOTE, /* not code, but a label in `function`, such as a thread or "[rare calls]" */
};

/* Whose code a frame runs. A lower value tells the user more about what the job is doing. */
enum origin {
    ORIGIN_UNKNOWN,  /* only in struct frame; frame_origin never returns it */
    OWN_PYTHON,      /* the user's own */
    PACKAGE_PYTHON,  /* an installed library, or a console script that only starts one */
    STANDARD_PYTHON, /* Python's standard library */
    OWN_NATIVE,      /* native or generated code that is not the system's, even if it has no name */
    SYSTEM_NATIVE,   /* the kernel, the dynamic loader, and the C and C++ runtime libraries */
    SYSTEM_NAMELESS, /* system code with no function name */
    ORIGIN_KINDS,    /* the number of origins */
};

/* A local variable of a Python frame, with its value as text. */
struct variable {
    const char *name, *value;
    /* JSON dumps do not store these two. */
    remote_addr address; /* of the value */
    bool is_argument;    /* a parameter that can be given by position */
};

struct variable_list {
    struct variable *items;
    size_t count, capacity;
};

/* The `function` of a native frame that must be there, but cannot be identified. */
#define UNKNOWN_CALLER "<unknown caller>"

/* One line of a merged stack. A physical native frame yields several if functions were inlined. */
struct frame {
    enum frame_kind kind;
    int line; /* 0 if unknown */
    /* The short name: no parameter list, template arguments as <…>, and no suffix like .cold. */
    const char *function;
    const char *full_function; /* the demangled name in full */
    const char *qualname;      /* Python's qualified name, if the interpreter records one */
    const char *file;          /* the source file */
    const char *module;        /* the path of the executable or shared library */
    const char *build_id;      /* the module's, in hexadecimal */
    /* The pc. In a caller it is the return address, not adjusted to point into the call. A Python
     * frame has the pc of the native frame that evaluates it, or 0. */
    remote_addr address;
    uint64_t offset;                    /* `address` minus the module's load bias */
    const struct variable_list *locals; /* NULL unless the dump asked for locals */
    const char *source;                 /* the text of the line, for own Python code in a dump */
    enum origin origin; /* of a Python frame, as its interpreter showed it; use frame_origin */
    bool inlined;       /* the compiler inlined this function into its caller */
    bool guessed;       /* the unwinder had to guess this frame, or a frame that it called */
    bool plumbing;      /* an interpreter frame that only passes a call along */
    bool in_parent;     /* it belongs to a suspended parent of the greenlet that the thread runs */
};

typedef LIST(const struct frame *) frame_refs;

/* Waits. */

enum wait_kind {
    WAIT_SYSCALL, /* any other system call, or state D outside a system call */
    WAIT_SLEEP,
    WAIT_SIGNAL,
    WAIT_READ,
    WAIT_WRITE,
    WAIT_ACCEPT,
    WAIT_CONNECT,
    WAIT_POLL,
    WAIT_SELECT,
    WAIT_EPOLL,
    WAIT_CHILD,
    WAIT_FILE_LOCK,
    WAIT_AWAIT, /* a task is suspended, in a way that no other kind describes */
    /* The kinds from here on are futex waits, which wait_is_on_futex relies on. */
    WAIT_FUTEX, /* a futex that was not recognised as one of the kinds below */
    WAIT_MUTEX,
    WAIT_RWLOCK,
    WAIT_CONDVAR,
    WAIT_SEMAPHORE,
    WAIT_BARRIER,
    WAIT_JOIN,
    WAIT_GIL,
    /* The kinds from here on are Python's classes, which several rules rely on. A task can wait
     * on their namesakes in asyncio, trio and gevent. */
    WAIT_PYTHON_LOCK,
    WAIT_PYTHON_RLOCK,
    WAIT_PYTHON_CONDITION,
    WAIT_PYTHON_EVENT,
    WAIT_PYTHON_QUEUE,
    WAIT_PYTHON_SEMAPHORE,
    WAIT_PYTHON_BARRIER,
    WAIT_PYTHON_JOIN,
    WAIT_KINDS, /* the number of kinds */
};

/* What a wait means to the program, where that is more than its kind says. */
enum wait_role {
    ROLE_NONE,
    ROLE_IMPORT_LOCK,
    ROLE_BUFFER_LOCK,       /* the lock of one of Python's buffered files */
    ROLE_PROCESS_LOCK,      /* a Lock or RLock of multiprocessing */
    ROLE_PROCESS_SEMAPHORE, /* its Semaphore, or the one inside an Event, Condition or Barrier */
    ROLE_STATIC_GUARD,      /* the guard of a C++ static variable */
    ROLE_ONCE,              /* pthread_once, or std::call_once */
    ROLE_LOADER_LOCK,
    ROLE_OPENMP,
    ROLE_STOPS_WORLD,   /* it waits for the other threads to pause */
    ROLE_WORLD_STOPPED, /* another thread has made it pause */
    ROLE_FUTURE,
    ROLE_QUEUED_FUTURE, /* a future whose task no worker has started */
    ROLE_POOL_RESULT,
    ROLE_CONNECTION_POOL,
    ROLE_CHILD,     /* a wait for a child process by other means than wait4 */
    ROLE_LOCK_FILE, /* it tries again and again to lock a file */
    ROLE_EXIT,      /* the interpreter's exit waits for threads */
    ROLE_LOADER,    /* a DataLoader waits for a batch from one of its workers */
    ROLE_LWPSTACK,  /* it has started this run of lwpstack, and waits for that */
    ROLE_TURN,      /* a task is ready, and waits for its event loop to run it */
    ROLE_THREAD,    /* a task has handed a call to a worker thread */
    ROLE_QUEUE_FULL,
    ROLE_QUEUE_JOIN,
    ROLE_POOL_SLOT, /* a place among the greenlets of a full Pool */
    ROLE_WEBSOCKET, /* a server waits for its client's next message */
    /* The roles from here on are waits for tasks, which wait_is_for_tasks relies on. */
    ROLE_TASK,
    ROLE_TASKS, /* as in asyncio.wait or gevent.joinall */
    ROLE_GATHER,
    ROLE_TASK_GROUP,
    ROLE_NURSERY,
    WAIT_ROLES, /* the number of roles */
};

/* The state of a socket that a thread waits on. */
struct socket_state {
    const char *protocol;       /* "TCP", "UDP" or "Unix" */
    const char *local, *remote; /* each an address with its port, or a path */
    bool has_queues;
    int64_t unread, unsent; /* the bytes in its receive queue and its send queue */
    int64_t silence;        /* the time since data last came, or since it connected; 0 if unknown */
    bool listening;
    bool accepted;     /* it is the server's end of a connection */
    bool not_accepted; /* the peer has yet to accept the connection */
    bool joined;       /* the peer was found in the dump of another host */
};

/* Which library a task belongs to. Throughout lwpstack, a greenlet counts as a task. */
enum task_kind {
    TASK_NONE,
    TASK_ASYNCIO,
    TASK_TRIO,
    TASK_GREENLET,
    TASK_KINDS, /* the number of kinds */
};

/* Identifies a task, or else a thread, or else a whole process. */
struct thread_id {
    const char *host;
    pid_t pid, tid;   /* for a task, `tid` is its `loop_tid` */
    const char *name; /* the task's or the thread's name, or the process's command */
    int task;
    enum task_kind task_kind;
};

typedef LIST(struct thread_id) thread_id_list;

/* What a thread sleeps on, and who can end that sleep. */
struct wait {
    enum wait_kind kind;
    enum wait_timeout_kind {
        TIMEOUT_UNKNOWN,
        TIMEOUT_NONE, /* the wait can last for ever */
        TIMEOUT_SET,
    } timeout;
    enum wait_role role;
    int64_t age;          /* the thread has slept for at least this long; 0 if unknown */
    int64_t length, left; /* the timeout's full length, and the time left; 0 if unknown */
    const char *syscall;  /* the name of the system call */
    const char *object;   /* what is waited on: a symbol, variable, path, pipe or socket */
    remote_addr address;  /* the address of the lock or futex, or 0 */
    const char *wchan;    /* in state D, the kernel function in which the thread sleeps */
    const char *stream;   /* "standard output" or the like, if the object is such a descriptor */
    const struct socket_state *socket; /* NULL unless the object is a socket that was found */
    thread_id_list owners;             /* any one of them can end the wait */
    size_t unlisted_owners;            /* how many more there are */
    /* Whether the lock's owner no longer exists, and why. */
    enum orphan_cause {
        NOT_ORPHANED,
        ORPHANED_BY_EXIT,     /* the owner exited without releasing the lock */
        ORPHANED_BY_FORK,     /* the lock was held at a fork, and its owner is not in the child */
        ORPHANED_BY_SHUTDOWN, /* the interpreter is exiting, and lets no other thread run again */
    } orphaned;
    bool inferred; /* the owner, or its loss, was deduced and not read from the lock or kernel */
    bool shared;   /* another process can wake the futex */
    /* It has no owner, and only another thread of the process can end it: no other process and no
     * signal handler. */
    bool internal;
    bool confirmed; /* a second pass found the thread in the same wait, with the same owners */
};

/* Returns the value of `stream` for a descriptor. */
static inline const char *wait_stream_name(int fd)
{
    static const char *const names[] = {"standard input", "standard output", "standard error"};
    return fd >= 0 && fd < (int)COUNT_OF(names) ? names[fd] : NULL;
}

static inline bool wait_is_on_futex(const struct wait *wait)
{
    return wait->kind >= WAIT_FUTEX;
}

/* Whether the wait is in poll, select or epoll. */
static inline bool wait_is_multiplexed(const struct wait *wait)
{
    return wait->kind == WAIT_POLL || wait->kind == WAIT_SELECT || wait->kind == WAIT_EPOLL;
}

static inline bool wait_is_for_tasks(const struct wait *wait)
{
    return wait->role >= ROLE_TASK;
}

/* Whether it is on a connection that its own process made, and so expects an answer. */
static inline bool wait_awaits_answer(const struct wait *wait)
{
    return wait->socket && wait->socket->remote && !wait->socket->accepted;
}

/* Whether two waits have the same owners, or have lost them in the same way. */
bool wait_has_same_owners(const struct wait *a, const struct wait *b);

/* The timeout's length or, failing that, the time left. 0 if there is none or both are unknown. */
static inline int64_t wait_timeout(const struct wait *wait)
{
    return wait->timeout == TIMEOUT_SET ? wait->length ?: wait->left : 0;
}

/* Threads. */

/* Whether a thread moved while it was read several times. */
enum thread_progress {
    PROGRESS_UNKNOWN,
    PROGRESS_NEVER_WOKE, /* it slept throughout */
    PROGRESS_POLLING,    /* it woke, and was asleep at the same place each time */
    PROGRESS_STARVED,    /* it was at the same place each time, waiting for the GIL */
    PROGRESS_SPINNING,   /* it ran, but was at the same place each time */
    PROGRESS_ADVANCING,  /* its place changed, or its variables did while it was in one call */
    PROGRESS_KINDS,      /* the number of kinds */
};

/* What a thread is doing, in one word. lwpstack-dump(1) calls this its state. */
enum activity {
    ACTIVITY_UNKNOWN, /* the snapshot has not been diagnosed */
    ACTIVITY_BLOCKED,
    ACTIVITY_STARVED,
    ACTIVITY_POLLING,
    ACTIVITY_SPINNING,
    ACTIVITY_RUNNING, /* it uses a processor, and nothing shows whether it gets anywhere */
    ACTIVITY_ADVANCING,
    ACTIVITY_IDLE,
    ACTIVITY_KINDS, /* the number of kinds */
};

/* How a thread's stack was read. */
enum read_method {
    READ_STOPPED,           /* while lwpstack had stopped it with ptrace */
    READ_ASLEEP,            /* while it slept, with a check that it did not run meanwhile */
    READ_RUNNING,           /* while it ran; any native frames are from a perf sample */
    READ_STOPPED_OR_ASLEEP, /* from a sample, which does not record which of the two it was */
};

typedef LIST(int) number_list;

/* A variable that counts the turns of a loop in own code, such as `step`. */
struct counter {
    const char *function, *name;
    int64_t value;
};

typedef LIST(struct counter) counter_list;

#define MAX_COUNTERS 6 /* for one thread */

/* A thread of the kernel, or a suspended task. A task has a TID of 0, and only Python frames. */
struct thread {
    pid_t tid;
    int task;       /* a task's number in its process, from 1; 0 for a thread */
    pid_t loop_tid; /* the thread that runs the task's event loop; 0 if none does */
    /* For a thread, these two describe the task that it runs, if any. A task has only the first. */
    enum task_kind task_kind;
    const char *task_name;
    pid_t inner_tid;  /* the TID in the thread's own PID namespace; 0 if that is lwpstack's */
    const char *name; /* Python's name for the thread, or else the kernel's */
    const char *kernel_name; /* set only if `name` is Python's */
    /* JSON dumps and recordings do not store these three. */
    remote_addr pthread_id; /* what threading.get_ident() returns in it; 0 if unknown */
    bool has_python_name;
    bool has_python_state; /* the interpreter knows the thread, even if it has no Python frames */
    char state; /* the kernel's letter, as in ps, from before lwpstack stopped the thread */
    enum read_method read_method;
    enum thread_progress progress;
    /* diagnose sets these two. `entry` is the index of the summary's entry that has the thread. */
    enum activity activity;
    size_t entry;
    /* It waits on a timer, and its code can reach nothing that other threads wait for. */
    bool bystander;
    bool keeps_gil;  /* it stayed in one call with the GIL, while other threads wanted that */
    bool read_later; /* it was read after other threads of its process had been released */
    bool varies;     /* a variable in its frames changed while its progress was checked */
    bool loops;      /* it spun in Python code meanwhile, and not inside one native call */
    /* It spins in a known call, and nothing would have shown if it had returned and called again.
     */
    bool may_repeat;
    bool crashed;    /* it received the fatal signal */
    int64_t stalled; /* in a stall that `watch` found, the time without progress; else 0 */
    int64_t unmoved; /* for how long it was watched and made no progress; else 0 */
    /* For a thread of a rank: its loop counters, outermost first, and the ranks that its collective
     * or message is with, in ascending order. Each is NULL if unknown, and the second also if it
     * would be all ranks. */
    const counter_list *counters;
    const number_list *group;
    const struct wait *wait; /* NULL if the thread is running, or waits were not read */
    bool holds_gil, awaits_gil;
    bool in_gc;       /* it is running Python's garbage collector */
    bool approximate; /* the Python frames' positions among the native ones are uncertain */
    const char *native_truncated; /* why the native stack ends early; NULL if it is complete */
    const char *python_truncated; /* why the Python stack ends early; NULL if it is complete */
    LIST(struct frame) frames;    /* the merged stack, innermost first */
};

typedef LIST(struct thread) thread_list;

/* Processes. */

/* A resource limit, from /proc/PID/limits. */
struct limit {
    const char *name, *unit;
    int64_t soft, hard; /* -1 means unlimited */
};

struct open_file {
    int fd;
    const char *name; /* a path, or a description of a pipe or socket */
};

/* An executable or shared library in a process. */
struct loaded_module {
    const char *path, *build_id;
    remote_addr bias; /* the load bias: an address in memory minus that address in the file */
};

/* The extra facts that --details adds for a bug report. A core file has only the modules. */
struct details {
    const char *directory;                    /* the working directory */
    uint64_t resident, peak, mapped, swapped; /* VmRSS, VmHWM, VmSize and VmSwap, in bytes */
    LIST(struct limit) limits;
    LIST(struct open_file) files;
    LIST(struct loaded_module) modules;
};

/* The signal that a process crashed with. */
struct crash {
    int number; /* 0 if the process did not crash */
    pid_t tid;  /* the thread that received the signal */
    bool has_address;
    remote_addr address; /* the address of the fault */
    const char *cause;   /* why the signal was sent, in words */
    const char *message; /* what the C library printed before it aborted */
    int final;           /* the fatal signal that this signal's handler then raised, or 0 */
};

/* What the process's control groups (cgroups) deny it. */
struct restraints {
    const char *frozen;  /* the path of the cgroup that is frozen, or NULL */
    int quota_percent;   /* a CPU quota that throttles it now, in percent of one processor; or 0 */
    int memory_pressure; /* the percentage of recent time that it waited for memory, if high; or 0
                          */
};

/* What told a process's rank. Where launchers are nested, the inner one has the higher value. */
enum rank_source {
    RANK_SOURCE_UNKNOWN,
    RANK_SOURCE_SLURM,
    RANK_SOURCE_MPI,
    RANK_SOURCE_FRAMEWORK, /* a variable such as torchrun sets */
    RANK_SOURCE_TORCH,     /* the process group of torch.distributed itself */
};

/* A rank that runs on the host of a dump, and was not selected for it. */
struct undumped_rank {
    int rank;
    pid_t pid;
};

/* What a rank knows of its job. */
struct world {
    enum rank_source source;
    int size;     /* how many ranks the job has; 0 if unknown */
    uint64_t job; /* a hash that is equal for all ranks of the job; 0 if unknown */
    /* The ranks that belong on this host, if they are known and consecutive; else 0 of them. */
    int first_local, local_count;
    bool local_inferred; /* no launcher said so, but the job's address is a loopback one */
    bool set_late;       /* /proc/PID/environ does not show the rank. JSON does not store this. */
    bool sending; /* it is in a collective, and one of its connections may have data under way */
    /* Whether the host was searched for the local ranks that the dump lacks, and what was found. */
    bool searched;
    bool has_dead_sibling; /* a child of the same parent has exited, and has not been reaped */
    LIST(struct undumped_rank) undumped;
};

/* A process that serves another. It has no rank itself, though it inherits one. */
enum worker_kind {
    WORKER_NONE,
    WORKER_OF_RANK, /* any descendant of a rank */
    WORKER_LOADER,  /* a worker of PyTorch's DataLoader */
};

/* One end of a TCP connection to another host. */
struct connection {
    const char *local, *remote;
    bool not_accepted; /* the process listens, and has yet to accept it */
};

struct process {
    const char *host;
    pid_t pid, ppid;
    pid_t inner_pid; /* the PID in the process's own PID namespace; 0 if that is lwpstack's */
    int rank;        /* its rank in a distributed job, if `has_rank` */
    bool has_rank;
    bool forked;        /* it was forked, and has not called exec since */
    struct world world; /* if `has_rank` */
    /* diagnose sets these three, and clears `has_rank` for a worker and for a launcher. */
    enum worker_kind worker;
    bool has_parent_rank;
    int parent_rank;
    LIST(struct connection) connections; /* only in a dump that may be merged with others */
    LIST(pid_t) children;                /* those that its main thread started */
    struct restraints restraints;
    size_t source; /* which saved dump it came from, if the snapshot combines several */
    int64_t time;  /* when it was read, since the epoch */
    text_list cmdline;
    const char *executable;
    remote_addr executable_base; /* the lowest address that it is linked at; 0 for a PIE */
    const char *core;            /* the path of the core file that it was read from, or NULL */
    struct crash crash;
    const char *python_version; /* NULL if no interpreter was found */
    /* An interpreter was found, but its frames and GIL cannot be read. JSON dumps and recordings do
     * not store this. */
    bool python_unread;
    /* The time from stopping the first thread to resuming the last, plus any later stops. Negative
     * if unknown. */
    int64_t pause;
    thread_list threads;  /* the first is the thread that crashed, or else the main thread */
    thread_list tasks;    /* those that are suspended */
    bool lists_all_tasks; /* --tasks has asked for them, and they could be read */
    bool has_more_tasks;  /* the read stopped at its limit */
    const struct details *details; /* NULL unless details were asked for */
    text_list warnings;
};

typedef LIST(struct process) process_list;

/* A process's threads, and then its tasks, are its members. */
static inline size_t process_member_count(const struct process *process)
{
    return process->threads.count + process->tasks.count;
}

static inline struct thread *process_member(const struct process *process, size_t index)
{
    return index < process->threads.count ? &process->threads.items[index]
                                          : &process->tasks.items[index - process->threads.count];
}

static inline size_t process_member_index(const struct process *process,
                                          const struct thread *member)
{
    return member->task ? process->threads.count + (size_t)(member - process->tasks.items)
                        : (size_t)(member - process->threads.items);
}

static inline struct thread_id thread_id_of(const struct process *process,
                                            const struct thread *member)
{
    return (struct thread_id){.host = process->host,
                              .pid = process->pid,
                              .tid = member->task ? member->loop_tid : member->tid,
                              .name = member->name,
                              .task = member->task,
                              .task_kind = member->task ? member->task_kind : TASK_NONE};
}

/* Whether the process will never run again, so that its waits cannot and need not be confirmed. */
static inline bool process_is_postmortem(const struct process *process)
{
    return process->core || process->crash.number;
}

/* Whether the process has an interpreter whose frames and GIL can be read. */
static inline bool process_has_readable_python(const struct process *process)
{
    return process->python_version && !process->python_unread;
}

/* Whether it is a rank that may have others to wait for. Slurm gives a lone process a rank too. */
static inline bool process_has_peers(const struct process *process)
{
    return process->has_rank && process->world.size != 1;
}

/* Returns the command line for display, as in "python train.py". The program and its script lose
 * their directories, and arguments beyond about 100 bytes become an ellipsis. */
const char *process_command(const struct process *process, struct arena *arena);

/* Snapshots. */

/* A process that could not be read, and the error that says why. */
struct failure {
    const char *host;
    pid_t pid;
    enum error_kind kind;
    const char *text, *remedy;
};

/* lwpstack-dump(1) and lwpstack-watch(1) explain these kinds. */
enum finding_kind {
    FINDING_DEADLOCK,
    FINDING_ORPHANED_LOCK,
    FINDING_BLOCKED_BY_PROCESS,
    FINDING_NO_WAKER,
    FINDING_LOST_TASK,
    FINDING_STOPPED,
    FINDING_FROZEN,
    FINDING_ODD_ONE_OUT,
    FINDING_COLLECTIVE_MISMATCH,
    FINDING_MISSING_RANK,
    FINDING_CRASH,
    FINDING_STALL,
};

/* An explanation of why a job hangs or has crashed. src/diagnose makes these. */
struct finding {
    enum finding_kind kind;
    bool inferred;    /* it rests on something uncertain, such as an inferred or unconfirmed wait */
    const char *text; /* a headline and further lines, already escaped for printing */
    const char *advice;     /* one sentence or two on what to do, also escaped */
    thread_id_list threads; /* the threads involved, and those that run the tasks' loops */
    thread_id_list tasks;
};

typedef LIST(struct finding) finding_list;

/* One entry of the summary: the threads or tasks that are at one location in one state. */
struct summary_entry {
    enum activity activity;
    const char *text; /* a headline and further lines, already escaped for printing */
    size_t behind;    /* how many other threads and tasks wait for these, directly or not */
    thread_id_list threads, tasks;
};

typedef LIST(struct summary_entry) summary_list;

struct diagram_node {
    const char *name, *place;
    enum activity activity;
    bool accused; /* a finding says that it cannot go on */
    bool has_entry;
    size_t entry; /* of the summary */
};

struct diagram_edge {
    size_t from, to;   /* the indexes of the waiter's node, and of the one that it waits for */
    const char *label; /* what it waits on, or NULL */
};

/* Who waits for whom, in few enough nodes to be drawn. The texts are not escaped. */
struct wait_diagram {
    /* Threads or tasks at one location, or something outside the job, which has no activity. */
    LIST(struct diagram_node) nodes;
    LIST(struct diagram_edge) edges;
    bool is_partial; /* there were too many nodes */
};

/* One moment of a job. Its arena owns all that it points to, except after snapshot_add_tracks. A
 * zeroed snapshot is empty. */
struct snapshot {
    struct arena arena;
    struct intern_table interned;
    process_list processes;
    process_list neighbours; /* not asked for, but read because `processes` wait for them */
    LIST(struct failure) failures;
    finding_list findings;
    summary_list summary; /* has every thread and task of `processes` once */
    struct wait_diagram wait_diagram;
    size_t sources; /* how many saved dumps were read into it */
};

/* Frees all that the snapshot owns, and leaves it empty. */
void snapshot_clear(struct snapshot *snapshot);
/* Returns the snapshot's interned copy of `text`, or NULL if `text` is NULL. */
const char *snapshot_intern_text(struct snapshot *snapshot, const char *text);
/* Returns a deep copy of `process` whose data the snapshot owns, with its strings and stacks
 * interned. The caller adds the copy to one of the snapshot's lists. */
struct process snapshot_intern_process(struct snapshot *snapshot, const struct process *process);
/* Makes the snapshot the owner of the thread's `counters` and `group`, which it interns. */
void snapshot_intern_rank_state(struct snapshot *snapshot, struct thread *thread);
/* Records that a process could not be read, and frees `error`. */
void snapshot_add_failure(struct snapshot *snapshot, const char *host, pid_t pid,
                          struct error *error);
/* Returns a deep copy of `wait`, with its strings interned, or NULL if `wait` is NULL. */
const struct wait *wait_copy(const struct wait *wait, struct intern_table *interned,
                             struct arena *arena);

#endif

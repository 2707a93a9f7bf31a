/* The half of the model that is about one moment. */
#ifndef LWPSTACK_MODEL_H
#define LWPSTACK_MODEL_H

#include <sys/types.h>

#include "lwpstack/base.h"

enum frame_kind {
    FRAME_NATIVE,
    FRAME_PYTHON,
    FRAME_JIT, /* generated code */
    FRAME_KERNEL,
    FRAME_NOTE, /* no code: it stands for a thread, or for frames that are missing */
};

struct variable {
    const char *name, *value;
};

struct variable_list {
    struct variable *items;
    size_t count, capacity;
};

/* A text that is unknown is NULL, and an unknown line is 0. */
struct frame {
    enum frame_kind kind;
    int line;
    const char *function;      /* with its lists folded, and no suffix like .cold */
    const char *full_function; /* as it is */
    const char *qualname;      /* where the interpreter has one */
    const char *file;
    const char *module;
    const char *build_id;
    remote_addr address; /* the unadjusted pc; for a Python frame, its evaluator's or 0 */
    uint64_t offset;     /* `address` minus the module's load bias */
    const struct variable_list *locals; /* in a dump that asked for them */
    bool inlined;
    bool guessed;
    bool plumbing;
};

enum wait_kind {
    WAIT_SYSCALL, /* any other system call, or none */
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
    /* The rest are ended by another thread. */
    WAIT_FUTEX,
    WAIT_MUTEX,
    WAIT_RWLOCK,
    WAIT_CONDVAR,
    WAIT_SEMAPHORE,
    WAIT_BARRIER,
    WAIT_JOIN,
    WAIT_GIL,
    WAIT_PYTHON_LOCK,
    WAIT_PYTHON_RLOCK,
    WAIT_PYTHON_CONDITION,
    WAIT_PYTHON_EVENT,
    WAIT_PYTHON_QUEUE,
    WAIT_PYTHON_SEMAPHORE,
    WAIT_PYTHON_BARRIER,
    WAIT_PYTHON_JOIN,
    WAIT_KINDS,
};

/* A thread or, with a TID of 0, a whole process. */
struct thread_id {
    const char *host;
    pid_t pid, tid;
    const char *name; /* the thread's, or the process's command */
};

typedef LIST(struct thread_id) thread_id_list;

struct wait {
    enum wait_kind kind;
    enum {
        TIMEOUT_UNKNOWN,
        TIMEOUT_NONE,
        TIMEOUT_SET,
    } timeout;
    int64_t length, left; /* of the timeout; 0 if unknown */
    const char *syscall;
    const char *object; /* a symbol, a variable, a path, a pipe or a socket */
    remote_addr address;
    const char *wchan;     /* the kernel's, in state D */
    thread_id_list owners; /* any one of them can end the wait */
    enum orphaning {
        NOT_ORPHANED,
        ORPHANED_BY_EXIT,
        ORPHANED_BY_FORK,
    } orphaned;
    bool inferred;  /* nothing records the owner, or that there is none */
    bool shared;    /* another process can wake the futex */
    bool confirmed; /* it lasted, with the same owners, until a second look */
};

/* What further looks showed. */
enum thread_progress {
    PROGRESS_UNKNOWN,
    PROGRESS_NEVER_WOKE,
    PROGRESS_SPINNING,
    PROGRESS_ADVANCING,
    PROGRESS_KINDS,
};

/* How a thread was read. */
enum read_method {
    READ_STOPPED,
    READ_ASLEEP,            /* where it slept, with proof that it did not run meanwhile */
    READ_RUNNING,           /* while it ran: Python frames only, and they may be torn */
    READ_STOPPED_OR_ASLEEP, /* one of the first two: a recording does not say which */
};

struct thread {
    pid_t tid;
    pid_t inner_tid; /* in its own PID namespace, if that is another */
    const char *name;
    const char *kernel_name; /* if `name` is Python's */
    char state;              /* the kernel's letter, from before any stop of ours */
    enum read_method read_method;
    enum thread_progress progress;
    bool varies; /* the looks saw a variable of its frames change */
    bool crashed;
    int64_t stalled;         /* for how long `watch` saw no progress, if it is part of a stall */
    const struct wait *wait; /* NULL if it runs, or nobody asked */
    bool holds_gil, awaits_gil, in_gc;
    bool approximate;             /* both kinds of frame are right, but not surely their order */
    const char *native_truncated; /* why the native stack ends early */
    const char *python_truncated; /* why the Python stack ends early */
    LIST(struct frame) frames;    /* innermost first */
};

typedef LIST(struct thread) thread_list;

struct limit {
    const char *name, *unit;
    int64_t soft, hard; /* -1 is none */
};

struct open_file {
    int fd;
    const char *name;
};

struct loaded_module {
    const char *path, *build_id;
    remote_addr bias;
};

/* What a bug report needs. */
struct details {
    const char *directory;
    uint64_t resident, peak, mapped, swapped; /* in bytes */
    LIST(struct limit) limits;
    LIST(struct open_file) files;
    LIST(struct loaded_module) modules;
};

/* The signal that ends a process. */
struct crash {
    int number; /* 0 is none */
    pid_t tid;
    bool has_address;
    remote_addr address;
    const char *cause;
    const char *message; /* that the C library aborted with */
    int final;           /* the signal that its handler then raised, or 0 */
};

struct process {
    const char *host;
    pid_t pid, ppid;
    pid_t inner_pid; /* in its own PID namespace, if that is another */
    int rank;
    bool has_rank;
    size_t source; /* which saved dump it is from */
    int64_t time;  /* since the epoch */
    text_list cmdline;
    const char *executable;
    remote_addr executable_base; /* where it is linked to begin; 0 if it can be loaded anywhere */
    const char *core;            /* the file that it was read from */
    struct crash crash;
    const char *python_version;
    bool python_unread;  /* its frames and its GIL cannot be read; files do not keep this */
    int64_t pause;       /* from the first stop to the last release; negative if unknown */
    thread_list threads; /* the one that crashed first, or else the main thread */
    /* Of asyncio, if they were asked for. They have frames, perhaps a name, and a TID of 0. */
    thread_list tasks;
    bool tasks_read;
    const struct details *details;
    text_list warnings;
};

typedef LIST(struct process) process_list;

/* Whether it will never run again, so that one look is all there is. */
static inline bool process_is_postmortem(const struct process *process)
{
    return process->core || process->crash.number;
}

/* As in: python train.py. */
const char *process_command(const struct process *process, struct arena *arena);

/* A process that could not be read. */
struct failure {
    const char *host;
    pid_t pid;
    enum error_kind kind;
    const char *text, *remedy;
};

enum finding_kind {
    FINDING_DEADLOCK,
    FINDING_ORPHANED_LOCK,
    FINDING_BLOCKED_BY_PROCESS,
    FINDING_ODD_ONE_OUT,
    FINDING_CRASH,
    FINDING_STALL,
};

struct finding {
    enum finding_kind kind;
    bool inferred;
    const char *text; /* a headline and further lines, with nothing left to escape */
    thread_id_list threads;
};

typedef LIST(struct finding) finding_list;

/* A zeroed snapshot is empty. All that it refers to is in its arena. */
struct snapshot {
    struct arena arena;
    struct intern_table interned;
    process_list processes;
    process_list neighbours; /* not asked for, but the others wait for them */
    LIST(struct failure) failures;
    finding_list findings;
    size_t sources; /* the saved dumps that were added */
};

void snapshot_clear(struct snapshot *snapshot);
/* These copy into the snapshot, which keeps each distinct text and stack once. NULL gives NULL. */
const char *snapshot_intern_text(struct snapshot *snapshot, const char *text);
struct process snapshot_intern_process(struct snapshot *snapshot, const struct process *process);
/* It frees the error. */
void snapshot_add_failure(struct snapshot *snapshot, const char *host, pid_t pid,
                          struct error *error);
const struct wait *wait_copy(const struct wait *wait, struct intern_table *interned,
                             struct arena *arena);

/* Views: what of a stack is shown. */

enum frame_mode {
    FRAMES_MIXED,
    FRAMES_PYTHON,
    FRAMES_NATIVE,
    FRAMES_ALL,
};

struct view {
    enum frame_mode frames;
    bool full_names;
};

typedef LIST(const struct frame *) frame_refs;

bool view_shows(const struct view *view, const struct frame *frame);
frame_refs view_frames(const struct view *view, const struct thread *thread, struct arena *arena);
/* The frame's name, or NULL if it has none. */
const char *view_function(const struct view *view, const struct frame *frame);
bool view_frames_equal(const struct view *view, const struct frame *a, const struct frame *b);
/* The thread's reasons for ending early, or NULL where the view leaves that kind out. */
const char *view_native_truncated(const struct view *view, const struct thread *thread);
const char *view_python_truncated(const struct view *view, const struct thread *thread);
/* Whether the view shows an order of frames that is not certain. */
bool view_is_approximate(const struct view *view, const struct thread *thread);

/* Places: where in the job's own code a thread is, whatever goes on inside the call made there. */

/* Whose code a frame is, the most telling first. */
enum origin {
    OWN_PYTHON,
    PACKAGE_PYTHON,
    ENTRY_SCRIPT,
    STANDARD_PYTHON,
    OWN_NATIVE,
    SYSTEM_NATIVE,
    NAMELESS,
    ORIGINS,
};

enum origin frame_origin(const struct frame *frame);
enum origin python_file_origin(const char *file);

struct user_location {
    /* The innermost Python frame outside the standard library, else any Python frame, else the
     * innermost of the module that the thread began in. NULL with no frames. */
    const struct frame *frame;
    /* Its call into another native library, or NULL. One of MPI's is preferred. */
    const struct frame *call;
    const char *collective; /* that of MPI, as in Allreduce, or NULL */
    bool evaluating;        /* it runs the frame's own code, so its line is a matter of chance */
    uint64_t with_line, without_line; /* hashes of that frame and its callers */
};

struct user_location location_of(const struct thread *thread);
/* The same in any process, and on any host, that is at that place. */
uint64_t location_hash(const struct user_location *location);
/* The same for only its innermost native function outside the system's libraries. */
uint64_t location_hash_innermost(const struct thread *thread);

#endif

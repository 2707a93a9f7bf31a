/* The data model of a job over time: stack tables, which intern stacks, and ticks, which say what
 * changed in each round of sampling.
 *
 * This is plain data, and nothing here reads a process. The sampler and the reader of recordings
 * produce ticks, profile.h adds them up, and lwpstack(5) describes them as they are in a file.
 * model.h has the model of one moment. */
#ifndef LWPSTACK_MODEL_TICKS_H
#define LWPSTACK_MODEL_TICKS_H

#include "lwpstack/model_code.h"
#include "lwpstack/model_source.h"

/* Stack tables. */

/* An interned stack: its innermost frame, on top of the stack of that frame's callers. The empty
 * stack is NULL. */
struct stack {
    const struct stack *caller;
    const struct frame *frame;
    /* Most stacks have one callee at most, so the table's index has only the later ones. */
    const struct stack *first_callee;
    uint32_t id;    /* counts from 1 in its table, and is greater than the ID of `caller` */
    uint32_t depth; /* the number of frames */
};

/* Interns strings, frames and stacks, so that those of one table can be compared by address. They
 * live until the table is cleared. A zeroed table is empty. */
struct stack_table {
    struct arena arena;
    /* In both lists, item i has the ID i + 1. */
    LIST(const struct frame *) frames;
    LIST(const struct stack *) stacks;
    struct intern_table texts;
    struct hash_index frame_index, stack_index;
    size_t compacted_size; /* its size after it was last compacted, or 0 */
};

/* Interns a string. Returns NULL if `text` is NULL. */
const char *stack_table_intern_text(struct stack_table *table, const char *text);
/* Interns a frame and its strings. The frame's locals are dropped. */
const struct frame *stack_table_intern_frame(struct stack_table *table, const struct frame *frame);
/* Interns the stack that has `frame` on top of `caller`. Both must belong to this table. */
const struct stack *stack_table_push(struct stack_table *table, const struct stack *caller,
                                     const struct frame *frame);
/* Returns a frame's ID, which counts from 1. The frame must belong to a stack table. */
size_t stack_table_frame_id(const struct frame *frame);
/* Interns the stack that has a FRAME_NOTE with this text on top of `caller`. */
const struct stack *stack_table_note(struct stack_table *table, const struct stack *caller,
                                     const char *text);
/* How many frames and stacks it has. */
size_t stack_table_size(const struct stack_table *table);
/* Frees all that the table holds, and leaves it empty. */
void stack_table_clear(struct stack_table *table);
/* Whether two frames are equal in every field but `locals` and `source`. They need not be interned.
 */
bool frame_equal(const struct frame *a, const struct frame *b);

static inline bool frame_and_source_equal(const struct frame *a, const struct frame *b)
{
    return frame_equal(a, b) && text_equal(a->source, b->source);
}

typedef LIST(const struct stack *) stack_list;

/* Replaces the items of `path` with the stack's callers, outermost first, and then the stack. */
void stack_path(const struct stack *stack, stack_list *path, struct arena *arena);

/* Copies stacks from one source table to another table. To make a copier, set `to` and perhaps
 * `coarse`, and zero the rest. */
struct stack_copier {
    struct stack_table *to;
    /* Drop the addresses, and the files and lines of C code. This merges many stacks. */
    bool coarse;
    struct arena arena;
    /* The copies made so far, indexed by the original's ID in the source table. */
    LIST(const struct frame *) frames;
    stack_list stacks;
    stack_list pending; /* scratch space for stack_copy */
};

/* Returns the copy of `stack` in the table `copier->to`. */
const struct stack *stack_copy(struct stack_copier *copier, const struct stack *stack);
/* Frees the copier's record of what it has copied, so that it can take another source table. The
 * copies stay valid, and `to` and `coarse` stay set. */
void stack_copier_clear(struct stack_copier *copier);

/* Replaces each stack and string that is still in use with the copy that `copier` makes of it. */
typedef void root_visitor(void *context, struct stack_copier *copier);
/* If the table is larger than `limit`, and has doubled since it was last compacted, frees all but
 * the stacks that `visit_roots` copies, and returns true. A job whose stacks never repeat would
 * otherwise fill the table for ever. */
bool stack_table_compact(struct stack_table *table, size_t limit, root_visitor *visit_roots,
                         void *context);

/* Ticks. Their times count from the start of sampling, unless a comment says otherwise. */

#define MAX_SAMPLED_TASKS 10000 /* of one program in one tick */

/* What a sleeping thread waits for, as far as its system call shows. */
enum wait_class {
    WAIT_CLASS_UNKNOWN,
    WAIT_CLASS_LOCK,
    WAIT_CLASS_IO,
    WAIT_CLASS_SLEEP,
    WAIT_CLASS_CHILD,
    WAIT_CLASSES, /* the number of classes */
};

/* One thread's stack and state in one tick. The stack and the strings belong to a stack table. The
 * fields mean what they do in struct thread. */
struct sample {
    const struct stack *stack;
    const char *native_truncated, *python_truncated;
    char state; /* 0 if the thread has no sample */
    bool holds_gil, awaits_gil, in_gc;
    bool approximate;
    bool read_running; /* the thread was read as in READ_RUNNING */
    enum wait_class wait_class;
    size_t tasks; /* in a track of tasks: how many have this stack, which can be none */
};

/* The load bias at which a module was first seen in a program. A sampled frame with that bias has
 * an `address` of 0, so that all processes can share the frame. Its real address is its `offset`
 * plus `bias`. */
struct module_load {
    const struct program *program;
    const char *module; /* the module's path, which belongs to the stack table */
    remote_addr bias;
};

/* What a process is to a distributed job. */
struct job_role {
    bool has_rank; /* it is the rank `rank` or, with `worker`, it serves that rank */
    int rank;
    enum worker_kind worker;
};

/* One exec image of a process. When the process calls exec, a new program starts. */
struct program {
    size_t id;              /* counts from 1 */
    struct process process; /* has no threads */
    LIST(struct module_load) loads;
    struct job_role role;
    int quota_percent; /* a CPU quota that has throttled it, in percent of one processor; or 0 */
};

/* The scheduler's account of a thread's time. */
struct cpu_usage {
    int64_t running; /* on a processor */
    int64_t queued;  /* ready, and waiting for one */
};

/* One thread of a program over time, or those tasks of one event loop that have one stack. Whoever
 * produces the ticks owns the track, and updates it in place. */
struct thread_track {
    size_t id; /* counts from 1, in the order in which threads were first seen */
    const struct program *program;
    pid_t tid;                /* for tasks: that of their loop's thread, or 0 */
    enum task_kind task_kind; /* TASK_NONE for a thread */
    const char *name;
    struct sample sample; /* the latest */
    /* In a tick that lists it as `measured`: its usage since the last such tick. */
    struct cpu_usage usage;
    void *user; /* for the use of the code that adds the ticks up; NULL at first */

    /* Only the sampler sets the remaining fields. A recording does not store them. */
    const char *syscall; /* the system call that the thread sleeps in, or NULL; a static string */
    const struct wait *wait; /* from the latest wait scan; NULL once the stack has changed */
    int64_t last_ran; /* the time of the latest tick that found that it had run, or may have */
    int64_t cpu_time; /* its total CPU time, when that was last measured */
};

typedef LIST(struct thread_track *) track_list;

/* The facts that hold for a whole run of sampling, whether or not it is written to a file. */
struct recording_header {
    const char *host;
    int64_t start;      /* when sampling began, since the epoch */
    int64_t utc_offset; /* how far the host's time zone was ahead of UTC then */
    int64_t interval;   /* the sampling interval, which is the length of a slot */
};

/* One round of sampling, as the changes since the previous round. Time is divided into slots of one
 * interval, and each slot normally has one tick. A sample counts for the slots from its own up to
 * that of its thread's next sample, less any that were lost. */
struct tick {
    uint64_t slot; /* counts from 0 */
    int64_t time;
    uint64_t late;                         /* how many slots so far had no tick */
    uint64_t lost;                         /* how many of those late slots count for no stack */
    bool last;                             /* this tick only marks the end of sampling */
    LIST(const struct program *) programs; /* programs that are new, or described again */
    LIST(struct module_load) loads;        /* modules first seen; only the sampler fills this in */
    track_list named;                      /* tracks that are new or renamed */
    track_list changed;                    /* tracks whose sample changed */
    track_list measured;                   /* tracks that have a new `usage` */
    track_list ended; /* tracks that ended, which must not be used after this tick */
    /* Source files that are known to be those that ran. They last as long as their producer. */
    source_file_list sources;
};

/* Returns the program's load of the module with this path, or NULL. */
const struct module_load *program_find_load(const struct program *program, const char *module);
/* The process must have been through diagnose_roles. */
struct job_role job_role_of(const struct process *process);
/* Gives the process the rank, or the parent's rank, that the role has. */
void job_role_apply(const struct job_role *role, struct process *process);
/* Empties the tick's lists for reuse, and leaves its other fields alone. */
void tick_clear(struct tick *tick);
/* Compares stacks and strings by address, so both samples must use the same stack table. */
bool sample_equal(const struct sample *a, const struct sample *b);
/* Returns the sample with its stack and strings copied to the table `copier->to`. */
struct sample sample_copy(struct stack_copier *copier, const struct sample *sample);
/* Orders tracks by their program's ID, and then by their own. */
int track_compare(const struct thread_track *a, const struct thread_track *b);
/* Converts the track's latest sample to a thread. The thread's strings and wait are borrowed from
 * the track and its stack table. */
struct thread track_to_thread(const struct thread_track *track, struct arena *arena);
/* Adds a process for each program of the tracks, with the threads and tasks that have a sample.
 * `time` is since the epoch. The snapshot borrows the tracks' strings and waits, so it must not
 * outlive them. */
void snapshot_add_tracks(struct snapshot *snapshot, const track_list *tracks, int64_t time);

/* Waits in samples (sample_waits.c). A sample has no struct wait, as reading one costs too much. */

/* Classifies a system call by its name. */
enum wait_class wait_class_of_syscall(const char *name);
/* Classifies a stack by the function of the C library that it is in. */
enum wait_class wait_class_of_stack(const struct stack *stack);
/* Corrects a sleeping thread's class by its Python frames, as Python 2.7 polls for a lock. */
enum wait_class wait_class_refine(const struct thread *thread, enum wait_class wait_class);

/* What a sleeping thread's frames say about why it waits. */
enum wait_motive {
    MOTIVE_WORK,     /* the wait is part of its work */
    MOTIVE_HANDOVER, /* the same, and it waits for what another thread or process is to do */
    /* It may have nothing to do, as a heartbeat has, or this may be all of its work. */
    MOTIVE_PAUSE,
    MOTIVE_JOIN, /* it has nothing to do until another thread or process ends */
    MOTIVE_IDLE,
};

/* What a profile knows about a sleeping thread besides its frames. */
struct wait_history {
    bool is_main;
    bool stays;      /* it was hardly seen anywhere else */
    bool never_woke; /* it used no CPU time to speak of */
};

enum wait_motive wait_motive_of(const struct thread *thread, enum wait_class wait_class,
                                struct wait_history history);

#endif

/* What was seen, as plain data, and the ways of condensing it. Nothing here touches a process.
 * This half is about time. */
#ifndef LWPSTACK_MODEL_TICKS_H
#define LWPSTACK_MODEL_TICKS_H

#include "lwpstack/model.h"

/* Stack tables: each distinct text, frame and stack is kept once, and compared by address. */

/* A frame on top of its caller's stack. The empty stack is NULL. */
struct stack {
    const struct stack *caller;
    const struct frame *frame;
    size_t id;    /* from 1; a caller's is lower */
    size_t depth; /* from 1 */
};

/* A zeroed one is empty. Item i of each list has the ID i + 1. */
struct stack_table {
    struct arena arena;
    LIST(const struct frame *) frames;
    LIST(const struct stack *) stacks;
    struct intern_table texts;
    struct interned_frame *frame_index;
    struct interned_stack *stack_index;
};

/* NULL gives NULL. */
const char *stack_table_text(struct stack_table *table, const char *text);
const struct frame *stack_table_frame(struct stack_table *table, const struct frame *frame);
/* `frame` must be one of the table's. */
const struct stack *stack_table_push(struct stack_table *table, const struct stack *caller,
                                     const struct frame *frame);
size_t stack_table_frame_id(const struct frame *frame);
/* A frame of the kind FRAME_NOTE on top of `caller`. */
const struct stack *stack_table_note(struct stack_table *table, const struct stack *caller,
                                     const char *text);
void stack_table_clear(struct stack_table *table);
/* Whether they are the same in every field. */
bool frame_equal(const struct frame *a, const struct frame *b);

typedef LIST(const struct stack *) stack_list;

/* Fills `path` with the stack's callers and itself, outermost first. */
void stack_path(const struct stack *stack, stack_list *path, struct arena *arena);

/* Copies stacks from one table to another. Zeroed and given its first fields, it is ready. */
struct stack_copier {
    struct stack_table *to;
    bool coarse; /* native frames lose their address and line, which merges many stacks */
    struct arena arena;
    /* What has been copied, by its ID in the first table. */
    LIST(const struct frame *) frames;
    stack_list stacks;
    stack_list pending;
};

const struct stack *stack_copy(struct stack_copier *copier, const struct stack *stack);
/* Forgets the first table, so that the mover can serve another. */
void stack_copier_clear(struct stack_copier *copier);

/* Timelines: a job over time, as a row of ticks that each say what changed. */

/* Where a thread is. The stack and the texts are in a stack table. */
struct sample {
    const struct stack *stack;
    const char *native_truncated, *python_truncated;
    char state;
    bool holds_gil, awaits_gil, in_gc;
    bool approximate;
    bool read_running;
};

/* Where a program first had a module. In a timeline, a frame at that place has an `address` of 0,
 * so that all processes can share it. */
struct module_load {
    const struct program *program;
    const char *module; /* in the stack table */
    remote_addr bias;
};

/* One program in one process. An exec starts another. */
struct program {
    size_t id;
    struct process process; /* with no threads */
    LIST(struct module_load) loads;
};

/* One thread of a program. */
struct thread_track {
    size_t id;
    const struct program *program;
    pid_t tid;
    const char *name;
    struct sample sample;
    void *user; /* for whoever adds the ticks up; NULL at first */

    /* A recording does not keep these. */
    const char *syscall;     /* the system call that it sleeps in, or NULL; a constant */
    const struct wait *wait; /* as of the last inspection, if its stack is still the same */
    int64_t last_ran;        /* the last tick by which it had run, or may have */
    int64_t cpu_time;        /* as of the last measuring */
};

typedef LIST(struct thread_track *) track_list;

struct recording_header {
    const char *host;
    int64_t start; /* since the epoch */
    int64_t utc_offset;
    int64_t interval;
};

/* A sample counts for the slots up to its thread's next one, less those that were lost. */
struct tick {
    uint64_t slot; /* time is cut into slots of one interval, with a tick in each */
    int64_t time;  /* since the start */
    uint64_t late; /* slots so far that had no tick */
    uint64_t lost; /* those of them that count for no stack */
    bool last;     /* it only marks the end */
    LIST(const struct program *) programs; /* new, or described anew */
    LIST(struct module_load) loads;
    track_list named; /* new, or renamed */
    track_list changed;
    track_list ended; /* not to be used after this tick */
};

const struct module_load *program_find_load(const struct program *program, const char *module);
/* Empties the lists. */
void tick_clear(struct tick *tick);
bool sample_equal(const struct sample *a, const struct sample *b);
struct sample sample_copy(struct stack_copier *copier, const struct sample *sample);
/* By program, then by birth. */
int track_compare(const struct thread_track *a, const struct thread_track *b);
/* The track as it stands. It borrows its texts. */
struct thread track_thread(const struct thread_track *track, struct arena *arena);
/* Adds the tracks, as they stand, to a snapshot. It borrows their texts. */
void snapshot_add_tracks(struct snapshot *snapshot, const track_list *tracks, int64_t time);

#endif

/* Adds ticks up into the time that each thread spent in each stack. There are three parts:
 *
 * 1. A profile holds the totals of one or more recordings.
 * 2. A call tree regroups a profile's stacks by function, for display.
 * 3. A live profile adds ticks up while sampling goes on, in bounded memory.
 *
 * The ticks come from sampler.h or from a recording. Nothing here reads a process or prints.
 *
 * A profile, a call tree and a thread table each own their stacks and strings. The caller frees a
 * profile with profile_clear, a call tree with call_tree_clear, and a thread table by clearing its
 * `stacks`. A profile or a live profile stores a pointer in the `user` field of each track, so only
 * one of them can add up a given series of ticks. */
#ifndef LWPSTACK_PROFILE_H
#define LWPSTACK_PROFILE_H

#include "lwpstack/model_ticks.h"
#include "lwpstack/model_view.h"

/* Profiles. */

/* Which of a thread's time counts. */
enum profile_mode {
    MODE_WALL, /* all of it */
    /* For people, its time on a processor. For programs, its time in state R, which includes
     * waiting for one. */
    MODE_CPU,
    MODE_GIL,      /* the time in which the thread held the GIL */
    PROFILE_MODES, /* the number of modes */
};

/* What time was spent on. */
enum time_kind {
    TIME_PYTHON, /* running Python code, or the interpreter's internals */
    TIME_NATIVE,
    TIME_UNSAMPLED, /* CPU time in bursts that no sample met */
    /* The kinds from here on are waits. */
    TIME_GIL,
    TIME_LOCK,
    TIME_IO,
    TIME_SLEEP,
    TIME_CHILD,
    TIME_RANKS, /* in a collective, even one that spins */
    TIME_GPU,
    TIME_PROCESSOR,
    TIME_OTHER_WAIT,
    TIME_SUSPENDED, /* of a task */
    TIME_KINDS,     /* the number of kinds */
};

struct time_kind_wording {
    const char *name;    /* a column's title */
    const char *meaning; /* as in "running Python" */
    const char *note;    /* the innermost frame that a call tree gives such time, or NULL */
};

extern const struct time_kind_wording time_kind_wordings[TIME_KINDS];

/* Selects threads. A thread must match an item of each list that is not empty. */
struct thread_filter {
    LIST(pid_t) pids;
    LIST(const char *) threads; /* TIDs, thread names, or shell patterns for names */
};

bool thread_filter_matches(const struct thread_filter *filter, pid_t pid, pid_t tid,
                           const char *name);

struct profile_options {
    enum profile_mode mode;
    struct thread_filter filter;
    /* Classify the rows, use the scheduler's account of CPU time, and set idle time aside. */
    bool for_people;
    bool shows_idle;
    bool hides_all_idle; /* even if nothing else is left */
    /* Fill each thread's `spans`. Memory use then grows with the length of the recording. */
    bool keep_spans;
    bool gil_needs_running; /* MODE_GIL leaves out a thread that sleeps with the GIL */
    bool whole_commands;    /* a thread's `command` is the whole command line */
    bool keep_timeline;     /* fill `timeline`; it needs `for_people` */
};

/* What tells the samples of one thread and stack apart. Only a profile for people has the fields
 * from `state` on. All fields are single bytes, as the struct is hashed. */
struct row_flags {
    bool native_truncated, python_truncated, read_running;
    char state;
    bool holds_gil, awaits_gil, in_gc;
    bool queued;    /* this is the part of a running sample's time that it had no processor */
    bool unsampled; /* it is TIME_UNSAMPLED, and has no stack */
    uint8_t wait_class;
};

/* The time that one thread spent in one stack, with one set of flags. */
struct profile_row {
    struct profile_thread *thread;
    const struct stack *stack;
    struct row_flags flags;
    int64_t times[PROFILE_MODES];
    size_t last_cell; /* one more than the index of its latest cell in the timeline, or 0 */

    /* profile_choose sets the rest. */
    size_t position, index; /* in the profile's `all_rows`, and in its `rows` */
    int64_t time;           /* the time in the profile's mode */
    /* These are only for people. */
    enum time_kind kind;
    enum wait_motive motive;
    bool is_idle;
    const struct frame *own_frame; /* the innermost frame of own code, or NULL */
    /* The frame that best stands for the stack if there is none; NULL if the stack is empty. */
    const struct frame *foreign_frame;
};

typedef LIST(struct profile_row *) profile_row_list;

/* A period during which a thread's sample stayed the same. */
struct profile_span {
    const struct profile_row *row;
    int64_t start, end; /* since the epoch */
    int64_t weight;     /* the time that the period counts for, which leaves out lost slots */
};

/* A row's time between two positions of the timeline. */
struct row_span {
    struct profile_row *row;
    int64_t start, end, time;
};

/* A thread's samples in state R since the scheduler's account of it was last read. */
struct cpu_account {
    bool is_measured; /* such readings come for this thread */
    bool is_ending;
    LIST(struct row_span) spans;
    int64_t unassigned;      /* CPU time that has no row yet; it can be negative */
    int64_t weight, elapsed; /* the profile's, at the last reading */
    uint64_t slots;          /* the same */
    int64_t runnable;        /* its time in state R since then, in the range that counts or not */
    bool skips_reading;      /* the next reading began before the profile did */
    double queued_share;     /* how much of its time in state R it then had no processor */
};

/* The totals of one track. With tasks, each counts for its own time. */
struct profile_thread {
    const char *host, *command, *name;
    size_t recording; /* the recording's index from 0, since PIDs can repeat between recordings */
    pid_t pid, tid;   /* a TID of 0 marks the thread that stands for all pruned threads */
    pid_t ppid;
    enum task_kind task_kind;
    int64_t first_weight; /* the profile's `weight` when the thread was added */
    size_t program;       /* the ID of its program in that recording */
    struct job_role role;
    int quota_percent; /* as in struct program */
    int64_t times[PROFILE_MODES];
    int64_t queued;   /* the time for which it waited for a processor */
    int64_t idle;     /* the time for which it waited for work; set by profile_choose */
    bool is_selected; /* set by profile_choose */
    size_t index;     /* its position in the profile's `threads`; the same */
    struct cpu_account account;
    LIST(struct profile_span) spans; /* in order of time; empty without `keep_spans` */
    struct profile_thread *copy;     /* set by profile_copy_pruned */

    /* While the thread is `live`, `sample` is its current sample, which is counted only when it
     * ends. Its uncounted time began at `since`, when the profile's `weight` was
     * `weight_before`. */
    bool live;
    struct sample sample;
    int64_t since, weight_before;
    int64_t position_before, elapsed_before; /* the profile's `position` and `elapsed` then */
};

#define MAX_BUCKETS 600

/* A row's time in one bucket of a timeline. */
struct timeline_cell {
    struct profile_row *row;
    uint32_t bucket;
    float wall, cpu;
};

/* When the rows had their time. Each recording counts from its own start. Buckets are merged as the
 * recording goes on, which bounds the size. */
struct timeline {
    int64_t width;  /* of a bucket */
    int64_t length; /* of the longest recording */
    size_t bucket_count;
    int64_t lengths[MAX_BUCKETS]; /* the time counted in each bucket, summed over the recordings */
    struct timeline_cell *cells;
    size_t cell_count, capacity;
};

/* To make an empty profile, zero it and set `options`. */
struct profile {
    struct profile_options options;
    struct arena arena;
    struct stack_table stacks; /* the producer of the ticks must intern its stacks here */
    LIST(struct profile_thread *) threads;
    LIST(struct profile_thread *) recent_threads; /* the live ones, and some that have ended */
    profile_row_list all_rows;                    /* in any mode, and idle or not */
    profile_row_list rows;                        /* those that count; set by profile_choose */
    struct hash_index row_index;                  /* of `all_rows` */
    struct timeline *timeline;                    /* NULL without `keep_timeline` */
    source_file_list sources;                     /* borrowed from the producer of the ticks */
    size_t recording_count;
    bool ends_with_exit; /* no thread was left at the end of the last recording */
    bool many_processes; /* the selected threads belong to more than one process */
    /* For people, profile_choose sets these. A profile that has only idle time shows that. */
    bool is_classified, has_own_code, hides_idle;
    /* The period that was counted, since the epoch, and the first recording's offset from UTC. */
    int64_t start, end, utc_offset;
    int64_t interval;           /* the shortest sampling interval of the recordings */
    int64_t total;              /* the sum of the rows' `time`; set by profile_choose */
    int64_t task_time;          /* all that profile_count has added for tasks */
    uint64_t slots, late, lost; /* slots in the counted period; see struct tick for late and lost */

    /* The state of the recording that is being added. */
    struct recording_header header;
    int64_t from, to;     /* the range that counts, as times since the recording's start */
    struct tick previous; /* the previous tick, without its lists */
    int64_t weight;       /* the total time of the slots counted so far, without the lost ones */
    int64_t elapsed;      /* the same for all slots, counted or not */
    int64_t position;     /* the latest slot's start, as a time since `from` */
};

/* Starts adding a recording, of which only the time from `from` to `to` since its start counts. */
void profile_begin(struct profile *profile, const struct recording_header *header, int64_t from,
                   int64_t to);
void profile_add(struct profile *profile, const struct tick *tick);
/* Call this after the last recording, and again after any change of the mode, `for_people` or
 * `shows_idle` in the options. It drops the threads that have no time or that the filter rejects,
 * and lists and numbers the rows that count. The filter sees each thread's final name. */
void profile_choose(struct profile *profile);
void profile_clear(struct profile *profile);

/* A profile can also be filled without ticks, with the functions below. */

/* Adds a thread with the names and IDs of `prototype`, and no time. */
struct profile_thread *profile_add_thread(struct profile *profile,
                                          const struct profile_thread *prototype);
struct profile_thread *profile_add_track(struct profile *profile, const struct thread_track *track);
/* Returns the row with the thread, stack and flags of `prototype`, and adds it if there is none. */
struct profile_row *profile_find_row(struct profile *profile, const struct profile_row *prototype);
/* Adds `time` to the thread and to the sample's row, and returns that row, or NULL if the time of
 * tasks has reached its limit. The sample's stack must be interned in the profile's `stacks`. */
struct profile_row *profile_count(struct profile *profile, struct profile_thread *thread,
                                  const struct sample *sample, int64_t time);
/* Takes the tick's source files, and passes on what it says of programs to their threads. */
void profile_add_facts(struct profile *profile, const struct tick *tick);
/* Copies `from` to the empty profile `to`, and sets `copy` in each thread of `from`. The copy keeps
 * all the time, but only the `limit` stacks and `limit` rows that have the most. Any other stack is
 * cut back to a caller that was kept, and ends in the frame "[rare calls]". The other rows, and the
 * ended threads with the least time, go to one thread named "[other threads]". */
void profile_copy_pruned(struct profile *to, struct profile *from, size_t limit);

/* Converts a time to a number of samples at the profile's `interval`, rounded up. */
uint64_t profile_samples(const struct profile *profile, int64_t time);

/* Call trees. A call tree holds a profile's stacks as a view shows them, without the details that
 * would split one function into several frames. Its frames all have `function` set and no address.
 * A truncated stack gets an extra outer frame, "[incomplete stack]", and a task's gets
 * "[suspended tasks]".
 *
 * In a view for people, a wait ends in a note that says what it was for, and of the interpreter's
 * internals only the first is kept. Those frames have `plumbing` set, and in totals their time is
 * their caller's own. */

struct call_tree {
    struct stack_table table; /* each stack is a node of the tree */
    const struct stack *
        *rows; /* each profile row's stack, by the row's `index`, or NULL if it is left out */
    /* Each stack's time without and with its callees, indexed by the stack's ID. `total[0]` is the
     * time of the whole tree. */
    int64_t *self, *total;
    uint8_t *certainty; /* for each stack ID, a mask of enum certainty */
};

/* How the unwinder found a stack's innermost frame, in one sample or another. */
enum certainty {
    FOUND_EXACTLY = 1,
    FOUND_BY_GUESS = 2,
};

/* The values of --by. */
enum grouping {
    BY_NOTHING,
    BY_RANK,
    BY_PROCESS,
};

struct call_tree_options {
    struct view view;
    bool lines;       /* give each source line of a function its own frame */
    bool by_thread;   /* give each stack an outermost frame that names its thread */
    enum grouping by; /* or one that names its process or rank */
    bool without_tasks;
    /* Give each row only one frame: its line of own code, or a note that names the library that it
     * is in. A profile without any own code has the lines of libraries instead. */
    bool own_lines;
};

/* The profile must have been through profile_choose. */
struct call_tree call_tree_build(const struct profile *profile,
                                 const struct call_tree_options *options);
/* For a caller that has filled in `table` and `rows` itself, sets the other fields. */
void call_tree_add_up(struct call_tree *tree, const struct profile *profile);
void call_tree_clear(struct call_tree *tree);

/* The time of one frame of a call tree, over all stacks. A frame that recurs in a stack counts
 * once. `frame` is borrowed from the tree. */
struct function_total {
    const struct frame *frame;
    int64_t self, total;
    uint8_t certainty; /* a mask of enum certainty */
};

typedef LIST(struct function_total) function_total_list;

/* Returns one item for each frame of the tree, in the order of their IDs. */
function_total_list call_tree_totals(const struct call_tree *tree, struct arena *arena);
/* Like call_tree_totals, but counts only the time in which a frame directly called `function` (with
 * `callers`) or was directly called by it (without). `self` is the part of that time in which the
 * callee was the innermost frame. */
function_total_list call_tree_edge_totals(const struct call_tree *tree,
                                          const struct frame *function, bool callers,
                                          struct arena *arena);

/* The wall time at one location, which has no callers. */
struct location_total {
    struct location location;
    int64_t time, asleep;
};

struct location_totals {
    LIST(struct location_total) items; /* the longest first */
    int64_t whole;                     /* the time that they are shares of */
    int64_t idle;                      /* how much of it event loops spent waiting for events */
};

/* Where tasks were suspended, out of the time of all tasks. */
struct location_totals profile_task_totals(const struct profile *profile, struct arena *arena);
/* Where a task or a callback kept its thread from an event loop, out of the time of all loops. */
struct location_totals profile_loop_totals(const struct profile *profile, struct arena *arena);

/* Returns a label such as `7731 "loader"`. The label also names the process if the profile has
 * several, for people by its rank, and the host if it differs from the first thread's. */
const char *profile_thread_label(const struct profile *profile, const struct profile_thread *thread,
                                 struct arena *arena);
/* Names the thread's process, as in "rank 2", "loader worker 7761 of rank 2" or "process 7720".
 * With BY_RANK, a worker goes by its rank, and the result is NULL for a process without one. */
const char *profile_process_label(const struct profile *profile,
                                  const struct profile_thread *thread, enum grouping by,
                                  struct arena *arena);
/* Whether the thread did next to nothing but wait for work. */
bool profile_thread_is_idle(const struct profile_thread *thread);
bool profile_row_collects_garbage(const struct profile_row *row);

/* Live profiles. A live profile adds ticks up while sampling goes on, and its memory use does not
 * grow with the length of the run. The caller reads it by taking copies: a profile of the totals,
 * and a thread table of the present state. */

/* The frames from `depth` inwards have been unchanged since the time `since`, except where a deeper
 * entry gives a later time. The outermost frame has depth 1, and plumbing frames are not
 * counted. */
struct frame_age {
    size_t depth;
    int64_t since;
};

/* One thread of a thread table, with its recent activity. */
struct thread_stats {
    struct thread_track track;
    /* The fractions of recent time in which the thread used a CPU and held the GIL. `cpu` is
     * negative if it is not known yet. */
    double cpu, gil;
    LIST(struct frame_age) frame_ages; /* outermost first; never empty */
    int64_t python_returned;           /* when a Python frame last left its stack, or 0 */
};

/* What the sampled processes have used so far, and how long sampling has paused them. */
struct resource_usage {
    int64_t cpu_time;
    uint64_t resident; /* their present resident memory, in bytes */
    int64_t paused;    /* the sum, over all ticks, of the longest pause of any one process */
};

/* A copy of all threads' state at one moment. All that it refers to is stored in `stacks`. Its
 * times count from the start of sampling. */
struct thread_table {
    struct stack_table stacks;
    struct recording_header header;
    int64_t first;     /* the time of the first tick, or of the first after a long gap */
    int64_t time, now; /* the times of the latest tick and of this copy */
    LIST(const struct program *) programs;
    LIST(struct thread_stats) threads; /* by program, then in the order first seen */
    size_t tasks;                      /* how many are suspended */
    finding_list findings;
    /* The text of the summary's first entry, if its threads are held up; or else of a call that
     * often blocks an event loop; or NULL. */
    const char *blocker;
    uint64_t resident;
    /* Recent activity of the whole job. `cpu` and `gil` are CPU time and GIL time divided by
     * elapsed time, so they can exceed 1. `paused` is the fraction of time for which sampling
     * paused a process, and `rate` is in ticks per second. All but `gil` are negative until they
     * are known. */
    double cpu, gil, paused, rate;
};

struct live_profile;

/* live_profile_compact keeps the ticks' stack table and the accumulated profile to about `limit`
 * items each. Frames, stacks, rows and threads all count as items. */
struct live_profile *live_profile_new(size_t limit);
void live_profile_free(struct live_profile *live);
/* Returns the table in which the producer of the ticks must intern its stacks. */
struct stack_table *live_profile_stacks(struct live_profile *live);
/* Call this before the first tick, and again whenever the interval changes. */
void live_profile_set_header(struct live_profile *live, const struct recording_header *header);
void live_profile_add(struct live_profile *live, const struct tick *tick);
/* Discards the accumulated profile. The threads' frame ages and recent activity are kept. */
void live_profile_reset(struct live_profile *live);

/* Shrinks the stack table and the profile if they are over the limit. Call this only between
 * ticks. */
void live_profile_compact(struct live_profile *live, root_visitor *visit_roots, void *context);

/* Fills the empty `table`. Its figures for recent activity cover the time since a few calls ago. */
void live_profile_get_threads(struct live_profile *live, int64_t now,
                              const struct resource_usage *usage, struct thread_table *table);
/* Copies the totals into the empty `profile`. Call profile_choose before reading the copy. */
void live_profile_get_profile(struct live_profile *live, struct profile *profile);
/* Copies each finding's kind, text, threads and `inferred` flag into the table. */
void thread_table_add_verdict(struct thread_table *table, const struct snapshot *snapshot);

/* Returns the time since which the thread's frames have been the same, from the outermost to the
 * one at `depth`. This `depth` counts plumbing frames too, as in struct stack. */
int64_t thread_stats_unchanged_since(const struct thread_stats *stats, size_t depth);

#endif

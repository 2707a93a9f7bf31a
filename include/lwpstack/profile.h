/* Adds ticks up into profiles. */
#ifndef LWPSTACK_PROFILE_H
#define LWPSTACK_PROFILE_H

#include "lwpstack/model_ticks.h"

/* Profiles: timelines added up. */

enum profile_mode {
    MODE_WALL,
    MODE_CPU, /* threads that are running, or ready to */
    MODE_GIL,
};

/* Each list that is not empty must have a match. */
struct thread_filter {
    LIST(pid_t) pids;
    LIST(const char *) threads; /* TIDs, or shell patterns for names */
};

bool thread_filter_matches(const struct thread_filter *filter, pid_t pid, pid_t tid,
                           const char *name);

struct profile_options {
    enum profile_mode mode;
    struct thread_filter filter;
    bool keep_spans; /* memory then follows the length of the timeline */
};

/* The time that one thread spent in one stack. */
struct profile_row {
    struct profile_thread *thread;
    const struct stack *stack;
    bool native_truncated, python_truncated, read_running;
    size_t index;
    int64_t time; /* in the profile's mode */
    int64_t times[MODE_GIL + 1];
};

struct profile_span {
    const struct profile_row *row;
    int64_t start, end; /* since the epoch */
    int64_t weight;
};

struct profile_thread {
    const char *host, *command, *name;
    size_t recording; /* from 0: PIDs can repeat between them */
    pid_t pid, tid;   /* a TID of 0 stands for several threads */
    int64_t times[MODE_GIL + 1];
    LIST(struct profile_span) spans;
    struct profile_thread *copy;

    /* The sample that is still counting. */
    bool live;
    struct sample sample;
    int64_t since, weight_before;
};

/* Zeroed and given its options, it is empty. */
struct profile {
    struct profile_options options;
    struct arena arena;
    struct stack_table stacks; /* for the timelines to use */
    LIST(struct profile_thread *) threads;
    LIST(struct profile_row *) rows;
    struct indexed_row *row_index;
    size_t recording_count;
    bool many_processes;
    int64_t start, end, utc_offset; /* of all that was counted */
    int64_t interval;               /* the shortest */
    int64_t total;                  /* of the rows */
    uint64_t slots, late, lost;

    /* The timeline being added. */
    struct recording_header header;
    int64_t from, to; /* since its start */
    struct tick previous;
    int64_t weight;
};

/* Only the time from `from` to `to` since the timeline's start counts. */
void profile_begin(struct profile *profile, const struct recording_header *header, int64_t from,
                   int64_t to);
void profile_add(struct profile *profile, const struct tick *tick);
/* After the last timeline: applies the selection, which goes by a thread's last name. */
void profile_finish(struct profile *profile);
void profile_clear(struct profile *profile);

/* A profile in MODE_WALL can also be filled without a timeline, and then be seen in any mode. */

/* A new thread with the names and IDs of `prototype`. */
struct profile_thread *profile_add_thread(struct profile *profile,
                                          const struct profile_thread *prototype);
struct profile_thread *profile_add_track(struct profile *profile, const struct thread_track *track);
/* The row with the thread, stack and flags of `prototype`, which is made if it is new. */
struct profile_row *profile_find_row(struct profile *profile, const struct profile_row *prototype);
/* The sample's stack must be one of the profile's. NULL if it does not count in the mode. */
struct profile_row *profile_count(struct profile *profile, struct profile_thread *thread,
                                  const struct sample *sample, int64_t time);
/* Takes the place of profile_finish, and may be repeated. */
void profile_choose_mode(struct profile *profile, enum profile_mode mode);
/* Copies `from` to the empty `to`, and sets `copy` in its threads. No time is lost, but beyond
 * `limit` the rarest stacks end in a frame that says so, and the rarest rows and ended threads go
 * to a thread that stands for them all. */
void profile_copy_pruned(struct profile *to, struct profile *from, size_t limit);

/* A time as a number of samples, rounded up. */
uint64_t profile_samples(const struct profile *profile, int64_t time);

/* Outlines: a profile's stacks as a view shows them, without the detail that would split a
 * function. Such frames have `function` set and no address. A cut stack stands on a frame that says
 * so. */

struct call_tree {
    struct stack_table table;
    const struct stack **rows; /* by the row's index; never NULL */
    /* By the stack's ID. At 0 is the total of all. */
    int64_t *self, *total;
};

struct call_tree_options {
    struct view view;
    bool lines;
    bool by_thread; /* each stack stands on a frame that names its thread */
};

struct call_tree call_tree_build(const struct profile *profile,
                                 const struct call_tree_options *options);
void call_tree_clear(struct call_tree *tree);

/* The time of one of an outline's frames. Recursion counts once. */
struct function_total {
    const struct frame *frame;
    int64_t self, total;
};

typedef LIST(struct function_total) function_total_list;

/* One for each frame, in the order of their IDs. With `python_only`, a stack's own time goes to its
 * innermost Python frame. */
function_total_list call_tree_totals(const struct call_tree *tree, bool python_only,
                                     struct arena *arena);
/* The same, but `total` is only the time in which a frame called `function`, or was called by it.
 */
function_total_list call_tree_edge_totals(const struct call_tree *tree,
                                          const struct frame *function, bool callers,
                                          struct arena *arena);

/* As in: 7731 "loader", with its process if there are several. */
const char *profile_thread_label(const struct profile *profile, const struct profile_thread *thread,
                                 struct arena *arena);

/* Ledgers: a timeline added up while it goes on, in memory that does not follow its length. */

/* Frames from `depth` inwards have been seen unchanged `since`, unless a deeper stay says later.
 * Plumbing is not counted. */
struct frame_age {
    size_t depth;
    int64_t since;
};

/* What a thread has been doing lately. */
struct thread_stats {
    struct thread_track track;
    double cpu, gil; /* shares of the time; `cpu` is negative if it is not known yet */
    LIST(struct frame_age) frame_ages; /* outermost first; never empty */
};

/* What the processes have used so far, and what sampling has cost them. */
struct resource_usage {
    int64_t cpu_time;
    uint64_t resident; /* now, in bytes */
    int64_t paused;    /* of each tick, the longest pause of a process */
};

/* The threads at one moment. It owns all that it refers to. Times are since the start. */
struct thread_table {
    struct stack_table stacks;
    struct recording_header header;
    int64_t first;     /* the first tick, or the first after a long gap */
    int64_t time, now; /* of the last tick, and of this roster */
    LIST(const struct program *) programs;
    LIST(struct thread_stats) threads; /* by program, then by birth */
    finding_list findings;
    uint64_t resident;
    /* Shares of the last few seconds, and ticks a second. Negative if not known yet. */
    double cpu, gil, paused, rate;
};

struct live_profile;

/* Each of its two sets of stacks is thinned when it has more than about `limit` items. */
struct live_profile *live_profile_new(size_t limit);
void live_profile_free(struct live_profile *live);
/* For the timeline to use. */
struct stack_table *live_profile_stacks(struct live_profile *live);
/* Before the first tick, and again when the interval has changed. */
void live_profile_set_header(struct live_profile *live, const struct recording_header *header);
void live_profile_add(struct live_profile *live, const struct tick *tick);
/* Empties the profile. */
void live_profile_reset(struct live_profile *live);

/* Must move every stack and text of live_profile_stacks that the timeline still refers to. */
typedef void root_visitor(void *context, struct stack_copier *copier);
/* Drops what is over the limit. It is for between ticks. */
void live_profile_compact(struct live_profile *live, root_visitor *visit_roots, void *context);

/* These two fill an empty object. "Lately" spans the last few calls of the first. */
void live_profile_get_threads(struct live_profile *live, int64_t now,
                              const struct resource_usage *usage, struct thread_table *table);
void live_profile_get_profile(struct live_profile *live, struct profile *profile);
void thread_table_add_findings(struct thread_table *table, const finding_list *findings);

/* Since when the thread's frames have been the same, from the outermost to the one at `depth`. */
int64_t thread_stats_unchanged_since(const struct thread_stats *stats, size_t depth);

#endif

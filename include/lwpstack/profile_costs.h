/* What a profile for people says about costs: the lines that cost most, what has changed between
 * two runs, and how a rank differs from its peers. Each result owns its memory until it is cleared.
 *
 * A rate is a time in seconds for each second of the run. It exceeds 1 if several threads count. */
#ifndef LWPSTACK_PROFILE_COSTS_H
#define LWPSTACK_PROFILE_COSTS_H

#include "lwpstack/profile.h"

/* line_costs.c */

struct line_cost {
    const struct frame *frame; /* a line, or a note for time outside own code */
    int64_t total, times[TIME_KINDS];
};

struct line_costs {
    struct call_tree tree;
    LIST(struct line_cost) lines; /* the costliest first, and the notes after the lines */
    struct line_cost sum;         /* it has no frame */
};

/* Suspended tasks are left out. */
struct line_costs line_costs_build(const struct profile *profile, const struct view *view);
void line_costs_clear(struct line_costs *costs);

/* comparison.c. The profiles must have timelines. */

/* Two rates of one thing. */
struct change {
    const struct frame *frame;
    double before, after;
    double noise; /* a difference up to this could come from sampling alone */
};

typedef LIST(struct change) change_list;

/* Whether the difference is beyond the noise, and large enough to matter. */
bool change_is_real(const struct change *change);

struct function_change {
    struct change total, own;
};

struct comparison {
    struct arena arena;
    /* The stacks of both runs. An old frame has the file and the line of the new one that it
     * matches, or else the negative of its own line. */
    struct call_tree lines, functions;
    struct change *stacks; /* for each stack ID of `functions`, with its callees; item 0 is all */
    change_list await_changes; /* like `line_changes`, for tasks, which count nowhere else */
    change_list line_changes;  /* the real ones, the largest first */
    LIST(struct function_change) function_changes; /* the same */
    double largest_noise;                          /* of any line */
};

struct comparison comparison_build(const struct profile *before, const struct profile *after,
                                   const struct view *view);
void comparison_clear(struct comparison *comparison);

/* peers.c. The profile must have a timeline. */

/* A rank with its workers, or a process. */
struct peer {
    const char *label;
    /* Processes are compared only with those of the same parent. It is 0 unless that is in the
     * profile, and for ranks. */
    pid_t parent;
    double rates[TIME_KINDS]; /* of all its threads */
    /* Its time in collectives against that of its peers, whose rate is `before`. */
    struct change collectives;
    bool is_straggler; /* its peers wait for it */
    /* The lines at which it differs from the median of its peers, with its greatest excess first.
     */
    change_list differences;
};

struct peers {
    struct arena arena;
    struct call_tree lines;
    LIST(struct peer) all;              /* by rank or PID */
    bool has_siblings;                  /* some of them could be compared */
    LIST(const struct peer *) outliers; /* those with differences; stragglers come first */
};

struct peers peers_build(const struct profile *profile, enum grouping by, const struct view *view);
void peers_clear(struct peers *peers);

/* reduced_profile.c */

struct reduced_cell {
    uint32_t row, bucket;
    float wall, cpu;
};

/* A profile that is small enough for a browser. It has all the time of the original, idle or not,
 * and each row keeps its kind and its line of own code. As far as need be, threads are merged into
 * their groups, the rarest stacks into their callers, and buckets into wider ones. */
struct reduced_profile {
    struct profile profile; /* only for call_tree_build; a row's thread has only its `index` */
    LIST(struct reduced_cell) cells; /* by bucket, and then by row */
    text_list groups;      /* the ranks, or else the processes, unless there are too many */
    size_t *thread_groups; /* by the index of a thread of the original */
    bool merges_threads;   /* its threads are the groups, and not those of the original */
    unsigned shift;        /* a bucket is 2 to the power of this many of the original's */
};

struct reduced_profile reduced_profile_build(const struct profile *profile);
void reduced_profile_clear(struct reduced_profile *reduced);

#endif

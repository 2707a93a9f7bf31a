/* One process over time: its threads come and go, and an exec replaces its program. */
#ifndef LWPSTACK_SAMPLER_SAMPLED_PROCESS_H
#define LWPSTACK_SAMPLER_SAMPLED_PROCESS_H

#include "lwpstack/sampler.h"

/* What the followers of one sampler share. */
struct journal {
    struct sampler_options options;
    struct stack_table *stacks;
    struct source_pool *pool;
    const char *host;
    size_t programs, tracks; /* the last IDs given out */
    struct arena arena;
    struct tick tick;
    LIST(const char *) warnings;
    /* Time spent in this tick on what happens only once, like opening debug information. */
    int64_t setup_time;
    int64_t pause; /* the longest of a process in this tick */
    bool inspecting;
    bool met_exec; /* in this tick, which so has no sample of that process */
};

struct follower;
struct inspector;

struct follower *follower_new(struct journal *journal, const struct census_entry *process);
/* Its tracks must not be in the journal's tick. */
void follower_free(struct follower *follower);
pid_t follower_pid(const struct follower *follower);
/* Whether the process has exited, as far as the last tick or check showed. */
bool follower_is_done(const struct follower *follower);
/* Looks whether it still exists, between ticks. */
bool follower_is_alive(const struct follower *follower);
struct error *follower_open(struct follower *follower);

/* A tick has three steps. The first runs in a tracer, and returns false if that must then exit. */
bool follower_capture(struct follower *follower, struct tracer *tracer);
/* Adds what changed to the journal's tick. Takes `error` over: that of a tracer that was killed
 * during the first step, or NULL. */
void follower_digest(struct follower *follower, struct error *error);
/* Once the tick has been handled, frees what ended in it. */
void follower_tidy(struct follower *follower);

void follower_list_tracks(const struct follower *follower, track_list *tracks, struct arena *arena);
/* Adds its memory, and its CPU time since the last call. Children that came and went in between
 * show in their parent's count. */
void follower_measure(struct follower *follower, bool with_children, struct usage *usage);
/* If `other` is the parent of this child that has ended, it will not count the same time again. */
void follower_bequeath(const struct follower *child, struct follower *other);
/* Between ticks. Its tracks forget their waits, and get new ones unless `inspector` is NULL. */
struct error *follower_inspect(struct follower *follower, const struct inspector *inspector);
void follower_move_stacks(struct follower *follower, struct stack_mover *mover);
/* Adds a warning, unless it has been given. */
void journal_warn(struct journal *journal, const char *text);

#endif

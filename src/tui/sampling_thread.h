/* Runs the sampler in a thread of its own, and passes the results to the UI thread. Twice a second,
 * and more often at first, the thread publishes a ui_snapshot, which replaces the previous one if
 * the UI has not taken that. The sampling thread never waits for the UI.
 *
 * The thread borrows the sampler and the live profile, and is their only user until
 * sampling_thread_stop returns true. A snapshot belongs to whoever takes it. */
#ifndef LWPSTACK_TUI_SAMPLING_THREAD_H
#define LWPSTACK_TUI_SAMPLING_THREAD_H

#include "lwpstack/sampler.h"

/* A copy of the threads and the profile at one moment. It shares no memory with the sampler. */
struct ui_snapshot {
    struct thread_table thread_table;
    struct profile profile;
};

void ui_snapshot_free(struct ui_snapshot *snapshot);
/* Exchanges the thread tables of the two snapshots, and leaves their profiles in place. */
void ui_snapshot_swap_threads(struct ui_snapshot *a, struct ui_snapshot *b);

struct sampling_thread;

/* Starts the thread, with every signal blocked in it. `refresh_interval` is as in struct
 * tui_options. */
struct error *sampling_thread_start(struct sampler *sampler, struct live_profile *live_profile,
                                    int64_t refresh_interval, struct sampling_thread **sampling);
/* Asks the thread to stop, waits half a second at most, and copies all its warnings to `warnings`.
 * Returns true, and frees `sampling`, if the thread has exited. Returns false if the thread is
 * still in a tick, in which case nothing is freed. */
bool sampling_thread_stop(struct sampling_thread *sampling, text_list *warnings,
                          struct arena *arena);

/* Returns a descriptor that becomes readable when there is a new snapshot or status, and remains so
 * until sampling_thread_poll. */
int sampling_thread_notify_fd(const struct sampling_thread *sampling);

struct sampling_status {
    const char *warning; /* the next unread warning, or NULL; valid until sampling_thread_stop */
    bool finished;       /* the thread will publish nothing more */
    bool failed;         /* an error ended the sampling, and is the last warning */
};

/* Never waits for a tick. Each call returns one warning at most, so call it until there is none. */
struct sampling_status sampling_thread_poll(struct sampling_thread *sampling);
/* Returns the newest snapshot, which the caller must free, or NULL if there is no new one. */
struct ui_snapshot *sampling_thread_take_snapshot(struct sampling_thread *sampling);

/* These two queue a command, which the thread runs between ticks. A reset empties the profile. */
void sampling_thread_set_interval(struct sampling_thread *sampling, int64_t interval);
void sampling_thread_reset(struct sampling_thread *sampling);

#endif

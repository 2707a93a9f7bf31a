/* The thread that samples. Twice a second it leaves a copy of what it knows, in place of the last
 * copy if that was not taken. It never waits for the view. */
#ifndef LWPSTACK_TUI_SAMPLING_THREAD_H
#define LWPSTACK_TUI_SAMPLING_THREAD_H

#include "lwpstack/sampler.h"

struct ui_snapshot {
    struct thread_table thread_table;
    struct profile profile;
};

void ui_snapshot_free(struct ui_snapshot *snapshot);
void ui_snapshot_swap_threads(struct ui_snapshot *a, struct ui_snapshot *b);

struct sampling_thread;

/* The new thread blocks every signal. */
struct error *sampling_thread_start(struct sampler *sampler, struct live_profile *live_profile,
                                    struct sampling_thread **sampling);
/* Waits a little for the thread, and is false if that is still in a tick. Its warnings are added to
 * `warnings`. */
bool sampling_thread_stop(struct sampling_thread *sampling, text_list *warnings,
                          struct arena *arena);

/* Readable after something new was left, until sampling_thread_poll. */
int sampling_thread_notify_fd(const struct sampling_thread *sampling);

struct sampling_status {
    const char *warning; /* the next one, or NULL */
    bool finished;       /* nothing more will come */
    bool failed;
};

struct sampling_status sampling_thread_poll(struct sampling_thread *sampling);
/* The newest picture, which is the caller's to free, or NULL. */
struct ui_snapshot *sampling_thread_take_snapshot(struct sampling_thread *sampling);

void sampling_thread_set_interval(struct sampling_thread *sampling, int64_t interval);
void sampling_thread_reset(struct sampling_thread *sampling);

#endif

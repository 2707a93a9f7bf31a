/* The thread that samples. Twice a second it leaves a copy of what it knows, in place of the last
 * copy if that was not taken. It never waits for the view. */
#ifndef LWPSTACK_TUI_SAMPLING_THREAD_H
#define LWPSTACK_TUI_SAMPLING_THREAD_H

#include "lwpstack/sampler.h"

struct picture {
    struct thread_table thread_table;
    struct profile profile;
};

void picture_free(struct picture *picture);
void picture_swap_rosters(struct picture *a, struct picture *b);

struct feed;

/* The new thread blocks every signal. */
struct error *feed_start(struct sampler *sampler, struct live_profile *live_profile,
                         struct feed **feed);
/* Waits a little for the thread, and is false if that is still in a tick. Its warnings are added to
 * `warnings`. */
bool feed_stop(struct feed *feed, text_list *warnings, struct arena *arena);

/* Readable after something new was left, until feed_poll. */
int feed_bell(const struct feed *feed);

struct feed_news {
    const char *warning; /* the next one, or NULL */
    bool over;           /* nothing more will come */
    bool failed;
};

struct feed_news feed_poll(struct feed *feed);
/* The newest picture, which is the caller's to free, or NULL. */
struct picture *feed_take(struct feed *feed);

void feed_set_interval(struct feed *feed, int64_t interval);
void feed_reset(struct feed *feed);

#endif

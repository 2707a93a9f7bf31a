/* The lock is never taken in a tracer, which must not depend on a thread that can be suspended. */
#include "sampling_thread.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#define REFRESH (500 * MILLISECOND)
/* How long the sampler runs before orders are looked at. */
#define SLICE (REFRESH / 2)
#define FIRST_REFRESH (50 * MILLISECOND)
#define STOP_PATIENCE (3 * SECOND)

struct orders {
    int64_t interval; /* 0 leaves it as it is */
    bool reset, stop;
};

struct feed {
    pthread_t thread;
    int bell, knock; /* they wake the view, and the thread */

    /* The thread's own. */
    struct sampler *sampler;
    struct live_profile *live_profile;
    struct recording_header header;
    bool hinted;

    pthread_mutex_t lock;
    struct orders orders;
    struct picture *picture;
    struct arena arena;
    text_list warnings;
    size_t warnings_taken;
    bool over, failed;
};

void picture_free(struct picture *picture)
{
    if (!picture)
        return;
    stack_table_clear(&picture->thread_table.stacks);
    profile_clear(&picture->profile);
    free(picture);
}

void picture_swap_rosters(struct picture *a, struct picture *b)
{
    struct thread_table first = a->thread_table;
    a->thread_table = b->thread_table;
    b->thread_table = first;
}

static void warn(struct feed *feed, const char *text)
{
    pthread_mutex_lock(&feed->lock);
    *LIST_PUSH(&feed->arena, &feed->warnings) = arena_strdup(&feed->arena, text);
    pthread_mutex_unlock(&feed->lock);
}

static void publish(struct feed *feed, bool with_threads)
{
    for (const char *warning; (warning = sampler_next_warning(feed->sampler));)
        warn(feed, warning);
    if (with_threads && !feed->hinted && sampler_now(feed->sampler) > SECOND) {
        feed->hinted = true;
        if (sampler_misses_children(feed->sampler))
            warn(feed, "the target has child processes, which only -s shows");
    }
    struct picture *picture = must_calloc(sizeof(*picture));
    if (with_threads) {
        struct resource_usage usage = sampler_measure(feed->sampler);
        const finding_list *findings = sampler_read_waits(feed->sampler);
        live_profile_get_threads(feed->live_profile, sampler_now(feed->sampler), &usage,
                                 &picture->thread_table);
        thread_table_add_findings(&picture->thread_table, findings);
    }
    live_profile_get_profile(feed->live_profile, &picture->profile);

    pthread_mutex_lock(&feed->lock);
    struct picture *untaken = feed->picture;
    /* The last picture with threads in it is the one that stays after the end. */
    if (untaken && !picture->thread_table.threads.count)
        picture_swap_rosters(picture, untaken);
    feed->picture = picture;
    pthread_mutex_unlock(&feed->lock);
    picture_free(untaken);
    eventfd_write(feed->bell, 1);
}

static struct orders await_orders(struct feed *feed, int64_t longest)
{
    struct timespec span = clock_timespec(longest > 0 ? longest : 0);
    eventfd_t count;
    if (ppoll(&(struct pollfd){feed->knock, POLLIN, 0}, 1, &span, NULL) > 0)
        eventfd_read(feed->knock, &count);
    pthread_mutex_lock(&feed->lock);
    struct orders orders = feed->orders;
    feed->orders = (struct orders){0};
    pthread_mutex_unlock(&feed->lock);
    return orders;
}

static void obey(struct feed *feed, const struct orders *orders)
{
    if (orders->interval) {
        feed->header.interval = orders->interval;
        sampler_set_interval(feed->sampler, orders->interval);
        live_profile_set_header(feed->live_profile, &feed->header);
    }
    if (orders->reset) {
        live_profile_reset(feed->live_profile);
        publish(feed, true);
    }
}

static void add_tick(void *live_profile, const struct tick *tick)
{
    live_profile_add(live_profile, tick);
}

static struct error *sample(struct feed *feed)
{
    struct sampler *sampler = feed->sampler;
    /* The first picture follows the first tick at once. */
    for (int64_t due = 1;;) {
        int64_t until = min_i64(sampler_now(sampler) + SLICE, due);
        TRY(sampler_run(sampler, until, add_tick, feed->live_profile));
        if (!sampler_has_work(sampler))
            return NULL;
        live_profile_compact(feed->live_profile, sampler_copy_stacks, sampler);
        if (sampler_now(sampler) >= due) {
            publish(feed, true);
            /* Sooner at first, for a command that is soon over. */
            int64_t now = sampler_now(sampler);
            due = now + min_i64(FIRST_REFRESH + now / 2, REFRESH);
        }
        struct orders orders =
            await_orders(feed, min_i64(sampler_next_tick(sampler), due) - sampler_now(sampler));
        if (orders.stop)
            return NULL;
        obey(feed, &orders);
    }
}

static void *run(void *context)
{
    struct feed *feed = context;
    feed->header = sampler_start(feed->sampler);
    live_profile_set_header(feed->live_profile, &feed->header);
    struct error *error = sample(feed);
    /* After an error, the sampler and the ledger may only be freed. */
    if (error)
        warn(feed, error->text);
    else
        publish(feed, false);
    pthread_mutex_lock(&feed->lock);
    feed->over = true;
    feed->failed = error;
    pthread_mutex_unlock(&feed->lock);
    error_free(error);
    eventfd_write(feed->bell, 1);
    return NULL;
}

static void free_feed(struct feed *feed)
{
    picture_free(feed->picture);
    fd_close(&feed->bell);
    fd_close(&feed->knock);
    arena_clear(&feed->arena);
    free(feed);
}

struct error *feed_start(struct sampler *sampler, struct live_profile *live_profile,
                         struct feed **result)
{
    struct feed *feed = must_calloc(sizeof(*feed));
    *feed = (struct feed){.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .knock = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .sampler = sampler,
                          .live_profile = live_profile,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause =
        feed->bell < 0 || feed->knock < 0 ? errno : pthread_create(&feed->thread, NULL, run, feed);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    *result = cause ? NULL : feed;
    if (!cause)
        return NULL;
    free_feed(feed);
    errno = cause;
    return error_from_errno("cannot start sampling");
}

static void give_orders(struct feed *feed, struct orders orders)
{
    pthread_mutex_lock(&feed->lock);
    feed->orders.interval = orders.interval ?: feed->orders.interval;
    feed->orders.reset |= orders.reset;
    feed->orders.stop |= orders.stop;
    pthread_mutex_unlock(&feed->lock);
    eventfd_write(feed->knock, 1);
}

bool feed_stop(struct feed *feed, text_list *warnings, struct arena *arena)
{
    give_orders(feed, (struct orders){.stop = true});
    struct timespec deadline = clock_timespec(clock_wall() + STOP_PATIENCE);
    bool stopped = pthread_timedjoin_np(feed->thread, NULL, &deadline) == 0;
    pthread_mutex_lock(&feed->lock);
    FOR_EACH (warning, &feed->warnings)
        *LIST_PUSH(arena, warnings) = arena_strdup(arena, *warning);
    pthread_mutex_unlock(&feed->lock);
    if (stopped)
        free_feed(feed);
    return stopped;
}

void feed_set_interval(struct feed *feed, int64_t interval)
{
    give_orders(feed, (struct orders){.interval = interval});
}

void feed_reset(struct feed *feed)
{
    give_orders(feed, (struct orders){.reset = true});
}

int feed_bell(const struct feed *feed)
{
    return feed->bell;
}

struct feed_news feed_poll(struct feed *feed)
{
    eventfd_t count;
    eventfd_read(feed->bell, &count);
    pthread_mutex_lock(&feed->lock);
    struct feed_news news = {.over = feed->over, .failed = feed->failed};
    if (feed->warnings_taken < feed->warnings.count)
        news.warning = feed->warnings.items[feed->warnings_taken++];
    pthread_mutex_unlock(&feed->lock);
    return news;
}

struct picture *feed_take(struct feed *feed)
{
    pthread_mutex_lock(&feed->lock);
    struct picture *picture = feed->picture;
    feed->picture = NULL;
    pthread_mutex_unlock(&feed->lock);
    return picture;
}

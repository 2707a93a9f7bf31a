/* The sampling loop, and its exchange of snapshots and commands with the UI thread. See
 * sampling_thread.h.
 *
 * The lock is never taken in a tracer. A tracer holds the target's threads, so it must not depend
 * on the UI thread, which can be suspended. */
#include "sampling_thread.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "crash_guard.h"
#include "lwpstack/base_thread.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/present.h"

#define REFRESH_INTERVAL (500 * MILLISECOND)
/* The longest that the sampler runs before the thread checks for commands. */
#define COMMAND_CHECK_INTERVAL (REFRESH_INTERVAL / 2)
#define FIRST_REFRESH_INTERVAL (50 * MILLISECOND)
/* How long the thread gets to stop by itself, and then again once its tracer is cancelled. */
#define STOP_TIMEOUT COMMAND_CHECK_INTERVAL
/* A call gets the banner if it has blocked a loop for one part in this many of at least this time.
 */
#define BLOCKED_LOOP_PART 10
#define MIN_LOOP_TIME (2 * SECOND)

struct sampling_commands {
    int64_t interval; /* the new sampling interval, or 0 for no change */
    bool reset, stop;
};

struct sampling_thread {
    pthread_t thread;
    int notify_fd, command_fd; /* eventfds that wake the UI thread and the sampling thread */

    /* Only the sampling thread uses these fields. */
    struct sampler *sampler;
    struct live_profile *live_profile;
    struct recording_header header;
    int64_t refresh_interval;
    bool children_checked;

    /* The lock protects all fields that follow it. */
    pthread_mutex_t lock;
    struct sampling_commands commands;
    struct ui_snapshot *snapshot;
    struct arena arena;
    text_list warnings;
    size_t warnings_taken;
    bool finished, failed;
};

void ui_snapshot_free(struct ui_snapshot *snapshot)
{
    if (!snapshot)
        return;
    stack_table_clear(&snapshot->thread_table.stacks);
    profile_clear(&snapshot->profile);
    free(snapshot);
}

void ui_snapshot_swap_threads(struct ui_snapshot *a, struct ui_snapshot *b)
{
    struct thread_table first = a->thread_table;
    a->thread_table = b->thread_table;
    b->thread_table = first;
}

static void add_warning(struct sampling_thread *sampling, const char *text)
{
    pthread_mutex_lock(&sampling->lock);
    *LIST_PUSH(&sampling->arena, &sampling->warnings) = arena_strdup(&sampling->arena, text);
    pthread_mutex_unlock(&sampling->lock);
}

/* A call that blocks an event loop again and again is over too soon for the summary to show it. */
static void describe_blocked_loop(struct ui_snapshot *snapshot)
{
    SCOPED_ARENA(scratch);
    struct location_totals totals = profile_loop_totals(&snapshot->profile, &scratch);
    const struct location_total *worst = NULL;
    FOR_EACH (total, &totals.items)
        worst = !worst || total->asleep > worst->asleep ? total : worst;
    if (!worst || totals.whole < MIN_LOOP_TIME || worst->asleep < totals.whole / BLOCKED_LOOP_PART)
        return;
    const char *text =
        arena_printf(&scratch, "%s has blocked the event loop for %.0f%% of the time",
                     location_text(&worst->location, false, &scratch),
                     100.0 * (double)worst->asleep / (double)totals.whole);
    snapshot->thread_table.blocker =
        stack_table_intern_text(&snapshot->thread_table.stacks, text_printable(&scratch, text));
}

static void publish(struct sampling_thread *sampling, bool with_threads)
{
    for (const char *warning; (warning = sampler_next_warning(sampling->sampler));)
        add_warning(sampling, warning);
    if (with_threads && !sampling->children_checked && sampler_now(sampling->sampler) > SECOND) {
        sampling->children_checked = true;
        if (sampler_misses_children(sampling->sampler))
            add_warning(sampling, "the target has child processes, which only -s shows");
    }
    struct ui_snapshot *snapshot = must_calloc(sizeof(*snapshot));
    if (with_threads) {
        struct resource_usage usage = sampler_measure(sampling->sampler);
        const struct snapshot *verdict = sampler_read_waits(sampling->sampler);
        live_profile_get_threads(sampling->live_profile, sampler_now(sampling->sampler), &usage,
                                 &snapshot->thread_table);
        thread_table_add_verdict(&snapshot->thread_table, verdict);
    }
    live_profile_get_profile(sampling->live_profile, &snapshot->profile);
    if (with_threads && !snapshot->thread_table.blocker)
        describe_blocked_loop(snapshot);

    pthread_mutex_lock(&sampling->lock);
    struct ui_snapshot *untaken = sampling->snapshot;
    /* The last threads that were seen remain on the screen after the job ends, so a snapshot
     * without threads inherits those of the snapshot that it replaces. */
    if (untaken && !snapshot->thread_table.threads.count)
        ui_snapshot_swap_threads(snapshot, untaken);
    sampling->snapshot = snapshot;
    pthread_mutex_unlock(&sampling->lock);
    ui_snapshot_free(untaken);
    eventfd_write(sampling->notify_fd, 1);
}

static struct sampling_commands await_commands(struct sampling_thread *sampling, int64_t timeout)
{
    struct timespec span = clock_timespec(timeout > 0 ? timeout : 0);
    eventfd_t count;
    if (ppoll(&(struct pollfd){.fd = sampling->command_fd, .events = POLLIN}, 1, &span, NULL) > 0)
        eventfd_read(sampling->command_fd, &count);
    pthread_mutex_lock(&sampling->lock);
    struct sampling_commands commands = sampling->commands;
    sampling->commands = (struct sampling_commands){0};
    pthread_mutex_unlock(&sampling->lock);
    return commands;
}

static void run_commands(struct sampling_thread *sampling, const struct sampling_commands *commands)
{
    if (commands->interval) {
        sampling->header.interval = commands->interval;
        sampler_set_interval(sampling->sampler, commands->interval);
        live_profile_set_header(sampling->live_profile, &sampling->header);
    }
    if (commands->reset) {
        live_profile_reset(sampling->live_profile);
        publish(sampling, true);
    }
}

static void add_tick(void *live_profile, const struct tick *tick)
{
    live_profile_add(live_profile, tick);
}

static struct error *sample_until_stopped(struct sampling_thread *sampling)
{
    struct sampler *sampler = sampling->sampler;
    /* `due` is the time of the next snapshot. The first one follows the first tick at once. */
    for (int64_t due = 1;;) {
        int64_t until = min_i64(sampler_now(sampler) + COMMAND_CHECK_INTERVAL, due);
        TRY(sampler_run(sampler, until, add_tick, sampling->live_profile));
        if (!sampler_has_work(sampler))
            return NULL;
        live_profile_compact(sampling->live_profile, sampler_copy_stacks, sampler);
        if (sampler_now(sampler) >= due) {
            publish(sampling, true);
            /* Snapshots are more frequent at first, so that a short-lived command is seen too. */
            int64_t now = sampler_now(sampler);
            due = now + min_i64(FIRST_REFRESH_INTERVAL + now / 2, sampling->refresh_interval);
        }
        struct sampling_commands commands = await_commands(
            sampling, min_i64(sampler_next_tick(sampler), due) - sampler_now(sampler));
        if (commands.stop)
            return NULL;
        run_commands(sampling, &commands);
    }
}

static void *thread_main(void *context)
{
    crash_guard_cover_thread();
    struct sampling_thread *sampling = context;
    sampling->header = sampler_start(sampling->sampler);
    live_profile_set_header(sampling->live_profile, &sampling->header);
    struct error *error = sample_until_stopped(sampling);
    /* After an error, the sampler and the live profile may only be freed, so no last snapshot is
     * published. */
    if (error)
        add_warning(sampling, error->text);
    else
        publish(sampling, false);
    pthread_mutex_lock(&sampling->lock);
    sampling->finished = true;
    sampling->failed = error;
    pthread_mutex_unlock(&sampling->lock);
    error_free(error);
    eventfd_write(sampling->notify_fd, 1);
    return NULL;
}

static void free_sampling_thread(struct sampling_thread *sampling)
{
    ui_snapshot_free(sampling->snapshot);
    fd_close(&sampling->notify_fd);
    fd_close(&sampling->command_fd);
    arena_clear(&sampling->arena);
    free(sampling);
}

struct error *sampling_thread_start(struct sampler *sampler, struct live_profile *live_profile,
                                    int64_t refresh_interval, struct sampling_thread **result)
{
    struct sampling_thread *sampling = must_calloc(sizeof(*sampling));
    *sampling = (struct sampling_thread){.notify_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                         .command_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                         .sampler = sampler,
                                         .live_profile = live_profile,
                                         .refresh_interval = refresh_interval ?: REFRESH_INTERVAL,
                                         .lock = PTHREAD_MUTEX_INITIALIZER};
    int cause = sampling->notify_fd < 0 || sampling->command_fd < 0
                    ? errno
                    : thread_start(&sampling->thread, DEFAULT_STACK_BYTES, thread_main, sampling);
    *result = cause ? NULL : sampling;
    if (!cause)
        return NULL;
    free_sampling_thread(sampling);
    errno = cause;
    return error_from_errno("cannot start sampling");
}

static void send_commands(struct sampling_thread *sampling, struct sampling_commands commands)
{
    pthread_mutex_lock(&sampling->lock);
    if (commands.interval)
        sampling->commands.interval = commands.interval;
    sampling->commands.reset |= commands.reset;
    sampling->commands.stop |= commands.stop;
    pthread_mutex_unlock(&sampling->lock);
    eventfd_write(sampling->command_fd, 1);
}

static bool join(struct sampling_thread *sampling)
{
    struct timespec deadline = clock_timespec(clock_wall() + STOP_TIMEOUT);
    return pthread_timedjoin_np(sampling->thread, NULL, &deadline) == 0;
}

bool sampling_thread_stop(struct sampling_thread *sampling, text_list *warnings,
                          struct arena *arena)
{
    send_commands(sampling, (struct sampling_commands){.stop = true});
    bool stopped = join(sampling);
    if (!stopped) {
        watchdog_set_cancelled(true);
        stopped = join(sampling);
    }
    pthread_mutex_lock(&sampling->lock);
    FOR_EACH (warning, &sampling->warnings)
        *LIST_PUSH(arena, warnings) = arena_strdup(arena, *warning);
    pthread_mutex_unlock(&sampling->lock);
    if (stopped)
        free_sampling_thread(sampling);
    return stopped;
}

void sampling_thread_set_interval(struct sampling_thread *sampling, int64_t interval)
{
    send_commands(sampling, (struct sampling_commands){.interval = interval});
}

void sampling_thread_reset(struct sampling_thread *sampling)
{
    send_commands(sampling, (struct sampling_commands){.reset = true});
}

int sampling_thread_notify_fd(const struct sampling_thread *sampling)
{
    return sampling->notify_fd;
}

struct sampling_status sampling_thread_poll(struct sampling_thread *sampling)
{
    eventfd_t count;
    eventfd_read(sampling->notify_fd, &count);
    pthread_mutex_lock(&sampling->lock);
    struct sampling_status status = {.finished = sampling->finished, .failed = sampling->failed};
    if (sampling->warnings_taken < sampling->warnings.count)
        status.warning = sampling->warnings.items[sampling->warnings_taken++];
    pthread_mutex_unlock(&sampling->lock);
    return status;
}

struct ui_snapshot *sampling_thread_take_snapshot(struct sampling_thread *sampling)
{
    pthread_mutex_lock(&sampling->lock);
    struct ui_snapshot *snapshot = sampling->snapshot;
    sampling->snapshot = NULL;
    pthread_mutex_unlock(&sampling->lock);
    return snapshot;
}

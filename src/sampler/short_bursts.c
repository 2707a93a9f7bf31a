/* Keeps the samples of a thread that often sleeps and wakes free of bias.
 *
 * A safe stop takes 0.1 ms or more. So a running thread is sampled that much later than a sleeping
 * one, and no stop ever meets the start of a burst of work. If bursts last a millisecond, that
 * moves a tenth of their time to the wrong lines. So once a thread has fallen asleep before its
 * stop, a tick that finds it asleep looks again when a stop would have come. If it has woken by
 * then, its Python frames are read as it runs. All its samples are then equally late. */
#include <string.h>

#include "exec_image.h"

/* For how long after a missed burst the thread counts as bursty. */
#define MISS_MEMORY (10 * SECOND)
#define USUAL_STOP_DELAY (200 * MICROSECOND)
#define MAX_STOP_DELAY (500 * MICROSECOND)
/* The mean delay follows each new one by one part in this many. */
#define DELAY_SMOOTHING 16
/* About how long it takes to wake from a short sleep and get to the thread's frames. */
#define LOOK_LATENCY (70 * MICROSECOND)
/* How long one tick may wait, over all processes. */
#define MAX_WAIT MILLISECOND

void short_bursts_prepare(struct exec_image *image, const struct sampler_context *context)
{
    FOR_EACH (thread, &image->threads)
        (*thread)->captured.is_bursty =
            context->options.stop == STOP_SAFE && context->tick.time < (*thread)->bursty_until;
}

static void learn_from(struct exec_image *image, struct sampled_thread *thread, int64_t start,
                       struct sampler_context *context)
{
    const struct thread_capture *captured = &thread->captured;
    if (thread_capture_missed_burst(captured)) {
        thread->bursty_until = context->bursty_until = context->tick.time + MISS_MEMORY;
    } else if (captured->is_bursty && captured->was_running &&
               captured->read_method == READ_STOPPED) {
        int64_t delay = min_i64(captured->stopped_at - start, MAX_STOP_DELAY);
        image->stop_delay += (delay - image->stop_delay) / DELAY_SMOOTHING;
    }
}

static bool needs_second_look(const struct sampled_thread *thread)
{
    const struct thread_capture *captured = &thread->captured;
    return captured->is_bursty && !captured->lwp.gone && captured->read_method == READ_ASLEEP &&
           !(thread->due && captured->was_running) && thread_capture_is_complete(captured);
}

/* Makes the thread due again if it runs now, and returns whether it does. */
static bool has_woken(struct sampled_thread *thread, struct target *target)
{
    struct lwp now = thread->captured.lwp;
    if (lwp_still_sleeps(target, &now, &thread->schedstat_fd) || now.gone)
        return false;
    lwp_read_sleep(target, &now);
    if (!lwp_is_running(&now))
        return false;
    thread->read_asleep = thread->cpu_time_current = false;
    thread->captured = (struct thread_capture){
        .lwp = {.tid = now.tid, .thread_pointer = now.thread_pointer, .state = 'R'}};
    memcpy(thread->captured.lwp.name, thread->kernel_name, sizeof(thread->kernel_name));
    return true;
}

/* The threads that have been copied already stay as they are. */
static struct error *capture_woken(struct capture *capture, struct tracer *tracer)
{
    FOR_EACH (captured, &capture->threads)
        (*captured)->released |= (*captured)->stage == CAPTURE_COPIED;
    int64_t pause = capture->pause;
    enum stop_mode stop = capture->options.stop;
    capture->options.stop = STOP_NONE;
    struct error *error = capture_run(tracer, capture);
    capture->options.stop = stop;
    capture->pause = pause;
    return error;
}

struct error *short_bursts_look_again(struct exec_image *image, struct capture *capture,
                                      struct tracer *tracer, int64_t start,
                                      struct sampler_context *context)
{
    bool any_asleep = false, any_woken = false;
    image->stop_delay = image->stop_delay ?: USUAL_STOP_DELAY;
    FOR_EACH (thread, &image->threads) {
        if ((*thread)->due)
            learn_from(image, *thread, start, context);
        any_asleep |= needs_second_look(*thread);
    }
    if (!any_asleep || capture->tracer_must_exit)
        return NULL;
    int64_t wait = start + image->stop_delay - LOOK_LATENCY - clock_now();
    if (wait > 0 && context->burst_wait < MAX_WAIT) {
        context->burst_wait += wait;
        clock_sleep(wait);
    }
    FOR_EACH (item, &image->threads) {
        struct sampled_thread *thread = *item;
        if (!needs_second_look(thread) || !has_woken(thread, image->inferior.target))
            continue;
        if (!thread->due)
            *LIST_PUSH(capture->arena, &capture->threads) = &thread->captured;
        thread->due = any_woken = true;
    }
    return any_woken ? capture_woken(capture, tracer) : NULL;
}

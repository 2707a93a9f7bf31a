/* Runs the ticks over all sampled processes. See sampler.h.
 *
 * One tracer runs many ticks, because starting a tracer costs as much as a tick does. If a tracer
 * has to exit in the middle of a tick, the next tracer continues that tick. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "live_waits.h"
#include "lwpstack/base_ancestor.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/procfs.h"
#include "priority.h"
#include "sampled_process.h"
#include "tick_clock.h"

#define NO_TIMEOUT 0
/* Reading waits takes at most one part in this many of the elapsed time. */
#define WAITS_COST_FACTOR 30
/* A cancelled tick is worth a warning if it had run for this long. */
#define STUCK_TICK_TIME SECOND
/* Up to this much of the time of reads between ticks counts for the samples before them. */
#define MAX_BRIDGED_READS (50 * MILLISECOND)
#define TRACER_RETRY_DELAY (100 * MILLISECOND)

struct sampler {
    struct sampler_context context;
    bool subprocesses;
    struct descendant_scanner descendants;
    LIST(struct sampled_process *) processes;
    struct tick_clock tick_clock;
    struct priority priority;
    int64_t start;
    size_t warnings_returned;
    struct resource_usage usage;
    struct snapshot waits_snapshot;
    int64_t waits_due; /* the earliest time for the next wait scan */

    /* The state of sampler_run, which is kept here so that it outlives each tracer. */
    int64_t until;
    tick_handler *handler;
    void *handler_context;
    bool tracer_started, in_tick;
    size_t current; /* the index of the process that the tick has reached */
    bool capturing; /* that process's capture has begun, and it is yet to be symbolized */
    bool cancelled; /* a tracer was cancelled, so the processes may only be freed */
};

struct sampler *sampler_new(const struct job_options *job_options, struct stack_table *stacks)
{
    struct sampler *sampler = must_calloc(sizeof(*sampler));
    struct sampler_context *context = &sampler->context;
    *context = (struct sampler_context){
        .options = job_options->capture, .stacks = stacks, .module_cache = module_cache_new()};
    context->host = proc_hostname(&context->arena);
    sampler->subprocesses = job_options->subprocesses;
    sampler->descendants.self = getpid();
    int64_t seed = clock_now();
    sampler->tick_clock = (struct tick_clock){
        .interval = job_options->interval,
        .jitter = job_options->jitter,
        .seed = {(unsigned short)(seed >> 32), (unsigned short)(seed >> 16), (unsigned short)seed},
    };
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    FOR_EACH (sampled, &sampler->processes)
        sampled_process_free(*sampled);
    snapshot_clear(&sampler->waits_snapshot);
    descendants_clear(&sampler->descendants);
    module_cache_free(sampler->context.module_cache);
    arena_clear(&sampler->context.arena);
    free(sampler);
}

struct error *sampler_add(struct sampler *sampler, pid_t pid)
{
    struct proc_info process = {.pid = proc_tgid(pid)};
    FOR_EACH (sampled, &sampler->processes) {
        if (sampled_process_pid(*sampled) == process.pid)
            return NULL;
    }
    proc_read_info(process.pid, &process);
    struct sampled_process *sampled = sampled_process_new(&sampler->context, &process);
    struct error *error = sampled_process_open(sampled);
    /* The process is in the middle of an exec, so a tick will open it later. */
    if (error && error->kind == ERROR_CHANGED) {
        error_free(error);
        error = NULL;
    }
    if (error)
        sampled_process_free(sampled);
    else
        *LIST_PUSH(&sampler->context.arena, &sampler->processes) = sampled;
    return error;
}

struct recording_header sampler_start(struct sampler *sampler)
{
    sampler->start = clock_now();
    return (struct recording_header){.host = sampler->context.host,
                                     .start = clock_wall(),
                                     .utc_offset = clock_utc_offset(),
                                     .interval = sampler->tick_clock.interval};
}

void sampler_set_interval(struct sampler *sampler, int64_t interval)
{
    tick_clock_set_interval(&sampler->tick_clock, interval, sampler_now(sampler));
}

int64_t sampler_now(const struct sampler *sampler)
{
    return clock_now() - sampler->start;
}

int64_t sampler_next_tick(const struct sampler *sampler)
{
    return sampler->tick_clock.due;
}

static proc_info_list find_new_children(struct sampler *sampler, struct arena *arena)
{
    id_list pids = {0};
    FOR_EACH (sampled, &sampler->processes)
        *LIST_PUSH(arena, &pids) = sampled_process_pid(*sampled);
    return descendants_find_new(&sampler->descendants, &pids, arena);
}

bool sampler_misses_children(struct sampler *sampler)
{
    SCOPED_ARENA(scratch);
    return !sampler->subprocesses && !sampler->cancelled &&
           find_new_children(sampler, &scratch).count;
}

static void add_new_children(struct sampler *sampler)
{
    SCOPED_ARENA(scratch);
    proc_info_list new_children = find_new_children(sampler, &scratch);
    FOR_EACH (process, &new_children) {
        /* If sampling is already under way, the child is new and all its CPU time counts. */
        if (sampler->context.last_track_id)
            process->cpu_time = process->children_time = 0;
        *LIST_PUSH(&sampler->context.arena, &sampler->processes) =
            sampled_process_new(&sampler->context, process);
    }
}

static struct tick stamp_tick(const struct tick_clock *tick_clock, int64_t now, struct tick tick)
{
    tick.slot = tick_clock->slot;
    tick.time = now;
    tick.late = tick_clock->late;
    tick.lost = tick_clock->lost;
    return tick;
}

static void begin_tick(struct sampler *sampler)
{
    int64_t now = sampler_now(sampler);
    tick_clock_begin(&sampler->tick_clock, now);
    sampler->context.tick = stamp_tick(&sampler->tick_clock, now, sampler->context.tick);
    sampler->context.interval = sampler->tick_clock.interval;
    sampler->context.setup_time = 0;
    sampler->context.pause = 0;
    sampler->context.burst_wait = 0;
    sampler->context.saw_exec = false;
    sampler->in_tick = true;
    sampler->current = 0;
    if (sampler->subprocesses)
        add_new_children(sampler);
}

static void end_tick(struct sampler *sampler)
{
    struct sampler_context *context = &sampler->context;
    sampler->handler(sampler->handler_context, &context->tick);
    tick_clear(&context->tick);
    sampler->usage.paused += context->pause;
    FOR_EACH (sampled, &sampler->processes) {
        if (!sampled_process_is_done(*sampled))
            continue;
        FOR_EACH (other, &sampler->processes)
            sampled_process_credit_child_cpu(*sampled, *other);
    }
    size_t kept = 0;
    FOR_EACH (sampled, &sampler->processes) {
        sampled_process_end_tick(*sampled);
        if (!sampled_process_is_done(*sampled)) {
            sampler->processes.items[kept++] = *sampled;
            continue;
        }
        descendants_forget(&sampler->descendants, sampled_process_pid(*sampled));
        sampled_process_free(*sampled);
    }
    sampler->processes.count = kept;
    sampler->in_tick = false;
    if (context->saw_exec && tick_clock_repeat(&sampler->tick_clock, sampler_now(sampler)))
        return;
    /* The cost is the delay that the target caused. It leaves out one-off setup, and is capped at
     * the timeout in case lwpstack was suspended during the tick. */
    int64_t cost = sampler_now(sampler) - context->tick.time - context->setup_time;
    tick_clock_end(&sampler->tick_clock,
                   (int64_t)min_u64((uint64_t)cost, (uint64_t)context->options.timeout));
}

static void finish_process(struct sampler *sampler, struct error *error)
{
    sampler->capturing = false;
    struct sampled_process *sampled = sampler->processes.items[sampler->current];
    sampler->current++;
    sampled_process_symbolize(sampled, error);
}

static bool is_tick_due(const struct sampler *sampler)
{
    return sampler->processes.count && sampler->tick_clock.due < sampler->until;
}

/* The tracer's work. It returns in the middle of a tick if the tracer must exit. */
static struct error *take_ticks(struct tracer *tracer, void *context)
{
    struct sampler *sampler = context;
    /* The default timer slack lets the kernel wake the tracer together with the target's own
     * timers, which would bias the samples. */
    prctl(PR_SET_TIMERSLACK, 1);
    sampler->tracer_started = true;
    /* The previous tracer had to exit to release the threads that it had captured. */
    if (sampler->capturing)
        finish_process(sampler, NULL);
    do {
        if (!sampler->in_tick) {
            int64_t delay = sampler->tick_clock.due - sampler_now(sampler);
            if (delay > 0)
                clock_sleep(delay);
            begin_tick(sampler);
        }
        while (sampler->current < sampler->processes.count) {
            sampler->capturing = true;
            if (!sampled_process_capture(sampler->processes.items[sampler->current], tracer))
                return NULL;
            /* No thread is held now, so the timeout is not needed. It could also expire wrongly,
             * since a job that includes lwpstack can be frozen for any length of time. */
            tracer_set_timeout(tracer, NO_TIMEOUT);
            finish_process(sampler, NULL);
        }
        end_tick(sampler);
    } while (is_tick_due(sampler) && sampler_now(sampler) < sampler->until &&
             !sampler->context.has_new_own_code);
    return NULL;
}

static void end_after_cancel(struct sampler *sampler)
{
    SCOPED_ARENA(scratch);
    int64_t age = sampler_now(sampler) - sampler->context.tick.time;
    sampler->cancelled = true;
    if (sampler->in_tick && age > STUCK_TICK_TIME)
        sampler_context_warn(&sampler->context,
                             arena_printf(&scratch,
                                          "the last sample was given up after %s; the job's memory "
                                          "or one of its files may not be answering",
                                          clock_format_duration(&scratch, age)));
}

static exec_image_list list_images(const struct sampler *sampler, struct arena *arena)
{
    exec_image_list images = {0};
    FOR_EACH (sampled, &sampler->processes) {
        struct exec_image *image = sampled_process_image(*sampled);
        if (image)
            *LIST_PUSH(arena, &images) = image;
    }
    return images;
}

/* These reads need tracers of their own, so that one which hangs costs no sample. */
static void read_between_ticks(struct sampler *sampler)
{
    SCOPED_ARENA(scratch);
    exec_image_list images = list_images(sampler, &scratch);
    int64_t start = clock_now();
    FOR_EACH (image, &images) {
        sampled_sources_read(*image, &sampler->context);
        program_facts_update_quota(*image, &sampler->context);
    }
    sampler->context.has_new_own_code = false;
    program_facts_update_roles(&images, &sampler->context);
    sampler->tick_clock.last_cost += min_i64(clock_now() - start, MAX_BRIDGED_READS);
}

struct error *sampler_run(struct sampler *sampler, int64_t until, tick_handler *handler,
                          void *context)
{
    sampler->until = until;
    sampler->handler = handler;
    sampler->handler_context = context;
    if (sampler->cancelled || (!sampler->in_tick && !is_tick_due(sampler)))
        return NULL;
    priority_update(&sampler->priority, sampler_now(sampler) < sampler->context.bursty_until);
    do {
        pid_t pid = sampled_process_pid(sampler->processes.items[0]);
        sampler->tracer_started = false;
        struct error *error = tracer_run(pid, NO_TIMEOUT, take_ticks, sampler);
        if (error && watchdog_is_cancelled()) {
            error_free(error);
            end_after_cancel(sampler);
            return NULL;
        }
        /* The tracer could not start. The machine may be short of memory or PIDs only briefly. */
        if (error && !sampler->tracer_started) {
            sampler_context_warn(&sampler->context, error->text);
            error_free(error);
            clock_sleep(TRACER_RETRY_DELAY);
            return NULL;
        }
        if (error && !sampler->capturing)
            return error;
        int64_t tick_start = clock_now() - (sampler_now(sampler) - sampler->context.tick.time);
        if (error && error->kind == ERROR_TIMEOUT && ancestor_was_suspended_since(tick_start)) {
            /* The target is not at fault, so it is opened again at once and with no warning. */
            error->kind = ERROR_CHANGED;
        } else if (error && error->kind == ERROR_TIMEOUT) {
            error_free(error);
            error =
                error_new(ERROR_TIMEOUT,
                          "the memory of process %d did not answer, so some samples are missing",
                          sampled_process_pid(sampler->processes.items[sampler->current]));
        }
        if (error)
            finish_process(sampler, error);
    } while (sampler->in_tick);
    read_between_ticks(sampler);
    return NULL;
}

struct tick sampler_stop(struct sampler *sampler)
{
    struct tick_clock tick_clock = sampler->tick_clock;
    int64_t now = sampler_now(sampler);
    tick_clock_begin(&tick_clock, now);
    priority_restore(&sampler->priority);
    struct tick last = {0};
    if (!sampler->cancelled && !sampler->in_tick) {
        FOR_EACH (sampled, &sampler->processes)
            sampled_process_report_last_usage(*sampled);
        last = sampler->context.tick;
    }
    last.last = true;
    return stamp_tick(&tick_clock, now, last);
}

void sampler_keep_source_text(struct sampler *sampler)
{
    sampler->context.keeps_source_text = true;
}

source_file_list sampler_sources(const struct sampler *sampler)
{
    return sampler->context.sources;
}

bool sampler_has_work(struct sampler *sampler)
{
    FOR_EACH (sampled, &sampler->processes) {
        if (!sampler->cancelled && sampled_process_is_alive(*sampled))
            return true;
    }
    return false;
}

bool sampler_is_refused(const struct sampler *sampler)
{
    bool refused = !sampler->context.last_track_id && sampler->processes.count;
    FOR_EACH (sampled, &sampler->processes)
        refused = refused && sampled_process_was_refused(*sampled);
    return refused;
}

track_list sampler_tracks(const struct sampler *sampler, struct arena *arena)
{
    track_list tracks = {0};
    if (sampler->cancelled)
        return tracks;
    FOR_EACH (sampled, &sampler->processes)
        sampled_process_list_tracks(*sampled, &tracks, arena);
    return tracks;
}

struct resource_usage sampler_measure(struct sampler *sampler)
{
    sampler->usage.resident = 0;
    FOR_EACH (sampled, &sampler->processes)
        sampled_process_measure(*sampled, sampler->subprocesses, &sampler->usage);
    return sampler->usage;
}

const struct snapshot *sampler_read_waits(struct sampler *sampler)
{
    struct sampler_context *context = &sampler->context;
    int64_t start = sampler_now(sampler);
    if (start < sampler->waits_due)
        return &sampler->waits_snapshot;
    snapshot_clear(&sampler->waits_snapshot);
    exec_image_list images = list_images(sampler, &sampler->waits_snapshot.arena);
    live_waits_read(&images, context, &sampler->waits_snapshot);
    context->tracks_progress = true;
    sampler->waits_due = start + (sampler_now(sampler) - start) * WAITS_COST_FACTOR;
    return &sampler->waits_snapshot;
}

void sampler_copy_stacks(void *context, struct stack_copier *copier)
{
    struct sampler *sampler = context;
    FOR_EACH (sampled, &sampler->processes)
        sampled_process_copy_stacks(*sampled, copier);
}

const char *sampler_next_warning(struct sampler *sampler)
{
    if (sampler->warnings_returned == sampler->context.warnings.count)
        return harm_log_next_warning();
    return sampler->context.warnings.items[sampler->warnings_returned++];
}

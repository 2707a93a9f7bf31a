/* Ticks over several processes. One tracer takes many ticks, as starting one costs as much as a
 * tick does. If it has to exit in the middle of one, the next carries on from there. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "live_waits.h"
#include "lwpstack/diagnose.h"
#include "lwpstack/procfs.h"
#include "sampled_process.h"
#include "tick_clock.h"

#define NO_LIMIT 0
/* Inspections take at most this share of the time. */
#define INSPECTION_SHARE 30
#define PAUSE_AFTER_FAILURE (100 * MILLISECOND)

struct sampler {
    struct journal journal;
    bool subprocesses;
    struct family family;
    LIST(struct follower *) followers;
    struct metronome metronome;
    int64_t start;
    size_t warnings_given;
    struct usage usage;
    struct snapshot inspected;
    int64_t inspection_due;

    int64_t until;
    tick_handler *handler;
    void *context;
    bool tracer_started, in_tick;
    size_t next;    /* the follower whose turn it is */
    bool capturing; /* it has begun its first step, and not its second */
};

struct sampler *sampler_new(const struct sampler_plan *plan, struct stack_table *stacks)
{
    struct sampler *sampler = must_calloc(sizeof(*sampler));
    struct journal *journal = &sampler->journal;
    *journal =
        (struct journal){.options = plan->options, .stacks = stacks, .pool = source_pool_new()};
    journal->host = census_host(&journal->arena);
    sampler->subprocesses = plan->subprocesses;
    sampler->family.self = getpid();
    int64_t seed = clock_now();
    sampler->metronome = (struct metronome){
        .interval = plan->interval,
        .jitter = plan->jitter,
        .seed = {(unsigned short)(seed >> 32), (unsigned short)(seed >> 16), (unsigned short)seed},
    };
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    FOR_EACH (follower, &sampler->followers)
        follower_free(*follower);
    snapshot_clear(&sampler->inspected);
    family_clear(&sampler->family);
    source_pool_free(sampler->journal.pool);
    arena_clear(&sampler->journal.arena);
    free(sampler);
}

struct error *sampler_add(struct sampler *sampler, pid_t pid)
{
    struct census_entry process = {.pid = target_process_of(pid)};
    FOR_EACH (follower, &sampler->followers) {
        if (follower_pid(*follower) == process.pid)
            return NULL;
    }
    census_look_up(process.pid, &process);
    struct follower *follower = follower_new(&sampler->journal, &process);
    struct error *error = follower_open(follower);
    /* In the middle of an exec; a tick will open it. */
    if (error && error->kind == ERROR_CHANGED) {
        error_free(error);
        error = NULL;
    }
    if (error)
        follower_free(follower);
    else
        *LIST_PUSH(&sampler->journal.arena, &sampler->followers) = follower;
    return error;
}

struct timeline sampler_start(struct sampler *sampler)
{
    sampler->start = clock_now();
    return (struct timeline){sampler->journal.host, clock_wall(), clock_utc_offset(),
                             sampler->metronome.interval};
}

void sampler_set_interval(struct sampler *sampler, int64_t interval)
{
    metronome_set_interval(&sampler->metronome, interval, sampler_now(sampler));
}

int64_t sampler_now(const struct sampler *sampler)
{
    return clock_now() - sampler->start;
}

int64_t sampler_next_tick(const struct sampler *sampler)
{
    return sampler->metronome.due;
}

static census_entries find_newcomers(struct sampler *sampler, struct arena *arena)
{
    tid_list members = {0};
    FOR_EACH (follower, &sampler->followers)
        *LIST_PUSH(arena, &members) = follower_pid(*follower);
    return family_find_newcomers(&sampler->family, &members, arena);
}

bool sampler_misses_children(struct sampler *sampler)
{
    SCOPED_ARENA(scratch);
    return !sampler->subprocesses && find_newcomers(sampler, &scratch).count;
}

static void adopt_newcomers(struct sampler *sampler)
{
    SCOPED_ARENA(scratch);
    census_entries newcomers = find_newcomers(sampler, &scratch);
    FOR_EACH (process, &newcomers) {
        /* All the CPU time of one that was born since the start counts. */
        if (sampler->journal.tracks)
            process->cpu_time = process->children_time = 0;
        *LIST_PUSH(&sampler->journal.arena, &sampler->followers) =
            follower_new(&sampler->journal, process);
    }
}

static struct tick tick_now(const struct metronome *metronome, int64_t now, struct tick tick)
{
    tick.slot = metronome->slot;
    tick.time = now;
    tick.late = metronome->late;
    tick.lost = metronome->lost;
    return tick;
}

static void begin_tick(struct sampler *sampler)
{
    int64_t now = sampler_now(sampler);
    metronome_begin(&sampler->metronome, now);
    sampler->journal.tick = tick_now(&sampler->metronome, now, sampler->journal.tick);
    sampler->journal.setup_time = 0;
    sampler->journal.pause = 0;
    sampler->journal.met_exec = false;
    sampler->in_tick = true;
    sampler->next = 0;
    if (sampler->subprocesses)
        adopt_newcomers(sampler);
}

static void end_tick(struct sampler *sampler)
{
    struct journal *journal = &sampler->journal;
    sampler->handler(sampler->context, &journal->tick);
    tick_clear(&journal->tick);
    sampler->usage.paused += journal->pause;
    FOR_EACH (follower, &sampler->followers) {
        for (size_t i = 0; follower_is_done(*follower) && i < sampler->followers.count; i++)
            follower_bequeath(*follower, sampler->followers.items[i]);
    }
    size_t kept = 0;
    FOR_EACH (follower, &sampler->followers) {
        follower_tidy(*follower);
        if (!follower_is_done(*follower)) {
            sampler->followers.items[kept++] = *follower;
            continue;
        }
        family_forget(&sampler->family, follower_pid(*follower));
        follower_free(*follower);
    }
    sampler->followers.count = kept;
    sampler->in_tick = false;
    if (journal->met_exec && metronome_repeat(&sampler->metronome, sampler_now(sampler)))
        return;
    /* If the tick itself was suspended, that is not the target's doing either. */
    int64_t cost = sampler_now(sampler) - journal->tick.time - journal->setup_time;
    metronome_end(&sampler->metronome,
                  (int64_t)min_u64((uint64_t)cost, (uint64_t)journal->options.timeout));
}

static void digest(struct sampler *sampler, struct error *error)
{
    sampler->capturing = false;
    follower_digest(sampler->followers.items[sampler->next++], error);
}

static bool is_tick_due(const struct sampler *sampler)
{
    return sampler->followers.count && sampler->metronome.due < sampler->until;
}

static struct error *take_ticks(struct tracer *tracer, void *context)
{
    struct sampler *sampler = context;
    /* The default lets the kernel wake us together with the target's own timers. */
    prctl(PR_SET_TIMERSLACK, 1);
    sampler->tracer_started = true;
    do {
        if (!sampler->in_tick) {
            int64_t wait = sampler->metronome.due - sampler_now(sampler);
            if (wait > 0)
                clock_sleep(wait);
            begin_tick(sampler);
        }
        while (sampler->next < sampler->followers.count) {
            sampler->capturing = true;
            if (!follower_capture(sampler->followers.items[sampler->next], tracer))
                return NULL;
            /* Nothing is held now, and a job can be frozen, with us in it, for any time. */
            tracer_set_limit(tracer, NO_LIMIT);
            digest(sampler, NULL);
        }
        end_tick(sampler);
    } while (is_tick_due(sampler) && sampler_now(sampler) < sampler->until);
    return NULL;
}

struct error *sampler_run(struct sampler *sampler, int64_t until, tick_handler *handler,
                          void *context)
{
    sampler->until = until;
    sampler->handler = handler;
    sampler->context = context;
    for (bool due = sampler->in_tick || is_tick_due(sampler); due; due = sampler->in_tick) {
        pid_t pid = follower_pid(sampler->followers.items[0]);
        sampler->tracer_started = false;
        struct error *error = tracer_run(pid, NO_LIMIT, take_ticks, sampler);
        /* The machine may be out of memory or of PIDs just for now. */
        if (error && !sampler->tracer_started) {
            journal_warn(&sampler->journal, error->text);
            error_free(error);
            clock_sleep(PAUSE_AFTER_FAILURE);
            return NULL;
        }
        if (error && !sampler->capturing)
            return error;
        if (error && error->kind == ERROR_TIMEOUT) {
            error_free(error);
            error =
                error_new(ERROR_TIMEOUT,
                          "the memory of process %d did not answer, so some samples are missing",
                          follower_pid(sampler->followers.items[sampler->next]));
        }
        if (sampler->capturing)
            digest(sampler, error);
    }
    return NULL;
}

struct tick sampler_stop(const struct sampler *sampler)
{
    struct metronome metronome = sampler->metronome;
    int64_t now = sampler_now(sampler);
    metronome_begin(&metronome, now);
    return tick_now(&metronome, now, (struct tick){.last = true});
}

bool sampler_has_work(struct sampler *sampler)
{
    FOR_EACH (follower, &sampler->followers) {
        if (follower_is_alive(*follower))
            return true;
    }
    return false;
}

track_list sampler_tracks(const struct sampler *sampler, struct arena *arena)
{
    track_list tracks = {0};
    FOR_EACH (follower, &sampler->followers)
        follower_list_tracks(*follower, &tracks, arena);
    return tracks;
}

struct usage sampler_measure(struct sampler *sampler)
{
    sampler->usage.resident = 0;
    FOR_EACH (follower, &sampler->followers)
        follower_measure(*follower, sampler->subprocesses, &sampler->usage);
    return sampler->usage;
}

const finding_list *sampler_inspect(struct sampler *sampler)
{
    struct journal *journal = &sampler->journal;
    int64_t start = sampler_now(sampler);
    if (start < sampler->inspection_due)
        return &sampler->inspected.findings;
    snapshot_clear(&sampler->inspected);
    struct error *error = NULL;
    struct inspector inspector = {&sampler->inspected, {atlas_new(), atlas_new()}};
    FOR_EACH (follower, &sampler->followers)
        error = follower_inspect(*follower, error ? NULL : &inspector) ?: error;
    atlas_free(inspector.atlases[0]);
    atlas_free(inspector.atlases[1]);
    diagnose(&sampler->inspected);
    journal->inspecting = true;
    sampler->inspection_due = start + (sampler_now(sampler) - start) * INSPECTION_SHARE;
    if (error)
        journal_warn(journal, arena_printf(&sampler->inspected.arena, "some waits are missing: %s",
                                           error->text));
    error_free(error);
    return &sampler->inspected.findings;
}

void sampler_move_stacks(void *context, struct stack_mover *mover)
{
    struct sampler *sampler = context;
    FOR_EACH (follower, &sampler->followers)
        follower_move_stacks(*follower, mover);
}

const char *sampler_next_warning(struct sampler *sampler)
{
    if (sampler->warnings_given == sampler->journal.warnings.count)
        return NULL;
    return sampler->journal.warnings.items[sampler->warnings_given++];
}

/* Whether a job still gets anywhere. Each look is a dump, whose threads are compared with those of
 * the last. Time counts only while it was watched, and not stopped. */
#include <stdlib.h>

#include "job_dump.h"
#include "lwpstack/diagnose.h"

#define LOOKS_IN_LIMIT 8
#define SHORTEST_INTERVAL (20 * MILLISECOND)
#define LONGEST_INTERVAL MINUTE
/* A helper thread is at work if it uses this share of a core. */
#define WORKING_SHARE 20

struct sighting {
    pid_t tid;
    struct target *target; /* until the next look begins */
    struct observation seen;
    struct progress_state progress; /* with `seen` added, once the two checks have been compared */
    bool leads;                     /* it runs the job's own code */
    bool helps;                     /* it does not, but its work would be the job's */
    remote_addr way_back;           /* where its call returns to the job's code, or 0 */
    int hw_breakpoint;
    int64_t cpu_time; /* at the end of the look; from the start of the next, what was used since */
};

struct look {
    struct job_dump job;
    struct snapshot snapshot;
    LIST(struct sighting) sightings; /* by TID */
};

struct stall_detector {
    const struct job_options *job_options;
    struct job_options quick;
    const target_pid_list *wanted;
    int64_t limit, interval;
    struct look last;
    int64_t looked_at; /* by clock_now; the other times are of watching */
    int64_t now, moved_at;
    bool reported;
    pid_t culprit; /* a thread of the finding that was reported */
    int64_t reported_at;
};

struct stall_detector *stall_detector_new(const struct job_options *job_options,
                                          const target_pid_list *wanted, int64_t limit)
{
    struct stall_detector *stall = must_calloc(sizeof(*stall));
    *stall = (struct stall_detector){
        .job_options = job_options,
        .quick = {{job_options->capture.stop, job_options->capture.timeout, .spare_sleepers = true},
                  .subprocesses = job_options->subprocesses},
        .wanted = wanted,
        .limit = limit,
        .interval = min_i64((int64_t)max_u64((uint64_t)limit / LOOKS_IN_LIMIT, SHORTEST_INTERVAL),
                            LONGEST_INTERVAL),
        .looked_at = clock_now(),
    };
    return stall;
}

static void forget(struct look *look)
{
    FOR_EACH (sighting, &look->sightings)
        fd_close(&sighting->hw_breakpoint);
    job_dump_close(&look->job);
    snapshot_clear(&look->snapshot);
}

void stall_detector_free(struct stall_detector *stall)
{
    if (stall)
        forget(&stall->last);
    free(stall);
}

int64_t stall_detector_next_check(const struct stall_detector *stall)
{
    return stall->looked_at + stall->interval;
}

static int compare_sightings(const void *a, const void *b)
{
    return compare_u64((uint64_t)((const struct sighting *)a)->tid,
                       (uint64_t)((const struct sighting *)b)->tid);
}

static struct sighting *find(const struct look *look, pid_t tid)
{
    struct sighting key = {.tid = tid};
    return look->sightings.count ? bsearch(&key, look->sightings.items, look->sightings.count,
                                           sizeof(key), compare_sightings)
                                 : NULL;
}

static bool is_timed_rest(const struct wait *wait)
{
    return wait && (wait->kind == WAIT_SLEEP ||
                    (wait->kind >= WAIT_PYTHON_LOCK && wait->timeout == TIMEOUT_SET));
}

static struct sighting sight(const struct process *process, const struct thread *thread)
{
    struct sighting sighting = {.tid = thread->tid, .hw_breakpoint = -1};
    struct user_location location = location_of(thread);
    const struct frame *own = location.frame, *innermost = NULL;
    FOR_EACH (frame, &thread->frames)
        innermost = innermost ?: frame->kind == FRAME_PYTHON ? frame : NULL;
    bool in_library = innermost && frame_origin(innermost) == STANDARD_PYTHON;
    sighting.leads = thread->tid == process->pid ||
                     (own && (innermost ? frame_origin(own) != STANDARD_PYTHON
                                        : !process->python_version && !process->has_rank));
    sighting.helps = !sighting.leads && !process->has_rank;
    /* A thread that waits for the GIL, or in a timed wait of the standard library, wakes often. MPI
     * and the other libraries of a rank wait by spinning. */
    bool wakes_often = thread->awaits_gil || (in_library && is_timed_rest(thread->wait));
    bool may_spin = location.collective || (process->has_rank && location.call);
    sighting.seen = (struct observation){.has_location = true,
                                         .location = location,
                                         .has_variables = true,
                                         .wait_uses_cpu = wakes_often || may_spin};
    if (sighting.leads && own && own != thread->frames.items && !in_library && !thread->approximate)
        sighting.way_back = own->address;
    return sighting;
}

static void take_look(const struct stall_detector *stall, struct look *look)
{
    job_dump_take(&look->job, stall->wanted, &stall->quick, &look->snapshot);
    for (size_t i = 0; i < look->snapshot.processes.count; i++) {
        const struct process_dump *dump = look->job.dumps.items[i];
        size_t first = look->sightings.count;
        FOR_EACH (thread, &dump->process.threads) {
            struct sighting *sighting = LIST_PUSH(&look->snapshot.arena, &look->sightings);
            *sighting = sight(&dump->process, thread);
            sighting->target = dump->inferior.target;
            sighting->cpu_time = lwp_cpu_time(sighting->target, thread->tid, -1);
        }
        if (!dump->waits->error)
            error_free(capture_hash_variables(&dump->inferior, &dump->capture.threads, false, 0));
        for (size_t k = 0; k < dump->capture.threads.count; k++)
            look->sightings.items[first + k].seen.variables =
                dump->capture.threads.items[k]->variables;
    }
    LIST_SORT(&look->sightings, compare_sightings);
}

static enum return_breakpoint read_breakpoint(int breakpoint)
{
    if (breakpoint < 0)
        return RETURN_NOT_WATCHED;
    return hw_breakpoint_was_hit(breakpoint) ? RETURN_HIT : RETURN_NOT_HIT;
}

/* A breakpoint counts only once, so one is kept only while the thread stays in the same call. */
static void watch_return(struct sighting *before, struct sighting *now)
{
    if (before && now->progress.movement == MOVEMENT_NONE && now->way_back == before->way_back) {
        now->hw_breakpoint = before->hw_breakpoint;
        before->hw_breakpoint = -1;
    }
    if (now->way_back && now->hw_breakpoint < 0)
        now->hw_breakpoint = hw_breakpoint_open(now->tid, now->way_back);
}

/* Whether the thread has made progress. */
static bool compare(struct stall_detector *stall, struct sighting *now, int64_t elapsed)
{
    struct sighting *before = find(&stall->last, now->tid);
    now->seen.time = stall->now;
    if (before) {
        now->progress = before->progress;
        now->seen.breakpoint = read_breakpoint(before->hw_breakpoint);
        now->seen.used_cpu = before->cpu_time > 0;
    }
    now->progress = progress_after(&now->progress, &now->seen);
    watch_return(before, now);
    if (now->leads)
        return now->progress.movement != MOVEMENT_NONE;
    return now->helps && before && before->cpu_time > elapsed / WORKING_SHARE;
}

static bool is_stopped(const struct snapshot *snapshot)
{
    FOR_EACH (process, &snapshot->processes) {
        const struct thread *first = process->threads.items;
        if (first->state == 'T' || first->state == 't')
            return true;
    }
    return false;
}

/* A finding whose threads have all stood for the limit, or NULL. */
static const struct finding *find_lasting(const struct stall_detector *stall)
{
    FOR_EACH (finding, &stall->last.snapshot.findings) {
        size_t standing = 0, known = 0;
        FOR_EACH (thread, &finding->threads) {
            const struct sighting *sighting = find(&stall->last, thread->tid);
            known += sighting != NULL;
            standing += sighting && stall->now - sighting->progress.moved_at >= stall->limit;
        }
        if (finding->kind != FINDING_BLOCKED_BY_PROCESS && known && standing == known)
            return finding;
    }
    return NULL;
}

static void mark_stalled(const struct stall_detector *stall, const struct finding *finding,
                         struct snapshot *snapshot)
{
    FOR_EACH (process, &snapshot->processes) {
        FOR_EACH (thread, &process->threads) {
            const struct sighting *sighting = find(&stall->last, thread->tid);
            thread->stalled = finding ? 0 : stall->now - stall->moved_at;
            for (size_t i = 0; finding && sighting && i < finding->threads.count; i++) {
                if (finding->threads.items[i].tid == thread->tid)
                    thread->stalled = stall->now - sighting->progress.moved_at;
            }
        }
    }
    diagnose(snapshot);
}

static void warn_of_children(struct snapshot *snapshot)
{
    SCOPED_ARENA(arena);
    proc_info_list all = proc_read_all(&arena);
    FOR_EACH (process, &snapshot->processes) {
        bool has_any = false;
        FOR_EACH (other, &all)
            has_any |= other->ppid == process->pid;
        if (has_any)
            *LIST_PUSH(&snapshot->arena, &process->warnings) = arena_printf(
                &snapshot->arena,
                "process %d may only be waiting for its children, whose progress counts with -s",
                process->pid);
    }
}

static void look_again(struct stall_detector *stall)
{
    struct look look = {0};
    int64_t start = clock_now();
    /* lwpstack may have been suspended, and the job with it. */
    int64_t elapsed = min_i64(start - stall->looked_at, 2 * stall->interval);
    FOR_EACH (sighting, &stall->last.sightings)
        sighting->cpu_time = lwp_cpu_time(sighting->target, sighting->tid, -1) - sighting->cpu_time;
    job_dump_close(&stall->last.job);
    take_look(stall, &look);
    stall->looked_at = clock_now();
    if (!is_stopped(&look.snapshot) && look.sightings.count)
        stall->now += elapsed + min_i64(stall->looked_at - start, stall->interval);
    FOR_EACH (sighting, &look.sightings) {
        if (compare(stall, sighting, elapsed))
            stall->moved_at = stall->now;
    }
    forget(&stall->last);
    stall->last = look;
}

bool stall_detector_check(struct stall_detector *stall, struct snapshot *snapshot)
{
    look_again(stall);
    const struct sighting *culprit = find(&stall->last, stall->culprit);
    if (stall->moved_at > stall->reported_at &&
        (!culprit || culprit->progress.moved_at > stall->reported_at))
        stall->reported = false;
    const struct finding *finding = find_lasting(stall);
    bool all_threads = stall->now - stall->moved_at >= stall->limit;
    if (stall->reported || (!finding && !all_threads))
        return false;
    stall->reported = true;
    stall->reported_at = stall->now;
    stall->culprit = 0;
    for (size_t i = 0; finding && i < finding->threads.count; i++)
        stall->culprit = find(&stall->last, finding->threads.items[i].tid)
                             ? finding->threads.items[i].tid
                             : stall->culprit;
    dump_job(stall->wanted, stall->job_options, snapshot);
    mark_stalled(stall, all_threads ? NULL : finding, snapshot);
    if (!stall->job_options->subprocesses)
        warn_of_children(snapshot);
    /* The dump has woken the sleepers. */
    FOR_EACH (sighting, &stall->last.sightings)
        sighting->cpu_time = lwp_cpu_time(sighting->target, sighting->tid, -1);
    stall->looked_at = clock_now();
    return true;
}

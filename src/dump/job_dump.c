/* A dump of a whole job. Each process is stopped once, and alone. The looks that a finding needs
 * come when all have been read. */
#include "job_dump.h"

#include <unistd.h>

#include "lwpstack/diagnose.h"
#include "lwpstack/procfs.h"

/* Between two looks. A healthy job seldom keeps a thread waiting for a lock this long. */
#define PAUSE (100 * MILLISECOND)
#define PATIENCE (250 * MILLISECOND)
#define LOOKS_FOR_ODD_ONE 5
#define MAX_NEIGHBOURS 64

static struct process *kept_process(const struct job *job, size_t index)
{
    const struct snapshot *snapshot = job->snapshot;
    return index < snapshot->processes.count
               ? &snapshot->processes.items[index]
               : &snapshot->neighbours.items[index - snapshot->processes.count];
}

static void renew_atlas(struct job *job)
{
    atlas_free(job->atlas);
    job->atlas = atlas_new();
}

/* Its stacks stand, and so does all that earlier looks found. */
static void give_up_looks(struct job *job, size_t index, struct error *error)
{
    if (!error)
        return;
    struct process *process = kept_process(job, index);
    job->dumps.items[index]->spoiled = true;
    *LIST_PUSH(&job->snapshot->arena, &process->warnings) = arena_printf(
        &job->snapshot->arena, "a later look failed, so a finding may be missing: %s", error->text);
    error_free(error);
    renew_atlas(job);
}

static struct error *look_first(struct tracer *tracer, void *scene)
{
    (void)tracer;
    waits_look(scene);
    return NULL;
}

static struct error *look_second(struct tracer *tracer, void *scene)
{
    (void)tracer;
    waits_confirm(scene);
    return NULL;
}

static void look_at_waits(struct job *job, size_t index, tracer_work *look)
{
    struct dump *dump = job->dumps.items[index];
    struct snapshot *snapshot = job->snapshot;
    dump->scene.atlas = job->atlas;
    if (!dump->spoiled)
        give_up_looks(job, index,
                      tracer_run(dump->subject.pid, job->plan->options.timeout + HOLD_ALLOWANCE,
                                 look, &dump->scene));
    for (size_t i = 0; !dump->spoiled && i < dump->scene.waiters.count; i++) {
        const struct waiter *waiter = &dump->scene.waiters.items[i];
        struct thread *thread = &dump->process.threads.items[i];
        thread->wait = wait_copy(waiter->wait, &snapshot->pool, &snapshot->arena);
        thread->awaits_gil = waiter->wants_gil;
    }
}

/* From here on, the dump's threads are the snapshot's. */
static void admit(struct job *job, struct dump *dump, process_list *list)
{
    struct process kept = snapshot_keep_process(job->snapshot, &dump->process);
    *LIST_PUSH(&job->snapshot->arena, list) = dump->process = kept;
    *LIST_PUSH(&job->arena, &job->dumps) = dump;
    dump->scene = (struct wait_scene){
        dump->subject.target, dump->subject.modules, dump->subject.python, kept.host, PATIENCE,
        .arena = &dump->arena};
    for (size_t i = 0; i < kept.threads.count; i++) {
        const struct take *take = dump->capture.takes.items[i];
        *LIST_PUSH(&dump->arena, &dump->scene.waiters) =
            (struct waiter){.thread = &kept.threads.items[i],
                            .lwp = take->lwp,
                            .in_call = take_is_in_call(take),
                            .sleep_length = take->sleep_length};
    }
    look_at_waits(job, job->dumps.count - 1, look_first);
}

static void add_process(struct job *job, pid_t pid, bool may_vanish)
{
    struct snapshot *snapshot = job->snapshot;
    if (ids_have(&job->tried, pid))
        return;
    *LIST_PUSH(&job->arena, &job->tried) = pid;
    struct dump *dump;
    struct error *error = dump_take(pid, &job->plan->options, job->pool, &dump);
    if (!error) {
        admit(job, dump, &snapshot->processes);
        return;
    }
    if (may_vanish && error->kind == ERROR_NO_PROCESS)
        error_free(error);
    else
        snapshot_add_failure(snapshot, dump->process.host, pid, error);
    dump_close(dump);
}

static void add_descendants(struct job *job)
{
    struct family family = {.self = getpid()};
    census_entries descendants = family_find_newcomers(&family, &job->tried, &job->arena);
    family_clear(&family);
    FOR_EACH (process, &descendants)
        add_process(job, process->pid, true);
}

/* Nobody asked for it, so it is not stopped. */
static void add_neighbour(struct job *job, pid_t pid)
{
    struct sampler_options options = {.stop = STOP_NONE, .timeout = job->plan->options.timeout};
    struct dump *dump;
    struct error *error = dump_take(pid, &options, job->pool, &dump);
    if (error)
        dump_close(dump);
    else
        admit(job, dump, &job->snapshot->neighbours);
    error_free(error);
}

struct inspection {
    const struct job *job;
    const struct wait *wait;
    bool stuck;
};

static struct error *inspect_owners(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct inspection *inspection = context;
    inspection->stuck = true;
    FOR_EACH (owner, &inspection->wait->owners)
        inspection->stuck = inspection->stuck && (ids_have(&inspection->job->tried, owner->pid) ||
                                                  waits_may_be_stuck(owner->pid));
    return NULL;
}

/* A cycle can go through processes that were not named. */
static void follow_wait(struct job *job, const struct wait *wait)
{
    struct inspection inspection = {job, wait, false};
    size_t strangers = 0;
    FOR_EACH (owner, &wait->owners)
        strangers += !ids_have(&job->tried, owner->pid);
    if (!strangers || wait->timeout != TIMEOUT_NONE || wait->orphaned ||
        job->snapshot->neighbours.count + strangers > MAX_NEIGHBOURS)
        return;
    struct error *error =
        tracer_run(wait->owners.items->pid, HOLD_ALLOWANCE, inspect_owners, &inspection);
    FOR_EACH (owner, &wait->owners) {
        if (error || !inspection.stuck || ids_have(&job->tried, owner->pid))
            continue;
        *LIST_PUSH(&job->arena, &job->tried) = owner->pid;
        add_neighbour(job, owner->pid);
    }
    error_free(error);
}

static void add_neighbours(struct job *job)
{
    for (size_t i = 0; i < job->dumps.count; i++) {
        FOR_EACH (thread, &job->dumps.items[i]->process.threads) {
            if (thread->wait)
                follow_wait(job, thread->wait);
        }
    }
}

static bool has_ranks(const struct snapshot *snapshot)
{
    FOR_EACH (process, &snapshot->processes) {
        if (process->has_rank)
            return true;
    }
    return false;
}

static void look_at_progress(struct job *job)
{
    for (size_t i = 0; i < min_u64(job->dumps.count, job->snapshot->processes.count); i++) {
        struct dump *dump = job->dumps.items[i];
        if (!dump->spoiled)
            give_up_looks(job, i, progress_look(dump, job->plan->samples > 1));
        kept_process(job, i)->pause = dump->process.pause;
    }
}

static void take_further_looks(struct job *job)
{
    const struct sampler_plan *plan = job->plan;
    struct suspicion suspicion = diagnose_suspect(job->snapshot);
    bool wanted = plan->samples > 1 || (plan->for_merging && has_ranks(job->snapshot));
    int looks = plan->samples > 1                 ? plan->samples
                : wanted || suspicion.of_progress ? LOOKS_FOR_ODD_ONE
                                                  : 0;
    int64_t start = clock_now();
    for (int look = 0; look < looks && (wanted || suspicion.of_progress); look++) {
        if (look)
            clock_sleep(plan->interval ?: PAUSE);
        look_at_progress(job);
        suspicion = diagnose_suspect(job->snapshot);
    }
    if (suspicion.of_waits && clock_now() - start < PAUSE)
        clock_sleep(start + PAUSE - earlier_of(clock_now(), start + PAUSE));
    bool gave_up = atlas_gave_up(job->atlas);
    renew_atlas(job);
    for (size_t i = 0; i < job->dumps.count; i++)
        look_at_waits(job, i, look_second);
    if ((gave_up || atlas_gave_up(job->atlas)) && job->dumps.count)
        *LIST_PUSH(&job->snapshot->arena, &kept_process(job, 0)->warnings) =
            "this machine has too many open files to search, so a finding may be missing";
}

static bool is_in_a_finding(const struct snapshot *snapshot, pid_t pid)
{
    FOR_EACH (finding, &snapshot->findings) {
        FOR_EACH (thread, &finding->threads) {
            if (thread->pid == pid)
                return true;
        }
    }
    return false;
}

static void open_job(struct job *job, const struct sampler_plan *plan, struct snapshot *snapshot)
{
    *job = (struct job){
        .plan = plan, .snapshot = snapshot, .pool = source_pool_new(), .atlas = atlas_new()};
}

void job_take(struct job *job, const wanted_list *wanted, const struct sampler_plan *plan,
              struct snapshot *snapshot)
{
    open_job(job, plan, snapshot);
    FOR_EACH (process, wanted)
        add_process(job, target_process_of(process->pid), process->found);
    if (plan->subprocesses)
        add_descendants(job);
    add_neighbours(job);
    take_further_looks(job);
    diagnose(snapshot);
    bool needed = false;
    FOR_EACH (neighbour, &snapshot->neighbours)
        needed |= is_in_a_finding(snapshot, neighbour->pid);
    snapshot->neighbours.count = needed ? snapshot->neighbours.count : 0;
}

void job_close(struct job *job)
{
    FOR_EACH (dump, &job->dumps)
        dump_close(*dump);
    atlas_free(job->atlas);
    if (job->pool)
        source_pool_free(job->pool);
    arena_clear(&job->arena);
    *job = (struct job){0};
}

void sampler_dump(const wanted_list *wanted, const struct sampler_plan *plan,
                  struct snapshot *snapshot)
{
    struct job job;
    job_take(&job, wanted, plan, snapshot);
    job_close(&job);
}

void sampler_dump_remains(const struct remains *remains, const struct sampler_options *options,
                          struct snapshot *snapshot)
{
    struct job job;
    struct dump *dump;
    struct sampler_plan plan = {.options = *options};
    open_job(&job, &plan, snapshot);
    struct error *error = dump_take_remains(remains, options, job.pool, &dump);
    plan.options = dump->capture.options;
    if (error) {
        snapshot_add_failure(snapshot, dump->process.host, dump->subject.pid, error);
        dump_close(dump);
    } else {
        admit(&job, dump, &snapshot->processes);
    }
    diagnose(snapshot);
    job_close(&job);
}

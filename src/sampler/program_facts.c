/* Keeps the facts about a program up to date that no tick reads: its rank, and a CPU quota that
 * throttles it. */
#include "exec_image.h"
#include "lwpstack/diagnose.h"

/* A process mostly gets its rank soon after its start, so that is read at growing intervals. The
 * findings of `top` need it sooner. */
#define MIN_RANK_INTERVAL (500 * MILLISECOND)
#define MAX_RANK_INTERVAL (30 * SECOND)
#define LIVE_RANK_INTERVAL (3 * SECOND)
/* For this long, a process's frames may yet show it to be a launcher or a loader worker. */
#define START_UP_TIME (10 * SECOND)
#define QUOTA_INTERVAL (400 * MILLISECOND)
/* A thread that has queued for less than one part in this many of its CPU time is not throttled. */
#define QUEUED_PART 10

static struct error *read_membership(struct tracer *tracer, void *inferior)
{
    (void)tracer;
    inferior_read_membership(inferior);
    return NULL;
}

/* Returns whether the roles may have changed. */
static bool refresh_rank(struct exec_image *image, const struct sampler_context *context)
{
    struct inferior *inferior = &image->inferior;
    struct process *process = &image->program.process;
    int64_t now = clock_now(), age = now - image->described_at;
    if (now < image->reread_rank_at)
        return false;
    if (image->reread_rank_at)
        error_free(tracer_run(inferior->pid, TRACER_EXTRA_TIME, read_membership, inferior));
    image->reread_rank_at =
        now + min_i64(max_i64(age, MIN_RANK_INTERVAL),
                      context->tracks_progress ? LIVE_RANK_INTERVAL : MAX_RANK_INTERVAL);
    struct process before = *process;
    inferior_describe_membership(inferior, process);
    return age < START_UP_TIME || before.has_rank != process->has_rank ||
           before.rank != process->rank || before.world.source != process->world.source;
}

static void set_role(struct program *program, struct job_role role, struct sampler_context *context)
{
    const struct job_role *old = &program->role;
    /* A worker whose rank has exited would seem to be a rank itself. */
    if (role.worker < old->worker ||
        (role.has_rank == old->has_rank && role.rank == old->rank && role.worker == old->worker))
        return;
    program->role = role;
    *LIST_PUSH(&context->arena, &context->tick.programs) = program;
}

void program_facts_update_roles(const exec_image_list *images, struct sampler_context *context)
{
    bool may_have_changed = false, has_ranks = false;
    FOR_EACH (image, images) {
        may_have_changed |= refresh_rank(*image, context);
        has_ranks |= (*image)->program.process.has_rank;
    }
    if (!may_have_changed || !has_ranks)
        return;
    struct snapshot snapshot CLEANUP(snapshot_clear) = {0};
    FOR_EACH (image, images) {
        struct process *process = LIST_PUSH(&snapshot.arena, &snapshot.processes);
        *process = (*image)->program.process;
        FOR_EACH (thread, &(*image)->threads)
            *LIST_PUSH(&snapshot.arena, &process->threads) =
                track_to_thread(&(*thread)->track, &snapshot.arena);
    }
    diagnose_roles(&snapshot);
    for (size_t i = 0; i < images->count; i++)
        set_role(&images->items[i]->program, job_role_of(&snapshot.processes.items[i]), context);
}

void program_facts_update_quota(struct exec_image *image, struct sampler_context *context)
{
    if (image->program.quota_percent || clock_now() < image->reread_quota_at)
        return;
    bool waits = false;
    FOR_EACH (thread, &image->threads) {
        const struct cpu_usage *usage = &(*thread)->track.usage;
        waits |=
            (*thread)->track.sample.state == 'R' && usage->queued >= usage->running / QUEUED_PART;
    }
    if (!waits)
        return;
    SCOPED_ARENA(scratch);
    image->reread_quota_at = clock_now() + QUOTA_INTERVAL;
    image->program.quota_percent =
        restraints_read(image->inferior.pid, &image->quota_history, &scratch).quota_percent;
    if (image->program.quota_percent)
        *LIST_PUSH(&context->arena, &context->tick.programs) = &image->program;
}

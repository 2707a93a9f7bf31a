/* Dumps a whole job, in these steps:
 *
 * 1. Each process is captured and has its waits scanned. Only one process is stopped at a time.
 * 2. The neighbours are added: processes that were not asked for, but that the job waits for.
 * 3. Once all processes have been read, the progress checks and the confirming pass of the waits
 *    gather the further evidence that a finding needs.
 * 4. diagnose derives the findings. */
#include "job_dump.h"

#include <unistd.h>

#include "lwpstack/diagnose.h"
#include "lwpstack/procfs.h"

/* The default time between two progress checks, and the least time between the wait scan and the
 * confirming pass if the waits could give a finding. A healthy job seldom keeps a thread waiting
 * for a lock this long. */
#define CHECK_INTERVAL (100 * MILLISECOND)
#define RESLEEP_TIMEOUT (250 * MILLISECOND)
#define DEFAULT_PROGRESS_CHECKS 5
/* The time between the further checks that wait out RANK_PATIENCE. */
#define PATIENT_INTERVAL (250 * MILLISECOND)
#define MAX_NEIGHBOURS 64

/* Returns the snapshot's process or neighbour that the wait passes scanned at `index`. */
static struct process *snapshot_process_at(const struct job_dump *job, size_t index)
{
    const struct snapshot *snapshot = job->snapshot;
    return index < snapshot->processes.count
               ? &snapshot->processes.items[index]
               : &snapshot->neighbours.items[index - snapshot->processes.count];
}

/* Makes the job the owner of `dump`. */
static void add_to_snapshot(struct job_dump *job, struct process_dump *dump)
{
    *LIST_PUSH(&job->arena, &job->dumps) = dump;
    process_dump_scan_waits(dump, &job->wait_passes, &job->snapshot->processes);
}

static void add_process(struct job_dump *job, pid_t pid, bool may_have_exited)
{
    struct snapshot *snapshot = job->snapshot;
    if (id_list_has(&job->tried, pid))
        return;
    *LIST_PUSH(&job->arena, &job->tried) = pid;
    struct process_dump *dump;
    struct error *error = process_dump_open(pid, &job->options->capture, job->module_cache, &dump);
    if (!error) {
        add_to_snapshot(job, dump);
        return;
    }
    if (may_have_exited && error->kind == ERROR_NO_PROCESS)
        error_free(error);
    else
        snapshot_add_failure(snapshot, dump->process.host, pid, error);
    process_dump_close(dump);
}

static void add_descendants(struct job_dump *job)
{
    struct descendant_scanner scanner = {.self = getpid()};
    proc_info_list descendants = descendants_find_new(&scanner, &job->tried, &job->arena);
    descendants_clear(&scanner);
    FOR_EACH (process, &descendants)
        add_process(job, process->pid, true);
}

static bool has_ranks(const struct snapshot *snapshot)
{
    FOR_EACH (process, &snapshot->processes) {
        if (process->has_rank)
            return true;
    }
    return false;
}

static void check_progress(struct job_dump *job)
{
    enum progress_scope scope =
        has_ranks(job->snapshot) ? PROGRESS_OF_BUSY_THREADS : PROGRESS_OF_MAIN_THREAD;
    if (job->options->samples > 1)
        scope = PROGRESS_OF_ALL_THREADS;
    for (size_t i = 0; i < job->dumps.count; i++) {
        struct process_dump *dump = job->dumps.items[i];
        if (dump->waits->error)
            continue;
        struct error *error = process_dump_check_progress(dump, scope);
        if (error)
            wait_passes_exclude(&job->wait_passes, dump->waits, error);
        snapshot_process_at(job, i)->pause = dump->process.pause;
    }
    job->checked_since = job->checked_since ?: clock_now();
}

/* Only time tells a slow rank from a stuck one. So the checks go on until it moves, or has not for
 * RANK_PATIENCE, which includes the time that it had waited before the dump. */
static struct suspicion wait_out_ranks(struct job_dump *job, struct suspicion suspicion)
{
    const struct job_options *options = job->options;
    while (suspicion.of_time || (options->for_merging && suspicion.with_other_dumps)) {
        clock_sleep(PATIENT_INTERVAL);
        bool is_last = job->checked_since && clock_now() - job->checked_since > RANK_PATIENCE;
        check_progress(job);
        suspicion = diagnose_suspect(job->snapshot);
        if (is_last)
            break;
    }
    return suspicion;
}

/* Runs all the progress checks if the options ask for them, and otherwise only for as long as
 * they could show an odd one out. Then runs the confirming pass of the waits. */
static void check_progress_and_confirm_waits(struct job_dump *job)
{
    const struct job_options *options = job->options;
    struct suspicion suspicion = diagnose_suspect(job->snapshot);
    bool requested = options->samples > 1 ||
                     (options->for_merging && !options->is_stalled && has_ranks(job->snapshot));
    int checks = options->samples > 1 ? options->samples : DEFAULT_PROGRESS_CHECKS;
    int64_t start = clock_now();
    if (options->knows_progress)
        checks = requested ? checks : 0;
    for (int i = 0; i < checks && (requested || suspicion.of_progress); i++) {
        if (i)
            clock_sleep(options->interval ?: CHECK_INTERVAL);
        check_progress(job);
        suspicion = diagnose_suspect(job->snapshot);
    }
    if (!options->knows_progress && !options->has_time_limit)
        suspicion = wait_out_ranks(job, suspicion);
    int64_t remaining = start + CHECK_INTERVAL - clock_now();
    if ((suspicion.of_waits || suspicion.of_tasks) && remaining > 0)
        clock_sleep(remaining);
    job->wait_passes.confirms_tasks = suspicion.of_tasks;
    wait_passes_confirm(&job->wait_passes);
}

static bool has_running_thread(const struct process *process)
{
    FOR_EACH (thread, &process->threads) {
        if (thread->state == 'R')
            return true;
    }
    return false;
}

/* A CPU quota that has throttled a process before does so now if it does in its next period too. */
static void check_quotas(struct job_dump *job)
{
    bool waited = false;
    for (size_t i = 0; i < job->snapshot->processes.count; i++) {
        struct process_dump *dump = job->dumps.items[i];
        if (!dump->throttling.period || !has_running_thread(&dump->process))
            continue;
        if (!waited)
            clock_sleep(dump->throttling.period * 3 / 2);
        waited = true;
        snapshot_process_at(job, i)->restraints =
            restraints_read(dump->process.pid, &dump->throttling, &job->snapshot->arena);
    }
}

static void warn_of_missing_findings(struct job_dump *job)
{
    struct arena *arena = &job->snapshot->arena;
    for (size_t i = 0; i < job->wait_passes.processes.count; i++) {
        const struct error *error = job->wait_passes.processes.items[i]->error;
        if (error)
            *LIST_PUSH(arena, &snapshot_process_at(job, i)->warnings) = arena_printf(
                arena, "a check for waits or progress failed, so a finding may be missing: %s",
                error->text);
    }
    if (job->wait_passes.search_timed_out)
        *LIST_PUSH(arena, &snapshot_process_at(job, 0)->warnings) =
            "this machine has too many open files to search, so a finding may be missing";
}

static void init_job(struct job_dump *job, const struct job_options *options,
                     struct snapshot *snapshot)
{
    *job = (struct job_dump){.options = options,
                             .snapshot = snapshot,
                             .module_cache = module_cache_new(),
                             .wait_passes = {.snapshot = snapshot,
                                             .timeout = options->capture.timeout,
                                             .keeps_stacks = true}};
}

void job_dump_open(struct job_dump *job, const target_pid_list *pids,
                   const struct job_options *options, struct snapshot *snapshot)
{
    init_job(job, options, snapshot);
    job->wait_passes.resleep_timeout = RESLEEP_TIMEOUT;
    job->wait_passes.is_alone = pids->count == 1 && !options->subprocesses && !options->for_merging;
    FOR_EACH (process, pids)
        add_process(job, proc_tgid(process->pid), process->found);
    if (options->subprocesses)
        add_descendants(job);
    job->neighbours = (struct neighbours){.wait_passes = &job->wait_passes,
                                          .module_cache = job->module_cache,
                                          .max_count = MAX_NEIGHBOURS};
    neighbours_read(&job->neighbours);
    wait_passes_link(&job->wait_passes);
    rank_search_run(snapshot);
    check_progress_and_confirm_waits(job);
    if (options->for_merging)
        connections_read(snapshot);
    check_quotas(job);
    warn_of_missing_findings(job);
    neighbours_diagnose(snapshot);
}

void job_dump_close(struct job_dump *job)
{
    FOR_EACH (dump, &job->dumps)
        process_dump_close(*dump);
    neighbours_close(&job->neighbours);
    wait_passes_close(&job->wait_passes);
    if (job->module_cache)
        module_cache_free(job->module_cache);
    arena_clear(&job->arena);
    *job = (struct job_dump){0};
}

void dump_job(const target_pid_list *pids, const struct job_options *options,
              struct snapshot *snapshot)
{
    struct job_dump job;
    job_dump_open(&job, pids, options, snapshot);
    job_dump_close(&job);
}

void dump_postmortem(const struct postmortem_source *postmortem,
                     const struct capture_options *options, struct snapshot *snapshot)
{
    struct job_dump job;
    struct process_dump *dump;
    struct job_options job_options = {.capture = *options};
    init_job(&job, &job_options, snapshot);
    struct error *error =
        process_dump_open_postmortem(postmortem, options, job.module_cache, &dump);
    job.wait_passes.timeout = dump->capture.options.timeout;
    if (error) {
        snapshot_add_failure(snapshot, dump->process.host, dump->inferior.pid, error);
        process_dump_close(dump);
    } else {
        add_to_snapshot(&job, dump);
    }
    warn_of_missing_findings(&job);
    diagnose(snapshot);
    job_dump_close(&job);
}

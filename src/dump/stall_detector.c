/* Detects that a job has stopped making progress, by the rule under STALLS in lwpstack-watch(1).
 * Each check is a dump without native source lines, whose threads are compared with those of the
 * previous check. When a stall is found, the job is dumped again with the user's options.
 *
 * A stall is measured in watched time, which advances only while lwpstack is checking the job
 * regularly and the job is not suspended, as by Ctrl-Z. */
#include <stdlib.h>
#include <unistd.h>

#include "job_dump.h"
#include "lwpstack/diagnose.h"
#include "stall_rule.h"

#define CHECKS_PER_STALL_TIME 8
#define MIN_INTERVAL (20 * MILLISECOND)
#define MAX_INTERVAL MINUTE
#define MAX_WARNINGS 5
/* A check that takes longer than this, and than the interval, may have been suspended. */
#define LONG_CHECK (2 * SECOND)

/* What one check found out about one thread. */
struct stall_thread {
    pid_t tid;
    struct target *target; /* borrowed from the check's job, which the next check closes */
    struct observation seen;
    struct progress_state progress; /* the history up to `seen`; set by update_progress */
    struct stall_rule rule;
    bool is_rank;
    /* When it last made progress, and until when its present sleep counts as that; in watched time.
     */
    int64_t progressed_at, excused_until;
    int64_t bytes_read; /* in all, if its rule needs that; else -1 */
    int hw_breakpoint;  /* the descriptor of a breakpoint on the return address, or -1 */
    /* The thread's total CPU time just after the check's dump. When the next check starts, this
     * becomes the CPU time used since then. */
    int64_t cpu_time;
};

struct stall_check {
    struct job_dump job;
    struct snapshot snapshot;
    LIST(struct stall_thread) threads; /* sorted by TID, and in the snapshot's arena */
};

struct stall_detector {
    struct job_options options;       /* for the dump that reports a stall */
    struct job_options check_options; /* for the cheaper dump of each check */
    const target_pid_list *pids;
    int64_t stall_time, interval;
    struct stall_check last;
    int64_t started_at, checked_at; /* when the last check began and ended, by clock_now */
    /* The watched time so far, and its value when the job last made progress. */
    int64_t watched_time, moved_at;
    bool reported;       /* a stall was reported, and has not ended yet */
    pid_t reported_tid;  /* a thread of the finding that was reported, or 0 */
    int64_t reported_at; /* in watched time */
    struct arena arena;
    text_list warnings;
    size_t warnings_given;
};

static void warn_once(struct stall_detector *detector, const char *text)
{
    FOR_EACH (known, &detector->warnings) {
        if (text_equal(*known, text))
            return;
    }
    if (detector->warnings.count < MAX_WARNINGS)
        *LIST_PUSH(&detector->arena, &detector->warnings) = arena_strdup(&detector->arena, text);
}

const char *stall_detector_next_warning(struct stall_detector *detector)
{
    const text_list *warnings = &detector->warnings;
    return detector->warnings_given < warnings->count ? warnings->items[detector->warnings_given++]
                                                      : NULL;
}

/* The breakpoint that is tried is on lwpstack itself, and is never enabled. */
static void warn_without_breakpoints(struct stall_detector *detector)
{
    int breakpoint CLEANUP(fd_close) =
        hw_breakpoint_open_disabled(getpid(), (remote_addr)warn_once);
    if (breakpoint < 0)
        warn_once(
            detector,
            "hardware breakpoints are not available, so a thread that spins or keeps waking in "
            "one call can hide a stall; they need CAP_PERFMON or kernel.perf_event_paranoid "
            "of 2 or less, and a seccomp profile that allows perf_event_open");
}

/* Says which processes the check could not judge in full, for lack of a privilege. */
static void warn_of_processes(struct stall_detector *detector, const struct snapshot *snapshot)
{
    SCOPED_ARENA(scratch);
    FOR_EACH (failure, &snapshot->failures) {
        if (failure->kind == ERROR_PERMISSION)
            warn_once(detector,
                      arena_printf(&scratch,
                                   "%s, so --stall cannot see whether it makes progress. %s",
                                   failure->text, failure->remedy ?: ""));
    }
    FOR_EACH (process, &snapshot->processes) {
        if (detector->watched_time || !geteuid())
            return;
        /* A process that has just exited has no namespace. */
        const char *network = procfs_read_link(&scratch, process->pid, "ns/net");
        if (network && !text_equal(network, procfs_read_link(&scratch, getpid(), "ns/net")))
            warn_once(detector,
                      "the job is in another network namespace, so without root a thread that "
                      "polls a silent socket can hide a stall");
    }
}

struct stall_detector *stall_detector_new(const struct job_options *options,
                                          const target_pid_list *pids, int64_t stall_time)
{
    int64_t interval = (int64_t)max_u64((uint64_t)stall_time / CHECKS_PER_STALL_TIME, MIN_INTERVAL);
    struct stall_detector *detector = must_calloc(sizeof(*detector));
    *detector = (struct stall_detector){
        .options = *options,
        .check_options = {.capture = {.stop = options->capture.stop,
                                      .timeout = options->capture.timeout,
                                      .spare_sleepers = true},
                          .subprocesses = options->subprocesses,
                          .knows_progress = true},
        .pids = pids,
        .stall_time = stall_time,
        .interval = min_i64(interval, MAX_INTERVAL),
    };
    detector->options.knows_progress = true;
    warn_without_breakpoints(detector);
    return detector;
}

static void close_check(struct stall_check *check)
{
    FOR_EACH (observed, &check->threads)
        fd_close(&observed->hw_breakpoint);
    job_dump_close(&check->job);
    snapshot_clear(&check->snapshot);
}

void stall_detector_free(struct stall_detector *detector)
{
    if (!detector)
        return;
    close_check(&detector->last);
    arena_clear(&detector->arena);
    free(detector);
}

int64_t stall_detector_next_check(const struct stall_detector *detector)
{
    /* However long a check takes, the job is left alone for half an interval. */
    return max_i64(detector->started_at + detector->interval,
                   detector->checked_at + detector->interval / 2);
}

static int compare_tids(const void *a, const void *b)
{
    return compare_u64((uint64_t)((const struct stall_thread *)a)->tid,
                       (uint64_t)((const struct stall_thread *)b)->tid);
}

static struct stall_thread *find_thread(const struct stall_check *check, pid_t tid)
{
    if (!check->threads.count)
        return NULL;
    struct stall_thread key = {.tid = tid};
    return bsearch(&key, check->threads.items, check->threads.count, sizeof(key), compare_tids);
}

static int64_t count_bytes_read(pid_t pid, pid_t tid)
{
    SCOPED_ARENA(scratch);
    const char *counters =
        procfs_read(&scratch, pid, arena_printf(&scratch, "task/%d/io", tid), NULL);
    return counters ? (int64_t)procfs_number(counters, "rchar", 0, 10) : -1;
}

static struct stall_thread observe_thread(const struct process *process,
                                          const struct thread *thread,
                                          const struct stall_rule *rule)
{
    return (struct stall_thread){.tid = thread->tid,
                                 .seen = {.has_place = true,
                                          .place = place_of(thread),
                                          .wait_uses_cpu = rule->wait_uses_cpu},
                                 .rule = *rule,
                                 .is_rank = process_has_peers(process) || process->worker,
                                 .bytes_read = rule->polls == POLLS_UNLESS_IT_READS
                                                   ? count_bytes_read(process->pid, thread->tid)
                                                   : -1,
                                 .hw_breakpoint = -1};
}

/* Dumps the job into `check`, and records each thread's place, variables and CPU time. */
static void dump_and_observe(const struct stall_detector *detector, struct stall_check *check)
{
    job_dump_open(&check->job, detector->pids, &detector->check_options, &check->snapshot);
    const struct stall_rule *rule =
        stall_rules_of(&check->snapshot, detector->interval, &check->snapshot.arena);
    for (size_t i = 0; i < check->snapshot.processes.count; i++) {
        const struct process_dump *dump = check->job.dumps.items[i];
        size_t first = check->threads.count;
        FOR_EACH (thread, &dump->process.threads) {
            struct stall_thread *observed = LIST_PUSH(&check->snapshot.arena, &check->threads);
            *observed = observe_thread(&check->snapshot.processes.items[i], thread, rule++);
            observed->target = dump->inferior.target;
            observed->cpu_time = lwp_cpu_time(observed->target, thread->tid, -1);
        }
        if (dump->waits->error)
            continue;
        struct error *error =
            capture_hash_variables(&dump->inferior, &dump->capture.threads, false, 0);
        for (size_t k = 0; !error && k < dump->capture.threads.count; k++) {
            struct observation *seen = &check->threads.items[first + k].seen;
            seen->has_variables = true;
            seen->variables = dump->capture.threads.items[k]->variable_hash;
        }
        error_free(error);
    }
    LIST_SORT(&check->threads, compare_tids);
}

static enum return_breakpoint read_breakpoint(int breakpoint)
{
    if (breakpoint < 0)
        return RETURN_NOT_WATCHED;
    return hw_breakpoint_was_hit(breakpoint) ? RETURN_HIT : RETURN_NOT_HIT;
}

/* Sets a hardware breakpoint on the thread's return address, to show at the next check whether
 * the call has returned. A breakpoint that was hit stays hit, so the one from `before`, which
 * may be NULL, is reused only while the thread stays in the same call. */
static void set_return_breakpoint(struct stall_thread *before, struct stall_thread *current)
{
    if (before && current->progress.movement == MOVEMENT_NONE &&
        current->rule.return_address == before->rule.return_address) {
        current->hw_breakpoint = before->hw_breakpoint;
        before->hw_breakpoint = -1;
    }
    if (current->rule.return_address && current->hw_breakpoint < 0)
        current->hw_breakpoint = hw_breakpoint_open(current->tid, current->rule.return_address);
}

/* Whether the thread has only gone back into a wait that timed out. */
static bool has_polled(const struct stall_thread *before, const struct stall_thread *current,
                       int64_t elapsed)
{
    /* A thread that is caught between two turns of its loop is in no wait. */
    unsigned polls = current->rule.polls ?: before->rule.polls;
    bool has_read = current->bytes_read < 0 || current->bytes_read != before->bytes_read;
    if (polls == POLLS_ALWAYS)
        return true;
    return polls && before->cpu_time <= elapsed / WORKER_CPU_DIVISOR &&
           !(polls == POLLS_UNLESS_IT_READS && has_read);
}

static bool shows_progress(const struct stall_thread *before, const struct stall_thread *current,
                           int64_t elapsed)
{
    const struct stall_rule *rule = &current->rule;
    if (!before)
        return rule->by_place && rule->is_certain;
    bool is_certain =
        (rule->by_place && rule->is_certain) || (before->rule.by_place && before->rule.is_certain);
    if (!is_certain && !(rule->by_place && before->rule.by_place)) {
        int64_t divisor = min_i64(rule->cpu_divisor, before->rule.cpu_divisor);
        return divisor && before->cpu_time > elapsed / divisor;
    }
    if (current->progress.movement == MOVEMENT_CALL_REPEATED)
        return !has_polled(before, current, elapsed);
    return current->progress.movement != MOVEMENT_NONE;
}

/* Compares the thread with the previous check, `elapsed` ago, and returns whether the thread
 * shows that the job has made progress. */
static bool update_progress(struct stall_detector *detector, struct stall_thread *current,
                            int64_t elapsed)
{
    struct stall_thread *before = find_thread(&detector->last, current->tid);
    int64_t now = detector->watched_time;
    current->seen.time = current->progressed_at = now;
    if (before) {
        current->progress = before->progress;
        current->excused_until = before->excused_until;
        current->seen.breakpoint = read_breakpoint(before->hw_breakpoint);
        current->seen.used_cpu = before->cpu_time > 0;
    }
    current->progress = progress_after(&current->progress, &current->seen);
    set_return_breakpoint(before, current);
    bool progressed = shows_progress(before, current, elapsed);
    if ((progressed || !before) && current->rule.by_place &&
        current->rule.sleep_left > detector->stall_time)
        current->excused_until = now + current->rule.sleep_left;
    progressed |= now < current->excused_until;
    if (before && !progressed)
        current->progressed_at = before->progressed_at;
    return progressed;
}

/* Returns 0 if that is less than the stall time. */
static int64_t time_without_progress(const struct stall_detector *detector,
                                     const struct stall_thread *observed)
{
    int64_t time = detector->watched_time - observed->progressed_at;
    return time >= detector->stall_time ? time : 0;
}

/* Derives the findings of the last check again, with what its history shows of each thread. */
static void diagnose_with_history(struct stall_detector *detector)
{
    FOR_EACH (process, &detector->last.snapshot.processes) {
        FOR_EACH (thread, &process->threads) {
            thread->stalled =
                time_without_progress(detector, find_thread(&detector->last, thread->tid));
            if (!thread->stalled && thread->activity != ACTIVITY_IDLE)
                thread->progress = PROGRESS_ADVANCING;
        }
    }
    diagnose(&detector->last.snapshot);
}

/* Returns a finding of the last check whose threads have all kept their places and variables
 * for the stall time, or NULL. The threads of neighbours are not observed, and so are ignored.
 * Being blocked by another process is not in itself a stall. */
static const struct finding *find_stalled_finding(const struct stall_detector *detector)
{
    FOR_EACH (finding, &detector->last.snapshot.findings) {
        size_t stalled = 0, known = 0;
        FOR_EACH (thread, &finding->threads) {
            const struct stall_thread *observed = find_thread(&detector->last, thread->tid);
            if (!observed)
                continue;
            known++;
            if (detector->watched_time - observed->progress.moved_at >= detector->stall_time)
                stalled++;
        }
        if (finding->kind != FINDING_BLOCKED_BY_PROCESS && finding->kind != FINDING_STALL &&
            known && stalled == known)
            return finding;
    }
    return NULL;
}

/* Returns how long the thread has been stalled, or 0 if it is not part of `finding`. A NULL
 * `finding` means that the whole job has stalled. A finding about one rank rests on the others too.
 */
static int64_t time_stalled(const struct stall_detector *detector, const struct finding *finding,
                            pid_t tid)
{
    if (!finding)
        return detector->watched_time - detector->moved_at;
    const struct stall_thread *observed = find_thread(&detector->last, tid);
    FOR_EACH (thread, &finding->threads) {
        if (observed && thread->tid == tid)
            return detector->watched_time - observed->progress.moved_at;
    }
    bool is_about_ranks = finding->kind >= FINDING_ODD_ONE_OUT;
    return observed && observed->is_rank && is_about_ranks
               ? time_without_progress(detector, observed)
               : 0;
}

/* Sets each thread's `stalled`, and derives the findings again so that they reflect the stall. */
static void mark_stalled(const struct stall_detector *detector, const struct finding *finding,
                         struct snapshot *snapshot)
{
    FOR_EACH (process, &snapshot->processes) {
        FOR_EACH (thread, &process->threads)
            thread->stalled = time_stalled(detector, finding, thread->tid);
    }
    diagnose(snapshot);
}

static void warn_of_children(struct snapshot *snapshot)
{
    SCOPED_ARENA(arena);
    proc_info_list all = proc_read_all(&arena);
    FOR_EACH (process, &snapshot->processes) {
        bool has_children = false;
        FOR_EACH (other, &all)
            has_children |= other->ppid == process->pid;
        if (has_children)
            *LIST_PUSH(&snapshot->arena, &process->warnings) = arena_printf(
                &snapshot->arena,
                "process %d may only be waiting for its children, whose progress counts with -s",
                process->pid);
    }
}

static void run_check(struct stall_detector *detector)
{
    struct stall_check check = {0};
    int64_t start = clock_now();
    /* A long gap is not counted in full, because lwpstack may have been suspended, and the job
     * with it. */
    int64_t elapsed =
        detector->checked_at ? min_i64(start - detector->checked_at, 2 * detector->interval) : 0;
    detector->started_at = start;
    FOR_EACH (observed, &detector->last.threads)
        observed->cpu_time = lwp_cpu_time(observed->target, observed->tid, -1) - observed->cpu_time;
    job_dump_close(&detector->last.job);
    dump_and_observe(detector, &check);
    detector->checked_at = clock_now();
    warn_of_processes(detector, &check.snapshot);
    if (!stall_job_is_suspended(&check.snapshot) && check.threads.count)
        detector->watched_time += elapsed + min_i64(detector->checked_at - start,
                                                    max_i64(detector->interval, LONG_CHECK));
    FOR_EACH (observed, &check.threads) {
        if (update_progress(detector, observed, elapsed) || !detector->last.threads.count)
            detector->moved_at = detector->watched_time;
    }
    close_check(&detector->last);
    detector->last = check;
    diagnose_with_history(detector);
}

bool stall_detector_check(struct stall_detector *detector, struct snapshot *snapshot)
{
    run_check(detector);
    const struct stall_thread *reported = find_thread(&detector->last, detector->reported_tid);
    /* A reported stall ends once the job has made progress, and the thread of the reported
     * finding, if there is one, has moved or exited. Only then can another stall be reported. */
    if (detector->moved_at > detector->reported_at &&
        (!reported || reported->progress.moved_at > detector->reported_at))
        detector->reported = false;
    const struct finding *finding = find_stalled_finding(detector);
    bool job_stalled = detector->watched_time - detector->moved_at >= detector->stall_time;
    if (detector->reported || (!finding && !job_stalled))
        return false;
    detector->reported = true;
    detector->reported_at = detector->watched_time;
    detector->reported_tid = 0;
    for (size_t i = 0; finding && i < finding->threads.count; i++) {
        pid_t tid = finding->threads.items[i].tid;
        if (find_thread(&detector->last, tid))
            detector->reported_tid = tid;
    }
    detector->options.is_stalled = job_stalled;
    dump_job(detector->pids, &detector->options, snapshot);
    mark_stalled(detector, job_stalled ? NULL : finding, snapshot);
    if (!detector->options.subprocesses)
        warn_of_children(snapshot);
    /* The dump may have woken sleeping threads, whose CPU time must not count as progress. */
    FOR_EACH (observed, &detector->last.threads)
        observed->cpu_time = lwp_cpu_time(observed->target, observed->tid, -1);
    detector->checked_at = clock_now();
    return true;
}

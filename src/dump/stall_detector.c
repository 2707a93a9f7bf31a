/* Detects that a job has stopped making progress, by the rule under STALLS in lwpstack-watch(1).
 * Each check is a dump without native source lines, whose threads are compared with those of the
 * previous check. When a stall is found, the job is dumped again with the user's options.
 *
 * A stall is measured in watched time, which advances only while lwpstack is checking the job
 * regularly and no process of the job is stopped, as by Ctrl-Z. */
#include <stdlib.h>

#include "job_dump.h"
#include "lwpstack/diagnose.h"

#define CHECKS_PER_STALL_TIME 8
#define MIN_INTERVAL (20 * MILLISECOND)
#define MAX_INTERVAL MINUTE
/* A worker thread makes progress if it uses more than one part in this many of a CPU core. */
#define WORKER_CPU_DIVISOR 20

/* What one check found out about one thread. */
struct stall_thread {
    pid_t tid;
    struct target *target; /* borrowed from the check's job, which the next check closes */
    struct observation seen;
    struct progress_state progress; /* the history up to `seen`; set by update_progress */
    bool runs_user_code;            /* it is one of the job's "own threads" in lwpstack-watch(1) */
    bool is_worker;                 /* it runs no user code, but its CPU use counts as progress */
    remote_addr return_address;     /* where its current call returns to user code, or 0 */
    int hw_breakpoint;              /* the descriptor of a breakpoint on that address, or -1 */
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
    const struct job_options *options; /* for the dump that reports a stall */
    struct job_options check_options;  /* for the cheaper dump of each check */
    const target_pid_list *pids;
    int64_t stall_time, interval;
    struct stall_check last;
    int64_t checked_at; /* when the last check ended, by clock_now */
    /* The watched time so far, and its value when the job last made progress. */
    int64_t watched_time, moved_at;
    bool reported;       /* a stall was reported, and has not ended yet */
    pid_t reported_tid;  /* a thread of the finding that was reported, or 0 */
    int64_t reported_at; /* in watched time */
};

struct stall_detector *stall_detector_new(const struct job_options *options,
                                          const target_pid_list *pids, int64_t stall_time)
{
    int64_t interval = (int64_t)max_u64((uint64_t)stall_time / CHECKS_PER_STALL_TIME, MIN_INTERVAL);
    struct stall_detector *detector = must_calloc(sizeof(*detector));
    *detector = (struct stall_detector){
        .options = options,
        .check_options = {.capture = {.stop = options->capture.stop,
                                      .timeout = options->capture.timeout,
                                      .spare_sleepers = true},
                          .subprocesses = options->subprocesses},
        .pids = pids,
        .stall_time = stall_time,
        .interval = min_i64(interval, MAX_INTERVAL),
        .checked_at = clock_now(),
    };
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
    if (detector)
        close_check(&detector->last);
    free(detector);
}

int64_t stall_detector_next_check(const struct stall_detector *detector)
{
    return detector->checked_at + detector->interval;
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

/* User code runs in the main thread, in every thread with Python frames outside the standard
 * library, and in all threads of a process that is neither a Python process nor a rank. */
static bool runs_user_code(const struct process *process, const struct thread *thread,
                           const struct frame *user_frame)
{
    if (thread->tid == process->pid)
        return true;
    if (!user_frame)
        return false;
    if (thread_innermost_python(thread))
        return frame_origin(user_frame) != STANDARD_PYTHON;
    return !process->python_version && !process->has_rank;
}

static struct stall_thread observe_thread(const struct process *process,
                                          const struct thread *thread)
{
    struct stall_thread observed = {.tid = thread->tid, .hw_breakpoint = -1};
    struct place place = place_of(thread);
    const struct frame *user_frame = place.frame;
    const struct frame *innermost = thread_innermost_python(thread);
    bool in_stdlib = innermost && frame_origin(innermost) == STANDARD_PYTHON;
    observed.runs_user_code = runs_user_code(process, thread, user_frame);
    observed.is_worker = !observed.runs_user_code && !process->has_rank;
    /* Some waits use CPU time without making progress. A thread that waits for the GIL, or in a
     * timed wait of the standard library, wakes often. MPI and the other native libraries of a
     * rank wait by spinning. */
    bool wakes_often = thread->awaits_gil || (in_stdlib && thread_waits_on_timer(thread));
    bool may_spin = place.mpi_function || (process->has_rank && place.callee);
    observed.seen = (struct observation){
        .has_place = true, .place = place, .wait_uses_cpu = wakes_often || may_spin};
    bool in_call = user_frame && user_frame != thread->frames.items;
    if (observed.runs_user_code && in_call && !in_stdlib && !thread->approximate)
        observed.return_address = user_frame->address;
    return observed;
}

/* Dumps the job into `check`, and records each thread's place, variables and CPU time. */
static void dump_and_observe(const struct stall_detector *detector, struct stall_check *check)
{
    job_dump_open(&check->job, detector->pids, &detector->check_options, &check->snapshot);
    for (size_t i = 0; i < check->snapshot.processes.count; i++) {
        const struct process_dump *dump = check->job.dumps.items[i];
        size_t first = check->threads.count;
        FOR_EACH (thread, &dump->process.threads) {
            struct stall_thread *observed = LIST_PUSH(&check->snapshot.arena, &check->threads);
            *observed = observe_thread(&dump->process, thread);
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
        current->return_address == before->return_address) {
        current->hw_breakpoint = before->hw_breakpoint;
        before->hw_breakpoint = -1;
    }
    if (current->return_address && current->hw_breakpoint < 0)
        current->hw_breakpoint = hw_breakpoint_open(current->tid, current->return_address);
}

/* Compares the thread with the previous check, `elapsed` ago, and returns whether the thread
 * shows that the job has made progress. */
static bool update_progress(struct stall_detector *detector, struct stall_thread *current,
                            int64_t elapsed)
{
    struct stall_thread *before = find_thread(&detector->last, current->tid);
    current->seen.time = detector->watched_time;
    if (before) {
        current->progress = before->progress;
        current->seen.breakpoint = read_breakpoint(before->hw_breakpoint);
        current->seen.used_cpu = before->cpu_time > 0;
    }
    current->progress = progress_after(&current->progress, &current->seen);
    set_return_breakpoint(before, current);
    if (current->runs_user_code)
        return current->progress.movement != MOVEMENT_NONE;
    return current->is_worker && before && before->cpu_time > elapsed / WORKER_CPU_DIVISOR;
}

/* Whether any process of the job is stopped, by a signal or by a debugger. */
static bool is_stopped(const struct snapshot *snapshot)
{
    FOR_EACH (process, &snapshot->processes) {
        const struct thread *first = process->threads.items;
        if (first->state == 'T' || first->state == 't')
            return true;
    }
    return false;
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
        if (finding->kind != FINDING_BLOCKED_BY_PROCESS && known && stalled == known)
            return finding;
    }
    return NULL;
}

/* Returns how long the thread has been stalled, or 0 if it is not part of `finding`. A NULL
 * `finding` means that the whole job has stalled. */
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
    return 0;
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
    int64_t elapsed = min_i64(start - detector->checked_at, 2 * detector->interval);
    FOR_EACH (observed, &detector->last.threads)
        observed->cpu_time = lwp_cpu_time(observed->target, observed->tid, -1) - observed->cpu_time;
    job_dump_close(&detector->last.job);
    dump_and_observe(detector, &check);
    detector->checked_at = clock_now();
    if (!is_stopped(&check.snapshot) && check.threads.count)
        detector->watched_time +=
            elapsed + min_i64(detector->checked_at - start, detector->interval);
    FOR_EACH (observed, &check.threads) {
        if (update_progress(detector, observed, elapsed))
            detector->moved_at = detector->watched_time;
    }
    close_check(&detector->last);
    detector->last = check;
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
    dump_job(detector->pids, detector->options, snapshot);
    mark_stalled(detector, job_stalled ? NULL : finding, snapshot);
    if (!detector->options->subprocesses)
        warn_of_children(snapshot);
    /* The dump may have woken sleeping threads, whose CPU time must not count as progress. */
    FOR_EACH (observed, &detector->last.threads)
        observed->cpu_time = lwp_cpu_time(observed->target, observed->tid, -1);
    detector->checked_at = clock_now();
    return true;
}

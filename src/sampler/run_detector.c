#include "run_detector.h"

/* With fewer sleepers for each busy thread, the sum costs more than it saves. */
#define MIN_SLEEPERS_PER_BUSY_THREAD 8
/* A thread that is exiting can upset the sum for a moment, so each is still asked this often. */
#define FULL_CHECK_INTERVAL SECOND

/* What the known threads add to the sum if no sleeper has run. 0 if that is not to be had. */
static uint64_t expected_runs(const sampled_thread_list *threads)
{
    size_t busy = 0;
    FOR_EACH (thread, threads) {
        if (!(*thread)->read_asleep)
            busy++;
    }
    if (threads->count - busy < (busy + 1) * MIN_SLEEPERS_PER_BUSY_THREAD)
        return 0;
    uint64_t sum = 0;
    FOR_EACH (item, threads) {
        const struct sampled_thread *thread = *item;
        uint64_t runs =
            thread->read_asleep ? thread->captured.lwp.runs : lwp_read_runs(thread->schedstat_fd);
        if (!runs || thread->schedstat_fd < 0)
            return 0;
        sum += runs;
    }
    return sum;
}

void run_detector_mark_due(struct run_detector *detector, struct target *target,
                           const sampled_thread_list *threads, bool all)
{
    /* No count ever falls, and the busy threads' are read first. So anything that has happened
     * makes the remainder larger, and nothing can cancel a sleeper's run. */
    uint64_t expected = all ? 0 : expected_runs(threads);
    uint64_t total =
        expected ? taskstats_total_runs(&detector->taskstats, target_facts(target)->pid) : 0;
    bool no_sleeper_ran = total && total - expected == detector->exited_runs &&
                          clock_now() < detector->full_check_due;
    bool can_calibrate = total && !no_sleeper_ran && expected_runs(threads) == expected &&
                         target_count_threads(target) == threads->count;
    FOR_EACH (item, threads) {
        struct sampled_thread *thread = *item;
        bool was_asleep = thread->read_asleep;
        thread->due = false;
        if (!no_sleeper_ran || !was_asleep)
            sampled_thread_mark_due(thread, target, all);
        if (was_asleep && thread->due)
            can_calibrate = false;
    }
    if (can_calibrate) {
        detector->exited_runs = total - expected;
        detector->full_check_due = clock_now() + FULL_CHECK_INTERVAL;
    }
}

void run_detector_close(struct run_detector *detector)
{
    taskstats_close(&detector->taskstats);
}

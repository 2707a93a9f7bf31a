/* Compares the kernel's sum of run counts with the counts already known. See run_detector.h. */
#include "run_detector.h"

/* With fewer sleeping threads for each busy one, querying the sum costs more than it saves. */
#define MIN_SLEEPERS_PER_BUSY_THREAD 8
/* A thread that is exiting can make the sum wrong for a moment, so every thread is still checked at
 * this interval. */
#define FULL_CHECK_INTERVAL SECOND

/* Returns the sum of the known threads' run counts, assuming that no sleeping thread has run.
 * Returns 0 if a count is unavailable, or if too few threads sleep for the sum to be worthwhile. */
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

void run_detector_mark_due(struct run_detector *detector, const struct inferior *inferior,
                           const sampled_thread_list *threads, bool all)
{
    struct target *target = inferior->target;
    /* Run counts never fall, and the busy threads' counts are read before the kernel's sum. So any
     * event can only increase `total - expected`, and none can hide a sleeping thread's run. */
    uint64_t expected = all ? 0 : expected_runs(threads);
    uint64_t total =
        expected ? taskstats_total_runs(&detector->taskstats, target_facts(target)->pid) : 0;
    bool no_sleeper_ran = total && total - expected == detector->exited_runs &&
                          clock_now() < detector->full_check_due;
    /* The difference is exactly the exited threads' part if all threads are known and none has been
     * scheduled meanwhile. The loop below checks that for the sleeping threads. */
    bool can_calibrate = total && !no_sleeper_ran && expected_runs(threads) == expected &&
                         target_count_threads(target) == threads->count;
    FOR_EACH (item, threads) {
        struct sampled_thread *thread = *item;
        bool was_asleep = thread->read_asleep;
        thread->due = false;
        if (!no_sleeper_ran || !was_asleep)
            sampled_thread_mark_due(thread, inferior, all);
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

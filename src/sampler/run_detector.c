#include "run_detector.h"

/* With fewer sleepers for each busy thread, the sum costs more than it saves. */
#define SLEEPERS_WORTH_A_SUM 8
/* A thread that is exiting can upset the sum for a moment, so each is still asked this often. */
#define TRUST_SUM_FOR SECOND

/* What the known threads add to the sum if no sleeper has run. 0 if that is not to be had. */
static uint64_t expected_runs(const sampled_thread_list *threads)
{
    size_t busy = 0;
    FOR_EACH (thread, threads)
        busy += !(*thread)->resting;
    if (threads->count - busy < (busy + 1) * SLEEPERS_WORTH_A_SUM)
        return 0;
    uint64_t sum = 0;
    FOR_EACH (item, threads) {
        const struct sampled_thread *thread = *item;
        uint64_t runs =
            thread->resting ? thread->captured.lwp.runs : lwp_read_runs(thread->schedstat_fd);
        if (!runs || thread->schedstat_fd < 0)
            return 0;
        sum += runs;
    }
    return sum;
}

void run_detector_mark_due(struct run_detector *call, struct target *target,
                           const sampled_thread_list *threads, bool all)
{
    /* No count ever falls, and the busy threads' are read first. So anything that has happened
     * makes the remainder larger, and nothing can cancel a sleeper's run. */
    uint64_t expected = all ? 0 : expected_runs(threads);
    uint64_t total =
        expected ? taskstats_total_runs(&call->taskstats, target_facts(target)->pid) : 0;
    bool all_quiet =
        total && total - expected == call->departed && clock_now() < call->trusted_until;
    bool settled = total && !all_quiet && expected_runs(threads) == expected &&
                   target_count_threads(target) == threads->count;
    FOR_EACH (item, threads) {
        struct sampled_thread *thread = *item;
        bool was_resting = thread->resting;
        thread->due = false;
        if (!all_quiet || !was_resting)
            sampled_thread_check(thread, target, all);
        settled &= !was_resting || !thread->due;
    }
    if (settled) {
        call->departed = total - expected;
        call->trusted_until = clock_now() + TRUST_SUM_FOR;
    }
}

void run_detector_close(struct run_detector *call)
{
    taskstats_close(&call->taskstats);
}

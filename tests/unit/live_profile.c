/* Tests the live profile, and the job status that the live view derives from it, with the made-up
 * ticks of fake_job.h. */
#include <stdlib.h>
#include <string.h>

#include "fake_job.h"
#include "tui/job_status.h"
#include "unit.h"

#define LARGE_LIMIT 100000

static struct function_total totals_of(struct profile *profile, enum profile_mode mode,
                                       const char *function)
{
    SCOPED_ARENA(arena);
    profile->options.mode = mode;
    profile->options.shows_idle = true;
    profile_choose(profile);
    struct call_tree call_tree CLEANUP(call_tree_clear) =
        call_tree_build(profile, &(struct call_tree_options){0});
    function_total_list functions = call_tree_totals(&call_tree, &arena);
    FOR_EACH (totals, &functions) {
        if (strcmp(totals->frame->function, function) == 0)
            return (struct function_total){.self = totals->self, .total = totals->total};
    }
    return (struct function_total){0};
}

TEST(one_profile_serves_every_mode)
{
    struct fake_job job CLEANUP(fake_job_clear);
    fake_job_start(&job, LARGE_LIMIT);
    fake_job_set_thread(&job, 0, 'R', "main:1;train:2");
    fake_job_set_thread(&job, 1, 'R', "pool;dot");
    fake_job_run(&job, 3 * SECOND);
    fake_job_set_thread(&job, 0, 'S', "main:1;wait");
    fake_job_run(&job, SECOND);
    struct ui_snapshot *snapshot = fake_job_snapshot(&job);
    struct profile *profile = &snapshot->profile;
    assert_int_equal(totals_of(profile, MODE_GIL, "dot").self, 0);
    assert_int_equal(totals_of(profile, MODE_CPU, "dot").self, 4 * SECOND);
    assert_int_equal(totals_of(profile, MODE_CPU, "main").total, 3 * SECOND);
    assert_int_equal(totals_of(profile, MODE_WALL, "main").total, 4 * SECOND);
    ui_snapshot_free(snapshot);
}

TEST(lost_time_counts_for_no_stack_and_resets_the_frame_ages_of_a_thread_that_ran)
{
    struct fake_job job CLEANUP(fake_job_clear);
    fake_job_start(&job, LARGE_LIMIT);
    fake_job_set_thread(&job, 0, 'S', "poll");
    fake_job_set_thread(&job, 1, 'S', "wait");
    fake_job_run(&job, 6 * SECOND);
    job.tick.late = job.tick.lost = 5 * SECOND / FAKE_JOB_INTERVAL;
    job.tracks[0].last_ran = job.tick.time;
    struct ui_snapshot *snapshot = fake_job_snapshot(&job);
    assert_int_equal(totals_of(&snapshot->profile, MODE_WALL, "wait").self, SECOND);
    assert_int_equal(thread_stats_unchanged_since(&snapshot->thread_table.threads.items[0], 1),
                     6 * SECOND);
    assert_int_equal(thread_stats_unchanged_since(&snapshot->thread_table.threads.items[1], 1), 0);
    assert_int_equal(job_status_of(&snapshot->thread_table).kind, JOB_UNKNOWN);
    ui_snapshot_free(snapshot);
}

TEST(a_reset_forgets_the_profile_and_keeps_the_frame_ages)
{
    struct fake_job job CLEANUP(fake_job_clear);
    fake_job_start(&job, LARGE_LIMIT);
    fake_job_set_thread(&job, 0, 'S', "wait");
    fake_job_run(&job, 5 * SECOND);
    fake_job_run(&job, SECOND);
    live_profile_reset(job.live_profile);
    struct ui_snapshot *snapshot = fake_job_snapshot(&job);
    assert_int_equal(totals_of(&snapshot->profile, MODE_WALL, "wait").self, SECOND);
    assert_int_equal(thread_stats_unchanged_since(snapshot->thread_table.threads.items, 1), 0);
    ui_snapshot_free(snapshot);
}

TEST(each_frame_has_the_time_since_it_last_changed)
{
    struct fake_job job CLEANUP(fake_job_clear);
    fake_job_start(&job, LARGE_LIMIT);
    const char *stacks[] = {"main:1;step:5;dot+1", "main:1;step:6;dot+1", "main:1;step:6;add+1",
                            "main:1;step:6;add+2"};
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        fake_job_set_thread(&job, 0, 'R', stacks[i]);
        fake_job_run(&job, SECOND);
    }
    struct ui_snapshot *snapshot = fake_job_snapshot(&job);
    const struct thread_stats *thread = snapshot->thread_table.threads.items;
    for (size_t depth = 1; depth <= 3; depth++)
        assert_int_equal(thread_stats_unchanged_since(thread, depth), (depth - 1) * SECOND);
    assert_int_equal(job_status_last_move(thread, &(struct view){.frames = FRAMES_MIXED}), SECOND);
    assert_int_equal(job_status_last_move(thread, &(struct view){.frames = FRAMES_NATIVE}),
                     2 * SECOND);
    ui_snapshot_free(snapshot);
}

TEST(an_evaluator_that_runs_under_one_line_is_no_move)
{
    struct fake_job job CLEANUP(fake_job_clear);
    fake_job_start(&job, LARGE_LIMIT);
    const char *stacks[] = {"eval+1;spin:1", "eval+2;eval+2;spin:1", "eval+3;spin:1;eval+9"};
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        fake_job_set_thread(&job, 0, 'R', stacks[i]);
        fake_job_run(&job, SECOND);
    }
    struct ui_snapshot *snapshot = fake_job_snapshot(&job);
    assert_int_equal(job_status_last_move(snapshot->thread_table.threads.items, &(struct view){0}),
                     0);
    ui_snapshot_free(snapshot);
}

static struct job_status status_after(struct fake_job *job, int64_t duration)
{
    fake_job_run(job, duration);
    struct ui_snapshot *snapshot = fake_job_snapshot(job);
    struct job_status status = job_status_of(&snapshot->thread_table);
    ui_snapshot_free(snapshot);
    return status;
}

TEST(the_job_status_tells_work_from_a_spin_and_from_sleep)
{
    struct fake_job job CLEANUP(fake_job_clear);
    fake_job_start(&job, LARGE_LIMIT);
    fake_job_set_thread(&job, 0, 'R', "main:1");
    assert_int_equal(status_after(&job, 0).kind, JOB_UNKNOWN);
    assert_int_equal(status_after(&job, 3 * SECOND).kind, JOB_BUSY);
    fake_job_set_thread(&job, 0, 'S', "main:2;wait");
    assert_int_equal(status_after(&job, SECOND).kind, JOB_WORKING);
    for (int i = 0; i < 4; i++)
        status_after(&job, SECOND);
    struct job_status status = status_after(&job, SECOND);
    assert_int_equal(status.kind, JOB_STILL);
    assert_int_equal(status.since, 3 * SECOND);
    assert_int_equal(status.woke, 0);
}

TEST(many_threads_with_a_small_turn_each_are_busy)
{
    struct frame_age age = {.depth = 1, .since = 0};
    struct thread_stats threads[40];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = (struct thread_stats){.cpu = 0.02, .frame_ages = {&age, 1, 1}};
    struct job_status status =
        job_status_of(&(struct thread_table){.time = MINUTE, .threads = {threads, 40, 40}});
    assert_int_equal(status.kind, JOB_BUSY);
    assert_int_equal(status.running, 40);
}

TEST(the_shares_are_of_the_recent_past)
{
    struct fake_job job CLEANUP(fake_job_clear);
    fake_job_start(&job, LARGE_LIMIT);
    fake_job_set_thread(&job, 0, 'R', "main:1");
    for (int i = 0; i < 20; i++)
        status_after(&job, SECOND);
    fake_job_set_thread(&job, 0, 'S', "main:2");
    fake_job_run(&job, SECOND);
    struct ui_snapshot *snapshot = fake_job_snapshot(&job);
    assert_float_equal(snapshot->thread_table.threads.items->cpu, 0.75, 1e-6);
    assert_float_equal(snapshot->thread_table.threads.items->gil, 0.75, 1e-6);
    assert_float_equal(snapshot->thread_table.gil, 0.75, 1e-6);
    ui_snapshot_free(snapshot);
}

TEST(endless_new_stacks_and_threads_stay_within_the_limit_and_lose_no_time)
{
    const size_t limit = 600;
    const int64_t ticks = 20000;
    struct fake_job job CLEANUP(fake_job_clear);
    fake_job_start(&job, limit);
    fake_job_set_thread(&job, 0, 'S', "main:1;wait");
    for (int i = 0; i < ticks; i++) {
        char stack[64];
        snprintf(stack, sizeof(stack), i % 4 ? "run:1;made%d:1;leaf%d" : "run:1;hot:1", i, i % 7);
        fake_job_set_thread(&job, 1 + i % 2, 'R', stack);
        if (i)
            fake_job_end_thread(&job, 2 - i % 2);
        fake_job_run(&job, FAKE_JOB_INTERVAL);
        assert_in_range(live_profile_stacks(job.live_profile)->stacks.count, 0, limit);
    }
    struct ui_snapshot *snapshot = fake_job_snapshot(&job);
    struct profile *profile = &snapshot->profile;
    assert_in_range(profile->stacks.stacks.count + profile->rows.count + profile->threads.count, 1,
                    limit);
    assert_int_equal(totals_of(profile, MODE_WALL, "wait").self, ticks * FAKE_JOB_INTERVAL);
    assert_int_equal(totals_of(profile, MODE_CPU, "run").total, ticks * FAKE_JOB_INTERVAL);
    assert_int_equal(totals_of(profile, MODE_CPU, "hot").self, ticks / 4 * FAKE_JOB_INTERVAL);
    assert_true(totals_of(profile, MODE_CPU, "[rare calls]").self > ticks / 2 * FAKE_JOB_INTERVAL);
    int64_t of_threads = 0;
    FOR_EACH (thread, &profile->threads)
        of_threads += (*thread)->times[MODE_WALL];
    assert_int_equal(of_threads, 2 * ticks * FAKE_JOB_INTERVAL);
    ui_snapshot_free(snapshot);
}

/* Returns the function that job_status_where_frame picks from `frames`, given outermost first. */
static const char *where_function(const struct frame *frames, size_t count)
{
    struct stack stacks[8];
    for (size_t i = 0; i < count; i++)
        stacks[i] = (struct stack){
            .caller = i ? &stacks[i - 1] : NULL, .frame = &frames[i], .id = i + 1, .depth = i + 1};
    return job_status_where_frame(&stacks[count - 1], &(struct view){0})->frame->function;
}

TEST(the_where_frame_is_the_nearest_to_the_jobs_own_code)
{
    const struct frame frames[] = {
        {FRAME_PYTHON, .function = "train", .file = "/srv/train.py"},
        {FRAME_PYTHON, .function = "<module>", .file = "/usr/bin/tool", .origin = PACKAGE_PYTHON},
        {FRAME_PYTHON, .function = "fit", .file = "/usr/lib/python3/dist-packages/lib.py"},
        {FRAME_PYTHON, .function = "wait", .file = "/usr/lib/python3.11/threading.py"},
        {FRAME_NATIVE, .function = "Pool::Wait", .module = "/srv/libpool.so"},
        {FRAME_NATIVE, .function = "std::mutex::lock", .module = "/srv/libpool.so"},
        {FRAME_NATIVE, .function = "futex_wait", .module = "/lib/libc.so.6"},
    };
    const char *expected[] = {"train", "fit", "fit", "wait", "Pool::Wait", "futex_wait"};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(where_function(&frames[i], COUNT_OF(frames) - i), expected[i]);
}

GROUP(
    live_profile, cmocka_unit_test(one_profile_serves_every_mode),
    cmocka_unit_test(lost_time_counts_for_no_stack_and_resets_the_frame_ages_of_a_thread_that_ran),
    cmocka_unit_test(a_reset_forgets_the_profile_and_keeps_the_frame_ages),
    cmocka_unit_test(each_frame_has_the_time_since_it_last_changed),
    cmocka_unit_test(an_evaluator_that_runs_under_one_line_is_no_move),
    cmocka_unit_test(the_job_status_tells_work_from_a_spin_and_from_sleep),
    cmocka_unit_test(many_threads_with_a_small_turn_each_are_busy),
    cmocka_unit_test(the_shares_are_of_the_recent_past),
    cmocka_unit_test(endless_new_stacks_and_threads_stay_within_the_limit_and_lose_no_time),
    cmocka_unit_test(the_where_frame_is_the_nearest_to_the_jobs_own_code))

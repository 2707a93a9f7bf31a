#include <stdlib.h>
#include <string.h>

#include "fake_job.h"
#include "tui/job_status.h"
#include "unit.h"

#define ROOMY 100000

static struct function_total tally_of(struct profile *profile, enum profile_mode mode,
                                      const char *function)
{
    SCOPED_ARENA(arena);
    profile_choose_mode(profile, mode);
    struct call_tree call_tree CLEANUP(call_tree_clear) =
        call_tree_build(profile, &(struct call_tree_options){0});
    function_total_list tallies = call_tree_totals(&call_tree, false, &arena);
    FOR_EACH (tally, &tallies) {
        if (strcmp(tally->frame->function, function) == 0)
            return (struct function_total){.self = tally->self, .total = tally->total};
    }
    return (struct function_total){0};
}

TEST(one_profile_serves_every_mode)
{
    struct job job CLEANUP(job_clear);
    job_start(&job, ROOMY);
    job_put(&job, 0, 'R', "main:1;train:2");
    job_put(&job, 1, 'R', "pool;dot");
    job_run(&job, 3 * SECOND);
    job_put(&job, 0, 'S', "main:1;wait");
    job_run(&job, SECOND);
    struct picture *picture = job_picture(&job);
    struct profile *profile = &picture->profile;
    assert_int_equal(tally_of(profile, MODE_GIL, "dot").self, 0);
    assert_int_equal(tally_of(profile, MODE_CPU, "dot").self, 4 * SECOND);
    assert_int_equal(tally_of(profile, MODE_CPU, "main").total, 3 * SECOND);
    assert_int_equal(tally_of(profile, MODE_WALL, "main").total, 4 * SECOND);
    picture_free(picture);
}

TEST(lost_time_counts_for_no_stack_and_restarts_the_stay_of_a_thread_that_ran)
{
    struct job job CLEANUP(job_clear);
    job_start(&job, ROOMY);
    job_put(&job, 0, 'S', "poll");
    job_put(&job, 1, 'S', "wait");
    job_run(&job, 6 * SECOND);
    job.tick.late = job.tick.lost = 5 * SECOND / JOB_INTERVAL;
    job.tracks[0].last_ran = job.tick.time;
    struct picture *picture = job_picture(&job);
    assert_int_equal(tally_of(&picture->profile, MODE_WALL, "wait").self, SECOND);
    assert_int_equal(thread_stats_unchanged_since(&picture->thread_table.threads.items[0], 1),
                     6 * SECOND);
    assert_int_equal(thread_stats_unchanged_since(&picture->thread_table.threads.items[1], 1), 0);
    assert_int_equal(pulse_of(&picture->thread_table).kind, PULSE_UNKNOWN);
    picture_free(picture);
}

TEST(a_reset_forgets_the_profile_and_keeps_the_stays)
{
    struct job job CLEANUP(job_clear);
    job_start(&job, ROOMY);
    job_put(&job, 0, 'S', "wait");
    job_run(&job, 5 * SECOND);
    job_run(&job, SECOND);
    live_profile_reset(job.live_profile);
    struct picture *picture = job_picture(&job);
    assert_int_equal(tally_of(&picture->profile, MODE_WALL, "wait").self, SECOND);
    assert_int_equal(thread_stats_unchanged_since(picture->thread_table.threads.items, 1), 0);
    picture_free(picture);
}

TEST(each_frame_has_the_time_since_it_last_changed)
{
    struct job job CLEANUP(job_clear);
    job_start(&job, ROOMY);
    const char *stacks[] = {"main:1;step:5;dot+1", "main:1;step:6;dot+1", "main:1;step:6;add+1",
                            "main:1;step:6;add+2"};
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        job_put(&job, 0, 'R', stacks[i]);
        job_run(&job, SECOND);
    }
    struct picture *picture = job_picture(&job);
    const struct thread_stats *thread = picture->thread_table.threads.items;
    for (size_t depth = 1; depth <= 3; depth++)
        assert_int_equal(thread_stats_unchanged_since(thread, depth), (depth - 1) * SECOND);
    assert_int_equal(telling_since(thread, &(struct view){FRAMES_MIXED, false}), SECOND);
    assert_int_equal(telling_since(thread, &(struct view){FRAMES_NATIVE, false}), 2 * SECOND);
    picture_free(picture);
}

TEST(an_evaluator_that_runs_under_one_line_is_no_move)
{
    struct job job CLEANUP(job_clear);
    job_start(&job, ROOMY);
    const char *stacks[] = {"eval+1;spin:1", "eval+2;eval+2;spin:1", "eval+3;spin:1;eval+9"};
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        job_put(&job, 0, 'R', stacks[i]);
        job_run(&job, SECOND);
    }
    struct picture *picture = job_picture(&job);
    assert_int_equal(telling_since(picture->thread_table.threads.items, &(struct view){0}), 0);
    picture_free(picture);
}

static struct pulse pulse_after(struct job *job, int64_t duration)
{
    job_run(job, duration);
    struct picture *picture = job_picture(job);
    struct pulse pulse = pulse_of(&picture->thread_table);
    picture_free(picture);
    return pulse;
}

TEST(the_pulse_tells_work_from_a_spin_and_from_sleep)
{
    struct job job CLEANUP(job_clear);
    job_start(&job, ROOMY);
    job_put(&job, 0, 'R', "main:1");
    assert_int_equal(pulse_after(&job, 0).kind, PULSE_UNKNOWN);
    assert_int_equal(pulse_after(&job, 3 * SECOND).kind, PULSE_BUSY);
    job_put(&job, 0, 'S', "main:2;wait");
    assert_int_equal(pulse_after(&job, SECOND).kind, PULSE_WORKING);
    for (int i = 0; i < 4; i++)
        pulse_after(&job, SECOND);
    struct pulse pulse = pulse_after(&job, SECOND);
    assert_int_equal(pulse.kind, PULSE_STILL);
    assert_int_equal(pulse.since, 3 * SECOND);
    assert_int_equal(pulse.woke, 0);
}

TEST(many_threads_with_a_small_turn_each_are_busy)
{
    struct frame_age stay = {1, 0};
    struct thread_stats threads[40];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = (struct thread_stats){.cpu = 0.02, .frame_ages = {&stay, 1, 1}};
    struct pulse pulse =
        pulse_of(&(struct thread_table){.time = MINUTE, .threads = {threads, 40, 40}});
    assert_int_equal(pulse.kind, PULSE_BUSY);
    assert_int_equal(pulse.running, 40);
}

TEST(the_shares_are_of_the_recent_past)
{
    struct job job CLEANUP(job_clear);
    job_start(&job, ROOMY);
    job_put(&job, 0, 'R', "main:1");
    for (int i = 0; i < 20; i++)
        pulse_after(&job, SECOND);
    job_put(&job, 0, 'S', "main:2");
    job_run(&job, SECOND);
    struct picture *picture = job_picture(&job);
    assert_float_equal(picture->thread_table.threads.items->cpu, 0.75, 1e-6);
    assert_float_equal(picture->thread_table.threads.items->gil, 0.75, 1e-6);
    assert_float_equal(picture->thread_table.gil, 0.75, 1e-6);
    picture_free(picture);
}

TEST(endless_new_stacks_and_threads_stay_within_the_limit_and_lose_no_time)
{
    const size_t limit = 600;
    const int64_t ticks = 20000;
    struct job job CLEANUP(job_clear);
    job_start(&job, limit);
    job_put(&job, 0, 'S', "main:1;wait");
    for (int i = 0; i < ticks; i++) {
        char stack[64];
        snprintf(stack, sizeof(stack), i % 4 ? "run:1;made%d:1;leaf%d" : "run:1;hot:1", i, i % 7);
        job_put(&job, 1 + i % 2, 'R', stack);
        if (i)
            job_end(&job, 2 - i % 2);
        job_run(&job, JOB_INTERVAL);
        assert_in_range(live_profile_stacks(job.live_profile)->stacks.count, 0, limit);
    }
    struct picture *picture = job_picture(&job);
    struct profile *profile = &picture->profile;
    assert_in_range(profile->stacks.stacks.count + profile->rows.count + profile->threads.count, 1,
                    limit);
    assert_int_equal(tally_of(profile, MODE_WALL, "wait").self, ticks * JOB_INTERVAL);
    assert_int_equal(tally_of(profile, MODE_CPU, "run").total, ticks * JOB_INTERVAL);
    assert_int_equal(tally_of(profile, MODE_CPU, "hot").self, ticks / 4 * JOB_INTERVAL);
    assert_true(tally_of(profile, MODE_CPU, "[rare calls]").self > ticks / 2 * JOB_INTERVAL);
    int64_t of_threads = 0;
    FOR_EACH (thread, &profile->threads)
        of_threads += (*thread)->times[MODE_WALL];
    assert_int_equal(of_threads, 2 * ticks * JOB_INTERVAL);
    picture_free(picture);
}

static const char *most_telling(const struct frame *frames, size_t count)
{
    struct stack stacks[8];
    for (size_t i = 0; i < count; i++)
        stacks[i] = (struct stack){i ? &stacks[i - 1] : NULL, &frames[i], i + 1, i + 1};
    return telling_frame(&stacks[count - 1], &(struct view){0})->frame->function;
}

TEST(the_most_telling_frame_is_the_nearest_to_the_jobs_own_code)
{
    const struct frame frames[] = {
        {FRAME_PYTHON, .function = "train", .file = "/srv/train.py"},
        {FRAME_PYTHON, .function = "<module>", .file = "/usr/bin/tool"},
        {FRAME_PYTHON, .function = "fit", .file = "/usr/lib/python3/dist-packages/lib.py"},
        {FRAME_PYTHON, .function = "wait", .file = "/usr/lib/python3.11/threading.py"},
        {FRAME_NATIVE, .function = "Pool::Wait", .module = "/srv/libpool.so"},
        {FRAME_NATIVE, .function = "std::mutex::lock", .module = "/srv/libpool.so"},
        {FRAME_NATIVE, .function = "futex_wait", .module = "/lib/libc.so.6"},
    };
    const char *expected[] = {"train", "fit", "fit", "wait", "Pool::Wait", "futex_wait"};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(most_telling(&frames[i], COUNT_OF(frames) - i), expected[i]);
}

GROUP(live_profile, cmocka_unit_test(one_profile_serves_every_mode),
      cmocka_unit_test(lost_time_counts_for_no_stack_and_restarts_the_stay_of_a_thread_that_ran),
      cmocka_unit_test(a_reset_forgets_the_profile_and_keeps_the_stays),
      cmocka_unit_test(each_frame_has_the_time_since_it_last_changed),
      cmocka_unit_test(an_evaluator_that_runs_under_one_line_is_no_move),
      cmocka_unit_test(the_pulse_tells_work_from_a_spin_and_from_sleep),
      cmocka_unit_test(many_threads_with_a_small_turn_each_are_busy),
      cmocka_unit_test(the_shares_are_of_the_recent_past),
      cmocka_unit_test(endless_new_stacks_and_threads_stay_within_the_limit_and_lose_no_time),
      cmocka_unit_test(the_most_telling_frame_is_the_nearest_to_the_jobs_own_code))

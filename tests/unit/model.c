/* Tests of how stacks are compared under a view: equal frames, recursion, and groups of threads. */
#include "lwpstack/present.h"
#include "lwpstack/profile.h"
#include "unit.h"

static const struct view all_frames = {.frames = FRAMES_ALL};

/* Returns a sleeping thread with one frame for each letter, whose function is that letter. */
static struct thread thread_of(const char *letters, struct arena *arena)
{
    struct thread thread = {.state = 'S'};
    for (; *letters; letters++)
        LIST_PUSH(arena, &thread.frames)->function = arena_strndup(arena, letters, 1);
    return thread;
}

static void assert_recursion(const char *letters, size_t period, size_t times)
{
    SCOPED_ARENA(arena);
    struct thread thread = thread_of(letters, &arena);
    frame_refs frames = view_frames(&all_frames, &thread, &arena);
    struct recursion recursion = recursion_find(&all_frames, &frames, 0);
    assert_int_equal(recursion.period, period);
    assert_int_equal(recursion.times, times);
}

TEST(recursion_is_found_with_its_shortest_period)
{
    assert_recursion("aaaaaaaaaaaaz", 1, 12);
    assert_recursion("abcabcabcabcabz", 3, 4);
    assert_recursion("aaaaaaaaabaaaaaaaaabaaaaaaaaabaaaaaaaaab", 10, 4);
    assert_recursion("aaaz", 0, 0);
    assert_recursion("zaaaaaaaaaaaa", 0, 0);
}

TEST(threads_that_differ_in_any_shown_way_are_not_grouped)
{
    SCOPED_ARENA(arena);
    struct process process = {0};
    for (int i = 0; i < 8; i++)
        *LIST_PUSH(&arena, &process.threads) = thread_of("ab", &arena);
    struct thread *threads = process.threads.items;
    threads[2].frames.items[1].line = 7;
    threads[3].frames.items[1].guessed = true;
    threads[4].native_truncated = "cut";
    threads[5].state = 'D';
    threads[6].approximate = true;
    threads[7].holds_gil = true;

    thread_ref_list refs = {0};
    thread_refs_add(&refs, &process, &process.threads, &arena);
    thread_group_list groups = thread_groups_build(&refs, &all_frames, true, &arena);
    /* The first thread of each group, in order. Only threads 0 and 1 share a group. */
    static const int first_threads[] = {7, 2, 3, 4, 5, 6, 0};
    assert_int_equal(groups.count, COUNT_OF(first_threads));
    for (size_t i = 0; i < COUNT_OF(first_threads); i++)
        assert_ptr_equal(groups.items[i].members.items[0].thread, &threads[first_threads[i]]);
    assert_int_equal(groups.items[6].members.count, 2);
}

TEST(frames_with_no_name_differ_by_offset)
{
    struct frame a = {.module = "m", .offset = 1}, b = {.module = "m", .offset = 2};
    assert_false(view_frames_equal(&all_frames, &a, &b));
    a.function = b.function = "f";
    assert_true(view_frames_equal(&all_frames, &a, &b));
}

GROUP(model, cmocka_unit_test(recursion_is_found_with_its_shortest_period),
      cmocka_unit_test(threads_that_differ_in_any_shown_way_are_not_grouped),
      cmocka_unit_test(frames_with_no_name_differ_by_offset))

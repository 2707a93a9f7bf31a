/* Whether a thread has moved. */
#include "lwpstack/model_progress.h"
#include "unit.h"

#define EMPTY ((struct progress_state){0})
#define OF_DUMP ((struct progress_state){.rule = PROGRESS_SINCE_FIRST})
#define IN_CALL(function, line) place(function, line, false)
#define EVALUATING(function, line) place(function, line, true)
#define PYTHON(name, number)                                                                       \
    ((struct frame){.kind = FRAME_PYTHON, .function = (name), .line = (number)})
#define NATIVE(name, pc) ((struct frame){.kind = FRAME_NATIVE, .function = (name), .address = (pc)})

/* Functions are told apart by a number. */
static struct place place(uint64_t function, uint64_t line, bool evaluating)
{
    static const struct frame any_frame;
    return (struct place){.frame = &any_frame,
                          .evaluating = evaluating,
                          .with_line = function << 32 | line,
                          .without_line = function};
}

static struct observation at(int64_t time, struct place where)
{
    return (struct observation){.time = time, .has_place = true, .place = where};
}

static struct observation with_variables(struct observation seen, uint64_t hash)
{
    seen.has_variables = true;
    seen.variables = hash;
    return seen;
}

static struct progress_state see(struct progress_state before, struct observation seen)
{
    return progress_after(&before, &seen);
}

static const struct stack *push(struct stack_table *table, const struct stack *caller,
                                struct frame frame)
{
    return stack_table_push(table, caller, stack_table_intern_frame(table, &frame));
}

static struct progress_state between(const struct stack *before, const struct stack *after)
{
    return see(see(EMPTY, (struct observation){.has_stack = true, .stack = before}),
               (struct observation){.has_stack = true, .stack = after});
}

TEST(the_first_observation_is_a_move)
{
    struct progress_state thread = see(EMPTY, at(5, IN_CALL(1, 10)));
    assert_int_equal(thread.movement, MOVEMENT_MOVED);
    assert_int_equal(thread.moved_at, 5);
}

TEST(a_thread_in_the_same_call_keeps_the_time_of_its_last_move)
{
    struct progress_state thread = see(see(EMPTY, at(5, IN_CALL(1, 10))), at(9, IN_CALL(1, 10)));
    assert_int_equal(thread.movement, MOVEMENT_NONE);
    assert_int_equal(thread.moved_at, 5);
}

TEST(a_call_from_another_line_is_a_move)
{
    struct progress_state thread = see(see(EMPTY, at(5, IN_CALL(1, 10))), at(9, IN_CALL(1, 11)));
    assert_int_equal(thread.movement, MOVEMENT_MOVED);
    assert_int_equal(thread.moved_at, 9);
}

TEST(the_line_does_not_count_while_a_function_runs_its_own_code)
{
    struct progress_state thread = see(EMPTY, at(1, EVALUATING(1, 10)));
    assert_int_equal(see(thread, at(2, EVALUATING(1, 11))).movement, MOVEMENT_NONE);
    assert_int_equal(see(thread, at(2, IN_CALL(1, 11))).movement, MOVEMENT_NONE);
    assert_int_equal(see(thread, at(2, EVALUATING(2, 10))).movement, MOVEMENT_MOVED);
}

TEST(a_changed_variable_is_a_move_for_a_thread_that_is_followed)
{
    struct progress_state thread = see(EMPTY, with_variables(at(1, EVALUATING(1, 10)), 7));
    assert_int_equal(see(thread, with_variables(at(2, EVALUATING(1, 10)), 7)).movement,
                     MOVEMENT_NONE);
    assert_int_equal(see(thread, with_variables(at(2, EVALUATING(1, 10)), 8)).movement,
                     MOVEMENT_MOVED);
}

TEST(locations_and_variables_can_be_observed_apart)
{
    struct progress_state thread = see(EMPTY, at(1, IN_CALL(1, 10)));
    thread = see(thread, with_variables((struct observation){.time = 2}, 7));
    thread = see(thread, at(3, IN_CALL(1, 10)));
    thread = see(thread, with_variables((struct observation){.time = 4}, 7));
    assert_int_equal(thread.movement, MOVEMENT_NONE);
    assert_int_equal(thread.moved_at, 2);
}

TEST(a_dump_compares_each_location_with_the_first)
{
    struct observation first = at(1, IN_CALL(1, 10)), between = at(2, EVALUATING(1, 11)),
                       last = at(3, IN_CALL(1, 12));
    assert_int_equal(see(OF_DUMP, first).movement, MOVEMENT_UNKNOWN);
    assert_int_equal(see(see(see(OF_DUMP, first), between), last).movement, MOVEMENT_MOVED);
    assert_int_equal(see(see(see(EMPTY, first), between), last).movement, MOVEMENT_NONE);
}

TEST(a_dump_takes_a_counting_busy_wait_for_spinning_until_it_makes_a_call)
{
    struct progress_state thread = see(OF_DUMP, with_variables(at(1, EVALUATING(1, 10)), 7));
    thread = see(thread, with_variables(at(2, EVALUATING(1, 11)), 8));
    assert_int_equal(thread.movement, MOVEMENT_NONE);
    assert_true(thread.variables_changed);
    assert_int_equal(see(thread, with_variables(at(3, IN_CALL(1, 11)), 8)).movement,
                     MOVEMENT_MOVED);
}

TEST(a_waiter_for_the_gil_is_starved_even_if_it_is_caught_awake)
{
    struct observation awake = at(0, IN_CALL(1, 10)), waiting = awake, holding = awake;
    waiting.asleep = waiting.awaits_gil = holding.holds_gil = true;
    struct progress_state waited = progress_after(&OF_DUMP, &waiting);
    waited = progress_after(&waited, &waiting);
    struct progress_state woken = progress_after(&waited, &awake);
    struct progress_state served = progress_after(&waited, &holding);
    assert_int_equal(progress_in_one_place(&woken), PROGRESS_STARVED);
    assert_int_equal(progress_in_one_place(&served), PROGRESS_SPINNING);
}

TEST(the_variables_of_another_location_have_not_changed)
{
    struct progress_state thread = see(OF_DUMP, with_variables(at(1, IN_CALL(1, 10)), 7));
    thread = see(thread, with_variables(at(2, IN_CALL(2, 10)), 8));
    assert_int_equal(thread.movement, MOVEMENT_MOVED);
    assert_false(thread.variables_changed);
}

TEST(a_dump_does_not_judge_a_thread_with_no_frames)
{
    struct observation nothing = with_variables(at(2, (struct place){0}), 0);
    assert_int_equal(see(see(OF_DUMP, nothing), nothing).movement, MOVEMENT_UNKNOWN);
    assert_int_equal(see(see(OF_DUMP, at(1, IN_CALL(1, 10))), nothing).movement, MOVEMENT_UNKNOWN);
}

TEST(a_breakpoint_tells_a_loop_around_a_call_from_one_endless_call)
{
    struct progress_state thread = see(EMPTY, at(1, IN_CALL(1, 10)));
    struct observation again = at(2, IN_CALL(1, 10));
    again.used_cpu = true;
    again.breakpoint = RETURN_NOT_HIT;
    assert_int_equal(see(thread, again).movement, MOVEMENT_NONE);
    again.breakpoint = RETURN_HIT;
    assert_int_equal(see(thread, again).movement, MOVEMENT_CALL_REPEATED);
    assert_int_equal(see(thread, again).moved_at, 1);
}

TEST(without_a_breakpoint_cpu_time_counts_unless_the_wait_spins)
{
    struct observation working = at(1, IN_CALL(1, 10));
    working.used_cpu = true;
    struct observation spinning = working;
    spinning.wait_uses_cpu = true;
    assert_int_equal(see(see(EMPTY, working), working).movement, MOVEMENT_CALL_REPEATED);
    assert_int_equal(see(see(EMPTY, working), spinning).movement, MOVEMENT_NONE);
    assert_int_equal(see(see(EMPTY, spinning), working).movement, MOVEMENT_NONE);
}

TEST(stacks_differ_from_the_first_frame_on_another_line)
{
    struct stack_table table CLEANUP(stack_table_clear) = {0};
    const struct stack *root = push(&table, NULL, PYTHON("main", 3));
    const struct stack *before =
        push(&table, push(&table, root, PYTHON("step", 10)), NATIVE("dot", 0x10));
    const struct stack *after =
        push(&table, push(&table, root, PYTHON("step", 11)), NATIVE("dot", 0x10));
    assert_int_equal(between(before, after).movement, MOVEMENT_MOVED);
    assert_int_equal(between(before, after).unchanged_depth, 1);
    assert_int_equal(between(root, after).movement, MOVEMENT_MOVED);
    assert_int_equal(between(NULL, after).unchanged_depth, 0);
}

TEST(plumbing_and_the_innermost_native_address_are_no_move)
{
    struct stack_table table CLEANUP(stack_table_clear) = {0};
    const struct stack *stacks[2];
    for (remote_addr i = 0; i < 2; i++) {
        struct frame evaluator = NATIVE("eval", 0x100 + i);
        evaluator.plumbing = true;
        stacks[i] = push(&table, push(&table, NULL, evaluator), PYTHON("step", 10));
        stacks[i] = push(&table, stacks[i], NATIVE("dot", 0x10 + i));
    }
    assert_int_equal(between(stacks[0], stacks[1]).movement, MOVEMENT_NONE);
    assert_int_equal(between(stacks[0], stacks[1]).unchanged_depth, 2);
    /* In a frame that has a callee, another address is another call site. */
    struct frame callee = NATIVE("memcpy", 0x200);
    assert_int_equal(
        between(push(&table, stacks[0], callee), push(&table, stacks[1], callee)).unchanged_depth,
        1);
}

GROUP(progress, cmocka_unit_test(a_waiter_for_the_gil_is_starved_even_if_it_is_caught_awake),
      cmocka_unit_test(the_first_observation_is_a_move),
      cmocka_unit_test(a_thread_in_the_same_call_keeps_the_time_of_its_last_move),
      cmocka_unit_test(a_call_from_another_line_is_a_move),
      cmocka_unit_test(the_line_does_not_count_while_a_function_runs_its_own_code),
      cmocka_unit_test(a_changed_variable_is_a_move_for_a_thread_that_is_followed),
      cmocka_unit_test(locations_and_variables_can_be_observed_apart),
      cmocka_unit_test(a_dump_compares_each_location_with_the_first),
      cmocka_unit_test(a_dump_takes_a_counting_busy_wait_for_spinning_until_it_makes_a_call),
      cmocka_unit_test(the_variables_of_another_location_have_not_changed),
      cmocka_unit_test(a_dump_does_not_judge_a_thread_with_no_frames),
      cmocka_unit_test(a_breakpoint_tells_a_loop_around_a_call_from_one_endless_call),
      cmocka_unit_test(without_a_breakpoint_cpu_time_counts_unless_the_wait_spins),
      cmocka_unit_test(stacks_differ_from_the_first_frame_on_another_line),
      cmocka_unit_test(plumbing_and_the_innermost_native_address_are_no_move))

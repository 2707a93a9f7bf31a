/* Tests the sampler's tick clock: which slots count as late or lost, and where jitter puts a
 * tick. */
#include "sampler/tick_clock.h"
#include "unit.h"

static struct tick_clock after_first_tick(int64_t cost)
{
    struct tick_clock tick_clock = {.interval = MILLISECOND};
    tick_clock_begin(&tick_clock, 0);
    tick_clock_end(&tick_clock, cost);
    return tick_clock;
}

TEST(a_tick_just_past_its_slot_is_not_late)
{
    struct tick_clock tick_clock = after_first_tick(0);
    tick_clock_begin(&tick_clock, 2 * MILLISECOND + MICROSECOND);
    assert_int_equal(tick_clock.slot, 1);
    assert_int_equal(tick_clock.late, 0);
}

TEST(a_slow_sample_stands_for_the_slots_that_it_took)
{
    struct tick_clock tick_clock = after_first_tick(100 * MILLISECOND);
    tick_clock_begin(&tick_clock, 101 * MILLISECOND);
    assert_int_equal(tick_clock.slot, 101);
    assert_int_equal(tick_clock.late, 100);
    assert_int_equal(tick_clock.lost, 0);
}

TEST(no_sample_stands_for_a_gap_that_it_did_not_cause)
{
    struct tick_clock tick_clock = after_first_tick(MICROSECOND);
    tick_clock_begin(&tick_clock, 101 * MILLISECOND);
    assert_int_equal(tick_clock.late, 100);
    assert_int_equal(tick_clock.lost, 100);
}

TEST(jitter_covers_the_slot_and_stays_in_it)
{
    struct tick_clock tick_clock = {.interval = SECOND, .jitter = true};
    unsigned tenths = 0;
    for (int64_t slot = 1; slot < 1000; slot++) {
        tick_clock_end(&tick_clock, 0);
        assert_int_equal(tick_clock.due / SECOND, slot);
        tenths |= 1U << (tick_clock.due % SECOND * 10 / SECOND);
    }
    assert_int_equal(tenths, 0x3ff);
}

GROUP(sampler, cmocka_unit_test(a_tick_just_past_its_slot_is_not_late),
      cmocka_unit_test(a_slow_sample_stands_for_the_slots_that_it_took),
      cmocka_unit_test(no_sample_stands_for_a_gap_that_it_did_not_cause),
      cmocka_unit_test(jitter_covers_the_slot_and_stays_in_it))

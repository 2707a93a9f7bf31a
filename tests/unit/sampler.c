#include "sampler/tick_clock.h"
#include "unit.h"

static struct metronome after_first_tick(int64_t cost)
{
    struct metronome metronome = {.interval = MILLISECOND};
    metronome_begin(&metronome, 0);
    metronome_end(&metronome, cost);
    return metronome;
}

TEST(a_tick_just_past_its_slot_is_not_late)
{
    struct metronome metronome = after_first_tick(0);
    metronome_begin(&metronome, 2 * MILLISECOND + MICROSECOND);
    assert_int_equal(metronome.slot, 1);
    assert_int_equal(metronome.late, 0);
}

TEST(a_slow_sample_stands_for_the_slots_that_it_took)
{
    struct metronome metronome = after_first_tick(100 * MILLISECOND);
    metronome_begin(&metronome, 101 * MILLISECOND);
    assert_int_equal(metronome.slot, 101);
    assert_int_equal(metronome.late, 100);
    assert_int_equal(metronome.lost, 0);
}

TEST(no_sample_stands_for_a_gap_that_it_did_not_cause)
{
    struct metronome metronome = after_first_tick(MICROSECOND);
    metronome_begin(&metronome, 101 * MILLISECOND);
    assert_int_equal(metronome.late, 100);
    assert_int_equal(metronome.lost, 100);
}

TEST(jitter_covers_the_slot_and_stays_in_it)
{
    struct metronome metronome = {.interval = SECOND, .jitter = true};
    unsigned tenths = 0;
    for (int64_t slot = 1; slot < 1000; slot++) {
        metronome_end(&metronome, 0);
        assert_int_equal(metronome.due / SECOND, slot);
        tenths |= 1U << metronome.due % SECOND * 10 / SECOND;
    }
    assert_int_equal(tenths, 0x3ff);
}

GROUP(sampler, cmocka_unit_test(a_tick_just_past_its_slot_is_not_late),
      cmocka_unit_test(a_slow_sample_stands_for_the_slots_that_it_took),
      cmocka_unit_test(no_sample_stands_for_a_gap_that_it_did_not_cause),
      cmocka_unit_test(jitter_covers_the_slot_and_stays_in_it))

/* The signs from which a thread is judged unsafe to interrupt. */
#include "capture/stop_risk.h"
#include "unit.h"

#define START SECOND
#define IDLE ((struct lwp_activity){0})

static struct stop_risk observed(struct lwp_activity first, struct lwp_activity second, int64_t gap)
{
    struct stop_risk risk = {0};
    stop_risk_observe(&risk, &first, START);
    stop_risk_observe(&risk, &second, START + gap);
    return risk;
}

static enum risk_level level_after(struct lwp_activity first, struct lwp_activity second,
                                   int64_t gap)
{
    struct stop_risk risk = observed(first, second, gap);
    return stop_risk_level(&risk, RISK_WHEN_RUNNING, START + gap);
}

TEST(a_running_thread_must_be_observed_for_a_while)
{
    assert_int_equal(level_after(IDLE, IDLE, MILLISECOND), RISK_UNKNOWN);
    assert_int_equal(level_after(IDLE, IDLE, 50 * MILLISECOND), RISK_LOW);
    struct stop_risk risk = observed(IDLE, IDLE, 0);
    assert_int_equal(stop_risk_level(&risk, RISK_IN_BYTECODE, START), RISK_LOW);
}

TEST(large_transfers_are_a_sign_and_small_ones_are_not)
{
    struct lwp_activity large = {.written_bytes = 1 << 20, .write_calls = 2};
    struct lwp_activity small = {.written_bytes = 1 << 20, .write_calls = 256};
    struct lwp_activity read = {.read_bytes = 1 << 20, .read_calls = 1};
    assert_int_equal(level_after(IDLE, large, SECOND), RISK_HIGH);
    assert_int_equal(level_after(IDLE, read, SECOND), RISK_HIGH);
    assert_int_equal(level_after(IDLE, small, SECOND), RISK_LOW);
    large.disk_bytes = large.written_bytes;
    assert_int_equal(level_after(IDLE, large, SECOND), RISK_LOW);
}

TEST(transfers_before_the_first_observation_ask_for_a_longer_one)
{
    struct lwp_activity large = {.written_bytes = 1 << 20, .write_calls = 1};
    assert_int_equal(level_after(large, large, 50 * MILLISECOND), RISK_UNKNOWN);
    assert_int_equal(level_after(large, large, SECOND), RISK_LOW);
}

TEST(system_time_is_a_sign_but_no_proof_of_fragile_calls)
{
    struct lwp_activity busy = {.system_time = SECOND, .user_time = 10 * MILLISECOND};
    struct stop_risk risk = observed(IDLE, busy, SECOND);
    assert_int_equal(stop_risk_level(&risk, RISK_WHEN_RUNNING, START + SECOND), RISK_HIGH);
    assert_false(stop_risk_has_fragile_calls(&risk, START + SECOND));
}

TEST(many_short_calls_are_a_sign_only_if_the_thread_sleeps_in_them)
{
    struct lwp_activity yielding = {.system_time = 900 * MILLISECOND,
                                    .user_time = 100 * MILLISECOND};
    assert_int_equal(level_after(IDLE, yielding, SECOND), RISK_LOW);
    yielding.sleeps = 1000;
    assert_int_equal(level_after(IDLE, yielding, SECOND), RISK_HIGH);
}

TEST(a_sign_that_recurs_is_remembered_for_longer_than_its_interval)
{
    struct stop_risk risk = observed(IDLE, IDLE, SECOND);
    stop_risk_add_sign(&risk, 10 * SECOND);
    assert_int_equal(stop_risk_level(&risk, RISK_WHEN_RUNNING, 12 * SECOND), RISK_LOW);
    stop_risk_add_sign(&risk, 15 * SECOND);
    assert_int_equal(stop_risk_level(&risk, RISK_WHEN_RUNNING, 21 * SECOND), RISK_HIGH);
    assert_int_equal(stop_risk_level(&risk, RISK_WHEN_RUNNING, 26 * SECOND), RISK_LOW);
}

TEST(a_call_site_is_trusted_only_after_a_quiet_observation)
{
    struct call_sites sites = {0};
    struct stop_risk risk = observed(IDLE, IDLE, 0);
    assert_false(stop_risk_visit_site(&risk, &sites, 7, START));
    assert_false(stop_risk_visit_site(&risk, &sites, 7, 2 * START));
    stop_risk_observe(&risk, &IDLE, 2 * START);
    assert_true(stop_risk_visit_site(&risk, &sites, 7, 2 * START));
    assert_false(stop_risk_visit_site(&risk, &sites, 8, 2 * START));
    stop_risk_add_sign(&risk, 3 * START);
    assert_false(stop_risk_visit_site(&risk, &sites, 7, 9 * START));
}

GROUP(stop_risk, cmocka_unit_test(a_running_thread_must_be_observed_for_a_while),
      cmocka_unit_test(large_transfers_are_a_sign_and_small_ones_are_not),
      cmocka_unit_test(transfers_before_the_first_observation_ask_for_a_longer_one),
      cmocka_unit_test(system_time_is_a_sign_but_no_proof_of_fragile_calls),
      cmocka_unit_test(many_short_calls_are_a_sign_only_if_the_thread_sleeps_in_them),
      cmocka_unit_test(a_sign_that_recurs_is_remembered_for_longer_than_its_interval),
      cmocka_unit_test(a_call_site_is_trusted_only_after_a_quiet_observation))

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/util.h"
#include "bpf/records.h"
#include "model/trend.h"

#define START (1000 * NS_PER_SECOND)
#define STEP_MS 10
#define LOOK_MS 100
#define LEAST 10

typedef uint64_t curve(uint64_t ms, uint64_t parameter);

struct verdicts {
    unsigned looks, growing;
};

/* Follows a curve from its start, and looks at the trend between two times. */
static struct verdicts follow(curve *value, uint64_t parameter, uint64_t from_ms, uint64_t to_ms)
{
    struct verdicts verdicts = {0};
    struct trend trend = {0};
    struct growth growth;

    for (uint64_t ms = 0; ms <= to_ms; ms += STEP_MS) {
        trend_set(&trend, START + ms * NS_PER_MS, value(ms, parameter));
        if (ms >= from_ms && ms % LOOK_MS == 0) {
            verdicts.looks++;
            verdicts.growing += trend_grows(&trend, START + ms * NS_PER_MS, LEAST, &growth);
        }
    }
    assert_true(verdicts.looks > 0);
    return verdicts;
}

static void expect_growth(struct verdicts verdicts)
{
    assert_int_equal(verdicts.growing, verdicts.looks);
}

static uint64_t steady(UNUSED uint64_t ms, uint64_t level)
{
    return level;
}

static uint64_t ramp(uint64_t ms, uint64_t ms_for_each)
{
    return ms / ms_for_each;
}

static uint64_t ramp_until(uint64_t ms, uint64_t end_ms)
{
    return MIN(ms, end_ms) / STEP_MS;
}

static uint64_t ramp_from(uint64_t ms, uint64_t start_ms)
{
    return 1000 + (MAX(ms, start_ms) - start_ms) / STEP_MS;
}

static uint64_t step_at(uint64_t ms, uint64_t step_ms)
{
    return ms < step_ms ? 100 : 10000;
}

static uint64_t sawtooth(uint64_t ms, uint64_t period_ms)
{
    return ms % period_ms / STEP_MS;
}

static uint64_t rising_sawtooth(uint64_t ms, uint64_t period_ms)
{
    return sawtooth(ms, period_ms) + ms / period_ms * 5;
}

static uint64_t noise(uint64_t ms, uint64_t seed)
{
    return 1000 + hash_word(hash_word(1, seed), ms) % 100;
}

static uint64_t noisy_ramp(uint64_t ms, uint64_t seed)
{
    return noise(ms, seed) + ms / STEP_MS;
}

static void steady_value_does_not_grow(void **state UNUSED)
{
    assert_int_equal(follow(steady, 1000, 0, 60000).growing, 0);
}

static void ramp_grows_from_two_seconds_on_however_wide_the_windows_get(void **state UNUSED)
{
    assert_int_equal(follow(ramp, STEP_MS, 0, 1900).growing, 0);
    expect_growth(follow(ramp, STEP_MS, 2000, 600000));
}

static void slow_ramp_grows_once_it_has_risen_enough(void **state UNUSED)
{
    assert_int_equal(follow(ramp, 10000, 0, 99000).growing, 0);
    expect_growth(follow(ramp, 10000, 300000, 600000));
}

static void growth_says_how_much_and_for_how_long(void **state UNUSED)
{
    struct trend trend = {0};
    struct growth growth;

    for (uint64_t ms = 0; ms <= 20000; ms += STEP_MS)
        trend_set(&trend, START + ms * NS_PER_MS, 5000 + ms);
    assert_true(trend_grows(&trend, START + 20 * NS_PER_SECOND, LEAST, &growth));
    assert_in_range(growth.duration, 10 * NS_PER_SECOND, 20 * NS_PER_SECOND);
    assert_in_range(growth.amount, growth.duration / NS_PER_MS - STEP_MS,
                    growth.duration / NS_PER_MS + STEP_MS);
}

static void ramp_after_a_long_calm_grows(void **state UNUSED)
{
    expect_growth(follow(ramp_from, 60000, 90000, 200000));
}

static void ramp_that_has_been_flat_for_half_the_run_does_not_grow(void **state UNUSED)
{
    for (uint64_t end_ms = 1000; end_ms < 30000; end_ms += 1300)
        assert_int_equal(follow(ramp_until, end_ms, 2 * end_ms, 4 * end_ms).growing, 0);
}

static void ramp_that_has_been_flat_for_a_third_of_the_run_does_not_grow(void **state UNUSED)
{
    for (uint64_t end_ms = 2000; end_ms < 30000; end_ms += 1300)
        assert_int_equal(follow(ramp_until, end_ms, 3 * end_ms / 2, 2 * end_ms).growing, 0);
}

static void single_step_is_no_growth(void **state UNUSED)
{
    for (uint64_t step_ms = 500; step_ms < 10000; step_ms += 700)
        assert_int_equal(follow(step_at, step_ms, 0, 30000).growing, 0);
}

static void quick_sawtooth_does_not_grow(void **state UNUSED)
{
    for (uint64_t period_ms = 50; period_ms <= 1000; period_ms += 10)
        assert_int_equal(follow(sawtooth, period_ms, 0, 30000).growing, 0);
}

static void slow_sawtooth_does_not_grow_after_its_first_tooth(void **state UNUSED)
{
    for (uint64_t period_ms = 1000; period_ms <= 20000; period_ms += 130)
        assert_int_equal(follow(sawtooth, period_ms, period_ms, 8 * period_ms).growing, 0);
}

static void sawtooth_whose_floor_rises_grows(void **state UNUSED)
{
    expect_growth(follow(rising_sawtooth, 500, 10000, 60000));
}

static void noise_does_not_grow(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < 200; seed++)
        assert_int_equal(follow(noise, seed, 0, 20000).growing, 0);
}

static void ramp_under_noise_grows(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < 50; seed++)
        expect_growth(follow(noisy_ramp, seed, 5000, 20000));
}

static void silence_and_a_clock_that_runs_back_are_no_growth(void **state UNUSED)
{
    struct trend trend = {0};
    struct growth growth;

    assert_false(trend_grows(&trend, START, 0, &growth));
    for (uint64_t i = 0; i < 100; i++)
        trend_set(&trend, START - i * NS_PER_SECOND, i * 100);
    assert_false(trend_grows(&trend, START + 3 * NS_PER_SECOND, LEAST, &growth));
    assert_false(trend_grows(&trend, UINT64_MAX, LEAST, &growth));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steady_value_does_not_grow),
        cmocka_unit_test(ramp_grows_from_two_seconds_on_however_wide_the_windows_get),
        cmocka_unit_test(slow_ramp_grows_once_it_has_risen_enough),
        cmocka_unit_test(growth_says_how_much_and_for_how_long),
        cmocka_unit_test(ramp_after_a_long_calm_grows),
        cmocka_unit_test(ramp_that_has_been_flat_for_half_the_run_does_not_grow),
        cmocka_unit_test(ramp_that_has_been_flat_for_a_third_of_the_run_does_not_grow),
        cmocka_unit_test(single_step_is_no_growth),
        cmocka_unit_test(quick_sawtooth_does_not_grow),
        cmocka_unit_test(slow_sawtooth_does_not_grow_after_its_first_tooth),
        cmocka_unit_test(sawtooth_whose_floor_rises_grows),
        cmocka_unit_test(noise_does_not_grow),
        cmocka_unit_test(ramp_under_noise_grows),
        cmocka_unit_test(silence_and_a_clock_that_runs_back_are_no_growth),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

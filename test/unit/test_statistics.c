/* Statistics against printed tables, and against how often they are right on made-up repeats. */
#include "test/unit/check.h"

#include "base/statistics.h"

#define TRIALS 2000
#define MOST_REPEATS 10

static void draw(GRand *random, double centre, double deviation, double *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        double radius = sqrt(-2 * log(1 - g_rand_double(random)));

        values[i] = centre * exp(deviation * radius * cos(2 * G_PI * g_rand_double(random)));
    }
}

static void test_the_median_leaves_its_input_alone(void **state G_GNUC_UNUSED)
{
    double values[] = {9, 1, 4, 2};

    assert_true(isnan(median_of(values, 0)));
    assert_near(median_of(values, 1), 9, 0);
    assert_near(median_of(values, 3), 4, 0);
    assert_near(median_of(values, 4), 3, 0);
    assert_near(values[0], 9, 0);
}

static void test_quantiles_match_the_tables(void **state G_GNUC_UNUSED)
{
    static const double table[][3] = {
        {0.975, 1, 12.706}, {0.975, 2, 4.303},        {0.975, 5, 2.571},
        {0.975, 30, 2.042}, {0.995, 1, 63.657},       {0.8, 4, 0.941},
        {0.025, 9, -2.262}, {0.975, INFINITY, 1.960}, {0.5, 3, 0},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(table); i++)
        assert_near(student_t_quantile(table[i][0], table[i][1]), table[i][2], 0.0002);
    assert_true(fabs(student_t_quantile(0.5, 3)) < 1e-6);
    assert_true(isnan(student_t_quantile(0.975, 0)));
    assert_true(isnan(student_t_quantile(1, 5)));
}

static void test_one_repeat_shows_nothing(void **state G_GNUC_UNUSED)
{
    double one[] = {100}, three[] = {200, 200, 200};
    struct centre centre = centre_of(one, 1);
    struct comparison comparison = compare_repeats(one, 1, three, 3);

    assert_near(centre.median, 100, 0);
    assert_true(isnan(centre.low) && isnan(centre.high));
    assert_near(comparison.ratio, 2, 1e-9);
    assert_true(isnan(comparison.low) && isnan(comparison.detectable));
    assert_false(comparison.significant);
}

static void test_two_repeats_show_little(void **state G_GNUC_UNUSED)
{
    double before[] = {100, 104}, after[] = {108, 112};
    struct centre centre = centre_of(before, 2);

    assert_near(log(centre.high / centre.low), 12.706 * log(1.04), 0.0002);
    assert_false(compare_repeats(before, 2, after, 2).significant);
}

static void test_zero_has_a_centre_but_no_ratio(void **state G_GNUC_UNUSED)
{
    double values[] = {0, 1, 2};
    struct comparison comparison = compare_repeats(values, 3, values + 1, 2);

    assert_near(centre_of(values, 3).high, 1 + 4.303 / sqrt(3), 0.0002);
    assert_true(isnan(comparison.ratio));
    assert_false(comparison.significant);
    assert_true(isnan(compare_repeats(values, 0, values + 1, 2).ratio));
}

static void test_the_interval_holds_the_centre(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (size_t count = 2; count <= 6; count += 2) {
        unsigned held = 0;

        for (unsigned trial = 0; trial < TRIALS; trial++) {
            double values[MOST_REPEATS];
            struct centre centre;

            draw(random, 500, 0.1, values, count);
            centre = centre_of(values, count);
            assert_true(centre.low <= centre.median && centre.median <= centre.high);
            held += centre.low <= 500 && 500 <= centre.high;
        }
        assert_in_range(held, 0.935 * TRIALS, 0.965 * TRIALS);
    }
}

static double share_significant(size_t m, size_t n, double factor, double *detectable)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    double found = 0;

    *detectable = 0;
    for (unsigned trial = 0; trial < TRIALS; trial++) {
        double before[MOST_REPEATS], after[MOST_REPEATS];
        struct comparison comparison;

        draw(random, 500, 0.03, before, m);
        draw(random, 500 * factor, 0.03, after, n);
        comparison = compare_repeats(before, m, after, n);
        found += comparison.significant;
        *detectable += comparison.detectable / TRIALS;
    }
    return found / TRIALS;
}

static void test_false_alarms_stay_within_one_in_twenty(void **state G_GNUC_UNUSED)
{
    static const size_t counts[][2] = {{2, 2}, {3, 3}, {2, 10}, {10, 10}};
    double detectable;

    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
        assert_true(share_significant(counts[i][0], counts[i][1], 1, &detectable) <= 0.06);
}

static void test_the_detectable_change_is_found_four_times_in_five(void **state G_GNUC_UNUSED)
{
    double detectable;

    share_significant(6, 6, 1, &detectable);
    assert_near(share_significant(6, 6, 1 + detectable, &detectable), 0.8, 0.05);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_median_leaves_its_input_alone),
        cmocka_unit_test(test_quantiles_match_the_tables),
        cmocka_unit_test(test_one_repeat_shows_nothing),
        cmocka_unit_test(test_two_repeats_show_little),
        cmocka_unit_test(test_zero_has_a_centre_but_no_ratio),
        cmocka_unit_test(test_the_interval_holds_the_centre),
        cmocka_unit_test(test_false_alarms_stay_within_one_in_twenty),
        cmocka_unit_test(test_the_detectable_change_is_found_four_times_in_five),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Change detection, on seeded series whose answer is known. */
#include "history/metric_series.h"
#include "test/unit/check.h"

#define TRIALS 1000
#define NOISE 0.05
#define THRESHOLD 0.05
#define MOST_RUNS 200

/* Speed is multiplied by `factor` from run `from` until run `to`, counted from zero. */
struct event {
    unsigned from, to;
    double factor;
};

struct story {
    unsigned runs;
    struct event events[2];
    double drift;       /* the loss over the whole series, as a logarithm */
    double correlation; /* of each run's noise with the one before */
};

typedef bool outcome_test(const struct series *series, const struct story *story);
typedef struct metric_series Track;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Track, metric_series_free)

static double normal(GRand *random)
{
    double radius = sqrt(-2 * log1p(-g_rand_double(random)));

    return radius * cos(2 * G_PI * g_rand_double(random));
}

static void draw(const struct series *series, const struct story *story, GRand *random)
{
    double noise = normal(random), kept = story->correlation;

    for (unsigned i = 0; i < story->runs; i++) {
        double *figures = ENTRY_AT(series->entries, i)->figures;

        noise = kept * noise + sqrt(1 - kept * kept) * normal(random);
        figures[FIGURE_PER_SECOND] =
            1000 * (1 + NOISE * noise) * exp(-story->drift * i / story->runs);
        for (const struct event *event = story->events; event < story->events + 2; event++)
            figures[FIGURE_PER_SECOND] *= i >= event->from && i < event->to ? event->factor : 1;
        for (enum entry_figure count = FIGURE_FLUSHES; count <= FIGURE_WAL_BYTES; count++)
            figures[count] = 100 * (1 + NOISE * normal(random));
    }
}

static double share_that(outcome_test *passes, struct story story)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(story.runs);
    g_autoptr(GPtrArray) entries = entries_new();
    struct series series = {.entries = entries};
    unsigned count = 0;

    while (entries->len < story.runs)
        g_ptr_array_add(entries, entry_new());
    for (unsigned trial = 0; trial < TRIALS; trial++) {
        draw(&series, &story, random);
        count += passes(&series, &story);
    }
    return (double)count / TRIALS;
}

static bool has_any_change(const struct series *series, const struct story *story G_GNUC_UNUSED)
{
    for (enum metric metric = 0; metric < METRIC_PLAN; metric++) {
        g_autoptr(Track) metric_series = metric_series_new(series, metric, THRESHOLD);

        if (metric_series_last_level(metric_series))
            return true;
    }
    return false;
}

static bool starts_near(const struct metric_series *metric_series, unsigned run)
{
    for (unsigned level = 1; level <= metric_series_last_level(metric_series); level++)
        if (abs((int)LEVEL_AT(&metric_series->levels, level)->start - (int)run) <= 1)
            return true;
    return false;
}

static bool places_every_step(const struct series *series, const struct story *story)
{
    g_autoptr(Track) metric_series = metric_series_new(series, METRIC_THROUGHPUT, THRESHOLD);

    for (const struct event *event = story->events; event < story->events + 2; event++)
        if (event->to - event->from >= LASTING_RUNS &&
            (!starts_near(metric_series, event->from) ||
             (event->to < story->runs && !starts_near(metric_series, event->to))))
            return false;
    return true;
}

static bool finds_a_drift(const struct series *series, const struct story *story G_GNUC_UNUSED)
{
    g_autoptr(Track) metric_series = metric_series_new(series, METRIC_THROUGHPUT, THRESHOLD);

    return metric_series_last_level(metric_series) && LEVEL_AT(&metric_series->levels, 1)->gradual;
}

static bool finds_the_end_unusual(const struct series *series,
                                  const struct story *story G_GNUC_UNUSED)
{
    g_autoptr(Track) metric_series = metric_series_new(series, METRIC_THROUGHPUT, THRESHOLD);

    return metric_series->levels.unusual > 0;
}

static struct story step(unsigned runs, unsigned at, double factor)
{
    return (struct story){runs, .events = {{at, runs, factor}}};
}

static void test_accuracy(void **state G_GNUC_UNUSED)
{
    static const unsigned lengths[] = {8, 12, 20, 30, 60, MOST_RUNS};

    print_message("| runs | false alarms | 15%% slower, placed | 15%% faster, placed | 15%% slower "
                  "for the last three, placed | false alarms, with a correlation of 0.5 |\n");
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
        unsigned runs = lengths[i], at = runs * 7 / 12;
        double alarms = share_that(has_any_change, (struct story){.runs = runs});
        double slower = share_that(places_every_step, step(runs, at, 0.85));
        double faster = share_that(places_every_step, step(runs, at, 1.15));

        print_message("| %u | %.1f%% | %.0f%% | %.0f%% | %.0f%% | %.1f%% |\n", runs, 100 * alarms,
                      100 * slower, 100 * faster,
                      100 * share_that(places_every_step, step(runs, runs - LASTING_RUNS, 0.85)),
                      100 * share_that(has_any_change, (struct story){runs, .correlation = 0.5}));
        check(alarms < 0.05, "%u runs", runs);
        check(runs < 12 || slower >= 0.9, "%u runs", runs);
        check(runs < 20 || faster >= 0.9, "%u runs", runs);
    }
}

static void test_bad_nights_do_not_last(void **state G_GNUC_UNUSED)
{
    const struct event nights[] = {
        {0, 1, 0.3}, {9, 10, 0.3}, {9, 11, 0.5}, {19, 20, 0.5}, {18, 20, 0.5}};

    for (size_t i = 0; i < G_N_ELEMENTS(nights); i++) {
        struct story story = {20, .events = {nights[i]}};
        double unusual = share_that(finds_the_end_unusual, story);

        check(share_that(has_any_change, story) < 0.05, "line %zu", i);
        check(nights[i].to == story.runs ? unusual > 0.95 : unusual < 0.02, "line %zu", i);
    }
}

static void test_several_steps(void **state G_GNUC_UNUSED)
{
    const struct story stories[] = {
        {60, .events = {{20, 60, 0.8}, {40, 60, 0.8}}},
        {60, .events = {{30, 36, 0.75}}},
        {30, .events = {{15, 30, 0.85}, {5, 6, 0.2}}},
        {30, .events = {{15, 30, 0.8}, {15, 16, 0.3}}},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(stories); i++)
        check(share_that(places_every_step, stories[i]) >= 0.9, "line %zu", i);
}

static void test_a_drift_is_told_from_a_step(void **state G_GNUC_UNUSED)
{
    assert_true(share_that(finds_a_drift, (struct story){100, .drift = 0.3}) > 0.8);
    assert_true(share_that(finds_a_drift, step(100, 50, 0.85)) < 0.01);
}

static void test_series_without_noise(void **state G_GNUC_UNUSED)
{
    const struct sensitivity sensitivity = {0.05, 0.04};
    const double values[] = {7, 7, 7, 7, 7.04, 7.04, 7.04, 8, 8, 8};

    for (unsigned count = 0; count <= G_N_ELEMENTS(values); count++) {
        struct levels levels = levels_of(values, count, sensitivity);

        assert_int_equal(levels.list->len, count == G_N_ELEMENTS(values) ? 2 : count > 0);
        assert_int_equal(levels.unusual, count == 8 || count == 9 ? count - 7 : 0);
        levels_clear(&levels);
    }
}

static void test_one_bad_night_does_not_hide_a_step(void **state G_GNUC_UNUSED)
{
    for (unsigned night = 0; night < 8; night++) {
        double values[] = {7, 7.01, 7, 7.01, 6, 6.01, 6, 6.01};
        struct levels levels;

        values[night] -= 0.2;
        levels = levels_of(values, G_N_ELEMENTS(values), (struct sensitivity){0.05, 0.04});
        check(levels.list->len == 2 && LEVEL_AT(&levels, 1)->start == 4, "night %u", night);
        levels_clear(&levels);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_accuracy),
        cmocka_unit_test(test_bad_nights_do_not_last),
        cmocka_unit_test(test_several_steps),
        cmocka_unit_test(test_a_drift_is_told_from_a_step),
        cmocka_unit_test(test_series_without_noise),
        cmocka_unit_test(test_one_bad_night_does_not_hide_a_step),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

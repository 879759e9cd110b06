#include "history/levels.h"

#include <math.h>
#include <stdlib.h>

#include "base/statistics.h"

#define MIN_DEVIATION 0.001 /* a count can repeat exactly */
#define OUTLIER_DEVIATIONS 5
#define NEARBY 10 /* values on each side from which local noise is estimated */
#define MAX_CORRELATION 0.7
#define SHORT_SERIES 12
#define UNUSUAL_CHANCE 0.005
#define APART_DEVIATIONS 3

/* A likelihood-ratio threshold in units of the noise variance: 2 ln 20. */
#define LIKELIHOOD_THRESHOLD 6

/* The median distance between two normal values, in deviations. */
#define MEDIAN_GAP 0.954

/* A segmentation of the values that are not outliers. */
struct segmentation {
    unsigned count;
    unsigned *indexes; /* each value's index in the whole series */
    double *values;
    double *sums, *squares; /* prefix sums */
    GArray *boundaries;     /* of unsigned, rising, from 0 to `count` */
};

struct index_range {
    unsigned start, end;
};

struct split {
    unsigned at;
    double gain; /* the reduction in the sum of squared residuals */
};

#define BOUNDARY(fit, i) g_array_index((fit)->boundaries, unsigned, i)
#define LEVEL_COUNT(fit) ((fit)->boundaries->len - 1)

/* Estimates the noise from successive differences, which is robust to steps and outliers. */
static double robust_deviation(const double *values, unsigned count)
{
    double *gaps = g_new(double, count), median;

    for (unsigned i = 1; i < count; i++)
        gaps[i - 1] = fabs(values[i] - values[i - 1]);
    median = median_of(gaps, count - 1);
    g_free(gaps);
    return fmax(median / MEDIAN_GAP, MIN_DEVIATION);
}

static struct index_range around(unsigned at, unsigned radius, unsigned count)
{
    unsigned end = MIN(MAX(at, radius) + radius + 1, count);

    return (struct index_range){end - MIN(end, 2 * radius + 1), end};
}

/* This window's median follows lasting changes and ignores shorter ones. */
static double running_median(const double *values, unsigned count, unsigned at)
{
    struct index_range window = around(at, LASTING_RUNS - 1, count);

    return median_of(values + window.start, window.end - window.start);
}

static bool is_outlier(const double *values, unsigned count, unsigned at, double deviation)
{
    struct index_range period = around(at, NEARBY, count);
    double distance = fabs(values[at] - running_median(values, count, at));

    /* Just before a step, one outlier can be the running median of its sound neighbours. */
    if (at >= LASTING_RUNS)
        distance =
            fmin(distance, fabs(values[at] - median_of(values + at - LASTING_RUNS, LASTING_RUNS)));
    return distance > OUTLIER_DEVIATIONS * deviation &&
           distance > OUTLIER_DEVIATIONS *
                          robust_deviation(values + period.start, period.end - period.start);
}

/* Whether `at` is among LASTING_RUNS in a row that all lie far to one side of those before. */
static bool is_lasting(const double *values, unsigned count, unsigned at, double far)
{
    for (unsigned start = MAX(at + 1, MIN_RUNS) - LASTING_RUNS;
         start <= at && start + LASTING_RUNS <= count; start++) {
        unsigned past = MIN(start, 2 * NEARBY);
        double usual = median_of(values + start - past, past);
        int side = 0;

        for (unsigned i = start; i < start + LASTING_RUNS; i++)
            side += (values[i] - usual > far) - (usual - values[i] > far);
        if (abs(side) == LASTING_RUNS)
            return true;
    }
    return false;
}

static struct segmentation fit_new(const double *values, unsigned count, double deviation)
{
    struct segmentation fit = {
        .indexes = g_new0(unsigned, count),
        .values = g_new0(double, count),
        .sums = g_new0(double, count + 1),
        .squares = g_new0(double, count + 1),
        .boundaries = g_array_new(false, false, sizeof(unsigned)),
    };

    for (unsigned i = 0; i < count; i++) {
        double value = values[i];

        if (is_outlier(values, count, i, deviation)) {
            if (!is_lasting(values, count, i, OUTLIER_DEVIATIONS * deviation))
                continue;
            /* A new level may be far noisier than the old one, and its runs must still count. */
            value = running_median(values, count, i);
        }
        fit.indexes[fit.count] = i;
        fit.values[fit.count] = value;
        fit.sums[fit.count + 1] = fit.sums[fit.count] + value;
        fit.squares[fit.count + 1] = fit.squares[fit.count] + value * value;
        fit.count++;
    }
    g_array_append_vals(fit.boundaries, (unsigned[]){0, fit.count}, 2);
    return fit;
}

static void fit_clear(struct segmentation *fit)
{
    g_free(fit->indexes);
    g_free(fit->values);
    g_free(fit->sums);
    g_free(fit->squares);
    g_array_unref(fit->boundaries);
}

static double mean_in(const struct segmentation *fit, unsigned start, unsigned end)
{
    return (fit->sums[end] - fit->sums[start]) / (end - start);
}

static double residual_in(const struct segmentation *fit, unsigned start, unsigned end)
{
    return fit->squares[end] - fit->squares[start] -
           (end - start) * pow(mean_in(fit, start, end), 2);
}

static double level_mean(const struct segmentation *fit, unsigned level)
{
    return mean_in(fit, BOUNDARY(fit, level), BOUNDARY(fit, level + 1));
}

static double step_at(const struct segmentation *fit, unsigned boundary)
{
    return level_mean(fit, boundary) - level_mean(fit, boundary - 1);
}

static double gain_of(const struct segmentation *fit, unsigned start, unsigned at, unsigned end)
{
    double step = mean_in(fit, at, end) - mean_in(fit, start, at);

    return step * step * (at - start) * (end - at) / (end - start);
}

static struct split best_split(const struct segmentation *fit, unsigned start, unsigned end)
{
    struct split best = {0, -1};

    for (unsigned at = start + LASTING_RUNS; at + LASTING_RUNS <= end; at++) {
        double gain = gain_of(fit, start, at, end);

        if (gain > best.gain)
            best = (struct split){at, gain};
    }
    return best;
}

/* A temporary dip is faint in the whole series, so try overlapping windows of all sizes. */
static struct split best_split_of_parts(const struct segmentation *fit, unsigned start,
                                        unsigned end)
{
    struct split best = {0, -1};

    for (unsigned length = end - start; length >= MIN_RUNS; length = length * 2 / 3) {
        for (unsigned from = start; from + length < end + length / 2; from += length / 2) {
            unsigned to = MIN(from + length, end);
            struct split split = best_split(fit, to - length, to);

            best = split.gain > best.gain ? split : best;
        }
    }
    return best;
}

static void propose_boundaries(struct segmentation *fit, double min_gain)
{
    for (unsigned level = 0; level < LEVEL_COUNT(fit);) {
        struct split split =
            best_split_of_parts(fit, BOUNDARY(fit, level), BOUNDARY(fit, level + 1));

        if (split.gain > min_gain)
            g_array_insert_val(fit->boundaries, level + 1, split.at);
        else
            level++;
    }
}

/* Moves a boundary to the best position between its neighbours. The outer two are fixed. */
static void refine_boundary(struct segmentation *fit, unsigned boundary)
{
    if (boundary > 0 && boundary < LEVEL_COUNT(fit))
        BOUNDARY(fit, boundary) =
            best_split(fit, BOUNDARY(fit, boundary - 1), BOUNDARY(fit, boundary + 1)).at;
}

/* The pooled variance within levels `first` to `last`. */
static double variance_in(const struct segmentation *fit, unsigned first, unsigned last)
{
    double residual = 0, freedom = 0;

    for (unsigned level = first; level <= last; level++) {
        residual += residual_in(fit, BOUNDARY(fit, level), BOUNDARY(fit, level + 1));
        freedom += BOUNDARY(fit, level + 1) - BOUNDARY(fit, level) - 1;
    }
    return fmax(residual / freedom, MIN_DEVIATION * MIN_DEVIATION);
}

/* The factor by which lag-1 autocorrelation inflates the variance of a mean. */
static double variance_inflation(const struct segmentation *fit, double variance)
{
    double products = 0, correlation;

    for (unsigned level = 0; level < LEVEL_COUNT(fit); level++) {
        double mean = level_mean(fit, level);

        for (unsigned i = BOUNDARY(fit, level) + 1; i < BOUNDARY(fit, level + 1); i++)
            products += (fit->values[i] - mean) * (fit->values[i - 1] - mean);
    }
    correlation = CLAMP(products / fit->count / variance, 0, MAX_CORRELATION);
    return (1 + correlation) / (1 - correlation);
}

/*
 * The Bonferroni-corrected critical value. It is stricter for a long series, which has more power
 * and is checked more often.
 */
static double critical_t(const struct segmentation *fit, double false_alarms)
{
    double indexes = fit->count - MIN_RUNS + 1;
    double chance = false_alarms * fmin((double)SHORT_SERIES / fit->count, 1) / indexes;

    return student_t_quantile(1 - chance / 2, fit->count - LEVEL_COUNT(fit));
}

/*
 * Requires LASTING_RUNS values nearer to their own level than to the other, since two outliers can
 * move a mean a long way.
 */
static bool is_supported(const struct segmentation *fit, unsigned level, unsigned other)
{
    double own = level_mean(fit, level), others = level_mean(fit, other);
    unsigned supporters = 0;

    for (unsigned i = BOUNDARY(fit, level);
         i < BOUNDARY(fit, level + 1) && supporters < LASTING_RUNS; i++)
        supporters += fabs(fit->values[i] - own) < fabs(fit->values[i] - others);
    return supporters == LASTING_RUNS;
}

/* Returns the boundary with the weakest evidence if that is insufficient, and otherwise zero. */
static unsigned weakest_boundary(const struct segmentation *fit, struct sensitivity sensitivity)
{
    double variance = variance_in(fit, 0, LEVEL_COUNT(fit) - 1), lowest = 1;
    double inflation = variance_inflation(fit, variance),
           t = critical_t(fit, sensitivity.false_alarms);
    unsigned weakest = 0;

    for (unsigned boundary = 1; boundary < LEVEL_COUNT(fit); boundary++) {
        double noise = inflation * fmax(variance, variance_in(fit, boundary - 1, boundary));
        double gain = gain_of(fit, BOUNDARY(fit, boundary - 1), BOUNDARY(fit, boundary),
                              BOUNDARY(fit, boundary + 1));
        double score =
            fmin(sqrt(gain / noise) / t, fabs(step_at(fit, boundary)) / sensitivity.min_change);

        if (!is_supported(fit, boundary, boundary - 1) ||
            !is_supported(fit, boundary - 1, boundary))
            score = 0;
        if (score < lowest) {
            lowest = score;
            weakest = boundary;
        }
    }
    return weakest;
}

static void prune_boundaries(struct segmentation *fit, struct sensitivity sensitivity)
{
    for (unsigned boundary = 1; boundary < LEVEL_COUNT(fit); boundary++)
        refine_boundary(fit, boundary);
    for (unsigned boundary;
         LEVEL_COUNT(fit) > 1 && (boundary = weakest_boundary(fit, sensitivity));) {
        g_array_remove_index(fit->boundaries, boundary);
        refine_boundary(fit, boundary - 1);
        refine_boundary(fit, boundary);
    }
}

/* Whether one straight line explains the levels `first` to `last` better than their steps do. */
static bool is_slope(const struct segmentation *fit, unsigned first, unsigned last)
{
    unsigned start = BOUNDARY(fit, first), end = BOUNDARY(fit, last + 1), steps = last - first;
    double count = end - start, variance = variance_in(fit, first, last), products = 0, line;

    for (unsigned i = start; i < end; i++)
        products += (i - start - (count - 1) / 2) * fit->values[i];
    line = residual_in(fit, start, end) - products * products * 12 / (count * (count * count - 1));
    /* Each step's position was fitted, so penalise the steps after the first. */
    return line / variance < count - steps - 1 + LIKELIHOOD_THRESHOLD * (steps - 1.5);
}

static void mark_slopes(const struct segmentation *fit, struct levels *levels)
{
    for (unsigned first = 1, last; first < LEVEL_COUNT(fit); first = last + 1) {
        bool all;

        for (last = first;
             last + 1 < LEVEL_COUNT(fit) && step_at(fit, last + 1) * step_at(fit, first) > 0;)
            last++;
        all = is_slope(fit, first - 1, last);
        for (unsigned boundary = first; boundary <= last; boundary++)
            LEVEL_AT(levels, boundary)->gradual = all || is_slope(fit, boundary - 1, boundary);
    }
}

static void locate_start(const struct segmentation *fit, unsigned boundary, const double *values,
                         struct series_level *level)
{
    unsigned from = BOUNDARY(fit, boundary - 1), at = BOUNDARY(fit, boundary),
             to = BOUNDARY(fit, boundary + 1);
    double enough = gain_of(fit, from, at, to) -
                    LIKELIHOOD_THRESHOLD * variance_in(fit, boundary - 1, boundary);
    double before = level_mean(fit, boundary - 1);

    /* The first run of a change is often its worst, and may have been dropped as an outlier. */
    while (level->start - 1 > fit->indexes[at - 1] &&
           fabs(values[level->start - 1] - level->mean) < fabs(values[level->start - 1] - before))
        level->start--;
    level->earliest = level->latest = level->start;
    for (unsigned other = from + 1; other < to; other++) {
        if (gain_of(fit, from, other, to) >= enough) {
            level->earliest = MIN(level->earliest, fit->indexes[other]);
            level->latest = MAX(level->latest, fit->indexes[other]);
        }
    }
}

static void list_levels(const struct segmentation *fit, const double *values, unsigned count,
                        struct levels *levels)
{
    for (unsigned i = 0; i < LEVEL_COUNT(fit); i++) {
        struct series_level level = {.start = i ? fit->indexes[BOUNDARY(fit, i)] : 0,
                                     .end = count,
                                     .count = BOUNDARY(fit, i + 1) - BOUNDARY(fit, i),
                                     .mean = level_mean(fit, i)};

        if (i) {
            locate_start(fit, i, values, &level);
            LEVEL_AT(levels, i - 1)->end = level.start;
        }
        g_array_append_val(levels->list, level);
    }
}

/* Whether the last `tail` values all lie to one side of what the level's others predict. */
static bool is_unusual(const struct segmentation *fit, const double *values, unsigned count,
                       unsigned tail, double min_change)
{
    unsigned level = LEVEL_COUNT(fit) - 1, start = BOUNDARY(fit, level), end = fit->count;
    double mean, residual, freedom, margin;
    int side = 0;

    while (end > start && fit->indexes[end - 1] + tail >= count)
        end--;
    if (end - start < LASTING_RUNS)
        return false;
    mean = mean_in(fit, start, end);
    residual = residual_in(fit, start, end);
    freedom = end - start - 1;
    if (level) {
        residual += residual_in(fit, BOUNDARY(fit, level - 1), start);
        freedom += start - BOUNDARY(fit, level - 1) - 1;
    }
    margin = student_t_quantile(1 - UNUSUAL_CHANCE / 2, freedom) *
             sqrt(fmax(residual, 0) / freedom * (1 + 1.0 / (end - start)));
    for (unsigned i = count - tail; i < count; i++)
        if (fabs(values[i] - mean) > fmax(margin, fmax(min_change, MIN_DEVIATION)))
            side += values[i] > mean ? 1 : -1;
    return (unsigned)abs(side) == tail;
}

struct levels levels_of(const double *values, unsigned count, struct sensitivity sensitivity)
{
    struct levels levels = {.list = g_array_new(false, false, sizeof(struct series_level))};
    double deviation;
    struct segmentation fit;

    if (!count)
        return levels;
    deviation = count > LASTING_RUNS ? robust_deviation(values, count) : INFINITY;
    fit = fit_new(values, count, deviation);
    propose_boundaries(&fit, 2 * log(count) * deviation * deviation);
    prune_boundaries(&fit, sensitivity);
    list_levels(&fit, values, count, &levels);
    mark_slopes(&fit, &levels);
    levels.variance = variance_in(&fit, 0, LEVEL_COUNT(&fit) - 1);
    for (unsigned tail = 1; tail < LASTING_RUNS; tail++)
        if (is_unusual(&fit, values, count, tail, sensitivity.min_change))
            levels.unusual = tail;
    fit_clear(&fit);
    return levels;
}

void levels_clear(struct levels *levels)
{
    g_clear_pointer(&levels->list, g_array_unref);
}

bool level_is_above(const struct levels *levels, unsigned a, unsigned b, double min_change)
{
    const struct series_level *upper = LEVEL_AT(levels, a), *lower = LEVEL_AT(levels, b);
    double error = sqrt(levels->variance * (1.0 / upper->count + 1.0 / lower->count));

    return upper->mean - lower->mean >= fmax(min_change, APART_DEVIATIONS * error);
}

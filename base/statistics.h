/*
 * What a few repeats of a measurement can and cannot show. Intervals are at 95%, and NaN stands
 * for what cannot be known. Rates and times vary by a factor rather than by an amount, so they are
 * compared as logarithms. Repeats must be independent: whole runs, not the intervals of one run.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* NaN for no values. */
double median_of(const double *values, size_t count);
double mean_of(const double *values, size_t count);

/* The sample variance. NaN for fewer than two values. */
double variance_of(const double *values, size_t count);

/* The value that Student's t stays below with `probability`. `freedom` need not be whole. */
double student_t_quantile(double probability, double freedom);

struct centre {
    double median, low, high;
};

/*
 * The median, in Student's interval for the mean (of the logarithms, if all values are above
 * zero), stretched where need be to hold the median. An interval from ranks would need six repeats.
 * One repeat has no interval, and that of two is 12.7 times as wide as they are apart.
 */
struct centre centre_of(const double *values, size_t count);

struct comparison {
    double ratio, low, high; /* after over before */
    bool significant;        /* the interval leaves out 1 */
    double detectable;       /* the least change found four times in five: 0.05 for 5% */
};

/*
 * The ratio of the geometric means, in the wider of Welch's and Student's intervals: Welch's alone
 * is too narrow when a side of two or three happens to agree. With one repeat on either side there
 * is a ratio, but no interval and nothing significant. A value not above zero leaves no ratio.
 */
struct comparison compare_repeats(const double *before, size_t before_count, const double *after,
                                  size_t after_count);

/* For a caller that has its own estimate of the variance of the ratio's logarithm. */
struct comparison comparison_of(double log_ratio, double variance, double freedom);

/* An estimated variance and its degrees of freedom, which are INFINITY for one taken as known. */
struct spread {
    double variance, freedom;
};

/* That of the sum or difference of two independent quantities, after Welch and Satterthwaite. */
struct spread spread_sum(struct spread a, struct spread b);

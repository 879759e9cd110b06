#include "profile/histogram.h"

#include <glib.h>
#include <math.h>

#define STEP_BITS 5

unsigned histogram_bucket_of(uint64_t value)
{
    unsigned shift;

    if (value < HISTOGRAM_STEPS)
        return value;
    shift = 63 - __builtin_clzll(value) - STEP_BITS;
    return shift * HISTOGRAM_STEPS + (value >> shift);
}

uint64_t histogram_bucket_value(unsigned bucket)
{
    unsigned shift;

    if (bucket < 2 * HISTOGRAM_STEPS)
        return bucket;
    shift = bucket / HISTOGRAM_STEPS - 1;
    return ((uint64_t)(HISTOGRAM_STEPS + bucket % HISTOGRAM_STEPS) << shift) +
           ((uint64_t)1 << (shift - 1));
}

static void add_to_bucket(struct histogram *histogram, unsigned bucket, uint64_t times)
{
    uint64_t **octave;

    if (!histogram->octaves)
        histogram->octaves = g_new0(uint64_t *, HISTOGRAM_OCTAVES);
    octave = &histogram->octaves[bucket / HISTOGRAM_STEPS];
    if (!*octave)
        *octave = g_new0(uint64_t, HISTOGRAM_STEPS);
    (*octave)[bucket % HISTOGRAM_STEPS] += times;
    histogram->count += times;
}

void histogram_add(struct histogram *histogram, uint64_t value, uint64_t times)
{
    add_to_bucket(histogram, histogram_bucket_of(value), times);
    histogram->max = MAX(histogram->max, value);
}

uint64_t histogram_bucket_count(const struct histogram *histogram, unsigned bucket)
{
    const uint64_t *octave =
        histogram->octaves ? histogram->octaves[bucket / HISTOGRAM_STEPS] : NULL;

    return octave ? octave[bucket % HISTOGRAM_STEPS] : 0;
}

unsigned histogram_next(const struct histogram *histogram, unsigned bucket)
{
    for (; histogram->octaves && bucket < HISTOGRAM_BUCKETS; bucket++) {
        if (!histogram->octaves[bucket / HISTOGRAM_STEPS])
            bucket |= HISTOGRAM_STEPS - 1;
        else if (histogram_bucket_count(histogram, bucket))
            return bucket;
    }
    return HISTOGRAM_BUCKETS;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    HISTOGRAM_FOREACH (bucket, from)
        add_to_bucket(into, bucket, histogram_bucket_count(from, bucket));
    into->max = MAX(into->max, from->max);
}

void histogram_clear(struct histogram *histogram)
{
    for (unsigned i = 0; histogram->octaves && i < HISTOGRAM_OCTAVES; i++)
        g_free(histogram->octaves[i]);
    g_free(histogram->octaves);
    *histogram = (struct histogram){0};
}

uint64_t histogram_percentile(const struct histogram *histogram, double fraction)
{
    double rank = ceil(fraction * (double)histogram->count), seen = 0;

    if (rank >= (double)histogram->count)
        return histogram->max;
    HISTOGRAM_FOREACH (bucket, histogram) {
        seen += (double)histogram_bucket_count(histogram, bucket);
        if (seen >= rank)
            return MIN(histogram_bucket_value(bucket), histogram->max);
    }
    return histogram->max;
}

#include "recording/retention.h"

#include <math.h>

#define MIN_SPANS 32 /* kept even past the byte limit */
#define MAX_MERGES_AT_ONCE 3

/* A pair with a 25% dip costs three times its length to merge, and one with a stall 31 times. */
#define CONTRAST_WEIGHT 30

#define SPAN_AT(retention, i) (&g_array_index((retention)->spans, struct stored_span, i))

struct retention retention_new(void)
{
    return (struct retention){.spans = g_array_new(false, false, sizeof(struct stored_span))};
}

void retention_clear(struct retention *retention)
{
    g_array_unref(retention->spans);
}

void retention_reset(struct retention *retention)
{
    g_array_set_size(retention->spans, 0);
    retention->bytes = 0;
}

struct stored_span stored_span_of(const struct period *period)
{
    struct stored_span span = {.start_ns = period->start_ns, .end_ns = period->end_ns};

    span.transactions = period_count_clients(period, COUNT_TRANSACTIONS);
    PERIOD_FOREACH (clients, period, ENTRY_CLIENTS)
        span.busy_ns += tally_busy_ns(&clients->tally);
    return span;
}

/* The relative difference of two rates, from 0 to 1. */
static double contrast(double a, double b)
{
    return a == b ? 0 : fabs(a - b) / MAX(a, b);
}

/* Where demand sets the rate, trouble shows as more busy time and not as fewer transactions. */
static double cost_of_merging(const struct stored_span *a, const struct stored_span *b)
{
    double a_ns = (double)(a->end_ns - a->start_ns), b_ns = (double)(b->end_ns - b->start_ns);
    double in_rate = contrast((double)a->transactions * b_ns, (double)b->transactions * a_ns);
    double in_work = contrast((double)a->busy_ns * b_ns, (double)b->busy_ns * a_ns);

    return (a_ns + b_ns) * (1 + CONTRAST_WEIGHT * MAX(in_rate * in_rate, in_work * in_work));
}

static guint cheapest_pair(const struct retention *retention)
{
    double least = INFINITY;
    guint cheapest = 0;

    for (guint i = 0; i + 1 < retention->spans->len * 3 / 4; i++) {
        double cost = cost_of_merging(SPAN_AT(retention, i), SPAN_AT(retention, i + 1));

        if (cost < least) {
            least = cost;
            cheapest = i;
        }
    }
    return cheapest;
}

static bool is_over_limits(const struct retention *retention)
{
    return retention->spans->len > MIN_SPANS && (retention->spans->len > retention->max_count ||
                                                 retention->bytes > retention->max_bytes);
}

bool retention_add(struct retention *retention, struct stored_span span, span_merger *merge,
                   void *context)
{
    unsigned merges = 0;

    g_array_append_val(retention->spans, span);
    retention->bytes += span.bytes;
    for (; merges < MAX_MERGES_AT_ONCE && is_over_limits(retention); merges++) {
        guint place = cheapest_pair(retention);
        struct stored_span *first = SPAN_AT(retention, place), *second = first + 1;

        retention->bytes -= first->bytes + second->bytes;
        *first = merge(context, first, second);
        retention->bytes += first->bytes;
        g_array_remove_index(retention->spans, place + 1);
    }
    return merges > 0;
}

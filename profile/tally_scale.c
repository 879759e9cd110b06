#include "profile/tally_scale.h"

struct scale scale_by(double factor)
{
    /* Clear of 0 and 1, so that a product that should be whole is rounded to just that. */
    return (struct scale){factor, g_random_double_range(0.001, 0.999)};
}

uint64_t scaled(struct scale scale, uint64_t value)
{
    return (uint64_t)((double)value * scale.factor + scale.threshold);
}

/* The running total is what is rounded, so the count is the scaled count. */
void histogram_add_scaled(struct histogram *into, const struct histogram *from, struct scale scale)
{
    uint64_t below = 0, max = into->max;

    HISTOGRAM_FOREACH (bucket, from) {
        uint64_t count = histogram_bucket_count(from, bucket);
        uint64_t times = scaled(scale, below + count) - scaled(scale, below);

        below += count;
        if (!times)
            continue;
        histogram_add(into, histogram_bucket_value(bucket), times);
        into->max = max =
            MAX(max, below == from->count ? from->max : histogram_bucket_value(bucket));
    }
}

static void add_items(struct tally *into, const struct tally *from, enum item_type type,
                      struct scale scale, struct period *owner)
{
    ITEMS_FOREACH (item, from, type) {
        struct item part = {.count = scaled(scale, item->count),
                            .errors = scaled(scale, item->errors),
                            .bytes = scaled(scale, item->bytes),
                            .ns = scaled(scale, item->ns),
                            .least = item->least,
                            .most = item->most};
        struct item *sum;

        if (type != ITEM_WAIT && type != ITEM_EVIDENCE && !part.count)
            continue;
        sum = tally_item(into, type,
                         item_name_is_owned(type) ? period_name(owner, item->name) : item->name,
                         item->group);
        item_merge(sum, &part);
        histogram_add_scaled(&sum->durations, &item->durations, scale);
    }
}

static void add_bands(struct tally *into, const struct tally *from, struct scale scale)
{
    for (unsigned i = 0; from->bands && i < BAND_COUNT; i++) {
        const struct band *part = from->bands[i];
        uint64_t transactions = part ? scaled(scale, part->transactions) : 0;
        struct band *band = transactions ? tally_band(into, band_latency_ns(i)) : NULL;

        if (!band)
            continue;
        band->transactions += transactions;
        for (enum row row = 0; row < ROW_COUNT; row++)
            band->row_ns[row] += part->row_ns[row] / part->transactions * transactions;
    }
}

void entry_add_scaled(struct period *period, const struct period_entry *entry, struct scale scale,
                      unsigned parts, unsigned counters)
{
    struct tally *into = &period_entry_updated(period, entry)->tally;
    const struct tally *from = &entry->tally;

    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (counters & 1U << counter)
            into->counts[counter] += scaled(scale, from->counts[counter]);
    if (parts & PART_TIME) {
        for (enum row row = 0; row < ROW_COUNT; row++) {
            into->row_ns[row] += scaled(scale, from->row_ns[row]);
            into->blocked_ns[row] += scaled(scale, from->blocked_ns[row]);
        }
        add_items(into, from, ITEM_WAIT, scale, period);
    }
    if (parts & PART_LATENCY) {
        histogram_add_scaled(&into->latency, &from->latency, scale);
        add_bands(into, from, scale);
    }
    if (parts & PART_CALLS) {
        add_items(into, from, ITEM_CALL, scale, period);
        add_items(into, from, ITEM_FILE, scale, period);
        add_items(into, from, ITEM_EVIDENCE, scale, period);
    }
}

void period_add_scaled(struct period *into, const struct period *from, struct scale scale)
{
    for (enum entry_type type = 0; type < ENTRY_TYPE_COUNT; type++)
        PERIOD_FOREACH (entry, from, type)
            entry_add_scaled(into, entry, scale, PART_TIME | PART_LATENCY | PART_CALLS, ~0U);
    PERIOD_FOREACH (clients, from, ENTRY_CLIENTS) {
        for (guint i = 0; clients->slowest && i < clients->slowest->len; i++) {
            const struct transaction *slow =
                &g_array_index(clients->slowest, struct transaction, i);

            period_add_slow(into, period_clients(into, clients->key.identity_id), slow,
                            slow->steps);
        }
    }
    histogram_add_scaled(&into->flush_ns, &from->flush_ns, scale);
    histogram_add_scaled(&into->pauses, &from->pauses, scale);
    into->other_writes += scaled(scale, from->other_writes);
}

#include "profile/polled_latency.h"

#include "base/counter.h"
#include "profile/tally_scale.h"

#define LATENCY_PER_DOUBT 10
#define LEAST_TIMED_SHARE 0.65
#define LEAST_KNOWN_SHARE 0.9 /* those that are left out are the shorter ones */

static void add_timed(struct tally *timed, uint64_t start_ns, uint64_t end_ns)
{
    if (!start_ns || end_ns <= start_ns)
        return;
    histogram_add(&timed->latency, end_ns - start_ns, 1);
    timed->counts[COUNT_TRANSACTIONS]++;
}

/* The least of the time from `since_ns` to `until_ns` that it can have spent in statements. */
static uint64_t least_busy_ns(const struct poll_event *poll, uint64_t since_ns, uint64_t until_ns)
{
    uint64_t later_ns = rise(until_ns, poll->idle_since_ns ?: poll->event.exit.time_ns);

    if (poll->active_ns == UNKNOWN_ACTIVE_NS)
        return 0;
    return MIN(rise(later_ns, poll->active_ns), until_ns - since_ns);
}

/* These ended before the latest one started. The first had been open since `first_ns`, if known. */
static void add_earlier(struct tally *timed, const struct poll_event *poll,
                        struct turnover turnover, uint64_t first_ns, uint64_t latest_ns)
{
    uint64_t each_ns = least_busy_ns(poll, turnover.since_ns, latest_ns) / turnover.finished;
    uint64_t end_ns = turnover.since_ns + each_ns;

    if (first_ns && turnover.finished == 1 &&
        (latest_ns - end_ns) * LATENCY_PER_DOUBT <= end_ns - first_ns) {
        add_timed(timed, first_ns, end_ns + (latest_ns - end_ns) / 2);
    } else if (each_ns) {
        histogram_add(&timed->latency, end_ns - (first_ns ?: turnover.since_ns), 1);
        if (turnover.finished > 1)
            histogram_add(&timed->latency, each_ns, turnover.finished - 1);
    }
}

void polled_latency_advance(struct polled_latency *self, const struct poll_event *poll,
                            struct turnover turnover, struct tally *timed)
{
    bool is_open = poll->event.state.flags & STATE_IN_TRANSACTION;
    uint64_t first_ns = self->open_since_ns, latest_ns = first_ns;

    /* The statements of one message share its timestamp, and the wall clock can be set. */
    if (turnover.started)
        latest_ns = poll->activity && poll->xact_start_ns
                        ? CLAMP(poll->xact_start_ns, turnover.since_ns, poll->event.exit.time_ns)
                        : 0;
    self->open_since_ns = is_open ? latest_ns : 0;
    if (!turnover.finished || !latest_ns || !poll->activity)
        return;
    if (!is_open) {
        add_timed(timed, latest_ns,
                  poll->is_active ? poll->event.exit.time_ns : poll->idle_since_ns);
        turnover.finished--;
    }
    if (turnover.finished && turnover.started)
        add_earlier(timed, poll, turnover, first_ns, latest_ns);
}

void polled_latency_apply(struct period *period, const struct period *timed)
{
    PERIOD_FOREACH (clients, period, ENTRY_CLIENTS) {
        const struct period_entry *polled = period_clients(timed, clients->key.identity_id);
        double count = (double)clients->tally.counts[COUNT_TRANSACTIONS];
        double timed_count = polled ? (double)polled->tally.counts[COUNT_TRANSACTIONS] : 0;
        double known = polled ? (double)polled->tally.latency.count : 0;

        if (timed_count < LEAST_TIMED_SHARE * count || known < LEAST_KNOWN_SHARE * count)
            continue;
        histogram_clear(&clients->tally.latency);
        if (known > 0)
            histogram_add_scaled(&clients->tally.latency, &polled->tally.latency,
                                 scale_by(count / known));
    }
}

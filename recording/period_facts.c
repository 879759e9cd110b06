#include "recording/period_facts.h"

#include "profile/period_fold.h"

static const struct {
    enum period_count count;
    size_t offset;
} counted_facts[] = {
    {PERIOD_LOST_EVENTS, offsetof(struct run_facts, lost_events)},
    {PERIOD_LOST_SAMPLES, offsetof(struct run_facts, lost_samples)},
    {PERIOD_OWN_CPU_NS, offsetof(struct run_facts, own_cpu_ns)},
    {PERIOD_CYCLES, offsetof(struct run_facts, cycles)},
    {PERIOD_INSTRUCTIONS, offsetof(struct run_facts, instructions)},
};

void period_count_facts(struct period *period, const struct run_facts *facts,
                        uint64_t counted[PERIOD_COUNT_COUNT])
{
    for (size_t i = 0; i < G_N_ELEMENTS(counted_facts); i++) {
        int64_t now = G_STRUCT_MEMBER(int64_t, facts, counted_facts[i].offset);
        enum period_count count = counted_facts[i].count;

        period->counts[count] = now > (int64_t)counted[count] ? now - counted[count] : 0;
        counted[count] += period->counts[count];
    }
}

void run_facts_from_period(struct run_facts *facts, const struct period *period)
{
    uint64_t span_ns = period->end_ns - period->start_ns;

    for (size_t i = 0; i < G_N_ELEMENTS(counted_facts); i++) {
        int64_t *fact = G_STRUCT_MEMBER_P(facts, counted_facts[i].offset);

        if (*fact != UNKNOWN)
            *fact = (int64_t)period->counts[counted_facts[i].count];
    }
    span_ns -= MIN((uint64_t)MAX(facts->gap_ns, 0), span_ns);
    facts->untraced_ns = (int64_t)(span_ns - MIN(period->counts[PERIOD_TRACED_NS], span_ns));
    facts->backends_seen = (int64_t)period_backends_seen(period);
    facts->most_backends = MAX(period->most_serving, facts->backends_seen > 0);
    facts->protocol_transactions =
        period->counts[PERIOD_POLLED_NS]
            ? UNKNOWN
            : (int64_t)period_sum(period, ENTRY_CLIENTS, METRIC_PROTOCOL_TRANSACTIONS);
    facts->statement_error_ns = (int64_t)period_error_ns(period, ENTRY_STATEMENT);
    facts->kind_error_ns = (int64_t)period_error_ns(period, ENTRY_KIND);
    facts->polled_ns = (int64_t)period->counts[PERIOD_POLLED_NS];
    facts->state_samples = (int64_t)period->counts[PERIOD_STATE_SAMPLES];
    facts->windows = (int64_t)period->counts[PERIOD_WINDOWS];
    facts->traced_transactions = (int64_t)period->counts[PERIOD_TRACED_TRANSACTIONS];
    facts->traced_preparations = (int64_t)period->counts[PERIOD_TRACED_PREPARATIONS];
    facts->traced_calls = (int64_t)period->counts[PERIOD_TRACED_CALLS];
    facts->brief_transactions = (int64_t)period->counts[PERIOD_BRIEF_TRANSACTIONS];
    facts->uncounted_processes = (int64_t)period->counts[PERIOD_UNCOUNTED_PROCESSES];
    facts->folded_names = (int64_t)period->counts[PERIOD_FOLDED_NAMES];
    facts->cut_samples = (int64_t)period_sum(period, ENTRY_STATEMENT, METRIC_CUT_SAMPLES);
}

#include "analysis/warnings.h"

#include "analysis/estimates.h"
#include "analysis/evidence.h"
#include "analysis/operation.h"
#include "analysis/programs.h"

#define MAX_TRACER_SHARE 0.2
#define MAX_PREPARING_SHARE 0.05

/* Flash takes longer than this to program a page, so a faster flush ends in some cache. */
#define MIN_UNCACHED_FLUSH_NS 100e3

static char *incomplete(const struct recording *recording)
{
    if (recording->facts.complete > 0)
        return NULL;
    return g_strconcat("The recording is incomplete: its run was killed or failed, or is still "
                       "going. It has the totals up to its last interval",
                       recording->format_version < FIRST_FORMAT_WITH_PERIODS
                           ? "; those by statement and by backend can be up to 5 s older."
                           : ".",
                       NULL);
}

static bool has_enough_transactions(const struct recording *recording)
{
    return recording->total->counts[COUNT_TRANSACTIONS] >= MIN_TRANSACTIONS &&
           duration_s(recording) >= MIN_DURATION_S;
}

/* A command whose every connection did its work may have failed for some reason of its own. */
static bool was_served(const struct recording *recording)
{
    const uint64_t *counts = recording->total->counts;

    return !counts[COUNT_ABORTED] && !is_estimated(recording) &&
           (int64_t)counts[COUNT_TRANSACTIONS] >= recording->facts.backends_seen;
}

bool failed_at_once(const struct recording *recording)
{
    const struct tally *total = recording->total;

    return recording->facts.command_status > 0 && !has_enough_transactions(recording) &&
           !was_served(recording) &&
           (double)(tally_busy_ns(total) - total->row_ns[ROW_CONNECT]) < MIN_DURATION_S * 1e9;
}

static char *command_failed(const struct recording *recording)
{
    if (recording->facts.command_status <= 0)
        return NULL;
    return g_strdup_printf("The command failed, with status %d, so this may not be the load that "
                           "was meant; see its own messages.",
                           (int)recording->facts.command_status);
}

static char *too_short(const struct recording *recording)
{
    double count = (double)recording->total->counts[COUNT_TRANSACTIONS];

    if (has_enough_transactions(recording) || has_only_calls(recording))
        return NULL;
    if (recording->facts.counts_transactions == 0)
        return g_strdup("Transactions cannot be counted in this build, so the recording says only "
                        "where the time went.");
    if (count == 0)
        return g_strdup("No transaction finished, so the recording is too short to say more than "
                        "where the time went.");
    return g_strdup_printf("With %s transaction%s in %s, the recording is too short to conclude "
                           "from: it shows what happened, and not what is typical. Record at least "
                           "%d transactions and a few seconds.",
                           COUNT(count), plural(count), TIME(duration_s(recording) * 1e9),
                           MIN_TRANSACTIONS);
}

/* After a fall-back to windows, the polled part is enough to conclude from. */
bool is_too_lossy(const struct recording *recording)
{
    return lost_share(recording) >= MAX_LOST_SHARE &&
           recording->facts.polled_ns < (int64_t)(MIN_DURATION_S * 1e9);
}

static char *too_lossy(const struct recording *recording)
{
    if (!is_too_lossy(recording))
        return NULL;
    return g_strdup_printf(
        "The recording is too lossy to conclude from: lost events leave %s of the "
        "time unexplained, in other. Transactions are still counted in full. "
        "Watch fewer backends, or leave pgtxprof a CPU.",
        PERCENT(lost_share(recording)));
}

static char *tracer_cost(const struct recording *recording)
{
    double share = ratio(recording->total->row_ns[ROW_TRACER],
                         tally_total_ns(recording->total) - recording->total->row_ns[ROW_IDLE]);

    if (!(share >= MAX_TRACER_SHARE))
        return NULL;
    return g_strdup_printf(
        "The ptrace engine itself took %s of the busy time. Throughput is far "
        "lower than without it and the verdict may differ; use sudo and --engine "
        "bpf.",
        PERCENT(share));
}

static char *preparations(const struct recording *recording)
{
    const struct run_facts *facts = &recording->facts;
    double share = ratio((double)facts->traced_preparations, (double)facts->traced_transactions);

    if (facts->traced_preparations < MIN_TRANSACTIONS ||
        !(share * polled_share(facts) >= MAX_PREPARING_SHARE))
        return NULL;
    return g_strdup_printf(
        "%s of all transactions in the windows only prepared a statement. Polls must count those, "
        "so for the clients that sent them the rate is too high, and latency and figures per "
        "transaction are too low. Tracing every call leaves them out.",
        PERCENT(share));
}

static char *no_flushes(const struct recording *recording)
{
    const struct tally *total = recording->total;

    if (g_strcmp0(setting(recording, "fsync"), "off") == 0)
        return g_strdup(
            "Nothing is flushed, since the server's fsync setting is off: a crash of the "
            "machine can corrupt the whole cluster.");
    if (operation_of(recording).is_found)
        return NULL;
    /* Reads write WAL too, as they prune pages, and rightly wait for no flush. */
    if (total->counts[COUNT_WRITES] < MIN_TRANSACTIONS ||
        total->counts[COUNT_WRITING] < MIN_TRANSACTIONS ||
        total->counts[COUNT_WAITED_COMMITS] * 20 >
            MIN(total->counts[COUNT_WRITING], total->counts[COUNT_WRITES]) ||
        total->counts[COUNT_ABORTED] * 2 > total->counts[COUNT_WRITING])
        return NULL;
    return g_strdup(g_strcmp0(setting(recording, "synchronous_commit"), "off") == 0
                        ? "Commits wait for no flush, since synchronous_commit is off: a crash "
                          "loses the last ones."
                        : "Transactions that write wait for no flush. Unless they roll back or "
                          "write only unlogged or temporary tables, a crash loses the last ones.");
}

static char *fast_flushes(const struct recording *recording)
{
    double median_ns = (double)histogram_percentile(&recording->flush_ns, 0.5);

    if (recording->flush_ns.count < MIN_TRANSACTIONS || median_ns >= MIN_UNCACHED_FLUSH_NS)
        return NULL;
    return g_strdup_printf(
        "The median flush takes only %s, so the device may not honour it. Unless its cache "
        "is protected against power loss, acknowledged commits can be lost.",
        TIME(median_ns));
}

static const struct {
    const char *name;
    char *(*text)(const struct recording *recording);
    bool inconclusive;
} rules[] = {
    {ESTIMATED_WARNING, describe_estimates, false},
    {"incomplete", incomplete, false},
    {"command_failed", command_failed, false},
    {"too_short", too_short, true},
    {"too_lossy", too_lossy, true},
    {"tracer_cost", tracer_cost, true},
    {"preparations", preparations, false},
    {"no_flushes", no_flushes, false},
    {"fast_flushes", fast_flushes, false},
};

static void clear_warning(void *warning)
{
    g_free(((struct warning *)warning)->text);
}

GArray *warnings_new(void)
{
    GArray *warnings = g_array_new(false, false, sizeof(struct warning));

    g_array_set_clear_func(warnings, clear_warning);
    return warnings;
}

bool warnings_include(const GArray *warnings, const char *name)
{
    for (guint i = 0; i < warnings->len; i++)
        if (g_str_equal(g_array_index(warnings, struct warning, i).name, name))
            return true;
    return false;
}

void warnings_drop(GArray *warnings, const char *name)
{
    for (guint i = warnings->len; i-- > 0;)
        if (g_str_equal(g_array_index(warnings, struct warning, i).name, name))
            g_array_remove_index(warnings, i);
}

GArray *warnings_of(const struct recording *recording)
{
    GArray *warnings = warnings_new();

    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
        struct warning warning = {rules[i].name, rules[i].text(recording), rules[i].inconclusive};

        if (warning.text)
            g_array_append_val(warnings, warning);
    }
    return warnings;
}

#include "profile/window_rows.h"

#include "base/counter.h"
#include "profile/sighting.h"

#define MOST_SLOWING 1.25 /* of a traced backend's start-up; a greater difference is chance */

enum stratum {
    ON_CPU,
    ASLEEP,
    WHOLE_LIFE, /* the time of a backend that is born and exits in one window, bar contention */
};

/* How an identity's time in one stratum is to be divided. */
struct division {
    struct tally model;
    unsigned backends;       /* in it */
    double per_ns;           /* the multiple of the model for each nanosecond of an entry's */
    double scale[ROW_COUNT]; /* the multiple of each traced statement's row */
    bool keeps_statements;   /* as they were polled, since the traced ones are mostly others' */
};

/* Start-up and exit are told from other work by the polls. */
static uint64_t part_ns(const struct tally *traced, enum row row, enum stratum stratum)
{
    uint64_t blocked_ns = MIN(traced->blocked_ns[row], traced->row_ns[row]);

    if (stratum == WHOLE_LIFE)
        return row_is_contention(row) ? 0 : traced->row_ns[row];
    if (row == ROW_CPU_QUEUE || row == ROW_CONNECT)
        return 0;
    return stratum == ASLEEP ? blocked_ns : traced->row_ns[row] - blocked_ns;
}

static uint64_t stratum_ns(const struct tally *traced, enum stratum stratum)
{
    uint64_t ns = 0;

    for (enum row row = 0; row < ROW_COUNT; row++)
        ns += part_ns(traced, row, stratum);
    return ns;
}

/* A row's waits grow with it, in their traced proportions. Returns how much it added. */
static uint64_t add_row(struct tally *into, const struct tally *traced, enum row row,
                        enum stratum stratum, double factor)
{
    uint64_t ns = (uint64_t)((double)part_ns(traced, row, stratum) * factor);

    if (!ns)
        return 0;
    into->row_ns[row] += ns;
    if (stratum != ON_CPU)
        into->blocked_ns[row] +=
            (uint64_t)((double)MIN(traced->blocked_ns[row], traced->row_ns[row]) * factor);
    ITEMS_FOREACH (wait, traced, ITEM_WAIT)
        if (wait->group == row)
            tally_item(into, ITEM_WAIT, wait->name, row)->ns +=
                (uint64_t)((double)ns * MIN((double)wait->ns / (double)traced->row_ns[row], 1));
    return ns;
}

static uint64_t add_rows(struct tally *into, const struct tally *traced, enum stratum stratum,
                         double factor)
{
    uint64_t ns = 0;

    for (enum row row = 0; row < ROW_COUNT; row++)
        ns += add_row(into, traced, row, stratum, factor);
    return ns;
}

static void free_division(void *division)
{
    tally_clear(&((struct division *)division)->model);
    g_free(division);
}

static struct division *division_of(GHashTable *divisions, const struct period_entry *entry)
{
    return g_hash_table_lookup(divisions, GSIZE_TO_POINTER(entry->key.identity_id));
}

/* Short sleeps are modelled by the backends that had them, and not by a pool's idle ones. */
static bool is_model(const struct period_entry *backend, enum stratum stratum)
{
    uint64_t switches = backend->tally.counts[COUNT_CONTEXT_SWITCHES];

    if (stratum == WHOLE_LIFE)
        return backend->metrics[METRIC_ENDED] > 0;
    return stratum == ON_CPU || stratum_ns(&backend->tally, ASLEEP) < switches * SHORT_SLEEP_NS;
}

/* `polled` has the time to divide: all of its rows, or for ON_CPU its `cpu`. */
static uint64_t amount_ns(const struct period_entry *polled, enum stratum stratum)
{
    return stratum == ON_CPU ? polled->tally.row_ns[ROW_CPU] : tally_total_ns(&polled->tally);
}

/* The part of a life that the windows would give to statements. */
static uint64_t in_statements_ns(const struct tally *tally)
{
    uint64_t ns = tally_busy_ns(tally);

    for (enum row row = 0; row < ROW_COUNT; row++)
        if (row == ROW_CONNECT || row == ROW_CPU_QUEUE || row_is_contention(row))
            ns -= tally->row_ns[row];
    return ns;
}

/* Keeps all of its time asleep, and that share of the rest. */
static void shorten_row(struct tally *tally, enum row row, double kept)
{
    uint64_t whole_ns = tally->row_ns[row];

    tally->row_ns[row] -= (uint64_t)((double)rise(tally->blocked_ns[row], whole_ns) * (1 - kept));
    ITEMS_FOREACH (wait, tally, ITEM_WAIT)
        if (wait->group == row && whole_ns)
            wait->ns = (uint64_t)((double)wait->ns * (double)tally->row_ns[row] / (double)whole_ns);
}

/*
 * Tracing slows a start-up's many calls, but lengthens no sleep. So where the traced lives are
 * longer than the mean of the `brief` ones, the difference comes out of their running and queueing.
 */
static void undo_slowing(struct division *division, const struct period_entry *brief,
                         double polled_ns)
{
    struct tally *model = &division->model;
    double mean_ns = ((double)stratum_ns(&brief->tally, WHOLE_LIFE) + polled_ns) /
                     (double)MAX(brief->metrics[METRIC_ENDED], 1);
    double asleep_ns = 0, kept;

    for (enum row row = 0; row < ROW_COUNT; row++)
        asleep_ns += (double)model->blocked_ns[row];
    kept = (mean_ns * division->backends - asleep_ns) /
           MAX((double)tally_total_ns(model) - asleep_ns, 1);
    for (enum row row = 0; row < ROW_COUNT; row++)
        shorten_row(model, row, CLAMP(kept, 1 / MOST_SLOWING, 1));
}

static GHashTable *plan(struct period *period, const struct period *polled,
                        const struct period *traced, enum stratum stratum, double most)
{
    GHashTable *divisions = g_hash_table_new_full(NULL, NULL, NULL, free_division);

    PERIOD_FOREACH (backend, traced, ENTRY_BACKEND) {
        struct division *division = division_of(divisions, backend);

        if (!period_clients(polled, backend->key.identity_id) || !is_model(backend, stratum) ||
            !stratum_ns(&backend->tally, stratum))
            continue;
        if (!division)
            g_hash_table_insert(divisions, GSIZE_TO_POINTER(backend->key.identity_id),
                                division = g_new0(struct division, 1));
        add_rows(&division->model, &backend->tally, stratum, 1);
        division->backends++;
    }
    PERIOD_FOREACH (clients, traced, ENTRY_CLIENTS) {
        struct division *division = division_of(divisions, clients);
        double ns, factor;

        if (!division)
            continue;
        ns = (double)amount_ns(period_clients(polled, clients->key.identity_id), stratum);
        if (stratum == WHOLE_LIFE)
            undo_slowing(division, period_rest(period, ENTRY_BACKEND, clients->subject.identity),
                         ns);
        factor = MIN(ns / (double)stratum_ns(&division->model, stratum), most);
        division->per_ns = factor / MAX(ns, 1);
        division->keeps_statements =
            stratum == WHOLE_LIFE &&
            2 * in_statements_ns(&division->model) < in_statements_ns(&clients->tally);
        for (enum row row = 0; !division->keeps_statements && row < ROW_COUNT; row++)
            division->scale[row] = factor * (double)part_ns(&division->model, row, stratum) /
                                   (double)MAX(part_ns(&clients->tally, row, stratum), 1);
    }
    return divisions;
}

static void add_to_statements(struct period *period, const struct period *traced,
                              GHashTable *divisions, enum stratum stratum)
{
    PERIOD_FOREACH (statement, traced, ENTRY_STATEMENT) {
        const struct division *division = division_of(divisions, statement);
        struct tally *into = division ? &period_entry_updated(period, statement)->tally : NULL;

        for (enum row row = 0; into && row < ROW_COUNT; row++)
            add_row(into, &statement->tally, row, stratum, division->scale[row]);
    }
}

static void add_divided(struct period *period, const struct period *polled,
                        const struct period *traced, enum stratum stratum)
{
    g_autoptr(GHashTable) divisions =
        traced ? plan(period, polled, traced, stratum, G_MAXDOUBLE) : g_hash_table_new(NULL, NULL);

    for (enum entry_type type = ENTRY_CLIENTS; type <= ENTRY_STATEMENT; type++) {
        PERIOD_FOREACH (entry, polled, type) {
            const struct division *division = division_of(divisions, entry);

            if (!division || (type == ENTRY_STATEMENT && division->keeps_statements))
                period_merge_entry(period, period_entry(period, &entry->subject), entry);
            else if (type != ENTRY_STATEMENT)
                add_rows(&period_entry(period, &entry->subject)->tally, &division->model, stratum,
                         division->per_ns * (double)amount_ns(entry, stratum));
        }
    }
    if (traced)
        add_to_statements(period, traced, divisions, stratum);
}

void window_rows_add_sleeps(struct period *period, const struct period *short_sleeps,
                            const struct period *traced)
{
    add_divided(period, short_sleeps, traced, ASLEEP);
}

void window_rows_add_lives(struct period *period, const struct period *fleeting,
                           const struct period *traced)
{
    add_divided(period, fleeting, traced, WHOLE_LIFE);
}

void window_rows_divide_cpu(struct period *period, const struct period *traced, double most)
{
    g_autoptr(GHashTable) divisions = plan(period, period, traced, ON_CPU, most);

    for (enum entry_type type = ENTRY_CLIENTS; type <= ENTRY_STATEMENT; type++) {
        PERIOD_FOREACH (entry, period, type) {
            const struct division *division = division_of(divisions, entry);
            uint64_t *cpu_ns = &entry->tally.row_ns[ROW_CPU], moved_ns;
            double factor = division ? division->per_ns * (double)*cpu_ns : 0;

            if (!division || !(factor > 0))
                continue;
            moved_ns = type == ENTRY_STATEMENT
                           ? (uint64_t)((double)stratum_ns(&division->model, ON_CPU) * factor)
                           : add_rows(&entry->tally, &division->model, ON_CPU, factor);
            *cpu_ns -= MIN(moved_ns, *cpu_ns);
        }
    }
    add_to_statements(period, traced, divisions, ON_CPU);
}

static bool is_commit(const struct period_entry *entry)
{
    return entry->subject.statement && entry->subject.statement->verb == SQL_END;
}

static bool may_pay(const struct period_entry *traced, const struct period_entry *commit,
                    enum row row)
{
    return traced->key.identity_id == commit->key.identity_id && traced->tally.row_ns[row] &&
           !is_commit(traced);
}

static double shortfall_ns(struct period *period, const struct period_entry *traced, enum row row,
                           double scale)
{
    double has_ns = (double)period_entry_updated(period, traced)->tally.row_ns[row];

    return MAX((double)traced->tally.row_ns[row] * scale - has_ns, 0);
}

static void move_row(struct period *period, const struct period *traced,
                     struct period_entry *commit, enum row row)
{
    const struct period_entry *clients = period_clients(period, commit->key.identity_id);
    double traced_ns = 0, short_ns = 0, scale;

    PERIOD_FOREACH (entry, traced, ENTRY_STATEMENT)
        traced_ns += may_pay(entry, commit, row) ? (double)entry->tally.row_ns[row] : 0;
    scale = clients ? (double)clients->tally.row_ns[row] / MAX(traced_ns, 1) : 0;
    PERIOD_FOREACH (entry, traced, ENTRY_STATEMENT)
        short_ns += may_pay(entry, commit, row) ? shortfall_ns(period, entry, row, scale) : 0;
    if (!(short_ns > 0))
        return;
    PERIOD_FOREACH (entry, traced, ENTRY_STATEMENT) {
        double share =
            may_pay(entry, commit, row) ? shortfall_ns(period, entry, row, scale) / short_ns : 0;

        for (enum stratum stratum = ON_CPU; share > 0 && stratum <= ASLEEP; stratum++)
            add_row(&period_entry_updated(period, entry)->tally, &commit->tally, row, stratum,
                    share);
    }
    commit->tally.row_ns[row] = commit->tally.blocked_ns[row] = 0;
    ITEMS_FOREACH (wait, &commit->tally, ITEM_WAIT)
        wait->ns = wait->group == row ? 0 : wait->ns;
}

void window_rows_move_commits(struct period *period, const struct period *traced)
{
    g_autoptr(GPtrArray) entries = period_list(period, ENTRY_STATEMENT);

    for (guint i = 0; i < entries->len; i++) {
        struct period_entry *entry = entries->pdata[i];

        for (enum row row = 0; is_commit(entry) && row_is_commit(row); row++)
            if (entry->tally.row_ns[row])
                move_row(period, traced, entry, row);
    }
}

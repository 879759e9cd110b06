#include "analysis/evidence.h"

#include <math.h>
#include <string.h>

#define SATURATED_SHARE 0.8 /* of one backend's time */
#define SATURATED 0.85

/* The mean of one struct machine_load field, over the intervals in which it was measured. */
static double mean_load(const struct recording *recording, size_t offset)
{
    double ns = 0, measured_ns = 0;

    for (guint i = 0; i < recording->intervals->len; i++) {
        const struct scope *interval = SCOPE_AT(recording->intervals, i);
        int64_t value = G_STRUCT_MEMBER(int64_t, &interval->load, offset);

        if (value >= 0) {
            ns += (double)value;
            measured_ns += (double)(interval->end_ns - interval->start_ns);
        }
    }
    return ratio(ns, measured_ns);
}

#define MEAN_LOAD(recording, field) mean_load(recording, offsetof(struct machine_load, field))

double on_cpu_ns(const struct tally *tally)
{
    double ns = 0;

    for (enum row row = 0; row < ROW_COUNT; row++)
        if (row != ROW_CPU_QUEUE && row != ROW_TRACER)
            ns += (double)(tally->row_ns[row] - tally->blocked_ns[row]);
    return ns;
}

struct cpu_use cpu_use_of(const struct recording *recording)
{
    const struct run_facts *facts = &recording->facts;
    struct cpu_use use = {
        .cores = facts->cores > 0 ? (double)facts->cores : NAN,
        .machine = MEAN_LOAD(recording, busy_ns),
        .backends = ratio(on_cpu_ns(recording->total), facts->duration_ns),
        .clients = MEAN_LOAD(recording, client_cpu_ns),
        .throttled = MEAN_LOAD(recording, throttled_ns),
        .client_thread_queued = MEAN_LOAD(recording, client_thread_queue_ns),
    };
    double clients, others;

    use.client_thread = MEAN_LOAD(recording, client_thread_cpu_ns) + use.client_thread_queued;
    /* The client cannot run while ptrace has its backends stopped. */
    use.client_is_spent =
        use.client_thread >= SATURATED * (1 - row_share(recording->total, ROW_TRACER));
    if (facts->quota_millicores > 0)
        use.cores = fmin(use.cores, (double)facts->quota_millicores / 1000);
    for (guint i = 0; i < recording->helpers->len; i++)
        use.helpers +=
            ratio(on_cpu_ns(&SCOPE_AT(recording->helpers, i)->tally), facts->duration_ns);
    clients = fmax(use.clients, 0);
    others = use.machine - use.backends - use.helpers - clients;
    if (others > CONTENTION_SHARE * use.cores && others > clients)
        use.neighbour = others;
    return use;
}

const struct tally *helper_tally(const struct recording *recording, const char *type)
{
    for (guint i = 0; i < recording->helpers->len; i++)
        if (strcmp(SCOPE_AT(recording->helpers, i)->name, type) == 0)
            return &SCOPE_AT(recording->helpers, i)->tally;
    return NULL;
}

double row_ns_everywhere(const struct recording *recording, enum row row)
{
    double ns = (double)recording->total->row_ns[row];

    for (guint i = 0; i < recording->helpers->len; i++)
        ns += (double)SCOPE_AT(recording->helpers, i)->tally.row_ns[row];
    return ns;
}

uint64_t io_worker_wait_ns(const struct recording *recording)
{
    const struct item *wait = item_named(recording->total, ITEM_WAIT, "IO:AioIoCompletion");
    const char *method = setting(recording, "io_method");

    if (!wait || wait->group != ROW_DATA_READ || (method && !g_str_equal(method, "worker")))
        return 0;
    return MIN(wait->ns, recording->total->row_ns[ROW_DATA_READ]);
}

struct group_commit group_commit_of(const struct recording *recording)
{
    const struct tally *total = recording->total, *writer = helper_tally(recording, "walwriter");
    double sync_ns = row_ns_everywhere(recording, ROW_WAL_SYNC), flushes;
    double commits = (double)total->counts[COUNT_WAITED_COMMITS];
    double unseen = fmin((double)total->counts[COUNT_UNSEEN_COMMITS], commits);
    struct group_commit group = {.by_backends = (double)total->counts[COUNT_FLUSHES],
                                 .by_wal_writer =
                                     writer ? (double)writer->counts[COUNT_FLUSHES] : 0};

    for (guint i = 0; i < recording->helpers->len; i++)
        if (&SCOPE_AT(recording->helpers, i)->tally != writer)
            group.by_others += (double)SCOPE_AT(recording->helpers, i)->tally.counts[COUNT_FLUSHES];
    flushes = group.by_backends + group.by_wal_writer + group.by_others;
    group.commits_per_flush = ratio(commits - unseen, flushes);
    group.flush_ns = ratio(sync_ns, flushes);
    group.device_busy =
        ratio(sync_ns + row_ns_everywhere(recording, ROW_WAL_WRITE), recording->facts.duration_ns);
    group.unseen = ratio(unseen, commits);
    return group;
}

const struct scope *statement_leading(const struct recording *recording, enum row row,
                                      double min_share)
{
    const struct scope *leader = NULL;
    double most_ns = min_share * (double)recording->total->row_ns[row];

    for (guint i = 0; i < recording->statements->len; i++) {
        const struct scope *statement = SCOPE_AT(recording->statements, i);

        if ((double)statement->tally.row_ns[row] > most_ns) {
            leader = statement;
            most_ns = (double)statement->tally.row_ns[row];
        }
    }
    return leader;
}

double latency_row_ns(const struct tally *tally, enum row row)
{
    double ns = 0, transactions = 0;

    for (unsigned i = 0; tally->bands && i < BAND_COUNT; i++) {
        if (tally->bands[i]) {
            ns += (double)tally->bands[i]->row_ns[row];
            transactions += (double)tally->bands[i]->transactions;
        }
    }
    return ratio(ns, transactions);
}

double mean_latency_ns(const struct tally *tally)
{
    double ns = 0;

    for (enum row row = 0; row < ROW_COUNT; row++)
        ns += row == ROW_TRACER ? 0 : latency_row_ns(tally, row);
    return ns;
}

double lost_share(const struct recording *recording)
{
    const struct item *lost = item_named(recording->total, ITEM_WAIT, LOST_EVENTS_WAIT);

    return lost ? ratio(lost->ns, tally_total_ns(recording->total)) : 0;
}

/* Without the waits that are the application's own choice. */
static double working_ns(const struct tally *tally)
{
    return (double)tally_busy_ns(tally) - (double)tally->row_ns[ROW_CLIENT] -
           (double)tally->row_ns[ROW_SLEEP];
}

bool is_saturated(const struct recording *recording)
{
    const uint64_t *ns = recording->total->row_ns;
    double duration_ns = (double)recording->facts.duration_ns, unpausing_ns = 0;
    uint64_t queued_ns = ns[ROW_LOCK] + ns[ROW_LWLOCK] + ns[ROW_WAL_WAIT] + ns[ROW_CPU_QUEUE];

    if (cpu_use_of(recording).client_is_spent)
        queued_ns -= ns[ROW_CPU_QUEUE];
    for (guint i = 0; i < recording->backends->len; i++) {
        const struct tally *tally = &SCOPE_AT(recording->backends, i)->tally;

        if (working_ns(tally) >= SATURATED_SHARE * fmax(duration_ns, (double)tally_total_ns(tally)))
            unpausing_ns += working_ns(tally);
    }
    return ratio(queued_ns, duration_ns) >= SATURATED_SHARE ||
           2 * unpausing_ns > (double)tally_busy_ns(recording->total);
}

bool is_opening_pause(const struct item *wait)
{
    return wait->group == ROW_CONNECT && g_str_equal(wait->name, OPENING_PAUSE_WAIT);
}

double opening_pause_ns(const struct tally *tally)
{
    ITEMS_FOREACH (wait, tally, ITEM_WAIT)
        if (is_opening_pause(wait))
            return MIN(wait->ns, tally->row_ns[ROW_CONNECT]);
    return 0;
}

double busy_time_ns(const struct tally *tally)
{
    return tally_busy_ns(tally) - opening_pause_ns(tally);
}

#include "analysis/remedies.h"

#include <math.h>
#include <string.h>

#include "analysis/flush.h"
#include "analysis/flush_reasons.h"

#define MIN_SAMPLES 50
#define MAX_LOCAL_ROUND_TRIP_NS 500e3
#define COPY_ROWS 1000
#define VALUES_ROWS 100
#define DEFAULT_RESERVED_CONNECTIONS 3

#define WRITE_START "^(/\\*.*?\\*/ ?)?"
#define PLAIN_INSERT WRITE_START "insert\\b(?!.*\\bon conflict\\b).*\\bvalues\\b"
/* An UPDATE or a DELETE that picks its rows by a value that the client gives. */
#define KEYED_WRITE WRITE_START "(update|delete)\\b.*\\bwhere\\b.*(= ?|\\bin ?\\(|\\bany ?\\()[?$]"

/*
 * The CPU time that cold caches can add to a transaction, and the sleep after which they are cold.
 */
#define COLD_PENALTY_NS 300e3
#define COOLING_NS 500e3

/* At worst the penalty goes on growing with the sleep, as this share of it, up to a limit. */
#define DEEP_COOLING_SHARE 0.2
#define MAX_COLD_PENALTY_NS 1e6

/* The kernel overshoots a sleep by about this much. */
#define TIMER_SLACK_NS 60e3

#define NAME(prediction, ...)                                                                      \
    g_snprintf((prediction)->what_if->change, sizeof(prediction)->what_if->change, __VA_ARGS__)

static double by_scenario(const struct prediction *prediction, double low, double likely,
                          double high)
{
    return prediction->scenario == SCENARIO_LOW      ? low
           : prediction->scenario == SCENARIO_LIKELY ? likely
                                                     : high;
}

/* Subtracts `ns` of CPU time from each transaction. */
static void save_cpu(struct model *model, double ns)
{
    double left = fmax(1 - ns / model->cpu_ns, 0.1);

    /* The clients also queue for each other, in the load generator, and that shrinks with it. */
    model->work_ns -= (1 - left) * fmin(model->work_ns, model->cpu_ns * model->clients);
    model->cpu_ns *= left;
    model->client_rate /= left;
}

/*
 * Work that follows a sleep runs several times slower than the same work in a tight loop. This is
 * the CPU time that a transaction saves once the backend no longer sleeps before it.
 */
static double warming_ns(const struct baseline *baseline, const struct prediction *prediction)
{
    const struct model *current = &baseline->model;
    double asleep_ns = model_commit_ns(current) * (current->serial ? current->clients : 1);
    double worst_ns = CLAMP(DEEP_COOLING_SHARE * asleep_ns, COLD_PENALTY_NS, MAX_COLD_PENALTY_NS);

    /* Even a round trip's wait cools the caches a little. */
    return by_scenario(
        prediction, 0,
        0.65 * fmin(current->cpu_ns, COLD_PENALTY_NS) * fmin(asleep_ns / COOLING_NS, 1),
        0.9 * fmin(current->cpu_ns, worst_ns) * CLAMP(asleep_ns / COOLING_NS, 0.3, 1));
}

static double share_of_rows(const struct baseline *baseline, enum row first, enum row last)
{
    double share = 0;

    for (enum row row = first; row <= last; row++)
        share += row_busy_share(baseline->recording->total, row);
    return share;
}

static bool is_commit_bound(const struct baseline *baseline)
{
    enum row cause = baseline->verdict->cause;

    if (baseline->model.serial)
        return cause != ROW_NONE && row_is_commit(cause) && cause != ROW_WAL_INIT;
    /* With every core busy, a commit that waited less would only queue for longer. */
    return baseline->verdict->busy != ROW_CPU_QUEUE &&
           (baseline->model.flush_ns > 0 || baseline->model.standby_ns > 0) &&
           share_of_rows(baseline, ROW_WAL_SYNC, ROW_REPLICATION) -
                   share_of_rows(baseline, ROW_WAL_INIT, ROW_WAL_INIT) >=
               0.25;
}

/* The share of the writes that are made by statements that match `pattern`. */
static double share_of_writes(const struct recording *recording, const char *pattern)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_CASELESS, 0, NULL);
    uint64_t writes = 0;

    for (guint i = 0; i < recording->statements->len; i++) {
        const struct scope *statement = SCOPE_AT(recording->statements, i);

        if (statement->tally.counts[COUNT_WRITES] && g_regex_match(regex, statement->name, 0, NULL))
            writes += statement->tally.counts[COUNT_WRITES];
    }
    return ratio(writes, recording->total->counts[COUNT_WRITES]);
}

/* Whether nearly every write is an INSERT ... VALUES that touches no existing row. */
static bool only_inserts(const struct recording *recording)
{
    return share_of_writes(recording, PLAIN_INSERT) >= 0.9;
}

/* Whether transactions do little but write, so that several could be made one. */
static bool only_writes(const struct tally *total)
{
    enum {
        BEGIN_AND_COMMIT = 2
    };

    return count_per_transaction(total, COUNT_WRITES) >= 0.9 &&
           count_per_transaction(total, COUNT_EXECUTIONS) <=
               1.1 * count_per_transaction(total, COUNT_WRITES) + BEGIN_AND_COMMIT;
}

static bool batch(const struct baseline *baseline, struct prediction *prediction, double rows)
{
    const struct tally *total = baseline->recording->total;

    if (!is_commit_bound(baseline) || baseline->model.serial || !only_writes(total) ||
        count_per_transaction(total, COUNT_WRITES) > 1.5 ||
        flush_reasons_of(baseline->recording).mid_transaction > 0.2 ||
        (baseline->model.clients > 1 && !only_inserts(baseline->recording)))
        return false;
    NAME(prediction, "%.0f rows a transaction", rows);
    prediction->what_if->measured_by = "pgtxprof sweep --rows 1,10,100";
    prediction->rows = rows;
    /* The first statement still follows a sleep. BEGIN and COMMIT cost about as much as one. */
    save_cpu(&prediction->model, warming_ns(baseline, prediction));
    prediction->model.work_ns = baseline->model.work_ns + rows * prediction->model.work_ns;
    prediction->model.cpu_ns = baseline->model.cpu_ns + rows * prediction->model.cpu_ns;
    prediction->model.client_rate =
        1 / (1 / baseline->model.client_rate + rows / prediction->model.client_rate);
    return true;
}

static bool batch_10(const struct baseline *baseline, struct prediction *prediction)
{
    return batch(baseline, prediction, 10);
}

static bool batch_100(const struct baseline *baseline, struct prediction *prediction)
{
    return batch(baseline, prediction, 100);
}

/* Sends `rows` rows in one statement, in place of an INSERT for each. */
static bool load_in_bulk(const struct baseline *baseline, struct prediction *prediction,
                         double rows, bool parses_rows)
{
    const struct tally *total = baseline->recording->total;
    double inserts = count_per_transaction(total, COUNT_WRITES), each_ns = row_ns(total, ROW_CPU);

    if (baseline->model.serial || !only_writes(total) || !only_inserts(baseline->recording) ||
        inserts >= rows || baseline->verdict->cause == ROW_WAL_INIT)
        return false;
    /* That removes a row's cost outside the backend's CPU time, unless it is client think time. */
    if (row_ns(total, ROW_CLIENT) > inserts * MAX_LOCAL_ROUND_TRIP_NS ||
        row_busy_share(total, ROW_SLEEP) > 0.05)
        return false;
    if (!parses_rows && total->counts[COUNT_SAMPLES] >= MIN_SAMPLES)
        each_ns *= 1 - phase_share(total, "parse") - phase_share(total, "plan");
    for (enum row row = ROW_DATA_READ; row <= ROW_LWLOCK; row++)
        each_ns += row_ns(total, row);
    prediction->rows = rows / inserts;
    prediction->is_lower_bound = true;
    prediction->model.work_ns += prediction->rows * each_ns;
    prediction->model.cpu_ns += prediction->rows * each_ns;
    return true;
}

/* COPY cannot return anything. */
static bool returns_rows(const struct recording *recording)
{
    return share_of_writes(recording, "\\breturning\\b") > 0.01;
}

static bool copy(const struct baseline *baseline, struct prediction *prediction)
{
    NAME(prediction, "COPY, %d rows at a time", COPY_ROWS);
    prediction->what_if->measured_by = "pgtxprof sweep --method insert,copy --rows 1,1000";
    return !returns_rows(baseline->recording) &&
           load_in_bulk(baseline, prediction, COPY_ROWS, false);
}

static bool multi_row_insert(const struct baseline *baseline, struct prediction *prediction)
{
    NAME(prediction, "%d-row INSERT RETURNING", VALUES_ROWS);
    prediction->what_if->needs = "rows that do not depend on each other's returned values";
    return returns_rows(baseline->recording) &&
           load_in_bulk(baseline, prediction, VALUES_ROWS, true);
}

static bool pipeline(const struct baseline *baseline, struct prediction *prediction)
{
    const struct tally *total = baseline->recording->total;
    double trips = count_per_transaction(total, COUNT_ROUND_TRIPS);
    double waiting_ns = row_ns(total, ROW_CLIENT), saved_ns, left;
    bool is_local = !isnan(cpu_use_of(baseline->recording).clients);

    /* A slow local client is doing its own work, which pipelining would not remove. */
    if (trips < 1.9 || row_busy_share(total, ROW_CLIENT) < 0.15 ||
        (is_local && waiting_ns / (trips - 1) > MAX_LOCAL_ROUND_TRIP_NS))
        return false;
    NAME(prediction, "pipelining");
    prediction->what_if->measured_by = "pgtxprof sweep --method insert,pipeline --rows 10";
    prediction->what_if->needs = is_local
                                     ? "statements that do not wait on each other's results"
                                     : "independent statements, and the wait to be the network's";
    saved_ns = (waiting_ns + row_ns(total, ROW_NETWORK) * (1 - 1 / trips)) *
                   by_scenario(prediction, 0.5, 0.9, 1) +
               row_ns(total, ROW_CPU) * by_scenario(prediction, 0, 0.1, 0.4);
    /* As a share, since under a lock only some of the work is in the model. */
    left = 1 - saved_ns / model_work_ns(total, baseline->verdict);
    prediction->model.work_ns *= left;
    prediction->model.cpu_ns *= is_local ? left : 1;
    prediction->model.client_rate /= left;
    return true;
}

/* The most clients that the load could have, beside the other sessions. NaN if unknown. */
static double connection_limit(const struct baseline *baseline)
{
    const struct recording *recording = baseline->recording;
    double reserved = setting_number(recording, "superuser_reserved_connections");

    return setting_number(recording, "max_connections") -
           (isnan(reserved) ? DEFAULT_RESERVED_CONNECTIONS : reserved) -
           fmax(setting_number(recording, "reserved_connections"), 0) -
           fmax((double)recording->facts.most_backends - baseline->model.clients, 0);
}

static bool more_clients(const struct baseline *baseline, struct prediction *prediction)
{
    const struct recording *recording = baseline->recording;
    const struct model *current = &baseline->model;
    enum row cause = baseline->verdict->cause;
    bool waits = is_commit_bound(baseline) || cause == ROW_CLIENT || cause == ROW_SLEEP;
    bool changes_rows = recording->total->counts[COUNT_WRITES] && !only_inserts(recording);

    if (current->serial || row_busy_share(recording->total, ROW_LOCK) > 0.05 ||
        row_busy_share(recording->total, ROW_CPU_QUEUE) > 0.2 || !(waits || cause == ROW_CPU))
        return false;
    /* A few clients give no sign of whether more would want the same rows, but their SQL does. */
    if (changes_rows && current->clients < 4 &&
        share_of_writes(recording, PLAIN_INSERT "|" KEYED_WRITE) < 0.9)
        return false;
    prediction->model.clients = fmin(waits ? fmax(2 * current->clients, 8) : floor(current->cores),
                                     connection_limit(baseline));
    if (prediction->model.clients <= current->clients)
        return false;
    NAME(prediction, "%.0f clients", prediction->model.clients);
    prediction->what_if->measured_by = "pgtxprof sweep --clients 1,8,32";
    prediction->what_if->needs = changes_rows ? "transactions that mostly change different rows"
                                              : "work that can be done side by side";
    prediction->what_if->is_conditional = changes_rows;
    save_cpu(&prediction->model, warming_ns(baseline, prediction)); /* busier CPUs are warmer */
    prediction->model.cpu_ns *=
        by_scenario(prediction, 1.15, 1, 1); /* and two may share one core */
    prediction->model.flush_ns *= by_scenario(prediction, 1.1, 1, 0.9);
    return true;
}

static bool fewer_clients(const struct baseline *baseline, struct prediction *prediction)
{
    const struct model *current = &baseline->model;
    bool oversubscribed =
        baseline->verdict->busy == ROW_CPU_QUEUE && baseline->verdict->cause == ROW_CPU;

    /* Fewer backends would lose more of the CPUs to a neighbour. */
    if (!oversubscribed || current->clients < 3 * current->cores ||
        cpu_use_of(baseline->recording).neighbour > 0)
        return false;
    /* Keep enough clients to saturate each core while some are off the CPU. */
    prediction->model.clients =
        ceil(current->cores * (current->work_ns + model_commit_ns(current)) / current->cpu_ns) +
        ceil(current->cores);
    if (prediction->model.clients > current->clients / 2)
        return false;
    NAME(prediction, "%.0f clients", prediction->model.clients);
    prediction->what_if->needs =
        "a pool that queues the rest; it shortens latency, and little else";
    prediction->model.cpu_ns *= by_scenario(prediction, 1.1, 1, 0.85);
    return true;
}

static bool may_have_standby(const struct recording *recording)
{
    const char *names = setting(recording, "synchronous_standby_names");

    return !names || *names || recording->total->row_ns[ROW_REPLICATION];
}

static bool asynchronous_commit(const struct baseline *baseline, struct prediction *prediction)
{
    enum {
        DELAYS_AT_RISK = 3
    }; /* the WAL writer's worst case */
    const struct recording *recording = baseline->recording;
    double at_risk_s = DELAYS_AT_RISK * setting_number(recording, "wal_writer_delay") / 1000;
    struct what_if *what_if = prediction->what_if;
    struct flush_reasons reasons = flush_reasons_of(recording);
    char amount[40] = "the last";

    if (!is_commit_bound(baseline) || !flushes_can_be_waived(reasons) ||
        g_strcmp0(setting(recording, "synchronous_commit"), "off") == 0)
        return false;
    NAME(prediction, "synchronous_commit=off");
    if (at_risk_s > 0)
        g_snprintf(amount, sizeof amount, "up to %.3g s of", at_risk_s);
    g_snprintf(what_if->cost, sizeof what_if->cost, "a crash loses %s commits%s", amount,
               may_have_standby(recording)
                   ? ", and a failover to a synchronous standby can lose acknowledged commits"
                   : "");
    what_if->is_session_setting = what_if->weakens_durability = true;
    save_cpu(&prediction->model, warming_ns(baseline, prediction));
    /* saves the flush's CPU time and the wake-ups */
    prediction->model.cpu_ns *= by_scenario(prediction, 1, 0.8, 0.5);
    prediction->model.flushing *= reasons.forced + reasons.mid_transaction;
    prediction->model.standby_ns = 0;
    prediction->is_lower_bound =
        baseline->model.serial; /* the lock will be held for far less than a cycle */
    return true;
}

static bool add_commit_delay(const struct baseline *baseline, struct prediction *prediction)
{
    const struct model *current = &baseline->model;
    double siblings = setting_number(baseline->recording, "commit_siblings");
    /* The delay must last until the clients released by one flush have all committed again. */
    double warm_ns = current->cpu_ns - 0.7 * fmin(current->cpu_ns, COLD_PENALTY_NS);
    double regroup_ns =
        fmax(current->work_ns, current->clients * warm_ns / fmin(current->cores, 2));
    double delay_us = ceil(regroup_ns / 100e3) * 100;

    if (baseline->verdict->cause != ROW_WAL_SYNC || baseline->verdict->busy != ROW_WAL_WAIT ||
        current->delay_ns > 0 || current->flushing < 0.9 ||
        !(current->clients >= 2 * siblings + 2) || regroup_ns > 0.4 * current->flush_ns)
        return false;
    NAME(prediction, "commit_delay=%.0f", delay_us);
    prediction->what_if->is_session_setting = true;
    prediction->what_if->needs = "a superuser to set it";
    /*
     * All clients then share each flush, instead of alternating in two groups, unless some are
     * late.
     */
    prediction->model.delay_ns = delay_us * 1e3 + TIMER_SLACK_NS;
    prediction->model.flush_ns +=
        (current->flush_ns + prediction->model.delay_ns) * by_scenario(prediction, 0.4, 0.1, 0);
    return true;
}

static bool drop_commit_delay(const struct baseline *baseline, struct prediction *prediction)
{
    const struct model *current = &baseline->model;

    if (!(current->delay_ns > 0) || !is_commit_bound(baseline) ||
        (group_commit_of(baseline->recording).commits_per_flush > 1.5 &&
         current->delay_ns < 2 * current->flush_ns))
        return false;
    NAME(prediction, "commit_delay=0");
    prediction->what_if->is_session_setting = true;
    prediction->what_if->needs = "a superuser to set it";
    prediction->model.delay_ns = 0;
    if (current->flush_ns < COOLING_NS) {
        save_cpu(&prediction->model, warming_ns(baseline, prediction));
        prediction->model.flush_ns *= by_scenario(prediction, 1, 0.6, 0.2);
    }
    return true;
}

static bool faster_flush(const struct baseline *baseline, struct prediction *prediction)
{
    double sync_ns = group_commit_of(baseline->recording).flush_ns;

    if (!is_commit_bound(baseline) || !(baseline->model.flush_ns > 0) ||
        (baseline->verdict->cause != ROW_WAL_SYNC &&
         share_of_rows(baseline, ROW_WAL_SYNC, ROW_WAL_SYNC) < 0.25))
        return false;
    NAME(prediction, "a flush twice as fast");
    prediction->what_if->measured_by = "pgtxprof sweep --wal-dir OLD_DISK,NEW_DISK";
    prediction->what_if->needs = "a faster device for pg_wal";
    prediction->model.flush_ns -= sync_ns / 2;
    save_cpu(&prediction->model,
             warming_ns(baseline, prediction) * by_scenario(prediction, 0, 0.2, 0.6));
    return true;
}

static bool use_fdatasync(const struct baseline *baseline, struct prediction *prediction)
{
    double saved_ns = group_commit_of(baseline->recording).flush_ns -
                      flush_ns_with_fdatasync(baseline->recording);

    if (!is_commit_bound(baseline) || !(saved_ns > 0) || !(baseline->model.flush_ns > saved_ns))
        return false;
    NAME(prediction, "wal_sync_method=fdatasync");
    prediction->what_if->measured_by = "pgtxprof sweep --preset sync-method --dir WAL_DISK";
    prediction->model.flush_ns -= saved_ns;
    prediction->model.flush_ns *= by_scenario(prediction, 1.15, 1, 0.85);
    return true;
}

static bool prepare(const struct baseline *baseline, struct prediction *prediction)
{
    const struct recording *recording = baseline->recording;
    const struct tally *total = recording->total;
    double share = phase_share(total, "parse") + phase_share(total, "plan");
    double saved_ns =
        share * per_transaction(total, on_cpu_ns(total)) * by_scenario(prediction, 0.5, 0.9, 1.2);

    /* Statements that are each run once or twice gain nothing from a cached plan. */
    if (total->counts[COUNT_SAMPLES] < MIN_SAMPLES || share < 0.15 ||
        total->counts[COUNT_EXECUTIONS] < 10 * (uint64_t)recording->statements->len ||
        baseline->verdict->busy == ROW_CONNECT)
        return false;
    NAME(prediction, "prepared statements");
    prediction->what_if->measured_by = "pgtxprof sweep --protocol simple,prepared";
    /* Under a lock, parsing and planning are mostly done before it is taken. */
    save_cpu(&prediction->model, saved_ns / (baseline->model.serial ? baseline->model.clients : 1));
    return true;
}

static bool pooler(const struct baseline *baseline, struct prediction *prediction)
{
    const struct recording *recording = baseline->recording;
    const struct tally *total = recording->total;

    if (row_busy_share(total, ROW_CONNECT) < 0.2 ||
        (double)recording->facts.backends_seen < 5 * baseline->model.clients)
        return false;
    NAME(prediction, "a connection pooler");
    prediction->what_if->measured_by = "pgtxprof sweep --var PGPORT=5432,6432 -- COMMAND";
    /* A pooled backend also has warm caches, and the recording cannot show what that saves. */
    prediction->is_lower_bound = true;
    prediction->model.cpu_ns =
        fmax(prediction->model.cpu_ns - per_transaction(total, total->row_ns[ROW_CONNECT] -
                                                                   total->blocked_ns[ROW_CONNECT]),
             row_ns(total, ROW_CPU));
    prediction->model.connect_ns = 0;
    return true;
}

#define ROWS(first, last) ((2U << (last)) - (1U << (first)))
#define ONLY(row) (1U << (row))
#define COMMIT_ROWS (ROWS(ROW_WAL_SYNC, ROW_REPLICATION) & ~ONLY(ROW_WAL_INIT))
#define CPU_ROWS ROWS(ROW_CPU, ROW_CPU_QUEUE)
#define TRIP_ROWS ROWS(ROW_NETWORK, ROW_CLIENT)

#define CODES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define SLOW_DEVICE "small_commits", "device_flush", "journal_commit", "io_neighbour", "hot_row"
#define ANY_FLUSH SLOW_DEVICE, "io_limit"

const struct remedy remedies[] = {
    {batch_10, CODES(ANY_FLUSH), COMMIT_ROWS, false},
    {batch_100, CODES(ANY_FLUSH), COMMIT_ROWS, false},
    {copy, CODES(ANY_FLUSH, "round_trips"), COMMIT_ROWS | CPU_ROWS | TRIP_ROWS, false},
    {multi_row_insert, CODES(ANY_FLUSH, "round_trips"), COMMIT_ROWS | TRIP_ROWS | CPU_ROWS, false},
    {pipeline, CODES("round_trips", "hot_row"), TRIP_ROWS, true},
    {more_clients, CODES(ANY_FLUSH), COMMIT_ROWS | CPU_ROWS | TRIP_ROWS | ONLY(ROW_SLEEP), false},
    {fewer_clients, CODES("lwlock"), CPU_ROWS, true},
    {asynchronous_commit, CODES(ANY_FLUSH), COMMIT_ROWS, true},
    {add_commit_delay, CODES(ANY_FLUSH), COMMIT_ROWS, false},
    {drop_commit_delay, CODES(ANY_FLUSH), COMMIT_ROWS, true},
    {use_fdatasync, CODES(ANY_FLUSH), COMMIT_ROWS, true},
    {faster_flush, CODES(SLOW_DEVICE, "catalog_churn", "full_page_writes"), COMMIT_ROWS, true},
    {prepare, CODES("many_relations", "round_trips"), CPU_ROWS, true},
    {pooler, CODES("connections"), ONLY(ROW_CONNECT), false},
    {NULL, NULL, 0, false},
};

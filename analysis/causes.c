#include "analysis/causes.h"

#include <math.h>
#include <string.h>

#include "analysis/evidence.h"
#include "analysis/flush_reasons.h"
#include "analysis/lwlocks.h"
#include "analysis/operation.h"
#include "profile/files.h"
#include "protocol/sql_cut.h"

#define MIN_SAMPLES 20
#define FIRST_WITH_SLRU_SETTINGS 17

/* Lock waits caused by a client are reported once they reach this share of its own time. */
#define MIN_BLOCKING_SHARE 0.1

#define APPEND(...) g_string_append_printf(out, " " __VA_ARGS__)

static void append_quoted(GString *out, const char *before, const char *text, const char *after)
{
    g_autofree char *truncated = sql_cut(text, VERDICT_QUOTE_COLUMNS);

    g_string_append_printf(out, "%s\"%s\"%s", before, truncated, after);
}

/* Whether an average per transaction means anything. */
static bool repeats(const struct recording *recording)
{
    return recording->total->counts[COUNT_TRANSACTIONS] && !operation_of(recording).is_found;
}

static void append_size(const struct recording *recording, enum row row, GString *out)
{
    const struct tally *total = recording->total;

    if (repeats(recording))
        APPEND("Each transaction spends %s %s.", TIME(row_ns(total, row)), row_activity(row));
    else if (recording->facts.counts_transactions == 0 || operation_of(recording).is_found)
        APPEND("In all, %s was spent %s.", TIME(total->row_ns[row]), row_activity(row));
    else
        APPEND("No transaction finished, and %s was spent %s.", TIME(total->row_ns[row]),
               row_activity(row));
}

static void append_statement(const struct recording *recording, enum row row, GString *out)
{
    const struct scope *statement = statement_leading(recording, row, 0.5);
    struct operation operation = operation_of(recording);

    if (statement && statement->name[0] != '<' &&
        !(operation.is_found && statement == operation.longest)) /* which is named already */
    {
        APPEND("Most of the time in %s", row_name(row));
        append_quoted(out, " is spent by ", statement->name, ".");
    }
}

static enum row default_rule(const struct recording *recording, enum row row, GString *out)
{
    const struct item *wait = item_in_group(recording->total, ITEM_WAIT, row);

    if (wait && wait->ns * 2 > recording->total->row_ns[row])
        APPEND("That is mostly %s.", wait->name);
    append_statement(recording, row, out);
    return ROW_NONE;
}

static const char *flush_call(const struct recording *recording)
{
    const char *method = setting(recording, "wal_sync_method");

    if (!method)
        return "flush";
    return g_str_has_prefix(method, "open_") ? "synchronous write" : method;
}

static void append_flush_reasons(const struct recording *recording, GString *out)
{
    struct flush_reasons reasons = flush_reasons_of(recording);

    if (flushes_can_be_waived(reasons))
        return;
    if (reasons.mid_transaction > reasons.forced)
        APPEND("%s of the flushes are no commit's: WAL is flushed before a dirty buffer is evicted "
               "(see shared_buffers and bgwriter_lru_maxpages), and as a segment fills.",
               PERCENT(reasons.mid_transaction));
    else
        APPEND("%s of the flushes are for commits that are never asynchronous: those that drop or "
               "truncate a table, and two-phase ones.",
               PERCENT(reasons.forced));
}

static enum row own_flush(const struct recording *recording, enum row row, GString *out)
{
    const struct tally *total = recording->total;
    double flushes = count_per_transaction(total, COUNT_FLUSHES);
    double each_ns = ratio(total->row_ns[row], total->counts[COUNT_FLUSHES]);

    if (!repeats(recording))
        flushes = 0;
    if (fabs(flushes - 1) <= 0.05)
        APPEND("Each transaction waits for one %s of %s, which is %s of its %stime.",
               flush_call(recording), TIME(each_ns),
               PERCENT(tally_largest_row(total, false) == ROW_IDLE
                           ? row_busy_share(total, row)
                           : ratio(total->row_ns[row],
                                   tally_total_ns(total) - total->row_ns[ROW_TRACER])),
               tally_largest_row(total, false) == ROW_IDLE ? "busy " : "");
    else if (flushes > 0)
        APPEND("One %s takes %s, and there are %s a transaction.", flush_call(recording),
               TIME(each_ns), AMOUNT(flushes));
    else
        append_size(recording, row, out);
    if (recording->kinds->len > 1 && flushes < 0.95)
        append_statement(recording, row, out);
    append_flush_reasons(recording, out);
    return ROW_NONE;
}

static enum row others_flush(const struct recording *recording, enum row row G_GNUC_UNUSED,
                             GString *out)
{
    struct group_commit group = group_commit_of(recording);

    if (group.flush_ns > 0)
        APPEND("One %s takes %s.", flush_call(recording), TIME(group.flush_ns));
    append_flush_reasons(recording, out);
    return ROW_NONE;
}

/* The holder of the WAL write lock is always in one of these rows. */
static enum row wal_holders_row(const struct recording *recording)
{
    static const enum row rows[] = {ROW_WAL_SYNC, ROW_WAL_WRITE, ROW_COMMIT_DELAY, ROW_WAL_INIT};
    enum row largest = rows[0];

    for (size_t i = 1; i < G_N_ELEMENTS(rows); i++)
        if (row_ns_everywhere(recording, rows[i]) > row_ns_everywhere(recording, largest))
            largest = rows[i];
    return largest;
}

static enum row wal_wait(const struct recording *recording, enum row row, GString *out)
{
    const struct tally *total = recording->total;
    struct group_commit group = group_commit_of(recording);
    enum row holders = wal_holders_row(recording);
    double held = ratio(row_ns_everywhere(recording, holders), recording->facts.duration_ns);

    if (group.unseen > 0.5 || !(held > 0)) {
        APPEND("The processes that flushed were not watched; attach --all would show them.");
        /* A commit waits for the flush under way and then for its own. */
        return ratio(total->row_ns[row], total->counts[COUNT_WAITED_COMMITS]) <= 3 * group.flush_ns
                   ? ROW_WAL_SYNC
                   : ROW_NONE;
    }
    if (group.commits_per_flush > 0)
        APPEND("%s %s the flushes, each for %s commits, and the WAL device is %s busy.",
               group.by_backends >= group.by_wal_writer ? "Backends" : "The WAL writer",
               group.by_backends >= group.by_wal_writer ? "take turns at" : "makes",
               AMOUNT(group.commits_per_flush), PERCENT(fmin(group.device_busy, 1)));
    /* In this case the lock's holder is mostly in the run queue. */
    if (held < 0.25 && (double)total->row_ns[ROW_CPU_QUEUE] > row_ns_everywhere(recording, holders))
        return ROW_CPU_QUEUE;
    return holders;
}

static enum row unwatched_holder(const struct tally *total, GString *out)
{
    const struct item *holder = item_in_group(total, ITEM_HOLDER, ROW_NONE);

    if (g_str_has_prefix(holder->name, UNWATCHED_HOLDER_PREFIX))
        APPEND("The holder, %s, was not watched; add its PID, or use attach --all.", holder->name);
    else if (strcmp(holder->name, PREPARED_HOLDER) == 0)
        APPEND("The holder is a prepared transaction; pg_prepared_xacts lists it.");
    else
        APPEND("The holders were not watched; attach --all would show them.");
    return ROW_NONE;
}

static enum row lock(const struct recording *recording, enum row row, GString *out)
{
    const struct tally *total = recording->total;
    const struct item *wait = item_in_group(total, ITEM_WAIT, row);
    uint64_t held_ns[ROW_COUNT + 1] = {0}, all_ns = 0;
    enum row largest = ROW_NONE;

    ITEMS_FOREACH (holder, total, ITEM_HOLDER) {
        held_ns[holder->group] += holder->ns;
        all_ns += holder->ns;
    }
    if (wait)
        APPEND("That is mostly %s.", wait->name);
    if (held_ns[ROW_NONE] == all_ns) /* no holder's statement is known, so give the waiter's */
        append_statement(recording, row, out);
    if (!all_ns) {
        APPEND("The holder was not caught; record for longer, with attach --all.");
        return ROW_NONE;
    }
    for (enum row each = 0; each < ROW_COUNT; each++)
        if (each != ROW_LOCK && held_ns[each] > held_ns[largest])
            largest = each;
    if (largest == ROW_NONE)
        return held_ns[ROW_NONE] ? unwatched_holder(total, out) : ROW_NONE;
    append_quoted(out, " The holder, in ", item_in_group(total, ITEM_HOLDER, largest)->name, ",");
    APPEND("was %s for %s of the wait.", row_activity(largest),
           PERCENT(ratio(held_ns[largest], all_ns)));
    return largest;
}

static enum row lwlock(const struct recording *recording, enum row row, GString *out)
{
    const struct item *wait = item_in_group(recording->total, ITEM_WAIT, row);
    const struct lwlock_meaning *known = wait ? lwlock_meaning_of(wait->name) : NULL;

    if (!wait)
        return ROW_NONE;
    APPEND("%s of that is %s%s%s.", PERCENT(ratio(wait->ns, recording->total->row_ns[row])),
           wait->name, known ? ": " : "", known ? known->meaning : "");
    append_statement(recording, row, out);
    return ROW_NONE;
}

static enum row workers(const struct recording *recording, enum row row G_GNUC_UNUSED, GString *out)
{
    const struct tally *tally = helper_tally(recording, "parallel worker");
    enum row largest = tally ? tally_largest_row(tally, true) : ROW_NONE;

    if (largest == ROW_NONE) {
        APPEND("The workers were not watched; the bpf engine, or attach --all, would show them.");
        return ROW_NONE;
    }
    APPEND("The workers spent %s of their time %s.", PERCENT(row_busy_share(tally, largest)),
           largest == ROW_CONNECT ? "starting and ending" : row_activity(largest));
    return largest;
}

static enum row cpu_queue(const struct recording *recording, enum row row, GString *out)
{
    const struct tally *total = recording->total;
    struct cpu_use use = cpu_use_of(recording);
    double own = use.backends + use.helpers;
    double wanted = own + ratio(row_ns_everywhere(recording, row), recording->facts.duration_ns);

    if (use.throttled > 0.1) {
        APPEND("A cgroup limit of %s cores holds the server back.", AMOUNT(use.cores));
        return ROW_NONE;
    }
    if (use.neighbour > 0)
        APPEND("Other processes%s use %s of the server's %s cores: a busy neighbour.",
               row_share(total, ROW_TRACER) > 0.2 ? ", the ptrace engine among them," : "",
               AMOUNT(use.neighbour), COUNT(use.cores));
    if (wanted > 1.2 * use.cores)
        APPEND("There are too many backends: %s want a CPU at once, on %s core%s.", AMOUNT(wanted),
               COUNT(use.cores), plural(use.cores));
    if (use.clients > CONTENTION_SHARE * use.cores)
        APPEND("The load generator takes %s of the server's %s core%s.", AMOUNT(use.clients),
               COUNT(use.cores), plural(use.cores));
    /* A neighbour is the cause if a transaction would queue at most half as long without it. */
    if (use.neighbour > 0 && (wanted - use.cores) * own <= 0.5 * (wanted - own) * use.cores)
        return ROW_NONE;
    return wanted > 1.2 * use.cores ? ROW_CPU : ROW_NONE;
}

static enum row cpu(const struct recording *recording, enum row row, GString *out)
{
    const struct tally *total = recording->total;
    const struct item *first = NULL, *second = NULL;
    uint64_t samples = 0;

    /* Kernel samples belong to system calls, which have their own rows. */
    ITEMS_FOREACH (phase, total, ITEM_PHASE) {
        if (strcmp(phase->name, "kernel") == 0)
            continue;
        samples += phase->count;
        second = first && !second ? phase : second;
        first = first ? first : phase;
    }
    if (samples >= MIN_SAMPLES && first) {
        APPEND("Of the samples outside the kernel, %s are in %s",
               PERCENT(ratio(first->count, samples)), first->name);
        if (second && second->count * 10 >= samples)
            APPEND("and %s in %s", PERCENT(ratio(second->count, samples)), second->name);
        g_string_append_c(out, '.');
    }
    if (recording->statements->len > 1)
        append_statement(recording, row, out);
    return ROW_NONE;
}

static void append_client_cpu(const struct recording *recording, GString *out)
{
    struct cpu_use use = cpu_use_of(recording);

    if (use.client_is_spent)
        APPEND(
            "The load generator is out of CPU: its busiest thread ran %s of the time, and waited "
            "for a CPU %s.",
            PERCENT(use.client_thread - use.client_thread_queued),
            PERCENT(use.client_thread_queued));
    else if (isnan(use.client_thread))
        APPEND("Whether the client itself is short of CPU was not seen.");
    else
        APPEND("The client is not short of CPU.");
}

/* A session that is idle in a transaction accrues as much time as the session that it blocks. */
static void append_blocked_backends(const struct tally *total, enum row row, GString *out)
{
    const struct item *holder = item_in_group(total, ITEM_HOLDER, row);
    const struct item *wait = item_in_group(total, ITEM_WAIT, ROW_LOCK);

    if (!holder || !wait || (double)holder->ns < MIN_BLOCKING_SHARE * (double)total->row_ns[row])
        return;
    append_quoted(out, " A backend that has run ", holder->name, " holds a lock meanwhile,");
    APPEND("and others wait for locks, mostly %s, for %s of the time.", wait->name,
           PERCENT(ratio(total->row_ns[ROW_LOCK], tally_total_ns(total))));
}

static enum row client(const struct recording *recording, enum row row, GString *out)
{
    const struct tally *total = recording->total;
    double trips = count_per_transaction(total, COUNT_ROUND_TRIPS) - 1;

    if (trips >= 0.5 && repeats(recording))
        APPEND("That time is %s round trip%s of %s, with the application's own work.",
               AMOUNT(trips), fabs(trips - 1) < 0.005 ? "" : "s", TIME(row_ns(total, row) / trips));
    append_blocked_backends(total, row, out);
    APPEND("The server is not the limit.");
    if (total->counts[COUNT_TRANSACTIONS])
        append_client_cpu(recording, out);
    return ROW_NONE;
}

static enum row idle(const struct recording *recording, enum row row, GString *out)
{
    const struct tally *total = recording->total;
    struct cpu_use use = cpu_use_of(recording);
    double watched = round(mean_backends(recording));

    APPEND("On average %s of %s backend%s busy", AMOUNT(busy_backends(recording)),
           COUNT(fmax(watched, 1)), watched > 1 ? "s are" : " is");
    if (!repeats(recording) || use.client_is_spent || is_saturated(recording))
        g_string_append_c(out, '.');
    else if (row_ns(total, row) < ROUND_TRIP_NS)
        g_string_append_printf(out, ": the client takes %s to send each next transaction.",
                               TIME(row_ns(total, row)));
    else
        g_string_append(out, ": the clients set the rate, so judge by latency.");
    /* The rule for `client` has said it. Otherwise it matters only if it may explain the idling. */
    if (repeats(recording) && tally_largest_row(total, true) != ROW_CLIENT &&
        (use.client_is_spent || row_ns(total, row) < ROUND_TRIP_NS))
        append_client_cpu(recording, out);
    return ROW_NONE;
}

static enum row connecting(const struct recording *recording, enum row row, GString *out)
{
    double connections = (double)recording->facts.backends_seen;

    APPEND("A connection takes %s to start and end, and serves %s transactions.",
           TIME(ratio(recording->total->row_ns[row], connections)),
           AMOUNT(ratio(recording->total->counts[COUNT_TRANSACTIONS], connections)));
    return ROW_NONE;
}

static enum row commit_delay(const struct recording *recording, enum row row G_GNUC_UNUSED,
                             GString *out)
{
    double commits = group_commit_of(recording).commits_per_flush;

    if (commits > 0)
        APPEND("The delay gathers %s commits for each flush.", AMOUNT(commits));
    return ROW_NONE;
}

static enum row replication(const struct recording *recording, enum row row G_GNUC_UNUSED,
                            GString *out)
{
    const char *names = setting(recording, "synchronous_standby_names");

    APPEND("The time is the standby's disk and the network to it, which cannot be seen from here.");
    if (names && *names)
        append_quoted(out, " synchronous_standby_names is ", names, ".");
    return ROW_NONE;
}

static bool is_mostly_blocked(const struct tally *tally, enum row row)
{
    return tally->blocked_ns[row] * 2 > tally->row_ns[row];
}

/* A backend that waits for them is blocked, even when the data is in the page cache. */
static void append_io_workers(const struct recording *recording, GString *out)
{
    const struct tally *tally = helper_tally(recording, "io worker");
    const char *count = setting(recording, "io_workers");

    APPEND("The time is mostly spent waiting for the I/O workers");
    if (!tally || !tally->row_ns[ROW_DATA_READ])
        g_string_append(out, ", which were not watched; attach --all would show them.");
    else if (is_mostly_blocked(tally, ROW_DATA_READ))
        g_string_append(out, ", which are blocked on the device.");
    else
        g_string_append(out, ", which copy from the kernel's page cache and do not wait for the "
                             "device; a larger shared_buffers would save the copies.");
    APPEND("More of them read more at once: see io_workers%s%s.", count ? ", which is " : "",
           count ?: "");
}

/* A temporary table's file is named t, its backend's number, an underscore and its own number. */
static bool is_temporary_table(const char *path)
{
    return g_regex_match_simple("/t\\d+_|^\\(temporary tables", path, 0, 0);
}

/* Which cache is too small, where that is not shared_buffers. */
static void append_cache(const struct recording *recording, const struct item *file, GString *out)
{
    static const struct {
        const char *folder, *setting;
    } caches[] = {
        {"pg_xact", "transaction_buffers"},
        {"pg_subtrans", "subtransaction_buffers"},
        {"pg_multixact", "multixact_offset_buffers and multixact_member_buffers"},
        {"pg_commit_ts", "commit_timestamp_buffers"},
        {"pg_serial", "serializable_buffers"},
        {"pg_notify", "notify_buffers"},
    };
    const char *version = recording->facts.server_version;
    bool is_fixed = version && g_ascii_strtoll(version, NULL, 10) < FIRST_WITH_SLRU_SETTINGS;

    if (file->group == FILE_RELATION && is_temporary_table(file->name))
        APPEND("That is a temporary table, which is cached in temp_buffers.");
    for (size_t i = 0; file->group == FILE_SLRU && i < G_N_ELEMENTS(caches); i++)
        if (strstr(file->name, caches[i].folder))
            APPEND("It has a cache of its own, %s %s.",
                   is_fixed ? "which from PostgreSQL 17 is sized by" : "sized by",
                   caches[i].setting);
}

static void append_busiest_file(const struct recording *recording, enum row row, GString *out)
{
    const struct tally *total = recording->total;
    const struct item *file = item_in_group(total, ITEM_FILE, FILE_RELATION);
    const struct item *slru = item_in_group(total, ITEM_FILE, FILE_SLRU);

    if (slru && (!file || slru->ns > file->ns))
        file = slru;
    if (!file || file->ns * 2 <= total->row_ns[row])
        return;
    append_quoted(out, " The busiest file is ", file_label(recording, file->name), ".");
    if (row != ROW_DATA_SYNC)
        append_cache(recording, file, out);
}

static enum row data_io(const struct recording *recording, enum row row, GString *out)
{
    const struct tally *total = recording->total;
    const struct scope *statement = statement_leading(recording, row, 0.5);

    if (row == ROW_DATA_READ && io_worker_wait_ns(recording) * 2 > total->row_ns[row])
        append_io_workers(recording, out);
    else if (total->row_ns[row])
        APPEND("The time is mostly %s.",
               is_mostly_blocked(total, row)
                   ? "spent blocked, on the device"
                   : "spent on the CPU, in the kernel's page cache and not on the device");
    if (row != ROW_TEMP_IO)
        append_busiest_file(recording, row, out);
    else if (statement && uses_maintenance_memory(statement))
        APPEND("Its sort does not fit in maintenance_work_mem.");
    else
        APPEND("A sort or a hash does not fit in work_mem.");
    append_statement(recording, row, out);
    return ROW_NONE;
}

static enum row new_segments(const struct recording *recording, enum row row G_GNUC_UNUSED,
                             GString *out)
{
    const struct item *file = item_in_group(recording->total, ITEM_FILE, FILE_NEW_WAL);

    if (file)
        APPEND("Backends filled %s of new segments with zeros, as none was ready for reuse.",
               BYTES(file->bytes));
    return ROW_NONE;
}

typedef enum row cause_rule(const struct recording *recording, enum row row, GString *out);

/*
 * `lead` explains a row of the backends' own budget, and `behind` a row of the process that they
 * wait for.
 */
static const struct {
    cause_rule *lead, *behind;
    bool gives_size;
} rules[ROW_COUNT] = {
    [ROW_WAL_SYNC] = {own_flush, others_flush, true},
    [ROW_WAL_INIT] = {new_segments, new_segments},
    [ROW_WAL_WAIT] = {wal_wait, wal_wait},
    [ROW_COMMIT_DELAY] = {commit_delay, commit_delay},
    [ROW_REPLICATION] = {replication, replication},
    [ROW_DATA_READ] = {data_io},
    [ROW_DATA_WRITE] = {data_io},
    [ROW_DATA_SYNC] = {data_io},
    [ROW_TEMP_IO] = {data_io},
    [ROW_LOCK] = {lock, lock},
    [ROW_LWLOCK] = {lwlock, lwlock},
    [ROW_WORKERS] = {workers, workers},
    [ROW_CLIENT] = {client},
    [ROW_IDLE] = {idle, NULL, true},
    [ROW_CONNECT] = {connecting},
    [ROW_CPU] = {cpu, cpu},
    [ROW_CPU_QUEUE] = {cpu_queue, cpu_queue},
};

void cause_name_operation(const struct recording *recording, GString *out)
{
    struct operation operation = operation_of(recording);

    if (!operation.is_found)
        return;
    if ((double)operation.longest_ns >= 0.9 * (double)operation.ns) {
        append_quoted(out, " This is one long operation: ", operation.longest->name, "");
    } else {
        APPEND("This is one long operation, of %s statements and %s:", COUNT(operation.statements),
               TIME(operation.ns));
        append_quoted(out, " the longest, ", operation.longest->name, ",");
    }
    APPEND("ran for %s.", TIME(operation.longest_ns));
}

enum row cause_explain(const struct recording *recording, enum row row, bool first, GString *out)
{
    if (!first)
        return rules[row].behind ? rules[row].behind(recording, row, out) : ROW_NONE;
    if (!rules[row].gives_size)
        append_size(recording, row, out);
    return (rules[row].lead ? rules[row].lead : default_rule)(recording, row, out);
}

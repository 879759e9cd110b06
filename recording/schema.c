#include "recording/schema.h"

#include <sched.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/text.h"
#include "profile/tally.h"

#define TEXT_FACT(name)                                                                            \
    {                                                                                              \
#name, offsetof(struct run_facts, name), 1                                                 \
    }
#define NUMBER_FACT(name)                                                                          \
    {                                                                                              \
#name, offsetof(struct run_facts, name), 0                                                 \
    }

const struct fact_field fact_fields[] = {
    TEXT_FACT(tool_version),
    TEXT_FACT(engine),
    TEXT_FACT(started_at),
    TEXT_FACT(command),
    TEXT_FACT(program),
    TEXT_FACT(server_version),
    TEXT_FACT(data_dir),
    TEXT_FACT(host_name),
    TEXT_FACT(cpu_model),
    TEXT_FACT(kernel),
    NUMBER_FACT(memory_bytes),
    NUMBER_FACT(complete),
    NUMBER_FACT(duration_ns),
    NUMBER_FACT(most_backends),
    NUMBER_FACT(backends_seen),
    NUMBER_FACT(protocol_transactions),
    NUMBER_FACT(lost_events),
    NUMBER_FACT(lost_samples),
    NUMBER_FACT(counts_transactions),
    NUMBER_FACT(counts_aborts),
    NUMBER_FACT(watches_helpers),
    NUMBER_FACT(keeps_transactions),
    NUMBER_FACT(sample_period_ns),
    NUMBER_FACT(cycles),
    NUMBER_FACT(instructions),
    NUMBER_FACT(own_cpu_ns),
    NUMBER_FACT(cores),
    NUMBER_FACT(quota_millicores),
    NUMBER_FACT(own_cores),
    NUMBER_FACT(untraced_ns),
    NUMBER_FACT(has_rollup),
    NUMBER_FACT(statement_error_ns),
    NUMBER_FACT(kind_error_ns),
    NUMBER_FACT(cut_samples),
    NUMBER_FACT(folded_names),
    NUMBER_FACT(polled_ns),
    NUMBER_FACT(state_samples),
    NUMBER_FACT(windows),
    NUMBER_FACT(traced_transactions),
    NUMBER_FACT(traced_preparations),
    NUMBER_FACT(traced_calls),
    NUMBER_FACT(brief_transactions),
    NUMBER_FACT(uncounted_processes),
    TEXT_FACT(wal_file_system),
    TEXT_FACT(wal_mount_point),
    TEXT_FACT(wal_mount_options),
    TEXT_FACT(wal_device),
    TEXT_FACT(wal_device_stack),
    TEXT_FACT(data_file_system),
    TEXT_FACT(data_device),
    NUMBER_FACT(wal_write_cache),
    NUMBER_FACT(wal_fua),
    NUMBER_FACT(wal_shares_device),
    NUMBER_FACT(reads_kernel_stacks),
    NUMBER_FACT(command_status),
    NUMBER_FACT(is_excerpt),
    NUMBER_FACT(gap_ns),
    TEXT_FACT(selected_database),
    TEXT_FACT(selected_user),
    TEXT_FACT(selected_application),
    {NULL, 0, 0},
};

struct run_facts run_facts_unknown(void)
{
    struct run_facts facts = {0};

    for (const struct fact_field *field = fact_fields; field->name; field++)
        if (!field->is_text)
            G_STRUCT_MEMBER(int64_t, &facts, field->offset) = UNKNOWN;
    return facts;
}

struct run_facts run_facts_copy(const struct run_facts *facts)
{
    struct run_facts copy = *facts;

    for (const struct fact_field *field = fact_fields; field->name; field++) {
        char **text = G_STRUCT_MEMBER_P(&copy, field->offset);

        if (field->is_text && *text)
            *text = text_printable(*text);
    }
    return copy;
}

void run_facts_clear(struct run_facts *facts)
{
    for (const struct fact_field *field = fact_fields; field->name; field++)
        if (field->is_text)
            g_free(G_STRUCT_MEMBER(char *, facts, field->offset));
    *facts = run_facts_unknown();
}

void run_facts_describe_host(struct run_facts *facts)
{
    g_autoptr(GRegex) model =
        g_regex_new("^model name\\s*: (.+)$", G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *cpus = NULL;
    struct utsname system;
    cpu_set_t own;

    facts->own_cores = sched_getaffinity(0, sizeof own, &own) == 0 ? CPU_COUNT(&own) : UNKNOWN;
    facts->host_name = g_strdup(g_get_host_name());
    facts->kernel = uname(&system) == 0 ? g_strdup(system.release) : NULL;
    facts->memory_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (g_file_get_contents("/proc/cpuinfo", &cpus, NULL, NULL) &&
        g_regex_match(model, cpus, 0, &match))
        facts->cpu_model = g_match_info_fetch(match, 1);
}

static const char *intern_list(GString *list)
{
    const char *interned = g_intern_string(list->str);

    g_string_free(list, TRUE);
    return interned;
}

const char *schema_counter_columns(void)
{
    GString *list = g_string_new(NULL);

    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        g_string_append_printf(list, "%s%s", counter ? ", " : "", counter_name(counter));
    return intern_list(list);
}

const char *schema_row_columns(void)
{
    GString *list = g_string_new(NULL);

    for (enum row row = 0; row < ROW_COUNT; row++)
        g_string_append_printf(list, "%s%s_ns", row ? ", " : "", row_name(row));
    return intern_list(list);
}

#define TRANSACTION_COLUMNS                                                                        \
    "id INTEGER PRIMARY KEY, pid INTEGER, kind INTEGER, start_ns INTEGER, latency_ns INTEGER,\n"   \
    "  aborted INTEGER, calls INTEGER, wal_bytes INTEGER, samples INTEGER,\n  %s,\n  identity "    \
    "INTEGER"

static const char period_tables[] =
    "CREATE TABLE periods (id INTEGER PRIMARY KEY, start_ns INTEGER, end_ns INTEGER,\n"
    "  started_at TEXT, traced_ns INTEGER, transactions INTEGER, busy_ns INTEGER,\n"
    "  kept_transactions INTEGER, detail_bytes INTEGER, detail BLOB);\n"
    "CREATE TABLE clock (at_ns INTEGER PRIMARY KEY, unix_ns INTEGER, utc_offset_s INTEGER,\n"
    "  zone TEXT);\n"
    "CREATE TABLE note_times (text TEXT PRIMARY KEY, at_ns INTEGER);\n"
    "CREATE TABLE storage (scope INTEGER, measure TEXT, name TEXT, count INTEGER, bytes INTEGER,\n"
    "  ns INTEGER, PRIMARY KEY (scope, measure, name)) WITHOUT ROWID;\n"
    "CREATE TABLE evidence (scope INTEGER, measure TEXT, name TEXT, count INTEGER,\n"
    "  errors INTEGER, bytes INTEGER, ns INTEGER, least INTEGER, most INTEGER);\n"
    "CREATE INDEX evidence_by_scope ON evidence (scope);\n";

char *schema_sql(int64_t version)
{
    return g_strdup_printf(
        "PRAGMA application_id = %d;\n"
        "PRAGMA user_version = %d;\n"
        "CREATE TABLE facts (name TEXT PRIMARY KEY, value);\n"
        "CREATE TABLE notes (text TEXT PRIMARY KEY);\n"
        "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT);\n"
        "CREATE TABLE relations (path TEXT PRIMARY KEY, name TEXT);\n"
        "CREATE TABLE distributions (name TEXT PRIMARY KEY, max INTEGER, histogram TEXT);\n"
        "CREATE TABLE scopes (id INTEGER PRIMARY KEY, type TEXT, name TEXT,\n"
        "  start_ns INTEGER, end_ns INTEGER, p50_ns INTEGER, p99_ns INTEGER, max_ns INTEGER,\n"
        "  histogram TEXT,\n  %s);\n"
        "CREATE TABLE backends (scope INTEGER PRIMARY KEY, pid INTEGER, database TEXT, user TEXT,\n"
        "  application TEXT);\n"
        "CREATE TABLE machine (scope INTEGER PRIMARY KEY, busy_ns INTEGER, throttled_ns INTEGER,\n"
        "  client_cpu_ns INTEGER, client_thread_cpu_ns INTEGER, client_thread_queue_ns INTEGER);\n"
        "CREATE TABLE kind_statements (scope INTEGER, position INTEGER, statement INTEGER,\n"
        "  PRIMARY KEY (scope, position)) WITHOUT ROWID;\n"
        "CREATE TABLE budget (scope INTEGER, row TEXT, ns INTEGER, blocked_ns INTEGER,\n"
        "  PRIMARY KEY (scope, row)) WITHOUT ROWID;\n"
        "CREATE TABLE calls (scope INTEGER, name TEXT, calls INTEGER, errors INTEGER,\n"
        "  bytes INTEGER, ns INTEGER, p50_ns INTEGER, p99_ns INTEGER, max_ns INTEGER,\n"
        "  histogram TEXT, PRIMARY KEY (scope, name));\n"
        "CREATE TABLE files (scope INTEGER, path TEXT, class TEXT, calls INTEGER, errors INTEGER,\n"
        "  bytes INTEGER, ns INTEGER, PRIMARY KEY (scope, path, class)) WITHOUT ROWID;\n"
        "CREATE TABLE waits (scope INTEGER, name TEXT, row TEXT, ns INTEGER,\n"
        "  PRIMARY KEY (scope, name, row)) WITHOUT ROWID;\n"
        "CREATE TABLE phases (scope INTEGER, name TEXT, samples INTEGER,\n"
        "  PRIMARY KEY (scope, name)) WITHOUT ROWID;\n"
        "CREATE TABLE lock_holders (scope INTEGER, name TEXT, row TEXT, probes INTEGER,\n"
        "  ns INTEGER);\n"
        "CREATE INDEX lock_holders_by_scope ON lock_holders (scope);\n"
        "CREATE TABLE latency_bands (scope INTEGER, latency_ns INTEGER, transactions INTEGER,\n"
        "  %s,\n  PRIMARY KEY (scope, latency_ns)) WITHOUT ROWID;\n"
        "CREATE TABLE frames (id INTEGER PRIMARY KEY, name TEXT, module TEXT, named INTEGER,\n"
        "  kernel INTEGER);\n"
        "CREATE TABLE symbol_packages (module TEXT PRIMARY KEY, package TEXT);\n"
        "CREATE TABLE stacks (id INTEGER PRIMARY KEY, phase TEXT, frames TEXT);\n"
        "CREATE TABLE samples (scope INTEGER, stack INTEGER, samples INTEGER,\n"
        "  PRIMARY KEY (scope, stack)) WITHOUT ROWID;\n"
        "CREATE TABLE transactions (" TRANSACTION_COLUMNS ");\n"
        "CREATE TABLE slowest (" TRANSACTION_COLUMNS ");\n"
        "CREATE TABLE steps (slowest INTEGER, position INTEGER, offset_ns INTEGER, ns INTEGER,\n"
        "  statement INTEGER, call TEXT, file TEXT, wait TEXT, row TEXT,\n"
        "  PRIMARY KEY (slowest, position)) WITHOUT ROWID;\n%s",
        RECORDING_APPLICATION_ID, (int)version, schema_counter_columns(), schema_row_columns(),
        schema_row_columns(), schema_row_columns(),
        version >= FIRST_FORMAT_WITH_PERIODS ? period_tables : "");
}

/*
 * Histograms and stacks are millions of numbers, on which printf and a JSON library would take most
 * of the time of recording and of reading.
 */
void schema_append_number(GString *text, const char *before, uint64_t number)
{
    char digits[24], *end = digits + sizeof digits, *first = end;

    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    for (size_t i = strlen(before); i-- > 0;)
        *--first = before[i];
    g_string_append_len(text, first, end - first);
}

bool schema_next_number(const char **text, uint64_t *number)
{
    const char *at = *text;

    while (*at == '[' || *at == ']' || *at == ',' || *at == ' ')
        at++;
    *text = at;
    if (!g_ascii_isdigit(*at))
        return false;
    for (*number = 0; g_ascii_isdigit(*at); at++) {
        if (*number > INT64_MAX / 10)
            return false;
        *number = *number * 10 + (*at - '0');
    }
    *text = at;
    return true;
}

char *schema_encode_histogram(const struct histogram *histogram)
{
    GString *text;

    if (!histogram->count)
        return NULL;
    text = g_string_sized_new(1024);
    HISTOGRAM_FOREACH (bucket, histogram) {
        schema_append_number(text, text->len ? "],[" : "[[", histogram_bucket_value(bucket));
        schema_append_number(text, ",", histogram_bucket_count(histogram, bucket));
    }
    return g_string_free(g_string_append(text, "]]"), FALSE);
}

bool schema_decode_histogram(const char *text, uint64_t max, struct histogram *histogram)
{
    uint64_t max_before = histogram->max, value, count;

    if (!text)
        return true;
    if (!g_str_has_suffix(text, "]]"))
        return false;
    while (schema_next_number(&text, &value)) {
        if (!schema_next_number(&text, &count) || !count || count > INT64_MAX - histogram->count)
            return false;
        histogram_add(histogram, value, count);
        histogram->max = MAX(max_before, max);
    }
    return !*text;
}

/* From the books through the recorder and the reader to every format. */
#include <jansson.h>

#include "profile/recorder.h"
#include "reports/diagnosis/evidence.h"
#include "reports/formats.h"
#include "reports/page.h"
#include "test/unit/mock_backend.h"
#include "test/unit/mock_recording.h"

#define WIDE "表表表表表表表表表表表表表表表"
#define HOSTILE "=cmd() \033[2J\a\xff\xc2\x9b\"%n;\r\n\"" WIDE WIDE WIDE
#define INTERVALS 4
#define ROUNDS 40

struct session {
    struct mock_server *server;
    struct recorder *recorder;
    struct run_facts facts;
};

static int set_up(void **state)
{
    struct session *session = *state = g_new(struct session, 1);

    *session = (struct session){mock_server_new(), recorder_new(), run_facts_unknown()};
    session->facts.engine = "bpf";
    session->facts.keeps_transactions = session->facts.counts_aborts = true;
    recorder_set_origin(session->recorder, ORIGIN_NS);
    return 0;
}

static int tear_down(void **state)
{
    struct session *session = *state;

    recorder_free(session->recorder, false);
    mock_server_free(session->server);
    g_free(session);
    return 0;
}

static void close_interval(struct session *session)
{
    struct books *books = session->server->books;
    uint64_t start_ns = ORIGIN_NS + MAX(session->facts.duration_ns, 0);

    session->facts.duration_ns = mock_watched_ns(&session->server->backend);
    recorder_add_interval(session->recorder, books, start_ns,
                          ORIGIN_NS + session->facts.duration_ns,
                          &(struct machine_load){MS, 0, UNKNOWN, UNKNOWN, UNKNOWN});
    ledger_close_interval(session->server->ledger);
    recorder_write_totals(session->recorder, books, &session->facts);
    recorder_add_transactions(session->recorder, books);
    recorder_write_details(session->recorder, books);
    assert_true(recorder_commit(session->recorder, false, NULL));
}

/* Every table gets rows, and every text that comes from outside is hostile. */
static void record_a_load(struct session *session)
{
    static const struct frame inner = {HOSTILE, HOSTILE, false, false};
    static const struct frame outer = {"PostgresMain", "postgres", true, false};
    struct ledger *ledger = session->server->ledger;
    struct mock *mock = &session->server->backend, helper = mock_start(ledger, 7, HOSTILE);
    g_autoptr(GHashTable) pairs = g_hash_table_new(g_str_hash, g_str_equal);

    session->facts.server_version = session->facts.data_dir = HOSTILE;
    session->facts.sample_period_ns = MS;
    for (int i = 1; i <= ROUNDS; i++) {
        uint64_t working_ns = mock->event.exit.time_ns + THINK_NS + WORK_NS;

        ledger_sample(
            ledger, &(struct sample){100, working_ns, 2, (const struct frame *[]){&inner, &outer}});
        ledger_lock_wait(ledger, 100, working_ns, MS);
        mock_start_query(mock, HOSTILE);
        mock_open(mock, HOSTILE, 0, 20);
        mock_call(mock, "pread64", 20, "IO:DataFileRead", MS);
        mock_wait(mock, "Lock:" HOSTILE, i * WORK_NS);
        mock_finish_query(mock);
        mock_queries(mock, "fail|begin|insert into t values ('secret')|commit");
        mock_call(&helper, "fdatasync", WAL_FD, "IO:WALSync", MS);
        if (i == ROUNDS)
            mock_report(mock, EVENT_EXIT);
        if (i % (ROUNDS / INTERVALS) == 0)
            close_interval(session);
    }
    g_hash_table_insert(pairs, "wal_sync_method", HOSTILE);
    recorder_write_settings(session->recorder, pairs);
    recorder_write_relations(session->recorder, pairs);
    recorder_add_note(session->recorder, HOSTILE);
    recorder_add_symbol_package(session->recorder, HOSTILE, HOSTILE);
}

static struct database *finish(struct session *session)
{
    assert_true(recorder_commit(session->recorder, true, NULL));
    return recorder_database(session->recorder);
}

static struct recording *read_back(struct database *database)
{
    GError *error = NULL;
    struct recording *recording = recording_read(database, "it", true, &error);

    check(recording, "%s", error->message);
    return recording;
}

static void assert_same_sum(const GPtrArray *sheets, const struct tally *total)
{
    struct tally sum = {0};

    for (guint i = 0; i < sheets->len; i++)
        tally_merge(&sum, &SHEET_AT(sheets, i)->tally);
    assert_memory_equal(sum.row_ns, total->row_ns, sizeof sum.row_ns);
    assert_memory_equal(sum.blocked_ns, total->blocked_ns, sizeof sum.blocked_ns);
    assert_memory_equal(sum.counts, total->counts, sizeof sum.counts);
    assert_int_equal(histogram_percentile(&sum.latency, 0.9),
                     histogram_percentile(&total->latency, 0.9));
    tally_clear(&sum);
}

static void the_reader_finds_what_the_books_held(void **state)
{
    struct session *session = *state;
    const struct books *books = session->server->books;
    const struct tally *total = &books_group(session->server->books, NULL)->total.tally;
    g_autoptr(Recording) recording = NULL;

    record_a_load(session);
    recording = read_back(finish(session));
    assert_int_equal(recording->facts.duration_ns, tally_total_ns(recording->total));
    assert_int_equal(recording->facts.cores, UNKNOWN);
    assert_int_equal(recording->intervals->len, INTERVALS);
    assert_int_equal(SHEET_AT(recording->intervals, 0)->load.client_cpu_ns, UNKNOWN);
    assert_same_sum(recording->intervals, total);
    assert_same_sum(recording->backends, total);
    assert_same_sum(recording->kinds, total);
    for (enum item_type type = 0; type < ITEM_TYPE_COUNT; type++)
        assert_int_equal(recording->total->items[type].length, total->items[type].length);
    assert_near(mean_latency_ns(recording->total), mean_latency_ns(total), 0);
    assert_string_equal(SHEET_AT(recording->kinds, 0)->name,
                        "begin; insert into t values (?); commit");
    assert_int_equal(g_array_index(recording->stacks, struct sampled_stack, 0).samples, ROUNDS);
    assert_int_equal(g_array_index(recording->slowest, struct recorded_transaction, 0).latency_ns,
                     total->latency.max);
    assert_int_equal(recording->flush_ns.count, books->flushes);
}

/* NULL where the format has nothing to print, and says so. */
static char *write_format(const struct format *format, const struct recording *recording, bool full)
{
    g_autoptr(GError) error = NULL;
    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    bool written = format->write(out, recording, &(struct report_options){.full = full}, &error);

    fclose(out);
    assert_int_equal(written, error == NULL);
    if (!written)
        g_clear_pointer(&text, free);
    return text;
}

static void assert_safe(const char *format, const char *text, bool fits)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    check(g_utf8_validate(text, -1, NULL) && !strstr(text, "secret"), "%s", format);
    for (char **line = lines; *line; line++) {
        int columns = 0;

        for (const char *at = *line; *at; at = g_utf8_next_char(at)) {
            check(!g_unichar_iscntrl(g_utf8_get_char(at)), "%s", format);
            columns += 1 + g_unichar_iswide(g_utf8_get_char(at));
        }
        check(!fits || columns <= PAGE_COLUMNS, "%s", *line);
    }
    if (strcmp(format, "json") == 0) {
        json_t *report = json_loads(text, JSON_REJECT_DUPLICATES, NULL);

        assert_int_equal(json_unpack(report, "{s{} s{} s{} s{} s[] s[]}", "transactions", "budget",
                                     "verdict", "cpu", "statements", "what_if"),
                         0);
        json_decref(report);
    }
}

/* Returns how many formats refused. Absurd figures may overflow their columns. */
static unsigned assert_all_safe(const struct recording *recording, bool is_plausible)
{
    static const char *const line_formats[] = {"text", "json", "syscalls", "folded", "csv"};
    unsigned refusals = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(line_formats); i++) {
        bool is_text = i == 0;

        for (int full = 0; full <= is_text; full++) {
            char *text = write_format(format_named(line_formats[i]), recording, full);

            if (text)
                assert_safe(line_formats[i], text, is_text && is_plausible);
            refusals += !text;
            free(text);
        }
    }
    return refusals;
}

static void hostile_text_is_safe_in_every_format(void **state)
{
    g_autoptr(Recording) recording = NULL;
    g_autofree char *csv = NULL, *folded = NULL;

    record_a_load(*state);
    recording = read_back(finish(*state));
    assert_int_equal(assert_all_safe(recording, true), 0);
    csv = write_format(format_named("csv"), recording, false);
    check(csv && strstr(csv, ",\"'=") && !strstr(csv, ",\"="), "csv");
    folded = write_format(format_named("folded"), recording, false);
    check(folded && g_regex_match_simple("^PostgresMain;[^;]+ 40\n$", folded, 0, 0), "folded");
}

static void an_empty_recording_is_reported(void **state)
{
    g_autoptr(Recording) recording = NULL;

    close_interval(*state);
    recording = read_back(finish(*state));
    assert_int_equal(assert_all_safe(recording, true), 1); /* it has no stacks to fold */
}

static struct database *damaged_copy(struct database *original, const char *sql)
{
    struct database *copy = database_open(NULL);
    sqlite3_backup *backup = sqlite3_backup_init(copy->handle, "main", original->handle, "main");

    sqlite3_backup_step(backup, -1);
    assert_int_equal(sqlite3_backup_finish(backup), SQLITE_OK);
    sqlite3_exec(copy->handle, sql, NULL, NULL, NULL); /* a constraint may forbid the damage */
    return copy;
}

static void what_cannot_be_read_is_refused(void **state)
{
    static const char *const cases[][2] = {
        {"PRAGMA application_id = 1", "not a pgtxprof recording"},
        {"PRAGMA user_version = 99", "version 99"},
        {"DROP TABLE budget", "damaged"},
        {"ALTER TABLE calls DROP COLUMN errors", "damaged"},
        {"DELETE FROM scopes WHERE type = 'total'", "damaged"},
        {"DELETE FROM facts", "damaged"},
    };
    struct database *original;

    close_interval(*state);
    original = finish(*state);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct database *copy = damaged_copy(original, cases[i][0]);
        g_autoptr(GError) error = NULL;

        check(!recording_read(copy, "it", true, &error), "%s", cases[i][0]);
        assert_contains(error->message, cases[i][1]);
        database_free(copy);
    }
}

static void damage_and_report(struct database *original, const char *sql)
{
    struct database *copy = damaged_copy(original, sql);
    g_autoptr(GError) error = NULL;
    struct recording *recording = recording_read(copy, "it", true, &error);

    if (recording)
        assert_all_safe(recording, false);
    else
        assert_contains(error->message, "damaged");
    recording_free(recording);
    database_free(copy);
}

static void no_value_in_any_column_does_harm(void **state)
{
    static const char *const values[] = {"NULL", "9223372036854775807", "'-1' || x'1bff'"};
    struct database *original;

    record_a_load(*state);
    original = finish(*state);
    database_script(original, "DELETE FROM transactions WHERE id > 2; DELETE FROM slowest WHERE id "
                              "> 2; DELETE FROM steps WHERE slowest > 2");
    /* The columns with no type are many and alike, so a few stand for them. */
    for (sqlite3_stmt *row;
         (row = database_next(
              original, "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c "
                        "WHERE c.type <> '' OR c.name IN ('value', 'transactions', 'cpu_ns')"));) {
        for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
            g_autofree char *sql =
                g_strdup_printf("UPDATE OR REPLACE %s SET \"%s\" = %s", sqlite3_column_text(row, 0),
                                sqlite3_column_text(row, 1), values[i]);

            damage_and_report(original, sql);
        }
    }
    assert_null(original->failure);
}

static void a_statement_is_rewritten_when_its_transaction_ends(void **state)
{
    struct session *session = *state;
    g_autoptr(Recording) recording = NULL;

    mock_queries(&session->server->backend, "begin|" SELECT);
    close_interval(session);
    mock_queries(&session->server->backend, "commit");
    close_interval(session);
    recording = read_back(finish(session));
    assert_int_equal(recording->statements->len, 3);
    for (guint i = 0; i < recording->statements->len; i++)
        assert_int_equal(SHEET_AT(recording->statements, i)->tally.counts[COUNT_TRANSACTIONS], 1);
}

#define SESSION_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(the_reader_finds_what_the_books_held),
        SESSION_TEST(hostile_text_is_safe_in_every_format),
        SESSION_TEST(an_empty_recording_is_reported),
        SESSION_TEST(what_cannot_be_read_is_refused),
        SESSION_TEST(no_value_in_any_column_does_harm),
        SESSION_TEST(a_statement_is_rewritten_when_its_transaction_ends),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

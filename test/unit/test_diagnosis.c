/* Causes, warnings, the timeline and the tail. */
#include "analysis/call_counts.h"
#include "analysis/diagnosis.h"
#include "profile/files.h"
#include "test/unit/mock_recording.h"

#define HOLDER(name, row) .item = {ITEM_HOLDER, name, row, 100}
#define LOCKED .clients = 8, .us = {[ROW_LOCK] = 35000, [ROW_WAL_SYNC] = 5000}, COMMITS(1)
#define QUEUED .us = {[ROW_CPU_QUEUE] = 7000, [ROW_CPU] = 1000}
#define THINKING .us = {[ROW_CLIENT] = 5000, [ROW_CPU] = 100}, .counts[COUNT_ROUND_TRIPS] = 3

static const struct {
    const char *bottleneck, *cause, *words;
    struct load load;
} verdicts[] = {
    {"wal_sync",
     "wal_sync",
     "fdatasync of 5.00 ms",
     {.us[ROW_WAL_SYNC] = 5000, COMMITS(1), .settings = "wal_sync_method=fdatasync"}},
    {"wal_sync",
     "wal_sync",
     "synchronous write",
     {.us[ROW_WAL_SYNC] = 5000, COMMITS(1), .settings = "wal_sync_method=open_datasync"}},
    {"wal_wait",
     "wal_sync",
     "16.0 commits",
     {32, {[ROW_WAL_WAIT] = 9700, [ROW_WAL_SYNC] = 312}, COMMITS(16)}},
    {"wal_wait",
     "commit_delay",
     "4.00 commits",
     {8, {[ROW_WAL_WAIT] = 17000, [ROW_COMMIT_DELAY] = 2500, [ROW_WAL_SYNC] = 20}, COMMITS(4)}},
    {"wal_wait", "wal_wait", "not watched", {.us[ROW_WAL_WAIT] = 5000}},
    {"wal_wait",
     "cpu",
     "too many backends",
     {64,
      {[ROW_WAL_WAIT] = 2000, [ROW_CPU_QUEUE] = 1000, [ROW_CPU] = 90, [ROW_WAL_SYNC] = 5},
      COMMITS(8)}},
    {"wal_init",
     "wal_init",
     "zeros",
     {.us[ROW_WAL_INIT] = 9000, .item = {ITEM_FILE, "pg_wal/xlogtemp.*", FILE_NEW_WAL, 9000}}},
    {"replication",
     "replication",
     "\"east\"",
     {.us[ROW_REPLICATION] = 5000, .settings = "synchronous_standby_names=east"}},
    {"data_read",
     "data_read",
     "base/5/7",
     {.us[ROW_DATA_READ] = 900, .item = {ITEM_FILE, "base/5/7", FILE_RELATION, 900}}},
    {"data_write", "data_write", "blocked", {.us[ROW_DATA_WRITE] = 900}},
    {"temp_io", "temp_io", "work_mem", {.us[ROW_TEMP_IO] = 900}},
    {"temp_io", "temp_io", " work_mem", {.us[ROW_TEMP_IO] = 900, .statement = "select vacuum"}},
    {"temp_io",
     "temp_io",
     "maintenance_work_mem",
     {.us[ROW_TEMP_IO] = 900, .statement = "CREATE UNIQUE INDEX ON t (v)"}},
    {"temp_io",
     "temp_io",
     "maintenance_work_mem",
     {.us[ROW_TEMP_IO] = 900, .statement = "alter table only t add primary key (v)"}},
    {"data_read",
     "data_read",
     "temp_buffers",
     {.us[ROW_DATA_READ] = 900, .item = {ITEM_FILE, "base/5/t3_7", FILE_RELATION, 900}}},
    {"data_read",
     "data_read",
     "subtransaction_buffers",
     {.us[ROW_DATA_READ] = 900, .item = {ITEM_FILE, "pg_subtrans", FILE_SLRU, 900}}},
    {"data_read",
     "data_read",
     "I/O workers, which copy from the kernel's page cache",
     {.us[ROW_DATA_READ] = 900,
      .item = {ITEM_WAIT, "IO:AioIoCompletion", ROW_DATA_READ, 900},
      .helper = {"io worker", ROW_DATA_READ}}},
    {"data_read",
     "data_read",
     "io_workers, which is 3",
     {.us[ROW_DATA_READ] = 900,
      .item = {ITEM_WAIT, "IO:AioIoCompletion", ROW_DATA_READ, 900},
      .settings = "io_workers=3"}},
    {"data_read",
     "data_read",
     "mostly spent blocked",
     {.us[ROW_DATA_READ] = 900,
      .item = {ITEM_WAIT, "IO:AioIoCompletion", ROW_DATA_READ, 900},
      .settings = "io_method=io_uring"}},
    {"wal_sync",
     "wal_sync",
     "100% of the flushes are no commit's",
     {.us[ROW_WAL_SYNC] = 5000, .counts[COUNT_FLUSHES] = 1}},
    {"cpu",
     "cpu",
     "one long operation: \"vacuum t\" ran for 10.0 s. In all, 10.0 s",
     {.us[ROW_CPU] = 5e6, .counts[COUNT_EXECUTIONS] = 0.5, .statement = "vacuum t"}},
    {"cpu",
     "cpu",
     "Each transaction spends 2.00 s",
     {.us[ROW_CPU] = 2e6, .counts[COUNT_EXECUTIONS] = 1, .statement = "select report()"}},
    {"file_meta", "file_meta", "select p", {.us[ROW_FILE_META] = 900, .statement = "select p"}},
    {"sleep",
     "sleep",
     "PgSleep",
     {.us[ROW_SLEEP] = 900, .item = {ITEM_WAIT, "Timeout:PgSleep", ROW_SLEEP, 900}}},
    {"lock", "wal_sync", "update hot", {LOCKED, HOLDER("update hot", ROW_WAL_SYNC)}},
    {"lock", "client", "update hot", {LOCKED, HOLDER("update hot", ROW_CLIENT)}},
    {"lock", "lock", "process 77", {LOCKED, HOLDER(UNWATCHED_HOLDER_PREFIX "77", ROW_NONE)}},
    {"lock", "lock", "pg_prepared_xacts", {LOCKED, HOLDER(PREPARED_HOLDER, ROW_NONE)}},
    {"lock", "lock", "attach --all", {LOCKED}},
    {"idle",
     "wal_sync",
     "locks",
     {108,
      {[ROW_IDLE] = 500000, [ROW_LOCK] = 35000, [ROW_WAL_SYNC] = 5000},
      COMMITS(1),
      HOLDER("update hot", ROW_WAL_SYNC)}},
    {"lwlock",
     "lwlock",
     "shared_buffers",
     {.us[ROW_LWLOCK] = 900, .item = {ITEM_WAIT, "LWLock:BufferMapping", ROW_LWLOCK, 900}}},
    {"workers",
     "data_read",
     "workers",
     {.us[ROW_WORKERS] = 9000, .helper = {"parallel worker", ROW_DATA_READ}}},
    {"workers", "workers", "not watched", {.us[ROW_WORKERS] = 9000}},
    {"client", "client", "not short of CPU", {THINKING, .machine = {0.2, 0, 0.1}}},
    {"client", "client", "out of CPU", {THINKING, .machine = {1, 0, 0.97}}},
    {"client", "client", "2.00 round trips", {THINKING}},
    {"idle", "cpu", "latency", {.us = {[ROW_IDLE] = 20000, [ROW_CPU] = 100}}},
    {"connect", "connect", "3.00 ms", {.us[ROW_CONNECT] = 3000, .reconnects = true}},
    {"cpu",
     "cpu",
     "plan",
     {.us = {[ROW_CPU] = 900, [ROW_TRACER] = 5000}, .item = {ITEM_PHASE, "plan", 0, 1}}},
    {"cpu_queue", "cpu", "too many backends", {16, QUEUED, .machine = {2, 0, 0}}},
    {"cpu_queue", "cpu_queue", "neighbour", {QUEUED, .machine = {2, 0, 0}}},
    {"cpu_queue", "cpu_queue", "neighbour. There are too many", {6, QUEUED, .machine = {2, 0, 0}}},
    {"cpu_queue", "cpu", "neighbour. There are too many", {10, QUEUED, .machine = {2, 0, 0}}},
    {"cpu_queue", "cpu_queue", "cgroup", {QUEUED, .machine = {0.2, 0.8, 0}}},
    {"cpu_queue", "cpu_queue", "load generator", {QUEUED, .machine = {1.2, 0, 1}}},
};

static void waits_are_followed_to_their_cause(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; i < G_N_ELEMENTS(verdicts); i++) {
        g_autoptr(Recording) recording = recording_of(&verdicts[i].load);
        struct verdict verdict = verdict_of(recording, NULL);

        check(verdict.bottleneck == row_named(verdicts[i].bottleneck) &&
                  verdict.cause == row_named(verdicts[i].cause) &&
                  strstr(verdict.summary, verdicts[i].words),
              "verdict %zu, \"%s\"", i, verdict.summary);
        g_free(verdict.summary);
    }
}

static void every_row_can_hold_a_lock(void **state G_GNUC_UNUSED)
{
    for (enum row row = 0; row < ROW_COUNT; row++) {
        g_autoptr(Recording) recording = recording_of(&(struct load){LOCKED, HOLDER("x", row)});
        struct verdict verdict = verdict_of(recording, NULL);

        check(verdict.busy == ROW_LOCK && verdict.cause != ROW_NONE &&
                  strstr(verdict.summary, row_activity(row)),
              "%s", verdict.summary);
        g_free(verdict.summary);
    }
}

static void expect_warnings(const struct recording *recording, const char *names, bool conclusive)
{
    struct diagnosis diagnosis = diagnose(recording);
    g_autoptr(GString) found = g_string_new(NULL);

    for (guint i = 0; i < diagnosis.warnings->len; i++)
        g_string_append(found, g_array_index(diagnosis.warnings, struct warning, i).name);
    assert_string_equal(found->str, names);
    assert_int_equal(diagnosis.conclusive, conclusive);
    assert_true(conclusive || !diagnosis.advice->len);
    diagnosis_clear(&diagnosis);
}

static void warnings_are_given_where_due(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *names;
        bool conclusive;
        struct load load;
    } cases[] = {
        {"", true, {.us[ROW_WAL_SYNC] = 5000, COMMITS(1)}},
        {"too_short", false, {.us[ROW_WAL_SYNC] = 2e6, COMMITS(1)}},
        {"", true, {.us[ROW_CPU] = 9e6, .statement = "vacuum"}},
        {"too_lossy",
         false,
         {.us = {[ROW_WAL_SYNC] = 5000, [ROW_OTHER] = 2000},
          COMMITS(1),
          .item = {ITEM_WAIT, LOST_EVENTS_WAIT, ROW_OTHER, 2000}}},
        {"tracer_cost", false, {.us = {[ROW_CPU] = 50, [ROW_TRACER] = 200, [ROW_IDLE] = 9000}}},
        {"no_flushes", true, {.us[ROW_CPU] = 50, .settings = "fsync=off"}},
        {"no_flushes",
         true,
         {.us[ROW_CPU] = 50, .counts = {[COUNT_WRITES] = 1, [COUNT_WRITING] = 1}}},
        /* Reads that prune pages, and writes that roll back. */
        {"", true, {.us[ROW_CPU] = 50, .counts[COUNT_WRITING] = 1}},
        {"",
         true,
         {.us[ROW_CPU] = 50,
          .counts = {[COUNT_WRITES] = 1, [COUNT_WRITING] = 1, [COUNT_ABORTED] = 1}}},
        {"fast_flushes", true, {.us[ROW_WAL_SYNC] = 20, COMMITS(1)}},
    };
    g_autoptr(Recording) killed = recording_of(&cases[0].load);

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Recording) recording = recording_of(&cases[i].load);

        expect_warnings(recording, cases[i].names, cases[i].conclusive);
    }
    killed->facts.complete = false;
    expect_warnings(killed, "incomplete", true);
    killed->facts.command_status = 2;
    expect_warnings(killed, "incompletecommand_failed", true);
}

static void a_command_that_fails_at_once_has_no_verdict(void **state G_GNUC_UNUSED)
{
    g_autoptr(Recording) recording = recording_of(&(struct load){.us[ROW_CONNECT] = 9e6});
    struct diagnosis diagnosis;

    recording->facts.command_status = 1;
    expect_warnings(recording, "command_failedtoo_short", false);
    recording->total->counts[COUNT_ABORTED] = 1;
    expect_warnings(recording, "command_failed", false);
    diagnosis = diagnose(recording);
    assert_int_equal(diagnosis.verdict.bottleneck, ROW_NONE);
    assert_contains(diagnosis.verdict.summary, "the command failed");
    diagnosis_clear(&diagnosis);
}

#define USUAL [ROW_CPU] = 1000, [ROW_WAL_WRITE] = 1000

static const struct load usual = {4, .us = {USUAL}};

/* Ten seconds, of which the fourth and fifth have another load. */
static struct recording *recording_with_spell(const struct load *spell)
{
    struct recording *recording = recording_of(&usual);

    for (uint64_t second = 0; second < 10; second++) {
        struct scope *interval = add_scope(recording, "interval", NULL);

        interval->start_ns = second * NS_PER_S;
        interval->end_ns = interval->start_ns + NS_PER_S;
        add_load(&interval->tally, second == 3 || second == 4 ? spell : &usual, NS_PER_S);
    }
    if (spell->helper.type) {
        struct scope *helper = add_scope(recording, "helper_interval", spell->helper.type);

        helper->start_ns = 3 * NS_PER_S;
        helper->end_ns = 4 * NS_PER_S;
        helper->tally.row_ns[spell->helper.row] = NS_PER_S;
    }
    return recording;
}

static void dips_are_named(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *cause;
        struct load spell;
    } cases[] = {
        {"fewer_backends", {1, .us = {USUAL}}},
        {"lock", {4, {USUAL, [ROW_LOCK] = 6000}, .helper = {"checkpointer", ROW_DATA_SYNC}}},
        {"new_wal_segment", {4, .us = {USUAL, [ROW_WAL_INIT] = 6000}}},
        {"new_wal_segment", {4, .us = {USUAL, [ROW_WAL_WAIT] = 4500, [ROW_WAL_INIT] = 1500}}},
        {"checkpoint",
         {4, {USUAL, [ROW_WAL_SYNC] = 6000}, .helper = {"checkpointer", ROW_DATA_SYNC}}},
        {"stalled_flush",
         {4, {USUAL, [ROW_WAL_SYNC] = 6000}, .helper = {"checkpointer", ROW_SLEEP}}},
        {"full_page_writes",
         {4, {USUAL, [ROW_WAL_SYNC] = 6000}, .counts[COUNT_FULL_PAGE_IMAGES] = 2}},
        {"demand", {4, .us = {USUAL, [ROW_IDLE] = 6000}}},
        {"temp_io", {4, .us = {USUAL, [ROW_TEMP_IO] = 6000}}},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Recording) recording = recording_with_spell(&cases[i].spell);
        struct timeline timeline = timeline_of(recording);
        const struct dip *dip = (const struct dip *)timeline.dips->data;

        check(timeline.dips->len == 1, "%s", cases[i].cause);
        assert_string_equal(dip->cause, cases[i].cause);
        assert_int_equal(dip->start_ns, 3 * NS_PER_S);
        assert_int_equal(dip->end_ns, 5 * NS_PER_S);
        assert_near(dip->per_second, 500, 1e-6);
        assert_near(timeline.median, 2000, 1e-6);
        timeline_clear(&timeline);
    }
}

static void variation_is_shared_among_the_rows_that_vary(void **state G_GNUC_UNUSED)
{
    g_autoptr(Recording) recording = recording_with_spell(
        &(struct load){4, .us = {USUAL, [ROW_LOCK] = 4500, [ROW_DATA_READ] = 1500}});
    struct timeline timeline = timeline_of(recording);

    assert_int_equal(timeline_main_row(&timeline), ROW_LOCK);
    assert_near(timeline.variance_shares[ROW_LOCK], 0.75, 0.01);
    assert_near(timeline.variance_shares[ROW_DATA_READ], 0.25, 0.01);
    assert_near(timeline.variation, 600.0 / 1700, 0.01);
    timeline_clear(&timeline);
}

static void spare_connections_hide_no_stall(void **state G_GNUC_UNUSED)
{
    static const struct {
        enum row row;
        struct load spell;
    } cases[] = {
        {ROW_LOCK, {5, .us = {USUAL, [ROW_LOCK] = 48000}}},
        {ROW_IDLE, {4, .us = {USUAL, [ROW_IDLE] = 48000}}},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Recording) recording = recording_with_spell(&cases[i].spell);
        struct timeline timeline;

        for (guint second = 0; second < recording->intervals->len; second++)
            ((struct scope *)recording->intervals->pdata[second])->tally.row_ns[ROW_IDLE] +=
                100 * NS_PER_S;
        timeline = timeline_of(recording);
        assert_int_equal(DIP_AT(&timeline, 0)->row, cases[i].row);
        assert_int_equal(timeline_main_row(&timeline), cases[i].row);
        assert_int_equal(timeline_worst_stall(&timeline) != NULL, cases[i].row == ROW_LOCK);
        timeline_clear(&timeline);
    }
}

/* Six long and shallow dips each cost more than the stall, which is second 60. */
static void the_worst_stall_is_explained_among_costlier_dips(void **state G_GNUC_UNUSED)
{
    static const struct load slow = {4, .us = {USUAL, [ROW_LOCK] = 2000}};
    static const struct load stalled = {4, .us = {USUAL, [ROW_LOCK] = 38000}};
    g_autoptr(Recording) recording = recording_of(&usual);
    struct timeline timeline;

    for (uint64_t second = 0; second < 62; second++) {
        struct scope *interval = add_scope(recording, "interval", NULL);

        interval->start_ns = second * NS_PER_S;
        interval->end_ns = interval->start_ns + NS_PER_S;
        add_load(&interval->tally,
                 second == 60                     ? &stalled
                 : second < 60 && second % 10 < 3 ? &slow
                                                  : &usual,
                 NS_PER_S);
    }
    timeline = timeline_of(recording);
    assert_int_equal(timeline.dips->len, 7);
    assert_ptr_equal(timeline_worst_stall(&timeline), DIP_AT(&timeline, 6));
    for (guint i = 0; i < timeline.dips->len; i++)
        assert_int_equal(DIP_AT(&timeline, i)->is_costly, i != 5);
    timeline_clear(&timeline);
}

static void the_end_of_a_steady_run_is_no_dip(void **state G_GNUC_UNUSED)
{
    g_autoptr(Recording) recording = recording_with_spell(&usual);
    struct scope *last = add_scope(recording, "interval", NULL);
    struct timeline timeline;

    last->start_ns = RUN_NS;
    last->end_ns = RUN_NS + 300 * MS;
    timeline = timeline_of(recording);
    assert_int_equal(timeline.intervals, 10);
    assert_int_equal(timeline.dips->len, 0);
    assert_int_equal(timeline_main_row(&timeline), ROW_NONE);
    timeline_clear(&timeline);
}

static void the_tail_is_what_the_slowest_have_more_of(void **state G_GNUC_UNUSED)
{
    static const struct {
        uint64_t usual, slow;
        enum row stall, cause;
    } cases[] = {
        {980, 20, ROW_WAL_SYNC, ROW_WAL_SYNC},
        {980, 20, ROW_TRACER, ROW_NONE},
        {1000, 0, ROW_LOCK, ROW_NONE},
        {TAIL_MIN_TRANSACTIONS - 3, 2, ROW_LOCK, ROW_NONE},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct tally tally = {0};
        struct load slow = usual;
        struct tail tail;

        slow.us[cases[i].stall] = 30000;
        add_transactions(&tally, &usual, cases[i].usual);
        add_transactions(&tally, &slow, cases[i].slow);
        tail = tail_of(&tally);
        check(tail.cause == cases[i].cause, "case %zu", i);
        if (tail.cause != ROW_NONE) {
            assert_near(tail.median_ns, 2 * MS, 0.01);
            assert_near(tail.tail_ns, 32 * MS, 0.01);
            assert_near(tail.cause_ns, 30 * MS, 0.01);
        }
        tally_clear(&tally);
    }
}

static void a_recording_with_no_busy_time_has_a_verdict(void **state G_GNUC_UNUSED)
{
    g_autoptr(Recording) recording = recording_of(&(struct load){.us[ROW_IDLE] = 1000});
    struct verdict verdict = verdict_of(recording, NULL);

    assert_int_equal(verdict.bottleneck, ROW_IDLE);
    assert_int_equal(verdict.cause, ROW_NONE);
    g_free(verdict.summary);
}

/* "That time" must come straight after the time that it explains. */
static void a_busy_pool_has_each_sentence_once_and_in_order(void **state G_GNUC_UNUSED)
{
    static const char *const sentences[] = {"Mostly idle.",
                                            "Each transaction spends 5.00 ms",
                                            "That time is 2.00 round trips",
                                            "The server is not the limit.",
                                            "The client is not short of CPU.",
                                            "On average"};
    g_autoptr(Recording) recording = recording_of(
        &(struct load){.clients = 20,
                       .us = {[ROW_IDLE] = 50000, [ROW_CLIENT] = 5000, [ROW_CPU] = 100},
                       .counts[COUNT_ROUND_TRIPS] = 3,
                       .machine = {0.2, 0, 0.1}});
    struct verdict verdict = verdict_of(recording, NULL);
    const char *previous = verdict.summary;

    for (size_t i = 0; i < G_N_ELEMENTS(sentences); i++) {
        const char *at = strstr(verdict.summary, sentences[i]);

        check(at && at >= previous && !strstr(at + 1, sentences[i]), "%s", verdict.summary);
        previous = at;
    }
    g_free(verdict.summary);
}

static void a_saturated_load_among_spare_connections_is_not_idle(void **state G_GNUC_UNUSED)
{
    static const struct {
        struct load load;
        unsigned busy_throughout; /* backends */
        bool is_mostly_idle;
    } cases[] = {
        {{100, .us = {[ROW_IDLE] = 92000, [ROW_LOCK] = 7000, [ROW_CPU] = 1000}}, 0, false},
        {{100, .us = {[ROW_IDLE] = 98000, [ROW_CPU] = 2000}}, 2, false},
        {{100, .us = {[ROW_IDLE] = 98000, [ROW_CPU] = 2000}}, 0, true},
        {{100, .us = {[ROW_IDLE] = 99000, [ROW_LOCK] = 700, [ROW_CPU] = 300}}, 0, true},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Recording) recording = recording_of(&cases[i].load);
        struct verdict verdict;

        for (unsigned n = 0; n < cases[i].busy_throughout; n++)
            add_scope(recording, "backend", NULL)->tally.row_ns[ROW_CPU] = RUN_NS;
        verdict = verdict_of(recording, NULL);
        check(verdict.bottleneck == ROW_IDLE &&
                  g_str_has_prefix(verdict.summary, "Mostly idle") == cases[i].is_mostly_idle &&
                  !!strstr(verdict.summary, "clients set the rate") == cases[i].is_mostly_idle,
              "case %zu: %s", i, verdict.summary);
        g_free(verdict.summary);
    }
}

static void a_pools_wait_for_its_first_queries_is_no_bottleneck(void **state G_GNUC_UNUSED)
{
    for (int is_pool = 0; is_pool < 2; is_pool++) {
        g_autoptr(Recording) recording = recording_of(&(struct load){
            50, .us = {[ROW_IDLE] = 400000, [ROW_CONNECT] = 6000, [ROW_WAL_SYNC] = 5000},
            .item = {ITEM_WAIT, "Client:ClientRead", ROW_CONNECT, is_pool ? 5900 : 2000}});
        struct verdict verdict = verdict_of(recording, NULL);

        assert_int_equal(verdict.busy, is_pool ? ROW_WAL_SYNC : ROW_CONNECT);
        g_free(verdict.summary);
    }
}

static void calls_are_unknown_if_no_window_held_a_transaction(void **state G_GNUC_UNUSED)
{
    g_autoptr(Recording) recording = recording_of(&(struct load){.us[ROW_WAL_SYNC] = 5000});

    recording->facts.polled_ns = RUN_NS;
    recording->facts.windows = 1;
    recording->facts.traced_transactions = 0;
    assert_true(isnan(flush_count(recording)) && isnan(write_count(recording)));
    recording->facts.traced_transactions = 10;
    assert_true(flush_count(recording) == 0 && write_count(recording) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waits_are_followed_to_their_cause),
        cmocka_unit_test(a_busy_pool_has_each_sentence_once_and_in_order),
        cmocka_unit_test(every_row_can_hold_a_lock),
        cmocka_unit_test(warnings_are_given_where_due),
        cmocka_unit_test(a_command_that_fails_at_once_has_no_verdict),
        cmocka_unit_test(dips_are_named),
        cmocka_unit_test(variation_is_shared_among_the_rows_that_vary),
        cmocka_unit_test(spare_connections_hide_no_stall),
        cmocka_unit_test(the_worst_stall_is_explained_among_costlier_dips),
        cmocka_unit_test(a_saturated_load_among_spare_connections_is_not_idle),
        cmocka_unit_test(a_pools_wait_for_its_first_queries_is_no_bottleneck),
        cmocka_unit_test(calls_are_unknown_if_no_window_held_a_transaction),
        cmocka_unit_test(the_end_of_a_steady_run_is_no_dip),
        cmocka_unit_test(the_tail_is_what_the_slowest_have_more_of),
        cmocka_unit_test(a_recording_with_no_busy_time_has_a_verdict),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

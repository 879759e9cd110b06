/* Which remedies are offered, and what must hold of every prediction. */
#include "analysis/diagnosis.h"
#include "test/unit/mock_recording.h"

#define INSERTS .statement = "insert into t values (?)"
#define UPDATES .statement = "update t set v = ?"
#define WORK [ROW_CPU] = 60, [ROW_NETWORK] = 10, [ROW_IDLE] = 30
#define SLOW_DISK .us = {WORK, [ROW_WAL_SYNC] = 5000}, COMMITS(1)
#define GROUPED                                                                                    \
    .clients = 32,                                                                                 \
    .us = {[ROW_CPU] = 30, [ROW_IDLE] = 100, [ROW_WAL_WAIT] = 9600, [ROW_WAL_SYNC] = 312},         \
    COMMITS(16)
#define CHATTY(wait_us) .us = {WORK, [ROW_CLIENT] = (wait_us)}, .counts[COUNT_ROUND_TRIPS] = 5
#define PLANNING(executions)                                                                       \
    .us[ROW_CPU] = 900, .counts = {[COUNT_SAMPLES] = 1, [COUNT_EXECUTIONS] = (executions)},        \
    .item = {ITEM_PHASE, "plan", 0, 0.6}, .statement = "select p"

#define ASYNC "synchronous_commit=off"
#define FLUSH_ADVICE ASYNC "|flush|commit_delay|rows a"

/* Words of the changes that must and must not be offered, with `|` between them. */
static const struct {
    const char *name, *offered, *withheld;
    struct load load;
} cases[] = {
    {"small commits",
     "10 rows|100 rows|COPY|clients|flush|" ASYNC,
     "commit_delay|pipelin|prepared|pooler",
     {SLOW_DISK, INSERTS}},
    {"small updates", "100 rows|" ASYNC, "COPY|clients", {SLOW_DISK, UPDATES}},
    {"upserts",
     ASYNC,
     "COPY",
     {SLOW_DISK, .statement = "insert into t values (?) on conflict do nothing"}},
    {"updates by key",
     "8 clients|" ASYNC,
     "COPY",
     {SLOW_DISK, .statement = "UPDATE t SET k=k+? WHERE id=$1"}},
    {"inserts that return their ids",
     "INSERT RETURNING|100 rows",
     "COPY",
     {SLOW_DISK, .statement = "insert into t (v) values ($1) returning id"}},
    {"inserts that return nothing", "COPY", "RETURNING", {SLOW_DISK, INSERTS}},
    {"tagged inserts", "COPY", "", {SLOW_DISK, .statement = "/* web */ insert into t values (?)"}},
    {"near max_connections",
     "37 clients",
     "64 clients",
     {GROUPED, INSERTS, .settings = "max_connections=40"}},
    {"reserved connections",
     "40 clients",
     "",
     {GROUPED, INSERTS,
      .settings = "max_connections=50 superuser_reserved_connections=4 reserved_connections=6"}},
    {"at max_connections", ASYNC, "clients", {GROUPED, INSERTS, .settings = "max_connections=35"}},
    {"evictions",
     "flush",
     ASYNC "|rows a",
     {.us = {WORK, [ROW_WAL_SYNC] = 15000},
      .counts = {[COUNT_EXECUTIONS] = 1,
                 [COUNT_WRITES] = 1,
                 [COUNT_WAITED_COMMITS] = 1,
                 [COUNT_FLUSHES] = 3},
      UPDATES}},
    {"two-phase commit", "flush", ASYNC, {SLOW_DISK, .statement = "COMMIT PREPARED ?"}},
    {"planning behind a lock",
     "",
     "prepared|clients|pipelin",
     {8,
      {[ROW_CPU] = 900, [ROW_LOCK] = 9000},
      {[COUNT_SAMPLES] = 1, [COUNT_EXECUTIONS] = 1},
      .item = {ITEM_PHASE, "plan", 0, 0.9},
      .statement = "select p"}},
    {"planning beside a long wait",
     "",
     "prepared",
     {.us = {[ROW_CPU] = 900, [ROW_LWLOCK] = 3000},
      {[COUNT_SAMPLES] = 1, [COUNT_EXECUTIONS] = 1},
      .item = {ITEM_PHASE, "plan", 0, 0.9},
      .statement = "select p"}},
    {"group commit",
     "commit_delay|clients|flush|" ASYNC,
     "commit_delay=0",
     {GROUPED, INSERTS, .settings = "commit_siblings=5"}},
    {"too few siblings",
     ASYNC,
     "commit_delay|rows a",
     {GROUPED, UPDATES, .settings = "commit_siblings=50"}},
    {"a delay for nobody",
     "commit_delay=0",
     "flush",
     {.us = {WORK, [ROW_COMMIT_DELAY] = 10000, [ROW_WAL_SYNC] = 1000}, COMMITS(1), INSERTS}},
    {"hot row",
     "flush|" ASYNC,
     "clients|rows a|COPY|commit_delay",
     {8,
      {WORK, [ROW_LOCK] = 35000, [ROW_WAL_SYNC] = 5000},
      COMMITS(1),
      UPDATES,
      .item = {ITEM_HOLDER, "update", ROW_WAL_SYNC, 100}}},
    {"a holder that thinks",
     "",
     FLUSH_ADVICE "|clients",
     {8,
      {WORK, [ROW_LOCK] = 35000, [ROW_CLIENT] = 4000, [ROW_WAL_SYNC] = 1000},
      COMMITS(1),
      UPDATES,
      .item = {ITEM_HOLDER, "update", ROW_CLIENT, 100}}},
    {"slow standby",
     ASYNC,
     "flush",
     {.us = {WORK, [ROW_REPLICATION] = 5000, [ROW_WAL_SYNC] = 200}, COMMITS(1), INSERTS}},
    {"idle",
     "flush|" ASYNC,
     "clients|rows a|COPY",
     {.us = {[ROW_IDLE] = 20000, [ROW_CPU] = 100, [ROW_WAL_SYNC] = 5000}, COMMITS(1), INSERTS}},
    {"computing",
     "2 clients",
     FLUSH_ADVICE "|prepared",
     {.us = {[ROW_CPU] = 9000, [ROW_WAL_SYNC] = 300}, COMMITS(1), INSERTS}},
    {"every core in use", "", FLUSH_ADVICE "|clients", {2, .us[ROW_CPU] = 9000}},
    {"too many clients",
     "clients",
     FLUSH_ADVICE,
     {32, {[ROW_CPU] = 1000, [ROW_CPU_QUEUE] = 14900, [ROW_WAL_SYNC] = 100}, COMMITS(1), UPDATES}},
    {"too many clients, and a neighbour",
     "",
     "clients",
     {32, {[ROW_CPU] = 1000, [ROW_CPU_QUEUE] = 26000}, .machine = {2, 0, 0}}},
    {"a chatty client", "pipelin", FLUSH_ADVICE, {CHATTY(200), .machine = {0.5, 0, 0.2}}},
    {"a local client that thinks", "clients", "pipelin", {CHATTY(8000), .machine = {0.2, 0, 0.01}}},
    {"planning", "prepared", FLUSH_ADVICE, {PLANNING(1)}},
    {"statements that are seldom repeated", "", "prepared", {PLANNING(0.0002)}},
    {"reconnecting",
     "pooler",
     "prepared",
     {.us = {WORK, [ROW_CONNECT] = 3000}, .reconnects = true}},
    {"one slow login", "", "pooler", {.us = {WORK, [ROW_CONNECT] = 3000}}},
};

static GArray *advice_for(const struct recording *recording)
{
    g_autoptr(GArray) findings = findings_of(recording);
    struct verdict verdict = verdict_of(recording, findings);

    g_clear_pointer(&verdict.summary, g_free);
    return advice_of(recording, &verdict, findings);
}

static const struct what_if *find(const GArray *advice, const char *words)
{
    for (guint i = 0; i < advice->len; i++)
        if (strstr(g_array_index(advice, struct what_if, i).change, words))
            return &g_array_index(advice, struct what_if, i);
    return NULL;
}

static struct what_if predict(const struct load *load, const char *words)
{
    g_autoptr(Recording) recording = recording_of(load);
    g_autoptr(GArray) advice = advice_for(recording);
    const struct what_if *what_if = find(advice, words);

    check(what_if, "%s", words);
    return *what_if;
}

static void remedies_are_offered_on_evidence(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Recording) recording = recording_of(&cases[i].load);
        g_autoptr(GArray) advice = advice_for(recording);
        g_auto(GStrv) offered = g_strsplit(cases[i].offered, "|", -1);
        g_auto(GStrv) withheld = g_strsplit(cases[i].withheld, "|", -1);

        for (char **words = offered; *words; words++)
            check(find(advice, *words), "%s: %s", cases[i].name, *words);
        for (char **words = withheld; *words; words++)
            check(!find(advice, *words), "%s: %s", cases[i].name, *words);
    }
}

static void textbook_cases_come_out(void **state G_GNUC_UNUSED)
{
    const struct load small = {SLOW_DISK, INSERTS};
    const struct load idle = {.us = {[ROW_IDLE] = 20000, [ROW_WAL_SYNC] = 5000, [ROW_CPU] = 100},
                              COMMITS(1)};
    const struct load reconnecting = {.us = {WORK, [ROW_CONNECT] = 3000}, .reconnects = true};
    const double rate = 1e6 / 5100;

    assert_near(predict(&small, "flush").per_second, 2 * rate, 0.1);
    assert_near(predict(&small, "10 rows").per_second, 9 * rate, 0.2);
    assert_string_equal(predict(&small, "10 rows").unit, "rows");
    assert_near(predict(&idle, "flush").latency_ns, 2.6 * MS, 0.1);
    assert_true(predict(&small, ASYNC).low > 20 * rate);
    assert_true(isnan(predict(&small, ASYNC).high));
    assert_true(isnan(predict(&small, "COPY").high));
    assert_true(isnan(predict(&reconnecting, "pooler").high));
    assert_near(predict(&(struct load){.us[ROW_CPU] = 10000}, "2 clients").per_second, 200, 0.15);
}

/* Warm caches can save most of a short transaction's work, but only a part of a long one's. */
static void only_a_range_that_is_too_wide_becomes_a_floor(void **state G_GNUC_UNUSED)
{
    for (int cpu_us = 800; cpu_us <= 4000; cpu_us *= 5) {
        struct what_if what_if = predict(
            &(struct load){.us = {[ROW_CPU] = cpu_us, [ROW_WAL_SYNC] = 50000}, COMMITS(1)}, ASYNC);

        assert_int_equal(isnan(what_if.high) != 0, cpu_us == 800);
        assert_near(what_if.low, 1e6 / cpu_us, 0.1);
        assert_contains(what_if.measured_by, "--verify");
    }
}

static void asynchronous_commit_names_its_price(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *settings, *words;
        bool failover;
    } prices[] = {
        {NULL, "crash", true},
        {"synchronous_standby_names=east", "crash", true},
        {"synchronous_standby_names= wal_writer_delay=200", "0.6 s", false},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(prices); i++) {
        struct what_if what_if =
            predict(&(struct load){SLOW_DISK, .settings = prices[i].settings}, ASYNC);

        assert_true(what_if.weakens_durability);
        assert_contains(what_if.cost, prices[i].words);
        assert_int_equal(strstr(what_if.cost, "failover") != NULL, prices[i].failover);
    }
}

static void assert_sound(const char *name, const struct recording *recording)
{
    g_autoptr(GArray) advice = advice_for(recording);
    bool idle = tally_largest_row(recording->total, false) == ROW_IDLE;
    double most = recording->facts.cores * 1e9 / row_ns(recording->total, ROW_CPU);
    double previous = INFINITY;
    bool is_past_safe = false;

    for (guint i = 0; i < advice->len; i++) {
        const struct what_if *it = &g_array_index(advice, struct what_if, i);
        g_autofree char *label = g_strdup_printf("%s: %s: %g (%g to %g), %g ns", name, it->change,
                                                 it->per_second, it->low, it->high, it->latency_ns);

        check(!strstr(it->change, "fsync"), "%s", label);
        check(it->weakens_durability == (strcmp(it->cost, "none") != 0), "%s", label);
        check(it->latency_ns > 0 && isfinite(it->latency_ns), "%s", label);
        if (idle) {
            check(isnan(it->per_second) && isnan(it->low) && isnan(it->high), "%s", label);
            check(it->latency_ns < mean_latency_ns(recording->total), "%s", label);
            continue;
        }
        check(it->weakens_durability || !is_past_safe, "%s", label);
        previous = it->weakens_durability && !is_past_safe ? INFINITY : previous;
        is_past_safe = it->weakens_durability;
        check(it->low > 0 && it->low <= it->per_second && it->per_second <= previous, "%s", label);
        check(isnan(it->high) ? it->per_second == it->low
                              : it->per_second <= it->high && it->high <= 2 * it->low,
              "%s", label);
        /* These leave the computing as it is, and the cores are its limit. */
        if (strstr(it->change, "clients") || strstr(it->change, "commit_delay"))
            check(it->low <= most, "%s", label);
        previous = it->per_second;
    }
}

/* Each row of each case is made up to four times larger or smaller. */
static void every_prediction_is_sound(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (size_t i = 0; i < 100 * G_N_ELEMENTS(cases); i++) {
        struct load load = cases[i % G_N_ELEMENTS(cases)].load;
        g_autoptr(Recording) recording = NULL;

        for (enum row row = 0; row < ROW_COUNT; row++)
            load.us[row] *= exp2(g_rand_double_range(random, -2, 2));
        recording = recording_of(&load);
        recording->facts.cores = (int64_t)ceil(cpu_use_of(recording).backends) << i / 7 % 4;
        assert_sound(cases[i % G_N_ELEMENTS(cases)].name, recording);
    }
}

static void a_distant_client_is_told_to_pipeline(void **state G_GNUC_UNUSED)
{
    assert_true(predict(&(struct load){CHATTY(8000)}, "pipelin").low > 0);
}

static void pipelining_under_a_lock_is_sound(void **state G_GNUC_UNUSED)
{
    for (int lock_us = 700; lock_us < 4000; lock_us += 100) {
        g_autoptr(Recording) recording =
            recording_of(&(struct load){8,
                                        {WORK, [ROW_CLIENT] = 600, [ROW_LOCK] = lock_us},
                                        .counts[COUNT_ROUND_TRIPS] = 5,
                                        .machine = {1, 0, 0.1},
                                        .item = {ITEM_HOLDER, "update", ROW_CLIENT, 100}});

        assert_sound("a chatty holder", recording);
    }
}

static void commits_that_drop_tables_stay_synchronous(void **state G_GNUC_UNUSED)
{
    for (uint64_t every = 1; every <= 1000; every *= 1000) {
        g_autoptr(Recording) recording =
            recording_of(&(struct load){SLOW_DISK, .statement = "select rebuild()"});
        struct tally *tally = &((struct scope *)recording->statements->pdata[0])->tally;
        g_autoptr(GArray) advice = NULL;

        tally_item(tally, ITEM_CALL, "truncate", 0)->count =
            tally->counts[COUNT_TRANSACTIONS] / every;
        advice = advice_for(recording);
        assert_int_equal(find(advice, ASYNC) != NULL, every > 1);
    }
}

/* The holder waits for its client, as a chatty load does, but it is no part of the load. */
static void a_stall_behind_one_session_gets_no_predictions(void **state G_GNUC_UNUSED)
{
    g_autoptr(Recording) recording =
        recording_of(&(struct load){8,
                                    {WORK, [ROW_CLIENT] = 600, [ROW_LOCK] = 700},
                                    .counts[COUNT_ROUND_TRIPS] = 5,
                                    .item = {ITEM_HOLDER, "table t", ROW_CLIENT, 700}});
    g_autoptr(GArray) before = advice_for(recording), after = NULL;
    struct tally *holder = &add_scope(recording, "statement", "table t")->tally;

    holder->counts[COUNT_EXECUTIONS] = 1;
    holder->row_ns[ROW_CLIENT] = RUN_NS;
    after = advice_for(recording);
    assert_non_null(find(before, "pipelin"));
    assert_int_equal(after->len, 0);
}

static void a_finding_rules_out_remedies_that_ignore_it(void **state G_GNUC_UNUSED)
{
    g_autoptr(Recording) recording = recording_of(&(struct load){PLANNING(1)});
    struct verdict verdict = {ROW_CPU, ROW_CPU, .cause = ROW_CPU};
    static const struct {
        struct finding finding;
        bool clients, prepared;
    } reasons[] = {
        {{"jit", .share = 0.9}, false, false},
        {{"many_relations", .share = 0.9}, false, true},
        {{"detoast", .share = 0.15}, true, true},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(reasons); i++) {
        g_autoptr(GArray) findings = g_array_new(false, false, sizeof(struct finding));
        g_autoptr(GArray) advice =
            advice_of(recording, &verdict, g_array_append_vals(findings, &reasons[i].finding, 1));

        assert_int_equal(find(advice, "clients") != NULL, reasons[i].clients);
        assert_int_equal(find(advice, "prepared") != NULL, reasons[i].prepared);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(remedies_are_offered_on_evidence),
        cmocka_unit_test(textbook_cases_come_out),
        cmocka_unit_test(only_a_range_that_is_too_wide_becomes_a_floor),
        cmocka_unit_test(asynchronous_commit_names_its_price),
        cmocka_unit_test(every_prediction_is_sound),
        cmocka_unit_test(a_distant_client_is_told_to_pipeline),
        cmocka_unit_test(pipelining_under_a_lock_is_sound),
        cmocka_unit_test(commits_that_drop_tables_stay_synchronous),
        cmocka_unit_test(a_stall_behind_one_session_gets_no_predictions),
        cmocka_unit_test(a_finding_rules_out_remedies_that_ignore_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

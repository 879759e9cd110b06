#include "analysis/measures.h"
#include "test/unit/mock_backend.h"

#define UPDATE "update t set v = $1"

static const struct frame frames[] = {{"ExecInsert", "postgres", true, false},
                                      {"PostgresMain", "postgres", true, false}};

static const struct tally *statement(const struct mock_server *server, const char *text)
{
    const struct period_entry *found = statement_in(server->total, text);

    check(found, "%s", text);
    return &found->tally;
}

static const struct transaction *finished(const struct mock_server *server, unsigned i)
{
    check(i < server->aggregates->finished->len, "transaction %u", i);
    return &g_array_index(server->aggregates->finished, struct transaction, i);
}

static const struct item *item(const struct tally *tally, enum item_type type, const char *name)
{
    const struct item *found = item_named(tally, type, name);

    check(found, "%s", name);
    return found;
}

/* Closes the aggregates, which must agree with the one backend's own account. */
static const struct tally *audit(struct mock_server *server)
{
    const struct tally *total = mock_server_close(server);

    assert_int_equal(tally_total_ns(total), mock_watched_ns(&server->backend));
    assert_int_equal(total->counts[COUNT_TRANSACTIONS], server->backend.transactions);
    assert_int_equal(total->counts[COUNT_ABORTED], server->backend.aborted);
    return total;
}

static const struct workload {
    void (*run)(struct mock *mock, const char *script);
    const char *script;
    unsigned transactions, executions;
    unsigned insert_flushes; /* the rest are not INSERT's */
    bool encrypted;
} workloads[] = {
    {mock_queries, INSERT, 1, 1, 1, false},
    {mock_queries, SELECT, 1, 1, 0, false},
    {mock_queries, "begin|" INSERT "|" SELECT "|commit", 1, 4, 1, false},
    {mock_queries, "begin|" INSERT "|rollback", 1, 3, 0, false},
    {mock_queries, "fail|" INSERT "|" UPDATE, 3, 3, 1, false},
    {mock_pipeline, INSERT "|sync", 1, 1, 1, false},
    {mock_pipeline, INSERT "|" SELECT "|sync", 1, 2, 1, false},
    {mock_pipeline, SELECT "|sync|" INSERT "|sync|" UPDATE "|sync", 3, 3, 1, false},
    {mock_pipeline, "begin|" INSERT "|" SELECT "|commit|sync", 1, 4, 1, false},
    {mock_pipeline, "begin|" SELECT "|commit|begin|" INSERT "|commit|sync", 2, 6, 1, false},
    {mock_pipeline, "*" INSERT "|sync", 1, 1, 1, false},
    {mock_queries, INSERT "|" SELECT, 2, 2, 1, true},
    {mock_queries, "begin|" INSERT "|" SELECT "|commit", 1, 4, 1, true},
    {mock_pipeline, INSERT "|sync", 1, 1, 1, true},
};

static void workloads_are_counted_and_the_writer_pays(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; i < G_N_ELEMENTS(workloads); i++) {
        const struct workload *workload = &workloads[i];
        g_autoptr(MockServer) server = mock_server_new();
        const struct tally *total, *insert;

        server->backend.encrypted = workload->encrypted;
        for (int round = 0; round < 3; round++)
            workload->run(&server->backend, workload->script);
        total = audit(server);
        insert = strstr(workload->script, INSERT) ? statement(server, INSERT) : &(struct tally){0};
        check(total->latency.count == 3 * workload->transactions, "workload %zu", i);
        check(total->counts[COUNT_EXECUTIONS] == 3 * workload->executions, "workload %zu", i);
        check(total->counts[COUNT_FLUSHES] == server->backend.flushes, "workload %zu", i);
        check(insert->row_ns[ROW_WAL_SYNC] == 3 * FLUSH_NS * workload->insert_flushes,
              "workload %zu", i);
        check(insert->counts[COUNT_WAL_BYTES] ==
                  (strstr(workload->script, INSERT) ? 3 * WAL_BYTES : 0),
              "workload %zu", i);
    }
}

static void a_block_has_its_budget_latency_and_kind(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    const uint64_t expected_ns[ROW_COUNT] = {[ROW_IDLE] = THINK_NS,
                                             [ROW_CLIENT] = 3 * THINK_NS,
                                             [ROW_NETWORK] = 8 * NETWORK_NS,
                                             [ROW_CPU] = 4 * WORK_NS,
                                             [ROW_WAL_SYNC] = FLUSH_NS};
    const struct kind *kind;

    mock_queries(&server->backend,
                 "begin|insert into t values (1)|insert into t values ('x')|commit");
    assert_memory_equal(audit(server)->row_ns, expected_ns, sizeof expected_ns);
    assert_int_equal(finished(server, 0)->latency_ns,
                     3 * THINK_NS + 6 * NETWORK_NS + 4 * WORK_NS + FLUSH_NS);
    kind = finished(server, 0)->kind;
    assert_memory_equal(
        period_entry(server->total, &(struct entry_subject){.type = ENTRY_KIND, .id = kind->id})
            ->tally.row_ns,
        expected_ns, sizeof expected_ns);
    assert_int_equal(kind->statements.length, 3);
    assert_string_equal(kind->statements.at[1]->text, "insert into t values (?)");
    assert_int_equal(statement(server, kind->statements.at[1]->text)->counts[COUNT_WRITES], 2);
    assert_int_equal(statement(server, "commit")->row_ns[ROW_WAL_SYNC], 0);
}

static void a_procedure_commits_with_and_without_calls(void **state G_GNUC_UNUSED)
{
    for (int flushes = 0; flushes < 2; flushes++) {
        g_autoptr(MockServer) server = mock_server_new();
        struct mock *mock = &server->backend;

        mock_start_query(mock, "call p()");
        for (int i = 0; i < 9; i++) {
            mock->must_flush = flushes;
            mock_end(mock);
            mock_begin(mock);
            mock_pass(mock, WORK_NS);
        }
        mock_finish_query(mock);
        assert_int_equal(audit(server)->latency.count, 10);
        assert_int_equal(statement(server, "call p()")->counts[COUNT_TRANSACTIONS], 10);
        assert_int_equal(statement(server, "call p()")->counts[COUNT_EXECUTIONS], 1);
        assert_int_equal(finished(server, 5)->latency_ns, WORK_NS + flushes * FLUSH_NS);
    }
}

static void counters_wrap(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct event *event = &server->backend.event;

    event->state.next_xact_id = event->state.aborts = event->page_faults = UINT32_MAX - 1;
    mock_queries(&server->backend, "fail");
    event->page_faults += 5;
    mock_queries(&server->backend, "fail|fail|" SELECT);
    assert_int_equal(audit(server)->counts[COUNT_PAGE_FAULTS], 5);
}

static void a_backends_own_transactions_are_not_counted(void **state G_GNUC_UNUSED)
{
    for (int encrypted = 0; encrypted < 2; encrypted++) {
        g_autoptr(MockServer) server = mock_server_new();

        server->backend.encrypted = encrypted;
        mock_queries(&server->backend, SELECT);
        mock_wait(&server->backend, "Client:ClientRead", MS);
        server->backend.event.state.next_xact_id++;
        mock_queries(&server->backend, SELECT);
        assert_int_equal(audit(server)->counts[COUNT_TRANSACTIONS], 2);
    }
}

static void a_transaction_joined_midway_has_no_latency(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();

    mock_execute(&server->backend, "begin");
    server->backend.event.state.flags &= ~STATE_IN_QUERY;
    mock_queries(&server->backend, "commit|" SELECT);
    assert_int_equal(audit(server)->latency.count, 1);
}

static void start_up_and_exit_are_connecting(void **state G_GNUC_UNUSED)
{
    for (int pooled = 0; pooled < 2; pooled++) {
        g_autoptr(MockServer) server = mock_server_new();
        struct mock *mock = &server->backend;
        uint64_t spare_ns = pooled ? 60 * NS_PER_S : 0;

        mock->event.process_flags = PROCESS_BORN;
        mock->event.state.flags = STATE_STARTING | STATE_IN_TRANSACTION;
        mock->event.state.next_xact_id++;
        mock_pass(mock, MS);
        mock_call(mock, "pread64", 20, "IO:DataFileRead", MS);
        mock->event.state.flags = 0;
        mock_reply(mock);
        mock_wait(mock, "Client:ClientRead", spare_ns);
        mock_queries(mock, SELECT);
        mock_receive(mock, mock_message(g_string_new(NULL), 'X', "", "", ""));
        mock->event.state.flags = STATE_EXITING;
        mock->event.state.next_xact_id++; /* to drop its temporary tables */
        mock_pass(mock, MS);
        mock_report(mock, EVENT_EXIT);
        assert_int_equal(audit(server)->row_ns[ROW_IDLE], pooled ? spare_ns + THINK_NS : 0);
        assert_int_equal(clients_in(server->total)->row_ns[ROW_CONNECT],
                         3 * MS + NETWORK_NS + (2 - pooled) * THINK_NS);
        assert_int_equal(server->aggregates->serving, 0);
    }
}

static void queue_and_tracer_time_come_out_of_where_they_fell(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct mock *mock = &server->backend;
    const struct tally *total;

    mock_start_query(mock, SELECT);
    mock_stall(mock, 1 * MS, 10 * US);
    mock_enter(mock, "fdatasync", WAL_FD, "IO:WALSync");
    mock_stall(mock, 2 * MS, 20 * US);
    mock_leave(mock, FLUSH_NS);
    mock_finish_query(mock);
    total = audit(server);
    assert_int_equal(total->row_ns[ROW_CPU], WORK_NS);
    assert_int_equal(total->row_ns[ROW_WAL_SYNC], FLUSH_NS);
    assert_int_equal(total->row_ns[ROW_CPU_QUEUE], 3 * MS);
    assert_int_equal(total->row_ns[ROW_TRACER], 30 * US);
    assert_int_equal(item(total, ITEM_CALL, "fdatasync")->ns, FLUSH_NS + 2 * MS);
}

static void a_stuck_call_is_charged_as_it_goes_and_once(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct mock *mock = &server->backend, stale;
    const struct tally *total;

    mock_start_query(mock, UPDATE);
    mock_enter(mock, "futex", 0, "Lock:tuple");
    for (int i = 0; i < 3; i++) {
        mock_pass(mock, NS_PER_S);
        mock->event.blocked_ns += NS_PER_S;
        mock_emit(mock, EVENT_PROGRESS, NULL, 0);
        assert_int_equal(clients_in(server->aggregates->period)->row_ns[ROW_LOCK], NS_PER_S);
        period_free(mock_close_period(server, mock->event.exit.time_ns));
    }
    stale = *mock;
    mock_leave(mock, MS);
    mock_pass(&stale, 2 * MS);
    mock_emit(&stale, EVENT_PROGRESS, NULL, 0);
    mock_finish_query(mock);
    total = audit(server);
    assert_false(mock->told_of_loss || stale.told_of_loss);
    assert_int_equal(total->row_ns[ROW_LOCK], 3 * NS_PER_S + MS);
    assert_int_equal(total->blocked_ns[ROW_LOCK], 3 * NS_PER_S + MS);
    assert_int_equal(item(total, ITEM_CALL, "futex")->count, 1);
}

/* The kernel times a call's entry and user space its progress, and their clocks can disagree. */
static void progress_from_before_a_calls_entry_takes_no_time_from_it(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct mock *mock = &server->backend, early;

    mock_start_query(mock, UPDATE);
    mock_enter(mock, "futex", 0, "Lock:tuple");
    early = *mock;
    early.event.exit.time_ns -= US;
    mock_emit(&early, EVENT_PROGRESS, NULL, 0);
    mock_leave(mock, MS);
    mock_finish_query(mock);
    assert_int_equal(item(audit(server), ITEM_CALL, "futex")->ns, MS);
}

static void lost_time_is_other_and_transactions_still_count(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct mock *mock = &server->backend;
    uint64_t each_ns;

    mock_queries(mock, INSERT);
    each_ns = mock_watched_ns(mock);
    mock->muted = true;
    mock_queries(mock, INSERT "|" INSERT);
    mock->muted = false;
    mock_queries(mock, INSERT);
    assert_true(mock->told_of_loss);
    assert_int_equal(item(audit(server), ITEM_WAIT, LOST_EVENTS_WAIT)->ns, 2 * each_ns);
    assert_int_equal(statement(server, INSERT)->row_ns[ROW_WAL_SYNC], 2 * FLUSH_NS);
}

static void a_reused_pid_is_a_new_backend(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct mock second;

    mock_queries(&server->backend, SELECT "|begin");
    second = mock_start(server->ledger, server->backend.event.pid, NULL);
    second.event.since_ns = second.event.exit.time_ns = 9 * NS_PER_S;
    mock_queries(&second, INSERT);
    assert_int_equal(tally_total_ns(mock_server_close(server)),
                     mock_watched_ns(&server->backend) + mock_watched_ns(&second));
    assert_int_equal(server->aggregates->finished->len, 2);
    assert_int_equal(server->aggregates->backends_seen, 2);
    assert_int_equal(server->total->most_serving, 1);
}

static void commit_behind_another(struct mock *mock)
{
    mock_start_query(mock, INSERT);
    mock_call(mock, "futex", 0, "LWLock:WALWrite", FLUSH_NS);
    mock->must_flush = false;
    mock_finish_query(mock);
}

static void commits_are_credited_to_the_flush_that_served_them(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct mock followers[] = {mock_start(server->ledger, 101, NULL),
                               mock_start(server->ledger, 102, NULL)};
    const struct tally *total;

    for (int round = 0; round < 2 * RECENT_FLUSHES; round++) {
        mock_queries(&server->backend, INSERT);
        commit_behind_another(&followers[0]);
        commit_behind_another(&followers[1]);
    }
    commit_behind_another(&followers[0]);
    total = mock_server_close(server);
    assert_int_equal(total->counts[COUNT_WAITED_COMMITS], 6 * RECENT_FLUSHES + 1);
    assert_int_equal(total->counts[COUNT_UNSEEN_COMMITS], 1);
    assert_int_equal(histogram_bucket_count(&server->total->commits_per_flush, 3),
                     2 * RECENT_FLUSHES);
}

static void helpers_are_outside_the_budget(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct mock writer = mock_start(server->ledger, 101, "walwriter");

    mock_call(&writer, "fdatasync", WAL_FD, "IO:WALSync", FLUSH_NS);
    mock_queries(&server->backend, SELECT);
    assert_int_equal(audit(server)->counts[COUNT_FLUSHES], 0);
    assert_int_equal(
        period_helper(server->total, g_intern_string("walwriter"))->tally.counts[COUNT_FLUSHES], 1);
    assert_int_equal(server->aggregates->backends_seen, 1);
}

static void samples_and_lock_probes_find_their_statement(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    const uint64_t query_ns = THINK_NS + 2 * NETWORK_NS + WORK_NS;
    const uint64_t working_ns = ORIGIN_NS + THINK_NS + NETWORK_NS + WORK_NS / 2;
    struct sample sample = {100, working_ns + 2 * query_ns, 1,
                            .frames = (const struct frame *[]){frames}};
    const struct tally *total;

    assert_true(ledger_sample(server->ledger, &sample));
    ledger_lock_wait(server->ledger,
                     &(struct lock_wait){100, 100, NULL, working_ns + 2 * query_ns - THINK_NS, 7});
    ledger_lock_wait(server->ledger,
                     &(struct lock_wait){100, 100, NULL, working_ns + 3 * query_ns + MS, 11});
    ledger_lock_wait(server->ledger, &(struct lock_wait){100, 999, "process 999", working_ns, 1});
    mock_queries(&server->backend, "begin|" UPDATE "|" SELECT "|commit");
    total = audit(server);
    assert_int_equal(total->counts[COUNT_SAMPLES], 1);
    assert_int_equal(statement(server, SELECT)->counts[COUNT_SAMPLES], 1);
    assert_int_equal(finished(server, 0)->samples, 1);
    assert_int_equal(total->items[ITEM_HOLDER].length, 3);
    ITEMS_FOREACH (holder, total, ITEM_HOLDER) {
        assert_string_equal(holder->name, holder->ns == 1 ? "process 999" : UPDATE);
        assert_int_equal(holder->group, holder->ns == 1   ? ROW_NONE
                                        : holder->ns == 7 ? ROW_CLIENT
                                                          : ROW_WAL_SYNC);
    }
    assert_int_equal(statement_in(server->total, UPDATE)->metrics[METRIC_BLOCKING_NS], 7 + 11);
}

static void the_slowest_and_their_steps_are_limited(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    const struct transaction *slowest;
    const GArray *all;

    for (int i = 0; i < 2 * MAX_SLOWEST; i++)
        mock_queries(&server->backend, SELECT);
    mock_queries(&server->backend, "begin");
    for (int i = 0; i < MAX_STEPS; i++) {
        g_autofree char *text = g_strdup_printf("select c%d", i);

        mock_queries(&server->backend, text);
    }
    mock_queries(&server->backend, INSERT "|commit");
    audit(server);
    all = period_rest(server->total, ENTRY_CLIENTS, NULL)->slowest;
    assert_int_equal(all->len, MAX_SLOWEST);
    slowest = &g_array_index(all, struct transaction, 0);
    assert_int_equal(slowest->steps->len, MAX_STEPS);
    assert_string_equal(g_array_index(slowest->steps, struct step, MAX_STEPS - 1).call,
                        "fdatasync");
}

/* One backend holds on to a prepared statement, an open transaction and a file all the while. */
static void endless_new_statements_and_files_make_room(void **state G_GNUC_UNUSED)
{
    enum {
        MANY = 20000
    };
    g_autoptr(MockServer) server = mock_server_new();
    struct mock holder = mock_start(server->ledger, 101, NULL), *mock = &server->backend;
    struct aggregates *aggregates = server->aggregates;
    const struct tally *total;

    mock_pipeline(&holder, "*" UPDATE "|sync");
    mock_open(&holder, "base/5/1", 0, 20);
    mock_queries(&holder, "begin|" INSERT);
    period_free(mock_close_period(server, ORIGIN_NS + 1));
    for (int i = 0; i < MANY; i++) {
        g_autofree char *text = g_strdup_printf("select c%d", i);
        g_autofree char *path = g_strdup_printf("base/5/%d", 1000 + i);

        mock_open(mock, path, 0, 20);
        mock_queries(mock, text);
        g_array_set_size(aggregates->finished, 0);
        assert_in_range(period_size(aggregates->period), 1, 10000);
        assert_in_range(g_hash_table_size(aggregates->statements), 1, MANY / 2);
    }
    period_free(mock_close_period(server, ORIGIN_NS + 2));
    assert_false(files_need_sweep(aggregates->files));
    mock_call(&holder, "pread64", 20, "IO:DataFileRead", MS);
    mock_pipeline(&holder, "*" UPDATE "|commit|sync");
    mock_queries(mock, "select the_last");
    total = mock_server_close(server);
    assert_int_equal(total->counts[COUNT_TRANSACTIONS], MANY + 3);
    assert_int_equal(statement(server, UPDATE)->counts[COUNT_EXECUTIONS], 2);
    assert_int_equal(statement(server, INSERT)->row_ns[ROW_WAL_SYNC], FLUSH_NS);
    assert_int_equal(statement(server, "select the_last")->counts[COUNT_EXECUTIONS], 1);
    assert_int_equal(item(total, ITEM_FILE, "base/5/1")->ns, MS);
}

static void like_tables_make_one_kind(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();

    for (int i = 0; i < 100; i++) {
        g_autofree char *script = g_strdup_printf(
            "begin|select c from t%d|select c from t%d|update t%d set k = $1|commit", i % 4,
            i / 4 % 4, i / 16 % 4);

        mock_queries(&server->backend, script);
    }
    mock_queries(&server->backend, "select c from t0|select c from t1");
    audit(server);
    assert_int_equal(g_hash_table_size(server->total->entries[ENTRY_KIND]), 3);
    PERIOD_FOREACH (kind, server->total, ENTRY_KIND)
        assert_int_equal(kind->tally.counts[COUNT_TRANSACTIONS],
                         kind->subject.kind->is_pattern ? 100 : 1);
}

/* A query that stalls, waits, is seen in progress, and may commit on its way. */
static void run_eventful_query(struct mock *mock, GRand *random)
{
    static const char *const waits[] = {NULL, "Lock:tuple", "LWLock:WALWrite", "IO:DataFileRead"};
    bool is_procedure = g_rand_boolean(random);

    mock_start_query(mock, is_procedure ? "call p()" : UPDATE);
    for (int steps = g_rand_int_range(random, 0, 8); steps > 0; steps--) {
        mock_stall(mock, g_rand_int_range(random, 0, 9999), g_rand_int_range(random, 0, 999));
        if (is_procedure && g_rand_boolean(random)) {
            mock_end(mock);
            mock_begin(mock);
        } else if (g_rand_boolean(random)) {
            mock_report(mock, EVENT_PROGRESS);
        } else {
            mock_enter(mock, "pread64", 20, waits[g_rand_int(random) % G_N_ELEMENTS(waits)]);
            mock_pass(mock, g_rand_int_range(random, 0, MS));
            if (g_rand_boolean(random))
                mock_emit(mock, EVENT_PROGRESS, NULL, 0);
            mock_stall(mock, g_rand_int_range(random, 0, 9999), g_rand_int_range(random, 0, 999));
            mock_leave(mock, g_rand_int_range(random, 0, MS));
        }
    }
    mock_finish_query(mock);
}

static void assert_agrees(struct tally *sum, const struct tally *total)
{
    assert_memory_equal(sum->row_ns, total->row_ns, sizeof sum->row_ns);
    assert_memory_equal(sum->counts, total->counts, sizeof sum->counts);
    assert_int_equal(sum->latency.count, total->latency.count);
    tally_clear(sum);
}

static void run_random_stream(guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(MockServer) server = mock_server_new();
    struct mock mocks[] = {server->backend, mock_start(server->ledger, 101, NULL),
                           mock_start(server->ledger, 102, NULL)};
    const struct tally *total;
    struct tally intervals = {0}, backends = {0}, kinds = {0};

    mocks[1].encrypted = true;
    for (size_t turn = 0; turn < 90; turn++) {
        struct mock *mock = &mocks[turn % G_N_ELEMENTS(mocks)];
        const struct workload *workload = &workloads[g_rand_int(random) % G_N_ELEMENTS(workloads)];

        mock->muted = turn >= 3 && turn < 87 && g_rand_int(random) % 10 == 0;
        if (g_rand_boolean(random))
            workload->run(mock, workload->script);
        else
            run_eventful_query(mock, random);
        if (turn % 10 == 9) {
            tally_merge(&intervals, clients_in(server->aggregates->period));
            period_free(mock_close_period(server, ORIGIN_NS + turn));
        }
    }
    total = mock_server_close(server);
    for (size_t i = 0; i < G_N_ELEMENTS(mocks); i++) {
        const struct tally *own =
            &period_entry(server->total,
                          &(struct entry_subject){.type = ENTRY_BACKEND, .id = i + 1})
                 ->tally;
        const struct event *last = &mocks[i].event;

        check(tally_total_ns(own) == mock_watched_ns(&mocks[i]), "seed %u", seed);
        check(own->row_ns[ROW_CPU_QUEUE] == last->exit.queue_ns, "seed %u", seed);
        check(own->row_ns[ROW_TRACER] == last->exit.tracer_ns, "seed %u", seed);
        check(own->counts[COUNT_TRANSACTIONS] == mocks[i].transactions, "seed %u", seed);
        check(own->counts[COUNT_ABORTED] == mocks[i].aborted, "seed %u", seed);
        check(own->counts[COUNT_WAL_BYTES] == last->state.wal.bytes, "seed %u", seed);
        tally_merge(&backends, own);
    }
    PERIOD_FOREACH (kind, server->total, ENTRY_KIND)
        tally_merge(&kinds, &kind->tally);
    assert_agrees(&intervals, total);
    assert_agrees(&backends, total);
    assert_agrees(&kinds, total);
}

static void random_streams_add_up_exactly(void **state G_GNUC_UNUSED)
{
    for (guint32 seed = 0; seed < 100; seed++)
        run_random_stream(seed);
}

static void lost_transactions_have_no_latency(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct mock *mock = &server->backend;

    mock_queries(mock, SELECT);
    mock->muted = true;
    mock_wait(mock, "Client:ClientRead", NS_PER_S);
    mock_queries(mock, SELECT);
    mock->muted = false;
    mock_queries(mock, SELECT);
    assert_int_equal(audit(server)->latency.max, WORK_NS);
}

static void transactions_between_two_calls_share_their_wal(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();

    mock_start_query(&server->backend, "call p()");
    for (int i = 0; i < 9; i++) {
        server->backend.event.state.wal.bytes += 1000;
        mock_end(&server->backend);
        mock_begin(&server->backend);
    }
    mock_finish_query(&server->backend);
    assert_in_range(audit(server)->counts[COUNT_WRITING], 9, 10);
    assert_near(finished(server, 5)->wal_bytes, 1000, 0.15);
}

static void repeats_in_an_encrypted_pipeline_are_counted(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();

    server->backend.encrypted = true;
    mock_pipeline(&server->backend, INSERT "|sync|" INSERT "|sync|" INSERT "|sync");
    assert_int_equal(audit(server)->counts[COUNT_EXECUTIONS], 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workloads_are_counted_and_the_writer_pays),
        cmocka_unit_test(a_block_has_its_budget_latency_and_kind),
        cmocka_unit_test(a_procedure_commits_with_and_without_calls),
        cmocka_unit_test(counters_wrap),
        cmocka_unit_test(a_backends_own_transactions_are_not_counted),
        cmocka_unit_test(a_transaction_joined_midway_has_no_latency),
        cmocka_unit_test(start_up_and_exit_are_connecting),
        cmocka_unit_test(queue_and_tracer_time_come_out_of_where_they_fell),
        cmocka_unit_test(a_stuck_call_is_charged_as_it_goes_and_once),
        cmocka_unit_test(progress_from_before_a_calls_entry_takes_no_time_from_it),
        cmocka_unit_test(lost_time_is_other_and_transactions_still_count),
        cmocka_unit_test(a_reused_pid_is_a_new_backend),
        cmocka_unit_test(commits_are_credited_to_the_flush_that_served_them),
        cmocka_unit_test(helpers_are_outside_the_budget),
        cmocka_unit_test(samples_and_lock_probes_find_their_statement),
        cmocka_unit_test(the_slowest_and_their_steps_are_limited),
        cmocka_unit_test(endless_new_statements_and_files_make_room),
        cmocka_unit_test(like_tables_make_one_kind),
        cmocka_unit_test(random_streams_add_up_exactly),
        cmocka_unit_test(lost_transactions_have_no_latency),
        cmocka_unit_test(transactions_between_two_calls_share_their_wal),
        cmocka_unit_test(repeats_in_an_encrypted_pipeline_are_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

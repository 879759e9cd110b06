/* Windows keep within their allowance, and scale to the polled totals. */
#include "analysis/estimates.h"
#include "profile/tally_scale.h"
#include "profile/window_estimator.h"
#include "profile/window_rows.h"
#include "session/window_schedule.h"
#include "test/unit/mock_backend.h"
#include "tracer/poll/cadence.h"
#include "tracer/poll/last_work.h"

#define S NS_PER_S
#define STEP_NS (10 * MS)

struct spending {
    double duty, cost; /* as shares of the time */
    double worst_duty; /* of a run that ended just after any window */
};

static struct spending spend(double allowance, double cost_rate, double per_second)
{
    struct window_schedule schedule = window_schedule_new(allowance, S);
    uint64_t attached_ns = 0, now_ns;
    struct spending spent = {0};

    for (now_ns = S; now_ns < 600 * S; now_ns += STEP_NS) {
        struct window window = {now_ns, now_ns + schedule.length_ns, schedule.length_ns + MS, 0, 0};

        window_schedule_set_load(&schedule, per_second, 1, 2);
        if (!window_schedule_is_due(&schedule, now_ns))
            continue;
        window_schedule_add(&schedule, &window,
                            (uint64_t)(cost_rate * (double)(window.end_ns - window.start_ns)));
        attached_ns += window.attached_ns;
        now_ns = window.end_ns;
        spent.worst_duty = MAX(spent.worst_duty, (double)attached_ns / (double)(now_ns - S));
    }
    spent.duty = (double)attached_ns / (double)(now_ns - S);
    spent.cost = spent.duty * cost_rate;
    return spent;
}

static void hooks_are_attached_for_at_most_5_percent_at_any_moment(void **state G_GNUC_UNUSED)
{
    g_random_set_seed(1);
    for (int per_second = 1; per_second < 100000; per_second *= 3) {
        struct spending spent = spend(0.01, 0, per_second);

        check(spent.worst_duty <= 0.05 && spent.duty > 0.035, "%d a second", per_second);
    }
}

static void costly_windows_come_as_often_as_the_allowance_pays_for(void **state G_GNUC_UNUSED)
{
    g_random_set_seed(1);
    assert_near(spend(0.01, 0.3, 30000).cost, 0.003, 0.15);
    assert_near(spend(0.01, 1.5, 30000).cost, 0.003, 0.15);
    assert_near(spend(0.05, 0.3, 30000).cost, 0.015, 0.15);
}

static void scaling_a_histogram_keeps_its_count_and_its_shape(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int round = 0; round < 200; round++) {
        struct histogram traced = {0}, estimated = {0};
        uint64_t wanted = g_rand_int_range(random, 1000, 100000);

        for (int i = g_rand_int_range(random, 1, 100) * 2; i >= 0; i--)
            histogram_add(&traced, g_rand_int_range(random, 1000, 10000000), 1);
        histogram_add_scaled(&estimated, &traced, scale_by((double)wanted / (double)traced.count));
        assert_int_equal(estimated.count, wanted);
        assert_int_equal(estimated.max, traced.max);
        assert_int_equal(histogram_bucket_of(histogram_percentile(&estimated, 0.5)),
                         histogram_bucket_of(histogram_percentile(&traced, 0.5)));
        histogram_clear(&traced);
        histogram_clear(&estimated);
    }
}

/* A window of 50 ms that ends at `end_ns`, with three commits. */
static void add_window(struct window_estimator *estimator, struct mock_server *server,
                       uint64_t end_ns, uint64_t other_writes)
{
    struct period *window;

    mock_queries(&server->backend, "insert a|insert a|insert a");
    window = mock_close_period(server, end_ns);
    window->start_ns = end_ns - 50 * MS;
    window->counts[PERIOD_TRACED_NS] = 50 * MS;
    window->other_writes = other_writes;
    window_estimator_add(estimator, window);
}

/* Completes the second from `second`, in which the polls counted that much. Returns its flushes. */
static uint64_t complete_with_writes(struct window_estimator *estimator, struct mock_server *server,
                                     int second, uint64_t transactions, uint64_t writes,
                                     uint64_t pages)
{
    g_autoptr(Period) polled = period_new(true);
    g_autoptr(Provisional) provisional = provisional_new();
    g_autoptr(Period) idle = mock_close_period(server, ORIGIN_NS + (second + 1) * S);
    struct tally *total = NULL;

    polled->start_ns = ORIGIN_NS + second * S;
    polled->end_ns = polled->start_ns + S;
    PERIOD_FOREACH (clients, idle, ENTRY_CLIENTS) {
        struct period_entry *entry = period_entry(polled, &clients->subject);

        entry_add_metric(entry, METRIC_WRITE_CALLS, writes);
        entry_add_metric(entry, METRIC_PAGE_WRITES, pages);
        total = &entry->tally;
    }
    check(total, "no clients");
    total->counts[COUNT_TRANSACTIONS] = transactions;
    total->row_ns[ROW_CPU] = 10 * MS;
    total->row_ns[ROW_WAL_SYNC] = S - 10 * MS;
    provisional->has_model = window_estimator_has_model(estimator);
    window_estimator_complete(estimator, polled, provisional);
    assert_int_equal(total->counts[COUNT_TRANSACTIONS], transactions);
    assert_near((double)tally_total_ns(total), S, 1e-6);
    return total->counts[COUNT_FLUSHES];
}

static uint64_t complete(struct window_estimator *estimator, struct mock_server *server, int second,
                         uint64_t transactions)
{
    return complete_with_writes(estimator, server, second, transactions, 0, 0);
}

static void flushes_follow_the_writes_unless_those_may_be_of_data(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct window_estimator *estimator = window_estimator_new(ORIGIN_NS);

    for (int i = 0; i < 3; i++)
        mock_call(&server->backend, "pwrite64", WAL_FD, "IO:WALWrite", US);
    add_window(estimator, server, ORIGIN_NS + 500 * MS, 0);
    assert_int_equal(complete_with_writes(estimator, server, 0, 200, 150, 0), 150);
    assert_int_equal(complete_with_writes(estimator, server, 1, 200, 300, 0), 200);
    assert_int_equal(complete_with_writes(estimator, server, 2, 2000, 1900, 400), 1500);
    assert_int_equal(complete_with_writes(estimator, server, 3, 200, 10, 0), 200);
    for (int i = 0; i < 63; i++)
        mock_call(&server->backend, "pwrite64", WAL_FD, "IO:WALWrite", US);
    add_window(estimator, server, ORIGIN_NS + 4500 * MS, 60);
    assert_near(complete_with_writes(estimator, server, 4, 200, 2150, 0), 200, 0.01);
    window_estimator_free(estimator);
}

static void counts_follow_the_exact_transactions(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct window_estimator *estimator = window_estimator_new(ORIGIN_NS);

    assert_int_equal(complete(estimator, server, 0, 170), 0);
    add_window(estimator, server, ORIGIN_NS + 1500 * MS, 0);
    assert_int_equal(complete(estimator, server, 1, 200), 170 + 200);
    assert_int_equal(complete(estimator, server, 2, 95), 95); /* from the last window */
    assert_int_equal(complete(estimator, server, 3, 0), 0);   /* a stall */
    assert_int_equal(complete(estimator, server, 40, 50), 0); /* that window is stale */
    window_estimator_free(estimator);
}

static void a_late_window_stands_for_the_time_before_it(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct window_estimator *estimator = window_estimator_new(ORIGIN_NS);

    assert_int_equal(complete(estimator, server, 0, 75), 0);
    add_window(estimator, server, ORIGIN_NS + 1050 * MS, 0);
    assert_int_equal(complete(estimator, server, 1, 3), 75 + 3);
    assert_int_equal(complete(estimator, server, 2, 3), 0);
    window_estimator_free(estimator);

    estimator = window_estimator_new(ORIGIN_NS + 3 * S);
    assert_int_equal(complete(estimator, server, 3, 5000), 0);
    assert_int_equal(complete(estimator, server, 4, 0), 0);
    add_window(estimator, server, ORIGIN_NS + 5050 * MS, 0);
    assert_int_equal(complete(estimator, server, 5, 3), 3 * 1050 / 50);
    window_estimator_free(estimator);
}

static void rare_transactions_are_scaled_by_time(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct window_estimator *estimator = window_estimator_new(ORIGIN_NS);

    add_window(estimator, server, ORIGIN_NS + 500 * MS, 0);
    assert_int_equal(complete(estimator, server, 0, 5), 3 * 500 / 50);
    assert_int_equal(complete(estimator, server, 1, 5), 0);
    window_estimator_free(estimator);
}

static void only_a_fast_load_with_windows_is_polled_seldom(void **state G_GNUC_UNUSED)
{
    static const struct {
        unsigned run_s, active, switches, statement_ms;
        bool has_windows;
        uint64_t pause_ms;
    } cases[] = {
        {60, 1, 1000, 0, true, 200}, {1, 1, 1000, 0, true, 80}, {60, 1, 1000, 50, true, 80},
        {60, 1, 1000, 0, false, 30}, {60, 1, 40, 0, true, 10},  {60, 32, 40, 0, true, 30},
        {60, 128, 40, 0, true, 80},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        uint64_t now_ns = ORIGIN_NS + cases[i].run_s * S, pause_ns;
        struct cadence cadence = cadence_new(ORIGIN_NS, 2);
        struct poll_event poll = {
            .event = {.exit.time_ns = now_ns, .state.flags = STATE_IN_TRANSACTION},
            .activity_start_ns = now_ns - cases[i].statement_ms * MS,
            .has_moved = true,
            .weight_ns = 100 * MS};

        cadence_note(&cadence, &poll, (struct headway){.switches = cases[i].switches},
                     cases[i].active);
        pause_ns =
            cadence_mean_pause_ns(&cadence, now_ns, cases[i].active == 1, cases[i].has_windows);
        check(pause_ns == cases[i].pause_ms * MS, "case %zu: %g ms", i, (double)pause_ns / MS);
        cadence.cpus = 16;
        assert_int_equal(
            cadence_mean_pause_ns(&cadence, now_ns, cases[i].active == 1, cases[i].has_windows),
            MIN(pause_ns, 80 * MS));
    }
}

static uint64_t pause_for_chain(uint32_t per_second, uint64_t run_ns, bool has_windows)
{
    struct cadence cadence = cadence_new(ORIGIN_NS, 2);
    struct poll_event poll = {
        .event = {.exit.time_ns = ORIGIN_NS + S, .state.flags = STATE_IN_TRANSACTION},
        .has_moved = true,
        .weight_ns = S};

    cadence_note(&cadence, &poll, (struct headway){1, per_second, run_ns}, 8);
    return cadence_mean_pause_ns(&cadence, ORIGIN_NS + S, false, has_windows);
}

static void polls_quicken_only_where_that_times_the_transactions(void **state G_GNUC_UNUSED)
{
    assert_int_equal(pause_for_chain(190, 50 * MS, true), 10 * MS);
    assert_int_equal(pause_for_chain(190, 50 * MS, false), 30 * MS);
    assert_int_equal(pause_for_chain(190, 1900 * MS, true), 30 * MS);
    assert_int_equal(pause_for_chain(30, 50 * MS, true), 30 * MS);
    assert_int_equal(pause_for_chain(900, 50 * MS, true), 30 * MS);
}

/* 40 intervals, whose medians are 1 ms and 2 ms in turn, each repeated for as many intervals. */
static double error_of_medians(int repeats, int64_t windows)
{
    struct recording *recording = recording_new();
    double error;

    recording->facts.polled_ns = recording->facts.duration_ns = 40 * S;
    recording->facts.windows = windows;
    for (int i = 0; i < 40; i++)
        histogram_add(&recording_add_scope(recording, i + 1, "interval")->tally.latency,
                      MS << (i / repeats % 2), 100);
    error = latency_error(recording);
    recording_free(recording);
    return error;
}

static void the_medians_error_counts_a_reused_window_once(void **state G_GNUC_UNUSED)
{
    assert_near(error_of_medians(1, 60), 2.02 * 0.351 / sqrt(40), 0.02);
    assert_near(error_of_medians(4, 10), 2.26 * 0.351 / sqrt(10), 0.02);
    assert_true(error_of_medians(40, 10) < 1e-9);
    assert_true(isnan(error_of_medians(40, 1)));
}

/* A window traced one life, of a flush of 2 ms and a start-up. The polls found 100 of 8 ms. */
static double flush_of_fleeting_backends(uint64_t traced_start_up_ns)
{
    g_autoptr(Period) period = period_new(true);
    g_autoptr(Period) fleeting = period_new(true);
    g_autoptr(Period) traced = period_new(true);
    struct identity *identity = identity_new("d", "u", "a");

    for (enum entry_type type = ENTRY_CLIENTS; type <= ENTRY_BACKEND; type += ENTRY_BACKEND) {
        struct tally *life = &period_rest(traced, type, identity)->tally;

        life->row_ns[ROW_WAL_SYNC] = life->blocked_ns[ROW_WAL_SYNC] = 2 * MS;
        life->row_ns[ROW_CONNECT] = traced_start_up_ns;
        period_rest(fleeting, type, identity)->tally.row_ns[ROW_CONNECT] = 800 * MS;
    }
    period_rest(traced, ENTRY_BACKEND, identity)->metrics[METRIC_ENDED] = 1;
    period_rest(period, ENTRY_BACKEND, identity)->metrics[METRIC_ENDED] = 100;
    window_rows_add_lives(period, fleeting, traced);
    identity_unref(identity);
    assert_near((double)tally_total_ns(clients_in(period)), 800 * MS, 1e-6);
    return (double)clients_in(period)->row_ns[ROW_WAL_SYNC];
}

static void a_slow_traced_start_up_does_not_shorten_the_flush(void **state G_GNUC_UNUSED)
{
    assert_near(flush_of_fleeting_backends(6 * MS), 200 * MS, 1e-6);
    assert_near(flush_of_fleeting_backends(7 * MS), 200 * MS, 1e-6);
    assert_near(flush_of_fleeting_backends(3 * MS), 320 * MS, 1e-6);
}

static void the_contention_of_fleeting_backends_is_as_polled(void **state G_GNUC_UNUSED)
{
    g_autoptr(Period) period = period_new(true);
    g_autoptr(Period) fleeting = period_new(true);
    g_autoptr(Period) traced = period_new(true);
    struct identity *identity = identity_new("d", "u", "a");

    for (enum entry_type type = ENTRY_CLIENTS; type <= ENTRY_BACKEND; type += ENTRY_BACKEND) {
        struct tally *life = &period_rest(traced, type, identity)->tally;
        struct tally *polled = &period_rest(period, type, identity)->tally;

        life->row_ns[ROW_WAL_SYNC] = life->blocked_ns[ROW_WAL_SYNC] = 2 * MS;
        life->row_ns[ROW_WAL_WAIT] = life->blocked_ns[ROW_WAL_WAIT] = 1 * MS;
        life->row_ns[ROW_CONNECT] = 7 * MS;
        polled->row_ns[ROW_WAL_WAIT] = polled->blocked_ns[ROW_WAL_WAIT] = 300 * MS;
        period_rest(fleeting, type, identity)->tally.row_ns[ROW_CONNECT] = 800 * MS;
    }
    period_rest(traced, ENTRY_BACKEND, identity)->metrics[METRIC_ENDED] = 1;
    period_rest(period, ENTRY_BACKEND, identity)->metrics[METRIC_ENDED] = 100;
    window_rows_add_lives(period, fleeting, traced);
    identity_unref(identity);
    assert_near((double)clients_in(period)->row_ns[ROW_WAL_WAIT], 300 * MS, 1e-6);
    assert_near((double)clients_in(period)->row_ns[ROW_WAL_SYNC], 200 * MS, 1e-6);
    assert_near((double)clients_in(period)->row_ns[ROW_CONNECT], 600 * MS, 1e-6);
}

static void a_sleep_that_the_window_cut_is_a_wake_of_its_own_kind(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    g_autoptr(Period) window = NULL;
    struct mock *backend = &server->backend;

    server->aggregates->is_window = true;
    mock_wait(backend, "Client:ClientRead", 3 * MS);
    mock_queries(backend, "insert a");
    for (int i = 0; i < 10; i++) {
        mock_enter(backend, "epoll_pwait", 3, "Client:ClientRead");
        mock_stall(backend, MS, 0);
        mock_leave(backend, 3 * MS);
    }
    window = mock_close_period(server, ORIGIN_NS + S);

    assert_int_equal(window->queueing.idle_ns, 10 * MS);
    assert_int_equal(window->queueing.idle_wakes.unseen, 1);
    assert_int_equal(window->queueing.active_wakes.unseen, 0);
    assert_near(wakes_unseen_queue_ns(&window->queueing.idle_wakes), MS, 0.1);
    assert_true(wakes_unseen_queue_ns(&(struct wakes){1, 300, MS}) < 1);
}

static void only_a_crowds_last_running_time_is_extrapolated(void **state G_GNUC_UNUSED)
{
    struct poll_event last = {.event = {.exit.queue_ns = 4 * S, .state.next_xact_id = 1010},
                              .run_ns = S};

    extrapolate_schedule(&last, 10, 1110, S);
    assert_int_equal(last.run_ns, S);
    last.crowd.weight_ns = MS;
    extrapolate_schedule(&last, 10, 1110, S);
    assert_near(last.run_ns, 1.1 * S, 1e-6);
    assert_near(last.event.exit.queue_ns, 4.4 * S, 1e-6);
    extrapolate_schedule(&last, 10, 9000, S);
    assert_near(last.run_ns + last.event.exit.queue_ns, 6.5 * S, 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hooks_are_attached_for_at_most_5_percent_at_any_moment),
        cmocka_unit_test(costly_windows_come_as_often_as_the_allowance_pays_for),
        cmocka_unit_test(scaling_a_histogram_keeps_its_count_and_its_shape),
        cmocka_unit_test(counts_follow_the_exact_transactions),
        cmocka_unit_test(flushes_follow_the_writes_unless_those_may_be_of_data),
        cmocka_unit_test(only_a_fast_load_with_windows_is_polled_seldom),
        cmocka_unit_test(the_medians_error_counts_a_reused_window_once),
        cmocka_unit_test(polls_quicken_only_where_that_times_the_transactions),
        cmocka_unit_test(a_late_window_stands_for_the_time_before_it),
        cmocka_unit_test(rare_transactions_are_scaled_by_time),
        cmocka_unit_test(a_slow_traced_start_up_does_not_shorten_the_flush),
        cmocka_unit_test(the_contention_of_fleeting_backends_is_as_polled),
        cmocka_unit_test(a_sleep_that_the_window_cut_is_a_wake_of_its_own_kind),
        cmocka_unit_test(only_a_crowds_last_running_time_is_extrapolated),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The division of polled time, on made-up polls whose errors are known. */
#include "profile/running_model.h"
#include "profile/sleep_model.h"
#include "test/unit/mock_backend.h"

#define S NS_PER_S

struct rows {
    uint64_t ns[ROW_COUNT];
};

static void add_sleep(void *rows, const struct sighting *sighting, uint64_t ns)
{
    ((struct rows *)rows)->ns[sighting->row] += ns;
}

static void see_asleep(struct sleep_model *model, enum row row, enum activity_class activity,
                       uint64_t weight_ns)
{
    sleep_model_add_sleep(
        model, &(struct sighting){.row = row, .weight_ns = weight_ns, .activity = activity});
}

/* A second in which it ran for 400 ms, three quarters of that in statements. */
static struct rows divide_second(struct sleep_model *model, uint64_t active_ns)
{
    struct rows rows = {0};

    sleep_model_add_counted(model, &(struct counted_time){active_ns, 400 * MS, 0, 600 * MS});
    sleep_model_divide(model, (struct sleep_division){600 * MS, 0.75, NAN, 0}, add_sleep, &rows);
    sleep_model_close_period(model);
    return rows;
}

static void the_servers_count_corrects_disturbed_polls(void **state G_GNUC_UNUSED)
{
    struct sleep_model model = {0};
    struct rows rows;

    see_asleep(&model, ROW_IDLE, ACTIVITY_IDLE, 300 * MS);
    see_asleep(&model, ROW_WAL_SYNC, ACTIVITY_COUNTED, 240 * MS);
    see_asleep(&model, ROW_DATA_READ, ACTIVITY_COUNTED, 60 * MS);
    rows = divide_second(&model, 800 * MS);
    assert_near(rows.ns[ROW_WAL_SYNC], 400 * MS, 1e-6);
    assert_near(rows.ns[ROW_DATA_READ], 100 * MS, 1e-6);
    assert_near(rows.ns[ROW_IDLE], 100 * MS, 1e-6);
    sleep_model_clear(&model);
}

static void the_count_is_only_a_floor_for_a_pipeline(void **state G_GNUC_UNUSED)
{
    struct sleep_model model = {0};

    see_asleep(&model, ROW_IDLE, ACTIVITY_IDLE, 200 * MS);
    see_asleep(&model, ROW_LOCK, ACTIVITY_UNSURE, 400 * MS);
    assert_near(divide_second(&model, 350 * MS).ns[ROW_LOCK], 400 * MS, 1e-6);
    assert_near(divide_second(&model, 800 * MS).ns[ROW_LOCK], 500 * MS, 1e-6);
    sleep_model_clear(&model);
}

static void the_counts_error_does_not_keep_an_old_wait_alive(void **state G_GNUC_UNUSED)
{
    struct sleep_model model = {0};
    struct rows rows;

    see_asleep(&model, ROW_DATA_READ, ACTIVITY_COUNTED, 30 * MS);
    for (int second = 0; second < 15; second++) {
        see_asleep(&model, ROW_IDLE, ACTIVITY_IDLE, 600 * MS);
        rows = divide_second(&model, 340 * MS);
    }
    assert_true(rows.ns[ROW_DATA_READ] < MS);
    assert_int_equal(rows.ns[ROW_DATA_READ] + rows.ns[ROW_IDLE], 600 * MS);
    sleep_model_clear(&model);
}

static void rounding_to_a_few_parts_loses_no_time_and_favours_no_row(void **state G_GNUC_UNUSED)
{
    const int rounds = 4000, kinds = 12;
    struct sleep_model model = {0};
    struct rows rows = {0};
    uint64_t all_ns = 0;

    g_random_set_seed(1);
    for (int row = 0; row < kinds; row++)
        see_asleep(&model, row, ACTIVITY_COUNTED, (row + 1) * MS);
    for (int round = 0; round < rounds; round++)
        sleep_model_divide(&model, (struct sleep_division){78 * MS, NAN, NAN, 5}, add_sleep, &rows);
    for (int row = 0; row < kinds; row++) {
        assert_near(rows.ns[row], (row + 1) * MS * rounds, 0.2);
        all_ns += rows.ns[row];
    }
    assert_int_equal(all_ns, 78 * MS * rounds);
    sleep_model_clear(&model);
}

static struct statement reader, writer;

static void add_running(void *rows, struct statement *statement, uint64_t ns, struct span span)
{
    ((struct rows *)rows)[statement == &writer].ns[span.row] += ns;
}

static void sample(struct running_model *model, struct statement *statement, enum row row,
                   int times)
{
    while (times-- > 0)
        running_model_add_sample(model, &(struct sighting){true, row, NULL, statement, 1, 0});
}

static void samples_give_the_calls_of_their_own_statement_alone(void **state G_GNUC_UNUSED)
{
    const struct running_division second = {.run_ns = S, .finds_calls = true};
    struct running_model model = {0};
    struct rows known[2] = {0}, unknown[2] = {0};

    state_mix_add(&model.polls, &(struct sighting){true, ROW_CPU, NULL, &reader, 600 * MS, 0});
    state_mix_add(&model.polls, &(struct sighting){true, ROW_CPU, NULL, &writer, 400 * MS, 0});
    sample(&model, &reader, ROW_CPU, 5);
    sample(&model, &writer, ROW_CPU, 3);
    sample(&model, &writer, ROW_WAL_WRITE, 1);
    running_model_divide(&model, second, add_running, known);
    assert_int_equal(known[0].ns[ROW_CPU], 600 * MS);
    assert_int_equal(known[1].ns[ROW_CPU], 300 * MS);
    assert_int_equal(known[1].ns[ROW_WAL_WRITE], 100 * MS);

    sample(&model, NULL, ROW_WAL_WRITE, 4);
    running_model_divide(&model, second, add_running, unknown);
    assert_int_equal(unknown[0].ns[ROW_CPU], 600 * MS);
    running_model_clear(&model);
}

#define CROWD 20
#define FIRST_PID 1000

/* It has run a transaction every 10 ms, and has never been on a CPU for long. */
static void poll_member(struct ledger *ledger, struct poll_event *poll, uint64_t time_ns,
                        const char *wait, uint64_t crowd_weight_ns)
{
    poll->weight_ns = time_ns - poll->event.exit.time_ns;
    poll->event.exit.time_ns = poll->activity_start_ns = time_ns;
    poll->event.state.next_xact_id = time_ns / (10 * MS);
    poll->event.nr = wait ? UNKNOWN_CALL : NO_CALL;
    poll->event.state.wait_event = g_quark_from_string(wait);
    poll->is_active = g_strcmp0(wait, CLIENT_READ) != 0;
    poll->crowd = (struct crowd_reading){time_ns, crowd_weight_ns};
    ledger_poll(ledger, poll);
}

/* Nine polls each find one backend waiting for WAL. The last finds all idle, but for one. */
static void a_poll_that_sweeps_a_crowd_weighs_as_much_as_any_other(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct poll_event polls[CROWD];
    g_autoptr(Period) period = NULL;
    uint64_t members = 0;

    for (int i = 0; i < CROWD; i++) {
        polls[i] = (struct poll_event){
            .event = {EVENT_POLL, .pid = FIRST_PID + i, .exit.time_ns = ORIGIN_NS},
            .has_moved = true,
            .active_ns = UNKNOWN_ACTIVE_NS};
        ledger_add(server->ledger, FIRST_PID + i,
                   &(struct process_facts){NULL, &(struct pg_identity){.application = "crowd"},
                                           true, mock_wait_name, .is_polled = true});
        poll_member(server->ledger, &polls[i], ORIGIN_NS, NULL, 0);
    }
    for (int i = 1; i < 10; i++)
        poll_member(server->ledger, &polls[i], ORIGIN_NS + i * 100 * MS, "LWLock:WALWrite",
                    100 * MS * CROWD);
    for (int i = 0; i < CROWD; i++)
        poll_member(server->ledger, &polls[i], ORIGIN_NS + S, i ? CLIENT_READ : NULL, 100 * MS);
    period = ledger_close_period(server->ledger, ORIGIN_NS, ORIGIN_NS + S);
    assert_int_equal(period->counts[PERIOD_STATE_SAMPLES], 10);
    PERIOD_FOREACH (backend, period, ENTRY_BACKEND) {
        if (backend->subject.pid < FIRST_PID)
            continue;
        members++;
        assert_int_equal(tally_total_ns(&backend->tally), S);
        assert_near(backend->tally.row_ns[ROW_WAL_WAIT], 0.9 * S, 0.01);
    }
    assert_int_equal(members, CROWD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_servers_count_corrects_disturbed_polls),
        cmocka_unit_test(the_count_is_only_a_floor_for_a_pipeline),
        cmocka_unit_test(the_counts_error_does_not_keep_an_old_wait_alive),
        cmocka_unit_test(rounding_to_a_few_parts_loses_no_time_and_favours_no_row),
        cmocka_unit_test(samples_give_the_calls_of_their_own_statement_alone),
        cmocka_unit_test(a_poll_that_sweeps_a_crowd_weighs_as_much_as_any_other),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

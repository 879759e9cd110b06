/* Where the time and the counts of brief backends go, on made-up polls. */
#include "test/unit/mock_backend.h"

static const struct pg_identity load = {.application = "load"};
static const struct pg_identity monitor = {.application = "monitor"};

/* One that slept for 10 ms in a statement. */
static struct poll_event caught_asleep(const struct pg_identity *identity, const char *wait)
{
    return (struct poll_event){.event = {EVENT_BRIEF_POLL, .nr = UNKNOWN_CALL,
                                         .exit.time_ns = clock_now_ns(),
                                         .state = {.flags = STATE_IN_TRANSACTION | STATE_IN_QUERY,
                                                   .wait_event = g_quark_from_string(wait)}},
                               .activity = INSERT,
                               .is_active = true,
                               .weight_ns = 10 * MS,
                               .identity = identity};
}

static void add_selected(struct mock_server *server, const struct poll_event *poll)
{
    ledger_brief(
        server->ledger, poll,
        &(struct process_facts){NULL, poll->identity, true, mock_wait_name, .is_polled = true});
}

static void contention_is_not_left_to_the_windows(void **state G_GNUC_UNUSED)
{
    static const char *const waits[] = {"LWLock:WALWrite", "Lock:transactionid",
                                        "LWLock:BufferContent", "Timeout:PgSleep"};
    g_autoptr(MockServer) server = mock_server_new();
    const struct tally *polled, *fleeting;

    server->aggregates->provisional = provisional_new();
    for (size_t i = 0; i < G_N_ELEMENTS(waits); i++) {
        struct poll_event poll = caught_asleep(&load, waits[i]);

        poll.is_fleeting = true;
        add_selected(server, &poll);
    }
    polled = clients_in(server->aggregates->period);
    fleeting = clients_in(server->aggregates->provisional->fleeting);
    assert_int_equal(polled->row_ns[ROW_WAL_WAIT], 10 * MS);
    assert_int_equal(polled->row_ns[ROW_LOCK], 10 * MS);
    assert_int_equal(polled->row_ns[ROW_LWLOCK], 10 * MS);
    assert_int_equal(tally_total_ns(polled), 30 * MS);
    assert_int_equal(fleeting->row_ns[ROW_SLEEP], 10 * MS);
    assert_int_equal(tally_total_ns(fleeting), 10 * MS);
}

/* Three logins that may have been refused, among four connections with a transaction each. */
static const struct period *count_doubtful_logins(struct mock_server *server)
{
    struct poll_event poll = caught_asleep(&load, "Timeout:PgSleep");

    poll.may_be_refusal = true;
    for (int i = 0; i < 3; i++)
        add_selected(server, &poll);
    poll = (struct poll_event){.event = {EVENT_BRIEF_TOTALS, .exit.time_ns = clock_now_ns()},
                               .brief = {.connections = 4, .transactions = 4, .are_counted = true}};
    ledger_brief(server->ledger, &poll, NULL);
    return server->aggregates->period;
}

static void doubtful_logins_alone_get_their_connections_part(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    const struct period *period = count_doubtful_logins(server);

    assert_int_equal(period->counts[PERIOD_BRIEF_TRANSACTIONS], 3);
    assert_int_equal(period->counts[PERIOD_UNCOUNTED_PROCESSES], 1);
}

static void doubtful_logins_that_get_no_part_are_said_to_be_left_out(void **state G_GNUC_UNUSED)
{
    g_autoptr(MockServer) server = mock_server_new();
    struct poll_event other = caught_asleep(&monitor, "Timeout:PgSleep");
    const struct period *period;

    other.claim_ns = other.weight_ns;
    ledger_brief(server->ledger, &other, NULL);
    period = count_doubtful_logins(server);
    assert_int_equal(period->counts[PERIOD_BRIEF_TRANSACTIONS], 0);
    assert_int_equal(period->counts[PERIOD_UNCOUNTED_PROCESSES], 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(contention_is_not_left_to_the_windows),
        cmocka_unit_test(doubtful_logins_alone_get_their_connections_part),
        cmocka_unit_test(doubtful_logins_that_get_no_part_are_said_to_be_left_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

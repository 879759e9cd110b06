/* Polls time a transaction from the server's timestamps, and only as far as those allow. */
#include "profile/polled_latency.h"
#include "test/unit/mock_backend.h"

struct backend_polls {
    struct polled_latency latency;
    struct tally timed;
    unsigned polled_ms;
};

struct reading {
    unsigned at_ms, started, finished, xact_start_ms;
    unsigned idle_since_ms; /* zero if it is in a transaction */
    int active_ms;          /* negative if unknown */
};

static void take(struct backend_polls *polls, struct reading reading)
{
    struct poll_event poll = {
        .event = {.exit.time_ns = reading.at_ms * MS,
                  .state.flags = reading.idle_since_ms ? 0 : STATE_IN_TRANSACTION},
        .xact_start_ns = reading.xact_start_ms * MS,
        .idle_since_ns = reading.idle_since_ms * MS,
        .activity = "select 1",
        .active_ns = reading.active_ms < 0 ? UNKNOWN_ACTIVE_NS : reading.active_ms * MS,
        .is_active = !reading.idle_since_ms};

    polled_latency_advance(
        &polls->latency, &poll,
        (struct turnover){polls->polled_ms * MS, reading.started, reading.finished}, &polls->timed);
    polls->polled_ms = reading.at_ms;
}

static void expect(struct backend_polls *polls, uint64_t timed, uint64_t all, double longest_ms)
{
    assert_int_equal(polls->timed.counts[COUNT_TRANSACTIONS], timed);
    assert_int_equal(polls->timed.latency.count, all);
    assert_int_equal(polls->timed.latency.max, (uint64_t)(longest_ms * MS));
    tally_clear(&polls->timed);
    polls->timed = (struct tally){0};
}

static void one_that_is_followed_by_a_pause_is_timed_exactly(void **state G_GNUC_UNUSED)
{
    struct backend_polls polls = {.polled_ms = 100};

    take(&polls, (struct reading){500, 1, 1, 200, 207, -1});
    expect(&polls, 1, 1, 7);
    take(&polls, (struct reading){510, 1, 0, 505, 0, -1});
    take(&polls, (struct reading){900, 0, 1, 505, 805, -1});
    expect(&polls, 1, 1, 300);
}

static void active_time_places_an_end_before_the_next_start(void **state G_GNUC_UNUSED)
{
    struct backend_polls polls = {.polled_ms = 100};

    take(&polls, (struct reading){130, 1, 0, 110, 0, 20});
    take(&polls, (struct reading){160, 1, 1, 150, 0, 29});
    expect(&polls, 1, 1, 39.5);
    take(&polls, (struct reading){190, 1, 1, 185, 0, 7}); /* the client may have paused in it */
    expect(&polls, 0, 1, 12);
    take(&polls, (struct reading){220, 1, 1, 215, 0, -1});
    expect(&polls, 0, 0, 0);
}

static void those_between_two_polls_are_not_timed(void **state G_GNUC_UNUSED)
{
    struct backend_polls polls = {.polled_ms = 100};

    take(&polls, (struct reading){200, 10, 10, 190, 192, 47});
    expect(&polls, 1, 10, 5);
}

static void no_start_is_earlier_than_the_poll_before(void **state G_GNUC_UNUSED)
{
    struct backend_polls polls = {.polled_ms = 1000};

    take(&polls, (struct reading){1010, 1, 1, 5, 1004, 4});
    expect(&polls, 1, 1, 4);
}

static uint64_t median_if_timed(uint64_t timed_of_100, uint64_t known)
{
    g_autoptr(Period) period = period_new(true), timed = period_new(true);
    struct tally *clients = &period_rest(period, ENTRY_CLIENTS, NULL)->tally;
    struct tally *polled = &period_rest(timed, ENTRY_CLIENTS, NULL)->tally;

    clients->counts[COUNT_TRANSACTIONS] = 100;
    histogram_add(&clients->latency, 10, 100);
    polled->counts[COUNT_TRANSACTIONS] = timed_of_100;
    histogram_add(&polled->latency, 20, known);
    polled_latency_apply(period, timed);
    assert_int_equal(clients->latency.count, 100);
    return histogram_percentile(&clients->latency, 0.5);
}

static void the_windows_latencies_stand_unless_most_were_timed(void **state G_GNUC_UNUSED)
{
    assert_int_equal(median_if_timed(50, 100), 10);
    assert_int_equal(median_if_timed(80, 80), 10);
    assert_int_equal(median_if_timed(80, 95), 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_that_is_followed_by_a_pause_is_timed_exactly),
        cmocka_unit_test(active_time_places_an_end_before_the_next_start),
        cmocka_unit_test(those_between_two_polls_are_not_timed),
        cmocka_unit_test(no_start_is_earlier_than_the_poll_before),
        cmocka_unit_test(the_windows_latencies_stand_unless_most_were_timed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

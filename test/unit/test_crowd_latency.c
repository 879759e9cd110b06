/* Samples of a crowd's latency reach back only as far as they miss little, and join the windows'.
 */
#include "profile/crowd_latency.h"
#include "test/unit/mock_backend.h"

static struct period *period_of(uint64_t latency_ns, uint64_t transactions)
{
    struct period *period = period_new(true);
    struct identity *identity = identity_new("d", "u", "a");

    if (transactions)
        histogram_add(&period_rest(period, ENTRY_CLIENTS, identity)->tally.latency, latency_ns,
                      transactions);
    identity_unref(identity);
    return period;
}

/* A second in which so many backends end that many transactions in all. */
static struct period *second_of(unsigned backends, uint64_t transactions)
{
    struct period *period = period_new(true);
    struct identity *identity = identity_new("d", "u", "a");

    period->end_ns = NS_PER_S;
    period_rest(period, ENTRY_CLIENTS, identity)->tally.counts[COUNT_TRANSACTIONS] = transactions;
    for (unsigned id = 1; id <= backends; id++)
        period_entry(period, &(struct entry_subject){ENTRY_BACKEND, id, identity, .pid = 1})
            ->tally.counts[COUNT_TRANSACTIONS] = transactions / backends;
    identity_unref(identity);
    return period;
}

/* In a window of 20 ms, 1,000 transactions end, and `count` pauses of `ns` are over. */
static uint64_t reach_after(uint64_t count, uint64_t ns, struct period *second)
{
    g_autoptr(Period) window = second_of(0, 1000);
    g_autoptr(Period) sampled = period_new(true);
    struct crowd_latency latency = {0};

    window->end_ns = 20 * MS;
    histogram_add(&window->pauses, ns, count);
    crowd_latency_add_window(&latency, window);
    crowd_latency_complete(&latency, second, sampled, window);
    crowd_latency_clear(&latency);
    return latency.reach_ns;
}

static void samples_miss_at_most_12_percent(void **state G_GNUC_UNUSED)
{
    g_autoptr(Period) second = second_of(50, 5000);

    assert_near(reach_after(1000, 2 * MS, second), 2.0 * MS / 0.88, 0.02);
    assert_near(reach_after(240, 30 * US, second), 60 * US, 0.02);
    assert_int_equal(reach_after(100, 30 * US, second), 5 * MS);
}

static void few_slow_or_brief_backends_are_not_sampled(void **state G_GNUC_UNUSED)
{
    g_autoptr(Period) few = second_of(8, 5000);
    g_autoptr(Period) slow = second_of(50, 200);
    g_autoptr(Period) brief = second_of(50, 5000);

    brief->counts[PERIOD_BRIEF_TRANSACTIONS] = 1000;
    assert_int_equal(reach_after(1000, 2 * MS, few), 0);
    assert_int_equal(reach_after(1000, 2 * MS, slow), 0);
    assert_int_equal(reach_after(1000, 2 * MS, brief), 0);
}

/* The windows traced 100 transactions of 4 ms, which stand for 10,000. */
static struct period *mixed_with(uint64_t sampled_ns, uint64_t count)
{
    g_autoptr(Period) traced = period_of(4 * MS, 100);
    g_autoptr(Period) sampled = period_of(sampled_ns, count);
    struct period *period = period_of(4 * MS, 10000);
    struct crowd_latency latency = {0};

    clients_in(period)->counts[COUNT_TRANSACTIONS] = 10000;
    clients_in(period)->row_ns[ROW_CPU] = 10000 * (4 * MS);
    crowd_latency_complete(&latency, period, sampled, traced);
    crowd_latency_clear(&latency);
    assert_int_equal(clients_in(period)->latency.count, 10000);
    return period;
}

static void a_sampled_transaction_counts_as_two_traced_ones(void **state G_GNUC_UNUSED)
{
    for (uint64_t count = 0; count <= 200; count += 50) {
        g_autoptr(Period) period = mixed_with(MS, count);
        uint64_t sampled =
            histogram_bucket_count(&clients_in(period)->latency, histogram_bucket_of(MS));

        assert_true(fabs((double)sampled - 20000.0 * count / (2.0 * count + 100)) <= 1);
    }
}

static void the_slowest_traced_transaction_is_kept(void **state G_GNUC_UNUSED)
{
    g_autoptr(Period) period = mixed_with(MS, UINT64_C(1) << 40);

    assert_int_equal(clients_in(period)->latency.max, 4 * MS);
}

static void a_sample_cannot_pass_for_a_stall(void **state G_GNUC_UNUSED)
{
    g_autoptr(Period) period = mixed_with(900 * MS, 100);

    assert_near(clients_in(period)->latency.max, 20 * MS, 0.02);
}

static void clients_that_pause_less_than_the_rest_keep_their_windows(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *name;
        uint64_t samples, median_ns;
    } clients[] = {{"patient", 500, MS}, {"hurried", 100, 4 * MS}};
    g_autoptr(Period) period = period_new(true);
    g_autoptr(Period) sampled = period_new(true);
    g_autoptr(Period) traced = period_new(true);
    struct tally *results[G_N_ELEMENTS(clients)];
    struct crowd_latency latency = {0};

    for (size_t i = 0; i < G_N_ELEMENTS(clients); i++) {
        struct identity *identity = identity_new("d", "u", clients[i].name);

        histogram_add(&period_rest(traced, ENTRY_CLIENTS, identity)->tally.latency, 4 * MS, 100);
        histogram_add(&period_rest(sampled, ENTRY_CLIENTS, identity)->tally.latency, MS,
                      clients[i].samples);
        results[i] = &period_rest(period, ENTRY_CLIENTS, identity)->tally;
        histogram_add(&results[i]->latency, 4 * MS, 10000);
        identity_unref(identity);
    }
    crowd_latency_complete(&latency, period, sampled, traced);
    for (size_t i = 0; i < G_N_ELEMENTS(clients); i++)
        assert_near(histogram_percentile(&results[i]->latency, 0.5), clients[i].median_ns, 0.02);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_miss_at_most_12_percent),
        cmocka_unit_test(few_slow_or_brief_backends_are_not_sampled),
        cmocka_unit_test(a_sampled_transaction_counts_as_two_traced_ones),
        cmocka_unit_test(the_slowest_traced_transaction_is_kept),
        cmocka_unit_test(a_sample_cannot_pass_for_a_stall),
        cmocka_unit_test(clients_that_pause_less_than_the_rest_keep_their_windows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

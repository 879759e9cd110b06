#include "profile/brief_backends.h"

#include <math.h>

#include "base/clock.h"
#include "profile/sighting.h"

/* A sighting's weight halves in this time, and it is forgotten once it is this light. */
#define HALF_LIFE_NS (2 * NS_PER_S)
#define LEAST_WEIGHT_NS (100 * NS_PER_US)
#define MAX_IDENTITIES 500

struct client {
    struct identity *identity;
    double weight_ns;
    uint64_t doubtful_logins; /* in this interval: those that the server may have refused */
};

/* The time of those that had no identity yet. */
struct start_up {
    uint64_t running_ns;
    uint64_t handshake_ns; /* asleep until their clients answer */
};

struct brief_backends {
    struct aggregates *aggregates;
    GHashTable *clients;          /* struct client, by the identity's id */
    double others_ns;             /* the weight of helpers, and of backends that are not selected */
    struct start_up start_ups[2]; /* by whether they were fleeting */
    double run_ns, queue_ns;      /* of those that were caught, from their birth */
    double ready_ns;              /* the weight of the polls that found one ready to run */
    double woken_ns;              /* of those, the ones that had not yet left their wait */
    uint64_t divided_at_ns;
};

static void free_client(void *client)
{
    identity_unref(((struct client *)client)->identity);
    g_free(client);
}

struct brief_backends *brief_backends_new(struct aggregates *aggregates)
{
    struct brief_backends *brief = g_new(struct brief_backends, 1);

    *brief =
        (struct brief_backends){aggregates, g_hash_table_new_full(NULL, NULL, NULL, free_client),
                                .divided_at_ns = clock_now_ns()};
    return brief;
}

void brief_backends_free(struct brief_backends *brief)
{
    g_hash_table_destroy(brief->clients);
    g_free(brief);
}

static struct client *find_client(const struct brief_backends *brief,
                                  const struct pg_identity *names, bool adds)
{
    struct identity *identity = identity_new(names->database, names->user, names->application);
    struct client *client = g_hash_table_lookup(brief->clients, GSIZE_TO_POINTER(identity->id));

    if (!client && adds && g_hash_table_size(brief->clients) < MAX_IDENTITIES) {
        client = g_new0(struct client, 1);
        client->identity = g_rc_box_acquire(identity);
        g_hash_table_insert(brief->clients, GSIZE_TO_POINTER(identity->id), client);
    }
    identity_unref(identity);
    return client;
}

bool brief_backends_include(const struct brief_backends *brief, const struct pg_identity *identity)
{
    return find_client(brief, identity, false) != NULL;
}

/* `queued` is the share of the time that was ready to run, and had no CPU. */
static void charge(struct tally *tally, const struct sighting *sighting, double queued)
{
    uint64_t queue_ns = (uint64_t)((double)sighting->weight_ns * queued);

    if (!sighting->is_running) {
        sighting_add_sleep(sighting, tally, sighting->weight_ns);
        return;
    }
    tally->row_ns[ROW_CPU_QUEUE] += queue_ns;
    tally->row_ns[sighting->row == ROW_CONNECT ? ROW_CONNECT : ROW_CPU] +=
        sighting->weight_ns - queue_ns;
}

/* Their counters give the queue's share of all. A process queues above all just after it wakes. */
static double queued_share(const struct brief_backends *brief, bool is_woken)
{
    double queued_ns = brief->ready_ns * brief->queue_ns / MAX(brief->queue_ns + brief->run_ns, 1);

    if (is_woken)
        return MIN(queued_ns / MAX(brief->woken_ns, 1), 1);
    return MAX(queued_ns - brief->woken_ns, 0) / MAX(brief->ready_ns - brief->woken_ns, 1);
}

/* They are all listed as the one backend that stands for the rest. */
static void charge_client(struct brief_backends *brief, struct identity *identity,
                          const struct sighting *sighting, double queued, bool is_fleeting,
                          uint64_t end_ns)
{
    struct aggregates *aggregates = brief->aggregates;
    /* Tracing shifts backends against each other, so windows misjudge their contention. */
    bool is_for_windows =
        is_fleeting && (sighting->is_running || !row_is_contention(sighting->row));
    struct period *period = is_for_windows && aggregates->provisional
                                ? aggregates->provisional->fleeting
                                : aggregates->period;
    struct statement *statement = sighting->statement ?: aggregates->unknown_statement;
    uint64_t start_ns = end_ns - MIN(sighting->weight_ns, 20 * NS_PER_MS);

    for (enum entry_type type = ENTRY_CLIENTS; type <= ENTRY_BACKEND; type += ENTRY_BACKEND) {
        struct period_entry *entry = period_rest(aggregates->period, type, identity);

        charge(&period_rest(period, type, identity)->tally, sighting, queued);
        entry_add_metric(entry, METRIC_START_NS, start_ns);
        entry_add_metric(entry, METRIC_END_NS, end_ns);
    }
    if (sighting->row != ROW_IDLE && sighting->row != ROW_CONNECT) {
        struct entry_subject subject = {ENTRY_STATEMENT, statement->id, identity,
                                        .statement = statement};

        charge(&period_entry(period, &subject)->tally, sighting, queued);
    }
    aggregates->backends_seen = MAX(aggregates->backends_seen, 1);
    aggregates_cover(aggregates, start_ns, end_ns);
}

void brief_backends_add_poll(struct brief_backends *brief, const struct poll_event *poll,
                             const struct process_facts *facts)
{
    struct client *client =
        facts && !facts->helper_type ? find_client(brief, poll->identity, true) : NULL;
    uint32_t wait_event = poll->event.state.wait_event;
    bool is_ready = poll->event.nr == NO_CALL, is_woken = is_ready && wait_event;
    struct sighting sighting;
    double queued;

    brief->ready_ns += is_ready ? (double)poll->weight_ns : 0;
    brief->woken_ns += is_woken ? (double)poll->weight_ns : 0;
    brief->run_ns += (double)poll->run_ns;
    brief->queue_ns += (double)poll->event.exit.queue_ns;
    queued = queued_share(brief, is_woken);
    if (!poll->identity && !is_ready && WAIT_CLASS(wait_event) == WAIT_CLASS_CLIENT)
        brief->start_ups[poll->is_fleeting].handshake_ns += poll->weight_ns;
    else if (!poll->identity)
        brief->start_ups[poll->is_fleeting].running_ns += poll->weight_ns;
    else if (client)
        client->weight_ns += (double)poll->claim_ns;
    else
        brief->others_ns += (double)poll->claim_ns;
    if (client)
        client->doubtful_logins += poll->may_be_refusal;
    if (!facts || !sighting_of(brief->aggregates, facts, NULL, poll, &sighting))
        return;
    if (facts->helper_type) {
        charge(
            &period_helper(brief->aggregates->period, g_intern_string(facts->helper_type))->tally,
            &sighting, queued);
    } else if (client) {
        /* Its time before the first query and after the last is part of connecting. */
        if (!(poll->event.state.flags & (STATE_IN_TRANSACTION | STATE_IN_QUERY)) ||
            (!sighting.statement && poll->activity))
            sighting.row = ROW_CONNECT;
        charge_client(brief, client->identity, &sighting, queued, poll->is_fleeting,
                      poll->event.exit.time_ns);
        brief->aggregates->period->counts[PERIOD_STATE_SAMPLES]++;
    }
}

static uint64_t part_of(uint64_t whole, double share)
{
    return (uint64_t)llround((double)whole * share);
}

static void give_start_ups(struct brief_backends *brief, struct identity *identity, double share,
                           uint64_t now_ns)
{
    for (int is_fleeting = 0; is_fleeting <= 1; is_fleeting++) {
        const struct start_up *time = &brief->start_ups[is_fleeting];

        charge_client(
            brief, identity,
            &(struct sighting){true, ROW_CONNECT, .weight_ns = part_of(time->running_ns, share)},
            queued_share(brief, false), is_fleeting, now_ns);
        if (time->handshake_ns)
            charge_client(brief, identity,
                          &(struct sighting){false, ROW_CONNECT,
                                             g_intern_static_string(CLIENT_READ),
                                             .weight_ns = part_of(time->handshake_ns, share)},
                          0, is_fleeting, now_ns);
    }
}

static void give_share(struct brief_backends *brief, struct identity *identity,
                       const struct poll_event *poll, double share)
{
    const struct brief_totals *totals = &poll->brief;
    struct aggregates *aggregates = brief->aggregates;
    struct period *period = aggregates->period;
    uint64_t transactions = part_of(totals->transactions, share);
    uint64_t connections = part_of(totals->connections, share);
    uint64_t at_once = MAX(part_of(totals->most_at_once, share), 1);

    if (!connections && !transactions)
        return;
    give_start_ups(brief, identity, share, poll->event.exit.time_ns);
    for (enum entry_type type = ENTRY_CLIENTS; type <= ENTRY_BACKEND; type += ENTRY_BACKEND) {
        struct period_entry *entry = period_rest(period, type, identity);
        uint64_t *counts = entry->tally.counts;

        counts[COUNT_TRANSACTIONS] += transactions;
        counts[COUNT_WAL_BYTES] += part_of(totals->wal.bytes, share);
        counts[COUNT_WAL_RECORDS] += part_of(totals->wal.records, share);
        counts[COUNT_FULL_PAGE_IMAGES] += part_of(totals->wal.full_page_images, share);
        if (type == ENTRY_BACKEND)
            entry_add_metric(entry, METRIC_ENDED, connections);
        else
            entry_add_metric(entry, METRIC_MOST_SERVING,
                             aggregates_serve(aggregates, identity, 0) + at_once);
    }
    period->most_serving = MAX(period->most_serving, aggregates->serving + at_once);
    period->counts[PERIOD_BRIEF_TRANSACTIONS] += transactions;
    aggregates->transactions += transactions;
}

void brief_backends_add_totals(struct brief_backends *brief, const struct poll_event *poll)
{
    uint64_t connections = poll->brief.connections, unexplained = connections, passed_over = 0;
    double all_ns = brief->others_ns;
    double kept = exp2(-(double)(poll->event.exit.time_ns - brief->divided_at_ns) / HALF_LIFE_NS);
    struct client *client;
    GHashTableIter iter;

    for (g_hash_table_iter_init(&iter, brief->clients);
         g_hash_table_iter_next(&iter, NULL, (void **)&client);)
        all_ns += client->weight_ns;
    for (g_hash_table_iter_init(&iter, brief->clients);
         g_hash_table_iter_next(&iter, NULL, (void **)&client);) {
        uint64_t logins = MIN(client->doubtful_logins, unexplained);

        /* Doubtful logins get their part only where no better claim is known. */
        give_share(brief, client->identity, poll,
                   all_ns < LEAST_WEIGHT_NS ? (double)logins / (double)MAX(connections, 1)
                                            : client->weight_ns / all_ns);
        unexplained -= logins;
        passed_over += client->weight_ns > 0 ? 0 : logins;
        client->doubtful_logins = 0;
        if ((client->weight_ns *= kept) < LEAST_WEIGHT_NS)
            g_hash_table_iter_remove(&iter);
    }
    if (!poll->brief.are_counted)
        brief->aggregates->period->counts[PERIOD_UNCOUNTED_PROCESSES] += connections;
    else if (poll->brief.transactions)
        brief->aggregates->period->counts[PERIOD_UNCOUNTED_PROCESSES] +=
            all_ns < LEAST_WEIGHT_NS ? unexplained : passed_over;
    brief->others_ns *= kept;
    brief->run_ns *= kept;
    brief->queue_ns *= kept;
    brief->ready_ns *= kept;
    brief->woken_ns *= kept;
    brief->start_ups[0] = brief->start_ups[1] = (struct start_up){0};
    brief->divided_at_ns = poll->event.exit.time_ns;
}

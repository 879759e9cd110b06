#include "profile/polled_transaction.h"

#include "base/clock.h"
#include "profile/period_fold.h"

/* A counter that leaps further than this, and than the time allows, has been misread. */
#define MOST_STARTS_AT_ONCE 100000
#define SHORTEST_TRANSACTION_NS 100

/* Two readings of one timestamp differ by the time between reading the two clocks. */
#define SAME_TIME_NS (50 * NS_PER_US)

static bool is_open(const struct poll_event *poll)
{
    return poll->event.state.flags & STATE_IN_TRANSACTION;
}

static void add_row(struct polled_transaction *self, enum row row, uint64_t ns)
{
    self->current.row_ns[row] += ns;
    self->last_row = row;
}

/* It ended between the two polls, and before any later statement started. */
static void finish(struct polled_transaction *self, struct account *account,
                   const struct poll_event *before, const struct poll_event *poll)
{
    struct transaction *slow = &self->current;
    uint64_t seen_ns = before->event.exit.time_ns, end_ns = seen_ns + poll->weight_ns / 2;
    struct period_entry *clients = account_group(account);

    /* A fork's time is known only to within a poll. */
    if (poll->event.process_flags & PROCESS_BORN)
        slow->start_ns = slow->start_ns ? MAX(slow->start_ns, account->backend->start_ns) : 0;
    if (slow->start_ns < account->backend->start_ns || end_ns < slow->start_ns + SLOW_NS)
        return;
    add_row(self, self->last_row, end_ns - seen_ns);
    slow->pid = account->pid;
    slow->identity_id = account->backend->identity->id;
    slow->latency_ns = end_ns - slow->start_ns;
    slow->kind = aggregates_kind(account->aggregates, &self->sequence);
    slow->aborted = before->event.state.flags & STATE_FAILED_BLOCK;
    period_add_slow(account->aggregates->period, clients, slow, account->steps);
}

static void add_statement(struct polled_transaction *self, struct account *account,
                          const struct poll_event *poll, struct statement *statement)
{
    struct sequence *sequence = &self->sequence;
    unsigned place = 0;

    if (!statement || poll->activity_start_ns < self->activity_start_ns + SAME_TIME_NS)
        return;
    self->activity_start_ns = poll->activity_start_ns;
    while (place < sequence->length && sequence->at[place] != statement)
        place++;
    if (place == sequence->length && place < MAX_KIND_STATEMENTS)
        sequence->at[sequence->length++] = statement;
    if (account->steps->len < MAX_STEPS)
        g_array_append_vals(
            account->steps,
            &(struct step){poll->activity_start_ns, .statement = statement, .row = ROW_NONE}, 1);
}

static void follow(struct polled_transaction *self, struct account *account,
                   const struct poll_event *poll, const struct sighting *state, bool is_new)
{
    uint64_t now_ns = poll->event.exit.time_ns, gap_ns = poll->weight_ns;

    add_statement(self, account, poll, state->statement);
    if (state->statement && poll->event.state.flags & STATE_IN_QUERY && poll->activity_start_ns &&
        now_ns > poll->activity_start_ns + SLOW_NS)
        entry_add_metric(aggregates_statement_entry(account->aggregates, account->backend->identity,
                                                    state->statement),
                         METRIC_LONGEST_NS, now_ns - poll->activity_start_ns);
    if (is_new || !poll->xact_start_ns)
        return;
    if (!self->current.start_ns) {
        self->current.start_ns = MIN(poll->xact_start_ns, now_ns);
        gap_ns = now_ns - self->current.start_ns;
    }
    add_row(self, state->is_running ? ROW_CPU : state->row, gap_ns);
}

void polled_transaction_advance(struct polled_transaction *self, struct account *account,
                                const struct poll_event *before, const struct poll_event *poll,
                                const struct sighting *state)
{
    uint32_t starts = poll->event.state.next_xact_id - before->event.state.next_xact_id;
    bool has_ended = is_open(before) && (starts || !is_open(poll));
    uint64_t finished;

    if (starts > MOST_STARTS_AT_ONCE + poll->weight_ns / SHORTEST_TRANSACTION_NS)
        starts = 0;
    /* The counter rises a moment before the block state is set, and the reads are not atomic. */
    self->unfinished += starts;
    finished = self->unfinished - MIN(self->unfinished, is_open(poll));
    self->unfinished -= finished;
    account_count(account, COUNT_TRANSACTIONS, finished);
    account->aggregates->transactions += finished;
    if (account->aggregates->provisional && (starts || finished))
        polled_latency_advance(&self->latency, poll,
                               (struct turnover){before->event.exit.time_ns, starts, finished},
                               &period_rest(account->aggregates->provisional->timed, ENTRY_CLIENTS,
                                            account->backend->identity)
                                    ->tally);
    if (has_ended) {
        finish(self, account, before, poll);
        *self =
            (struct polled_transaction){.unfinished = self->unfinished, .latency = self->latency};
        g_array_set_size(account->steps, 0);
    }
    account->in_transaction = is_open(poll);
    if (is_open(poll))
        follow(self, account, poll, state, starts || !is_open(before));
}

struct statement *polled_transaction_blamed(const struct polled_transaction *self,
                                            struct statement *latest)
{
    for (unsigned i = self->sequence.length; i-- > 0;)
        if (self->sequence.at[i]->verb != SQL_BEGIN && self->sequence.at[i]->verb != SQL_END)
            return self->sequence.at[i];
    return latest;
}

bool polls_share_execution(const struct poll_event *before, const struct poll_event *poll)
{
    return before->event.state.flags & poll->event.state.flags & STATE_IN_QUERY &&
           before->activity_start_ns && poll->activity_start_ns &&
           poll->activity_start_ns < before->activity_start_ns + SAME_TIME_NS;
}

#include "profile/transactions.h"

#include <string.h>

#include "base/counter.h"
#include "profile/transaction_steps.h"
#include "tracer/client_io.h"

void transactions_init(struct transactions *self, struct account *account,
                       const struct process_facts *facts)
{
    *self = (struct transactions){.account = account,
                                  .tracker = statement_tracker_new(account->aggregates)};
    work_tracker_init(&self->work, account, facts);
}

static void post_counts(struct tally *tally, const struct transaction *transaction, uint64_t times)
{
    tally->counts[COUNT_TRANSACTIONS] += times;
    tally->counts[COUNT_ABORTED] += transaction->aborted ? times : 0;
    tally->counts[COUNT_WRITING] += transaction->wal_bytes ? times : 0;
}

static void post_band(struct tally *tally, const struct transaction *transaction, uint64_t times)
{
    struct band *band = tally_band(tally, transaction->latency_ns);

    band->transactions += times;
    for (enum row row = 0; row < ROW_COUNT; row++)
        band->row_ns[row] += transaction->row_ns[row] * times;
}

static struct tally *tally_of_last_kind(const struct transactions *self)
{
    const struct account *account = self->account;

    return &aggregates_kind_entry(account->aggregates, account->backend->identity, self->last_kind)
                ->tally;
}

void transactions_post(struct transactions *self, uint64_t times)
{
    struct account *account = self->account;
    struct aggregates *aggregates = account->aggregates;
    struct identity *identity = account->backend->identity;
    struct transaction *transaction = &self->current;

    transaction->kind = self->last_kind =
        aggregates_kind(aggregates, self->is_cut ? &(struct sequence){0} : &self->sequence);
    transaction->identity_id = identity->id;
    aggregates->transactions += times;

    struct tally *kind = tally_of_last_kind(self);
    struct period_entry *clients = account_group(account);
    struct tally *tallies[] = {&clients->tally, &account->own->tally, kind};

    for (unsigned i = 0; i < self->sequence.length; i++)
        post_counts(&aggregates_statement_entry(aggregates, identity, self->sequence.at[i])->tally,
                    transaction, times);
    for (size_t i = 0; i < G_N_ELEMENTS(tallies); i++) {
        post_counts(tallies[i], transaction, times);
        if (aggregates->is_window && tallies[i] == &account->own->tally)
            continue;
        if (!self->began_unseen || self->knows_start)
            histogram_add(&tallies[i]->latency, transaction->latency_ns, times);
    }
    if (self->began_unseen)
        return;
    post_band(&clients->tally, transaction, times);
    post_band(kind, transaction, times);
    period_add_slow(aggregates->period, clients, transaction, account->steps);
    for (uint64_t i = 0; aggregates->finished && i < times; i++) {
        g_array_append_vals(aggregates->finished, transaction, 1);
        aggregates->period->counts[PERIOD_KEPT_TRANSACTIONS]++;
    }
}

/* Closes the budget of a transaction that has ended, now that its reply has gone. */
static void settle(struct transactions *self)
{
    if (!self->ended)
        return;
    tally_merge(tally_of_last_kind(self), &self->account->transaction);
    tally_reset(&self->account->transaction);
    self->ended = false;
}

static void end_pause(struct transactions *self, uint64_t time_ns)
{
    if (self->paused_ns)
        histogram_add(&self->account->aggregates->period->pauses, rise(self->paused_ns, time_ns),
                      1);
    self->paused_ns = 0;
}

void transactions_begin(struct transactions *self, uint64_t time_ns)
{
    struct account *account = self->account;

    settle(self);
    end_pause(self, time_ns);
    account->in_transaction = true;
    account->payer = account->blamed = account->answered = NULL;
    memset(account->latency_row_ns, 0, sizeof account->latency_row_ns);
    g_array_set_size(account->steps, 0);
    self->current = (struct transaction){.pid = account->pid, .start_ns = time_ns};
    self->sequence.length = 0;
    self->writer = NULL;
    self->writer_rank = self->commit_wait_ns = 0;
    self->began_unseen = self->after_loss;
    self->is_cut = self->knows_start = false;
}

static void post_client_transaction(struct transactions *self, uint64_t time_ns)
{
    struct account *account = self->account;
    struct transaction *transaction = &self->current;

    transaction->latency_ns = time_ns - transaction->start_ns;
    memcpy(transaction->row_ns, account->latency_row_ns, sizeof transaction->row_ns);
    transaction->samples = account->transaction.counts[COUNT_SAMPLES];
    ITEMS_FOREACH (call, &account->transaction, ITEM_CALL)
        transaction->calls += call->count;
    transaction->aborted = self->aborts > 0;
    self->aborts -= transaction->aborted;
    if (self->commit_wait_ns) {
        account_count(account, COUNT_WAITED_COMMITS, 1);
        account_count(
            account, COUNT_UNSEEN_COMMITS,
            !aggregates_credit_flush(account->aggregates, self->flush, self->commit_wait_ns));
    }
    transactions_post(self, 1);
    self->ended = true;
}

void transactions_end(struct transactions *self, uint64_t time_ns)
{
    /* The time of a protocol-only transaction goes to the budget of the client's next one. */
    if (self->prepared && !self->executions && self->position.at_boundary && !self->aborts)
        entry_add_metric(account_group(self->account), METRIC_PROTOCOL_TRANSACTIONS, 1);
    else
        post_client_transaction(self, time_ns);
    self->account->in_transaction = self->position.in_block = self->prepared = false;
    self->executions = 0;
    self->paused_ns = self->account->aggregates->is_window ? time_ns : 0;
}

void sequence_add(struct sequence *sequence, struct statement *statement)
{
    for (unsigned i = 0; i < sequence->length; i++)
        if (sequence->at[i] == statement)
            return;
    if (sequence->length < MAX_KIND_STATEMENTS)
        sequence->at[sequence->length++] = statement;
}

/*
 * Which of the transaction's statements took the lock that others want cannot be seen. But they
 * wait for it in a statement, and one that the holder has run too is the one.
 */
static struct statement *lock_taker(const struct transactions *self)
{
    struct statement *taker = self->writer;

    for (unsigned i = self->sequence.length; i-- > 0;) {
        struct statement *statement = self->sequence.at[i];

        if (!statement_is_control(statement) && (!taker || statement->lock_ns > taker->lock_ns))
            taker = statement;
    }
    return taker;
}

void transactions_take_up(struct transactions *self, const struct message_group *run,
                          uint64_t time_ns)
{
    struct account *account = self->account;
    struct statement *statement = run->statement;
    bool commits = !statement || statement->verb == SQL_END;

    account->payer = commits ? self->writer : NULL;
    if (statement && (run->executes || statement != account->running)) {
        account_start_statement(account, statement, time_ns);
        self->run_wal_bytes = 0;
    }
    if (statement)
        work_tracker_take_up(&self->work, run->executes);
    if (statement && run->executes) {
        account_count(account, COUNT_EXECUTIONS, 1);
        account_count(account, COUNT_WRITES, statement->verb == SQL_WRITE);
        sequence_add(&self->sequence, statement);
        self->executions++;
        self->has_unanswered_execution = true;
    }
    /* One that began before watching did may have executed something unseen. */
    self->prepared |= statement && !run->executes && !self->began_unseen;
    account->blamed = commits ? lock_taker(self) : statement;
    block_position_advance(&self->position, run);
}

void transactions_join(struct transactions *self, const struct backend_state *state,
                       uint64_t time_ns)
{
    bool open = state->flags & STATE_IN_TRANSACTION;
    const GArray *runs = statement_tracker_advance(self->tracker, state, open);

    self->seen = *state;
    self->has_work = true;
    work_tracker_advance(&self->work, state, false);
    self->filter.expected = !open; /* a message may have been consumed already */
    if (!open)
        return;
    transactions_begin(self, time_ns);
    self->began_unseen = true;
    self->aborts = (state->flags & STATE_FAILED_BLOCK) != 0;
    if (runs->len)
        transactions_take_up(self, &g_array_index(runs, struct message_group, 0), time_ns);
}

void transactions_join_window(struct transactions *self, uint64_t xact_start_ns)
{
    if (!self->account->in_transaction)
        return;
    self->is_cut = true;
    if (self->executions) { /* a window counts those that start in it */
        account_retract(self->account, COUNT_EXECUTIONS);
        if (self->account->running->verb == SQL_WRITE)
            account_retract(self->account, COUNT_WRITES);
    }
    self->knows_start = xact_start_ns != 0;
    if (self->knows_start)
        self->current.start_ns = MIN(xact_start_ns, self->current.start_ns);
}

void transactions_turn_to_client(struct transactions *self, bool waits)
{
    struct account *account = self->account;

    if (self->seen.flags & STATE_IN_QUERY) /* COPY FROM STDIN */
        return;
    /* The messages of one long statement come in several TLS records. */
    if (self->is_tls && self->has_unanswered_execution && self->seen.flags & STATE_IN_TRANSACTION)
        return;
    settle(self);
    if (account->running)
        account->answered = account->running;
    account->running = account->payer = NULL;
    account->blamed = lock_taker(self);
    self->filter.expected = 0;
    self->has_unanswered_execution = false;
    if (!account->in_transaction) {
        self->prepared = false;
        self->executions = 0;
    }
    /* Only a transaction block stays open after ReadyForQuery, whether or not BEGIN was seen. */
    if (account->in_transaction && self->position.at_boundary)
        self->position = (struct block_position){.in_block = true};
    /* A signal that came just before the wait is handled after it. */
    if (waits && !account->in_transaction && self->filter.signal_age > 1)
        self->filter.interrupts = 0;
    /* Where the socket is unknown, so is the arrival of more work. */
    if (waits && self->seen.client_fd >= 0)
        self->has_work = false;
}

void transactions_set_activity(struct transactions *self, const struct event *event)
{
    self->filter.statement_started = self->filter.reports_statements = true;
    statement_tracker_set_activity(self->tracker, event);
}

void transactions_signal(struct transactions *self)
{
    self->filter.interrupts += INTERNAL_PER_SIGNAL;
    self->filter.signal_age = 0;
    if (!(self->seen.flags & (STATE_IN_QUERY | STATE_IN_TRANSACTION)))
        tuple_tracker_forget(&self->work.tuples);
}

void transactions_receive(struct transactions *self, const struct event *recv)
{
    end_pause(self, recv->exit.time_ns);
    account_count(self->account, COUNT_ROUND_TRIPS, self->answered);
    self->answered = false;
    self->has_work = true;
    statement_tracker_receive(self->tracker, recv);
    if (!statement_tracker_is_exact(self->tracker) && recv->payload_bytes == recv->result &&
        is_tls_header(event_payload(recv), recv->payload_bytes))
        self->is_tls = self->account->aggregates->saw_tls = true;
}

void transactions_send(struct transactions *self, const struct event *send)
{
    work_tracker_reply(&self->work, send);
    self->answered = true;
    /* TLS can hold input that we do not see, so only a wait shows there that none is left. */
    if (statement_tracker_is_exact(self->tracker) && !self->seen.unread_bytes &&
        !(self->seen.flags & (STATE_IN_QUERY | STATE_IN_TRANSACTION)))
        self->has_work = false;
}

void transactions_await_flush(struct transactions *self, uint64_t start_ns)
{
    if (!self->commit_wait_ns)
        self->commit_wait_ns = start_ns;
    self->flush = self->account->aggregates->flushes;
}

void transactions_write_page(struct transactions *self)
{
    self->commit_wait_ns = 0;
}

void transactions_lose(struct transactions *self)
{
    statement_tracker_lose(self->tracker);
    work_tracker_lose(&self->work);
    self->has_work = self->began_unseen = self->after_loss = true;
}

void transactions_mark(const struct transactions *self, GHashTable *in_use)
{
    g_hash_table_add(in_use, self->last_kind);
    g_hash_table_add(in_use, self->writer);
    for (unsigned i = 0; i < self->sequence.length; i++)
        g_hash_table_add(in_use, self->sequence.at[i]);
    statement_tracker_mark(self->tracker, in_use);
    work_tracker_mark(&self->work, in_use);
}

void transactions_clear(struct transactions *self)
{
    /* What follows the last transaction is part of its budget, unless another has begun. */
    self->ended = self->last_kind && !self->account->in_transaction;
    settle(self);
    statement_tracker_free(self->tracker);
    work_tracker_clear(&self->work);
}

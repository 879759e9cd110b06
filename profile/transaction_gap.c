/* Shares the time between two system calls among the transactions and statements that ran in it. */
#include <string.h>

#include "attach/layout.h"
#include "base/share.h"
#include "profile/transaction_steps.h"

/* A counter that leaps further than this, and than the time allows, has been misread. */
#define MOST_STARTS_AT_ONCE 100000
#define SHORTEST_TRANSACTION_NS 100

/*
 * ParseComplete and ReadyForQuery, and the same in a TLS 1.3 record. The reply to any statement but
 * the empty one is longer, in every version of TLS.
 */
#define PREPARE_REPLY_BYTES 11
#define TLS_PREPARE_REPLY_BYTES 33

static bool is_real(const struct statement *statement)
{
    return statement && strcmp(statement->text, "<empty>") != 0;
}

/*
 * Under TLS a Parse looks like an execution, until the reply shows that it was none: by its size,
 * or by following a Describe.
 */
static void check_reply(struct transactions *self, const struct backend_state *state,
                        size_t reply_bytes)
{
    struct account *account = self->account;
    const struct statement *statement = account->running;

    /* A wide row's description fills the buffer, and an Execute may yet follow it. */
    if (!reply_bytes || (state->is_describing && reply_bytes >= PG_SEND_BUFFER_BYTES))
        return;
    if (self->is_tls && (reply_bytes == TLS_PREPARE_REPLY_BYTES || state->is_describing) &&
        self->has_unanswered_execution && is_real(statement)) {
        account_retract(account, COUNT_EXECUTIONS);
        if (statement->verb == SQL_WRITE)
            account_retract(account, COUNT_WRITES);
        self->prepared = self->executions == 1 && !self->began_unseen;
        self->executions -= self->executions > 0;
        self->position.at_boundary |= self->prepared;
    }
    self->has_unanswered_execution = false;
}

/* A window reads no message. It counts these as transactions, as the polls must, and says so. */
static void note_preparation(struct transactions *self, const struct backend_state *state,
                             size_t reply_bytes)
{
    bool describes = state->is_describing && reply_bytes && reply_bytes < PG_SEND_BUFFER_BYTES;

    if ((describes || reply_bytes == PREPARE_REPLY_BYTES) && is_real(self->account->running) &&
        !(state->flags & (STATE_IN_QUERY | STATE_IN_TRANSACTION)))
        self->account->aggregates->period->counts[PERIOD_TRACED_PREPARATIONS]++;
}

static void post_wal(struct transactions *self, const struct wal_usage *wal)
{
    struct statement *statement = self->account->running;
    uint64_t rank;

    account_count(self->account, COUNT_WAL_BYTES, wal->bytes);
    account_count(self->account, COUNT_WAL_RECORDS, wal->records);
    account_count(self->account, COUNT_FULL_PAGE_IMAGES, wal->full_page_images);
    self->current.wal_bytes += wal->bytes;
    self->run_wal_bytes += wal->bytes;
    if (!statement || statement->verb == SQL_END || !wal->bytes)
        return;
    /* A read can write WAL too, as it prunes a page, but it does not make the commit wait. */
    rank = self->run_wal_bytes | (statement->verb == SQL_WRITE ? (uint64_t)1 << 62 : 0);
    if (rank > self->writer_rank) {
        self->writer_rank = rank;
        self->writer = statement;
    }
}

/* The time between two calls, as it is shared out. */
struct sharing {
    struct span rest;
    struct wal_usage wal;
    uint64_t pieces, wal_pieces; /* yet to be given */
    enum {
        WAL_TO_ALL,
        WAL_TO_NON_CONTROL,
        WAL_TO_WRITES
    } wal_rule;
    uint32_t starts, ends; /* of transactions, yet to be placed */
};

static int wal_claim(const struct statement *statement)
{
    if (!statement || statement_is_control(statement))
        return WAL_TO_ALL;
    return statement->verb == SQL_WRITE ? WAL_TO_WRITES : WAL_TO_NON_CONTROL;
}

static void plan_piece(struct sharing *sharing, const struct statement *statement)
{
    int claim = wal_claim(statement);

    sharing->pieces++;
    if (claim > (int)sharing->wal_rule) {
        sharing->wal_rule = claim;
        sharing->wal_pieces = 0;
    }
    sharing->wal_pieces += claim == (int)sharing->wal_rule;
}

/* Charges the next `pieces` to whatever is running. */
static void give(struct transactions *self, struct sharing *sharing, uint64_t pieces)
{
    struct span *rest = &sharing->rest, span = *rest;
    uint64_t own_ns = rest->end_ns - rest->start_ns - rest->queue_ns - rest->tracer_ns;
    uint64_t wal_rest[] = {sharing->wal.records, sharing->wal.full_page_images, sharing->wal.bytes};
    struct wal_usage wal;

    span.queue_ns = take_share(&rest->queue_ns, pieces, sharing->pieces);
    span.tracer_ns = take_share(&rest->tracer_ns, pieces, sharing->pieces);
    span.end_ns = rest->start_ns +=
        span.queue_ns + span.tracer_ns + take_share(&own_ns, pieces, sharing->pieces);
    sharing->pieces -= pieces;
    account_charge(self->account, &span);
    work_tracker_run(&self->work, span.end_ns - span.start_ns);
    if (!sharing->wal.bytes ||
        (sharing->pieces && wal_claim(self->account->running) != (int)sharing->wal_rule))
        return;
    if (!sharing->pieces)
        sharing->wal_pieces = pieces;
    wal.records = take_share(&wal_rest[0], pieces, sharing->wal_pieces);
    wal.full_page_images = take_share(&wal_rest[1], pieces, sharing->wal_pieces);
    wal.bytes = take_share(&wal_rest[2], pieces, sharing->wal_pieces);
    sharing->wal = (struct wal_usage){wal_rest[0], wal_rest[1], wal_rest[2]};
    sharing->wal_pieces -= MIN(pieces, sharing->wal_pieces);
    post_wal(self, &wal);
}

static void begin_if_due(struct transactions *self, struct sharing *sharing)
{
    if (!self->account->in_transaction && sharing->starts) {
        sharing->starts--;
        transactions_begin(self, sharing->rest.start_ns);
    }
}

static void end_if_due(struct transactions *self, struct sharing *sharing)
{
    if (self->account->in_transaction && sharing->ends) {
        sharing->ends--;
        transactions_end(self, sharing->rest.start_ns);
    }
}

/* A statement that commits, such as a procedure, goes on in the next transaction. */
static void carry_on(struct transactions *self, struct sharing *sharing)
{
    struct statement *running = self->account->running;

    if (self->account->in_transaction || !sharing->starts)
        return;
    begin_if_due(self, sharing);
    if (running)
        sequence_add(&self->sequence, running);
    self->account->blamed = running;
}

/* Transactions that no message accounts for: a procedure's, or those of an encrypted pipeline. */
static void place_the_rest(struct transactions *self, struct sharing *sharing, uint64_t pieces)
{
    uint32_t whole, aborted;

    end_if_due(self, sharing);
    whole = MIN(sharing->starts, sharing->ends);
    if (whole) {
        struct transaction *each = &self->current;

        carry_on(self, sharing);
        give(self, sharing, pieces);
        each->latency_ns = (sharing->rest.start_ns - each->start_ns) / whole;
        for (enum row row = 0; row < ROW_COUNT; row++)
            each->row_ns[row] = self->account->latency_row_ns[row] / whole;
        each->wal_bytes = (each->wal_bytes + whole - 1) / whole;
        aborted = MIN(self->aborts, whole);
        self->aborts -= aborted;
        if (whole > aborted)
            transactions_post(self, whole - aborted);
        each->aborted = true;
        if (aborted)
            transactions_post(self, aborted);
        if (self->account->aggregates->is_window)
            histogram_add(&self->account->aggregates->period->pauses, 0, whole - 1);
        self->account->in_transaction = self->prepared = false;
        self->executions = 0;
        self->ended = true;
        sharing->starts -= whole - 1;
    } else if (pieces) {
        give(self, sharing, pieces);
    }
    carry_on(self, sharing);
}

/* By how much the backend's transaction counter has risen since the last system call. */
static uint32_t count_starts(const struct transactions *self, const struct backend_state *state,
                             const struct span *gap)
{
    uint32_t starts = state->next_xact_id - self->seen.next_xact_id;

    if (starts > MOST_STARTS_AT_ONCE + (gap->end_ns - gap->start_ns) / SHORTEST_TRANSACTION_NS)
        return 0;
    /* A backend with no input from its client runs only internal transactions. */
    if (state->flags & STATE_EXITING || !(self->has_work || self->account->in_transaction))
        return 0;
    return starts;
}

/* Works out how many of the client's transactions began and ended in the gap. */
static void count_boundaries(struct transactions *self, const struct backend_state *state,
                             const GArray *runs, uint32_t starts, bool replies,
                             struct sharing *sharing)
{
    bool was_open = self->account->in_transaction, open;
    uint32_t internal = transaction_filter_internal(
        &self->filter,
        &(struct gap_facts){&self->seen, state, runs, self->account->running, self->position,
                            was_open, statement_tracker_is_exact(self->tracker)},
        starts);

    if (self->after_loss)
        internal = 0;
    starts -= internal;
    /* The counter moves a moment before the block state does, and calls can come between. */
    open = (starts || (was_open && !internal)) &&
           (state->flags & STATE_IN_TRANSACTION ||
            (state->flags & (STATE_IN_QUERY | STATE_EXITING)) == STATE_IN_QUERY);
    /* Under TLS the reply says whether a lone statement was only prepared, so that is awaited. */
    if (self->is_tls && !replies && !internal && !(state->flags & STATE_EXITING) &&
        was_open + starts == 1)
        open |= self->executions + runs->len == 1 && (runs->len || self->has_unanswered_execution);
    sharing->starts = starts;
    sharing->ends = was_open + starts - open;
    self->aborts = was_open || starts ? self->aborts + (state->aborts - self->seen.aborts) : 0;
}

static struct wal_usage wal_since(const struct wal_usage *before, const struct wal_usage *now)
{
    if (now->bytes < before->bytes || now->records < before->records ||
        now->full_page_images < before->full_page_images)
        return (struct wal_usage){0};
    return (struct wal_usage){now->records - before->records,
                              now->full_page_images - before->full_page_images,
                              now->bytes - before->bytes};
}

void transactions_gap(struct transactions *self, const struct span *gap,
                      const struct backend_state *state, size_t reply_bytes)
{
    struct account *account = self->account;
    uint32_t starts = count_starts(self, state, gap);
    struct sharing sharing = {.rest = *gap, .wal = wal_since(&self->seen.wal, &state->wal)};
    const GArray *runs;
    uint64_t unexplained, explained, executions = 0;
    bool goes_on = self->seen.flags & STATE_IN_QUERY, at_boundary = !account->in_transaction;

    /* After a signal the new transaction may be internal, and the text be renewed by a Bind. */
    if (account->in_transaction ? starts > self->filter.interrupts : starts && self->ended)
        statement_tracker_expect_another(self->tracker);
    runs = statement_tracker_advance(self->tracker, state, self->has_work);
    count_boundaries(self, state, runs, starts, reply_bytes > 0, &sharing);
    explained = at_boundary || self->position.at_boundary;
    for (guint i = 0; i < runs->len; i++) {
        const struct message_group *run = &g_array_index(runs, struct message_group, i);

        if (run->statement)
            plan_piece(&sharing, run->statement);
        executions += run->executes;
        explained += i + 1 < runs->len && run->statement && run->executes;
    }
    goes_on |= sharing.pieces == 0;
    if (goes_on)
        plan_piece(&sharing, account->running);
    unexplained = sharing.starts > explained ? sharing.starts - explained : 0;
    sharing.pieces += unexplained;
    sharing.wal_pieces += unexplained;

    if (goes_on) {
        if (!runs->len)
            carry_on(self, &sharing);
        give(self, &sharing, 1);
    }
    for (guint i = 0; i < runs->len; i++) {
        const struct message_group *run = &g_array_index(runs, struct message_group, i);

        if (run->statement && self->position.at_boundary)
            end_if_due(self, &sharing);
        if (run->statement)
            begin_if_due(self, &sharing);
        transactions_take_up(self, run, sharing.rest.start_ns);
        if (run->statement)
            give(self, &sharing, 1);
        account_count(account, COUNT_PIPELINED, run->executes && executions > 1);
    }
    if (account->aggregates->is_window && starts)
        note_preparation(self, state, reply_bytes);
    check_reply(self, state, reply_bytes);
    place_the_rest(self, &sharing, unexplained);
    work_tracker_advance(&self->work, state, reply_bytes && !(state->flags & STATE_IN_QUERY));
    self->seen = *state;
    self->after_loss = false;
}

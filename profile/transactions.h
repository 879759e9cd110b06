/*
 * Cuts a backend's time into transactions and statements. Its state is seen only as it enters each
 * call, so the counts are exact and the boundaries are not: a transaction lasts from the call
 * before its start to the call after its end, and several that fit between two calls share that
 * time evenly.
 */
#pragma once

#include "profile/account.h"
#include "profile/statement_tracker.h"
#include "profile/transaction_filter.h"
#include "profile/work_tracker.h"
#include "tracer/event.h"

struct transactions {
    struct account *account;
    struct statement_tracker *tracker;
    struct transaction_filter filter;
    struct work_tracker work;
    struct backend_state seen; /* at the last call */
    bool has_work;             /* the client has sent something that may not be done with yet */
    bool answered;             /* it has been sent something since it last was read from */
    bool is_tls;
    bool has_unanswered_execution; /* one was counted since the last reply */
    uint32_t aborts;               /* that no transaction has yet been marked with */

    /* The transaction that is open, or that has ended and has yet to send its reply. */
    bool ended;
    uint64_t paused_ns; /* when it ended; zero once there is other work, and outside a window */
    struct block_position position;
    bool prepared;
    uint64_t executions;
    bool began_unseen, after_loss; /* so it has no latency, nor has any begun in this gap */
    bool is_cut, knows_start;      /* it began before its window, perhaps at a known time */
    struct transaction current;
    struct sequence sequence;
    struct kind *last_kind;
    struct statement *writer; /* wrote the most WAL, so it pays for the commit */
    uint64_t writer_rank, run_wal_bytes;
    uint64_t commit_wait_ns, flush; /* when it last began to wait for a flush, and the flush */
};

/* `facts` must outlive it. */
void transactions_init(struct transactions *self, struct account *account,
                       const struct process_facts *facts);

/* Settles what is left. */
void transactions_clear(struct transactions *self);

/* Adds the statements and kinds that it refers to. */
void transactions_mark(const struct transactions *self, GHashTable *in_use);

/* Starts from `state`, at `time_ns`, which may be in the middle of a transaction. */
void transactions_join(struct transactions *self, const struct backend_state *state,
                       uint64_t time_ns);

/*
 * Call after transactions_join. An open transaction keeps its whole latency, since a window would
 * otherwise favour short ones. Its statements are not all known, so its kind is the one with none.
 */
void transactions_join_window(struct transactions *self, uint64_t xact_start_ns);

/*
 * Charges the time between two system calls, at whose end the backend was in `state`. `reply_bytes`
 * is what the second call sends to the client, or zero.
 */
void transactions_gap(struct transactions *self, const struct span *gap,
                      const struct backend_state *state, size_t reply_bytes);

/* The backend has started a statement, whose raw activity text this is. */
void transactions_set_activity(struct transactions *self, const struct event *event);

/* The backend has run a signal handler. */
void transactions_signal(struct transactions *self);

/* The backend enters a call that reads from its client, or waits to. */
void transactions_turn_to_client(struct transactions *self, bool waits);

void transactions_receive(struct transactions *self, const struct event *recv);
void transactions_send(struct transactions *self, const struct event *send);

/* A call that made or awaited a WAL flush, and began at `start_ns`, has finished. */
void transactions_await_flush(struct transactions *self, uint64_t start_ns);

/* It has written to a relation, so any flush so far was for a page, and not for its commit. */
void transactions_write_page(struct transactions *self);

/* Events were lost. The next gap's counts are still right, and its statements unknown. */
void transactions_lose(struct transactions *self);

/*
 * Counts a polled backend's transactions from its counter, and follows the one that is open, so
 * that a slow one is listed with the statements that the polls found it in.
 */
#pragma once

#include "profile/account.h"
#include "profile/polled_latency.h"
#include "profile/sighting.h"

struct polled_transaction {
    struct transaction current; /* its start is zero until it has spanned two polls */
    struct sequence sequence;
    uint64_t activity_start_ns; /* of its latest step */
    enum row last_row;
    uint64_t unfinished; /* started, and not yet counted */
    struct polled_latency latency;
};

/* Applies what happened between two polls. `state` is that at the second. */
void polled_transaction_advance(struct polled_transaction *self, struct account *account,
                                const struct poll_event *before, const struct poll_event *poll,
                                const struct sighting *state);

/* What answers for its locks: the latest statement that is no BEGIN or COMMIT, if one was seen. */
struct statement *polled_transaction_blamed(const struct polled_transaction *self,
                                            struct statement *latest);

/* Whether both found one statement running, since the same start. */
bool polls_share_execution(const struct poll_event *before, const struct poll_event *poll);

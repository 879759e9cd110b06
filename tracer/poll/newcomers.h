/*
 * Follows a server's new processes until each either has exited, and so was brief, or has lasted.
 * A brief one is too short-lived for its counters to be read, so the polls that caught it stand for
 * all of its kind.
 */
#pragma once

#include "tracer/poll/slot_ledger.h"
#include "tracer/poll/subject.h"

struct newcomers_listener {
    /* Takes the polls that caught one, once it is known whether it was brief. */
    event_handler *on_event;
    /* Takes over a copy of an identified subject. Returns its first client transaction's id. */
    uint32_t (*on_lasting)(void *context, struct subject *subject);
    bool (*is_watched)(void *context, pid_t pid);
    bool (*is_own_client)(void *context, pid_t pid); /* NULL if that does not matter */
    void *context;
};

struct newcomers;

/* `slots` may be NULL. With windows, a teardown is counted only where tracing would count it. */
struct newcomers *newcomers_new(const struct server *server, int index, struct slot_ledger *slots,
                                const struct newcomers_listener *listener, bool has_windows);
void newcomers_free(struct newcomers *newcomers);

/* Learns of new processes. Returns whether any can have come or gone since the last call. */
bool newcomers_find(struct newcomers *newcomers);

/* Polls a few of them. With `is_last`, every one that has started up is taken to have lasted. */
void newcomers_poll(struct newcomers *newcomers, bool is_last);

/* One that a poll finds gone this soon after its birth is fleeting. */
void newcomers_set_fleeting(struct newcomers *newcomers, uint64_t ns);

/* Appends their PIDs. */
void newcomers_list(const struct newcomers *newcomers, GArray *pids);

/* Forgets one that is being watched for another reason. */
void newcomers_drop(struct newcomers *newcomers, pid_t pid);

/* Sets the number that have exited, and the most alive at once, since the last call. */
void newcomers_take_counts(struct newcomers *newcomers, struct brief_totals *totals);

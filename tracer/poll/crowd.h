/*
 * Recognises a crowd: so many backends, each busy with short transactions, that a poll reads few of
 * them. Only two readings that are close together give a backend's active time, so some members are
 * followed up: the next poll reads them again.
 */
#pragma once

#include "tracer/poll/subject.h"

#define FOLLOW_UPS_PER_POLL 3

struct crowd_member {
    uint64_t until_ns; /* it is a member until then */
    bool is_followed;
};

struct crowd_poll {
    struct crowd_reading reading; /* for each member; zero if there is no crowd */
    pid_t followed[FOLLOW_UPS_PER_POLL];
    unsigned followed_count;
};

/* Every poll has the same weight, whether it reads a few of the `active` processes or all. */
struct crowd_poll crowd_poll_new(uint64_t start_ns, uint64_t pause_ns, unsigned members,
                                 unsigned active, unsigned reads);

/* Takes a new reading, and sets its `crowd`. The last one found `earlier_xact_id`. */
void crowd_poll_add(struct crowd_poll *poll, struct crowd_member *member, struct subject *subject,
                    uint32_t earlier_xact_id);

#include "tracer/poll/crowd.h"

#include "base/clock.h"

#define LEAST_MEMBERS 18

/*
 * A pool's quiet connections have less than this: transactions since the last reading, and active
 * time since the last flush of statistics. Membership lasts, or it would select the fast moments.
 */
#define LEAST_TRANSACTIONS 4
#define LEAST_ACTIVE_NS (60 * NS_PER_MS)
#define MEMBERSHIP_NS (3 * NS_PER_S)

struct crowd_poll crowd_poll_new(uint64_t start_ns, uint64_t pause_ns, unsigned members,
                                 unsigned active, unsigned reads)
{
    struct crowd_poll poll = {0};

    if (members >= LEAST_MEMBERS)
        poll.reading = (struct crowd_reading){start_ns, pause_ns * active / reads};
    return poll;
}

void crowd_poll_add(struct crowd_poll *poll, struct crowd_member *member, struct subject *subject,
                    uint32_t earlier_xact_id)
{
    struct poll_event *last = &subject->last;
    uint64_t now_ns = last->event.exit.time_ns;

    if ((int32_t)(last->event.state.next_xact_id - earlier_xact_id) >= LEAST_TRANSACTIONS &&
        subject->active.finished_ns >= LEAST_ACTIVE_NS)
        member->until_ns = now_ns + MEMBERSHIP_NS;
    last->crowd =
        member->until_ns > now_ns && !last->is_probe ? poll->reading : (struct crowd_reading){0};
    member->is_followed =
        last->crowd.weight_ns && !member->is_followed && poll->followed_count < FOLLOW_UPS_PER_POLL;
    if (member->is_followed)
        poll->followed[poll->followed_count++] = last->event.pid;
}

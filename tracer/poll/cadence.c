#include "tracer/poll/cadence.h"

#include "base/clock.h"

#define SHORT_PAUSE_NS (10 * NS_PER_MS)
#define LONG_PAUSE_NS (30 * NS_PER_MS)
#define DORMANT_PAUSE_NS (100 * NS_PER_MS)

/* Between these the pause grows with the run, so that a short one has enough polls too. */
#define WINDOWED_PAUSE_NS (80 * NS_PER_MS)
#define MAX_WINDOWED_PAUSE_NS (200 * NS_PER_MS)
#define RUN_PER_PAUSE 50

/* With more, a poll seldom displaces the load, and the sampler's buffers hold a shorter time. */
#define MOST_CPUS_FOR_GROWTH 4

/* Transactions a second that leave about two and a half reads for each. */
#define MOST_TIMED_AT_LONG_PAUSE 60
#define MOST_TIMED_AT_SHORT_PAUSE 250

#define RECENT_NS (200 * NS_PER_MS)
#define DORMANT_AFTER_NS (2 * NS_PER_S)
#define FAST_SWITCH_NS NS_PER_MS
#define FAST_CROWD_SWITCH_NS (50 * NS_PER_US) /* among all, if the others switch as often */
#define STUCK_AFTER_NS (20 * NS_PER_MS)

struct cadence cadence_new(uint64_t now_ns, unsigned cpus)
{
    return (struct cadence){now_ns, cpus, .stirred_ns = now_ns, .load.since_ns = now_ns};
}

/* The extra polls are made only while a CPU is spare. */
static void judge_load(struct cadence *cadence, uint64_t now_ns)
{
    uint64_t elapsed_ns = now_ns - cadence->load.since_ns;
    uint64_t per_second = cadence->load.chained * NS_PER_S / elapsed_ns;

    cadence->can_time = per_second > MOST_TIMED_AT_LONG_PAUSE &&
                        per_second <= MOST_TIMED_AT_SHORT_PAUSE &&
                        cadence->load.run_ns < (cadence->cpus - 1) * elapsed_ns;
    cadence->load = (typeof(cadence->load)){.since_ns = now_ns};
}

void cadence_note(struct cadence *cadence, const struct poll_event *poll, struct headway headway,
                  unsigned active)
{
    bool in_transaction = poll->event.state.flags & STATE_IN_TRANSACTION;
    uint64_t now_ns = poll->event.exit.time_ns;

    cadence->load.chained += in_transaction ? headway.transactions : 0;
    cadence->load.run_ns += headway.run_ns;
    if (now_ns >= cadence->load.since_ns + NS_PER_S)
        judge_load(cadence, now_ns);
    if (in_transaction || (poll->has_moved && poll->event.state.client_fd >= 0))
        cadence->stirred_ns = now_ns;
    if (in_transaction && poll->activity_start_ns &&
        poll->activity_start_ns + STUCK_AFTER_NS < now_ns)
        cadence->stuck_ns = now_ns;
    if (headway.switches * MAX(FAST_SWITCH_NS, active * FAST_CROWD_SWITCH_NS) >= poll->weight_ns)
        cadence->fast_ns = now_ns;
    else if (in_transaction && poll->weight_ns >= FAST_SWITCH_NS &&
             (poll->has_moved || WAIT_CLASS(poll->event.state.wait_event) == WAIT_CLASS_IO))
        cadence->slow_ns = now_ns;
}

bool cadence_is_dormant(const struct cadence *cadence, uint64_t now_ns)
{
    return MAX(cadence->stirred_ns, cadence->churn_ns) + DORMANT_AFTER_NS < now_ns;
}

bool cadence_is_fast(const struct cadence *cadence, uint64_t now_ns)
{
    return cadence->fast_ns > now_ns - RECENT_NS;
}

uint64_t cadence_mean_pause_ns(const struct cadence *cadence, uint64_t now_ns, bool reads_all,
                               bool has_windows)
{
    uint64_t recent_ns = now_ns - RECENT_NS;

    if (cadence_is_dormant(cadence, now_ns))
        return DORMANT_PAUSE_NS;
    if (reads_all && MAX(cadence->slow_ns, cadence->churn_ns) > recent_ns)
        return SHORT_PAUSE_NS;
    if (has_windows && cadence->can_time && cadence->slow_ns > recent_ns)
        return SHORT_PAUSE_NS;
    if (!has_windows || !cadence_is_fast(cadence, now_ns))
        return LONG_PAUSE_NS;
    if (!reads_all || cadence->cpus > MOST_CPUS_FOR_GROWTH || cadence->stuck_ns > recent_ns)
        return WINDOWED_PAUSE_NS;
    return CLAMP((now_ns - cadence->start_ns) / RUN_PER_PAUSE, WINDOWED_PAUSE_NS,
                 MAX_WINDOWED_PAUSE_NS);
}

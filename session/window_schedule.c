#include "session/window_schedule.h"

#include <math.h>

#include "base/clock.h"
#include "profile/window_estimator.h"

#define MIN_WINDOW_NS (20 * NS_PER_MS)
#define MAX_WINDOW_NS (250 * NS_PER_MS)

#define WINDOWS_SHARE 0.3      /* of the allowance; the rest is for the polls and the CPU samples */
#define DUTY_PER_ALLOWANCE 4.5 /* under 5, since a window can overrun */
#define MAX_DUTY 0.5

/* The most of the time for which hooks may be attached. Every process on the machine pays then. */
static double max_duty(const struct window_schedule *schedule)
{
    return fmin(DUTY_PER_ALLOWANCE * schedule->allowance, MAX_DUTY);
}

static uint64_t next_attached_ns(const struct window_schedule *schedule)
{
    return schedule->settle_ns + schedule->length_ns;
}

static void plan(struct window_schedule *schedule, uint64_t after_ns)
{
    double affordable =
        WINDOWS_SHARE * schedule->allowance * schedule->cores / fmax(schedule->cost_rate, 1e-9);
    double duty = fmin(affordable, max_duty(schedule));

    schedule->due_ns = after_ns + (uint64_t)((double)next_attached_ns(schedule) * (1 / duty - 1) *
                                             g_random_double_range(0.5, 1.5));
}

struct window_schedule window_schedule_new(double allowance, uint64_t now_ns)
{
    struct window_schedule schedule = {allowance, now_ns, .length_ns = MIN_WINDOW_NS, .cores = 1};

    plan(&schedule, now_ns);
    return schedule;
}

/* A window should hold a few transactions, and be several times as long as their calls. */
void window_schedule_set_load(struct window_schedule *schedule, double per_second,
                              double busy_backends, double cores)
{
    double wanted_ns =
        per_second < RARE_TRANSACTIONS ? 0 : NS_PER_S * fmax(4 * busy_backends, 2.5) / per_second;

    wanted_ns *= schedule->has_churn ? 2 : 1; /* only whole lives divide their time */
    schedule->length_ns = (uint64_t)fmin(fmax(wanted_ns, MIN_WINDOW_NS), MAX_WINDOW_NS);
    schedule->cores = fmax(fmin(busy_backends, cores), 1);
}

/* The limit holds at every moment, and so for a run of any length. */
bool window_schedule_is_due(const struct window_schedule *schedule, uint64_t now_ns)
{
    return now_ns >= schedule->due_ns &&
           (double)(schedule->attached_ns + next_attached_ns(schedule)) <=
               max_duty(schedule) * (double)(now_ns + schedule->length_ns - schedule->start_ns);
}

void window_schedule_add(struct window_schedule *schedule, const struct window *window,
                         uint64_t cost_ns)
{
    /* A quiet spell earns little credit, so that windows never come in a burst. */
    uint64_t earned_ns =
        (uint64_t)(max_duty(schedule) * (double)(window->end_ns - schedule->start_ns));

    schedule->attached_ns = MAX(schedule->attached_ns + window->attached_ns,
                                earned_ns - MIN(earned_ns, 4 * schedule->length_ns));
    schedule->cost_rate =
        (double)cost_ns / (double)MAX(schedule->settle_ns + window->end_ns - window->start_ns, 1);
    plan(schedule, window->end_ns);
}

void window_schedule_skip(struct window_schedule *schedule, const struct window *window)
{
    plan(schedule, window->end_ns);
}

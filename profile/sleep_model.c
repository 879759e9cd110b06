#include "profile/sleep_model.h"

#include <math.h>
#include <string.h>

#include "base/share.h"

#define RECENCY 0.75

/* The count's own error must not keep alive a wait that polls have long ceased to find. */
#define MOST_GROWTH 4

void sleep_model_clear(struct sleep_model *model)
{
    state_mix_clear(&model->idle);
    state_mix_clear(&model->active);
}

void sleep_model_add_sleep(struct sleep_model *model, const struct sighting *sighting)
{
    if (model->is_stale)
        memset(model->asleep, 0, sizeof model->asleep);
    model->is_stale = false;
    model->asleep[sighting->activity] += (double)sighting->weight_ns;
    model->recent_asleep[sighting->activity] += (double)sighting->weight_ns;
    state_mix_add(sighting->activity == ACTIVITY_IDLE ? &model->idle : &model->active, sighting);
}

void sleep_model_add_ready(struct sleep_model *model, const struct sighting *sighting)
{
    model->recent_ready[sighting->activity] += (double)sighting->weight_ns;
}

void sleep_model_add_counted(struct sleep_model *model, const struct counted_time *counted)
{
    model->counted.active_ns += counted->active_ns;
    model->counted.run_ns += counted->run_ns;
    model->counted.queue_ns += counted->queue_ns;
    model->counted.asleep_ns += counted->asleep_ns;
}

static double sum_of(const double weights[ACTIVITY_COUNT])
{
    return weights[ACTIVITY_IDLE] + weights[ACTIVITY_COUNTED] + weights[ACTIVITY_UNSURE];
}

static double active_share_of(const double weights[ACTIVITY_COUNT])
{
    double active = weights[ACTIVITY_COUNTED] + weights[ACTIVITY_UNSURE];

    return active > 0 ? active / (active + weights[ACTIVITY_IDLE]) : 0;
}

bool sleep_model_is_empty(const struct sleep_model *model)
{
    return !(sum_of(model->asleep) > 0);
}

static double known_or(double share, double fallback)
{
    return isnan(share) ? fallback : share;
}

/* Where the server may have left time out of its count, that count gives only a range. */
static double bound_by_count(const struct sleep_model *model, double polled_share,
                             const struct sleep_division *division)
{
    const struct counted_time *counted = &model->counted;
    double ready_share = active_share_of(model->recent_ready);
    double unsure_share =
        model->recent_ready[ACTIVITY_UNSURE] / fmax(sum_of(model->recent_ready), 1);
    double least_ns =
        (double)counted->active_ns -
        known_or(division->active_share_of_cpu, ready_share) * (double)counted->run_ns -
        known_or(division->active_share_of_queue, ready_share) * (double)counted->queue_ns;
    double most_ns = model->asleep[ACTIVITY_UNSURE] > 0
                         ? INFINITY
                         : least_ns + unsure_share * (double)(counted->run_ns + counted->queue_ns);

    return CLAMP(polled_share, least_ns / (double)counted->asleep_ns,
                 most_ns / (double)counted->asleep_ns);
}

static double active_share_of_sleep(const struct sleep_model *model,
                                    const struct sleep_division *division)
{
    double share = active_share_of(model->asleep), recent = active_share_of(model->recent_asleep);

    if (!model->counted.asleep_ns || !(sum_of(model->recent_asleep) > 0))
        return share;
    share = bound_by_count(model, share, division);
    return CLAMP(share, fmax(1 - MOST_GROWTH * (1 - recent), 0), fmin(MOST_GROWTH * recent, 1));
}

/* Weights are rounded to whole parts with one random threshold, which is unbiased. */
static void divide(const struct state_mix *mix, uint64_t ns, unsigned most_parts,
                   sleep_handler *handler, void *context)
{
    uint64_t whole_ns = state_mix_weight_ns(mix), before_ns = 0, given = 0;
    bool rounds = most_parts && mix->sightings && mix->sightings->len > most_parts;
    uint64_t parts = rounds ? most_parts : whole_ns;
    double threshold = rounds ? g_random_double() : 0;

    STATE_MIX_FOREACH (each, mix) {
        uint64_t upto = before_ns += each->weight_ns;

        if (rounds)
            upto = MIN((uint64_t)((double)before_ns / (double)whole_ns * most_parts + threshold),
                       parts);
        if (upto > given)
            handler(context, each, take_share(&ns, upto - given, parts - given));
        given = upto;
    }
}

void sleep_model_divide(const struct sleep_model *model, struct sleep_division division,
                        sleep_handler *handler, void *context)
{
    double share = active_share_of_sleep(model, &division);
    uint64_t active_ns = share < 1 ? (uint64_t)((double)division.ns * share) : division.ns;

    divide(&model->active, active_ns, division.most_parts, handler, context);
    divide(&model->idle, division.ns - active_ns, division.most_parts, handler, context);
}

void sleep_model_close_period(struct sleep_model *model)
{
    model->is_stale = model->idle.is_stale = model->active.is_stale = true;
    model->counted = (struct counted_time){0};
    for (enum activity_class each = 0; each < ACTIVITY_COUNT; each++) {
        model->recent_ready[each] *= RECENCY;
        model->recent_asleep[each] *= RECENCY;
    }
}

void sleep_model_mark(const struct sleep_model *model, GHashTable *in_use)
{
    state_mix_mark(&model->idle, in_use);
    state_mix_mark(&model->active, in_use);
}

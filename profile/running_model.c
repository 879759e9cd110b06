#include "profile/running_model.h"

#include <math.h>

#include "base/share.h"

#define RECENCY 0.75
#define SAMPLE_RECENCY 0.9 /* a period has few */
#define LEAST_SAMPLES 3

void running_model_clear(struct running_model *model)
{
    state_mix_clear(&model->polls);
    state_mix_clear(&model->samples);
}

void running_model_add_sample(struct running_model *model, const struct sighting *sample)
{
    state_mix_add(&model->samples, sample);
    model->sample_count++;
    model->active_samples += sample->activity != ACTIVITY_IDLE;
}

double running_model_active_share(const struct running_model *model)
{
    return model->sample_count < LEAST_SAMPLES ? NAN : model->active_samples / model->sample_count;
}

/* How far to believe a poll that it was in a call: only its kernel time can have been. */
static double belief_in_calls(const struct running_model *model)
{
    double ticks = model->user_ticks + model->kernel_ticks, in_calls_ns = 0;

    if (!(ticks > 0))
        return 0;
    STATE_MIX_FOREACH (each, &model->polls)
        in_calls_ns += each->row == ROW_CPU ? 0 : (double)each->weight_ns;
    return MIN(model->kernel_ticks / ticks * (double)state_mix_weight_ns(&model->polls) /
                   MAX(in_calls_ns, 1),
               1);
}

/* NULL is one whose text was missed. */
static bool may_be_same(const struct statement *first, const struct statement *second)
{
    return !first || !second || first == second;
}

static bool is_only_statement(const struct running_model *model, const struct statement *statement)
{
    STATE_MIX_FOREACH (each, &model->polls)
        if (!may_be_same(each->statement, statement))
            return false;
    return true;
}

/* False, having done nothing, if the statement has too few, or some may be another's. */
static bool divide_by_samples(const struct running_model *model, struct statement *statement,
                              uint64_t ns, running_handler *handler, void *context)
{
    bool takes_all = is_only_statement(model, statement);
    uint64_t samples = 0;

    STATE_MIX_FOREACH (each, &model->samples) {
        if (!takes_all && !each->statement)
            return false;
        samples += may_be_same(each->statement, statement) ? each->weight_ns : 0;
    }
    if (samples < LEAST_SAMPLES)
        return false;
    STATE_MIX_FOREACH (each, &model->samples) {
        if (!may_be_same(each->statement, statement))
            continue;
        handler(context, statement ?: each->statement, take_share(&ns, each->weight_ns, samples),
                (struct span){.row = each->row, .detail = each->detail});
        samples -= each->weight_ns;
    }
    return true;
}

void running_model_divide(const struct running_model *model, struct running_division division,
                          running_handler *handler, void *context)
{
    uint64_t weight_ns = state_mix_weight_ns(&model->polls);
    double belief = division.finds_calls ? belief_in_calls(model) : 0;

    STATE_MIX_FOREACH (each, &model->polls) {
        uint64_t ran_ns = take_share(&division.run_ns, each->weight_ns, weight_ns);
        uint64_t queued_ns = take_share(&division.queue_ns, each->weight_ns, weight_ns);
        uint64_t divided_ns = ran_ns;

        weight_ns -= each->weight_ns;
        if (each->row == ROW_CONNECT || !division.finds_calls ||
            !divide_by_samples(model, each->statement, ran_ns, handler, context)) {
            divided_ns = each->row == ROW_CONNECT ? ran_ns : (uint64_t)((double)ran_ns * belief);
            handler(context, each->statement, divided_ns,
                    (struct span){.row = each->row, .detail = each->detail});
        }
        handler(context, each->statement, ran_ns - divided_ns + queued_ns,
                (struct span){.row = ROW_CPU, .queue_ns = queued_ns});
    }
    handler(context, division.latest, division.run_ns + division.queue_ns,
            (struct span){.row = ROW_CPU, .queue_ns = division.queue_ns});
}

void running_model_close_period(struct running_model *model)
{
    model->polls.is_stale = true;
    state_mix_clear(&model->samples);
    model->sample_count *= SAMPLE_RECENCY;
    model->active_samples *= SAMPLE_RECENCY;
    model->user_ticks *= RECENCY;
    model->kernel_ticks *= RECENCY;
}

void running_model_mark(const struct running_model *model, GHashTable *in_use)
{
    state_mix_mark(&model->polls, in_use);
    state_mix_mark(&model->samples, in_use);
}

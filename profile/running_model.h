/*
 * Divides a polled process's time on a CPU, and queueing for one. The polls that found it ready to
 * run give the statements. Its CPU samples give the system calls; where it has too few, the polls
 * give those too, as far as its time in the kernel allows.
 */
#pragma once

#include "profile/account.h"
#include "profile/state_mix.h"

struct running_model {
    struct state_mix polls;
    struct state_mix samples; /* of this period; each has a weight of one */

    /* Of recent periods. */
    double sample_count, active_samples;
    double user_ticks, kernel_ticks;
};

/* The span has only its row, its wait and its time in the queue. */
typedef void running_handler(void *context, struct statement *statement, uint64_t ns,
                             struct span span);

void running_model_clear(struct running_model *model);
void running_model_add_sample(struct running_model *model, const struct sighting *sample);

/* The share of its CPU time in which its state was `active`; NAN if it has too few samples. */
double running_model_active_share(const struct running_model *model);

struct running_division {
    uint64_t run_ns, queue_ns;
    struct statement *latest; /* takes the time if no poll has found it running */
    bool finds_calls;         /* else all is `cpu`, for windows to divide */
};

/* Hands over every part. */
void running_model_divide(const struct running_model *model, struct running_division division,
                          running_handler *handler, void *context);

void running_model_close_period(struct running_model *model);

/* Adds the statements that it refers to. */
void running_model_mark(const struct running_model *model, GHashTable *in_use);

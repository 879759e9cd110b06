/*
 * Divides time asleep by the polls that found a backend asleep.
 *
 * Polls disturb short sleeps, and tell little of backends that move in a convoy. But from version
 * 14 a backend counts the time for which its state is `active`. That, less the part in which it ran
 * or queued, is its sleep inside statements, so the polls need only divide each side of that line.
 */
#pragma once

#include "profile/state_mix.h"

/* What a backend's counters say of the time between two polls. */
struct counted_time {
    uint64_t active_ns, run_ns, queue_ns, asleep_ns;
};

struct sleep_model {
    struct state_mix idle, active;

    /* The weights of the polls that found it ready to run, and asleep, in recent periods. */
    double recent_ready[ACTIVITY_COUNT], recent_asleep[ACTIVITY_COUNT];

    /* The second for this period alone, or if `is_stale` for the last that had a sleep. */
    double asleep[ACTIVITY_COUNT];
    bool is_stale;

    struct counted_time counted; /* of this period */
};

typedef void sleep_handler(void *context, const struct sighting *sighting, uint64_t ns);

void sleep_model_clear(struct sleep_model *model);
void sleep_model_add_sleep(struct sleep_model *model, const struct sighting *sighting);
void sleep_model_add_ready(struct sleep_model *model, const struct sighting *sighting);
void sleep_model_add_counted(struct sleep_model *model, const struct counted_time *counted);
bool sleep_model_is_empty(const struct sleep_model *model);

struct sleep_division {
    uint64_t ns;
    /* The shares that were in statements, by CPU samples and by windows; NAN to go by the polls. */
    double active_share_of_cpu, active_share_of_queue;
    unsigned most_parts; /* on each side, drawn at random; zero for no limit */
};

/* Hands over every part. The model must not be empty. */
void sleep_model_divide(const struct sleep_model *model, struct sleep_division division,
                        sleep_handler *handler, void *context);

void sleep_model_close_period(struct sleep_model *model);

/* Adds the statements that it refers to. */
void sleep_model_mark(const struct sleep_model *model, GHashTable *in_use);

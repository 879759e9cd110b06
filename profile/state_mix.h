/* A weighted set of the states in which a process was found, by which some of its time is divided.
 */
#pragma once

#include "profile/sighting.h"

struct state_mix {
    GArray *sightings; /* one for each row, wait and statement; NULL before the first */
    bool is_stale;     /* they are of an earlier period, and are kept until there is a new one */
};

#define STATE_MIX_FOREACH(each, mix)                                                               \
    for (struct sighting * (each) = (mix)->sightings ? (void *)(mix)->sightings->data : NULL;      \
         (each) &&                                                                                 \
         (each) < &g_array_index((mix)->sightings, struct sighting, (mix)->sightings->len);        \
         (each)++)

void state_mix_clear(struct state_mix *mix);
void state_mix_add(struct state_mix *mix, const struct sighting *sighting);
uint64_t state_mix_weight_ns(const struct state_mix *mix);

/* Adds the statements that it refers to. */
void state_mix_mark(const struct state_mix *mix, GHashTable *in_use);

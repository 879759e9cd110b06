#include "profile/state_mix.h"

void state_mix_clear(struct state_mix *mix)
{
    g_clear_pointer(&mix->sightings, g_array_unref);
}

void state_mix_add(struct state_mix *mix, const struct sighting *sighting)
{
    if (!mix->sightings)
        mix->sightings = g_array_new(false, false, sizeof(struct sighting));
    if (mix->is_stale)
        g_array_set_size(mix->sightings, 0);
    mix->is_stale = false;
    STATE_MIX_FOREACH (each, mix) {
        if (each->row == sighting->row && each->detail == sighting->detail &&
            each->statement == sighting->statement) {
            each->weight_ns += sighting->weight_ns;
            return;
        }
    }
    g_array_append_vals(mix->sightings, sighting, 1);
}

uint64_t state_mix_weight_ns(const struct state_mix *mix)
{
    uint64_t weight_ns = 0;

    STATE_MIX_FOREACH (each, mix)
        weight_ns += each->weight_ns;
    return weight_ns;
}

void state_mix_mark(const struct state_mix *mix, GHashTable *in_use)
{
    STATE_MIX_FOREACH (each, mix)
        g_hash_table_add(in_use, each->statement);
}

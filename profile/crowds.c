#include "profile/crowds.h"

#include "base/clock.h"

/* A backend that has been in one statement, or after it, for this long is not like the rest. */
#define LONG_STATE_NS (200 * NS_PER_MS)

static void free_crowd(void *crowd)
{
    sleep_model_clear(&((struct crowd *)crowd)->sleeps);
    g_free(crowd);
}

GHashTable *crowds_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, free_crowd);
}

struct crowd *crowds_find(GHashTable *crowds, const struct identity *identity)
{
    return g_hash_table_lookup(crowds, GSIZE_TO_POINTER(identity->id));
}

struct crowd *crowds_add(GHashTable *crowds, const struct identity *identity)
{
    struct crowd *crowd = crowds_find(crowds, identity);

    if (!crowd)
        g_hash_table_insert(crowds, GSIZE_TO_POINTER(identity->id),
                            crowd = g_new0(struct crowd, 1));
    return crowd;
}

static bool stands_apart(const struct poll_event *poll)
{
    return poll->activity_start_ns &&
           poll->activity_start_ns + LONG_STATE_NS < poll->event.exit.time_ns;
}

/* An exit repeats the last poll's statement. */
bool crowd_takes_span(const struct poll_event *before, const struct poll_event *poll)
{
    return poll->crowd.weight_ns && !stands_apart(before) &&
           (poll->event.type == EVENT_EXIT || !stands_apart(poll));
}

static gboolean close_period(void *id G_GNUC_UNUSED, void *data, void *context G_GNUC_UNUSED)
{
    struct crowd *crowd = data;
    bool has_gone = !crowd->polled_ns;

    sleep_model_close_period(&crowd->sleeps);
    crowd->polled_ns = 0;
    return has_gone;
}

void crowds_close_period(GHashTable *crowds)
{
    g_hash_table_foreach_remove(crowds, close_period, NULL);
}

static void mark(void *id G_GNUC_UNUSED, void *crowd, void *in_use)
{
    sleep_model_mark(&((struct crowd *)crowd)->sleeps, in_use);
}

void crowds_mark(GHashTable *crowds, GHashTable *in_use)
{
    g_hash_table_foreach(crowds, mark, in_use);
}

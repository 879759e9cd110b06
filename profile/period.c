#include "profile/period.h"

static const enum {
    COMBINE_SUM,
    COMBINE_MAXIMUM,
    COMBINE_EARLIEST, /* the minimum, but for zero */
} combinations[ENTRY_METRIC_COUNT] = {
    [METRIC_START_NS] = COMBINE_EARLIEST,  [METRIC_END_NS] = COMBINE_MAXIMUM,
    [METRIC_ALIVE_NS] = COMBINE_MAXIMUM,   [METRIC_MOST_SERVING] = COMBINE_MAXIMUM,
    [METRIC_LONGEST_NS] = COMBINE_MAXIMUM,
};

static guint hash_key(const void *data)
{
    const struct entry_key *key = data;

    return (guint)(key->identity_id * 31 + key->subject_id);
}

static gboolean equal_keys(const void *left, const void *right)
{
    const struct entry_key *a = left, *b = right;

    return a->subject_id == b->subject_id && a->identity_id == b->identity_id;
}

static void clear_slow(void *data)
{
    struct transaction *transaction = data;

    for (guint i = 0; i < transaction->steps->len; i++)
        statement_unref(g_array_index(transaction->steps, struct step, i).statement);
    g_array_unref(transaction->steps);
    kind_unref(transaction->kind);
}

static void free_entry(void *data)
{
    struct period_entry *entry = data;

    identity_unref(entry->subject.identity);
    statement_unref(entry->subject.statement);
    kind_unref(entry->subject.kind);
    tally_clear(&entry->tally);
    g_clear_pointer(&entry->samples, g_hash_table_destroy);
    g_clear_pointer(&entry->percentiles, g_array_unref);
    g_clear_pointer(&entry->slowest, g_array_unref);
    g_free(entry);
}

static GHashTable *names_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

struct period *period_new(bool has_identities)
{
    struct period *period = g_new0(struct period, 1);

    period->has_identities = has_identities;
    period->settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    period->names = names_new();
    for (enum entry_type type = 0; type < ENTRY_TYPE_COUNT; type++)
        period->entries[type] = g_hash_table_new_full(hash_key, equal_keys, NULL, free_entry);
    return period;
}

void period_free(struct period *period)
{
    if (!period)
        return;
    for (enum entry_type type = 0; type < ENTRY_TYPE_COUNT; type++)
        g_hash_table_destroy(period->entries[type]);
    histogram_clear(&period->commits_per_flush);
    histogram_clear(&period->flush_ns);
    histogram_clear(&period->pauses);
    tally_clear(&period->server);
    g_hash_table_destroy(period->settings);
    g_hash_table_destroy(period->names);
    g_free(period);
}

struct period_entry *period_entry(struct period *period, const struct entry_subject *subject)
{
    struct entry_key key = {period->has_identities && subject->identity ? subject->identity->id : 0,
                            subject->id};
    struct period_entry *entry = g_hash_table_lookup(period->entries[subject->type], &key);

    if (entry)
        return entry;
    entry = g_new0(struct period_entry, 1);
    entry->key = key;
    entry->subject = *subject;
    entry->subject.identity = SUBJECT_REF(subject->identity);
    entry->subject.statement = SUBJECT_REF(subject->statement);
    entry->subject.kind = SUBJECT_REF(subject->kind);
    g_hash_table_insert(period->entries[subject->type], &entry->key, entry);
    return entry;
}

struct period_entry *period_rest(struct period *period, enum entry_type type,
                                 struct identity *identity)
{
    return period_entry(period, &(struct entry_subject){.type = type, .identity = identity});
}

struct period_entry *period_clients(const struct period *period, uint64_t identity_id)
{
    return g_hash_table_lookup(period->entries[ENTRY_CLIENTS], &(struct entry_key){identity_id, 0});
}

struct period_entry *period_helper(struct period *period, const char *type)
{
    return period_entry(period, &(struct entry_subject){.type = ENTRY_HELPER,
                                                        .id = id_of_text(0, type),
                                                        .helper_type = type});
}

struct period_cursor period_cursor(const struct period *period, enum entry_type type)
{
    struct period_cursor cursor = {.done = false};

    g_hash_table_iter_init(&cursor.iter, period->entries[type]);
    return cursor;
}

size_t period_size(const struct period *period)
{
    size_t size = 0;

    for (enum entry_type type = 0; type < ENTRY_TYPE_COUNT; type++)
        size += g_hash_table_size(period->entries[type]);
    return size;
}

GPtrArray *period_list(const struct period *period, enum entry_type type)
{
    GPtrArray *list = g_ptr_array_sized_new(g_hash_table_size(period->entries[type]));

    PERIOD_FOREACH (entry, period, type)
        g_ptr_array_add(list, entry);
    return list;
}

const char *period_name(struct period *period, const char *text)
{
    char *name = text ? g_hash_table_lookup(period->names, text) : NULL;

    if (text && !name)
        g_hash_table_add(period->names, name = g_strdup(text));
    return name;
}

static const char *rename_item(void *period, const char *name)
{
    return period_name(period, name);
}

static void own_step_names(struct period *period, const GArray *steps)
{
    for (guint i = 0; i < steps->len; i++) {
        struct step *step = &g_array_index(steps, struct step, i);

        step->file = period_name(period, step->file);
    }
}

void period_own_names(struct period *period)
{
    g_autoptr(GHashTable) old_names G_GNUC_UNUSED = period->names;

    period->names = names_new();
    tally_rename(&period->server, rename_item, period);
    for (enum entry_type type = 0; type < ENTRY_TYPE_COUNT; type++) {
        PERIOD_FOREACH (entry, period, type) {
            tally_rename(&entry->tally, rename_item, period);
            for (guint i = 0; entry->slowest && i < entry->slowest->len; i++)
                own_step_names(period, g_array_index(entry->slowest, struct transaction, i).steps);
        }
    }
}

void entry_add_samples(struct period_entry *entry, struct stack *stack, uint64_t samples)
{
    if (!entry->samples)
        entry->samples = stack_table_new();
    samples += GPOINTER_TO_SIZE(g_hash_table_lookup(entry->samples, stack));
    g_hash_table_insert(entry->samples, g_rc_box_acquire(stack), GSIZE_TO_POINTER(samples));
}

static bool is_slower(const struct transaction *a, const struct transaction *b)
{
    return a->latency_ns != b->latency_ns ? a->latency_ns > b->latency_ns
                                          : a->start_ns < b->start_ns;
}

void period_add_slow(struct period *period, struct period_entry *clients,
                     const struct transaction *transaction, const GArray *steps)
{
    struct transaction kept;
    guint rank;

    if (!clients->slowest) {
        clients->slowest = g_array_new(false, false, sizeof(struct transaction));
        g_array_set_clear_func(clients->slowest, clear_slow);
    }
    for (rank = clients->slowest->len; rank > 0; rank--)
        if (!is_slower(transaction, &g_array_index(clients->slowest, struct transaction, rank - 1)))
            break;
    if (rank == MAX_SLOWEST)
        return;
    kept = *transaction;
    kept.kind = SUBJECT_REF(kept.kind);
    kept.steps = g_array_sized_new(false, false, sizeof(struct step), steps->len);
    for (guint i = 0; i < steps->len; i++) {
        struct step step = g_array_index(steps, struct step, i);

        step.statement = SUBJECT_REF(step.statement);
        g_array_append_val(kept.steps, step);
    }
    own_step_names(period, kept.steps);
    g_array_insert_val(clients->slowest, rank, kept);
    if (clients->slowest->len > MAX_SLOWEST)
        g_array_remove_index(clients->slowest, MAX_SLOWEST);
}

void entry_add_metric(struct period_entry *entry, enum entry_metric metric, uint64_t value)
{
    uint64_t *kept = &entry->metrics[metric];

    if (combinations[metric] == COMBINE_SUM)
        *kept += value;
    else if (combinations[metric] == COMBINE_MAXIMUM || !*kept || !value)
        *kept = MAX(*kept, value);
    else
        *kept = MIN(*kept, value);
}

static void merge_figures(struct period *period, struct period_entry *into,
                          const struct period_entry *from)
{
    tally_merge_renamed(&into->tally, &from->tally, rename_item, period);
    for (enum entry_metric metric = 0; metric < ENTRY_METRIC_COUNT; metric++)
        entry_add_metric(into, metric, from->metrics[metric]);
}

static void merge_samples(void *stack, void *samples, void *entry)
{
    entry_add_samples(entry, stack, GPOINTER_TO_SIZE(samples));
}

void period_merge_entry(struct period *period, struct period_entry *into,
                        const struct period_entry *from)
{
    merge_figures(period, into, from);
    if (from->samples)
        g_hash_table_foreach(from->samples, merge_samples, into);
    for (guint i = 0; from->slowest && i < from->slowest->len; i++) {
        const struct transaction *slow = &g_array_index(from->slowest, struct transaction, i);

        period_add_slow(period, into, slow, slow->steps);
    }
}

static void replace_statement(struct entry_subject *subject, struct statement *statement)
{
    struct statement *old = subject->statement;

    subject->statement = SUBJECT_REF(statement);
    statement_unref(old);
}

/* Two objects can describe one subject, each as far as its own period knew it. */
static void update_subject(struct period_entry *into, const struct period_entry *from)
{
    struct entry_subject *kept = &into->subject;
    const struct entry_subject *other = &from->subject;

    if (kept->type == ENTRY_STATEMENT && kept->statement && kept->statement->privacy.is_redacted)
        replace_statement(kept, other->statement);
    if (kept->kind && kept->kind != other->kind)
        kept->kind->is_pattern |=
            other->kind->is_pattern ||
            !sequences_are_equal(&kept->kind->statements, &other->kind->statements);
    if (kept->type == ENTRY_BACKEND && kept->id &&
        from->metrics[METRIC_END_NS] > into->metrics[METRIC_END_NS]) {
        struct identity *old = kept->identity;

        kept->identity = SUBJECT_REF(other->identity);
        identity_unref(old);
        replace_statement(kept, other->statement);
    }
}

struct period_entry *period_entry_updated(struct period *period, const struct period_entry *like)
{
    struct period_entry *entry = period_entry(period, &like->subject);

    update_subject(entry, like);
    return entry;
}

static void copy_setting(void *name, void *value, void *settings)
{
    if (g_strcmp0(g_hash_table_lookup(settings, name), value) != 0)
        g_hash_table_insert(settings, g_strdup(name), g_strdup(value));
}

void period_set_settings(struct period *period, GHashTable *settings)
{
    g_hash_table_foreach(settings, copy_setting, period->settings);
}

static int64_t add_known(int64_t a, int64_t b)
{
    return a < 0 || b < 0 ? MIN(a, b) : (int64_t)((uint64_t)a + (uint64_t)b);
}

static struct machine_load add_loads(const struct machine_load *a, const struct machine_load *b)
{
    return (struct machine_load){add_known(a->busy_ns, b->busy_ns),
                                 add_known(a->throttled_ns, b->throttled_ns),
                                 add_known(a->client_cpu_ns, b->client_cpu_ns),
                                 add_known(a->client_thread_cpu_ns, b->client_thread_cpu_ns),
                                 add_known(a->client_thread_queue_ns, b->client_thread_queue_ns)};
}

static void merge_head(struct period *into, const struct period *from)
{
    if (from->end_ns >= into->end_ns) {
        period_set_settings(into, from->settings);
        into->unlisted_backends = from->unlisted_backends;
    }
    if (from->end_ns)
        into->start_ns = into->end_ns ? MIN(into->start_ns, from->start_ns) : from->start_ns;
    into->end_ns = MAX(into->end_ns, from->end_ns);
    for (enum period_count count = 0; count < PERIOD_COUNT_COUNT; count++)
        into->counts[count] += from->counts[count];
    into->most_serving = MAX(into->most_serving, from->most_serving);
    into->load = add_loads(&into->load, &from->load);
    histogram_merge(&into->commits_per_flush, &from->commits_per_flush);
    histogram_merge(&into->flush_ns, &from->flush_ns);
    if (from->server.items[ITEM_STORAGE].length || from->server.items[ITEM_EVIDENCE].length)
        tally_merge_renamed(into->has_identities ? &into->server
                                                 : &period_rest(into, ENTRY_CLIENTS, NULL)->tally,
                            &from->server, rename_item, into);
}

void period_merge(struct period *into, const struct period *from)
{
    merge_head(into, from);
    for (enum entry_type type = 0; type < ENTRY_TYPE_COUNT; type++)
        PERIOD_FOREACH (entry, from, type)
            period_merge_entry(into, period_entry_updated(into, entry), entry);
}

void period_merge_totals(struct period *into, const struct period *from)
{
    merge_head(into, from);
    for (enum entry_type type = ENTRY_CLIENTS; type <= ENTRY_HELPER; type++)
        PERIOD_FOREACH (entry, from, type)
            merge_figures(into, period_entry(into, &entry->subject), entry);
}

bool period_backend_is_alive(const struct period *period, const struct period_entry *backend)
{
    return backend->subject.id && !backend->metrics[METRIC_ENDED] &&
           backend->metrics[METRIC_ALIVE_NS] == period->end_ns;
}

uint64_t period_backends_alive(const struct period *period)
{
    uint64_t alive = period->unlisted_backends;

    PERIOD_FOREACH (backend, period, ENTRY_BACKEND)
        alive += period_backend_is_alive(period, backend);
    return alive;
}

uint64_t period_backends_seen(const struct period *period)
{
    uint64_t listed = 0;

    /* One that changed its identity neither ended nor lasted under the old one. */
    PERIOD_FOREACH (backend, period, ENTRY_BACKEND)
        listed += backend->subject.id != 0;
    return MAX(MAX(listed, period->most_serving),
               period_sum(period, ENTRY_BACKEND, METRIC_ENDED) + period_backends_alive(period));
}

uint64_t period_sum(const struct period *period, enum entry_type type, enum entry_metric metric)
{
    uint64_t sum = 0;

    PERIOD_FOREACH (entry, period, type)
        sum += entry->metrics[metric];
    return sum;
}

uint64_t period_count_clients(const struct period *period, enum counter counter)
{
    uint64_t count = 0;

    PERIOD_FOREACH (clients, period, ENTRY_CLIENTS)
        count += clients->tally.counts[counter];
    return count;
}

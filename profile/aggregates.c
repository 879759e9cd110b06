#include "profile/aggregates.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "profile/period_fold.h"
#include "profile/phase.h"
#include "protocol/transaction_scope.h"

#define MIN_ENTRIES_BETWEEN_FOLDS 6000
#define MIN_SUBJECTS_BETWEEN_SWEEPS 4000
#define MAX_CACHED_STACKS 20000

/* The commits that a flush served are seen this soon after it, unless they await a standby. */
#define FLUSH_SETTLES_NS (100 * NS_PER_MS)

static const struct period_limits open_limits = {
    .identities = 500,
    .statements = 2000,
    .kinds = 500,
    .pairs = 10000,
    .ended_backends = 1000,
    .sample_rows = 20000,
    .files = 4096,
    .backend_files = 128,
};

static void open_period(struct aggregates *aggregates)
{
    aggregates->period = period_new(true);
    aggregates->period->most_serving = aggregates->serving;
    aggregates->generation++;
    aggregates->fold_at = MIN_ENTRIES_BETWEEN_FOLDS;
}

struct aggregates *aggregates_new(bool keep_every_transaction)
{
    struct aggregates *aggregates = g_new0(struct aggregates, 1);

    open_period(aggregates);
    aggregates->serving_by_identity = g_hash_table_new(NULL, NULL);
    aggregates->active_share_of_queue = NAN;
    aggregates->files = files_new();
    aggregates->statements =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)statement_unref);
    aggregates->texts = text_cache_new();
    aggregates->normalized = g_string_new(NULL);
    aggregates->generated_names = generated_names_new();
    aggregates->kinds = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)kind_unref);
    aggregates->stacks = stack_table_new();
    aggregates->sweep_at = MIN_SUBJECTS_BETWEEN_SWEEPS;
    for (size_t i = 0; i < G_N_ELEMENTS(aggregates->salt); i++)
        aggregates->salt[i] = g_random_int();
    aggregates->no_statement = aggregates_statement(aggregates, "<between statements>", SQL_OTHER);
    aggregates->unknown_statement = aggregates_statement(aggregates, "<not known>", SQL_OTHER);
    if (keep_every_transaction)
        aggregates->finished = g_array_new(false, false, sizeof(struct transaction));
    return aggregates;
}

struct aggregates *aggregates_new_for_windows(const struct aggregates *other)
{
    struct aggregates *aggregates = aggregates_new(false);

    aggregates->is_window = true;
    aggregates->tags = sql_tags_ref(other->tags);
    memcpy(aggregates->salt, other->salt, sizeof other->salt);
    aggregates->no_statement->id = aggregates->no_statement->pattern_id = other->no_statement->id;
    return aggregates;
}

void aggregates_free(struct aggregates *aggregates)
{
    if (!aggregates)
        return;
    period_free(aggregates->period);
    provisional_free(aggregates->provisional);
    g_hash_table_destroy(aggregates->serving_by_identity);
    files_free(aggregates->files);
    g_hash_table_destroy(aggregates->statements);
    text_cache_free(aggregates->texts);
    g_string_free(aggregates->normalized, true);
    generated_names_free(aggregates->generated_names);
    sql_tags_unref(aggregates->tags);
    g_hash_table_destroy(aggregates->kinds);
    g_hash_table_destroy(aggregates->stacks);
    g_clear_pointer(&aggregates->relations, g_hash_table_destroy);
    g_clear_pointer(&aggregates->finished, g_array_unref);
    g_free(aggregates);
}

void aggregates_start_over(struct aggregates *aggregates)
{
    period_free(aggregates->period);
    open_period(aggregates);
    aggregates->backends_seen = aggregates->transactions = aggregates->flushes = 0;
    aggregates->first_ns = aggregates->last_ns = 0;
    memset(aggregates->recent_flushes, 0, sizeof aggregates->recent_flushes);
}

static void count_flush(struct aggregates *aggregates, struct flush *flush)
{
    if (flush->end_ns && !flush->is_counted)
        histogram_add(&aggregates->period->commits_per_flush, flush->commits, 1);
    flush->is_counted = true;
}

struct period *aggregates_close_period(struct aggregates *aggregates, uint64_t start_ns,
                                       uint64_t end_ns)
{
    struct period *period = aggregates->period;

    for (unsigned i = 0; i < RECENT_FLUSHES; i++) {
        struct flush *flush = &aggregates->recent_flushes[i];

        if (aggregates->closing ||
            flush->end_ns + FLUSH_SETTLES_NS < (flush->commits ? end_ns : start_ns))
            count_flush(aggregates, flush);
    }
    PERIOD_FOREACH (backend, period, ENTRY_BACKEND)
        if (period_backend_is_alive(period, backend))
            backend->metrics[METRIC_ALIVE_NS] = end_ns;
    period->start_ns = start_ns;
    period->end_ns = end_ns;
    period_own_names(period);
    open_period(aggregates);
    return period;
}

static uint64_t salted_id(const struct aggregates *aggregates, const char *text)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    uint64_t digest[4];

    g_checksum_update(checksum, (const guchar *)aggregates->salt, sizeof aggregates->salt);
    g_checksum_update(checksum, (const guchar *)text, -1);
    g_checksum_get_digest(checksum, (guint8 *)digest, &(gsize){sizeof digest});
    return MAX(digest[0], 1);
}

struct statement *aggregates_statement(struct aggregates *aggregates, const char *text,
                                       enum sql_verb verb)
{
    struct statement *statement = g_hash_table_lookup(aggregates->statements, text);
    g_autofree char *pattern = NULL;

    if (statement)
        return statement;
    pattern = generated_names_pattern(text);
    statement = statement_new(salted_id(aggregates, text), text);
    statement->number = ++aggregates->statements_seen;
    statement->pattern_id =
        g_str_equal(pattern, text) ? statement->id : salted_id(aggregates, pattern);
    statement->verb = verb;
    statement->spans_transactions = sql_spans_transactions(text);
    statement->notifies = sql_notifies(text);
    g_hash_table_insert(aggregates->statements, statement->text, statement);
    return statement;
}

/* Keeps the first statement of each pattern. */
static struct sequence distinct_patterns(const struct sequence *statements)
{
    struct sequence distinct;

    distinct.length = 0;
    for (unsigned i = 0; i < statements->length; i++) {
        unsigned same = 0;

        while (same < distinct.length &&
               distinct.at[same]->pattern_id != statements->at[i]->pattern_id)
            same++;
        if (same == distinct.length)
            distinct.at[distinct.length++] = statements->at[i];
    }
    return distinct;
}

static uint64_t id_of_kind(const struct sequence *statements)
{
    const uint64_t multiplier = 0x9e3779b97f4a7c15; /* odd, so no bit is lost */
    unsigned working = 0;
    struct sequence distinct;
    uint64_t id = 1;

    for (unsigned i = 0; i < statements->length; i++) {
        working += statements->at[i]->verb != SQL_BEGIN && statements->at[i]->verb != SQL_END;
        id = (id + statements->at[i]->id) * multiplier;
    }
    if (working < 2)
        return MAX(id, 1);
    distinct = distinct_patterns(statements);
    id = 2;
    for (unsigned i = 0; i < distinct.length; i++)
        id = (id + distinct.at[i]->pattern_id) * multiplier;
    return MAX(id, 1);
}

struct kind *aggregates_kind(struct aggregates *aggregates, const struct sequence *statements)
{
    uint64_t id = id_of_kind(statements);
    struct kind *kind = g_hash_table_lookup(aggregates->kinds, GSIZE_TO_POINTER(id));

    if (!kind)
        g_hash_table_insert(aggregates->kinds, GSIZE_TO_POINTER(id),
                            kind = kind_new(id, statements));
    else if (!kind->is_pattern)
        kind->is_pattern = !sequences_are_equal(&kind->statements, statements);
    return kind;
}

struct stack *aggregates_stack(struct aggregates *aggregates, const struct sample *sample)
{
    struct stack key = {.depth = sample->depth, .frames = (const struct frame **)sample->frames};
    struct stack *stack;

    stack_compute_hash(&key);
    if (!(stack = g_hash_table_lookup(aggregates->stacks, &key))) {
        if (g_hash_table_size(aggregates->stacks) >= MAX_CACHED_STACKS)
            g_hash_table_remove_all(aggregates->stacks);
        key.phase = phase_of_stack(key.frames, key.depth);
        g_hash_table_add(aggregates->stacks, stack = stack_new(&key));
    }
    return g_rc_box_acquire(stack);
}

static struct period_entry *cache_entry(struct aggregates *aggregates, struct entry_cache *cache,
                                        const struct entry_subject *subject)
{
    struct period_entry *entry = aggregates_cached(aggregates, cache, subject->identity);

    if (!entry)
        *cache = (struct entry_cache){entry = period_entry(aggregates->period, subject),
                                      aggregates->generation};
    return entry;
}

struct period_entry *aggregates_statement_entry(struct aggregates *aggregates,
                                                struct identity *identity,
                                                struct statement *statement)
{
    return cache_entry(
        aggregates, &statement->cache,
        &(struct entry_subject){ENTRY_STATEMENT, statement->id, identity, .statement = statement});
}

struct period_entry *aggregates_kind_entry(struct aggregates *aggregates, struct identity *identity,
                                           struct kind *kind)
{
    return cache_entry(aggregates, &kind->cache,
                       &(struct entry_subject){ENTRY_KIND, kind->id, identity, .kind = kind});
}

unsigned aggregates_serve(struct aggregates *aggregates, const struct identity *identity,
                          int change)
{
    void *id = GSIZE_TO_POINTER(identity->id);
    unsigned serving =
        GPOINTER_TO_UINT(g_hash_table_lookup(aggregates->serving_by_identity, id)) + change;

    if (serving)
        g_hash_table_insert(aggregates->serving_by_identity, id, GUINT_TO_POINTER(serving));
    else
        g_hash_table_remove(aggregates->serving_by_identity, id);
    aggregates->serving += change;
    aggregates->period->most_serving = MAX(aggregates->period->most_serving, aggregates->serving);
    return serving;
}

void aggregates_bound_period(struct aggregates *aggregates)
{
    if (period_size(aggregates->period) < aggregates->fold_at)
        return;
    period_fold(aggregates->period, &open_limits);
    aggregates->generation++;
    aggregates->fold_at = period_size(aggregates->period) + MIN_ENTRIES_BETWEEN_FOLDS;
}

static size_t count_subjects(const struct aggregates *aggregates)
{
    return g_hash_table_size(aggregates->statements) + g_hash_table_size(aggregates->kinds);
}

bool aggregates_need_sweep(const struct aggregates *aggregates)
{
    return count_subjects(aggregates) >= aggregates->sweep_at;
}

static gboolean is_unused(void *key G_GNUC_UNUSED, void *subject, void *in_use)
{
    return !g_hash_table_contains(in_use, subject);
}

void aggregates_sweep(struct aggregates *aggregates, GHashTable *in_use)
{
    g_hash_table_add(in_use, aggregates->no_statement);
    g_hash_table_add(in_use, aggregates->unknown_statement);
    for (guint i = 0; aggregates->finished && i < aggregates->finished->len; i++)
        g_hash_table_add(in_use, g_array_index(aggregates->finished, struct transaction, i).kind);
    /* A second object for one entry would not pass on that the server has accepted it. */
    PERIOD_FOREACH (entry, aggregates->period, ENTRY_STATEMENT)
        g_hash_table_add(in_use, entry->subject.statement);
    PERIOD_FOREACH (entry, aggregates->period, ENTRY_KIND)
        g_hash_table_add(in_use, entry->subject.kind);
    g_hash_table_foreach_remove(aggregates->statements, is_unused, in_use);
    g_hash_table_foreach_remove(aggregates->kinds, is_unused, in_use);
    text_cache_free(aggregates->texts);
    aggregates->texts = text_cache_new();
    aggregates->sweep_at = count_subjects(aggregates) * 5 / 4 + MIN_SUBJECTS_BETWEEN_SWEEPS;
}

void aggregates_add_flush(struct aggregates *aggregates, uint64_t end_ns, uint64_t duration_ns)
{
    struct flush *flush = &aggregates->recent_flushes[++aggregates->flushes % RECENT_FLUSHES];

    count_flush(aggregates, flush);
    *flush = (struct flush){.end_ns = end_ns};
    if (duration_ns)
        histogram_add(&aggregates->period->flush_ns, duration_ns, 1);
}

bool aggregates_credit_flush(struct aggregates *aggregates, uint64_t number, uint64_t since_ns)
{
    struct flush *flush = &aggregates->recent_flushes[number % RECENT_FLUSHES];

    /* A backend that woke so late was served by a flush that we saw, though not which one. */
    if (aggregates->flushes - number >= RECENT_FLUSHES)
        return true;
    if (flush->end_ns < since_ns)
        return false;
    flush->commits++;
    return true;
}

/*
 * What the ledger has added up: the open period, and the statements, kinds, files and stacks that
 * are in use. Those that fall out of use are swept, so memory grows with neither time nor
 * throughput, and there is always room for a new one.
 */
#pragma once

#include "profile/files.h"
#include "profile/provisional.h"
#include "protocol/generated_names.h"
#include "protocol/sql_tags.h"
#include "protocol/text_cache.h"

#define RECENT_FLUSHES 64

struct flush {
    uint64_t end_ns, commits;
    bool is_counted; /* in a period's commits_per_flush */
};

struct aggregates {
    struct period *period;           /* open */
    uint64_t generation;             /* rises whenever pointers to its entries become invalid */
    struct provisional *provisional; /* NULL without windows */
    /* Of the backends' queueing in recent windows, the share in statements; NAN if unknown. */
    double active_share_of_queue;
    bool is_window; /* its events are those of one window at a time */
    size_t fold_at; /* entries */

    /* Since the start of the run. */
    uint64_t backends_seen, transactions, calls, flushes;
    uint64_t first_ns, last_ns; /* the span in which any backend was watched */
    bool saw_tls;
    bool has_background; /* work with no client has started the run, or prolonged it */
    bool closing;        /* the run is over, so a backend that is removed has not exited */

    unsigned serving;                /* backends past start-up and not yet leaving */
    GHashTable *serving_by_identity; /* by its id */

    struct files *files;
    GHashTable *statements;   /* by full text */
    struct text_cache *texts; /* and by raw text */
    GString *normalized;      /* scratch space */
    struct generated_names *generated_names;
    struct sql_tags *tags; /* that statements keep; NULL for none */
    struct statement *no_statement;
    struct statement *unknown_statement; /* one that a poll came too late for */
    GHashTable *kinds;                   /* by id */
    GHashTable *stacks;
    GHashTable *relations; /* the names that profile/tuple_tracker.c has found; NULL for none */
    size_t sweep_at;       /* statements and kinds */
    uint64_t statements_seen;
    guint32 salt[4]; /* of statements' ids; never stored */

    GArray *finished; /* every transaction, until the recorder takes it; NULL unless asked for */
    struct flush recent_flushes[RECENT_FLUSHES];
};

struct aggregates *aggregates_new(bool keep_every_transaction);

/* Its statements and kinds have the same ids as `other`'s, so that their periods can be merged. */
struct aggregates *aggregates_new_for_windows(const struct aggregates *other);
void aggregates_free(struct aggregates *aggregates);

/* Discards all that has been added up. Every backend must have ended outside a transaction. */
void aggregates_start_over(struct aggregates *aggregates);

/* Returns the open period, which the caller frees, and opens the next. */
struct period *aggregates_close_period(struct aggregates *aggregates, uint64_t start_ns,
                                       uint64_t end_ns);

/* `text` has no literals. The statement lasts until a sweep finds it unused, as does a kind. */
struct statement *aggregates_statement(struct aggregates *aggregates, const char *text,
                                       enum sql_verb verb);

/*
 * Transactions of several statements are of one kind even if they differ in the numbers in names.
 * Otherwise a load that picks among a few like tables would have a kind for each combination.
 */
struct kind *aggregates_kind(struct aggregates *aggregates, const struct sequence *statements);

/* Returns a new reference. */
struct stack *aggregates_stack(struct aggregates *aggregates, const struct sample *sample);

/* A subject's entry in the open period, through its cache. */
static inline struct period_entry *aggregates_cached(const struct aggregates *aggregates,
                                                     const struct entry_cache *cache,
                                                     const struct identity *identity)
{
    return cache->generation == aggregates->generation &&
                   cache->entry->key.identity_id == identity->id
               ? cache->entry
               : NULL;
}

struct period_entry *aggregates_statement_entry(struct aggregates *aggregates,
                                                struct identity *identity,
                                                struct statement *statement);
struct period_entry *aggregates_kind_entry(struct aggregates *aggregates, struct identity *identity,
                                           struct kind *kind);

/* Some backend was watched over this span. */
static inline void aggregates_cover(struct aggregates *aggregates, uint64_t start_ns,
                                    uint64_t end_ns)
{
    aggregates->first_ns = aggregates->first_ns ? MIN(aggregates->first_ns, start_ns) : start_ns;
    aggregates->last_ns = MAX(aggregates->last_ns, end_ns);
}

static inline void aggregates_cover_background(struct aggregates *aggregates, uint64_t time_ns)
{
    aggregates_cover(aggregates, time_ns, time_ns);
    aggregates->has_background = true;
}

/* Whether it is left to windows to divide running time among calls. */
static inline bool aggregates_leave_calls(const struct aggregates *aggregates)
{
    return aggregates->provisional && aggregates->provisional->has_model;
}

/* Adds `change` to the number of backends that serve this identity, and returns that number. */
unsigned aggregates_serve(struct aggregates *aggregates, const struct identity *identity,
                          int change);

/* Folds the open period if it has grown large. No pointer to an entry may be in use. */
void aggregates_bound_period(struct aggregates *aggregates);

bool aggregates_need_sweep(const struct aggregates *aggregates);

/* Frees the statements and kinds that are not in the set `in_use`, to which it adds its own. */
void aggregates_sweep(struct aggregates *aggregates, GHashTable *in_use);

/* A WAL flush has finished, after an unknown time if that is zero. `flushes` is its number. */
void aggregates_add_flush(struct aggregates *aggregates, uint64_t end_ns, uint64_t duration_ns);

/*
 * Credits flush `number` with a commit that began to wait at `since_ns`. False if that flush was
 * over by then, so that the commit was served by one that we did not see.
 */
bool aggregates_credit_flush(struct aggregates *aggregates, uint64_t number, uint64_t since_ns);

/*
 * A period is everything known about one span of time, by database, user and application. Two
 * periods merge into one of the same form, and that one operation gives the whole run, any range of
 * it, the coarser past of a long recording and a live view's window. Times are monotonic.
 */
#pragma once

#include <sys/types.h>

#include "attach/machine.h"
#include "profile/queueing.h"
#include "profile/subjects.h"
#include "profile/tally.h"

#define MAX_SLOWEST 20
#define MAX_STEPS 200 /* of one transaction's timeline */

/* The numbers are stored, so new types go at the end. */
enum entry_type {
    ENTRY_CLIENTS, /* all the backends of one identity */
    ENTRY_HELPER,  /* all the helper processes of one type */
    ENTRY_BACKEND,
    ENTRY_STATEMENT,
    ENTRY_KIND,
    ENTRY_TYPE_COUNT,
};

/* What an entry knows beyond its tally. The numbers are stored, so new ones go at the end. */
enum entry_metric {
    /* A backend: when it was watched. Clients: their first and last work. Zero if unknown. */
    METRIC_START_NS,
    METRIC_END_NS,
    METRIC_ALIVE_NS,              /* a backend: the end of the last period that it outlived */
    METRIC_ENDED,                 /* a backend: how many of those that it stands for have exited */
    METRIC_MOST_SERVING,          /* clients: the most backends at once */
    METRIC_PROTOCOL_TRANSACTIONS, /* clients: those that only prepared a statement */
    METRIC_LONGEST_NS,            /* a statement: its longest execution */
    METRIC_BLOCKING_NS,           /* a statement: how long others waited for its transactions */
    METRIC_SPARED_NS, /* a statement or a kind: the part of the error bound that spares it */
    METRIC_POOLED_NS, /* clients: the time of their statements that are listed under no identity */
    METRIC_CUT_SAMPLES, /* a statement: its samples whose stacks were cut */
    METRIC_WRITE_CALLS, /* polled clients: of all the write calls, as the kernel counts them */
    METRIC_PAGE_WRITES, /* of those, the ones of relations, where the server counts them too */
    ENTRY_METRIC_COUNT,
};

/* What a period counts as a whole. The numbers are stored, so new ones go at the end. */
enum period_count {
    PERIOD_TRACED_NS, /* in which every system call was seen */
    PERIOD_LOST_EVENTS,
    PERIOD_LOST_SAMPLES,
    PERIOD_OWN_CPU_NS,
    PERIOD_CYCLES,
    PERIOD_INSTRUCTIONS,
    PERIOD_KEPT_TRANSACTIONS, /* rows that --transactions wrote */
    /* The error bounds of profile/period_fold.h: the most that one not listed can have taken. */
    PERIOD_MISSED_STATEMENT_NS,
    PERIOD_MISSED_KIND_NS,
    PERIOD_FOLDED_NAMES, /* of files and lock holders, counting repeats */
    /* What the estimates of a polled period rest on. */
    PERIOD_POLLED_NS,
    PERIOD_STATE_SAMPLES,
    PERIOD_WINDOWS,
    PERIOD_TRACED_TRANSACTIONS,
    PERIOD_TRACED_CALLS,
    PERIOD_BRIEF_TRANSACTIONS,  /* inferred from the server's shared counters */
    PERIOD_UNCOUNTED_PROCESSES, /* brief ones, whose transactions are in no count */
    PERIOD_TRACED_PREPARATIONS, /* the traced transactions that only prepared a statement */
    PERIOD_COUNT_COUNT,
};

/* A statement's start, or a system call. */
struct step {
    uint64_t start_ns, duration_ns;
    struct statement *statement;
    const char *call, *file, *wait;
    enum row row;
};

struct transaction {
    pid_t pid;
    bool aborted;
    uint64_t identity_id;
    uint64_t start_ns, latency_ns;
    uint64_t row_ns[ROW_COUNT]; /* of the latency */
    uint64_t calls, wal_bytes, samples;
    struct kind *kind;
    GArray *steps; /* of struct step; only a period's slowest have them */
};

struct entry_key {
    uint64_t identity_id; /* zero for a helper, a pooled entry, and without identities */
    uint64_t subject_id;  /* zero for clients, and for the entry that takes what is folded */
};

/* Its subject is as many of the members as its type has. A period holds references to them. */
struct entry_subject {
    enum entry_type type;
    uint64_t id;
    struct identity *identity;
    const char *helper_type; /* interned */
    pid_t pid;
    struct statement *statement; /* for a backend, the latest that it started; may be NULL */
    struct kind *kind;
};

struct call_percentiles {
    const char *name;
    uint64_t p50_ns, p99_ns, max_ns;
};

struct period_entry {
    struct entry_key key;
    struct entry_subject subject;
    uint64_t metrics[ENTRY_METRIC_COUNT];
    struct tally tally;
    GHashTable *samples; /* a statement's, by stack; NULL for none */
    GArray *percentiles; /* a backend's, of its calls, in place of their histograms; or NULL */
    GArray *slowest;     /* clients' transactions, slowest first; NULL for none */
};

struct period {
    uint64_t start_ns, end_ns; /* zero while it is empty or open */
    bool has_identities;       /* else entries that differ only in their identity are one */
    uint64_t counts[PERIOD_COUNT_COUNT];
    unsigned most_serving;
    unsigned unlisted_backends; /* idle ones, alive at its end, with no entry; not stored */
    /* A window's, which are not stored either. */
    struct queueing queueing;
    uint64_t other_writes;   /* by backends: see profile/write_counts.h */
    struct histogram pauses; /* from the end of a transaction to its backend's next work */
    struct machine_load load;
    struct histogram commits_per_flush, flush_ns;
    /* Its storage and its evidence. Without identities, those are in the entry of all clients. */
    struct tally server;
    GHashTable *settings;                  /* the server's, at its end; strings by string */
    GHashTable *entries[ENTRY_TYPE_COUNT]; /* by key */
    GHashTable *names;                     /* the strings that it owns: see period_name */
};

struct period *period_new(bool has_identities);
void period_free(struct period *period);

typedef struct period Period;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Period, period_free)

/* Adds the entry if it is new. It stays valid until the period is folded. */
struct period_entry *period_entry(struct period *period, const struct entry_subject *subject);

/* As period_entry, for the subject of another period's entry, which may know more of it. */
struct period_entry *period_entry_updated(struct period *period, const struct period_entry *like);

/* The entry that takes what is folded, for one identity. */
struct period_entry *period_rest(struct period *period, enum entry_type type,
                                 struct identity *identity);

/* NULL if it has no entry for those clients. */
struct period_entry *period_clients(const struct period *period, uint64_t identity_id);

/* `type` is interned. */
struct period_entry *period_helper(struct period *period, const char *type);

#define PERIOD_FOREACH(entry_, period, type)                                                       \
    for (struct period_cursor at_ = period_cursor(period, type); !at_.done; at_.done = true)       \
        for (struct period_entry * (entry_);                                                       \
             g_hash_table_iter_next(&at_.iter, NULL, (void **)&(entry_));)

struct period_cursor {
    GHashTableIter iter;
    bool done;
};

struct period_cursor period_cursor(const struct period *period, enum entry_type type);

/* How many entries it has. */
size_t period_size(const struct period *period);

/* The entries of a type, in no order. The list does not own them. */
GPtrArray *period_list(const struct period *period, enum entry_type type);

/*
 * The period's own copy of `text`. Files and lock holders are named by these, since they are too
 * many to intern. All other names in a period are interned or static.
 */
const char *period_name(struct period *period, const char *text);

/* Makes it own exactly the names that it uses. */
void period_own_names(struct period *period);

void entry_add_samples(struct period_entry *entry, struct stack *stack, uint64_t samples);

/* Keeps a copy of the transaction and of `steps`, if it is among the slowest of these clients. */
void period_add_slow(struct period *period, struct period_entry *clients,
                     const struct transaction *transaction, const GArray *steps);

/* Combines a value with a metric: as a sum, a minimum or a maximum, according to the metric. */
void entry_add_metric(struct period_entry *entry, enum entry_metric metric, uint64_t value);

/* Adds one entry's figures to another's, which is in `period`. */
void period_merge_entry(struct period *period, struct period_entry *into,
                        const struct period_entry *from);

/* Commutative and associative in every figure. Where only one value is kept, the later wins. */
void period_merge(struct period *into, const struct period *from);

/* As period_merge, but of the entries only clients and helpers, and without their transactions. */
void period_merge_totals(struct period *into, const struct period *from);

void period_set_settings(struct period *period, GHashTable *settings);

/* Whether a backend's entry stands for a process that outlived the period. */
bool period_backend_is_alive(const struct period *period, const struct period_entry *backend);

uint64_t period_backends_alive(const struct period *period);
uint64_t period_backends_seen(const struct period *period);

/* A metric, summed over the entries of a type. */
uint64_t period_sum(const struct period *period, enum entry_type type, enum entry_metric metric);

/* A counter, summed over every identity's clients. */
uint64_t period_count_clients(const struct period *period, enum counter counter);

/* Defines the recording format for its writer and reader. See docs/recording.md. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/histogram.h"

#define RECORDING_APPLICATION_ID 0x70677478 /* "pgtx" */
#define RECORDING_FORMAT_VERSION 2
#define FIRST_FORMAT_WITH_PERIODS 2

#define MAX_RUN_NS ((int64_t)1 << 58) /* nine years */
#define MAX_FRAMES_PER_STACK 512

/* The heaviest that a whole run's tables hold: see profile/period_fold.h. */
#define MAX_STATEMENTS 2000
#define MAX_KINDS 500
#define MAX_ENDED_BACKENDS 1000
#define MAX_SAMPLE_ROWS 30000

/* The column `identity` of a transaction, from the id of its struct identity. */
#define STORED_IDENTITY(id) ((id) >> 16)

#define MACHINE_COLUMNS                                                                            \
    "busy_ns, throttled_ns, client_cpu_ns, client_thread_cpu_ns, client_thread_queue_ns"

/* Offsets and values in the header of a SQLite file. */
#define SQLITE_HEADER_JOURNAL_MODE 18 /* two bytes */
#define SQLITE_HEADER_IS_WAL 2
#define SQLITE_HEADER_SCHEMA_COOKIE 40

/* This fact rises with each commit, so that a stale WAL can be told from a current one. */
#define COMMITS_FACT "commits"

#define UNKNOWN (-1)

/* Metadata about a whole run. Numbers may be UNKNOWN, and strings NULL. */
struct run_facts {
    char *tool_version, *engine, *started_at;
    char *command; /* "attach", "run" or "demo" */
    char *program; /* the one that "run" ran */
    char *server_version, *data_dir;
    char *host_name, *cpu_model,
        *kernel; /* these and memory_bytes describe the recording machine */
    int64_t memory_bytes;
    int64_t complete;
    int64_t duration_ns;
    int64_t most_backends, backends_seen;
    int64_t protocol_transactions; /* that only prepared a statement; not in any count */
    int64_t lost_events, lost_samples;
    int64_t counts_transactions, counts_aborts, watches_helpers, keeps_transactions;
    int64_t sample_period_ns; /* zero where there was no sampling */
    int64_t cycles, instructions;
    int64_t own_cpu_ns;
    int64_t cores, quota_millicores; /* that the server may use */
    int64_t own_cores;               /* that pgtxprof may use */

    /* From format 2. */
    int64_t untraced_ns; /* in which not every system call was seen */
    int64_t has_rollup;  /* else the stored details are only the heaviest, as of a while ago */
    int64_t statement_error_ns, kind_error_ns, cut_samples, folded_names; /* from folding */
    /* What estimates rest on: see enum period_count. */
    int64_t polled_ns, state_samples, windows, traced_transactions, traced_calls;
    int64_t traced_preparations, brief_transactions, uncounted_processes;
    /* The path to the disk. */
    char *wal_file_system, *wal_mount_point, *wal_mount_options, *wal_device, *wal_device_stack;
    char *data_file_system, *data_device;
    int64_t wal_write_cache, wal_fua, wal_shares_device, reads_kernel_stacks;
    int64_t command_status; /* of the load generator that `run` started, if it failed */
    int64_t is_excerpt;
    int64_t gap_ns; /* between its intervals, when nothing was recorded; not in duration_ns */
    char *selected_database, *selected_user, *selected_application; /* of an excerpt */
};

/* The offset of the recording's end. */
static inline int64_t run_facts_span_ns(const struct run_facts *facts)
{
    return (facts->duration_ns > 0 ? facts->duration_ns : 0) +
           (facts->gap_ns > 0 ? facts->gap_ns : 0);
}

struct fact_field {
    const char *name;
    size_t offset;
    int is_text;
};

/* Ends with a NULL name. */
extern const struct fact_field fact_fields[];

struct run_facts run_facts_unknown(void);
/* Its strings are made printable. */
struct run_facts run_facts_copy(const struct run_facts *facts);
void run_facts_clear(struct run_facts *facts);

/* Fills in the facts that describe this machine. */
void run_facts_describe_host(struct run_facts *facts);

/* The SQL that makes an empty recording of this format. Caller frees. */
char *schema_sql(int64_t version);

/* Column lists, in the order of enum counter and of enum row. */
const char *schema_counter_columns(void);
const char *schema_row_columns(void);

/* A histogram is stored as JSON: [[value, count], ...]. NULL when empty; caller frees. */
char *schema_encode_histogram(const struct histogram *histogram);

/* Adds the encoded values to `histogram`. Returns false for malformed text; NULL means empty. */
bool schema_decode_histogram(const char *text, uint64_t max, struct histogram *histogram);

/* Appends to a JSON array of numbers, after up to four bytes of punctuation. */
void schema_append_number(GString *text, const char *before, uint64_t number);

/*
 * Parses the next number in possibly nested JSON arrays. At the end it returns false with `**text`
 * zero.
 */
bool schema_next_number(const char **text, uint64_t *number);

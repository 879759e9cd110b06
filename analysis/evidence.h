/* Derived facts about a run that several rules share. Unknown values are NaN. */
#pragma once

#include "analysis/measures.h"

/* A pause shorter than this is taken for a round trip and not for think time. */
#define ROUND_TRIP_NS 500e3

/* Other processes are blamed for the run queue once they use this share of the server's CPUs. */
#define CONTENTION_SHARE 0.35

/* How the server's CPUs were used. Amounts are in cores. */
struct cpu_use {
    double cores;   /* available to the server, after its cgroup limit */
    double machine; /* busy, among the CPUs in its affinity mask */
    double backends, helpers, clients;
    double neighbour;     /* other processes and the host, or 0 if too little to blame */
    double throttled;     /* the share of the time in which its cgroup was throttled */
    double client_thread; /* the busiest client thread's running and runnable share of one CPU */
    double client_thread_queued;
    bool client_is_spent; /* the client is CPU-saturated */
};

struct cpu_use cpu_use_of(const struct recording *recording);

/* A tally's on-CPU time, inside and outside system calls. */
double on_cpu_ns(const struct tally *tally);

/*
 * A new backend's wait for its first query is in `connect`. Under a paced load it is client think
 * time, and would dominate a short run, so busy time excludes it.
 */
#define OPENING_PAUSE_WAIT "Client:ClientRead"
bool is_opening_pause(const struct item *wait);
double opening_pause_ns(const struct tally *tally);
double busy_time_ns(const struct tally *tally);

/*
 * Whether the server holds the load back, however many other connections idle: backends queue, or
 * those that do the work hardly pause.
 */
bool is_saturated(const struct recording *recording);

struct group_commit {
    double by_backends, by_wal_writer, by_others; /* flushes */
    double commits_per_flush;                     /* of the commits whose flush was seen */
    double flush_ns;                              /* the mean */
    double device_busy; /* the share of the time in which WAL was being written or flushed */
    double unseen;      /* the share of commits that an unwatched process flushed */
};

struct group_commit group_commit_of(const struct recording *recording);

/* The tally of one type of helper process, or NULL if none was watched. */
const struct tally *helper_tally(const struct recording *recording, const char *type);

/* A row's time, in the backends and all helpers together. */
double row_ns_everywhere(const struct recording *recording, enum row row);

/* The part of `data_read` in which backends waited for the I/O workers of PostgreSQL 18. */
uint64_t io_worker_wait_ns(const struct recording *recording);

/* The statement with the most time in `row`, if it has at least `min_share` of it. */
const struct scope *statement_leading(const struct recording *recording, enum row row,
                                      double min_share);

/* The mean latency, and the part of it that is in `row`. */
double mean_latency_ns(const struct tally *tally);
double latency_row_ns(const struct tally *tally, enum row row);

/* The share of the time that is due to lost events, and the limit for a conclusive verdict. */
#define MAX_LOST_SHARE 0.05
double lost_share(const struct recording *recording);

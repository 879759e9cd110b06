/* The rows of the budget. Their names are a contract with users' scripts. */
#pragma once

#include <stdbool.h>

enum row {
    ROW_WAL_SYNC,
    ROW_WAL_WRITE,
    ROW_WAL_INIT,
    ROW_WAL_WAIT,
    ROW_COMMIT_DELAY,
    ROW_REPLICATION,
    ROW_DATA_READ,
    ROW_DATA_WRITE,
    ROW_DATA_SYNC,
    ROW_TEMP_IO,
    ROW_FILE_META,
    ROW_LOG_WRITE,
    ROW_LOCK,
    ROW_LWLOCK,
    ROW_WORKERS,
    ROW_NETWORK,
    ROW_CLIENT,
    ROW_IDLE,
    ROW_CONNECT,
    ROW_SLEEP,
    ROW_CPU,
    ROW_CPU_QUEUE,
    ROW_TRACER,
    ROW_OTHER,
    ROW_COUNT,
    ROW_NONE = ROW_COUNT,
};

/* NULL for ROW_NONE. */
const char *row_name(enum row row);

/* ROW_NONE for NULL or an unknown name. */
enum row row_named(const char *name);

/* For a verdict: "WAL flush". */
const char *row_title(enum row row);

/* Completes "The backend was ...": "flushing WAL". */
const char *row_activity(enum row row);

/* Spent in file I/O, so it divides into time on the CPU and time blocked on a device. */
bool row_is_io(enum row row);

/* Spent waiting for another backend to let go of something. */
static inline bool row_is_contention(enum row row)
{
    return row == ROW_WAL_WAIT || row == ROW_LOCK || row == ROW_LWLOCK;
}

/* Spent making a commit durable. */
static inline bool row_is_commit(enum row row)
{
    return row <= ROW_REPLICATION;
}

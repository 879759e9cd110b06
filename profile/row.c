#include "profile/row.h"

#include <string.h>

static const struct {
    const char *name, *title, *activity;
    bool io;
} rows[ROW_COUNT + 1] = {
    [ROW_WAL_SYNC] = {"wal_sync", "WAL flush", "flushing WAL", true},
    [ROW_WAL_WRITE] = {"wal_write", "WAL writes", "writing WAL", true},
    [ROW_WAL_INIT] = {"wal_init", "new WAL segments", "making new WAL segments", true},
    [ROW_WAL_WAIT] = {"wal_wait", "group commit", "waiting for another process's WAL flush"},
    [ROW_COMMIT_DELAY] = {"commit_delay", "commit_delay", "sleeping for commit_delay"},
    [ROW_REPLICATION] = {"replication", "synchronous replication", "waiting for a standby"},
    [ROW_DATA_READ] = {"data_read", "data reads", "reading data files", true},
    [ROW_DATA_WRITE] = {"data_write", "data writes", "writing data files", true},
    [ROW_DATA_SYNC] = {"data_sync", "data syncs", "syncing data files", true},
    [ROW_TEMP_IO] = {"temp_io", "temporary files", "reading and writing temporary files", true},
    [ROW_FILE_META] = {"file_meta", "file operations", "opening, sizing and removing files", true},
    [ROW_LOG_WRITE] = {"log_write", "the server log", "writing the server log", true},
    [ROW_LOCK] = {"lock", "locks", "waiting for a lock"},
    [ROW_LWLOCK] = {"lwlock", "lightweight locks", "waiting for a lightweight lock"},
    [ROW_WORKERS] = {"workers", "parallel workers", "waiting for parallel workers"},
    [ROW_NETWORK] = {"network", "the network", "sending to and receiving from the client"},
    [ROW_CLIENT] = {"client", "the client", "waiting for the client inside a transaction"},
    [ROW_IDLE] = {"idle", "demand", "waiting for the client between transactions"},
    [ROW_CONNECT] = {"connect", "connecting", "starting and ending connections"},
    [ROW_SLEEP] = {"sleep", "sleeping", "sleeping"},
    [ROW_CPU] = {"cpu", "CPU", "computing"},
    [ROW_CPU_QUEUE] = {"cpu_queue", "waiting for a CPU", "waiting for a CPU"},
    [ROW_TRACER] = {"tracer", "the tracer", "held by the ptrace engine"},
    [ROW_OTHER] = {"other", "other calls and waits", "in other calls and waits"},
    [ROW_NONE] = {NULL, "unknown", "doing something unknown"},
};

const char *row_name(enum row row)
{
    return rows[row].name;
}

enum row row_named(const char *name)
{
    for (enum row row = 0; name && row < ROW_COUNT; row++)
        if (strcmp(rows[row].name, name) == 0)
            return row;
    return ROW_NONE;
}

const char *row_title(enum row row)
{
    return rows[row].title;
}

const char *row_activity(enum row row)
{
    return rows[row].activity;
}

bool row_is_io(enum row row)
{
    return rows[row].io;
}

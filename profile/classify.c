#include "profile/classify.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/syscall.h>

#include "tracer/calls.h"

/* The first match wins. Letter case differs between versions, and is ignored. */
static const struct {
    const char *pattern;
    enum row row;
    bool decides;
} wait_rules[] = {
    {CLIENT_READ, ROW_IDLE, true},
    {"Client:WalSenderWaitForWAL", ROW_IDLE, true},
    {"Client:@(ClientWrite|SSLOpenServer|GSSOpenServer|WalSenderWriteData)", ROW_NETWORK, true},
    {"Activity:*", ROW_IDLE, true},
    {"Lock:*", ROW_LOCK, true},
    {"IPC:RecoveryConflict*", ROW_LOCK, true}, /* replay waits for virtual transactions' locks */
    {"LWLock:WALWrite", ROW_WAL_WAIT, true},
    {"@(IPC|LWLock):@(BufferIO|AioUringCompletion)", ROW_DATA_READ, true},
    {"@(LWLock|BufferPin|Buffer):*", ROW_LWLOCK, true},
    {"IPC:@(ProcArray|Xact)GroupUpdate", ROW_LWLOCK, true},
    {"IPC:SyncRep", ROW_REPLICATION, true},
    {"IPC:@(ExecuteGather|BgWorker*|BtreePage|Hash*|MessageQueue*|Parallel*)", ROW_WORKERS, true},
    {"Timeout:SpinDelay", ROW_LWLOCK, true},
    {"Timeout:CommitDelay", ROW_COMMIT_DELAY, true},
    {"Timeout:#*", ROW_NONE, false},
    {"Timeout:*", ROW_SLEEP, true},
    {"IO:WAL@(Init|Copy)*", ROW_WAL_INIT, true},
    {"IO:WALSync", ROW_WAL_SYNC, true},
    {"IO:Aio*", ROW_DATA_READ, true},
    {"IO:WALWrite", ROW_WAL_WRITE, false},
    {"IO:@(DataFile|SLRU|TwophaseFile)@(Read|Prefetch)", ROW_DATA_READ, false},
    {"IO:@(DataFile|SLRU|TwophaseFile)@(Write|Extend|Flush)", ROW_DATA_WRITE, false},
    {"IO:@(DataFile|SLRU|TwophaseFile)*Sync", ROW_DATA_SYNC, false},
    {"IO:BufFile@(Read|Write)", ROW_TEMP_IO, false},
    {"@(IO:|#)*", ROW_NONE, false}, /* the second is a class that has only its number */
    {"*", ROW_OTHER, true},
};

static const struct {
    enum row read, write, sync;
} file_rules[FILE_CLASS_COUNT] = {
    [FILE_WAL] = {ROW_OTHER, ROW_WAL_WRITE, ROW_WAL_SYNC},
    [FILE_NEW_WAL] = {ROW_WAL_INIT, ROW_WAL_INIT, ROW_WAL_INIT},
    [FILE_WAL_DIRECTORY] = {ROW_OTHER, ROW_OTHER, ROW_WAL_INIT},
    [FILE_RELATION] = {ROW_DATA_READ, ROW_DATA_WRITE, ROW_DATA_SYNC},
    [FILE_SLRU] = {ROW_DATA_READ, ROW_DATA_WRITE, ROW_DATA_SYNC},
    [FILE_TEMP] = {ROW_TEMP_IO, ROW_TEMP_IO, ROW_TEMP_IO},
    [FILE_LOG] = {ROW_OTHER, ROW_LOG_WRITE, ROW_LOG_WRITE},
    [FILE_CLIENT] = {ROW_NETWORK, ROW_NETWORK, ROW_OTHER},
    [FILE_OTHER] = {ROW_OTHER, ROW_OTHER, ROW_OTHER},
};

/* A background worker has no wait event of its own for its main loop, and uses an extension's. */
#define HELPER_IDLE_WAITS                                                                          \
    "@(Activity:*|Extension:*|Timeout:!(SpinDelay|CommitDelay|PgSleep)|"                           \
    "Client:@(WalSenderWait?(For)WAL|WaitForStandbyConfirmation)|"                                 \
    "IPC:@(RecoveryPause|WalReceiverWaitStart))"

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

struct wait classify_wait(const char *name)
{
    size_t i = 0;

    while (!matches(wait_rules[i].pattern, name) && i + 1 < G_N_ELEMENTS(wait_rules))
        i++;
    return (struct wait){name, wait_rules[i].row, wait_rules[i].decides,
                         strcmp(name, CLIENT_READ) == 0, matches(HELPER_IDLE_WAITS, name)};
}

const struct wait *classify_interned_wait(const char *name)
{
    const guint most_waits = 4096;
    static _Thread_local GHashTable *waits;
    struct wait *wait;

    if (!waits)
        waits = g_hash_table_new(NULL, NULL);
    wait = g_hash_table_lookup(waits, name);
    if (name && !wait && g_hash_table_size(waits) < most_waits) {
        wait = g_new(struct wait, 1);
        *wait = classify_wait(name);
        g_hash_table_insert(waits, (void *)name, wait);
    }
    return wait;
}

static enum row row_of_io(const struct call_facts *call, enum call_kind kind)
{
    enum file_class file_class =
        call->descriptor.file ? call->descriptor.file->file_class : FILE_OTHER;

    if (file_class == FILE_OTHER && call->wait && call->wait->row != ROW_NONE)
        return call->wait->row;
    if (kind == CALL_READ || kind == CALL_RECEIVE || kind == CALL_PREFETCH)
        return file_rules[file_class].read;
    if (file_class == FILE_WAL && kind == CALL_WRITE && call->descriptor.syncs)
        return ROW_WAL_SYNC;
    /* A flush has a wait event. A segment that is being recycled gets an fsync with none. */
    if (file_class == FILE_WAL && kind == CALL_SYNC && call->knows_waits && !call->wait &&
        call->event->nr == SYS_fsync)
        return ROW_WAL_INIT;
    return kind == CALL_SYNC ? file_rules[file_class].sync : file_rules[file_class].write;
}

bool classify_helper_is_idle(const struct call_facts *call)
{
    enum call_kind kind = call_kind_of(call->event->nr);

    if (call->wait)
        return call->wait->idles_helper;
    /* PostgreSQL 13 has no wait event for the checkpointer's sleep or the logger's main loop. */
    return (kind == CALL_POLL && call->knows_waits) ||
           (kind == CALL_SLEEP && !(call->event->state.flags & STATE_COMMIT_DELAY));
}

enum row classify_call(const struct call_facts *call)
{
    enum call_kind kind = call_kind_of(call->event->nr);
    const struct file *file = call->descriptor.file;

    /* A signal handler's calls carry the wait event that it interrupted, and flush nothing. */
    if (call->wait && call->wait->row == ROW_WAL_SYNC && kind != CALL_SYNC)
        return ROW_OTHER;
    if (call->wait && call->wait->decides)
        return call->wait->for_client && call->in_transaction ? ROW_CLIENT : call->wait->row;
    if (kind >= CALL_READ && kind <= CALL_PREFETCH)
        return row_of_io(call, kind);
    if (kind >= CALL_CLOSE && kind <= CALL_OPENAT)
        return call->making_segment || (file && file->file_class == FILE_NEW_WAL) ? ROW_WAL_INIT
                                                                                  : ROW_FILE_META;
    if (kind == CALL_SLEEP)
        return call->event->state.flags & STATE_COMMIT_DELAY ? ROW_COMMIT_DELAY : ROW_SLEEP;
    return ROW_OTHER;
}

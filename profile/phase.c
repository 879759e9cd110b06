/*
 * A stack is read from the inside out. The first frame that a rule knows sets the phase, and a
 * frame further out changes it only if its rule claims that phase: an index lookup is `index` under
 * the executor, but `plan` under the planner.
 *
 * A stripped build shows exported functions only, and a tail call leaves no frame even of those, so
 * each rule lists the entry points of its phase and also what they call. Static functions are
 * listed where a build with symbols gains by it.
 */
#include "profile/phase.h"

#include <string.h>

#include "base/text.h"

enum phase {
    OTHER,
    PARSE,
    PLAN,
    EXECUTE,
    INDEX,
    WAL_INSERT,
    COMMIT,
    TRIGGER,
    JIT,
    PROTOCOL,
    TLS,
    KERNEL,
};

static const char *const phase_names[] = {
    [OTHER] = "other", [PARSE] = "parse",           [PLAN] = "plan",     [EXECUTE] = "execute",
    [INDEX] = "index", [WAL_INSERT] = "wal_insert", [COMMIT] = "commit", [TRIGGER] = "trigger",
    [JIT] = "jit",     [PROTOCOL] = "protocol",     [TLS] = "tls",       [KERNEL] = "kernel",
};

#define BIT(phase) (1U << (phase))
#define EVERY_PHASE (~0U)

struct rule {
    enum phase phase;
    unsigned claims;
    /* For functions that every statement calls, and that mostly find nothing to do. */
    unsigned min_frames_inside;
    bool innermost_only;
    bool last_resort; /* counts only if no other rule gives the stack a phase */
    const char *const *functions;
    const char *const *modules;
};

/* For each frame the first rule that matches counts. */
static const struct rule rules[] = {
    {
        .phase = TRIGGER,
        .claims = EVERY_PHASE,
        .functions = NAMES("ExecCallTriggerFunc", "AfterTriggerExecute", "RI_FKey_check*",
                           "RI_FKey_cascade*", "RI_FKey_noaction*", "RI_FKey_restrict*",
                           "RI_FKey_set*", "plpgsql_exec_trigger", "plpgsql_exec_event_trigger"),
    },
    {
        .phase = TRIGGER,
        .claims = EVERY_PHASE,
        .min_frames_inside = 2,
        .functions =
            NAMES("AfterTriggerEndQuery", "AfterTriggerFireDeferred", "AfterTriggerSetState",
                  "ExecBR*", "ExecBS*", "ExecAR*", "ExecAS*", "ExecIR*"),
    },
    {
        .phase = JIT,
        .modules = NAMES("[jit]", "llvmjit.so", "libLLVM*"),
    },
    {
        .phase = JIT, /* loading LLVM */
        .min_frames_inside = 2,
        .functions = NAMES("jit_compile_expr", "jit_release_context"),
    },
    {
        /* Not libcrypto, which also serves md5() and pgcrypto: its callers decide. */
        .phase = TLS,
        .claims = BIT(PROTOCOL),
        .functions = NAMES("be_tls_*", "be_gssapi_read", "be_gssapi_write", "secure_open_*"),
        .modules = NAMES("libssl.so*"),
    },
    {
        /* Reading the catalogs belongs to whoever asked. */
        .phase = OTHER,
        .claims = BIT(INDEX) | BIT(EXECUTE),
        .functions =
            NAMES("systable_*", "SearchCatCache*", "SearchSysCache*", "RelationIdGetRelation"),
    },
    {
        /* A backend's start runs a transaction that is not the client's. */
        .phase = OTHER,
        .claims = BIT(COMMIT) | BIT(INDEX) | BIT(EXECUTE),
        .functions = NAMES("InitPostgres"),
    },
    {
        .phase = PARSE,
        .claims = BIT(INDEX) | BIT(EXECUTE),
        .functions = NAMES("pg_parse_query", "raw_parser", "base_yy*", "core_yy*", "parse_analyze*",
                           "pg_analyze_and_*", "pg_rewrite_query", "QueryRewrite", "transformStmt",
                           "transformTopLevelStmt", "transformExpr", "JumbleQuery",
                           "CreateCachedPlan", "CompleteCachedPlan", "SaveCachedPlan"),
    },
    {
        /* Claims parsing too: a cached plan that has gone stale is analysed again. */
        .phase = PLAN,
        .claims = BIT(PARSE) | BIT(INDEX) | BIT(EXECUTE),
        .functions = NAMES("pg_plan_quer*", "planner", "standard_planner", "subquery_planner",
                           "query_planner", "make_one_rel", "create_plan", "set_plan_references",
                           "GetCachedPlan", "CachedPlan*", "FetchPreparedStatement",
                           "RevalidateCachedQuery", "ReleaseCachedPlan", "DropCachedPlan"),
    },
    {
        /* Starting and ending a transaction, with the commit record and its flush. */
        .phase = COMMIT,
        .claims = BIT(WAL_INSERT) | BIT(INDEX) | BIT(EXECUTE),
        .functions =
            NAMES("CommitTransaction*", "StartTransaction*", "AbortTransaction", "AbortCurrent*",
                  "PrepareTransaction", "FinishPreparedTransaction", "EndPrepare",
                  "RecordTransaction*", "XactLog*", "AtEOXact_*", "AtCommit_*", "AtAbort_*",
                  "AtStart_*", "PreCommit_*", "ProcArrayEndTransaction", "ProcReleaseLocks",
                  "TransactionIdCommitTree", "TransactionIdAsyncCommitTree", "XLogSetAsyncXactLSN",
                  "SyncRepWaitForLSN", "VirtualXactLockTable*", "CallXactCallbacks"),
    },
    {
        .phase = WAL_INSERT,
        .functions =
            NAMES("XLogInsert", "XLogInsertRecord", "XLogBeginInsert", "XLogRegister*", "XLogFlush",
                  "XLogBackgroundFlush", "XLogSaveBufferForHint", "log_newpage*", "log_heap_*"),
    },
    {
        .phase = INDEX,
        .functions = NAMES("index_insert", "index_getnext_*", "index_getbitmap", "index_beginscan*",
                           "index_rescan", "index_endscan", "index_build", "index_bulk_delete",
                           "ExecInsertIndexTuples", "ExecCheckIndexConstraints", "_bt_*",
                           "btinsert", "btgettuple", "btgetbitmap", "btbeginscan", "btrescan",
                           "btendscan", "_hash_*", "gininsert", "gingetbitmap", "gistinsert",
                           "gistget*", "spginsert", "spgget*", "brininsert", "bringetbitmap"),
    },
    {
        .phase = PROTOCOL,
        .functions =
            NAMES("pq_*", "secure_*", "socket_*", "internal_flush*", "printtup*", "SocketBackend",
                  "ReadyForQuery", "BeginCommand", "EndCommand", "NullCommand",
                  "SendRowDescriptionMessage", "CreateDestReceiver", "SetRemoteDestReceiverParams",
                  "ProcessClientReadInterrupt", "ClientAuthentication", "ReportChangedGUCOptions"),
    },
    {
        /* index_fetch_heap is the visit to the table that follows a step through an index. */
        .phase = EXECUTE,
        .functions =
            NAMES("Exec*", "standard_Executor*", "Portal*", "CreatePortal", "GetPortalByName",
                  "ProcessQuery", "ProcessUtility", "standard_ProcessUtility", "CreateQueryDesc",
                  "FreeQueryDesc", "FreeExecutorState", "SPI_execute*", "index_fetch_heap",
                  "heap_insert", "heap_multi_insert", "heap_update", "heap_delete", "heap_getnext*",
                  "DoCopy", "CopyFrom", "NextCopyFrom", "fmgr_sql", "ParallelQueryMain",
                  "GetTransactionSnapshot", "PushActiveSnapshot*", "PopActiveSnapshot"),
        .modules = NAMES("plpgsql.so"),
    },
    {
        /* Decoding and announcing a message, unless some other phase asked for it. */
        .phase = PROTOCOL,
        .last_resort = true,
        .functions =
            NAMES("pg_client_to_server", "pg_any_to_server", "makeParamList", "getTypeInputInfo",
                  "getTypeBinaryInputInfo", "OidInputFunctionCall", "OidReceiveFunctionCall",
                  "SetCurrentStatementStartTimestamp", "pgstat_report_activity", "set_ps_display*"),
    },
    {
        /* The message loop, into which compilers fold the handlers of Bind and Execute. */
        .phase = PROTOCOL,
        .innermost_only = true,
        .functions = NAMES("PostgresMain", "exec_bind_message", "exec_execute_message"),
    },
};

static const struct rule *rule_of(const struct frame *frame, unsigned frames_inside)
{
    const char *slash = strrchr(frame->module, '/');
    const char *file = slash ? slash + 1 : frame->module;

    for (const struct rule *rule = rules; rule < rules + G_N_ELEMENTS(rules); rule++) {
        if (frames_inside < rule->min_frames_inside || (rule->innermost_only && frames_inside > 0))
            continue;
        if (text_matches_any(file, rule->modules) ||
            (frame->named && text_matches_any(frame->name, rule->functions)))
            return rule;
    }
    return NULL;
}

static bool is_in_an_engine(const struct frame *const *frames, unsigned depth)
{
    for (unsigned i = 0; i < depth && frames[i]->kernel; i++)
        if (text_matches_any(frames[i]->name,
                             NAMES("trace_syscall_e*", "__traceiter_sys_e*", "__bpf_trace_sys_e*",
                                   "bpf_trace_run*", "ptrace_stop", "ptrace_notify")))
            return true;
    return false;
}

const char *phase_of_stack(const struct frame *const *frames, unsigned depth)
{
    enum phase phase = OTHER, last_resort = OTHER;

    if (depth > 0 && frames[0]->kernel)
        return is_in_an_engine(frames, depth) ? OWN_PHASE : phase_names[KERNEL];
    for (unsigned i = 0; i < depth; i++) {
        const struct rule *rule = rule_of(frames[i], i);

        if (rule && rule->last_resort)
            last_resort = rule->phase;
        else if (rule && (phase == OTHER || (rule->claims & BIT(phase))))
            phase = rule->phase;
    }
    return phase_names[phase == OTHER ? last_resort : phase];
}

bool stack_is_between_statements(const struct frame *const *frames, unsigned depth)
{
    bool has_protocol = false;

    for (; depth > 0 && frames[0]->kernel; depth--)
        frames++;
    for (unsigned i = 0; i < depth; i++) {
        const struct rule *rule = rule_of(frames[i], i);

        if (rule && rule->phase != TLS && (rule->phase != PROTOCOL || rule->last_resort))
            return false;
        has_protocol |= rule != NULL;
    }
    return has_protocol;
}

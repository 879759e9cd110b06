/* Phases of made-up stacks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "profile/phase.h"

#define MAX_DEPTH 16

struct made_up_stack {
    GStrv words;
    struct frame frames[MAX_DEPTH];
    const struct frame *pointers[MAX_DEPTH];
    unsigned depth;
};

/* Innermost first. A frame is "function" or "function@module"; one with a '+' has no symbol. */
static void make_up(struct made_up_stack *stack, const char *text)
{
    stack->words = g_strsplit(text, " ", MAX_DEPTH);
    for (stack->depth = 0; stack->words[stack->depth]; stack->depth++) {
        char *word = stack->words[stack->depth], *at = strchr(word, '@');

        if (at)
            *at = '\0';
        stack->frames[stack->depth] = (struct frame){
            .name = word,
            .module = at ? at + 1 : "/usr/bin/postgres",
            .named = !strchr(word, '+'),
            .kernel = at && strcmp(at + 1, "[kernel]") == 0,
        };
        stack->pointers[stack->depth] = &stack->frames[stack->depth];
    }
}

static void assert_phase(const char *expected, const char *text)
{
    struct made_up_stack stack;
    const char *phase;

    make_up(&stack, text);
    phase = phase_of_stack(stack.pointers, stack.depth);
    g_strfreev(stack.words);
    if (strcmp(phase, expected) != 0)
        fail_msg("%s, not %s, for: %s", phase, expected, text);
}

static bool is_between_statements(const char *text)
{
    struct made_up_stack stack;
    bool is_between;

    make_up(&stack, text);
    is_between = stack_is_between_statements(stack.pointers, stack.depth);
    g_strfreev(stack.words);
    return is_between;
}

static void test_only_talk_outside_the_executor_is_between_statements(G_GNUC_UNUSED void **state)
{
    assert_true(is_between_statements("__sys_sendto@[kernel] send secure_write PostgresMain"));
    assert_true(is_between_statements("SSL_read@/lib/libssl.so.3 secure_read pq_getbyte"));
    assert_false(is_between_statements("__sys_sendto@[kernel] send secure_write PortalRun"));
    assert_false(is_between_statements("do_fsync@[kernel] fdatasync XLogFlush PostgresMain"));
    assert_false(is_between_statements("palloc postgres+0x10 PostgresMain"));
}

static void test_the_innermost_known_frame_decides(G_GNUC_UNUSED void **state)
{
    assert_phase("parse", "palloc base_yyparse raw_parser postgres+0x10 PostgresMain");
    assert_phase("execute", "heap_insert postgres+0x20 standard_ExecutorRun PortalRun");
    assert_phase("index", "_bt_compare btgettuple index_getnext_tid ExecScan PortalRun");
    assert_phase("execute", "heap_hot_search_buffer index_fetch_heap index_getnext_slot ExecScan");
    assert_phase("wal_insert", "XLogInsert _bt_doinsert ExecInsertIndexTuples PortalRun");
    assert_phase("plan", "standard_planner GetCachedPlan SPI_execute_plan PortalRun");
    assert_phase("protocol", "pq_sendcountedtext postgres+0x30 standard_ExecutorRun");
    assert_phase("kernel", "vfs_write@[kernel] pwrite XLogFlush CommitTransactionCommand");
    assert_phase(OWN_PHASE, "memcpy@[kernel] __bpf_trace_sys_enter@[kernel] lseek");
    assert_phase(OWN_PHASE, "bpf_trace_run2@[kernel] do_exit@[kernel] _exit");
    assert_phase("kernel", "bpf_lsm_socket_recvmsg@[kernel] sock_recvmsg@[kernel] recv");
    assert_phase(OWN_PHASE, "schedule@[kernel] ptrace_stop@[kernel] lseek");
}

static void test_catalog_lookups_belong_to_their_caller(G_GNUC_UNUSED void **state)
{
    assert_phase("parse", "_bt_first index_getnext_slot systable_getnext transformStmt");
    assert_phase("plan", "index_fetch_heap systable_getnext SearchSysCache1 standard_planner");
    assert_phase("execute", "_bt_first systable_getnext ExecInitNode standard_ExecutorStart");
    assert_phase("other", "_bt_first systable_getnext PostgresMain");
}

static void test_planning_includes_what_it_runs(G_GNUC_UNUSED void **state)
{
    assert_phase("plan", "ExecInitExpr evaluate_expr subquery_planner");
    assert_phase("plan", "_bt_first index_getnext_tid scalarineqsel query_planner");
    assert_phase("plan", "transformStmt pg_analyze_and_rewrite_withcb postgres+0x40 GetCachedPlan");
}

static void test_the_commit_record_and_its_flush_are_commit(G_GNUC_UNUSED void **state)
{
    assert_phase("commit", "XLogInsert XactLogCommitRecord postgres+0x50 PostgresMain");
    assert_phase("commit", "LWLockAcquire XLogFlush postgres+0x50 CommitTransactionCommand");
    assert_phase("wal_insert", "XLogFlush FlushBuffer heap_insert PortalRun");
}

static void test_work_under_a_trigger_is_trigger(G_GNUC_UNUSED void **state)
{
    assert_phase("trigger", "XLogInsert heap_insert SPI_execute_plan ExecBRInsertTriggers");
    assert_phase("trigger", "btgettuple RI_FKey_check_ins CommitTransactionCommand");
    assert_phase("trigger", "pg_plan_query plpgsql.so+0x60@/lib/plpgsql.so AfterTriggerEndQuery");
    assert_phase("execute", "ExecARInsertTriggers standard_ExecutorRun");
    assert_phase("commit", "postgres+0x70 AfterTriggerFireDeferred CommitTransactionCommand");
}

static void test_libcrypto_is_tls_only_for_the_connection(G_GNUC_UNUSED void **state)
{
    assert_phase("tls", "EVP_CipherUpdate@/lib/libcrypto.so.3 SSL_write@/lib/libssl.so.3 "
                        "secure_write ReadyForQuery");
    assert_phase("tls", "secure_raw_read be_tls_read secure_read pq_getbyte");
    assert_phase("protocol", "recv secure_raw_read secure_read pq_getbyte");
    assert_phase("execute", "MD5_Update@/lib/libcrypto.so.3 md5_text ExecScan");
}

static void test_compiling_and_compiled_code_are_jit(G_GNUC_UNUSED void **state)
{
    assert_phase("jit", "malloc libLLVM-14.so.1+0x80@/lib/libLLVM-14.so.1 ExecScan");
    assert_phase("jit", "int4pl [jit]@[jit]");
    assert_phase("execute", "jit_compile_expr ExecInitQual");
}

static void test_decoding_is_protocol_only_for_a_message(G_GNUC_UNUSED void **state)
{
    assert_phase("protocol", "int4in OidInputFunctionCall PostgresMain");
    assert_phase("parse", "int4in OidInputFunctionCall transformExpr PostgresMain");
    assert_phase("protocol", "PostgresMain PostmasterMain main");
}

static void test_what_is_unknown_is_other(G_GNUC_UNUSED void **state)
{
    assert_phase("other", "");
    assert_phase("other", "pgstat_report_stat PostgresMain");
    assert_phase("other", "XLogInsertAllowed PostgresMain");
    assert_phase("other", "XLog PostgresMain");
    assert_phase("other", "Exec+0x90@/lib/Exec PostgresMain");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_innermost_known_frame_decides),
        cmocka_unit_test(test_only_talk_outside_the_executor_is_between_statements),
        cmocka_unit_test(test_catalog_lookups_belong_to_their_caller),
        cmocka_unit_test(test_planning_includes_what_it_runs),
        cmocka_unit_test(test_the_commit_record_and_its_flush_are_commit),
        cmocka_unit_test(test_work_under_a_trigger_is_trigger),
        cmocka_unit_test(test_libcrypto_is_tls_only_for_the_connection),
        cmocka_unit_test(test_compiling_and_compiled_code_are_jit),
        cmocka_unit_test(test_decoding_is_protocol_only_for_a_message),
        cmocka_unit_test(test_what_is_unknown_is_other),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* spill: a sort, a hash table or an index build outgrows its memory and uses temporary files. */
#include <math.h>
#include <string.h>

#include "analysis/evidence.h"
#include "analysis/plans.h"
#include "analysis/rules/statements.h"
#include "profile/files.h"

/* Narrow rows take about this many times more room in memory than in a temporary file. */
#define EXPANSION 4

#define KB 1024.0
#define MB (1024 * KB)
#define MOST_BYTES (1024 * MB)
#define MOST_MULTIPLIER 16
#define DEFAULT_WORK_BYTES (4 * MB)
#define DEFAULT_MAINTENANCE_BYTES (64 * MB)

/* All the backends that spill at one time may have this share of the machine's memory. */
#define MEMORY_SHARE 0.25

#define SPILLING                                                                                   \
    NAMES("BufFile*", "LogicalTape*", "OpenTemporaryFile*", "ExecHashJoinSaveTuple",               \
          "ExecHashJoinGetSavedTuple", "ExecHashJoinNewBatch", "ExecHashIncreaseNumBatches",       \
          "sts_*", "hashagg_spill*", "hashagg_batch_read", "mergeruns", "mergeonerun")

enum spiller {
    SPILLER_UNKNOWN,
    SPILLER_SORT,
    SPILLER_HASH,
    SPILLER_STORE,
    SPILLER_INDEX,
};

static const char *const spiller_names[] = {
    [SPILLER_UNKNOWN] = "A sort or a hash table",
    [SPILLER_SORT] = "A sort",
    [SPILLER_HASH] = "A hash table",
    [SPILLER_STORE] = "The stored result of a function, a CTE, a window or a cursor",
    [SPILLER_INDEX] = "The sort of an index build",
};

static enum spiller spiller_of_stack(const struct sampled_stack *stack)
{
    if (stack_has(stack, NAMES("index_build", "btbuild", "_bt_parallel_build_main", "cluster_rel",
                               "validate_index")))
        return SPILLER_INDEX;
    /* A node's own functions have returned before it calls its child, so these do not nest. */
    if (stack_has(stack, NAMES("tuplesort_*")))
        return SPILLER_SORT;
    return stack_has(stack, NAMES("tuplestore_*")) ? SPILLER_STORE
           : stack_has(stack, NAMES("ExecHash*", "ExecParallelHash*", "sts_*", "hashagg_*",
                                    "LogicalTape*", "BufFileRead*"))
               ? SPILLER_HASH
               : SPILLER_UNKNOWN;
}

static const void *spiller_key(const struct sampled_stack *stack, const void *data G_GNUC_UNUSED)
{
    enum spiller spiller = spiller_of_stack(stack);

    return spiller == SPILLER_UNKNOWN ? NULL : &spiller_names[spiller];
}

static enum spiller spiller_of(const struct scope *statement, const SampleSet *spilling)
{
    const char *const *leader = samples_leader(spilling, spiller_key, NULL, NULL);

    if (g_regex_match_simple("^(create (unique )?index|reindex|cluster|vacuum)\\b", statement->name,
                             G_REGEX_CASELESS, 0))
        return SPILLER_INDEX;
    return leader ? (enum spiller)(leader - spiller_names) : SPILLER_UNKNOWN;
}

/*
 * What is written is read back once. Files are not kept by statement, so their time divides it.
 * Windows may hold too little of that time or of the calls, and the larger estimate is the safer.
 */
static double written_bytes(const struct rule_input *input, const struct scope *statement)
{
    const struct tally *total = input->recording->total;
    const struct item *files = item_in_group(total, ITEM_FILE, FILE_TEMP);
    uint64_t all_ns = total->row_ns[ROW_TEMP_IO];

    if (!files || !files->bytes)
        return NAN;
    if (input->recording->facts.polled_ns > 0)
        all_ns = MIN(all_ns, files->ns);
    return per_execution(input, statement,
                         (double)files->bytes / 2 *
                             ratio(statement->tally.row_ns[ROW_TEMP_IO], all_ns));
}

static double most_affordable(const struct recording *recording, const struct scope *statement)
{
    double at_once = ceil(ratio(tally_busy_ns(&statement->tally), recording->facts.duration_ns));
    double memory = (double)recording->facts.memory_bytes;

    return memory > 0
               ? fmin(exp2(floor(log2(MEMORY_SHARE * memory / fmax(at_once, 1)))), MOST_BYTES)
               : MOST_BYTES;
}

static void set_memory(struct finding *finding, const char *name, double bytes)
{
    g_autofree char *value = g_strdup_printf("%.0fMB", bytes / MB);

    finding_add_session_setting(finding, name, value);
}

static void prescribe(const struct recording *recording, const struct scope *statement,
                      enum spiller spiller, double written, struct finding *finding)
{
    const char *name = spiller == SPILLER_INDEX ? "maintenance_work_mem" : "work_mem";
    double present = KB * setting_number(recording, name);
    double multiplier =
        spiller == SPILLER_HASH ? fmax(setting_number(recording, "hash_mem_multiplier"), 1) : 1;
    /* A file is not made until the limit is reached. fmax passes over what is unknown. */
    double limit = present > 0                ? present
                   : spiller == SPILLER_INDEX ? DEFAULT_MAINTENANCE_BYTES
                                              : DEFAULT_WORK_BYTES;
    double needed = fmax(fmax(EXPANSION * fmax(written, limit), 2 * limit * multiplier), MB);
    double wanted = exp2(ceil(log2(needed)));
    double offered = fmin(wanted, fmax(most_affordable(recording, statement), MB));

    if (present > 0)
        finding_add_evidence(finding, "In one of the backends, %s%s is %s.", name,
                             multiplier > 1 ? " times hash_mem_multiplier" : "",
                             BYTES(present * multiplier));
    if (offered <= limit * multiplier) {
        finding->fix = g_strdup_printf("A larger %s would not be safe on this machine. Have the "
                                       "statement handle fewer or narrower rows, or put "
                                       "temp_tablespaces on a faster device.",
                                       name);
        finding->cost = g_strdup("The statement or the storage has to change.");
        return;
    }
    if (spiller == SPILLER_HASH && offered / present <= MOST_MULTIPLIER) {
        g_autofree char *value = g_strdup_printf("%.0f", ceil(offered / present));

        name = "hash_mem_multiplier";
        finding_add_session_setting(finding, name, value);
    } else {
        set_memory(finding, name, offered);
    }
    finding->fix = g_strdup_printf(
        "Raise %s in the sessions that run it, or with ALTER ROLE for their role, and not for the "
        "whole server. The value is an estimate%s.",
        name, offered < wanted ? ", and the most that is safe here: it may only spill less" : "");
    finding->cost = g_strdup_printf(
        spiller == SPILLER_INDEX ? "Each such command can then take %s of memory."
        : g_str_equal(name, "work_mem")
            ? "Each sort of each such session and parallel worker can then take %s of memory, and "
              "each hash table hash_mem_multiplier times that. Plans may change."
            : "Each hash table of each such session and parallel worker can "
              "then take %s of memory, and plans may change.",
        BYTES(offered));
}

static const char *spilling_node(const struct scope *statement, const SampleSet *spilling,
                                 const char **nested)
{
    g_autoptr(StatementPlans) plans = statement_plans_of(&statement->tally);
    const char *label = NULL;
    double most = 0;

    for (guint i = 0; i < spilling->stacks->len; i++) {
        struct stack_place place = stack_place_of(plans, spilling->stacks->pdata[i]);

        if (place.node && sampled_total_ns(place.node->own) > most) {
            most = sampled_total_ns(place.node->own);
            label = place.node->label;
            *nested = place.nested ? place.nested->label : NULL;
        }
    }
    return label;
}

static void describe(const struct rule_input *input, const struct scope *statement,
                     const SampleSet *spilling, struct finding *finding)
{
    enum spiller spiller = spiller_of(statement, spilling);
    double written = written_bytes(input, statement);
    const char *nested = NULL, *node = spilling_node(statement, spilling, &nested);

    finding->summary =
        g_strdup_printf("%s outgrows %s, and spills to temporary files.", spiller_names[spiller],
                        spiller == SPILLER_INDEX ? "maintenance_work_mem" : "work_mem");
    finding_add_statement(finding, "It is in", statement);
    if (node)
        finding_add_evidence(finding, "The plan's node is %s%s%s.", node, nested ? ", in " : "",
                             nested ?: "");
    if (written > 0)
        finding_add_evidence(finding, "An execution writes about %s, and reads it back.",
                             BYTES(written));
    if (statement->tally.row_ns[ROW_TEMP_IO])
        finding_add_evidence(
            finding, "Reading and writing those files is %s of the statement's time.",
            PERCENT(ratio(statement->tally.row_ns[ROW_TEMP_IO], tally_busy_ns(&statement->tally))));
    prescribe(input->recording, statement, spiller, written, finding);
}

bool find_spill(const struct rule_input *input, struct finding *finding)
{
    const struct recording *recording = input->recording;
    const struct scope *statement = statement_leading(recording, ROW_TEMP_IO, 0);
    const struct tally *workers = helper_tally(recording, "parallel worker");
    g_auto(SampleSet) spilling = samples_in(recording, input->claims, SPILLING);
    g_auto(SampleSet) own = {0};
    g_auto(SampleSet) own_spilling = {0};

    /* No window need have fallen in the spill. */
    if (!statement && recording->facts.polled_ns > 0)
        statement = samples_statement(&spilling);
    if (!statement)
        return false;
    own = samples_of_statement(input, statement);
    own_spilling = samples_among_in(&own, SPILLING);
    describe(input, statement, &own_spilling, finding);
    claim_samples(&spilling, 1);
    claim_row(input->claims, NULL, ROW_TEMP_IO, 1);
    if (workers)
        claim_row(input->claims, statement, ROW_WORKERS, row_busy_share(workers, ROW_TEMP_IO));
    return true;
}

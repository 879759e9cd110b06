/*
 * generic_plan: a prepared statement is slow on the plan that was made without its parameters.
 * The plan that it would get with them cannot be seen, so the rule asks for a sign that it differs.
 */
#include <math.h>

#include "analysis/rules/scans.h"

/* The planner's default cost of handling one row, and more time than a unit of cost ever takes. */
#define CPU_TUPLE_COST 0.01
#define COST_UNIT_NS 20e3

#define MIN_COST_RATIO 10
#define SAME_COST 0.9
#define MIN_EXPECTED_SHARE 0.02

struct suspect {
    const struct recorded_plan *plan;
    const struct wasteful_scan *scan; /* or NULL */
    const char *indexed;              /* a column of that scan's filter, or NULL */
    double real_cost;                 /* at least; NaN if unknown */
    struct sampled_time time;
};

static bool custom_plan_is_alike(const GPtrArray *plans, const struct recorded_plan *generic)
{
    bool is_alike = false;

    for (guint i = 0; i < plans->len; i++) {
        const struct recorded_plan *other = PLAN_AT(plans, i);

        is_alike |= !other->is_generic && other->nested == generic->nested &&
                    other->shape == generic->shape &&
                    other->time.samples > generic->time.samples / 4;
    }
    return is_alike;
}

/* The planner took the filter for a weak one, as it must when the values are unknown. */
static bool expects_many(const struct recorded_node *node)
{
    return node->rows > MIN_EXPECTED_SHARE * node->relation_rows;
}

/*
 * Another column, with no index, is the likelier reason if the planner expected few rows, or if its
 * first plans cost as much.
 */
static const char *indexed_column(const struct wasteful_scan *scan)
{
    const char *indexed = NULL;
    bool are_all = true;
    bool scanned_before = g_str_equal(scan->node->type, "Seq Scan") &&
                          scan->plan->custom_cost >= SAME_COST * scan->plan->generic_cost;

    for (guint i = 0; scan->discarder == DISCARDED_BY_FILTER && i < scan->node->filter->len; i++) {
        const struct filter_column *column =
            &g_array_index(scan->node->filter, struct filter_column, i);

        if (column->is_indexed && !column->is_wrapped && (column->is_equality || column->is_range))
            indexed = indexed ?: column->name;
        else
            are_all = false;
    }
    return are_all || (expects_many(scan->node) && !scanned_before) ? indexed : NULL;
}

/* A nested statement's executions are not counted, so only its scans can be measured. */
static double real_cost_of(const struct plan_study *study, const struct suspect *suspect)
{
    double rows = 0;

    if (suspect->scan && suspect->scan->rows_read > 0)
        return CPU_TUPLE_COST * suspect->scan->rows_read;
    if (suspect->plan->nested || study->plans->nested->len)
        return NAN;
    if (suspect->scan)
        return ratio(study->cpu_ns / COST_UNIT_NS, study->executions);
    /* Polls count buffers, each worth a row, even where no window held a whole execution. */
    if (!study->work->relations)
        rows = work_buffers(study->work);
    RELATION_WORK_FOREACH (relation, study->work)
        rows += relation->is_index ? relation->tuples_fetched : relation->tuples_read;
    return CPU_TUPLE_COST * ratio(rows, study->executions);
}

static bool judge(const struct plan_study *study, struct suspect *suspect)
{
    const struct recorded_plan *plan = suspect->plan;
    double expected;

    for (guint i = study->wasteful->len; i-- > 0;) {
        if (WASTEFUL_AT(study, i)->plan == plan) {
            suspect->scan = WASTEFUL_AT(study, i);
            sampled_time_add(&suspect->time, suspect->scan->time);
        }
    }
    suspect->real_cost = real_cost_of(study, suspect);
    if (suspect->scan && (suspect->indexed = indexed_column(suspect->scan)))
        return true;
    /*
     * Only a known value can prove a partial index's predicate. With no index to turn to, a plan
     * for the parameters would have to discard as much.
     */
    if (suspect->scan && suspect->scan->node->knows_indexes &&
        suspect->scan->discarder == DISCARDED_BY_FILTER)
        return suspect->scan->node->has_partial_index && expects_many(suspect->scan->node);
    /* A lone scan that keeps what it reads has to read that much under any plan. */
    if (!suspect->scan && !plan_has_node(plan, "Nested Loop"))
        return false;
    if (!suspect->scan)
        suspect->time = plan->time;
    /* Under force_generic_plan there has been no custom plan. */
    expected = fmax(plan->custom_cost, plan->generic_cost);
    return expected > 0 && suspect->real_cost >= MIN_COST_RATIO * expected;
}

static void describe(const struct rule_input *input, const struct plan_study *study,
                     const struct suspect *suspect, struct finding *finding)
{
    const struct recorded_plan *plan = suspect->plan;
    const struct recorded_node *node = suspect->scan ? suspect->scan->node : NULL;
    g_autofree char *place = plan_place(plan);

    for (guint i = 0; !suspect->scan && i < plan->nodes->len; i++)
        if (NODE_AT(plan, i)->relation && (!node || NODE_AT(plan, i)->share > node->share))
            node = NODE_AT(plan, i);
    finding->summary = g_strdup_printf(
        "A prepared statement%s%s%s is slow on its generic plan, which ignores its parameters.",
        node ? " on " : "", node ? node->relation : "", place);
    finding_add_plan_statements(finding, study, plan);
    if (suspect->scan)
        finding_add_scan(finding, suspect->scan);
    else if (node)
        finding_add_evidence(finding, "Its busiest scan is %s.", node->label);
    if (suspect->indexed)
        finding_add_evidence(finding, "The filter's column %s has an index, which it does not use.",
                             suspect->indexed);
    else if (node && node->has_partial_index)
        finding_add_evidence(finding, "The table has a partial index, which a generic plan cannot "
                                      "use if its predicate depends on a parameter.");
    if (plan->custom_cost > 0 && plan->generic_cost > 0 &&
        suspect->real_cost > 2 * plan->generic_cost)
        finding_add_evidence(finding,
                             "The server chose it at an estimated cost of %s, against %s for its "
                             "first %s plans, but its work comes to at least %s.",
                             AMOUNT(plan->generic_cost), AMOUNT(plan->custom_cost),
                             COUNT(plan->custom_plans), ROUGH(suspect->real_cost));
    else if (suspect->real_cost > 2 * plan->generic_cost)
        finding_add_evidence(finding,
                             "Its estimated cost is %s, but its work comes to at least %s.",
                             AMOUNT(plan->generic_cost), ROUGH(suspect->real_cost));
    if (g_strcmp0(setting(input->recording, "plan_cache_mode"), "force_generic_plan") == 0)
        finding_add_evidence(finding, "plan_cache_mode is force_generic_plan.");
    finding->fix = g_strdup_printf(
        "Have it planned for its parameters: set plan_cache_mode in the sessions that run it, or "
        "with ALTER ROLE for their role%s. A plain EXPLAIN does not show the generic plan.",
        plan->nested && plan->nested->function ? ", or with ALTER FUNCTION for that function alone"
                                               : "");
    finding->cost = g_strdup("Every prepared statement that the setting covers is then planned at "
                             "each execution.");
    finding_add_session_setting(finding, "plan_cache_mode", "force_custom_plan");
}

/* Returns the time of all its slow plans, and sets `*worst`. */
static struct sampled_time judge_plans(const struct plan_study *study, struct suspect *worst)
{
    g_autoptr(GPtrArray) plans = plan_study_plans(study);
    struct sampled_time time = {0};

    for (guint i = 0; i < plans->len; i++) {
        struct suspect suspect = {.plan = PLAN_AT(plans, i)};

        /* A statement with no parameters has only a generic plan, which is also its best. */
        if (!suspect.plan->is_generic || !suspect.plan->has_parameters ||
            custom_plan_is_alike(plans, suspect.plan) || !judge(study, &suspect))
            continue;
        sampled_time_add(&time, suspect.time);
        if (sampled_total_ns(suspect.time) > sampled_total_ns(worst->time))
            *worst = suspect;
    }
    return time;
}

bool find_generic_plan(const struct rule_input *input, struct finding *finding)
{
    g_autoptr(PlanStudy) largest = NULL;
    struct suspect culprit = {0};
    double most = 0, samples = 0;
    unsigned count = 0;

    if (g_strcmp0(setting(input->recording, "enable_indexscan"), "off") == 0)
        return false;
    STATEMENTS_FOREACH (statement, input) {
        g_autoptr(PlanStudy) study = plan_study_new(input, statement);
        struct suspect worst = {0};
        struct sampled_time time = judge_plans(study, &worst);
        double share;

        if (!worst.plan)
            continue;
        count++;
        samples += (double)time.samples;
        if ((share = claim_plan_time(input, study, time)) > most) {
            most = share;
            culprit = worst;
            plan_study_free(largest);
            largest = g_steal_pointer(&study);
        }
    }
    if (!largest || samples < MIN_RULE_SAMPLES)
        return false;
    describe(input, largest, &culprit, finding);
    finding_add_others(finding, count - 1);
    return true;
}

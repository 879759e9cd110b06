#include "reports/json/estimates.h"

#include "analysis/estimates.h"
#include "reports/json/values.h"

void json_add_estimates(json_t *report, const struct recording *recording)
{
    const struct run_facts *facts = &recording->facts;
    json_t *budget = json_object_get(report, "budget");

    if (!is_estimated(recording)) {
        json_object_set_new(report, "estimates", json_null());
        return;
    }
    json_object_set_new(report, "estimates",
                        json_pack("{so so so so so so so so}", "polls",
                                  json_known(facts->state_samples), "windows",
                                  json_known(facts->windows), "traced_transactions",
                                  json_known(facts->traced_transactions), "brief_transactions",
                                  json_known(facts->brief_transactions), "uncounted_processes",
                                  json_known(facts->uncounted_processes), "share_error",
                                  json_figure(largest_share_error(recording)), "count_error",
                                  json_figure(count_error(recording)), "latency_error",
                                  json_figure(latency_error(recording))));
    for (enum row row = 0; row < ROW_COUNT; row++)
        if (json_object_get(budget, row_name(row)))
            json_object_set_new(json_object_get(budget, row_name(row)), "share_error",
                                json_figure(share_error(recording, row)));
}

static void set_null(json_t *object, const char *const *keys)
{
    for (; *keys; keys++)
        if (json_object_get(object, *keys))
            json_object_set_new(object, *keys, json_null());
}

static void null_calls(json_t *scope)
{
    set_null(scope, (const char *[]){"syscalls", "files", "flushes", "calls", NULL});
    set_null(json_object_get(scope, "wal"), (const char *[]){"flushes", NULL});
}

void json_null_traced_figures(json_t *report)
{
    static const char *const lists[] = {"statements", "intervals", "by_backend", "helpers",
                                        "slowest"};
    json_t *scope;
    size_t index;

    null_calls(report);
    set_null(json_object_get(json_object_get(report, "group_commit"), "flushes"),
             (const char *[]){"backends", "wal_writer", "other_helpers", NULL});
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        json_array_foreach (json_object_get(report, lists[i]), index, scope)
            null_calls(scope);
    json_array_foreach (json_object_get(report, "statements"), index, scope)
        set_null(scope, (const char *[]){"count", "transactions", "pipelined", "wal", NULL});
}

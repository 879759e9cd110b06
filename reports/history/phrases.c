#include "reports/history/phrases.h"

#include <math.h>
#include <string.h>

#include "analysis/diff/diff.h"
#include "analysis/warnings.h"
#include "base/clock.h"
#include "sweep/phrases.h"

#define RUN_FORMAT "%" G_GINT64_FORMAT

static const struct {
    const char *name, *lead, *remark;
} outcomes[OUTCOME_COUNT] = {
    [OUTCOME_REGRESSION] = {"regression", "Regression", ""},
    [OUTCOME_IMPROVEMENT] = {"improvement", "Improvement", ""},
    [OUTCOME_NEUTRAL] = {"neutral", "No slower", ""},
    [OUTCOME_FIXED] = {"fixed", "Since fixed", ""},
    [OUTCOME_ACCEPTED] = {"accepted", "Accepted", ""},
    [OUTCOME_DEMAND] = {"demand", "Not counted",
                        " The demand changed too, which can do this by itself."},
    [OUTCOME_TRADED] = {"traded", "Not counted", " Speed rose with it."},
    [OUTCOME_NEW_QUERY] = {"new_query", "Not counted", " The query is no longer the same."},
};

const char *outcome_name(enum change_outcome outcome)
{
    return outcomes[outcome].name;
}

struct figure figure_metric(enum metric metric, double value)
{
    struct figure made = figure_amount(value);

    if (metric == METRIC_BUSY_TIME || metric == METRIC_PLAN)
        return figure_time(value * NS_PER_US);
    if (metric == METRIC_WAL_BYTES)
        return figure_bytes(value);
    if (metric == METRIC_THROUGHPUT && isfinite(value))
        g_strlcat(made.text, "/s", sizeof made.text);
    return made;
}

char *phrase_labels(const struct history_entry *entry)
{
    GString *text = g_string_new(NULL);
    const char *name;
    json_t *value;

    json_object_foreach (entry->details[DETAIL_LABELS], name, value)
        g_string_append_printf(text, "%s%s=%s", text->len ? ", " : "", name,
                               json_string_value(value));
    return g_string_free(text, false);
}

struct figure figure_started(const struct history_entry *entry)
{
    struct figure made;

    g_utf8_strncpy(made.text, g_str_is_ascii(entry->started_at) ? entry->started_at : "-",
                   strlen("2026-03-14T02:00"));
    g_strdelimit(made.text, "T", ' ');
    return made;
}

char *phrase_run(const struct history_entry *entry)
{
    g_autofree char *labels = phrase_labels(entry);

    return g_strdup_printf("run " RUN_FORMAT " (%s%s%s)", entry->id, figure_started(entry).text,
                           *labels ? ", " : "", labels);
}

static char *phrase_speed(double speed_ratio)
{
    return speed_ratio <= 0.5 ? g_strdup_printf("%s times as slow", AMOUNT(1 / speed_ratio))
                              : g_strdup(CHANGE(speed_ratio));
}

char *phrase_mark(const struct change_point *change_point)
{
    static const char *const things[METRIC_COUNT] = {[METRIC_FLUSHES] = "WAL flushes",
                                                     [METRIC_CALLS] = "system calls",
                                                     [METRIC_WAL_BYTES] = "WAL"};

    if (change_point->metric == METRIC_PLAN)
        return g_strdup(change_point->outcome == OUTCOME_NEW_QUERY ? "the query changed"
                                                                   : "the plan changed");
    if (!metric_is_count(change_point->metric))
        return phrase_speed(change_point_ratio(change_point));
    return g_strdup_printf("%s %s",
                           change_point->after > change_point->before ? "more"
                           : change_point->metric == METRIC_WAL_BYTES ? "less"
                                                                      : "fewer",
                           things[change_point->metric]);
}

char *phrase_change_point(const struct change_point *change_point)
{
    g_autofree char *mark = phrase_mark(change_point);
    g_autofree char *first =
        phrase_run(change_point->gradual ? change_point->earliest : change_point->first);
    g_autofree char *last = phrase_run(change_point->latest);
    GString *text = g_string_new(NULL);

    g_string_printf(text, "%s: %s", outcomes[change_point->outcome].lead, mark);
    if (change_point->gradual)
        g_string_append_printf(text, ", by a drift from %s to %s", first, last);
    else
        g_string_append_printf(text, " %s %s", change_point->metric == METRIC_PLAN ? "at" : "from",
                               first);
    g_string_append_printf(text, ": %s went from %s to %s.", metrics[change_point->metric].label,
                           METRIC(change_point->metric, change_point->before),
                           METRIC(change_point->metric, change_point->after));
    if (!metric_is_count(change_point->metric))
        changes_append_leading(text, change_point->rows, change_point->stages);
    return g_string_free(g_string_append(text, outcomes[change_point->outcome].remark), false);
}

char *phrase_assessment(const struct assessment *assessment)
{
    const struct metric_series *metric_series = METRIC_SERIES_AT(assessment, 0);
    unsigned runs = assessment->series->entries->len, judged = metric_series->entries->len;
    GString *text = g_string_new(NULL);

    g_string_printf(text, "%s run%s, the latest at %s UTC. ", COUNT(runs), plural(runs),
                    figure_started(series_latest(assessment->series)).text);
    if (assessment->status == SERIES_TOO_FEW_RUNS) {
        g_string_append_printf(text, "Too few to judge: that takes %d more.",
                               (assessment->series->of_plans ? 2 : MIN_RUNS) - (int)judged);
    } else if (judged) {
        unsigned last = metric_series_last_level(metric_series);
        const struct series_level *level = LEVEL_AT(&metric_series->levels, last);

        g_string_append_printf(
            text, "%sThe latest %s has lasted %s run%s: %s is %s",
            assessment->change_points->len ? "" : "No lasting change. ",
            assessment->series->of_plans ? "plan" : "level", COUNT(level->end - level->start),
            plural(level->end - level->start), metrics[metric_series->metric].label,
            METRIC(metric_series->metric, metric_series_level_value(metric_series, last)));
        if (!assessment->series->of_plans)
            g_string_append_printf(text, ", give or take %s",
                                   SHARE(sqrt(metric_series->levels.variance)));
        g_string_append_c(text, '.');
    }
    return g_string_free(text, false);
}

/* The latest of speed, or else the latest of a count. NULL for none. */
static const struct change_point *leading_regression(const GArray *change_points)
{
    const struct change_point *latest = NULL;

    for (guint i = 0; i < change_points->len; i++) {
        const struct change_point *point = CHANGE_POINT_AT(change_points, i);

        if (point->outcome == OUTCOME_REGRESSION &&
            (!latest || metric_is_count(latest->metric) || !metric_is_count(point->metric)))
            latest = point;
    }
    return latest;
}

/* Appends the leading regression of the first series that has one. */
static void append_regression(GString *text, const GPtrArray *assessments)
{
    for (guint i = 0; i < assessments->len; i++) {
        const struct assessment *assessment = ASSESSMENT_AT(assessments, i);
        const struct change_point *point = leading_regression(assessment->change_points);

        if (assessment->status == SERIES_REGRESSION && point) {
            g_autofree char *mark = phrase_mark(point), *run = phrase_run(point->first);

            g_string_append_printf(text, ": %s, %s since %s", assessment->series->name, mark, run);
            return;
        }
    }
}

static char *phrase_regressions(const GPtrArray *assessments, unsigned regressed)
{
    GString *text = g_string_new("A regression");

    if (assessments->len > 1)
        g_string_append_printf(text, " in %u of %u series", regressed, assessments->len);
    append_regression(text, assessments);
    return g_string_free(g_string_append_c(text, '.'), false);
}

char *phrase_overall(const GPtrArray *assessments)
{
    unsigned counts[SERIES_REGRESSION + 1] = {0}, all = assessments->len;

    for (guint i = 0; i < all; i++)
        counts[ASSESSMENT_AT(assessments, i)->status]++;
    if (counts[SERIES_REGRESSION])
        return phrase_regressions(assessments, counts[SERIES_REGRESSION]);
    if (!counts[SERIES_OK])
        return g_strdup("Too few runs to judge.");
    if (counts[SERIES_TOO_FEW_RUNS])
        return g_strdup_printf("No regression in %u series; too few runs to judge %u more.",
                               counts[SERIES_OK], counts[SERIES_TOO_FEW_RUNS]);
    for (guint i = 0; i < all; i++) {
        const GPtrArray *judged = METRIC_SERIES_AT(ASSESSMENT_AT(assessments, i), 0)->entries;

        if (ENTRY_AT(judged, judged->len - 1) !=
            series_latest(ASSESSMENT_AT(assessments, i)->series))
            return g_strdup("No regression so far, but a latest run could not be judged.");
    }
    return all == 1 ? g_strdup("No regression.")
                    : g_strdup_printf("No regression in %u series.", all);
}

static char *unusual(const struct assessment *assessment)
{
    for (guint i = 0; i < assessment->metric_series->len; i++) {
        const struct metric_series *metric_series = METRIC_SERIES_AT(assessment, i);
        const struct history_entry *latest = series_latest(assessment->series);
        g_autofree char *run = NULL;

        if (!metric_series->levels.unusual ||
            ENTRY_AT(metric_series->entries, metric_series->entries->len - 1) != latest)
            continue;
        run = phrase_run(latest);
        return g_strdup_printf(
            "The latest run is unusual%s: in %s, %s was %s, against a level of %s. It takes %d "
            "runs to show a lasting change.",
            metric_series->levels.unusual > 1 ? ", as was the one before" : "", run,
            metrics[metric_series->metric].label,
            METRIC(metric_series->metric, latest->figures[metrics[metric_series->metric].figure]),
            METRIC(
                metric_series->metric,
                metric_series_level_value(metric_series, metric_series_last_level(metric_series))),
            LASTING_RUNS);
    }
    return NULL;
}

static char *unjudged(const struct assessment *assessment)
{
    const GPtrArray *judged = METRIC_SERIES_AT(assessment, 0)->entries;
    unsigned count = assessment->series->entries->len - judged->len;
    bool latest =
        !judged->len || ENTRY_AT(judged, judged->len - 1) != series_latest(assessment->series);

    if (!count)
        return NULL;
    return g_strdup_printf("%s run%s not judged%s: incomplete%s.", COUNT(count),
                           count == 1 ? " is" : "s are",
                           !latest      ? ""
                           : count == 1 ? ", and it is the latest"
                                        : ", the latest among them",
                           METRIC_SERIES_AT(assessment, 0)->metric == METRIC_BUSY_TIME
                               ? ", too lossy or without a budget"
                               : "");
}

static char *unknown_machine(const struct assessment *assessment)
{
    if (!g_str_equal(assessment->series->machine, UNKNOWN_MACHINE))
        return NULL;
    return g_strdup("These runs do not say which machine they are from, so they may be from "
                    "several. history add --machine names it.");
}

GArray *notes_of(const struct assessment *assessment)
{
    GArray *notes = warnings_new();
    const struct warning all[] = {{.name = "unusual", .text = unusual(assessment)},
                                  {.name = "unjudged", .text = unjudged(assessment)},
                                  {.name = "unknown_machine", .text = unknown_machine(assessment)}};

    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
        if (all[i].text)
            g_array_append_val(notes, all[i]);
    return notes;
}

char *phrase_plan_change(const struct sampled_plan_change *change)
{
    g_autofree char *first = phrase_run(change->first), *previous = phrase_run(change->previous);

    return g_strdup_printf("A statement's plan changed at %s. The old one was last seen in %s.",
                           first, previous);
}

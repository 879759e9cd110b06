#include "analysis/diff/side.h"

#include <math.h>
#include <string.h>

#include "analysis/evidence.h"
#include "analysis/timeline.h"
#include "analysis/warnings.h"
#include "base/error.h"
#include "base/text.h"
#include "recording/folder/files.h"

#define RECORDING_SUFFIX ".pgtx"

/* The remaining warnings concern the server's durability, and only `report` gives them. */
static const char *const relevant_warnings[] = {
    "incomplete",      "too_short",      "too_lossy",    "tracer_cost",
    ESTIMATED_WARNING, "command_failed", "preparations", NULL};

/* These facts are inputs that can affect a result. The others are results. */
static const char *const relevant_facts[] = {"engine", "server_version",   "tool_version",
                                             "cores",  "quota_millicores", "sample_period_ns",
                                             NULL};

struct side *side_new(const char *name)
{
    struct side *side = g_new(struct side, 1);

    *side = (struct side){
        .name = text_printable(name),
        .runs = g_array_new(false, false, sizeof(struct run_summary)),
        .costs = costs_new(),
        .plans = plan_set_new(),
        .conditions =
            g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref),
        .warnings = warnings_new(),
    };
    return side;
}

void side_free(struct side *side)
{
    if (!side)
        return;
    g_free(side->name);
    g_array_unref(side->runs);
    tally_clear(&side->total);
    costs_clear(&side->costs);
    plan_set_free(side->plans);
    g_hash_table_destroy(side->conditions);
    g_array_unref(side->warnings);
    g_free(side);
}

static void add_condition(void *name, void *value, void *conditions)
{
    GPtrArray *values = g_hash_table_lookup(conditions, name);
    void *interned = (void *)g_intern_string(value);

    if (!value)
        return;
    if (!values) {
        values = g_ptr_array_new();
        g_hash_table_insert(conditions, (void *)g_intern_string(name), values);
    }
    if (!g_ptr_array_find(values, interned, NULL))
        g_ptr_array_add(values, interned);
}

void side_add_condition(struct side *side, const char *name, const char *value)
{
    add_condition((void *)name, (void *)value, side->conditions);
}

const char *conditions_joined(const GPtrArray *values)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (guint i = 0; i < values->len; i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "", (const char *)values->pdata[i]);
    return g_intern_string(text->str);
}

/* NULL if unknown. Caller frees. */
static char *fact_text(const struct run_facts *facts, const struct fact_field *field)
{
    int64_t number;

    if (field->is_text)
        return g_strdup(G_STRUCT_MEMBER(char *, facts, field->offset));
    number = G_STRUCT_MEMBER(int64_t, facts, field->offset);
    return number == UNKNOWN ? NULL : g_strdup_printf("%" G_GINT64_FORMAT, number);
}

static void add_conditions(struct side *side, const struct recording *recording)
{
    g_hash_table_foreach(recording->settings, add_condition, side->conditions);
    for (const struct fact_field *field = fact_fields; field->name; field++) {
        g_autofree char *text = fact_text(&recording->facts, field);

        if (g_strv_contains(relevant_facts, field->name))
            side_add_condition(side, field->name, text);
    }
}

static void add_warnings(struct side *side, const struct recording *recording, const char *name)
{
    g_autoptr(GArray) warnings = warnings_of(recording);
    g_autofree char *printable = text_printable(name);

    for (guint i = 0; i < warnings->len; i++) {
        struct warning warning = g_array_index(warnings, struct warning, i);

        if (g_strv_contains(relevant_warnings, warning.name) &&
            !warnings_include(side->warnings, warning.name)) {
            warning.text = g_strdup_printf("%s: %s", printable, warning.text);
            g_array_append_val(side->warnings, warning);
        }
    }
}

/* A stall lowers the mean, though the load runs as fast as ever around it. */
static void warn_of_stall(struct side *side, const struct recording *recording, const char *name)
{
    struct timeline timeline = timeline_of(recording);
    const struct dip *stall = timeline_worst_stall(&timeline);

    if (stall && !warnings_include(side->warnings, "stall")) {
        g_autofree char *printable = text_printable(name);
        struct warning warning = {
            .name = "stall",
            .text = g_strdup_printf(
                "%s holds a stall of %s, from %s, %s after its start. The comparison includes it; "
                "give a range to leave it out.",
                printable, TIME(stall->end_ns - stall->start_ns), stall->words,
                TIME(stall->start_ns))};

        g_array_append_val(side->warnings, warning);
    }
    timeline_clear(&timeline);
}

static struct side_time time_at(const struct wall_clock *clock, int64_t at_ns)
{
    return (struct side_time){
        wall_clock_at(clock, at_ns).unix_ns, wall_clock_format(clock, at_ns, TIME_TO_THE_SECOND),
        wall_clock_is_exact(clock) ? wall_clock_format(clock, at_ns, TIME_ISO_8601)
                                   : (struct time_text){""}};
}

static void add_times(struct side *side, const struct recording *recording)
{
    if (!wall_clock_is_known(&recording->clock))
        return;

    struct side_time from = time_at(&recording->clock, 0);
    struct side_time to = time_at(&recording->clock, run_facts_span_ns(&recording->facts));

    if (!side->from.unix_ns || from.unix_ns < side->from.unix_ns)
        side->from = from;
    if (to.unix_ns > side->to.unix_ns)
        side->to = to;
}

bool side_add(struct side *side, const struct recording *recording, const char *name,
              GError **error)
{
    struct run_summary run;

    if (recording->facts.counts_transactions == 0)
        return failed(error,
                      "cannot compare %s: its transactions could not be counted; "
                      "pgtxprof report says why",
                      name);
    if (!(throughput(recording) > 0) || busy_time_ns(recording->total) <= 0)
        return failed(error,
                      "cannot compare %s: it holds no finished transaction; record again while "
                      "the load is running",
                      name);
    if (!side->runs->len) {
        g_autofree char *command =
            g_strjoin(" ", recording->facts.command, recording->facts.program, NULL);

        side->command = *command ? g_intern_string(command) : NULL;
        side->cpu_model = g_intern_string(recording->facts.cpu_model);
        side->kernel = g_intern_string(recording->facts.kernel);
    }
    run = run_summary_of(recording);
    g_array_append_val(side->runs, run);
    tally_merge(&side->total, recording->total);
    side->duration_ns += recording->facts.duration_ns;
    side->client_is_spent |= cpu_use_of(recording).client_is_spent;
    costs_add(&side->costs, recording);
    plan_set_add(side->plans, recording);
    add_times(side, recording);
    add_conditions(side, recording);
    add_warnings(side, recording, name);
    warn_of_stall(side, recording, name);
    return true;
}

struct recording_walk {
    const struct excerpt_spec *part;
    recording_visitor *visit;
    void *context;
    unsigned visited;
};

static bool is_recording(const char *path)
{
    struct recording *recording = recording_open(path, false, NULL);
    bool opened = recording != NULL;

    recording_free(recording);
    return opened;
}

/* A file that is no recording is an error only if it is `required`. */
static bool visit_file(struct recording_walk *walk, const char *path, bool required, GError **error)
{
    g_autoptr(GError) cause = NULL;
    struct recording *recording = recording_open_part(path, walk->part, false, &cause);
    bool ok = recording ? walk->visit(recording, path, walk->context, error)
                        : (!required && !is_recording(path)) || failed(error, "%s", cause->message);

    walk->visited += recording != NULL;
    recording_free(recording);
    return ok;
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool visit_folder(struct recording_walk *walk, const char *path, GError **error)
{
    g_autoptr(GDir) folder = g_dir_open(path, 0, error);
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);

    if (!folder)
        return false;
    for (const char *name; (name = g_dir_read_name(folder));)
        g_ptr_array_add(files, g_build_filename(path, name, NULL));
    g_ptr_array_sort(files, by_text);
    for (guint i = 0; i < files->len; i++) {
        const char *file = files->pdata[i];

        if (!visit_file(walk, file, g_str_has_suffix(file, RECORDING_SUFFIX), error))
            return false;
    }
    return walk->visited ||
           failed(error,
                  "%s holds no recording that can be read; give a file that -o named, or a "
                  "folder of repeats, such as one cell's folder of sweep -o",
                  path);
}

bool each_recording(const char *path, const struct excerpt_spec *part, recording_visitor *visit,
                    void *context, GError **error)
{
    struct recording_walk walk = {part, visit, context, 0};

    return g_file_test(path, G_FILE_TEST_IS_DIR) && !folder_is_recorded(path)
               ? visit_folder(&walk, path, error)
               : visit_file(&walk, path, true, error);
}

static bool add_visited(const struct recording *recording, const char *path, void *side,
                        GError **error)
{
    return side_add(side, recording, path, error);
}

struct side *side_open(const char *path, const struct excerpt_spec *part, GError **error)
{
    struct side *side = side_new(path);

    if (each_recording(path, part, add_visited, side, error))
        return side;
    side_free(side);
    return NULL;
}

double side_speed(const struct side *side, enum measure measure)
{
    double sum = 0;

    for (guint i = 0; i < side->runs->len; i++)
        sum += log(RUN_AT(side, i)->speeds[measure].value);
    return exp(sum / side->runs->len);
}

double side_backends(const struct side *side)
{
    return ratio(tally_total_ns(&side->total), side->duration_ns);
}

/*
 * pgtxprof sweep: runs every combination of some axes, and compares them.
 *
 * Each round gives every cell one repeat, in an order of its own, so that a machine that drifts
 * widens the intervals and favours no cell.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/signals.h"
#include "cli/sweep_repeat.h"
#include "cli/watch.h"

struct schedule {
    struct bench bench;
    unsigned round; /* from 1 */
    unsigned runs;
    uint64_t start_ns;
};

/* How many more repeats of that sort the cell needs, to have had `rounds` rounds. */
static unsigned owed(const struct bench *bench, unsigned number, bool traced, unsigned rounds)
{
    const struct cell *cell = &bench->sweep->cells[number];
    unsigned done = (traced ? &cell->traced : &cell->untraced)->per_second->len;
    bool wanted = traced ? !bench->blind : bench->blind || bench->tilts;

    return wanted && !cell->failure && done < rounds ? rounds - done : 0;
}

static char *describe_progress(const struct schedule *schedule)
{
    const struct bench *bench = &schedule->bench;
    unsigned repeats = bench->arguments->repeats, left = 0, seconds;

    if (!schedule->runs)
        return g_strdup_printf("round %u of %u", schedule->round, repeats);
    for (unsigned cell = 0; cell < bench->arguments->grid->cells; cell++)
        left += owed(bench, cell, true, repeats) + owed(bench, cell, false, repeats);
    seconds = (clock_now_ns() - schedule->start_ns) / schedule->runs * left / NS_PER_S;
    return g_strdup_printf("round %u of %u, about %u:%02u left", schedule->round, repeats,
                           seconds / 60, seconds % 60);
}

static void run_one(struct schedule *schedule, unsigned cell, bool traced)
{
    g_autofree char *label = grid_label(schedule->bench.arguments->grid, cell, NULL, NULL);
    g_autofree char *progress = describe_progress(schedule);
    g_autofree char *line = g_strdup_printf("%s%s%s", progress, *label ? ": " : "", label);
    g_autoptr(GError) error = NULL;
    bool ok;

    watch_set_caption(line);
    ok = repeat_run(&schedule->bench, cell, traced, &error);
    watch_set_caption(NULL);
    schedule->runs++;
    if (ok || signals_stop_requested())
        return;
    schedule->bench.sweep->cells[cell].failure = g_strdup(error->message);
    say("%s failed: %s", *label ? label : "the load", error->message);
}

static void catch_up(struct schedule *schedule, unsigned cell, bool traced)
{
    while (owed(&schedule->bench, cell, traced, schedule->round) && !signals_stop_requested())
        run_one(schedule, cell, traced);
}

static void run_round(struct schedule *schedule)
{
    unsigned cells = schedule->bench.arguments->grid->cells;
    unsigned order[GRID_MAX_CELLS] = {0};
    g_autofree char *progress = describe_progress(schedule);

    for (unsigned i = 0; i < cells; i++) {
        unsigned at = g_random_int_range(0, (gint32)i + 1);

        order[i] = order[at];
        order[at] = i;
    }
    if (!isatty(STDERR_FILENO))
        say("%s", progress);
    for (unsigned i = 0; i < cells; i++) {
        catch_up(schedule, order[i], true);
        catch_up(schedule, order[i], false);
    }
    /* For the cells that ran before one showed that tracing tilts the comparison. */
    for (unsigned i = 0; i < cells; i++)
        catch_up(schedule, order[i], false);
}

/* All cells take their rates from one sort of repeat. After Ctrl-C, some may have only the other.
 */
static bool rates_are_untraced(const struct bench *bench)
{
    const struct sweep *sweep = bench->sweep;

    if (bench->blind || bench->engine == ENGINE_PTRACE)
        return true;
    for (unsigned cell = 0; cell < sweep->grid->cells; cell++)
        if (sweep->cells[cell].traced.per_second->len && owed(bench, cell, false, 1))
            return false;
    return bench->tilts;
}

static void run_rounds(const struct sweep_arguments *arguments, struct sweep *sweep,
                       struct stage *stage)
{
    struct schedule schedule = {
        .bench = {arguments, sweep, stage, .engine = arguments->watch.session.engine},
        .start_ns = clock_now_ns()};

    while (schedule.round++ < arguments->repeats && !signals_stop_requested())
        run_round(&schedule);
    sweep->untraced = rates_are_untraced(&schedule.bench);
    sweep->complete = !signals_stop_requested();
    if (!sweep->complete)
        sweep_note(sweep, "The sweep was interrupted; these are the repeats that had finished.");
    if (sweep->of_command && schedule.bench.engine == ENGINE_PTRACE && sweep->engine)
        sweep_note(sweep, "Latency is from the traced repeats, which ptrace slows.");
}

static bool make_output_dir(const char *path, GError **error)
{
    g_autoptr(GDir) dir = NULL;

    if (!path || mkdir(path, 0700) == 0)
        return true;
    if (errno != EEXIST)
        return failed(error,
                      "cannot make %s: %s; give -o a new folder in one that you can write to", path,
                      g_strerror(errno));
    if (!(dir = g_dir_open(path, 0, NULL)) || g_dir_read_name(dir))
        return failed(
            error, "%s already exists, and is left as it is; give -o a new or empty folder", path);
    return access(path, W_OK) == 0 ||
           failed(error, "cannot write in %s: %s; give -o another folder", path, g_strerror(errno));
}

static int save_json(const struct sweep *sweep, const char *dir)
{
    g_autofree char *path = g_build_filename(dir, "sweep.json", NULL);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
    bool written = false;

    if (out) {
        sweep_write_json(out, sweep);
        written = !ferror(out);
        written &= fclose(out) == 0;
    }
    if (!written) {
        say("cannot write %s: %s", path, g_strerror(errno));
        return STATUS_FAILED;
    }
    say("the results and recordings are in %s", dir);
    return STATUS_DONE;
}

static int report(const struct sweep_arguments *arguments, const struct sweep *sweep)
{
    bool any_measured = false, any_failed = false;

    for (unsigned cell = 0; cell < sweep->grid->cells; cell++) {
        any_measured |= cell_is_measured(sweep, cell);
        any_failed |= sweep->cells[cell].failure != NULL;
    }
    arguments->write(stdout, sweep);
    any_failed |= finish_output() != STATUS_DONE;
    /* CSV has no place for them. */
    for (guint i = 0; arguments->write == sweep_write_csv && i < sweep->notes->len; i++)
        say("%s", (char *)sweep->notes->pdata[i]);
    if (arguments->output_dir)
        any_failed |= save_json(sweep, arguments->output_dir) != STATUS_DONE;
    return any_measured && !any_failed ? STATUS_DONE : STATUS_FAILED;
}

static int perform(const struct sweep_arguments *arguments, struct sweep *sweep)
{
    g_autoptr(GError) error = NULL;
    bool refused = false;
    struct stage *stage = stage_new(arguments, sweep, &refused, &error);
    bool ready = stage && make_output_dir(arguments->output_dir, &error);
    int status = refused ? STATUS_USAGE : STATUS_FAILED;

    if (ready)
        run_rounds(arguments, sweep, stage);
    else
        say_failure(error);
    g_clear_error(&error);
    /* First, since a reader that is slow to take the report must not keep the server waiting. */
    if (stage && !stage_free(stage, &error))
        say_failure(error);
    if (ready)
        status = report(arguments, sweep);
    return error ? STATUS_FAILED : status;
}

int sweep_main(int argc, char **argv)
{
    struct sweep_arguments arguments = sweep_arguments_parse(argc, argv);
    struct sweep *sweep = sweep_new(arguments.grid);
    int status;

    sweep->of_command = arguments.command != NULL;
    sweep->keeps_recordings = arguments.output_dir != NULL;
    sweep->repeats = arguments.repeats;
    signals_install();
    status = perform(&arguments, sweep);
    sweep_free(sweep);
    grid_free(arguments.grid);
    return status;
}

#include "session/windows.h"

#include "attach/backend.h"
#include "base/clock.h"
#include "profile/window_estimator.h"
#include "session/ledger_files.h"
#include "session/window_panel.h"
#include "session/window_schedule.h"
#include "tracer/calls.h"
#include "tracer/windows.h"

#define MOST_BUFFERED_EVENTS 5000
#define DORMANT_GAP_NS (2 * NS_PER_S)

/* Attaching holds up every CPU for a moment, and a crowd on busy ones is slow to recover. */
#define CROWD_SETTLES_NS (8 * NS_PER_MS)

/* A process in the open window. */
struct traced {
    struct ledger *ledger; /* NULL until it is admitted */
    uint64_t life_ns;      /* zero unless it was born in the window, and has exited */
    GPtrArray *buffered;   /* its events, until it is identified; then NULL */
};

struct windows {
    struct engine *bpf;
    struct supervisor *supervisor; /* NULL once it has failed */
    struct process_filter *filter;
    const struct call_choice *calls;
    struct window_schedule schedule;
    struct window_estimator *estimator;
    struct window_panel *panel;
    struct aggregates *aggregates, *polled;
    uint64_t supervisor_cpu_ns, lost;
    double queue_ns, idle_queue_ns; /* of the backends in recent windows */
    uint64_t requested_ns;          /* the length of a window that is wanted at once, or zero */

    /* Of the open window. */
    struct ledger *ledger; /* NULL for none */
    GHashTable *traced;    /* by PID */
    uint64_t asked_ns, fleeting_ns, events, panel_events, own_cpu_ns;
    bool is_requested;
};

static void free_traced(void *traced)
{
    g_clear_pointer(&((struct traced *)traced)->buffered, g_ptr_array_unref);
    g_free(traced);
}

struct windows *windows_new(struct engine *bpf, struct supervisor *supervisor)
{
    struct windows *windows = g_new(struct windows, 1);

    *windows = (struct windows){bpf, supervisor,
                                .traced = g_hash_table_new_full(NULL, NULL, NULL, free_traced)};
    return windows;
}

void windows_free(struct windows *windows)
{
    if (!windows)
        return;
    ledger_free(windows->ledger);
    aggregates_free(windows->aggregates);
    window_panel_free(windows->panel);
    window_estimator_free(windows->estimator);
    g_hash_table_destroy(windows->traced);
    g_free(windows);
}

void windows_start(struct windows *windows, double allowance, struct aggregates *polled,
                   struct process_filter *filter, const struct call_choice *calls)
{
    windows->filter = filter;
    windows->calls = calls;
    windows->schedule = window_schedule_new(allowance, clock_now_ns());
    windows->estimator = window_estimator_new(clock_now_ns());
    windows->aggregates = aggregates_new_for_windows(polled);
    windows->panel = window_panel_new(windows->bpf, polled);
    windows->lost = windows->bpf->ops->lost(windows->bpf);
    windows->polled = polled;
    polled->provisional = provisional_new();
}

/* A window uses few of a backend's files, so each is looked up when it is first used. */
static void record(struct traced *traced, const struct event *event)
{
    if (event->type == EVENT_CALL && call_takes_fd(call_kind_of(event->nr)) &&
        !ledger_knows_file(traced->ledger, event))
        ledger_read_file(traced->ledger, event->pid, (int)event->args[0]);
    ledger_event(traced->ledger, event);
    if (event->process_flags & PROCESS_BORN && event->type == EVENT_EXIT)
        traced->life_ns = event->exit.time_ns - event->since_ns;
}

static void identify(struct windows *windows, struct traced *traced, const struct event *event)
{
    g_autoptr(GPtrArray) earlier = g_steal_pointer(&traced->buffered);
    struct pg_identity identity = *(const struct pg_identity *)event_payload(event);
    struct process_facts facts;

    if (!process_filter_describe(windows->filter, event->pid, event->server, &identity, &facts))
        return;
    traced->ledger = window_panel_ledger(windows->panel, event->pid) ?: windows->ledger;
    facts.is_polled = false;
    facts.xact_start_ns = backend_time_ns(event->result);
    ledger_add(traced->ledger, event->pid, &facts);
    for (guint i = 0; i < earlier->len; i++)
        record(traced, earlier->pdata[i]);
}

static void on_event(void *context, const struct event *event)
{
    struct windows *windows = context;
    struct traced *traced = g_hash_table_lookup(windows->traced, GINT_TO_POINTER(event->pid));

    if (event->since_ns < windows->asked_ns) /* it was still being written as the last one closed */
        return;
    windows->events += event->type == EVENT_CALL;
    if (!traced) {
        traced = g_new0(struct traced, 1);
        traced->buffered = g_ptr_array_new_with_free_func(g_free);
        g_hash_table_insert(windows->traced, GINT_TO_POINTER(event->pid), traced);
    }
    windows->panel_events +=
        event->type == EVENT_CALL && traced->ledger && traced->ledger != windows->ledger;
    if (traced->ledger)
        record(traced, event);
    else if (traced->buffered && event->type == EVENT_IDENTITY)
        identify(windows, traced, event);
    else if (traced->buffered && traced->buffered->len < MOST_BUFFERED_EVENTS)
        g_ptr_array_add(traced->buffered, g_memdup2(event, sizeof *event + event->payload_bytes));
}

/* Where most connections are brief, the windows are made long enough to hold several in a row. */
static uint64_t longest_fleeting_ns(const struct window_schedule *schedule)
{
    return schedule->has_churn ? CLAMP(schedule->length_ns / 2, FLEETING_NS, BRIEF_NS)
                               : FLEETING_NS;
}

static void open_window(struct windows *windows, struct engine *poller)
{
    uint64_t fleeting_ns = longest_fleeting_ns(&windows->schedule);
    struct window_request request = {
        .settle_ns = windows->schedule.settle_ns,
        .length_ns = windows->requested_ns ?: windows->schedule.length_ns,
        .follows_forks = poll_engine_prepare_window(poller, fleeting_ns)};

    windows->fleeting_ns = fleeting_ns;
    windows->is_requested = windows->requested_ns > 0;
    if (!windows->is_requested)
        window_panel_draw(windows->panel, windows->calls);
    windows->ledger = ledger_new(windows->aggregates);
    ledger_choose_calls(windows->ledger, windows->calls);
    windows->events = windows->panel_events = windows->own_cpu_ns = windows->requested_ns = 0;
    windows->asked_ns = clock_now_ns();
    supervisor_open_window(windows->supervisor, &request);
}

static void add_queueing(struct windows *windows, const struct period *traced, double weight)
{
    const struct queueing *queueing = &traced->queueing;
    double unseen_idle_ns = wakes_unseen_queue_ns(&queueing->idle_wakes);

    windows->idle_queue_ns += weight * ((double)queueing->idle_ns + unseen_idle_ns);
    windows->queue_ns += weight * (unseen_idle_ns + wakes_unseen_queue_ns(&queueing->active_wakes));
    PERIOD_FOREACH (clients, traced, ENTRY_CLIENTS)
        windows->queue_ns += weight * (double)clients->tally.row_ns[ROW_CPU_QUEUE];
}

/* Polls come more readily when the run queue is short, so windows divide its time better. */
static void note_queueing(struct windows *windows, const struct period *period,
                          const struct period *panel)
{
    const double recency = 0.8;

    windows->queue_ns *= recency;
    windows->idle_queue_ns *= recency;
    add_queueing(windows, period, 1);
    if (panel)
        add_queueing(windows, panel, window_panel_weight(windows->panel));
    if (windows->queue_ns > NS_PER_MS)
        windows->polled->active_share_of_queue = 1 - windows->idle_queue_ns / windows->queue_ns;
}

static uint64_t running_ns(const struct period *period)
{
    uint64_t ns = 0;

    PERIOD_FOREACH (clients, period, ENTRY_CLIENTS)
        for (enum row row = 0; row < ROW_COUNT; row++)
            if (row != ROW_CPU_QUEUE)
                ns += clients->tally.row_ns[row] - clients->tally.blocked_ns[row];
    return ns;
}

/* In a window, a backend counts as having ended only if it held all of a life so short. */
static void mark_whole_lives(const struct windows *windows, struct period *period,
                             uint64_t longest_ns)
{
    PERIOD_FOREACH (backend, period, ENTRY_BACKEND) {
        const struct traced *traced =
            g_hash_table_lookup(windows->traced, GINT_TO_POINTER(backend->subject.pid));

        backend->metrics[METRIC_ENDED] = traced && traced->life_ns && traced->life_ns < longest_ns;
    }
}

/*
 * Returns the CPU time that it took from the server. One that lost events would have too few calls
 * for its transactions, so it is not used.
 */
static uint64_t close_window(struct windows *windows, const struct window *window)
{
    uint64_t lost = windows->bpf->ops->lost(windows->bpf) - windows->lost;
    bool is_usable = !window->error && lost * 100 <= windows->events;
    g_autoptr(Period) period =
        ledger_end_window(g_steal_pointer(&windows->ledger), window->start_ns, window->end_ns);
    g_autoptr(Period) panel = window_panel_close(windows->panel, window->start_ns, window->end_ns);
    uint64_t cpu_ns = running_ns(period) + (panel ? running_ns(panel) : 0);
    double skipped_calls =
        (double)windows->panel_events * (window_panel_weight(windows->panel) - 1);

    mark_whole_lives(windows, period, UINT64_MAX); /* none of those can join a panel */
    period->counts[PERIOD_WINDOWS] = 1;
    period->counts[PERIOD_TRACED_NS] = window->end_ns - window->start_ns;
    period->counts[PERIOD_TRACED_CALLS] = windows->events;
    period->counts[PERIOD_TRACED_TRANSACTIONS] =
        period_count_clients(period, COUNT_TRANSACTIONS) +
        (panel ? period_count_clients(panel, COUNT_TRANSACTIONS) : 0);
    period->counts[PERIOD_TRACED_PREPARATIONS] +=
        panel ? panel->counts[PERIOD_TRACED_PREPARATIONS] : 0;
    note_queueing(windows, period, panel);
    if (panel || (is_usable && !windows->is_requested))
        window_panel_complete(windows->panel, period, panel);
    mark_whole_lives(windows, period, windows->fleeting_ns);
    g_hash_table_remove_all(windows->traced);
    windows->schedule.settle_ns = window_panel_has_crowd(windows->panel) ? CROWD_SETTLES_NS : 0;
    if (is_usable)
        window_estimator_add(windows->estimator, g_steal_pointer(&period));
    windows->polled->provisional->has_model = window_estimator_has_model(windows->estimator);
    windows->lost += lost;
    windows->supervisor_cpu_ns += window->cpu_ns;
    return (uint64_t)(calls_tracing_cost_ns((double)(windows->events + lost), (double)cpu_ns) +
                      calls_tracing_cost_ns(skipped_calls, 0));
}

static void give_up(struct windows *windows, int error, struct recorder *recorder)
{
    g_autofree char *note = g_strdup_printf(
        "At %s the hooks could not be attached (%s), so from then on backends were only polled.",
        recorder_format_time(recorder, clock_now_ns()).text, g_strerror(error));

    recorder_add_note(recorder, note);
    windows->supervisor = NULL;
}

/* A dormant server's windows hold only its helpers' calls. */
static bool is_due(const struct windows *windows, const struct engine *poller)
{
    uint64_t now_ns = clock_now_ns();

    return window_schedule_is_due(&windows->schedule, now_ns) &&
           (!poll_engine_is_dormant(poller) || now_ns > windows->asked_ns + DORMANT_GAP_NS);
}

void windows_step(struct windows *windows, struct engine *poller, struct recorder *recorder)
{
    struct window window;
    uint64_t cpu_ns, cost_ns = 0;
    bool is_over;

    if (!windows->ledger) {
        if (windows->supervisor && (windows->requested_ns || is_due(windows, poller)))
            open_window(windows, poller);
        return;
    }
    cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    is_over = supervisor_take_window(windows->supervisor, &window);
    bpf_engine_drain(windows->bpf, on_event, windows);
    if (is_over)
        cost_ns = close_window(windows, &window);
    windows->own_cpu_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    if (is_over && window.error)
        give_up(windows, window.error, recorder);
    else if (is_over && windows->is_requested)
        window_schedule_skip(&windows->schedule, &window);
    else if (is_over)
        window_schedule_add(&windows->schedule, &window,
                            window_panel_mean_cost_ns(
                                windows->panel, cost_ns + windows->own_cpu_ns + window.cpu_ns));
}

bool windows_request(struct windows *windows, uint64_t length_ns)
{
    windows->requested_ns = length_ns;
    return windows->supervisor != NULL;
}

bool windows_need_a_step(const struct windows *windows)
{
    return windows->ledger || (windows->supervisor && windows->requested_ns);
}

uint64_t windows_reach_ns(const struct windows *windows)
{
    return windows->supervisor ? window_estimator_reach_ns(windows->estimator) : 0;
}

void windows_complete(struct windows *windows, struct period *period, double cores)
{
    double length_ns = (double)MAX(period->end_ns - period->start_ns, 1);
    g_autoptr(Provisional) provisional = windows->polled->provisional;
    double transactions, busy_ns = 0;

    windows->polled->provisional = provisional_new();
    window_estimator_complete(windows->estimator, period, provisional);
    windows->polled->provisional->has_model = window_estimator_has_model(windows->estimator);
    transactions = (double)period_count_clients(period, COUNT_TRANSACTIONS);
    PERIOD_FOREACH (clients, period, ENTRY_CLIENTS)
        busy_ns += (double)tally_busy_ns(&clients->tally);
    windows->schedule.has_churn =
        2 * (double)period->counts[PERIOD_BRIEF_TRANSACTIONS] > transactions;
    window_schedule_set_load(&windows->schedule, transactions * NS_PER_S / length_ns,
                             busy_ns / length_ns, cores);
}

uint64_t windows_cpu_ns(const struct windows *windows)
{
    return windows->supervisor_cpu_ns;
}

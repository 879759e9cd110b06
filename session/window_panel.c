#include "session/window_panel.h"

#include "profile/tally_scale.h"
#include "tracer/windows.h"

#define LEAST_SIZE 12
#define LEAST_TRANSACTIONS 32 /* that a panel should end in a window */
#define LEAST_WEIGHT 4        /* or it saves too little */
#define PANELS_PER_WHOLE 11

struct window_panel {
    struct engine *bpf;
    struct aggregates *aggregates;
    struct ledger *ledger; /* NULL unless the open window has a panel */
    unsigned panels;       /* since the last whole window */

    /* Of that window. */
    GArray *members; /* PIDs, the panel's first; empty unless there are enough */
    unsigned size;
    struct histogram commits_per_flush;
    uint64_t waited_commits, unseen_commits, whole_cost_ns;
};

#define MEMBER_AT(panel, i) g_array_index((panel)->members, pid_t, i)

struct window_panel *window_panel_new(struct engine *bpf, const struct aggregates *like)
{
    struct window_panel *panel = g_new(struct window_panel, 1);

    *panel = (struct window_panel){bpf, aggregates_new_for_windows(like),
                                   .members = g_array_new(false, false, sizeof(pid_t)),
                                   .size = LEAST_SIZE};
    panel->aggregates->backends_seen = UINT64_C(1) << 62; /* its backends' ids are its own */
    return panel;
}

void window_panel_free(struct window_panel *panel)
{
    if (!panel)
        return;
    ledger_free(panel->ledger);
    aggregates_free(panel->aggregates);
    g_array_unref(panel->members);
    histogram_clear(&panel->commits_per_flush);
    g_free(panel);
}

static void skip_the_rest(const struct window_panel *panel, bool skips)
{
    bpf_engine_skip(panel->bpf, &MEMBER_AT(panel, panel->size), panel->members->len - panel->size,
                    skips);
}

bool window_panel_has_crowd(const struct window_panel *panel)
{
    return panel->members->len > 0;
}

void window_panel_draw(struct window_panel *panel, const struct call_choice *calls)
{
    if (!panel->members->len || panel->panels == PANELS_PER_WHOLE)
        return;
    for (unsigned i = 0; i < panel->size; i++) {
        pid_t *drawn = &MEMBER_AT(panel, i + g_random_int() % (panel->members->len - i));
        pid_t pid = *drawn;

        *drawn = MEMBER_AT(panel, i);
        MEMBER_AT(panel, i) = pid;
    }
    skip_the_rest(panel, true);
    panel->panels++;
    panel->ledger = ledger_new(panel->aggregates);
    ledger_choose_calls(panel->ledger, calls);
}

struct ledger *window_panel_ledger(const struct window_panel *panel, pid_t pid)
{
    for (unsigned i = 0; panel->ledger && i < panel->size; i++)
        if (MEMBER_AT(panel, i) == pid)
            return panel->ledger;
    return NULL;
}

double window_panel_weight(const struct window_panel *panel)
{
    return (double)panel->members->len / panel->size;
}

struct period *window_panel_close(struct window_panel *panel, uint64_t start_ns, uint64_t end_ns)
{
    if (!panel->ledger)
        return NULL;
    skip_the_rest(panel, false);
    return ledger_end_window(g_steal_pointer(&panel->ledger), start_ns, end_ns);
}

static void learn(struct window_panel *panel, const struct period *whole)
{
    uint64_t transactions = MAX(period_count_clients(whole, COUNT_TRANSACTIONS), 1);

    panel->panels = 0;
    g_array_set_size(panel->members, 0);
    PERIOD_FOREACH (backend, whole, ENTRY_BACKEND)
        if (backend->subject.pid && backend->tally.counts[COUNT_TRANSACTIONS] &&
            !backend->metrics[METRIC_ENDED])
            g_array_append_val(panel->members, backend->subject.pid);
    panel->size =
        MAX(LEAST_SIZE, (uint64_t)LEAST_TRANSACTIONS * panel->members->len / transactions);
    if (panel->members->len < LEAST_WEIGHT * panel->size)
        g_array_set_size(panel->members, 0);
    histogram_clear(&panel->commits_per_flush);
    histogram_merge(&panel->commits_per_flush, &whole->commits_per_flush);
    panel->waited_commits = period_count_clients(whole, COUNT_WAITED_COMMITS);
    panel->unseen_commits = period_count_clients(whole, COUNT_UNSEEN_COMMITS);
}

static void borrow_sharing(const struct window_panel *panel, struct period *window)
{
    double whole = (double)MAX(panel->waited_commits, 1);
    struct scale unseen = scale_by((double)panel->unseen_commits / whole);

    histogram_clear(&window->commits_per_flush);
    histogram_add_scaled(
        &window->commits_per_flush, &panel->commits_per_flush,
        scale_by((double)period_count_clients(window, COUNT_WAITED_COMMITS) / whole));
    for (enum entry_type type = 0; type < ENTRY_TYPE_COUNT; type++)
        PERIOD_FOREACH (entry, window, type)
            entry->tally.counts[COUNT_UNSEEN_COMMITS] =
                scaled(unseen, entry->tally.counts[COUNT_WAITED_COMMITS]);
}

void window_panel_complete(struct window_panel *panel, struct period *window,
                           const struct period *traced)
{
    if (!traced) {
        learn(panel, window);
        return;
    }
    period_add_scaled(window, traced, scale_by(window_panel_weight(panel)));
    if (period_count_clients(traced, COUNT_TRANSACTIONS))
        borrow_sharing(panel, window);
    else /* the crowd has gone */
        g_array_set_size(panel->members, 0);
}

uint64_t window_panel_mean_cost_ns(struct window_panel *panel, uint64_t cost_ns)
{
    const uint64_t usual_saving = 4;

    if (!panel->members->len)
        return cost_ns;
    if (!panel->panels) {
        panel->whole_cost_ns = cost_ns;
        cost_ns /= usual_saving;
    }
    return (panel->whole_cost_ns + PANELS_PER_WHOLE * cost_ns) / (PANELS_PER_WHOLE + 1);
}

#include "session/window_panel.h"

#include "profile/tally_scale.h"
#include "tracer/windows.h"

#define PANEL_SIZE 16
#define LEAST_MEMBERS (3 * PANEL_SIZE)
#define WINDOWS_PER_WHOLE 8

struct window_panel {
    struct engine *bpf;
    struct aggregates *aggregates;
    GArray *skipped;       /* the PIDs of the other members */
    struct ledger *ledger; /* NULL unless the open window has a panel */
    pid_t pids[PANEL_SIZE];
    double weight;
    unsigned windows; /* since a crowd gathered */
    uint64_t whole_cost_ns, panel_cost_ns;

    /* Of the last window that traced them all. */
    struct histogram commits_per_flush;
    uint64_t waited_commits, unseen_commits;
};

struct window_panel *window_panel_new(struct engine *bpf, const struct aggregates *like)
{
    struct window_panel *panel = g_new(struct window_panel, 1);

    *panel = (struct window_panel){bpf, aggregates_new_for_windows(like),
                                   g_array_new(false, false, sizeof(pid_t)), .weight = 1};
    return panel;
}

void window_panel_free(struct window_panel *panel)
{
    if (!panel)
        return;
    ledger_free(panel->ledger);
    aggregates_free(panel->aggregates);
    g_array_unref(panel->skipped);
    histogram_clear(&panel->commits_per_flush);
    g_free(panel);
}

static void skip(const struct window_panel *panel, bool skips)
{
    bpf_engine_skip(panel->bpf, (const void *)panel->skipped->data, panel->skipped->len, skips);
}

void window_panel_draw(struct window_panel *panel, const struct engine *poller,
                       const struct call_choice *calls)
{
    GArray *members = g_array_set_size(panel->skipped, 0);

    if (poller)
        poll_engine_list_crowd(poller, members);
    panel->windows = members->len >= LEAST_MEMBERS ? panel->windows + 1 : 0;
    panel->weight = 1;
    if (!panel->windows || panel->windows % WINDOWS_PER_WHOLE == 1)
        return;
    panel->weight = (double)members->len / PANEL_SIZE;
    for (unsigned i = 0; i < PANEL_SIZE; i++) {
        guint drawn = g_random_int() % members->len;

        panel->pids[i] = g_array_index(members, pid_t, drawn);
        g_array_remove_index_fast(members, drawn);
    }
    skip(panel, true);
    panel->ledger = ledger_new(panel->aggregates);
    ledger_choose_calls(panel->ledger, calls);
}

struct ledger *window_panel_ledger(const struct window_panel *panel, pid_t pid)
{
    for (unsigned i = 0; panel->ledger && i < PANEL_SIZE; i++)
        if (panel->pids[i] == pid)
            return panel->ledger;
    return NULL;
}

double window_panel_weight(const struct window_panel *panel)
{
    return panel->weight;
}

struct period *window_panel_close(struct window_panel *panel, uint64_t start_ns, uint64_t end_ns)
{
    if (!panel->ledger)
        return NULL;
    skip(panel, false);
    return ledger_end_window(g_steal_pointer(&panel->ledger), start_ns, end_ns);
}

static void note_sharing(struct window_panel *panel, const struct period *window)
{
    histogram_clear(&panel->commits_per_flush);
    histogram_merge(&panel->commits_per_flush, &window->commits_per_flush);
    panel->waited_commits = period_count_clients(window, COUNT_WAITED_COMMITS);
    panel->unseen_commits = period_count_clients(window, COUNT_UNSEEN_COMMITS);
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
    if (traced) {
        period_add_scaled(window, traced, scale_by(panel->weight));
        borrow_sharing(panel, window);
    } else if (panel->windows) {
        note_sharing(panel, window);
    }
}

uint64_t window_panel_mean_cost_ns(struct window_panel *panel, uint64_t cost_ns)
{
    const uint64_t likely_saving = 4; /* until a panel has been tried */

    if (!panel->windows)
        return cost_ns;
    *(panel->weight > 1 ? &panel->panel_cost_ns : &panel->whole_cost_ns) = cost_ns;
    if (panel->windows == 1)
        panel->panel_cost_ns = cost_ns / likely_saving;
    return (panel->whole_cost_ns + (WINDOWS_PER_WHOLE - 1) * panel->panel_cost_ns) /
           WINDOWS_PER_WHOLE;
}

/*
 * A crowd moves in a convoy, so one window of it says little, however many backends it holds. After
 * a whole window in which many backends end a transaction, the next few trace only a panel of them,
 * who stand for all, and so can come oftener. Every other process is traced as usual.
 *
 * A panel does not see who shares a flush, so that comes from the whole window.
 */
#pragma once

#include "profile/ledger.h"
#include "tracer/engine.h"

struct window_panel;

struct window_panel *window_panel_new(struct engine *bpf, const struct aggregates *like);
void window_panel_free(struct window_panel *panel);

/* Whether the last whole window found enough members. */
bool window_panel_has_crowd(const struct window_panel *panel);

/* Before a window opens, draws its panel and skips the other members, unless it is to be whole. */
void window_panel_draw(struct window_panel *panel, const struct call_choice *calls);

/* NULL if that process is not on the open window's panel. */
struct ledger *window_panel_ledger(const struct window_panel *panel, pid_t pid);

/* How many members each one on the panel stands for. */
double window_panel_weight(const struct window_panel *panel);

/* Ends the window, and returns what the panel did in it. NULL if it was whole. */
struct period *window_panel_close(struct window_panel *panel, uint64_t start_ns, uint64_t end_ns);

/* Adds the members to `window`, or learns them from it. `traced` is from window_panel_close. */
void window_panel_complete(struct window_panel *panel, struct period *window,
                           const struct period *traced);

/* Takes the cost of the last window, and returns the mean over a whole one and its panels. */
uint64_t window_panel_mean_cost_ns(struct window_panel *panel, uint64_t cost_ns);

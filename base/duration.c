#include "base/duration.h"

#include <glib.h>

#define YEAR_S (366.0 * 86400)

static const struct {
    double seconds;
    const char *const *spellings;
} units[] = {
    {0.001, (const char *const[]){"ms", NULL}},
    {1, (const char *const[]){"", "s", "sec", "secs", "second", "seconds", NULL}},
    {60, (const char *const[]){"m", "min", "mins", "minute", "minutes", NULL}},
    {3600, (const char *const[]){"h", "hour", "hours", NULL}},
    {86400, (const char *const[]){"d", "day", "days", NULL}},
};

bool duration_parse(const char *text, uint64_t *ns)
{
    g_autofree char *lower = g_ascii_strdown(text, -1);
    char *unit;
    double amount = g_ascii_strtod(lower, &unit);

    g_strstrip(unit);
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        double seconds = amount * units[i].seconds;

        if (g_strv_contains(units[i].spellings, unit) && seconds >= 1e-6 && seconds <= YEAR_S) {
            *ns = (uint64_t)(seconds * 1e9 + 0.5);
            return true;
        }
    }
    return false;
}

/* One side of a comparison: a recording, or repeats of one load. It keeps no recording open. */
#pragma once

#include "reports/diff/costs.h"
#include "reports/diff/run.h"

struct side {
    char *name;         /* printable */
    GArray *runs;       /* of struct run */
    struct tally total; /* of all the runs */
    double duration_ns;
    struct costs costs;
    bool client_is_spent;   /* in any run */
    GHashTable *conditions; /* by setting or fact: a GPtrArray of its values. All interned. */
    GArray *cautions;       /* of struct caution: the first of each kind that bears on comparing */
};

struct side *side_new(const char *name);
void side_free(struct side *side);

/* Fails for a recording that has no speed. `name` is for messages. */
bool side_add(struct side *side, const struct recording *recording, const char *name,
              GError **error);

/* A recording, or all those in a folder. There, only a file named *.pgtx has to be one. */
struct side *side_open(const char *path, GError **error);

/* The geometric mean of the runs' speeds. */
double side_speed(const struct side *side, enum measure measure);

/* How many backends were watched, on average. */
double side_backends(const struct side *side);

#define RUN_AT(side, i) (&g_array_index((side)->runs, struct run, i))

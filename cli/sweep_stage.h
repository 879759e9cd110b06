/* The servers of a sweep: the user's own, or scratch clusters of which one runs at a time. */
#pragma once

#include "cli/sweep_arguments.h"

/* A server that is ready for one repeat. All of it lasts until the next stage_prepare. */
struct scene {
    PGconn *connection;   /* for our own queries */
    struct target target; /* for the generator, with the cell's settings */
    struct workload workload;
    char **environment; /* for a command, likewise */
    char *data_dir;     /* as for -D; NULL if the server cannot be watched from here */
};

struct stage;

/* Checks what can be checked before any load. `refused` is set if the request was at fault. */
struct stage *stage_new(const struct sweep_arguments *arguments, struct sweep *sweep, bool *refused,
                        GError **error);

/* Puts the data back as it was, and gives the server the cell's settings. */
const struct scene *stage_prepare(struct stage *stage, unsigned cell, GError **error);

/* Removes all that was made. Fails only if the generator's schema had to be left. */
bool stage_free(struct stage *stage, GError **error);

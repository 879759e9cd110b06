/* A scratch PostgreSQL cluster: made, started, stopped and removed by us, and reachable by us
 * alone. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct cluster_options {
    const char *bindir; /* NULL: the newest server that is installed */
    const char
        *parent_dir; /* NULL: $TMPDIR, or else /var/tmp, which is on a disk more often than /tmp */
};

struct cluster {
    char *dir;      /* holds everything; removed with the cluster */
    char *data_dir; /* as for -D */
    char *conninfo; /* for libpq */
    pid_t postmaster;
};

/*
 * Runs initdb and returns once the server accepts connections. Under root the server runs as an
 * unprivileged user. It is in a session of its own, so Ctrl-C reaches us alone, and it stops if we
 * are killed. After a failure nothing is left behind.
 */
struct cluster *cluster_start(const struct cluster_options *options, GError **error);

/* Stops the server and removes its files. */
void cluster_free(struct cluster *cluster);

/*
 * The demo's load: one client that commits one row at a time. Both functions connect by `conninfo`
 * alone, whatever PG* variables are set, and disconnect before they return.
 */
#pragma once

#include "base/error.h"

/* Creates the table t(v int). */
bool commits_create_table(const char *conninfo, GError **error);

/* Makes autocommit INSERTs into t, at least one, until `seconds` have passed. */
bool commits_run(const char *conninfo, double seconds, GError **error);

/* Finds PostgreSQL's server programs on this machine. */
#pragma once

#include "base/error.h"

/*
 * Returns the absolute path, to be freed, of a folder that holds initdb and postgres: `bindir` if
 * it is given, else that of the newest packaged server, else the one on PATH.
 */
char *installation_find_bindir(const char *bindir, GError **error);

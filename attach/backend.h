/*
 * Reads from one live server process, without stopping it. What comes back is untrusted and may be
 * torn. Everything here fails quietly, since a process may exit at any moment.
 */
#pragma once

#include "attach/server.h"

bool backend_read(pid_t pid, guint64 address, void *out, size_t bytes);

/* Reads at most `bytes - 1` and terminates. Returns the length, zero where nothing can be read. */
size_t backend_read_string(pid_t pid, guint64 address, char *out, size_t bytes);

/* False while the process is still starting up, or once it is gone. */
bool backend_identify(const struct pg_layout *layout, pid_t pid, struct pg_identity *identity);

/*
 * The settings that bear on commits, as `pid` has them now: name to value, spelled as SHOW does but
 * without units. Those that the build does not export are left out. The table owns its strings.
 */
GHashTable *backend_settings(const struct server *server, pid_t pid);

/*
 * Reads from one live server process, without stopping it. What comes back is untrusted and may be
 * torn. Everything here fails quietly, since a process may exit at any moment.
 */
#pragma once

#include "attach/server.h"

/* Reads all of `bytes`, or fails and sets errno. */
bool backend_read(pid_t pid, guint64 address, void *out, size_t bytes);

/* The pointer that is stored at `address`; zero if it cannot be read. */
guint64 backend_read_pointer(pid_t pid, guint64 address);

/* Reads at most `bytes - 1` and terminates. Returns the length, zero where nothing can be read. */
size_t backend_read_string(pid_t pid, guint64 address, char *out, size_t bytes);

/* One of PostgreSQL's timestamps as a monotonic time. Zero unless it is set, and is in the past. */
guint64 backend_time_ns(gint64 timestamp);

/* Zero for none, and if it is unknown. */
guint32 backend_wait_event(const struct pg_layout *layout, pid_t pid);

/* Whether its application_name may no longer be `name`. It costs less than backend_identify. */
bool backend_is_renamed(const struct pg_layout *layout, pid_t pid, const char *name);

/* False while the process is still starting up, or once it is gone. */
bool backend_identify(const struct pg_layout *layout, pid_t pid, struct pg_identity *identity);

/* By its client's start-up packet, which may yet be refused. False until that has arrived. */
bool backend_identify_early(const struct pg_layout *layout, pid_t pid,
                            struct pg_identity *identity);

/*
 * Returns the current commit-related settings of `pid`, name to value, in the units of
 * pg_settings.setting: shared_buffers in blocks, work_mem in kB, max_wal_size in MB and
 * wal_segment_size in bytes. It omits those that the build does not export. The table owns its
 * strings.
 */
GHashTable *backend_settings(const struct server *server, pid_t pid);

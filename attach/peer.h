/* Who is at the other end of a backend's socket. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/*
 * Whether `backend` holds a connection (Unix, or local TCP over IPv4
 * or IPv6) whose client is `ancestor` or a descendant of it. Waits on nothing.
 */
bool peer_descends_from(pid_t backend, pid_t ancestor);

/* The PIDs of the local clients of these backends of `postmaster`, perhaps with repeats. */
GArray *peer_list_clients(const GArray *backends, pid_t postmaster);

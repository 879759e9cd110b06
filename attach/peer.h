/* Who is at the other end of a new backend's socket. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * Whether `backend`, stopped just after its fork, holds a connection (Unix, or local TCP over IPv4
 * or IPv6) whose client is `ancestor` or a descendant of it. Waits on nothing.
 */
bool peer_descends_from(pid_t backend, pid_t ancestor);

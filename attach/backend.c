#include "attach/backend.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#include "attach/copied.h"
#include "attach/process.h"
#include "base/clock.h"

#define SMALLEST_PAGE_BYTES 4096

/* Ample for a worker to learn whether it is a parallel one. */
#define HELPER_START_MS 250

bool backend_read(pid_t pid, guint64 address, void *out, size_t bytes)
{
    struct iovec local = {out, bytes}, remote = {(void *)address, bytes};
    ssize_t copied = process_vm_readv(pid, &local, 1, &remote, 1, 0);

    if (copied >= 0 && (size_t)copied < bytes)
        errno = EFAULT;
    return copied == (ssize_t)bytes;
}

guint64 backend_read_pointer(pid_t pid, guint64 address)
{
    guint64 pointer;

    return address && backend_read(pid, address, &pointer, sizeof pointer) ? pointer : 0;
}

size_t backend_read_string(pid_t pid, guint64 address, char *out, size_t bytes)
{
    size_t length = 0;

    if (bytes == 0)
        return 0;
    /* A page at a time, since the page after the string's last may not be mapped. */
    while (address && length < bytes - 1) {
        size_t in_page = SMALLEST_PAGE_BYTES - (address + length) % SMALLEST_PAGE_BYTES;
        size_t wanted = MIN(in_page, bytes - 1 - length);

        if (!backend_read(pid, address + length, out + length, wanted))
            break;
        size_t used = strnlen(out + length, wanted);
        length += used;
        if (used < wanted)
            break;
    }
    out[length] = '\0';
    return length;
}

/* Leaves *out alone where the address is unknown. */
static bool read_if_known(pid_t pid, guint64 address, void *out, size_t bytes)
{
    return !address || backend_read(pid, address, out, bytes);
}

/* Zeroes what follows the name, so that equal identities are equal bytes. */
static void read_name(pid_t pid, guint64 pointer_address, char out[PG_NAME_BYTES])
{
    size_t length =
        backend_read_string(pid, backend_read_pointer(pid, pointer_address), out, PG_NAME_BYTES);

    memset(out + length, 0, PG_NAME_BYTES - length);
}

guint64 backend_time_ns(gint64 timestamp)
{
    uint64_t unix_ns, now_ns = clock_now_with_unix_ns(&unix_ns);
    guint64 age_us = unix_ns / NS_PER_US - POSTGRES_EPOCH_US - (guint64)timestamp;

    return timestamp > 0 && age_us < now_ns / NS_PER_US ? now_ns - age_us * NS_PER_US : 0;
}

guint32 backend_wait_event(const struct pg_layout *layout, pid_t pid)
{
    guint64 base = backend_read_pointer(pid, layout->wait_event_base);
    guint32 wait_event;

    return base && backend_read(pid, base + layout->wait_event_offset, &wait_event,
                                sizeof wait_event)
               ? wait_event
               : 0;
}

bool backend_is_renamed(const struct pg_layout *layout, pid_t pid, const char *name)
{
    char now[PG_NAME_BYTES];

    read_name(pid, layout->application_name, now);
    return !g_str_equal(now, name);
}

/* The logger, for one, never enters normal processing. */
static bool is_settled_helper(pid_t pid, guint32 backend_type, guint64 port)
{
    struct process_stat process;

    return backend_type != 0 && !port && process_read_stat(pid, &process) &&
           process.age_ms >= HELPER_START_MS;
}

bool backend_identify(const struct pg_layout *layout, pid_t pid, struct pg_identity *identity)
{
    guint32 mode = PG_NORMAL_PROCESSING;
    gint32 worker_number = -1;
    guint64 port = 0;

    memset(identity, 0, sizeof *identity);
    /* The mode comes first: once it is normal, the rest has been set. */
    if (!read_if_known(pid, layout->processing_mode, &mode, sizeof mode) ||
        !read_if_known(pid, layout->backend_type, &identity->backend_type, sizeof(__u32)) ||
        !read_if_known(pid, layout->parallel_worker, &worker_number, sizeof worker_number) ||
        !read_if_known(pid, layout->port, &port, sizeof port))
        return false;
    if (mode != PG_NORMAL_PROCESSING && !is_settled_helper(pid, identity->backend_type, port))
        return false;

    identity->is_parallel_worker = worker_number >= 0;
    read_name(pid, layout->application_name, identity->application);
    read_name(pid, layout->worker_entry, identity->worker_name);
    if (port && layout->port_database_offset)
        read_name(pid, port + layout->port_database_offset, identity->database);
    if (port && layout->port_user_offset)
        read_name(pid, port + layout->port_user_offset, identity->user);
    /* A process that left meanwhile would otherwise seem to have empty names. */
    return read_if_known(pid, layout->processing_mode, &mode, sizeof mode);
}

bool backend_identify_early(const struct pg_layout *layout, pid_t pid, struct pg_identity *identity)
{
    guint64 port = layout->port_user_offset ? backend_read_pointer(pid, layout->port) : 0;

    memset(identity, 0, sizeof *identity);
    /* The type comes first: the server sets it once it has parsed the packet. */
    if (!port || !read_if_known(pid, layout->backend_type, &identity->backend_type, sizeof(__u32)))
        return false;
    read_name(pid, port + layout->port_application_offset, identity->application);
    read_name(pid, port + layout->port_user_offset, identity->user);
    read_name(pid, port + layout->port_database_offset, identity->database);
    return identity->backend_type && *identity->database;
}

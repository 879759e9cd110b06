/* Checks the table of offsets against live processes, since a patch or a fork can move a member. */
#include "attach/backend.h"
#include "attach/build.h"
#include "attach/process.h"

enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_AGAINST,
    EVIDENCE_FOR,
};

static bool holds_own_pid(pid_t pid, guint64 address)
{
    gint32 stored;

    return backend_read(pid, address, &stored, sizeof stored) && stored == process_inner_pid(pid);
}

static bool points_at_memory(pid_t pid, guint64 address)
{
    char byte;

    return backend_read(pid, backend_read_pointer(pid, address), &byte, 1);
}

static enum evidence check_proc(const struct server *server, pid_t pid)
{
    guint64 proc = backend_read_pointer(pid, server->build->my_proc);

    if (!proc)
        return EVIDENCE_NONE;
    return holds_own_pid(pid, proc + server->build->offsets.proc_pid) ? EVIDENCE_FOR
                                                                      : EVIDENCE_AGAINST;
}

static enum evidence check_status(const struct server *server, pid_t pid)
{
    guint64 entry = backend_read_pointer(pid, server->layout.status_entry);

    /* An entry is blank until its process has announced itself. */
    if (!entry || !holds_own_pid(pid, entry + STATUS_PID_OFFSET))
        return EVIDENCE_NONE;
    return points_at_memory(pid, entry + server->build->offsets.status_activity) ? EVIDENCE_FOR
                                                                                 : EVIDENCE_AGAINST;
}

static enum evidence check_port(const struct server *server, pid_t pid)
{
    const struct offsets *offsets = &server->build->offsets;
    guint64 port = backend_read_pointer(pid, server->layout.port);

    if (!port)
        return EVIDENCE_NONE;
    return points_at_memory(pid, port + offsets->port_database) &&
                   points_at_memory(pid, port + offsets->port_user)
               ? EVIDENCE_FOR
               : EVIDENCE_AGAINST;
}

/* A process that is starting or leaving has its structs half filled in. */
static bool is_settled(const struct pg_layout *layout, pid_t pid)
{
    guint32 mode;
    guint8 exiting;

    return backend_read(pid, layout->processing_mode, &mode, sizeof mode) &&
           mode == PG_NORMAL_PROCESSING && backend_read(pid, layout->exiting, &exiting, 1) &&
           !exiting;
}

static bool contradicted(const struct server *server, const GArray *children,
                         enum evidence (*check)(const struct server *, pid_t))
{
    bool against = false;

    for (guint i = 0; i < children->len; i++) {
        pid_t pid = g_array_index(children, pid_t, i);

        if (!is_settled(&server->layout, pid))
            continue;
        enum evidence evidence = check(server, pid);
        if (evidence == EVIDENCE_FOR)
            return false;
        against |= evidence == EVIDENCE_AGAINST && is_settled(&server->layout, pid);
    }
    return against;
}

static void report(struct server *server, const char *name, const char *loss)
{
    g_ptr_array_add(server->gaps,
                    g_strdup_printf("This build's %s is not that of PostgreSQL %d, so %s.", name,
                                    server->build->offsets.major, loss));
}

void build_verify_offsets(struct server *server)
{
    g_autoptr(GArray) children = server_list_children(server);
    struct offsets *offsets = &server->build->offsets;

    if (contradicted(server, children, check_proc)) {
        offsets->proc_pid = offsets->proc_wait_lock = offsets->proc_wait_event = 0;
        report(server, "PGPROC", "lock holders are unknown");
    }
    if (contradicted(server, children, check_status)) {
        offsets->status_activity = 0;
        report(server, "PgBackendStatus", "finished statements may go unnamed");
    }
    if (contradicted(server, children, check_port)) {
        offsets->port_database = offsets->port_user = 0;
        report(server, "Port", "database and user names are unknown");
    }
}

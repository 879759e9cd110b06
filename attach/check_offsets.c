/* Checks the table of offsets against live processes, since a patch or a fork can move a member. */
#include <string.h>

#include "attach/backend.h"
#include "attach/build.h"
#include "attach/process.h"

#define SERVER_START_MS 2000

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

/* Once a server is up, some helper is always asleep in its main loop, and that wait has a name. */
static enum evidence check_wait_event(const struct server *server, pid_t pid)
{
    const struct build *build = server->build;
    guint64 proc = backend_read_pointer(pid, build->my_proc);
    struct process_stat process;
    guint32 event;

    if (!proc || !backend_read(pid, proc + build->offsets.proc_wait_event, &event, sizeof event))
        return EVIDENCE_NONE;
    if (event)
        return strchr(server_wait_name(server, event), '#') ? EVIDENCE_AGAINST : EVIDENCE_FOR;
    return process_read_stat(pid, &process) && process.age_ms > SERVER_START_MS ? EVIDENCE_AGAINST
                                                                                : EVIDENCE_NONE;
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
    const struct process_offsets *offsets = &server->build->offsets;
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

static enum evidence collect_evidence(const struct server *server, const GArray *children,
                                      enum evidence (*check)(const struct server *, pid_t))
{
    enum evidence found = EVIDENCE_NONE;

    for (guint i = 0; i < children->len && found != EVIDENCE_FOR; i++) {
        pid_t pid = g_array_index(children, pid_t, i);
        enum evidence evidence =
            is_settled(&server->layout, pid) ? check(server, pid) : EVIDENCE_NONE;

        if (evidence > found && is_settled(&server->layout, pid))
            found = evidence;
    }
    return found;
}

#define MEMBER(name) offsetof(struct process_offsets, name)

/* PGPROC comes first, as the one that every process has. */
static const struct {
    enum evidence (*check)(const struct server *, pid_t);
    /* the offset to check, and the range that is zeroed if it is wrong */
    size_t checked, first, last;
    const char *name, *loss;
} checks[] = {
    {check_proc, MEMBER(proc_pid), MEMBER(proc_pid), MEMBER(proc_wait_event), "PGPROC",
     "lock holders are unknown"},
    {check_wait_event, MEMBER(proc_wait_event), MEMBER(proc_wait_lock), MEMBER(proc_wait_event),
     "PGPROC.wait_event_info", "waits and lock holders are unknown"},
    {check_status, MEMBER(status_activity), MEMBER(status_activity), MEMBER(status_activity),
     "PgBackendStatus", "finished statements may go unnamed"},
    {check_port, MEMBER(port_user), MEMBER(port_database), MEMBER(port_application), "Port",
     "database and user names are unknown"},
};

void build_check_offsets(struct server *server)
{
    g_autoptr(GArray) children = server_list_children(server);
    struct process_offsets *offsets = &server->build->offsets;
    bool is_patched = false;

    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
        if (!G_STRUCT_MEMBER(guint32, offsets, checks[i].checked))
            continue;
        enum evidence evidence = collect_evidence(server, children, checks[i].check);

        /* After one mismatch, every other struct needs positive confirmation. */
        if (evidence == EVIDENCE_FOR || (evidence == EVIDENCE_NONE && !is_patched))
            continue;
        is_patched = true;
        memset((char *)offsets + checks[i].first, 0,
               checks[i].last + sizeof(guint32) - checks[i].first);
        g_ptr_array_add(server->gaps,
                        g_strdup_printf("This build's %s is not known to be that of PostgreSQL %d, "
                                        "so %s.",
                                        checks[i].name, server->major, checks[i].loss));
    }
}

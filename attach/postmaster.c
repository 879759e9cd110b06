/* Finds postmasters: from one of their processes, from a data directory, or all that there are. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "attach/backend.h"
#include "attach/binary.h"
#include "attach/process.h"
#include "attach/server.h"

/* A backend's own child, between fork and exec, is two steps from the postmaster. */
#define MAX_GENERATIONS 2

/*
 * PostmasterPid, in the server's namespace. Unlike IsUnderPostmaster it is right from the instant
 * of the fork. It is zero in single-user mode, and in a postmaster that has only just begun.
 */
static bool read_postmaster_pid(pid_t pid, gint32 *inner_pid, GError **error)
{
    guint64 bias;
    struct binary *binary = binary_of_server(pid, &bias, error);

    if (!binary)
        return false;
    guint64 address = bias + binary_symbol(binary, "PostmasterPid");
    binary_free(binary);
    return backend_read(pid, address, inner_pid, sizeof *inner_pid) ||
           process_refused(pid, errno, error);
}

bool server_postmaster_of(pid_t pid, pid_t *postmaster, GError **error)
{
    struct process_stat process;
    pid_t candidate = pid;
    gint32 wanted;

    if (!read_postmaster_pid(pid, &wanted, error))
        return false;
    for (int generation = 0; generation <= MAX_GENERATIONS; generation++) {
        if (wanted == 0 || process_inner_pid(candidate) == wanted) {
            *postmaster = candidate;
            return true;
        }
        if (!process_read_stat(candidate, &process))
            break;
        candidate = process.parent;
    }
    return process_check(pid, error) &&
           failed(error, "process %d has outlived its postmaster; start the server again", pid);
}

static bool runs_its_parents_program(pid_t pid, pid_t parent)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/exe", pid);
    struct stat program;

    return stat(path, &program) == 0 && process_link_is(parent, "exe", &program);
}

static bool has_server_name(const struct process_stat *process)
{
    return strcmp(process->name, "postgres") == 0 || strcmp(process->name, "postmaster") == 0;
}

static bool may_read(pid_t pid)
{
    char byte;

    /* Permission is checked before the address is. */
    return backend_read(pid, 1, &byte, 1) || errno != EPERM;
}

/* Names are all that there is to go by in a process that we may not read. */
static bool is_foreign_postmaster(pid_t pid, const struct process_stat *process)
{
    struct process_stat parent;

    return has_server_name(process) && !may_read(pid) &&
           !(process_read_stat(process->parent, &parent) && has_server_name(&parent));
}

GArray *server_list_postmasters(pid_t *foreign)
{
    g_autoptr(GArray) processes = process_list();
    GArray *postmasters = g_array_new(false, false, sizeof(pid_t));

    *foreign = 0;
    for (guint i = 0; i < processes->len; i++) {
        pid_t pid = g_array_index(processes, struct process_entry, i).pid;
        struct process_stat process;
        gint32 inner_pid;

        /* The last test saves parsing the same binary for each of a thousand backends. */
        if (!process_read_stat(pid, &process) || process.is_kernel_thread || process.is_zombie ||
            runs_its_parents_program(pid, process.parent))
            continue;
        if (read_postmaster_pid(pid, &inner_pid, NULL) && inner_pid == process_inner_pid(pid))
            g_array_append_val(postmasters, pid);
        else if (!*foreign && is_foreign_postmaster(pid, &process))
            *foreign = pid;
    }
    return postmasters;
}

static bool explain_pid_file(const char *data_dir, int cause, GError **error)
{
    g_autofree char *marker = g_build_filename(data_dir, "PG_VERSION", NULL);

    if (cause == EACCES)
        return failed(error, "cannot read %s: %s; run as the server's user or with sudo", data_dir,
                      g_strerror(cause));
    if (cause != ENOENT && cause != ENOTDIR)
        return failed(error, "cannot read postmaster.pid in %s: %s", data_dir, g_strerror(cause));
    if (access(marker, F_OK) == 0)
        return failed(error, "no server is running in %s: it has no postmaster.pid; start it first",
                      data_dir);
    return failed(error, "%s is not a data directory; find the right one with SHOW data_directory",
                  data_dir);
}

static bool read_pid_file(const char *data_dir, pid_t *pid, GError **error)
{
    g_autofree char *path = g_build_filename(data_dir, "postmaster.pid", NULL);
    char text[16] = "";
    /* The directory is another user's, who could have put a FIFO or a link to a device there. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);

    if (fd < 0)
        return explain_pid_file(data_dir, errno, error);
    gint64 number = read(fd, text, sizeof text - 1) > 0 ? g_ascii_strtoll(text, NULL, 10) : 0;
    close(fd);
    if (number <= 0 || number > G_MAXINT)
        return failed(error, "%s names no postmaster; wait for the server to start, or start it",
                      path);
    *pid = number;
    return true;
}

/* A postmaster and its children always work in their data directory. */
static bool serves(pid_t pid, const struct stat *directory, pid_t *postmaster)
{
    return process_link_is(pid, "cwd", directory) && server_postmaster_of(pid, postmaster, NULL);
}

bool server_postmaster_in(const char *data_dir, pid_t *postmaster, GError **error)
{
    struct stat directory;
    pid_t recorded = 0, foreign = 0;

    if (stat(data_dir, &directory) != 0)
        return explain_pid_file(data_dir, errno, error);
    if (!read_pid_file(data_dir, &recorded, error))
        return false;
    if (serves(recorded, &directory, postmaster))
        return true;

    /* A server in a container records the PID that it has there. */
    g_autoptr(GArray) processes = process_list();
    for (guint i = 0; i < processes->len; i++) {
        pid_t pid = g_array_index(processes, struct process_entry, i).pid;
        struct process_stat process;

        if (process_inner_pid(pid) != recorded)
            continue;
        if (serves(pid, &directory, postmaster))
            return true;
        if (process_read_stat(pid, &process) && is_foreign_postmaster(pid, &process))
            foreign = pid;
    }
    if (foreign)
        return process_refused(foreign, EPERM, error);
    return failed(error,
                  "no server is running in %s: its postmaster.pid, which names process %d, is "
                  "stale; start the server first",
                  data_dir, recorded);
}

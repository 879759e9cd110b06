#include "attach/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc_path.h"

#define KERNEL_THREAD_FLAG 0x00200000 /* PF_KTHREAD */
#define YAMA_SCOPE_PATH "/proc/sys/kernel/yama/ptrace_scope"

/* Numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_MINOR_FAULTS = 10,
    STAT_MAJOR_FAULTS = 12,
    STAT_USER_TICKS = 14,
    STAT_KERNEL_TICKS = 15,
    STAT_START_TICKS = 22,
    STAT_CODE_START = 26,
    STAT_STACK_START = 28,
};

static guint64 ms_since_tick(guint64 tick)
{
    guint64 now_ms = clock_read_ns(CLOCK_BOOTTIME) / NS_PER_MS;
    guint64 then_ms = tick * 1000 / sysconf(_SC_CLK_TCK);
    return now_ms - MIN(now_ms, then_ms);
}

static bool parse_stat(char *text, struct process_stat *out)
{
    /* The name may itself hold spaces and brackets. */
    char *name = strchr(text, '('), *rest = strrchr(text, ')');
    guint64 numbers[STAT_STACK_START + 1];

    if (!name || !rest || rest < name)
        return false;
    *rest++ = '\0';
    for (int i = STAT_STATE; i <= STAT_STACK_START; i++) {
        const char *field = strtok_r(NULL, " ", &rest);

        if (!field)
            return false;
        numbers[i] = i == STAT_STATE ? (guint64)field[0] : g_ascii_strtoull(field, NULL, 10);
    }
    *out = (struct process_stat){
        .parent = numbers[STAT_PARENT],
        .is_zombie = numbers[STAT_STATE] == 'Z' || numbers[STAT_STATE] == 'X',
        .is_kernel_thread = numbers[STAT_FLAGS] & KERNEL_THREAD_FLAG,
        .age_ms = ms_since_tick(numbers[STAT_START_TICKS]),
        .page_faults = numbers[STAT_MINOR_FAULTS] + numbers[STAT_MAJOR_FAULTS],
        .user_ticks = numbers[STAT_USER_TICKS],
        .kernel_ticks = numbers[STAT_KERNEL_TICKS],
        .is_running = numbers[STAT_STATE] == 'R',
        .stack_start = numbers[STAT_STACK_START],
        .code_start = numbers[STAT_CODE_START],
    };
    for (size_t i = 0; i < sizeof out->name - 1 && name[i + 1]; i++)
        out->name[i] = g_ascii_isprint(name[i + 1]) ? name[i + 1] : '?';
    return true;
}

int process_open_stat(pid_t pid)
{
    g_autofree char *path = proc_path(pid, "stat");

    return open(path, O_RDONLY | O_CLOEXEC);
}

bool process_reread_stat(int fd, struct process_stat *out)
{
    char text[1024];
    ssize_t length = pread(fd, text, sizeof text - 1, 0);

    if (length <= 0)
        return false;
    text[length] = '\0';
    return parse_stat(text, out);
}

bool process_read_stat(pid_t pid, struct process_stat *out)
{
    int fd = process_open_stat(pid);
    bool is_read = fd >= 0 && process_reread_stat(fd, out);

    if (fd >= 0)
        close(fd);
    return is_read;
}

static guint64 number_after(const char *text, const char *label)
{
    const char *at = strstr(text, label);

    return at ? g_ascii_strtoull(at + strlen(label), NULL, 10) : 0;
}

int process_open_io(pid_t pid)
{
    g_autofree char *path = proc_path(pid, "io");

    return open(path, O_RDONLY | O_CLOEXEC);
}

bool process_reread_io(int fd, struct process_io *out)
{
    char text[256];
    ssize_t length = pread(fd, text, sizeof text - 1, 0);

    if (length <= 0)
        return false;
    text[length] = '\0';
    *out = (struct process_io){number_after(text, "\nsyscw:"), number_after(text, "\nwchar:"),
                               number_after(text, "\nread_bytes:"),
                               number_after(text, "\nwrite_bytes:")};
    return true;
}

bool process_read_io(pid_t pid, struct process_io *out)
{
    int fd = process_open_io(pid);
    bool is_read = fd >= 0 && process_reread_io(fd, out);

    if (fd >= 0)
        close(fd);
    return is_read;
}

guint64 process_run_ns(pid_t pid)
{
    /* As clock_getcpuclockid computes it, which would check it with a second system call. */
    clockid_t clock = (clockid_t)(~(unsigned)pid << 3 | 2);
    struct timespec run;

    if (clock_gettime(clock, &run) < 0)
        return PROCESS_IS_GONE;
    return (guint64)run.tv_sec * NS_PER_S + (guint64)run.tv_nsec;
}

/* Reads up to `most` numbers that follow `label`. Returns how many, and leaves the last in *out. */
static int status_numbers(const char *text, const char *label, int most, gint64 *out)
{
    char *at = strstr(text, label);
    int count = 0;

    if (!at)
        return 0;
    for (at += strlen(label); *at == '\t' && count < most; count++)
        *out = g_ascii_strtoll(at, &at, 10);
    return count;
}

bool process_read_status(pid_t pid, struct process_status *out)
{
    g_autofree char *path = proc_path(pid, "status");
    g_autofree char *text = NULL;
    gint64 thread_group = 0, owner = 0, group = 0, tracer = 0, fd_slots = 0, inner_pid = pid;

    if (!g_file_get_contents(path, &text, NULL, NULL) ||
        !status_numbers(text, "\nTgid:", 1, &thread_group))
        return false;
    status_numbers(text, "\nUid:", 1, &owner);
    status_numbers(text, "\nGid:", 1, &group);
    status_numbers(text, "\nTracerPid:", 1, &tracer);
    status_numbers(text, "\nFDSize:", 1, &fd_slots);
    int namespaces = status_numbers(text, "\nNSpid:", G_MAXINT, &inner_pid);
    *out = (struct process_status){
        .thread_group = thread_group,
        .inner_pid = inner_pid,
        .is_nested = namespaces > 1,
        .owner = owner,
        .group = group,
        .tracer = tracer,
        .fd_slots = fd_slots,
    };
    return true;
}

pid_t process_inner_pid(pid_t pid)
{
    struct process_status status;

    return process_read_status(pid, &status) ? status.inner_pid : 0;
}

GArray *process_list(void)
{
    GArray *processes = g_array_new(false, false, sizeof(struct process_entry));
    DIR *proc = opendir("/proc");

    if (!proc)
        return processes;
    for (const struct dirent *file; (file = readdir(proc));) {
        struct process_entry entry = {g_ascii_strtoll(file->d_name, NULL, 10), file->d_ino};

        if (entry.pid > 0)
            g_array_append_val(processes, entry);
    }
    closedir(proc);
    return processes;
}

GArray *process_list_nested(pid_t inner_pid)
{
    g_autoptr(GArray) processes = process_list();
    GArray *found = g_array_new(false, false, sizeof(pid_t));

    for (guint i = 0; i < processes->len; i++) {
        pid_t pid = g_array_index(processes, struct process_entry, i).pid;
        struct process_status status;

        if (process_read_status(pid, &status) && status.is_nested && status.inner_pid == inner_pid)
            g_array_append_val(found, pid);
    }
    return found;
}

bool process_link_is(pid_t pid, const char *link, const struct stat *file)
{
    g_autofree char *path = proc_path(pid, "%s", link);
    struct stat target;

    return stat(path, &target) == 0 && target.st_dev == file->st_dev &&
           target.st_ino == file->st_ino;
}

bool process_has_server_name(const struct process_stat *process)
{
    return strcmp(process->name, "postgres") == 0 || strcmp(process->name, "postmaster") == 0;
}

bool process_may_read(pid_t pid)
{
    char byte;
    struct iovec local = {&byte, 1}, remote = {(void *)1, 1};

    /* Permission is checked before the address is. */
    return process_vm_readv(pid, &local, 1, &remote, 1, 0) >= 0 || errno != EPERM;
}

bool process_check_namespace(GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self", NULL);

    if (self && g_ascii_strtoll(self, NULL, 10) == getpid())
        return true;
    return failed(error, "/proc does not show this PID namespace's processes; run pgtxprof outside "
                         "the container, or enter both its PID and mount namespaces (nsenter -a)");
}

static bool no_such_process(pid_t pid, GError **error)
{
    return failed(error, "there is no process %d; find a backend with SELECT pg_backend_pid()",
                  pid);
}

bool process_check(pid_t pid, GError **error)
{
    struct process_stat process;
    struct process_status status;

    if (pid <= 0 || !process_read_stat(pid, &process) || !process_read_status(pid, &status))
        return no_such_process(pid, error);
    if (process.is_kernel_thread)
        return failed(error,
                      "process %d is the kernel thread %s, not PostgreSQL; find a backend with "
                      "SELECT pg_backend_pid()",
                      pid, process.name);
    if (status.thread_group != pid)
        return failed(error, "%d is a thread of process %d (%s); give the process's id instead",
                      pid, status.thread_group, process.name);
    if (process.is_zombie)
        return failed(error,
                      "process %d (%s) has exited and is a zombie; find a live backend in "
                      "pg_stat_activity",
                      pid, process.name);
    return true;
}

static int yama_scope(void)
{
    g_autofree char *text = NULL;

    if (!g_file_get_contents(YAMA_SCOPE_PATH, &text, NULL, NULL))
        return 0;
    return g_ascii_strtoll(text, NULL, 10);
}

static char *user_name(uid_t uid)
{
    struct passwd entry, *found = NULL;
    char strings[4096];

    getpwuid_r(uid, &entry, strings, sizeof strings, &found);
    return found ? g_strdup(found->pw_name) : g_strdup_printf("user %u", uid);
}

static char *explain_denial(uid_t owner)
{
    int scope = yama_scope();

    if (scope >= 3)
        return g_strdup("kernel.yama.ptrace_scope is 3, which forbids it even to root; set it "
                        "lower and reboot");
    if (geteuid() == 0)
        return g_strdup("root lacks CAP_SYS_PTRACE here, or a security module forbids it; in a "
                        "container, add that capability");
    if (owner != geteuid()) {
        g_autofree char *name = user_name(owner);

        return g_strdup_printf("it belongs to %s; run %swith sudo", name,
                               scope == 0 ? "as that user or " : "");
    }
    if (scope > 0)
        return g_strdup_printf("kernel.yama.ptrace_scope is %d; run with sudo, or set it to 0 "
                               "with sysctl",
                               scope);
    return g_strdup("it has another group or more privileges than this process; run with sudo");
}

bool process_refused(pid_t pid, int cause, GError **error)
{
    struct process_status status;

    if (cause == ESRCH || cause == ENOENT || !process_read_status(pid, &status))
        return no_such_process(pid, error);
    if (cause != EPERM && cause != EACCES)
        return failed(error, "cannot read process %d: %s", pid, g_strerror(cause));

    g_autofree char *reason = explain_denial(status.owner);
    return failed(error, "cannot trace %d: %s", pid, reason);
}

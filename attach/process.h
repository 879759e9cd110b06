/* Reads /proc for any process, PostgreSQL or not. */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "base/error.h"

/* From /proc/PID/stat, which is the cheaper of the two files. */
struct process_stat {
    char name[16]; /* printable */
    pid_t parent;  /* zero at the top of our PID namespace */
    bool is_zombie;
    bool is_running; /* or ready to */
    bool is_kernel_thread;
    guint64 age_ms;
    guint64 page_faults;
    guint64 user_ticks, kernel_ticks;
    guint64 code_start, stack_start; /* meaningless unless we may trace the process */
};

/* From /proc/PID/status. */
struct process_status {
    pid_t thread_group;
    pid_t inner_pid; /* what the process's own getpid() returns */
    bool is_nested;  /* in a PID namespace below ours */
    uid_t owner;
    gid_t group;
    pid_t tracer; /* zero for none */
    int fd_slots; /* every open descriptor is below this */
};

struct process_entry {
    pid_t pid;
    ino_t inode; /* of /proc/PID: a later process with the same PID has another */
};

bool process_read_stat(pid_t pid, struct process_stat *out);
bool process_read_status(pid_t pid, struct process_status *out);

/* To read it often. The descriptor is -1 after a failure, and never passes to a later process. */
int process_open_stat(pid_t pid);
bool process_reread_stat(int fd, struct process_stat *out);

/* From /proc/PID/io. These include its threads, and the children that it has waited for. */
struct process_io {
    guint64 write_calls, call_bytes; /* of the write family, to any file */
    guint64 read_bytes;              /* from a block device */
    guint64 written_bytes;           /* counted as the page cache takes them */
};

bool process_read_io(pid_t pid, struct process_io *out);

/* As for its stat. */
int process_open_io(pid_t pid);
bool process_reread_io(int fd, struct process_io *out);

#define PROCESS_IS_GONE G_MAXUINT64

/* Its CPU time as of its last tick or switch. This is the cheapest way to see that it has run. */
guint64 process_run_ns(pid_t pid);

/* Zero if the process is gone. */
pid_t process_inner_pid(pid_t pid);

/* Every process that we can see, as struct process_entry. */
GArray *process_list(void);

/* The PIDs of the processes that have `inner_pid` in their own namespace, one below ours. */
GArray *process_list_nested(pid_t inner_pid);

/* Whether the link /proc/PID/`link`, such as "exe" or "cwd", leads to `file`. */
bool process_link_is(pid_t pid, const char *link, const struct stat *file);

/* Whether it has a name that PostgreSQL's programs go by. A fork may have another. */
bool process_has_server_name(const struct process_stat *process);

/* Whether we may read its memory, if it is still there. */
bool process_may_read(pid_t pid);

/* Fails if /proc is that of another PID namespace, so that its numbers name other processes. */
bool process_check_namespace(GError **error);

/* Fails unless `pid` is a live user-space process, and not merely one of its threads. */
bool process_check(pid_t pid, GError **error);

/* Explains why reading `pid` failed with the errno `cause`. Returns false. */
bool process_refused(pid_t pid, int cause, GError **error);

#include "attach/open_files.h"

#include <glib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

static int read_flags(pid_t pid, const char *fd)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fdinfo/%s", pid, fd), *text = NULL;
    const char *flags =
        g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, "flags:") : NULL;

    return flags ? (int)strtol(flags + strlen("flags:"), NULL, 8) : 0;
}

/* A server's one use for a Unix datagram socket is syslog. Stream sockets are "UNIX-STREAM". */
static bool is_syslog(const char *link)
{
    char protocol[32] = "";

    getxattr(link, "system.sockprotoname", protocol, sizeof protocol - 1);
    return strcmp(protocol, "UNIX") == 0;
}

void open_files_list(pid_t pid, open_file_handler *handler, void *context)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd", pid);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);

    for (const char *fd; directory && (fd = g_dir_read_name(directory));) {
        g_autofree char *link = g_build_filename(path, fd, NULL);
        g_autofree char *target = g_file_read_link(link, NULL);

        if (target)
            handler(context, (int)strtol(fd, NULL, 10),
                    g_str_has_prefix(target, "socket:") && is_syslog(link) ? "/dev/log" : target,
                    target[0] == '/' ? read_flags(pid, fd) : 0);
    }
}

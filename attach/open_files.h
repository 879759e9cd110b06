/* The files that a process has open now. */
#pragma once

#include <sys/types.h>

/* `path` is as /proc shows it, except that the socket to syslog is "/dev/log". */
typedef void open_file_handler(void *context, int fd, const char *path, int flags);

void open_files_list(pid_t pid, open_file_handler *handler, void *context);

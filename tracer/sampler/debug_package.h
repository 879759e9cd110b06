/* Which Debian package has the symbols of a file, by dpkg's lists of what each one installed. */
#pragma once

/* NULL if no package under that root owns the path. Reads every list, so slow. Caller frees. */
char *debug_package_of(int root_fd, const char *path);

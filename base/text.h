/* Text that came from outside: a path, a name, a recording. */
#pragma once

#include <stddef.h>

/* A copy that is valid UTF-8, with `?` for whatever a terminal would act on. Caller frees. */
char *text_printable(const char *text);

/*
 * The last `lines` lines within the last `bytes` of a file, as valid UTF-8, joined by `separator`.
 * Empty if it holds only white space. Caller frees.
 */
char *text_last_lines(int fd, size_t bytes, unsigned lines, const char *separator);

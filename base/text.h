/* Text that came from outside: a path, a name, a recording. */
#pragma once

/* A copy that is valid UTF-8, with `?` for whatever a terminal would act on. Caller frees. */
char *text_printable(const char *text);

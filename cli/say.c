#include "cli/cli.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"

void say(const char *format, ...)
{
    g_autofree char *message = NULL;
    g_auto(GStrv) lines = NULL;
    va_list arguments;

    va_start(arguments, format);
    message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    lines = g_strsplit(g_strdelimit(g_strchomp(message), "\t", ' '), "\n", -1);
    for (char **line = lines; *line; line++) {
        g_autofree char *printable = text_printable(*line);

        fprintf(stderr, "%s%s\n", line == lines ? "pgtxprof: " : "  ", printable);
    }
}

int say_failure(const GError *error)
{
    say("%s", error->message);
    return STATUS_FAILED;
}

int finish_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return STATUS_DONE;
    if (errno != EPIPE) /* a reader such as head has had enough */
        say("cannot write the report: %s", g_strerror(errno));
    return STATUS_FAILED;
}

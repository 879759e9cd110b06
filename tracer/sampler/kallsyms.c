#include "tracer/sampler/kallsyms.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KALLSYMS "/proc/kallsyms"
#define MAX_LINE_BYTES 1024
/* The list has no sizes. A function ends at the next, or here if unlisted code follows it. */
#define MAX_FUNCTION_BYTES (64 * 1024)

/* Lines read "address type name", with a tab and the kernel module after some. */
static const char *next_function(FILE *list, char *line, uint64_t *address)
{
    while (fgets(line, MAX_LINE_BYTES, list)) {
        char *rest;
        *address = strtoull(line, &rest, 16);
        if (strlen(rest) > strlen(" T ") && strchr("tTwW", rest[1])) {
            char *name = rest + strlen(" T ");
            name[strcspn(name, "\t\n")] = '\0';
            return name;
        }
    }
    return NULL;
}

bool kallsyms_visible(void)
{
    FILE *list = fopen(KALLSYMS, "re");
    char line[MAX_LINE_BYTES];
    uint64_t address;

    if (!list)
        return false;
    bool visible = next_function(list, line, &address) && address != 0;
    (void)fclose(list);
    return visible;
}

void kallsyms_add_functions(struct function_table *table)
{
    FILE *list = fopen(KALLSYMS, "re");
    char line[MAX_LINE_BYTES];
    uint64_t address;
    const char *name;

    if (!list)
        return;
    while ((name = next_function(list, line, &address)) && address != 0)
        function_table_add(table, address, MAX_FUNCTION_BYTES, name);
    (void)fclose(list);
}

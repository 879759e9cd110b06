#include "tracer/sampler/debug_package.h"

#include <dirent.h>
#include <glib.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tracer/sampler/mapped_file.h"

#define DPKG_LISTS "/var/lib/dpkg/info"
#define MAX_LIST_LINES 500000

/* The packages whose symbols are not in NAME-dbgsym. */
static const struct {
    const char *package, *symbols;
} exceptions[] = {
    {"libc6", "libc6-dbg"},
};

/* Where /lib is a link to /usr/lib, dpkg may know a file by either path. */
static const char *without_usr(const char *path)
{
    return g_str_has_prefix(path, "/usr/") ? path + strlen("/usr") : path;
}

static bool list_has(int root_fd, const char *list_name, const char *path)
{
    g_autofree char *list_path = g_build_filename(DPKG_LISTS, list_name, NULL);
    int fd = open_file_in_root(root_fd, list_path);
    FILE *list = fd < 0 ? NULL : fdopen(fd, "r");
    char line[PATH_MAX];
    bool found = false;

    if (!list) {
        if (fd >= 0)
            close(fd);
        return false;
    }
    for (int i = 0; !found && i < MAX_LIST_LINES && fgets(line, sizeof(line), list); i++)
        found = strcmp(without_usr(g_strchomp(line)), without_usr(path)) == 0;
    (void)fclose(list);
    return found;
}

/* From "NAME.list" or "NAME:ARCHITECTURE.list". The user may paste the result into a shell. */
static char *symbols_package(const char *list_name)
{
    g_autofree char *package = g_strndup(list_name, strlen(list_name) - strlen(".list"));

    package[strcspn(package, ":")] = '\0';
    if (!g_ascii_isalnum(package[0]) ||
        package[strspn(package, G_CSET_a_2_z G_CSET_DIGITS "+-.")] != '\0')
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(exceptions); i++)
        if (strcmp(package, exceptions[i].package) == 0)
            return g_strdup(exceptions[i].symbols);
    return g_strconcat(package, "-dbgsym", NULL);
}

char *debug_package_of(int root_fd, const char *path)
{
    int fd = open_directory_in_root(root_fd, DPKG_LISTS);
    DIR *lists = fd < 0 ? NULL : fdopendir(fd);
    const struct dirent *entry;
    char *package = NULL;

    if (!lists) {
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    while (!package && (entry = readdir(lists)))
        if (g_str_has_suffix(entry->d_name, ".list") && list_has(root_fd, entry->d_name, path))
            package = symbols_package(entry->d_name);
    closedir(lists);
    return package;
}

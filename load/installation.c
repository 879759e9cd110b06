#include "load/installation.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Distributions keep the server off PATH. The star stands for the major version. */
static const char *const packaged_bindirs[] = {"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin"};

/* A client package makes the same folder, with neither program in it. */
static bool holds_server(const char *bindir)
{
    g_autofree char *initdb = g_build_filename(bindir, "initdb", NULL);
    g_autofree char *postgres = g_build_filename(bindir, "postgres", NULL);

    return access(initdb, X_OK) == 0 && access(postgres, X_OK) == 0;
}

static char *newest_packaged(void)
{
    char *newest = NULL;
    double newest_version = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(packaged_bindirs); i++) {
        size_t version_at = strcspn(packaged_bindirs[i], "*");
        glob_t found;

        if (glob(packaged_bindirs[i], 0, NULL, &found) != 0)
            continue;
        for (char **bindir = found.gl_pathv; *bindir; bindir++) {
            double version = g_ascii_strtod(*bindir + version_at, NULL);

            if (version > newest_version && holds_server(*bindir)) {
                g_free(newest);
                newest = g_strdup(*bindir);
                newest_version = version;
            }
        }
        globfree(&found);
    }
    return newest;
}

static char *on_path(void)
{
    g_autofree char *link = g_find_program_in_path("initdb");
    g_autofree char *initdb = link ? realpath(link, NULL) : NULL;
    g_autofree char *bindir = initdb ? g_path_get_dirname(initdb) : NULL;

    return bindir && holds_server(bindir) ? g_steal_pointer(&bindir) : NULL;
}

char *installation_find_bindir(const char *bindir, GError **error)
{
    if (bindir) {
        if (holds_server(bindir))
            return g_canonicalize_filename(bindir, NULL);
        (void)failed(error, "cannot start a server from %s: it does not hold initdb and postgres",
                     bindir);
        return NULL;
    }

    char *found = newest_packaged();
    if (!found)
        found = on_path();
    if (!found)
        (void)failed(error, "cannot find a PostgreSQL server in /usr/lib/postgresql, /usr/pgsql-* "
                            "or PATH: install one (on Debian, the package postgresql) or add the "
                            "folder of its initdb to PATH");
    return found;
}

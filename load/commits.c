#include "load/commits.h"

#include <libpq-fe.h>
#include <unistd.h>

#include "base/clock.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGconn, PQfinish)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGresult, PQclear)

static bool fail_with_reason(const PGconn *connection, const char *action, GError **error)
{
    g_autofree char *reason = g_strdup(PQerrorMessage(connection));

    return failed(error, "cannot %s: %s", action, g_strchomp(reason));
}

/* No connection string overrides PGSERVICE or PGTZ, so libpq is shown an empty environment. */
static PGconn *connect_by(const char *conninfo, GError **error)
{
    static char *nothing[] = {NULL};
    const char *keywords[] = {"fallback_application_name", "dbname", NULL};
    const char *values[] = {"pgtxprof", conninfo, NULL};
    char **environment = environ;

    environ = nothing;
    PGconn *connection = PQconnectdbParams(keywords, values, true);
    environ = environment;

    if (PQstatus(connection) == CONNECTION_OK)
        return connection;
    fail_with_reason(connection, "connect to the server", error);
    PQfinish(connection);
    return NULL;
}

static bool execute(PGconn *connection, const char *sql, const char *action, GError **error)
{
    g_autoptr(PGresult) result = PQexec(connection, sql);

    return PQresultStatus(result) == PGRES_COMMAND_OK ||
           fail_with_reason(connection, action, error);
}

bool commits_create_table(const char *conninfo, GError **error)
{
    g_autoptr(PGconn) connection = connect_by(conninfo, error);

    return connection && execute(connection, "CREATE TABLE t (v int)", "create table t", error);
}

bool commits_run(const char *conninfo, double seconds, GError **error)
{
    g_autoptr(PGconn) connection = connect_by(conninfo, error);
    uint64_t start_ns = clock_now_ns();

    if (!connection)
        return false;
    do {
        if (!execute(connection, "INSERT INTO t VALUES (1)", "insert into t", error))
            return false;
    } while ((double)(clock_now_ns() - start_ns) < seconds * NS_PER_S);
    return true;
}

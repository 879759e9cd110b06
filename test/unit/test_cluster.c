/* The scratch cluster and the load generator, against the real server. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <ftw.h>
#include <libpq-fe.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "load/child.h"
#include "load/cluster.h"
#include "load/generator.h"

/* Holds one test's files. The server's user can reach it. */
static char *sandbox;
static struct cluster *cluster;

static int make_sandbox(void **state G_GNUC_UNUSED)
{
    sandbox = g_strdup("/tmp/pgtx-unit-XXXXXX");
    return mkdtemp(sandbox) ? chmod(sandbox, 0755) : -1;
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
                        int type G_GNUC_UNUSED, struct FTW *place G_GNUC_UNUSED)
{
    return remove(path);
}

static int remove_sandbox(void **state G_GNUC_UNUSED)
{
    g_clear_pointer(&cluster, cluster_free);
    int status = nftw(sandbox, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    g_free(sandbox);
    return status;
}

static char *new_folder(const char *name, mode_t mode)
{
    char *path = g_build_filename(sandbox, name, NULL);

    assert_int_equal(mkdir(path, mode), 0);
    assert_int_equal(chmod(path, mode), 0);
    return path;
}

static void write_program(const char *dir, const char *name, const char *body)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    g_autofree char *script = g_strconcat("#!/bin/sh\n", body, "\n", NULL);

    assert_true(g_file_set_contents(path, script, -1, NULL));
    assert_int_equal(chmod(path, 0755), 0);
}

static void assert_no_error(const GError *error)
{
    assert_string_equal(error ? error->message : "", "");
}

static void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in: %s", part, text);
}

static void start_in(const char *parent_dir)
{
    g_autoptr(GError) error = NULL;

    cluster = cluster_start(&(struct cluster_options){.parent_dir = parent_dir}, &error);
    assert_no_error(error);
}

static void assert_start_fails(const char *bindir, const char *parent_dir, const char *reason)
{
    g_autoptr(GError) error = NULL;

    cluster = cluster_start(&(struct cluster_options){bindir, parent_dir, NULL}, &error);
    assert_null(cluster);
    assert_contains(error->message, reason);
}

static void assert_answer(const char *query, const char *expected)
{
    struct target target = target_of_scratch(cluster->conninfo);
    PGconn *connection = connection_open(&target, NULL);
    PGresult *result = PQexec(connection, query);

    assert_string_equal(PQerrorMessage(connection), "");
    assert_string_equal(PQgetvalue(result, 0, 0), expected);
    PQclear(result);
    PQfinish(connection);
}

static struct workload make_table(struct workload workload)
{
    struct target target = target_of_scratch(cluster->conninfo);
    g_autoptr(GError) error = NULL;
    g_autoptr(PGconn) connection = connection_open(&target, &error);

    workload.schema = schema_name_new();
    if (connection && schema_create(connection, &workload.schema, &error))
        workload_reset_table(connection, &workload, &error);
    assert_no_error(error);
    return workload;
}

static struct load_figures generate(const struct workload *workload, GError **error)
{
    struct target target = target_of_scratch(cluster->conninfo);
    struct generator *generator = generator_start(&target, workload, NULL);
    struct load_figures figures = {0};

    generator_measure(generator, 20 * NS_PER_MS);
    g_usleep(20000);
    generator_stop(generator);
    while (!generator_has_ended(generator))
        g_usleep(1000);
    generator_result(generator, &figures, error);
    generator_free(generator);
    return figures;
}

/* The table must hold the rows that were reported, in transactions of the size asked for. */
static void assert_generates(struct workload wanted)
{
    struct workload workload = make_table(wanted);
    g_autoptr(GError) error = NULL;
    struct load_figures figures = generate(&workload, &error);
    g_autofree char *query =
        g_strdup_printf("SELECT concat_ws(' ', sum(n), min(n), max(n)) "
                        "FROM (SELECT count(*) AS n FROM %s.t GROUP BY xmin::text) AS transactions",
                        workload.schema.text);
    g_autofree char *expected =
        g_strdup_printf("%" G_GUINT64_FORMAT " %u %u", figures.rows, workload.rows, workload.rows);

    assert_no_error(error);
    assert_answer(query, expected);
    assert_true(figures.rows >= (uint64_t)workload.rows * workload.clients);
    assert_true(figures.per_second > 0 && figures.p50_ns > 0 && figures.p99_ns >= figures.p50_ns);
}

static void assert_load_runs(void)
{
    assert_generates((struct workload){.rows = 1, .clients = 1});
}

static void server_is_private_durable_and_removed(void **state G_GNUC_UNUSED)
{
    g_autofree char *parent = new_folder("parent", 0755);
    struct stat status;

    start_in(parent);
    pid_t postmaster = cluster->postmaster;
    assert_int_equal(stat(cluster->dir, &status), 0);
    assert_int_equal(status.st_mode & 07777, 0700);
    assert_int_not_equal(status.st_uid, 0);
    assert_int_equal(getsid(postmaster), postmaster);
    assert_answer("SHOW listen_addresses", "");
    assert_answer("SHOW unix_socket_directories", cluster->data_dir);
    assert_answer("SHOW fsync", "on");
    assert_answer("SHOW synchronous_commit", "on");

    g_clear_pointer(&cluster, cluster_free);
    assert_true(kill(postmaster, 0) < 0 && errno == ESRCH);
    assert_int_equal(rmdir(parent), 0);
}

static void every_method_writes_the_rows_that_it_reports(void **state G_GNUC_UNUSED)
{
    /* The last is more than a socket holds. */
    static const unsigned sizes[] = {1, 3, 129, 16000};

    start_in(sandbox);
    for (enum method method = METHOD_INSERT; method <= METHOD_COPY; method++)
        for (unsigned i = 0; i < 2 * G_N_ELEMENTS(sizes); i++)
            assert_generates((struct workload){.method = method,
                                               .table = i % 3 == 1 ? TABLE_NARROW : TABLE_WIDE,
                                               .prepared = i % 2,
                                               .unlogged = i == 2,
                                               .rows = sizes[i / 2],
                                               .clients = i < 6 ? 5 : 1,
                                               .threads = i % 4});
}

static void generator_explains_its_failures(void **state G_GNUC_UNUSED)
{
    start_in(sandbox);
    struct workload workload = {schema_name_new(), .rows = 300, .clients = 2};
    g_autoptr(GError) error = NULL;

    for (; workload.method <= METHOD_COPY; workload.method++) {
        generate(&workload, &error);
        assert_contains(error->message, "does not exist");
        g_clear_error(&error);
    }
    workload = make_table((struct workload){
        .method = METHOD_MULTIROW, .prepared = true, .rows = 20000, .clients = 1});
    generate(&workload, &error);
    assert_contains(error->message, "16383 rows");
}

static void schema_is_dropped_unless_others_use_it(void **state G_GNUC_UNUSED)
{
    start_in(sandbox);
    struct target target = target_of_scratch(cluster->conninfo);
    struct workload workload = make_table((struct workload){.unlogged = true});
    g_autoptr(PGconn) connection = connection_open(&target, NULL);
    g_autofree char *view = g_strdup_printf("CREATE VIEW v AS TABLE %s.t", workload.schema.text);
    g_autoptr(GError) error = NULL;

    assert_answer("SELECT relpersistence FROM pg_class WHERE relname = 't'", "u");
    assert_false(workload_check_rows(connection, &workload, 1, NULL));
    assert_true(connection_execute(connection, view, "", NULL));
    assert_false(schema_drop(&target, &workload.schema, &error));
    assert_contains(error->message, workload.schema.text);
    assert_true(connection_execute(connection, "DROP VIEW v", "", NULL));
    assert_true(schema_drop(&target, &workload.schema, NULL));
    assert_answer("SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'pgtxprof%'", "0");
}

static void restores_data_and_restarts_with_settings(void **state G_GNUC_UNUSED)
{
    g_autofree char *wal = new_folder("wal", 0755);
    g_autoptr(GError) error = NULL;

    cluster = cluster_start(&(struct cluster_options){NULL, sandbox, wal}, NULL);
    make_table((struct workload){0});
    assert_true(cluster_save(cluster, NULL));
    assert_true(
        cluster_restart(cluster, (char *[]){"fsync=off", "cluster_name=a b'c", NULL}, NULL));
    assert_answer("SHOW cluster_name", "a b'c");
    make_table((struct workload){0});
    assert_answer("SELECT count(*) FROM pg_class WHERE relname = 't'", "2");

    assert_true(cluster_restore(cluster, NULL));
    assert_false(cluster_restart(cluster, (char *[]){"fsync=perhaps", NULL}, &error));
    assert_contains(error->message, "\"fsync\" requires a Boolean");
    assert_true(cluster_restart(cluster, NULL, NULL));
    assert_answer("SHOW fsync", "on");
    assert_answer("SELECT count(*) FROM pg_class WHERE relname = 't'", "1");
    assert_int_not_equal(rmdir(wal), 0);
    g_clear_pointer(&cluster, cluster_free);
    assert_int_equal(rmdir(wal), 0);
}

static void awkward_paths_work(void **state G_GNUC_UNUSED)
{
    g_autofree char *too_long = g_strnfill(120, 'x');
    const char *names[] = {"it's \"a, b\" \\ $c", too_long};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *parent = new_folder(names[i], 0755);

        start_in(parent);
        assert_load_runs();
        g_clear_pointer(&cluster, cluster_free);
        assert_int_equal(rmdir(parent), 0);
    }
}

static void users_environment_does_not_matter(void **state G_GNUC_UNUSED)
{
    static const char *const variables[][2] = {
        {"PGOPTIONS", "-c synchronous_commit=off"},
        {"PGDATA", "/nonexistent"},
        {"PGHOSTADDR", "nonsense"},
        {"PGPORT", "nonsense"},
        {"PGUSER", "nonsense"},
        {"PGTARGETSESSIONATTRS", "read-only"},
        {"LC_ALL", "xx_XX.nonsense"},
    };
    g_autofree char *cwd = g_get_current_dir();
    mode_t mask = umask(0777);

    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        g_setenv(variables[i][0], variables[i][1], true);
    g_setenv("PGSERVICE", "nonsense", true);
    g_setenv("TMPDIR", ".", true);
    assert_int_equal(chdir(sandbox), 0);
    start_in(NULL);
    umask(mask);
    assert_int_equal(chdir(cwd), 0);
    g_unsetenv("TMPDIR");

    assert_true(g_str_has_prefix(cluster->dir, sandbox));
    assert_load_runs();
    g_unsetenv("PGSERVICE");
    assert_answer("SHOW synchronous_commit", "on");
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        g_unsetenv(variables[i][0]);
}

static void failures_are_explained_and_leave_nothing(void **state G_GNUC_UNUSED)
{
    g_autofree char *bindir = new_folder("bin", 0755);
    g_autofree char *parent = new_folder("parent", 0755);

    assert_start_fails(NULL, "/nonexistent", "/nonexistent: No such file");
    assert_start_fails(bindir, parent, "does not hold initdb");
    write_program(bindir, "postgres", "seq 5000; echo FATAL: no memory >&2; exit 1");
    write_program(bindir, "initdb", "mkdir data; echo the disk is full; exit 1");
    assert_start_fails(bindir, parent, "initdb failed; its log ends:\n    the disk is full");
    write_program(bindir, "initdb", "mkdir data");
    assert_start_fails(bindir, parent, "5000\n    FATAL: no memory");
    if (geteuid() == 0) {
        assert_int_equal(chmod(parent, 0700), 0);
        assert_start_fails(NULL, parent, "set TMPDIR");
    }
    assert_int_equal(rmdir(parent), 0);
}

static void children_get_default_signals(void **state G_GNUC_UNUSED)
{
    g_autofree char *bindir = new_folder("bin", 0755);
    sigset_t blocked, before;

    write_program(bindir, "initdb", "true");
    write_program(bindir, "postgres", "exec grep -E '^Sig(Blk|Ign)' /proc/self/status");
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    sigprocmask(SIG_BLOCK, &blocked, &before);
    sighandler_t handler = signal(SIGHUP, SIG_IGN);
    /* The C library's own two signals, 32 and 33, are beyond our reach, so only 1 to 28 count. */
    assert_start_fails(bindir, sandbox, "SigBlk:\t0000000000000000");
    write_program(bindir, "postgres", "echo low $(grep SigIgn /proc/self/status | tail -c 8)");
    assert_start_fails(bindir, sandbox, "low 0000000");
    signal(SIGHUP, handler);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void removal_does_not_follow_links(void **state G_GNUC_UNUSED)
{
    g_autofree char *outside = new_folder("outside", 0755);
    g_autofree char *precious = new_folder("outside/precious", 0755);

    start_in(sandbox);
    g_autofree char *link = g_build_filename(cluster->data_dir, "link", NULL);
    g_autofree char *dir = g_strdup(cluster->dir);
    assert_int_equal(symlink(outside, link), 0);
    g_clear_pointer(&cluster, cluster_free);
    assert_int_equal(access(precious, F_OK), 0);
    assert_int_equal(access(dir, F_OK), -1);
}

static void interrupt(int number G_GNUC_UNUSED)
{
}

static void signals_and_other_children_are_left_alone(void **state G_GNUC_UNUSED)
{
    const struct itimerval often = {{0, 1000}, {0, 1000}};
    pid_t other = fork();
    int status;

    if (other == 0)
        _exit(42);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    start_in(sandbox);
    assert_load_runs();
    g_clear_pointer(&cluster, cluster_free);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    assert_int_equal(waitpid(other, &status, 0), other);
    assert_int_equal(WEXITSTATUS(status), 42);
}

static void server_stops_when_its_owner_is_killed(void **state G_GNUC_UNUSED)
{
    int fds[2];
    pid_t postmaster = 0;

    assert_int_equal(pipe(fds), 0);
    /* The orphan becomes our child, so that we can wait for it. */
    prctl(PR_SET_CHILD_SUBREAPER, 1UL);
    pid_t owner = fork();
    if (owner == 0) {
        cluster = cluster_start(&(struct cluster_options){.parent_dir = sandbox}, NULL);
        if (cluster && write(fds[1], &cluster->postmaster, sizeof(pid_t)) > 0)
            raise(SIGKILL);
        _exit(1);
    }
    close(fds[1]);
    assert_int_equal(read(fds[0], &postmaster, sizeof postmaster), sizeof postmaster);
    close(fds[0]);
    assert_int_equal(waitpid(owner, NULL, 0), owner);
    bool stopped = child_wait(postmaster, 30, NULL);
    if (!stopped)
        child_stop(postmaster);
    assert_true(stopped && kill(postmaster, 0) < 0);
}

#define sandboxed(test) cmocka_unit_test_setup_teardown(test, make_sandbox, remove_sandbox)

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed(server_is_private_durable_and_removed),
        sandboxed(every_method_writes_the_rows_that_it_reports),
        sandboxed(generator_explains_its_failures),
        sandboxed(schema_is_dropped_unless_others_use_it),
        sandboxed(restores_data_and_restarts_with_settings),
        sandboxed(awkward_paths_work),
        sandboxed(users_environment_does_not_matter),
        sandboxed(failures_are_explained_and_leave_nothing),
        sandboxed(children_get_default_signals),
        sandboxed(removal_does_not_follow_links),
        sandboxed(signals_and_other_children_are_left_alone),
        sandboxed(server_stops_when_its_owner_is_killed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

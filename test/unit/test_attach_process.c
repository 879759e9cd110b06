/* What is said of processes that are not a server, and reads of this process's own memory. */
#include <glib/gstdio.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "attach/backend.h"

#define NOBODY 65534

static void assert_says(GError *error, const char *words)
{
    assert_non_null(error);
    if (!strstr(error->message, words))
        fail_msg("\"%s\" lacks \"%s\"", error->message, words);
    g_error_free(error);
}

static void assert_refused(pid_t pid, const char *words)
{
    GError *finding = NULL, *opening = NULL;
    pid_t postmaster;

    assert_false(server_postmaster_of(pid, &postmaster, &finding));
    assert_says(finding, words);
    assert_null(server_open(pid, &opening));
    assert_says(opening, words);
}

static void a_name_does_not_make_a_server(G_GNUC_UNUSED void **state)
{
    prctl(PR_SET_NAME, "postgres");
    assert_refused(getpid(), "is postgres, not PostgreSQL");
    prctl(PR_SET_NAME, "a) Z (\033[m\n");
    assert_refused(getpid(), "is a) Z (?[m?, not PostgreSQL");
    prctl(PR_SET_NAME, "test");
}

static void a_zombie_and_then_nothing(G_GNUC_UNUSED void **state)
{
    pid_t child = fork();
    siginfo_t info;

    if (child == 0)
        _exit(0);
    assert_int_equal(waitid(P_PID, child, &info, WEXITED | WNOWAIT), 0);
    assert_refused(child, "zombie");
    waitpid(child, NULL, 0);
    assert_refused(child, "there is no process");
    assert_refused(0, "there is no process 0");
}

static void *open_own_thread(G_GNUC_UNUSED void *unused)
{
    GError *error = NULL;

    server_free(server_open(gettid(), &error));
    return error;
}

static void a_thread(G_GNUC_UNUSED void **state)
{
    g_autofree char *words = g_strdup_printf("is a thread of process %d", getpid());

    assert_says(g_thread_join(g_thread_new("worker", open_own_thread, NULL)), words);
}

static void another_users_process(G_GNUC_UNUSED void **state)
{
    int status;

    if (geteuid() != 0)
        skip();
    pid_t child = fork();
    if (child == 0) {
        GError *error = NULL;

        _exit(setuid(NOBODY) != 0 || server_open(getppid(), &error) ||
              !strstr(error->message, "it belongs to root; run"));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void assert_no_server_in(const char *directory, const char *words)
{
    GError *error = NULL;
    pid_t postmaster;

    assert_false(server_postmaster_in(directory, &postmaster, &error));
    assert_says(error, words);
}

static void directories_with_no_server(G_GNUC_UNUSED void **state)
{
    g_autofree char *directory = g_dir_make_tmp("attach-XXXXXX", NULL);
    g_autofree char *marker = g_build_filename(directory, "PG_VERSION", NULL);
    g_autofree char *pid_file = g_build_filename(directory, "postmaster.pid", NULL);
    g_autofree char *reused_pid = g_strdup_printf("%d\n", getpid());

    assert_no_server_in(directory, "is not a data directory");
    g_file_set_contents(marker, "15\n", -1, NULL);
    assert_no_server_in(directory, "it has no postmaster.pid");
    g_file_set_contents(pid_file, "", -1, NULL);
    assert_no_server_in(directory, "names no postmaster");
    g_file_set_contents(pid_file, reused_pid, -1, NULL);
    assert_no_server_in(directory, "stale");
    g_remove(pid_file);
    g_remove(marker);
    g_remove(directory);
    assert_no_server_in(directory, "is not a data directory");
}

static void strings_stop_at_unreadable_memory(G_GNUC_UNUSED void **state)
{
    size_t page = getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    guint64 tail = (guint64)pages + page - 4;
    char out[32];

    g_strlcpy((char *)tail, "two pages", page);
    assert_int_equal(backend_read_string(getpid(), tail, out, sizeof out), 9);
    assert_string_equal(out, "two pages");
    assert_int_equal(backend_read_string(getpid(), tail, out, 3), 2);
    assert_string_equal(out, "tw");

    mprotect(pages + page, page, PROT_NONE);
    assert_false(backend_read(getpid(), tail, out, 8));
    assert_int_equal(backend_read_string(getpid(), tail, out, sizeof out), 4);
    assert_string_equal(out, "two ");
    assert_int_equal(backend_read_string(getpid(), 0, out, sizeof out), 0);
    assert_string_equal(out, "");
    munmap(pages, 2 * page);
}

static void identity_waits_for_start_up(G_GNUC_UNUSED void **state)
{
    g_autofree char *long_name = g_strnfill(200, 'x');
    const char *port_struct[] = {NULL, "shop", long_name}, **port = port_struct;
    guint32 mode = PG_NORMAL_PROCESSING - 1, type = 3;
    struct pg_identity identity;
    const struct pg_layout layout = {
        .processing_mode = (guint64)&mode,
        .backend_type = (guint64)&type,
        .port = (guint64)&port,
        .port_database_offset = sizeof(char *),
        .port_user_offset = 2 * sizeof(char *),
    };

    assert_false(backend_identify(&layout, getpid(), &identity));
    mode++;
    assert_true(backend_identify(&layout, getpid(), &identity));
    assert_int_equal(identity.backend_type, type);
    assert_false(identity.is_parallel_worker);
    assert_string_equal(identity.database, "shop");
    assert_int_equal(strlen(identity.user), PG_NAME_BYTES - 1);
    assert_string_equal(identity.application, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_does_not_make_a_server),
        cmocka_unit_test(a_zombie_and_then_nothing),
        cmocka_unit_test(a_thread),
        cmocka_unit_test(another_users_process),
        cmocka_unit_test(directories_with_no_server),
        cmocka_unit_test(strings_stop_at_unreadable_memory),
        cmocka_unit_test(identity_waits_for_start_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

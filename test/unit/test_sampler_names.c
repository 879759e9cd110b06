/* From addresses to modules and names, without a process. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <unistd.h>

#include "tracer/sampler/code_map.h"
#include "tracer/sampler/debug_package.h"
#include "tracer/sampler/frame_name.h"
#include "tracer/sampler/function_table.h"

static void assert_name(const char *symbol, const char *expected)
{
    g_autofree char *name = frame_name_of_symbol(symbol);

    assert_string_equal(name, expected);
}

static void test_drops_suffixes_and_versions(G_GNUC_UNUSED void **state)
{
    assert_name("heap_insert.isra.0", "heap_insert");
    assert_name("heap_insert.part.1.constprop.0.cold", "heap_insert");
    assert_name("memcpy@@GLIBC_2.14", "memcpy");
    assert_name(".hidden", ".hidden");
}

static void test_makes_any_name_safe_to_show(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) long_name = g_string_new("x");

    assert_name("a;b\n\033[2J", "a?b??[2J");
    assert_name("caf\xc3\xa9\xff\xc3", "caf\xc3\xa9??");
    assert_name("a\xc2\x9b\xe2\x80\xa8z", "a??z");

    while (long_name->len < 1000)
        g_string_append(long_name, "\xc3\xa9");
    g_autofree char *cut = frame_name_of_symbol(long_name->str);
    assert_int_equal(strlen(cut), MAX_FRAME_NAME_BYTES - 1);
    assert_true(g_utf8_validate(cut, -1, NULL));
}

static void test_a_name_ends_with_its_function(G_GNUC_UNUSED void **state)
{
    struct function_table *table = function_table_new();

    function_table_add(table, 0x300, 0, "sizeless");
    function_table_add(table, 0x100, 0x10, "__GI___libc_write");
    function_table_add(table, 0x100, 0x10, "write");
    function_table_add(table, 0x100, 0x10, "__write");
    assert_null(function_table_find(table, 0xff));
    assert_string_equal(function_table_find(table, 0x10f), "write");
    assert_null(function_table_find(table, 0x110));
    assert_string_equal(function_table_find(table, 0x300), "sizeless");
    assert_null(function_table_find(table, 0x301));
    function_table_free(table);
}

static const char *module_at(const struct code_map *map, uint64_t address)
{
    struct location location;

    return code_map_locate(map, address, &location) ? location.module->path : "nothing";
}

static void test_new_code_replaces_only_what_it_covers(G_GNUC_UNUSED void **state)
{
    struct module_set *modules = module_set_new();
    struct code_map *map = code_map_new(modules, getpid());

    code_map_add(map, &(struct mapped_file){0x1000, 0x4000, .inode = 1, .path = "/dev/null"});
    code_map_add(map, &(struct mapped_file){0x2000, 0x3000, .path = "//anon"});
    assert_string_equal(module_at(map, 0xfff), "nothing");
    assert_string_equal(module_at(map, 0x1fff), "/dev/null");
    assert_string_equal(module_at(map, 0x2000), "[jit]");
    assert_string_equal(module_at(map, 0x3000), "/dev/null");
    assert_string_equal(module_at(map, 0x4000), "nothing");
    code_map_free(map);
    module_set_free(modules);
}

static void assert_package(int root_fd, const char *path, const char *expected)
{
    g_autofree char *package = debug_package_of(root_fd, path);

    assert_string_equal(package ? package : "unknown", expected);
}

static void test_finds_the_package_in_dpkgs_lists(G_GNUC_UNUSED void **state)
{
    static const char *const lists[][2] = {
        {"postgresql-15.list", "/usr\n/usr/lib/postgresql/15/bin/postgres\n"},
        {"libc6:amd64.list", "/lib/libc.so.6\n"},
        {"a;reboot.list", "/lib/odd.so\n"},
    };
    g_autofree char *root = g_dir_make_tmp("pgtxprof-dpkg-XXXXXX", NULL);
    g_autofree char *info = g_build_filename(root, "var/lib/dpkg/info", NULL);
    int root_fd = open(root, O_PATH);

    assert_package(root_fd, "/lib/libc.so.6", "unknown");
    g_mkdir_with_parents(info, 0700);
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        g_autofree char *path = g_build_filename(info, lists[i][0], NULL);
        assert_true(g_file_set_contents(path, lists[i][1], -1, NULL));
    }
    assert_package(root_fd, "/usr/lib/postgresql/15/bin/postgres", "postgresql-15-dbgsym");
    assert_package(root_fd, "/usr/lib/libc.so.6", "libc6-dbg");
    assert_package(root_fd, "/usr/lib/postgresql/16/bin/postgres", "unknown");
    assert_package(root_fd, "/lib/odd.so", "unknown");
    close(root_fd);
    g_spawn_sync(NULL, (char *[]){"/bin/rm", "-r", root, NULL}, NULL, 0, NULL, NULL, NULL, NULL,
                 NULL, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_drops_suffixes_and_versions),
        cmocka_unit_test(test_makes_any_name_safe_to_show),
        cmocka_unit_test(test_a_name_ends_with_its_function),
        cmocka_unit_test(test_new_code_replaces_only_what_it_covers),
        cmocka_unit_test(test_finds_the_package_in_dpkgs_lists),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

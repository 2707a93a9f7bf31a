/* Tests of src/procfs: parsing stat and maps files, and explaining permission errors. */
#include <string.h>

#include "lwpstack/procfs.h"
#include "unit.h"

TEST(a_name_can_resemble_the_rest_of_stat)
{
    struct procfs_stat stat;
    assert_true(procfs_parse_stat("7 (a) Z 1 (\n) D 42 7 7 0 -1 4194560 0", &stat));
    assert_string_equal(stat.name, "a) Z 1 (\n");
    assert_int_equal(stat.state, 'D');
    assert_int_equal(stat.ppid, 42);
    assert_int_equal(stat.flags, 4194560);
    assert_false(procfs_parse_stat("7 (cut", &stat));
}

TEST(maps_keep_spaces_and_drop_what_is_outdated)
{
    SCOPED_ARENA(arena);
    char text[] = "1000-2000 r-xp 00003000 fe:01 77     /my libs/a.so (deleted)\n"
                  "2000-4000 rw-p 00000000 00:00 0 \n"
                  "3000-5000 rw-p 00000000 00:00 0\n"
                  "6000-";
    mapping_list mappings = procfs_parse_maps(text, &arena);
    assert_int_equal(mappings.count, 2);
    assert_string_equal(mappings.items[0].path, "/my libs/a.so (deleted)");
    assert_true(mappings.items[0].executable);
    assert_int_equal(mappings.items[0].offset, 0x3000);
    assert_int_equal(mappings.items[0].inode, 77);
    assert_int_equal(mappings.items[1].start, 0x3000);
    assert_string_equal(mappings.items[1].path, "");
}

static void assert_explained(struct permission_facts facts, const char *cause, const char *remedy)
{
    struct error *error = permission_error_explain(&facts);
    assert_non_null(strstr(error->text, cause));
    assert_non_null(strstr(error->remedy, remedy));
    error_free(error);
}

TEST(a_permission_error_names_the_cause_that_applies)
{
    assert_explained((struct permission_facts){.privileged = true, .yama_scope = 3}, "forbids all",
                     "reboot");
    assert_explained((struct permission_facts){.privileged = true, .yama_scope = 1},
                     "security policy", "host");
    assert_explained(
        (struct permission_facts){
            .same_user = true, .dumpable = true, .can_be_granted = true, .yama_scope = 2},
        "only by root", "sudo");
    /* In a container without the capability, sudo would not help. */
    assert_explained((struct permission_facts){.owner = "daemon"}, "user daemon",
                     "--cap-add=SYS_PTRACE");
}

GROUP(procfs, cmocka_unit_test(a_name_can_resemble_the_rest_of_stat),
      cmocka_unit_test(maps_keep_spaces_and_drop_what_is_outdated),
      cmocka_unit_test(a_permission_error_names_the_cause_that_applies))

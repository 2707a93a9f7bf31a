/* cmocka, after the headers that it needs, and the groups of tests. */
#ifndef UNIT_H
#define UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

#define GROUP(name, ...)                                                                           \
    int test_##name(void)                                                                          \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return cmocka_run_group_tests_name(#name, tests, NULL, NULL);                              \
    }

int test_activity(void);
int test_base(void);
int test_live_profile(void);
int test_model(void);
int test_native(void);
int test_progress(void);
int test_properties(void);
int test_python(void);
int test_sampler(void);
int test_stop_risk(void);
int test_procfs(void);
int test_ui_state(void);

#endif

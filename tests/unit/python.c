#include "python/lines.h"
#include "unit.h"

#define TABLE(text) reader_of(text, sizeof(text) - 1)

TEST(pairs_can_take_several_steps)
{
    /* Line 1 up to byte 6, line 2 up to byte 306, and line 302 from there. */
    struct reader table = TABLE("\x06\x01\xff\x00\x2d\xff\x00\x2d");
    static const int cases[][2] = {{-1, 1},  {0, 1},     {5, 1},    {6, 2},
                                   {305, 2}, {306, 302}, {999, 302}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(lines_find(LINES_UNSIGNED_PAIRS, table, 1, cases[i][0]), cases[i][1]);
}

TEST(locations_can_go_back_or_have_no_line)
{
    /* Two units on the same line, one 100 lines on, one with no line, and one 3 lines back. */
    struct reader table = TABLE("\x81\x00\xe8\x48\x03\xf8\xe8\x07");
    static const int cases[][2] = {{0, 10}, {2, 10}, {4, 110}, {6, 0}, {8, 107}, {10, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(lines_find(LINES_LOCATIONS, table, 10, cases[i][0]), cases[i][1]);
}

TEST(a_damaged_table_gives_no_line)
{
    assert_int_equal(lines_find(LINES_LOCATIONS, TABLE("\xe8\x7f\x7f\x7f\x7f\x7f\x7f\x7f"), 1, 0),
                     0);
    assert_int_equal(lines_find(LINES_LOCATIONS, TABLE(""), 1, 0), 0);
}

GROUP(python, cmocka_unit_test(pairs_can_take_several_steps),
      cmocka_unit_test(locations_can_go_back_or_have_no_line),
      cmocka_unit_test(a_damaged_table_gives_no_line))

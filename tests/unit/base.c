/* Tests of src/base: durations and times, UTF-8, the byte reader, lists and hashes. */
#include <string.h>

#include "lwpstack/base.h"
#include "unit.h"

TEST(durations_have_units)
{
    static const struct {
        const char *text;
        int64_t nanoseconds;
    } good[] = {{"250ms", 250000000},  {"5s", 5000000000},  {"2m", 120000000000},
                {"1h", 3600000000000}, {"1.5", 1500000000}, {".1s", 100000000}};
    static const char *const bad[] = {"",    "s",   "-1", "1e3",   "0x10",           "nan",
                                      "inf", "5 s", "5x", "1.2.3", "99999999999999h"};
    int64_t duration;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(clock_parse_duration(good[i].text, &duration));
        assert_int_equal(duration, good[i].nanoseconds);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(clock_parse_duration(bad[i], &duration));
}

TEST(times_are_utc_with_milliseconds)
{
    SCOPED_ARENA(arena);
    assert_string_equal(clock_format(&arena, 1000000000 * SECOND + 7999999),
                        "2001-09-09T01:46:40.007Z");
}

TEST(every_character_survives_utf8)
{
    for (uint32_t code_point = 0; code_point <= 0x10ffff; code_point++) {
        char bytes[4];
        uint32_t decoded;
        size_t length = text_encode(code_point, bytes);
        bool surrogate = code_point >= 0xd800 && code_point <= 0xdfff;
        assert_int_equal(text_decode(bytes, length, &decoded), surrogate ? 0 : length);
        assert_true(surrogate || decoded == code_point);
    }
}

TEST(stray_bytes_are_spelled_out)
{
    SCOPED_ARENA(arena);
    assert_string_equal(text_to_utf8(&arena, "é读😀"), "é读😀");
    /* An overlong encoding, a truncated one, and a code point beyond U+10FFFF. */
    assert_string_equal(text_to_utf8(&arena, "é\xc0\x9b"), "é\\xc0\\x9b");
    assert_string_equal(text_to_utf8(&arena, "\xe8\xaf"), "\\xe8\\xaf");
    assert_string_equal(text_to_utf8(&arena, "\xf4\x90\x80\x80é"), "\\xf4\\x90\\x80\\x80é");
}

TEST(a_reader_stops_at_the_end)
{
    struct reader reader = reader_of("\x01\x02\x03", 3);
    assert_int_equal(reader_uint(&reader, 2), 0x0201);
    assert_int_equal(reader_uint(&reader, 2), 0);
    assert_true(reader.failed);
    assert_int_equal(reader_uint_at(&reader, SIZE_MAX, 2), 0);
}

TEST(a_list_keeps_its_items_as_it_grows)
{
    SCOPED_ARENA(arena);
    LIST(int) list = {0};
    for (int i = 0; i < 100000; i++)
        *LIST_PUSH(&arena, &list) = i;
    int expected = 0;
    FOR_EACH (item, &list)
        assert_int_equal(*item, expected++);
    assert_int_equal(expected, 100000);
}

/* A thousand items share ten hashes, so the table both grows and collides. */
TEST(a_hash_index_gives_each_item_of_a_hash_once)
{
    static int items[1000];
    struct hash_index index = {0};
    for (size_t i = 0; i < COUNT_OF(items); i++)
        hash_index_add(&index, hash_mix(0, i % 10), &items[i]);
    FOR_EACH_MATCH (int, item, &index, hash_mix(0, 7))
        (*item)++;
    for (size_t i = 0; i < COUNT_OF(items); i++)
        assert_int_equal(items[i], i % 10 == 7);
    hash_index_clear(&index);
}

GROUP(base, cmocka_unit_test(a_hash_index_gives_each_item_of_a_hash_once),
      cmocka_unit_test(durations_have_units), cmocka_unit_test(times_are_utc_with_milliseconds),
      cmocka_unit_test(every_character_survives_utf8),
      cmocka_unit_test(stray_bytes_are_spelled_out), cmocka_unit_test(a_reader_stops_at_the_end),
      cmocka_unit_test(a_list_keeps_its_items_as_it_grows))

/* Tests of the CPython reader that need no real interpreter: line tables, layouts and objects. */
#include <string.h>
#include <unistd.h>

#include "native/module.h"
#include "python/interpreter.h"
#include "python/stack_vote.h"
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
    /* Two code units on the first line, one 100 lines later, one with no line, and one 3 lines
     * back. */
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

TEST(signed_pairs_and_ranges_can_go_back)
{
    assert_int_equal(lines_find(LINES_SIGNED_PAIRS, TABLE("\x02\x05\x02\xfd"), 1, 4), 3);
    assert_int_equal(lines_find(LINES_UNSIGNED_PAIRS, TABLE("\x02\x05\x02\xfd"), 1, 4), 259);
    static const int cases[][2] = {{0, 6}, {2, 0}, {4, 3}, {6, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(
            lines_find(LINES_RANGES, TABLE("\x02\x05\x02\x80\x02\xfd"), 1, cases[i][0]),
            cases[i][1]);
}

TEST(debug_offsets_replace_the_rows_unless_they_are_nonsense)
{
    struct layout layout = *layout_find(3, 14, false);
    uint64_t words[256] = {0};
    for (const struct debug_offset *entry = layout.debug_offsets; entry->position; entry++) {
        int value;
        memcpy(&value, (char *)&layout + entry->field, sizeof(value));
        words[entry->position / 8] =
            entry->field == offsetof(struct layout, thread_id) ? 800 : (uint64_t)value;
    }
    assert_false(layout_apply_debug_offsets(&layout, reader_of(words + 1, sizeof(words) - 8)));
    assert_int_not_equal(layout.thread_id, 800);
    assert_true(layout_apply_debug_offsets(&layout, reader_of(words, sizeof(words))));
    assert_int_equal(layout.thread_id, 800);
}

TEST(a_tail_called_handler_is_plumbing_and_no_second_evaluator)
{
    SCOPED_ARENA(arena);
    struct interpreter interpreter = {.layout = *layout_find(3, 14, false)};
    struct frame handler = {0};
    demangle_into(&handler, "_TAIL_CALL_CALL_PY_GENERAL.llvm.1234567", &arena);
    assert_true(python_is_plumbing(&interpreter, &(struct native_frame){0}, &handler, true));
    assert_false(python_is_evaluator(&interpreter, &(struct native_frame){0}, &handler));
}

/* The test builds the objects in its own memory, laid out as in a narrow build of 2.7. In a type,
 * word 1 is ob_type, word 3 is tp_name and word 21 is tp_flags. */
TEST(a_narrow_unicode_joins_its_surrogates)
{
    SCOPED_ARENA(arena);
    struct target *target;
    assert_null(target_open(getpid(), &target));
    struct interpreter interpreter = {.layout = *layout_find(2, 7, false),
                                      .symbols[SYMBOL_NARROW_UNICODE] = 1,
                                      .pages = page_cache_new(target),
                                      .read_arena = &arena,
                                      .session_arena = &arena};
    static const uint16_t units[] = {'a', 0x8bfb, 0xd83d, 0xde00, 0xd800};
    uintptr_t metatype[22] = {[21] = UINT64_C(1) << 31};
    uintptr_t type[22] = {
        [1] = (uintptr_t)metatype, [3] = (uintptr_t) "unicode", [21] = TPFLAGS_UNICODE_SUBCLASS};
    uintptr_t text[] = {1, (uintptr_t)type, COUNT_OF(units), (uintptr_t)units};
    struct object object = object_at(&interpreter, (uintptr_t)text);
    assert_string_equal(object_repr(object), "u'a\\u8bfb\\U0001f600\\ud800'");
    assert_string_equal(object_text(&object, false), "a读😀\ufffd");
    page_cache_free(interpreter.pages);
    target_close(target);
}

TEST(reads_fail_once_the_budget_of_a_read_session_is_spent)
{
    struct target *target;
    assert_null(target_open(getpid(), &target));
    struct interpreter interpreter = {.session_pages = page_cache_new(target)};
    interpreter.pages = interpreter.session_pages;
    struct object readable = object_at(&interpreter, (uintptr_t)&target), again = readable;
    /* Reads of the unmapped address 8 spend the budget. */
    for (int i = 0; i < 1000000; i++)
        object_pointer(&(struct object){.interpreter = &interpreter, .address = 8}, 0);
    assert_int_equal(object_pointer(&readable, 0), 0);
    python_end_read(&interpreter);
    assert_int_equal(object_pointer(&again, 0), (uintptr_t)target);
    page_cache_free(interpreter.pages);
    target_close(target);
}

/* A tracer that is killed leaves its read open, and the arena is then cleared. */
TEST(a_read_that_never_ended_leaves_nothing_to_the_next_session)
{
    SCOPED_ARENA(arena);
    struct target *target;
    assert_null(target_open(getpid(), &target));
    struct interpreter interpreter = {.session_pages = page_cache_new(target),
                                      .side_pages = page_cache_new(target)};
    interpreter.pages = interpreter.session_pages;
    volatile uintptr_t word = 1;
    struct object object = object_at(&interpreter, (uintptr_t)&word);
    for (uintptr_t round = 1; round <= 2; round++, word = round) {
        side_read_begin(&interpreter, &arena);
        assert_int_equal(object_pointer(&object, 0), round);
        for (size_t i = 0; i < 1000; i++) {
            assert_null(address_table_find(&interpreter.codes, i * 4096));
            address_table_add(&interpreter.codes, i * 4096, &arena, &arena);
            assert_non_null(address_table_find(&interpreter.codes, i / 2 * 4096));
        }
        arena_clear(&arena);
    }
    python_end_read(&interpreter);
    assert_ptr_equal(interpreter.pages, interpreter.session_pages);
    page_cache_free(interpreter.session_pages);
    page_cache_free(interpreter.side_pages);
    target_close(target);
}

/* Adds a read to the vote. Its text has a letter for each function, outermost first, and after each
 * a digit for that frame's position. */
static void vote_for(struct stack_vote *vote, const char *text, int times, struct arena *arena)
{
    struct pystack stack = {0};
    for (size_t i = strlen(text); i; i -= 2) {
        struct pycode *code = arena_alloc(arena, sizeof(*code));
        code->address = (remote_addr)text[i - 2];
        *LIST_PUSH(arena, &stack.frames) = (struct pyframe){.code = code, .position = text[i - 1]};
    }
    while (times--)
        stack_vote_add(vote, &stack, true);
}

static struct stack_vote *new_vote(struct arena *arena)
{
    struct stack_vote *vote = arena_alloc(arena, sizeof(*vote));
    stack_vote_begin(vote, arena_alloc(arena, sizeof(struct known_stacks)));
    return vote;
}

TEST(a_contradicted_call_loses_however_often_it_is_read_later)
{
    static const char *const contradictions[] = {"m1g0", "m2f0"};
    for (size_t i = 0; i < COUNT_OF(contradictions); i++) {
        SCOPED_ARENA(arena);
        struct stack_vote *vote = new_vote(&arena);
        vote_for(vote, "m1f0", 2, &arena);
        vote_for(vote, contradictions[i], 1, &arena);
        vote_for(vote, "m1f0", 20, &arena);
        assert_null(stack_vote_winner(vote));
        struct pystack result;
        assert_true(stack_vote_settle(vote, &result));
        assert_int_equal(result.frames.count, 1);
        assert_int_equal(result.frames.items[0].code->address, 'm');
    }
}

TEST(the_earliest_read_wins_even_if_a_later_one_is_confirmed_first)
{
    SCOPED_ARENA(arena);
    struct stack_vote *vote = new_vote(&arena);
    vote_for(vote, "m1f0", 1, &arena);
    vote_for(vote, "m2g0", 10, &arena);
    vote_for(vote, "m1f7", VOTE_QUORUM - 1, &arena);
    assert_null(stack_vote_winner(vote));
    vote_for(vote, "m1f3h0", 1, &arena);
    assert_ptr_equal(stack_vote_winner(vote), &vote->reads[0].stack);
}

TEST(a_twice_confirmed_stack_needs_no_vote_until_it_is_forgotten)
{
    SCOPED_ARENA(arena);
    struct stack_vote *vote = new_vote(&arena);
    vote_for(vote, "m1f2g0", 2 * VOTE_QUORUM, &arena);
    stack_vote_begin(vote, vote->known);
    vote_for(vote, "m1f2g0", 1, &arena);
    assert_null(stack_vote_winner(vote));
    vote_for(vote, "m1f2g0", VOTE_QUORUM, &arena);
    stack_vote_begin(vote, vote->known);
    vote_for(vote, "m1f5", 1, &arena);
    assert_non_null(stack_vote_winner(vote));
    stack_vote_begin(vote, vote->known);
    vote_for(vote, "m1f3g0", 1, &arena);
    assert_null(stack_vote_winner(vote));
    for (int i = 0; i < KNOWN_STACK_SLOTS; i++)
        stack_vote_begin(vote, vote->known);
    vote_for(vote, "m1f2g0", 1, &arena);
    struct pystack result;
    assert_false(stack_vote_settle(vote, &result));
}

GROUP(python, cmocka_unit_test(a_contradicted_call_loses_however_often_it_is_read_later),
      cmocka_unit_test(the_earliest_read_wins_even_if_a_later_one_is_confirmed_first),
      cmocka_unit_test(a_twice_confirmed_stack_needs_no_vote_until_it_is_forgotten),
      cmocka_unit_test(a_read_that_never_ended_leaves_nothing_to_the_next_session),
      cmocka_unit_test(reads_fail_once_the_budget_of_a_read_session_is_spent),
      cmocka_unit_test(signed_pairs_and_ranges_can_go_back),
      cmocka_unit_test(debug_offsets_replace_the_rows_unless_they_are_nonsense),
      cmocka_unit_test(a_tail_called_handler_is_plumbing_and_no_second_evaluator),
      cmocka_unit_test(a_narrow_unicode_joins_its_surrogates),
      cmocka_unit_test(pairs_can_take_several_steps),
      cmocka_unit_test(locations_can_go_back_or_have_no_line),
      cmocka_unit_test(a_damaged_table_gives_no_line))

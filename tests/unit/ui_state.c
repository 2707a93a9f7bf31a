#include "tui/ui_state.h"

#include <stdlib.h>
#include <string.h>

#include "fake_job.h"
#include "unit.h"

struct bench {
    struct job job;
    struct board board;
};

static void update(struct bench *bench)
{
    job_run(&bench->job, SECOND);
    board_show(&bench->board, job_picture(&bench->job));
    board_prepare(&bench->board);
}

/* For one second, thread 0 has computed and 1 has loaded, beside a pool of three. */
static void set_up(struct bench *bench)
{
    job_start(&bench->job, 100000);
    board_init(
        &bench->board,
        &(struct tui_options){.display.group = true, .interval = JOB_INTERVAL, .transcript = -1});
    board_resize(&bench->board, 80, 24);
    job_put(&bench->job, 0, 'R', "main:1;train:2;dot");
    job_put(&bench->job, 1, 'S', "main:1;load:3;read");
    for (int i = 2; i < 5; i++)
        job_put(&bench->job, i, 'S', "pool;wait");
    picture_free(job_picture(&bench->job));
    update(bench);
}

static void tear_down(struct bench *bench)
{
    board_clear(&bench->board);
    job_clear(&bench->job);
}

#define BENCH                                                                                      \
    struct bench bench CLEANUP(tear_down);                                                         \
    struct board *board = &bench.board;                                                            \
    set_up(&bench)

static enum effect press(struct board *board, int code)
{
    enum effect effect = board_press(board, (struct press){.code = code});
    board_prepare(board);
    return effect;
}

static void type(struct board *board, const char *keys)
{
    for (; *keys; keys++)
        press(board, *keys == '\n' ? PRESS_ENTER : *keys == '\033' ? PRESS_ESCAPE : *keys);
}

static pid_t selected_tid(const struct board *board)
{
    return board->threads.rows.items[board->threads.at].face->track.tid;
}

TEST(identical_threads_share_a_row_and_the_busy_one_is_first)
{
    BENCH;
    assert_int_equal(board->threads.rows.count, 3);
    assert_int_equal(selected_tid(board), 100);
    assert_int_equal(board->threads.rows.items[2].members.count, 3);
    assert_string_equal(board->threads.rows.items[2].name, "worker-*");
    type(board, "g");
    assert_int_equal(board->threads.rows.count, 5);
}

TEST(the_selection_follows_its_thread_through_sorting_and_grouping)
{
    BENCH;
    type(board, "gjjjg");
    assert_int_equal(selected_tid(board), 103);
    job_put(&bench.job, 0, 'S', "main:1;wait");
    job_put(&bench.job, 3, 'R', "pool;dot");
    update(&bench);
    update(&bench);
    assert_int_equal(board->threads.at, 0);
    assert_int_equal(selected_tid(board), 103);
    assert_string_equal(board->threads.stack.items[0].frame->function, "dot");
    type(board, "S");
    assert_int_equal(board->threads.at, 3);
    assert_int_equal(selected_tid(board), 103);
}

TEST(when_the_selected_thread_ends_its_neighbour_is_selected)
{
    BENCH;
    type(board, "gjjjj");
    job_end(&bench.job, 4);
    update(&bench);
    assert_int_equal(selected_tid(board), 103);
}

TEST(a_filter_finds_threads_by_frame_name_or_id)
{
    BENCH;
    const char *filters[] = {"/LOAD\n", "/ker-1\n", "/101\n"};
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        type(board, filters[i]);
        assert_int_equal(board->threads.rows.count, 1);
        assert_int_equal(selected_tid(board), 101);
        type(board, "\033");
        assert_int_equal(board->threads.rows.count, 3);
    }
}

TEST(the_last_threads_stay_when_there_are_no_more)
{
    BENCH;
    for (int i = 0; i < 5; i++)
        job_end(&bench.job, i);
    update(&bench);
    assert_true(board->stale);
    assert_int_equal(board->threads.rows.count, 3);
}

static void assert_functions(const struct board *board, const char *expected)
{
    SCOPED_ARENA(arena);
    const char *names = "";
    FOR_EACH (row, &board->functions.rows)
        names = arena_printf(&arena, "%s %s%s", names,
                             row == &board->functions.rows.items[board->functions.at] ? ">" : "",
                             row->tally.frame->function);
    assert_string_equal(names + 1, expected);
}

TEST(functions_sort_and_open_and_close)
{
    BENCH;
    type(board, "2");
    assert_functions(board, ">wait dot read pool main load train");
    type(board, "s");
    assert_functions(board, ">wait pool main dot read load train");
    type(board, "jj\n");
    assert_functions(board, ">main load train");
    type(board, "j\n");
    update(&bench);
    assert_functions(board, "main >load read");
    assert_int_equal(board->functions.rows.items[0].tally.total, 2 * SECOND);
    type(board, "\033\033m");
    assert_functions(board, "dot >main train");
}

static const char *selected_box(const struct board *board)
{
    const struct stack *stack = board->flame.boxes.items[board->flame.at].stack;
    return stack ? stack->frame->function : "all";
}

TEST(a_flames_boxes_are_as_wide_as_their_time_and_zoom)
{
    BENCH;
    type(board, "3j");
    assert_string_equal(selected_box(board), "pool");
    assert_int_equal(board->flame.boxes.items[board->flame.at].width, 48);
    type(board, "h\njl");
    update(&bench);
    assert_string_equal(selected_box(board), "train");
    assert_int_equal(board->flame.boxes.items[board->flame.at].x, 40);
    assert_int_equal(board->flame.boxes.items[board->flame.at].width, 40);
    type(board, "\033/read\n");
    assert_string_equal(selected_box(board), "train");
    assert_int_equal(board->flame.boxes.items[board->flame.at].width, 16);
    assert_int_equal(board->flame.matched, 2 * SECOND);
}

TEST(the_rate_moves_in_steps_and_stops_at_the_ends)
{
    BENCH;
    assert_int_equal(press(board, '+'), EFFECT_SET_INTERVAL);
    assert_int_equal(board->interval, SECOND / 200);
    type(board, "----------");
    assert_int_equal(board->interval, SECOND);
    assert_int_equal(press(board, '-'), EFFECT_NONE);
}

TEST(the_profile_of_a_job_that_has_ended_cannot_be_reset)
{
    BENCH;
    assert_int_equal(press(board, 'r'), EFFECT_RESET);
    board->over = true;
    assert_int_equal(press(board, 'r'), EFFECT_NONE);
}

TEST(typing_replaces_the_offered_name_and_backspace_edits_it)
{
    BENCH;
    type(board, "dq.json");
    assert_int_equal(press(board, PRESS_ENTER), EFFECT_SAVE_DUMP);
    assert_string_equal(board->path, "q.json");
    type(board, "w");
    press(board, PRESS_BACKSPACE);
    press(board, U'語');
    press(board, PRESS_BACKSPACE);
    assert_string_equal(board->path, "lwpstack-100-19700101-000001.sv");
    assert_int_equal(press(board, PRESS_ESCAPE), EFFECT_NONE);
}

TEST(a_transcript_has_what_a_terminal_would_leave_on_each_line)
{
    struct transcript transcript = {0};
    const char bytes[] = "\033[1;31mred\033[0m\r\n10%\r90%\r\na\tb\033]0;title\a\nxy\bz\033";
    const char *expected[] = {"red", "90%", "a       b", "xz"};
    transcript_parse(&transcript, bytes, sizeof(bytes) - 1);
    assert_int_equal(transcript.lines.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(transcript.lines.items[i], expected[i]);
    arena_clear(&transcript.arena);
}

TEST(any_keys_at_any_size_keep_the_selection_on_the_screen)
{
    BENCH;
    static const char letters[] = "123gfnmsSJK /d?\n\033hjkl";
    unsigned short seed[3] = {1, 2, 3};
    for (int round = 0; round < 30000; round++) {
        long chance = nrand48(seed), other = nrand48(seed);
        if (chance % 50 == 0)
            board_resize(board, 1 + (int)(other % 200), 1 + (int)(other / 200 % 30));
        if (chance % 60 == 1) {
            job_put(&bench.job, (int)(other % JOB_THREADS), other & 8 ? 'R' : 'S',
                    other & 16 ? "main:1;train:2;dot;add" : "pool;main:4;pool");
            update(&bench);
        }
        if (chance & 64)
            type(board, (char[]){letters[other % (sizeof(letters) - 1)], '\0'});
        else
            board_press(board, (struct press){PRESS_UP + (int)(other % 21), (int)(chance % 90),
                                              (int)(chance / 90 % 30)});
        board_prepare(board);
        const struct thread_page *list = &board->threads;
        if (board->page == PAGE_THREADS && list->rows.count && list->area.height)
            assert_in_range(list->at, list->top, list->top + (size_t)list->area.height - 1);
    }
}

GROUP(ui_state, cmocka_unit_test(identical_threads_share_a_row_and_the_busy_one_is_first),
      cmocka_unit_test(the_selection_follows_its_thread_through_sorting_and_grouping),
      cmocka_unit_test(when_the_selected_thread_ends_its_neighbour_is_selected),
      cmocka_unit_test(a_filter_finds_threads_by_frame_name_or_id),
      cmocka_unit_test(the_last_threads_stay_when_there_are_no_more),
      cmocka_unit_test(functions_sort_and_open_and_close),
      cmocka_unit_test(a_flames_boxes_are_as_wide_as_their_time_and_zoom),
      cmocka_unit_test(the_rate_moves_in_steps_and_stops_at_the_ends),
      cmocka_unit_test(the_profile_of_a_job_that_has_ended_cannot_be_reset),
      cmocka_unit_test(typing_replaces_the_offered_name_and_backspace_edits_it),
      cmocka_unit_test(a_transcript_has_what_a_terminal_would_leave_on_each_line),
      cmocka_unit_test(any_keys_at_any_size_keep_the_selection_on_the_screen))

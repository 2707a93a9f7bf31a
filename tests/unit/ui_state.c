/* Tests the live view's state without a terminal, by sending it keys and snapshots of a fake
 * job. */
#include "tui/ui_state.h"

#include <stdlib.h>
#include <string.h>

#include "fake_job.h"
#include "unit.h"

struct ui_fixture {
    struct fake_job job;
    struct ui_state ui;
};

static void update(struct ui_fixture *fixture)
{
    fake_job_run(&fixture->job, SECOND);
    ui_state_set_snapshot(&fixture->ui, fake_job_snapshot(&fixture->job));
    ui_state_prepare(&fixture->ui);
}

/* Makes a job that has run for one second: thread 0 has computed, thread 1 has waited in a read,
 * and three pool threads have slept. */
static void set_up(struct ui_fixture *fixture)
{
    fake_job_start(&fixture->job, 100000);
    ui_state_init(&fixture->ui, &(struct tui_options){.display.group = true,
                                                      .display.shows_idle = true,
                                                      .interval = FAKE_JOB_INTERVAL,
                                                      .output_fd = -1});
    ui_state_resize(&fixture->ui, 80, 24);
    fake_job_set_thread(&fixture->job, 0, 'R', "main:1;train:2;dot");
    fake_job_set_thread(&fixture->job, 1, 'S', "main:1;load:3;read");
    for (int i = 2; i < 5; i++)
        fake_job_set_thread(&fixture->job, i, 'S', "pool;wait");
    ui_snapshot_free(fake_job_snapshot(&fixture->job));
    update(fixture);
}

static void tear_down(struct ui_fixture *fixture)
{
    ui_state_clear(&fixture->ui);
    fake_job_clear(&fixture->job);
}

#define SET_UP_UI                                                                                  \
    struct ui_fixture fixture CLEANUP(tear_down);                                                  \
    struct ui_state *ui = &fixture.ui;                                                             \
    set_up(&fixture)

static enum ui_effect press(struct ui_state *ui, int code)
{
    enum ui_effect effect = ui_state_handle_key(ui, (struct key_press){.code = code});
    ui_state_prepare(ui);
    return effect;
}

static void type(struct ui_state *ui, const char *keys)
{
    for (; *keys; keys++) {
        if (*keys == '\n')
            press(ui, PRESS_ENTER);
        else if (*keys == '\033')
            press(ui, PRESS_ESCAPE);
        else
            press(ui, *keys);
    }
}

static pid_t selected_tid(const struct ui_state *ui)
{
    return ui->threads.rows.items[ui->threads.cursor].representative->track.tid;
}

TEST(identical_threads_share_a_row_and_the_busy_one_is_first)
{
    SET_UP_UI;
    assert_int_equal(ui->threads.rows.count, 3);
    assert_int_equal(selected_tid(ui), 100);
    assert_int_equal(ui->threads.rows.items[2].members.count, 3);
    assert_string_equal(ui->threads.rows.items[2].name, "worker-*");
    type(ui, "g");
    assert_int_equal(ui->threads.rows.count, 5);
}

TEST(the_selection_follows_its_thread_through_sorting_and_grouping)
{
    SET_UP_UI;
    type(ui, "gjjjg");
    assert_int_equal(selected_tid(ui), 103);
    fake_job_set_thread(&fixture.job, 0, 'S', "main:1;wait");
    fake_job_set_thread(&fixture.job, 3, 'R', "pool;dot");
    update(&fixture);
    update(&fixture);
    assert_int_equal(ui->threads.cursor, 0);
    assert_int_equal(selected_tid(ui), 103);
    assert_string_equal(ui->threads.stack.items[0].frame->function, "dot");
    type(ui, "S");
    assert_int_equal(ui->threads.cursor, 3);
    assert_int_equal(selected_tid(ui), 103);
}

TEST(when_the_selected_thread_ends_an_adjacent_row_is_selected)
{
    SET_UP_UI;
    type(ui, "gjjjj");
    fake_job_end_thread(&fixture.job, 4);
    update(&fixture);
    assert_int_equal(selected_tid(ui), 103);
}

TEST(a_filter_finds_threads_by_frame_name_or_id)
{
    SET_UP_UI;
    const char *filters[] = {"/LOAD\n", "/ker-1\n", "/101\n"};
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        type(ui, filters[i]);
        assert_int_equal(ui->threads.rows.count, 1);
        assert_int_equal(selected_tid(ui), 101);
        type(ui, "\033");
        assert_int_equal(ui->threads.rows.count, 3);
    }
}

TEST(the_last_threads_stay_when_there_are_no_more)
{
    SET_UP_UI;
    for (int i = 0; i < 5; i++)
        fake_job_end_thread(&fixture.job, i);
    update(&fixture);
    assert_true(ui->stale);
    assert_int_equal(ui->threads.rows.count, 3);
}

static void assert_functions(const struct ui_state *ui, const char *expected)
{
    SCOPED_ARENA(arena);
    const char *names = "";
    FOR_EACH (row, &ui->functions.rows)
        names = arena_printf(&arena, "%s %s%s", names,
                             row == &ui->functions.rows.items[ui->functions.cursor] ? ">" : "",
                             row->totals.frame->function);
    assert_string_equal(names + 1, expected);
}

TEST(functions_sort_and_open_and_close)
{
    SET_UP_UI;
    type(ui, "2");
    assert_functions(ui, ">wait dot read pool main load train");
    type(ui, "s");
    assert_functions(ui, ">wait pool main dot read load train");
    type(ui, "jj\n");
    assert_functions(ui, ">main main load train");
    type(ui, "jj\n");
    update(&fixture);
    assert_functions(ui, "main >load load read");
    assert_int_equal(ui->functions.rows.items[0].totals.total, 2 * SECOND);
    type(ui, "\033\033m");
    assert_functions(ui, "dot >main train");
}

TEST(idle_threads_are_set_aside_until_they_are_asked_for)
{
    SET_UP_UI;
    type(ui, "2i");
    assert_functions(ui, ">dot read main load train");
    type(ui, "i");
    assert_functions(ui, ">wait dot read pool main load train");
}

static const char *selected_box(const struct ui_state *ui)
{
    const struct stack *stack = ui->flame.boxes.items[ui->flame.cursor].stack;
    return stack ? stack->frame->function : "all";
}

TEST(a_flames_boxes_are_as_wide_as_their_time_and_zoom)
{
    SET_UP_UI;
    type(ui, "3");
    assert_string_equal(selected_box(ui), "load");
    type(ui, "kkj");
    assert_string_equal(selected_box(ui), "pool");
    assert_int_equal(ui->flame.boxes.items[ui->flame.cursor].width, 48);
    type(ui, "h\njl");
    update(&fixture);
    assert_string_equal(selected_box(ui), "train");
    assert_int_equal(ui->flame.boxes.items[ui->flame.cursor].x, 40);
    assert_int_equal(ui->flame.boxes.items[ui->flame.cursor].width, 40);
    type(ui, "\033/read\n");
    assert_string_equal(selected_box(ui), "train");
    assert_int_equal(ui->flame.boxes.items[ui->flame.cursor].width, 16);
    assert_int_equal(ui->flame.matched, 2 * SECOND);
}

TEST(the_rate_moves_in_steps_and_stops_at_the_ends)
{
    SET_UP_UI;
    assert_int_equal(press(ui, '+'), EFFECT_SET_INTERVAL);
    assert_int_equal(ui->interval, SECOND / 200);
    type(ui, "----------");
    assert_int_equal(ui->interval, SECOND);
    assert_int_equal(press(ui, '-'), EFFECT_NONE);
}

TEST(the_profile_of_a_job_that_has_ended_cannot_be_reset)
{
    SET_UP_UI;
    assert_int_equal(press(ui, 'r'), EFFECT_RESET);
    ui->finished = true;
    assert_int_equal(press(ui, 'r'), EFFECT_NONE);
}

TEST(typing_replaces_the_suggested_name_and_backspace_edits_it)
{
    SET_UP_UI;
    type(ui, "dq.json");
    assert_int_equal(press(ui, PRESS_ENTER), EFFECT_SAVE_DUMP);
    assert_string_equal(ui->path, "q.json");
    type(ui, "w");
    press(ui, PRESS_BACKSPACE);
    press(ui, U'語');
    press(ui, PRESS_BACKSPACE);
    assert_string_equal(ui->path, "lwpstack-100-19700101-000001.sv");
    assert_int_equal(press(ui, PRESS_ESCAPE), EFFECT_NONE);
}

TEST(the_output_page_has_what_a_terminal_would_leave_on_each_line)
{
    struct output_page output = {0};
    const char bytes[] = "\033[1;31mred\033[0m\r\n10%\r90%\r\na\tb\033]0;title\a\nxy\bz\033";
    const char *expected[] = {"red", "90%", "a       b", "xz"};
    output_page_parse(&output, bytes, sizeof(bytes) - 1);
    assert_int_equal(output.lines.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(output.lines.items[i], expected[i]);
    arena_clear(&output.arena);
}

TEST(any_keys_at_any_size_keep_the_selection_on_the_screen)
{
    SET_UP_UI;
    static const char letters[] = "123gfnmsSJK /d?\n\033hjkl";
    unsigned short seed[3] = {1, 2, 3};
    for (int round = 0; round < 30000; round++) {
        long chance = nrand48(seed), other = nrand48(seed);
        if (chance % 50 == 0)
            ui_state_resize(ui, 1 + (int)(other % 200), 1 + (int)(other / 200 % 30));
        if (chance % 60 == 1) {
            fake_job_set_thread(&fixture.job, (int)(other % FAKE_JOB_THREADS),
                                other & 8 ? 'R' : 'S',
                                other & 16 ? "main:1;train:2;dot;add" : "pool;main:4;pool");
            update(&fixture);
        }
        if (chance & 64)
            type(ui, (char[]){letters[other % (sizeof(letters) - 1)], '\0'});
        else
            ui_state_handle_key(ui, (struct key_press){.code = PRESS_UP + (int)(other % 21),
                                                       .x = (int)(chance % 90),
                                                       .y = (int)(chance / 90 % 30)});
        ui_state_prepare(ui);
        const struct thread_page *page = &ui->threads;
        if (ui->page == PAGE_THREADS && page->rows.count && page->area.height)
            assert_in_range(page->cursor, page->top, page->top + (size_t)page->area.height - 1);
    }
}

GROUP(ui_state, cmocka_unit_test(identical_threads_share_a_row_and_the_busy_one_is_first),
      cmocka_unit_test(the_selection_follows_its_thread_through_sorting_and_grouping),
      cmocka_unit_test(when_the_selected_thread_ends_an_adjacent_row_is_selected),
      cmocka_unit_test(a_filter_finds_threads_by_frame_name_or_id),
      cmocka_unit_test(the_last_threads_stay_when_there_are_no_more),
      cmocka_unit_test(functions_sort_and_open_and_close),
      cmocka_unit_test(idle_threads_are_set_aside_until_they_are_asked_for),
      cmocka_unit_test(a_flames_boxes_are_as_wide_as_their_time_and_zoom),
      cmocka_unit_test(the_rate_moves_in_steps_and_stops_at_the_ends),
      cmocka_unit_test(the_profile_of_a_job_that_has_ended_cannot_be_reset),
      cmocka_unit_test(typing_replaces_the_suggested_name_and_backspace_edits_it),
      cmocka_unit_test(the_output_page_has_what_a_terminal_would_leave_on_each_line),
      cmocka_unit_test(any_keys_at_any_size_keep_the_selection_on_the_screen))

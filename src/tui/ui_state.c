#include "ui_state.h"

#include <string.h>

/* The screen's heights from which it has room for these. */
#define HEIGHT_FOR_BAR 2
#define HEIGHT_FOR_VERDICT 4
#define HEIGHT_FOR_TABS 6
#define HEIGHT_FOR_HEADER 14
#define HEIGHT_FOR_LONG_BANNER 24
#define HEADER_LINES 3
#define BANNER_LINES 3

void board_init(struct board *board, const struct tui_options *options)
{
    *board = (struct board){
        .display = options->display,
        .mode = options->mode,
        .interval = options->interval,
        .transcript = {.fd = options->transcript, .path = options->output_path},
    };
}

void board_clear(struct board *board)
{
    thread_page_clear(&board->threads);
    function_page_clear(&board->functions);
    flame_clear(&board->flame);
    arena_clear(&board->transcript.arena);
    call_tree_clear(&board->call_tree);
    picture_free(board->picture);
    arena_clear(&board->arena);
}

void board_show(struct board *board, struct picture *picture)
{
    board->stale = board->picture && !picture->thread_table.threads.count;
    if (board->stale)
        picture_swap_rosters(picture, board->picture);
    picture_free(board->picture);
    board->picture = picture;
    board->pulse = pulse_of(&picture->thread_table);
    board->outlined = false;
    board_resize(board, board->bar.width, board->bar.y + board->bar.height);
}

/* Those of the first finding. */
static size_t count_lines(const finding_list *findings)
{
    size_t count = 0;
    for (const char *line = findings->count ? findings->items->text : NULL; line;
         line = strchr(line + 1, '\n'))
        count++;
    return count;
}

void board_resize(struct board *board, int width, int height)
{
    int header = height >= HEIGHT_FOR_HEADER ? HEADER_LINES : height >= HEIGHT_FOR_VERDICT;
    int tabs = height >= HEIGHT_FOR_TABS, bar = height >= HEIGHT_FOR_BAR;
    board->header = (struct rect){0, 0, width, header};
    size_t wanted = board->picture ? count_lines(&board->picture->thread_table.findings) : 0;
    int room = height >= HEIGHT_FOR_LONG_BANNER ? BANNER_LINES : height >= HEIGHT_FOR_TABS;
    int banner = (int)min_i64((int64_t)wanted, room), top = header + banner;
    board->banner = (struct rect){0, header, width, banner};
    board->tabs = (struct rect){0, top, width, tabs};
    board->body = (struct rect){0, top + tabs, width, height - top - tabs - bar};
    board->bar = (struct rect){0, height - bar, width, bar};
    board->filled = false;
}

void board_tell(struct board *board, bool is_problem, const char *text)
{
    snprintf(board->notice, sizeof(board->notice), "%s", text);
    board->notice_is_problem = is_problem;
}

enum page board_page_count(const struct board *board)
{
    return board->transcript.fd < 0 ? PAGE_OUTPUT : PAGES;
}

const struct profile *board_profile(struct board *board)
{
    profile_choose_mode(&board->picture->profile, board->mode);
    return &board->picture->profile;
}

static const struct call_tree *call_tree_now(struct board *board)
{
    if (!board->outlined) {
        call_tree_clear(&board->call_tree);
        board->call_tree = call_tree_build(
            board_profile(board), &(struct call_tree_options){.view = board->display.view});
        board->outlined = true;
    }
    return &board->call_tree;
}

/* A page that is not shown may refer to a picture that is gone, so it is filled before any use. */
void board_prepare(struct board *board)
{
    bool fill = board->picture && !board->filled;
    const char *filter = board->filters[board->page];
    board->filled = true;
    switch (board->page) {
    case PAGE_THREADS:
        if (fill)
            thread_page_fill(&board->threads, &board->picture->thread_table, &board->display,
                             filter);
        thread_page_place(&board->threads, board->body);
        break;
    case PAGE_FUNCTIONS:
        function_page_place(&board->functions, board->body);
        if (fill)
            function_page_fill(&board->functions, call_tree_now(board), &board->display.view,
                               filter);
        break;
    case PAGE_FLAME:
        flame_place(&board->flame, board->body);
        if (fill)
            flame_fill(&board->flame, call_tree_now(board), &board->display.view, filter);
        break;
    default:
        transcript_place(&board->transcript, board->body);
    }
    transcript_update(&board->transcript, board->page == PAGE_OUTPUT && !board->paused);
}

static enum effect change_rate(struct board *board, bool faster)
{
    static const int rates[] = {1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000};
    SCOPED_ARENA(scratch);
    for (size_t i = 0; i < COUNT_OF(rates) && !board->over; i++) {
        int rate = rates[faster ? i : COUNT_OF(rates) - 1 - i];
        if (faster ? SECOND / rate >= board->interval : SECOND / rate <= board->interval)
            continue;
        board->interval = SECOND / rate;
        board_tell(board, false, arena_printf(&scratch, "Sampling at %d Hz", rate));
        return EFFECT_SET_INTERVAL;
    }
    board_tell(board, true,
               board->over ? "Nothing is being sampled"
               : faster    ? "The keys go no faster; --rate does"
                           : "The keys go no slower; --interval does");
    return EFFECT_NONE;
}

static enum effect reset(struct board *board)
{
    if (board->over) {
        board_tell(board, true, "Nothing is being sampled, so the profile is kept");
        return EFFECT_NONE;
    }
    board->paused = false;
    board_tell(board, false, "The profile starts again");
    return EFFECT_RESET;
}

static void go_back(struct board *board)
{
    if (board->page == PAGE_THREADS && board->threads.expanded)
        board->threads.expanded = false;
    else if (!(board->page == PAGE_FUNCTIONS && function_page_back(&board->functions)) &&
             !(board->page == PAGE_FLAME && flame_back(&board->flame)))
        *board->filters[board->page] = '\0';
}

/* False if the key is for the page. */
static bool change_view(struct board *board, int code)
{
    int pages = (int)board_page_count(board);
    struct view *view = &board->display.view;
    if (code == PRESS_TAB || code == PRESS_BACK_TAB)
        board->page = ((int)board->page + (code == PRESS_TAB ? 1 : pages - 1)) % pages;
    else if (code >= '1' && code < '1' + pages)
        board->page = code - '1';
    else if (code == PRESS_ESCAPE || code == PRESS_BACKSPACE)
        go_back(board);
    else if (code == 'g')
        board->display.group = !board->display.group;
    else if (code == 'f')
        view->frames = (view->frames + 1) % (FRAMES_ALL + 1);
    else if (code == 'n')
        view->full_names = !view->full_names;
    else if (code == 'm')
        board->mode = (board->mode + 1) % (MODE_GIL + 1);
    else
        return false;
    board->outlined &= code != 'f' && code != 'n' && code != 'm';
    board->filled = false;
    return true;
}

static void press_on_page(struct board *board, const struct press *press)
{
    bool changed = false;
    if (board->page == PAGE_THREADS)
        changed = thread_page_press(&board->threads, press, &board->display.view);
    else if (board->page == PAGE_FUNCTIONS)
        changed = function_page_press(&board->functions, press);
    else if (board->page == PAGE_FLAME)
        changed = flame_press(&board->flame, press);
    else
        transcript_press(&board->transcript, press);
    board->filled &= !changed;
}

static int with_vi_keys(int code)
{
    return code == 'k'   ? PRESS_UP
           : code == 'j' ? PRESS_DOWN
           : code == 'h' ? PRESS_LEFT
           : code == 'l' ? PRESS_RIGHT
                         : code;
}

enum effect board_press(struct board *board, struct press press)
{
    *board->notice = '\0';
    if (press.code == PRESS_CONTROL('L'))
        return EFFECT_REDRAW;
    /* The rows can be moved through while a filter is typed. */
    if (board->prompt && !(board->prompt == PROMPT_FILTER && press_distance(press.code, 1)))
        return prompt_press(board, press.code);
    press.code = with_vi_keys(press.code);
    if (board->helping) {
        long distance = press_distance(press.code, board->body.height);
        board->help_top =
            scroll_within(board->help_top, distance, board->help_lines, board->body.height);
        board->helping = distance;
        return EFFECT_NONE;
    }
    switch (press.code) {
    case 'q':
        return EFFECT_QUIT;
    case '+':
    case '=':
    case '-':
        return change_rate(board, press.code != '-');
    case 'r':
        return reset(board);
    case '?':
        board->helping = true;
        board->help_top = 0;
        break;
    case ' ':
        board->paused = !board->paused;
        break;
    case '/':
    case 'd':
    case 'w':
        prompt_open(board, press.code == '/'   ? PROMPT_FILTER
                           : press.code == 'd' ? PROMPT_DUMP
                                               : PROMPT_PROFILE);
        break;
    default:
        if (change_view(board, press.code))
            break;
        board_prepare(board);
        press_on_page(board, &press);
    }
    return EFFECT_NONE;
}

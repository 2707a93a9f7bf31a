/* Passing keys and samples to the board, and the board to the screen. */
#include <curses.h>
#include <poll.h>
#include <stdlib.h>

#include "paint.h"
#include "terminal.h"

/* A launched command's output is looked at this often. */
#define LONGEST_WAIT_MS 200

struct tui {
    struct terminal terminal;
    struct feed *feed;
    struct board board;
    struct canvas canvas;
    bool drawn;        /* the screen shows the board as it is */
    bool keys_waiting; /* perhaps inside ncurses, where poll does not see them */
};

struct error *tui_open(const struct tui_options *options, struct sampler *sampler,
                       struct live_profile *live_profile, struct tui **result)
{
    struct tui *tui = must_calloc(sizeof(*tui));
    struct error *error = terminal_open(&tui->terminal);
    if (!error && (error = feed_start(sampler, live_profile, &tui->feed)))
        terminal_close(&tui->terminal);
    if (error) {
        free(tui);
        return error;
    }
    tui->canvas.color = options->display.color && pen_mix_inks();
    board_init(&tui->board, options);
    board_resize(&tui->board, COLS, LINES);
    *result = tui;
    return NULL;
}

int tui_output(const struct tui *tui)
{
    return fileno(tui->terminal.out);
}

struct tui_outcome tui_close(struct tui *tui, struct arena *arena)
{
    struct tui_outcome outcome = {.fatal_signal = tui->terminal.fatal_signal};
    terminal_close(&tui->terminal);
    board_clear(&tui->board);
    outcome.sampling = !feed_stop(tui->feed, &outcome.warnings, arena);
    arena_clear(&tui->canvas.arena);
    free(tui);
    return outcome;
}

static void draw(struct tui *tui)
{
    board_prepare(&tui->board);
    paint(&tui->canvas, &tui->board);
    tui->board.help_lines = tui->canvas.help_lines;
    terminal_refresh(&tui->terminal);
    tui->drawn = true;
}

/* False if sampling has failed. */
static bool take_news(struct tui *tui)
{
    struct board *board = &tui->board;
    struct feed_news news;
    while ((news = feed_poll(tui->feed)).warning) {
        *LIST_PUSH(&board->arena, &board->warnings) = news.warning;
        board_tell(board, true, news.warning);
    }
    struct picture *picture = board->paused && board->picture ? NULL : feed_take(tui->feed);
    if (picture)
        board_show(board, picture);
    board->over = news.over;
    tui->drawn = false;
    return !news.failed;
}

static void aim(const struct tui *tui, struct press *press)
{
    FOR_EACH (spot, &tui->canvas.hot_spots) {
        if (press->code == PRESS_CLICK && rect_holds(&spot->rect, press->x, press->y))
            press->code = spot->code;
    }
}

static enum tui_request take_keys(struct tui *tui)
{
    struct board *board = &tui->board;
    for (struct press press; (tui->keys_waiting = terminal_read_key(&tui->terminal, &press));) {
        bool was_paused = board->paused;
        tui->drawn = false;
        if (!board->prompt)
            aim(tui, &press);
        switch (board_press(board, press)) {
        case EFFECT_QUIT:
            return TUI_QUIT;
        case EFFECT_SAVE_DUMP:
            return TUI_SAVE_DUMP;
        case EFFECT_SAVE_PROFILE:
            return TUI_SAVE_PROFILE;
        case EFFECT_SET_INTERVAL:
            feed_set_interval(tui->feed, board->interval);
            break;
        case EFFECT_RESET:
            feed_reset(tui->feed);
            break;
        case EFFECT_REDRAW:
            clearok(curscr, true);
            break;
        case EFFECT_NONE:
            break;
        }
        if (was_paused && !board->paused)
            take_news(tui);
    }
    return TUI_NOTHING;
}

enum tui_request tui_step(struct tui *tui, int wake)
{
    enum {
        KEYS,
        SCREEN,
        SIGNALS,
        NEWS,
        WAKE,
    };
    struct board *board = &tui->board;
    if (transcript_update(&board->transcript, false))
        tui->drawn = false;
    bool ours = terminal_is_ours();
    tui->keys_waiting &= ours;
    /* Drawing waits until the terminal reads, so that all else goes on while it does not. */
    struct pollfd sources[] = {
        [KEYS] = {fileno(tui->terminal.in), ours && !tui->terminal.was_away ? POLLIN : 0, 0},
        [SCREEN] = {tui_output(tui), ours && !tui->drawn ? POLLOUT : 0, 0},
        [SIGNALS] = {tui->terminal.signals, POLLIN, 0},
        [NEWS] = {feed_bell(tui->feed), POLLIN, 0},
        [WAKE] = {wake, POLLIN, 0},
    };
    poll(sources, COUNT_OF(sources), tui->keys_waiting ? 0 : LONGEST_WAIT_MS);
    if (sources[WAKE].revents)
        return TUI_NOTHING;
    if ((sources[KEYS].revents | sources[SCREEN].revents) & (POLLHUP | POLLERR | POLLNVAL))
        return TUI_QUIT;
    if (sources[SIGNALS].revents && terminal_take_signals(&tui->terminal)) {
        board_resize(board, COLS, LINES);
        tui->drawn = false;
        /* One that came while we were suspended may be for the caller. */
        return tui->terminal.fatal_signal ? TUI_QUIT : TUI_NOTHING;
    }
    if (sources[SCREEN].revents & POLLOUT)
        draw(tui);
    if (sources[NEWS].revents && !take_news(tui))
        return TUI_FAILED;
    return sources[KEYS].revents || tui->keys_waiting ? take_keys(tui) : TUI_NOTHING;
}

struct tui_save_request tui_save_request(struct tui *tui)
{
    struct board *board = &tui->board;
    /* Choosing the mode renumbers the profile's rows. */
    board->outlined = board->filled = false;
    return (struct tui_save_request){board->path, board->display, &board->picture->thread_table,
                                     board_profile(board)};
}

void tui_show_message(struct tui *tui, bool is_problem, const char *text)
{
    board_tell(&tui->board, is_problem, text);
    tui->drawn = false;
}

void tui_announce_end(struct tui *tui, const char *text)
{
    struct board *board = &tui->board;
    board->ending = board->ending ? arena_printf(&board->arena, "%s. %s", board->ending, text)
                                  : arena_strdup(&board->arena, text);
    tui->drawn = false;
}

void tui_show_output(struct tui *tui)
{
    struct board *board = &tui->board;
    if (!board->prompt)
        board->page = PAGE_OUTPUT;
    tui->drawn = false;
}

/* The event loop of the live view. It passes keys and snapshots to the UI state, and has that state
 * drawn. See lwpstack/tui.h. */
#include <curses.h>
#include <poll.h>
#include <stdlib.h>

#include "paint.h"
#include "terminal.h"

/* A launched command's output file is checked for growth at least this often. */
#define POLL_TIMEOUT_MS 200

struct tui {
    struct terminal terminal;
    struct sampling_thread *sampling;
    struct ui_state ui;
    struct canvas canvas;
    bool drawn;        /* the screen shows the current state of `ui` */
    bool keys_waiting; /* more keys may be buffered in ncurses, where poll does not see them */
};

struct error *tui_open(const struct tui_options *options, struct sampler *sampler,
                       struct live_profile *live_profile, struct tui **result)
{
    struct tui *tui = must_calloc(sizeof(*tui));
    struct error *error = terminal_open(&tui->terminal);
    if (!error) {
        error =
            sampling_thread_start(sampler, live_profile, options->refresh_interval, &tui->sampling);
        if (error)
            terminal_close(&tui->terminal);
    }
    if (error) {
        free(tui);
        return error;
    }
    tui->canvas.color = options->display.color && line_writer_init_colors();
    ui_state_init(&tui->ui, options);
    ui_state_resize(&tui->ui, COLS, LINES);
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
    ui_state_clear(&tui->ui);
    outcome.sampling_stuck = !sampling_thread_stop(tui->sampling, &outcome.warnings, arena);
    arena_clear(&tui->canvas.arena);
    free(tui);
    return outcome;
}

static void draw(struct tui *tui)
{
    ui_state_prepare(&tui->ui);
    paint(&tui->canvas, &tui->ui);
    tui->ui.help_lines = tui->canvas.help_lines;
    terminal_refresh(&tui->terminal);
    tui->drawn = true;
}

/* Takes the sampling thread's new warnings and, unless the view is paused, its new snapshot.
 * Returns false if sampling has failed. */
static bool poll_sampling(struct tui *tui)
{
    struct ui_state *ui = &tui->ui;
    struct sampling_status status;
    while ((status = sampling_thread_poll(tui->sampling)).warning) {
        *LIST_PUSH(&ui->arena, &ui->warnings) = status.warning;
        ui_state_set_notice(ui, true, status.warning);
    }
    struct ui_snapshot *snapshot =
        ui->paused && ui->snapshot ? NULL : sampling_thread_take_snapshot(tui->sampling);
    if (snapshot)
        ui_state_set_snapshot(ui, snapshot);
    ui->finished = status.finished;
    tui->drawn = false;
    return !status.failed;
}

static void translate_click(const struct tui *tui, struct key_press *press)
{
    FOR_EACH (area, &tui->canvas.click_areas) {
        if (press->code == PRESS_CLICK && rect_contains(&area->rect, press->x, press->y))
            press->code = area->code;
    }
}

static enum tui_request handle_keys(struct tui *tui)
{
    struct ui_state *ui = &tui->ui;
    for (;;) {
        struct key_press press;
        tui->keys_waiting = terminal_read_key(&tui->terminal, &press);
        if (!tui->keys_waiting)
            return TUI_NOTHING;
        bool was_paused = ui->paused;
        tui->drawn = false;
        if (!ui->prompt)
            translate_click(tui, &press);
        switch (ui_state_handle_key(ui, press)) {
        case EFFECT_QUIT:
            return TUI_QUIT;
        case EFFECT_SAVE_DUMP:
            return TUI_SAVE_DUMP;
        case EFFECT_SAVE_PROFILE:
            return TUI_SAVE_PROFILE;
        case EFFECT_SET_INTERVAL:
            sampling_thread_set_interval(tui->sampling, ui->interval);
            break;
        case EFFECT_RESET:
            sampling_thread_reset(tui->sampling);
            break;
        case EFFECT_REDRAW:
            clearok(curscr, true);
            break;
        case EFFECT_NONE:
            break;
        }
        if (was_paused && !ui->paused)
            poll_sampling(tui);
    }
}

enum tui_request tui_step(struct tui *tui, int wake_fd)
{
    enum {
        KEYS,
        SCREEN,
        SIGNALS,
        SAMPLING,
        WAKE,
    };
    struct ui_state *ui = &tui->ui;
    if (output_page_update(&ui->output, false))
        tui->drawn = false;
    bool foreground = terminal_in_foreground();
    if (!foreground)
        tui->keys_waiting = false;
    bool can_read = foreground && !tui->terminal.needs_reinit;
    bool must_draw = foreground && !tui->drawn;
    /* The screen is drawn only once the terminal is writable, so that signals and samples are still
     * handled while the terminal is not reading. */
    struct pollfd sources[] = {
        [KEYS] = {.fd = fileno(tui->terminal.in), .events = can_read ? POLLIN : 0},
        [SCREEN] = {.fd = tui_output(tui), .events = must_draw ? POLLOUT : 0},
        [SIGNALS] = {.fd = tui->terminal.signal_fd, .events = POLLIN},
        [SAMPLING] = {.fd = sampling_thread_notify_fd(tui->sampling), .events = POLLIN},
        [WAKE] = {.fd = wake_fd, .events = POLLIN},
    };
    poll(sources, COUNT_OF(sources), tui->keys_waiting ? 0 : POLL_TIMEOUT_MS);
    if (sources[WAKE].revents)
        return TUI_NOTHING;
    if ((sources[KEYS].revents | sources[SCREEN].revents) & (POLLHUP | POLLERR | POLLNVAL))
        return TUI_QUIT;
    if (sources[SIGNALS].revents && terminal_handle_signals(&tui->terminal)) {
        ui_state_resize(ui, COLS, LINES);
        tui->drawn = false;
        /* Return before drawing, since a signal for the caller may have arrived while the process
         * was suspended. */
        return tui->terminal.fatal_signal ? TUI_QUIT : TUI_NOTHING;
    }
    if (sources[SCREEN].revents & POLLOUT)
        draw(tui);
    if (sources[SAMPLING].revents && !poll_sampling(tui))
        return TUI_FAILED;
    return sources[KEYS].revents || tui->keys_waiting ? handle_keys(tui) : TUI_NOTHING;
}

struct tui_save_request tui_save_request(struct tui *tui)
{
    struct ui_state *ui = &tui->ui;
    /* ui_state_profile renumbers the profile's rows, by which the call tree is indexed. */
    ui->call_tree_valid = ui->page_valid = false;
    return (struct tui_save_request){
        .path = ui->path,
        .display = ui->display,
        .thread_table = &ui->snapshot->thread_table,
        .profile = ui_state_profile(ui),
    };
}

void tui_show_message(struct tui *tui, bool is_problem, const char *text)
{
    ui_state_set_notice(&tui->ui, is_problem, text);
    tui->drawn = false;
}

void tui_announce_end(struct tui *tui, const char *text)
{
    struct ui_state *ui = &tui->ui;
    ui->ending = ui->ending ? arena_printf(&ui->arena, "%s. %s", ui->ending, text)
                            : arena_strdup(&ui->arena, text);
    tui->drawn = false;
}

void tui_show_output(struct tui *tui)
{
    struct ui_state *ui = &tui->ui;
    if (!ui->prompt)
        ui->page = PAGE_OUTPUT;
    tui->drawn = false;
}

/* Divides the screen, keeps the current page up to date, and dispatches keys. See ui_state.h. */
#include "ui_state.h"

#include <string.h>

/* The least screen height at which each part is shown. */
#define HEIGHT_FOR_KEY_BAR 2
#define HEIGHT_FOR_STATUS_LINE 4
#define HEIGHT_FOR_TABS 6
#define HEIGHT_FOR_HEADER 14
#define HEIGHT_FOR_LONG_BANNER 24
#define HEADER_LINES 3
#define BANNER_LINES 3

void ui_state_init(struct ui_state *ui, const struct tui_options *options)
{
    *ui = (struct ui_state){
        .display = options->display,
        .page = options->starts_on_functions ? PAGE_FUNCTIONS : PAGE_THREADS,
        .mode = options->mode,
        .interval = options->interval,
        .output = {.fd = options->output_fd, .path = options->output_path},
    };
}

void ui_state_clear(struct ui_state *ui)
{
    thread_page_clear(&ui->threads);
    function_page_clear(&ui->functions);
    flame_page_clear(&ui->flame);
    arena_clear(&ui->output.arena);
    call_tree_clear(&ui->call_tree);
    ui_snapshot_free(ui->snapshot);
    arena_clear(&ui->arena);
}

void ui_state_set_snapshot(struct ui_state *ui, struct ui_snapshot *snapshot)
{
    ui->stale = ui->snapshot && !snapshot->thread_table.threads.count;
    if (ui->stale)
        ui_snapshot_swap_threads(snapshot, ui->snapshot);
    ui_snapshot_free(ui->snapshot);
    ui->snapshot = snapshot;
    ui->status = job_status_of(&snapshot->thread_table);
    ui->call_tree_valid = false;
    ui_state_resize(ui, ui->key_bar.width, ui->key_bar.y + ui->key_bar.height);
}

/* Returns the number of lines in the first finding with its advice, or else in the root blocker. */
static size_t verdict_lines(const struct thread_table *table)
{
    const struct finding *finding = table->findings.count ? table->findings.items : NULL;
    size_t count = finding && finding->advice;
    for (const char *line = finding ? finding->text : table->blocker; line;
         line = strchr(line + 1, '\n'))
        count++;
    return count;
}

static int header_height(int screen_height)
{
    if (screen_height >= HEIGHT_FOR_HEADER)
        return HEADER_LINES;
    return screen_height >= HEIGHT_FOR_STATUS_LINE ? 1 : 0;
}

static int banner_height(const struct ui_state *ui, int screen_height)
{
    if (!ui->snapshot || screen_height < HEIGHT_FOR_TABS)
        return 0;
    size_t room = screen_height >= HEIGHT_FOR_LONG_BANNER ? BANNER_LINES : 1;
    return (int)min_u64(verdict_lines(&ui->snapshot->thread_table), room);
}

void ui_state_resize(struct ui_state *ui, int width, int height)
{
    int header = header_height(height);
    int banner = banner_height(ui, height);
    int tabs = height >= HEIGHT_FOR_TABS ? 1 : 0;
    int key_bar = height >= HEIGHT_FOR_KEY_BAR ? 1 : 0;
    int body_y = header + banner + tabs;
    ui->header = (struct rect){.y = 0, .width = width, .height = header};
    ui->banner = (struct rect){.y = header, .width = width, .height = banner};
    ui->tabs = (struct rect){.y = header + banner, .width = width, .height = tabs};
    ui->body = (struct rect){.y = body_y, .width = width, .height = height - body_y - key_bar};
    int remark = height >= HEIGHT_FOR_HEADER ? 1 : 0;
    ui->remark = (struct rect){.y = height - key_bar - remark, .width = width, .height = remark};
    ui->key_bar = (struct rect){.y = height - key_bar, .width = width, .height = key_bar};
    ui->page_valid = false;
}

void ui_state_set_notice(struct ui_state *ui, bool is_problem, const char *text)
{
    snprintf(ui->notice, sizeof(ui->notice), "%s", text);
    ui->notice_is_problem = is_problem;
}

enum ui_page ui_state_page_count(const struct ui_state *ui)
{
    return ui->output.fd < 0 ? PAGE_OUTPUT : PAGE_COUNT;
}

struct profile *ui_state_profile(struct ui_state *ui)
{
    struct profile *profile = &ui->snapshot->profile;
    profile->options.mode = ui->mode;
    profile->options.for_people = true;
    profile->options.shows_idle = ui->display.shows_idle;
    profile_choose(profile);
    return profile;
}

static const struct call_tree *get_call_tree(struct ui_state *ui)
{
    if (!ui->call_tree_valid) {
        call_tree_clear(&ui->call_tree);
        ui->call_tree = call_tree_build(ui_state_profile(ui),
                                        &(struct call_tree_options){.view = ui->display.view});
        ui->call_tree_valid = true;
    }
    return &ui->call_tree;
}

/* A page that is not shown may point into a snapshot that has been freed. Switching pages therefore
 * clears `page_valid`, and the page is filled here before any use. */
void ui_state_prepare(struct ui_state *ui)
{
    bool fill = ui->snapshot && !ui->page_valid;
    const char *filter = ui->filters[ui->page];
    struct rect above_remark = ui->body;
    above_remark.height -= ui->remark.height;
    ui->page_valid = true;
    switch (ui->page) {
    case PAGE_THREADS:
        if (fill)
            thread_page_fill(&ui->threads, &ui->snapshot->thread_table, &ui->display, filter);
        thread_page_resize(&ui->threads, ui->body);
        break;
    case PAGE_FUNCTIONS:
        function_page_resize(&ui->functions, above_remark);
        if (fill)
            function_page_fill(&ui->functions, &ui->snapshot->profile, get_call_tree(ui),
                               &ui->display.view, filter);
        break;
    case PAGE_FLAME:
        flame_page_resize(&ui->flame, above_remark);
        if (fill)
            flame_page_fill(&ui->flame, get_call_tree(ui), &ui->display.view, filter);
        break;
    default:
        output_page_resize(&ui->output, ui->body);
    }
    output_page_update(&ui->output, ui->page == PAGE_OUTPUT && !ui->paused);
}

static enum ui_effect change_rate(struct ui_state *ui, bool faster)
{
    static const int rates[] = {1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000};
    if (ui->finished) {
        ui_state_set_notice(ui, true, "Nothing is being sampled");
        return EFFECT_NONE;
    }
    SCOPED_ARENA(scratch);
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        int rate = rates[faster ? i : COUNT_OF(rates) - 1 - i];
        if (faster ? SECOND / rate >= ui->interval : SECOND / rate <= ui->interval)
            continue;
        ui->interval = SECOND / rate;
        ui_state_set_notice(ui, false, arena_printf(&scratch, "Sampling at %d Hz", rate));
        return EFFECT_SET_INTERVAL;
    }
    ui_state_set_notice(ui, true,
                        faster ? "The keys go no faster; --rate does"
                               : "The keys go no slower; --interval does");
    return EFFECT_NONE;
}

static enum ui_effect reset_profile(struct ui_state *ui)
{
    if (ui->finished) {
        ui_state_set_notice(ui, true, "Nothing is being sampled, so the profile is kept");
        return EFFECT_NONE;
    }
    ui->paused = false;
    ui_state_set_notice(ui, false, "The profile starts again");
    return EFFECT_RESET;
}

static void go_back(struct ui_state *ui)
{
    if (ui->page == PAGE_THREADS && ui->threads.expanded) {
        ui->threads.expanded = false;
        return;
    }
    if (ui->page == PAGE_FUNCTIONS && function_page_back(&ui->functions))
        return;
    if (ui->page == PAGE_FLAME && flame_page_back(&ui->flame))
        return;
    *ui->filters[ui->page] = '\0';
}

/* Handles the keys that switch pages, go back or change what the pages show. Returns false for any
 * other key, which is then for the current page. */
static bool handle_view_key(struct ui_state *ui, int code)
{
    int pages = (int)ui_state_page_count(ui);
    struct view *view = &ui->display.view;
    if (code == PRESS_TAB || code == PRESS_BACK_TAB)
        ui->page = ((int)ui->page + (code == PRESS_TAB ? 1 : pages - 1)) % pages;
    else if (code >= '1' && code < '1' + pages)
        ui->page = code - '1';
    else if (code == PRESS_ESCAPE || code == PRESS_BACKSPACE)
        go_back(ui);
    else if (code == 'g')
        ui->display.group = !ui->display.group;
    else if (code == 'f')
        view->frames = (view->frames + 1) % (FRAMES_ALL + 1);
    else if (code == 'n')
        view->full_names = !view->full_names;
    else if (code == 'm')
        ui->mode = (ui->mode + 1) % (MODE_GIL + 1);
    else if (code == 'i')
        ui->display.shows_idle = !ui->display.shows_idle;
    else
        return false;
    if (code == 'f' || code == 'n' || code == 'm' || code == 'i')
        ui->call_tree_valid = false;
    ui->page_valid = false;
    return true;
}

static void handle_page_key(struct ui_state *ui, const struct key_press *press)
{
    bool changed = false;
    if (ui->page == PAGE_THREADS)
        changed = thread_page_handle_key(&ui->threads, press, &ui->display.view);
    else if (ui->page == PAGE_FUNCTIONS)
        changed = function_page_handle_key(&ui->functions, press);
    else if (ui->page == PAGE_FLAME)
        changed = flame_page_handle_key(&ui->flame, press);
    else
        output_page_handle_key(&ui->output, press);
    if (changed)
        ui->page_valid = false;
}

static int translate_vi_key(int code)
{
    switch (code) {
    case 'k':
        return PRESS_UP;
    case 'j':
        return PRESS_DOWN;
    case 'h':
        return PRESS_LEFT;
    case 'l':
        return PRESS_RIGHT;
    default:
        return code;
    }
}

enum ui_effect ui_state_handle_key(struct ui_state *ui, struct key_press press)
{
    *ui->notice = '\0';
    if (press.code == PRESS_CONTROL('L'))
        return EFFECT_REDRAW;
    /* While a filter is being typed, the keys that move up and down still go to the page. */
    if (ui->prompt && !(ui->prompt == PROMPT_FILTER && key_distance(press.code, 1)))
        return prompt_handle_key(ui, press.code);
    press.code = translate_vi_key(press.code);
    if (ui->help_shown) {
        long distance = key_distance(press.code, ui->body.height);
        ui->help_top = scroll_by(ui->help_top, distance, ui->help_lines, ui->body.height);
        ui->help_shown = distance != 0;
        return EFFECT_NONE;
    }
    switch (press.code) {
    case 'q':
        return EFFECT_QUIT;
    case '+':
    case '=':
    case '-':
        return change_rate(ui, press.code != '-');
    case 'r':
        return reset_profile(ui);
    case '?':
        ui->help_shown = true;
        ui->help_top = 0;
        break;
    case ' ':
        ui->paused = !ui->paused;
        break;
    case '/':
        prompt_open(ui, PROMPT_FILTER);
        break;
    case 'd':
        prompt_open(ui, PROMPT_DUMP);
        break;
    case 'w':
        prompt_open(ui, PROMPT_PROFILE);
        break;
    default:
        if (handle_view_key(ui, press.code))
            break;
        ui_state_prepare(ui);
        handle_page_key(ui, &press);
    }
    return EFFECT_NONE;
}

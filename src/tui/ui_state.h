/* All that the view knows and the user has chosen, and what each key does to it. It knows the
 * screen's size, but draws nothing and reads no terminal. */
#ifndef LWPSTACK_TUI_UI_STATE_H
#define LWPSTACK_TUI_UI_STATE_H

#include "flame_page.h"
#include "function_page.h"
#include "job_status.h"
#include "lwpstack/tui.h"
#include "output_page.h"
#include "sampling_thread.h"
#include "thread_page.h"

enum ui_page {
    PAGE_THREADS,
    PAGE_FUNCTIONS,
    PAGE_FLAME,
    PAGE_OUTPUT,
    PAGE_COUNT,
};

enum ui_prompt {
    PROMPT_NONE,
    PROMPT_FILTER,
    PROMPT_DUMP,
    PROMPT_PROFILE,
};

/* What a key needs from outside the board. */
enum ui_effect {
    EFFECT_NONE,
    EFFECT_QUIT,
    EFFECT_SAVE_DUMP, /* to `path` */
    EFFECT_SAVE_PROFILE,
    EFFECT_SET_INTERVAL,
    EFFECT_RESET,
    EFFECT_REDRAW,
};

#define PROMPT_MAX_BYTES 1024

struct ui_state {
    struct format_options display;
    enum profile_mode mode;
    int64_t interval;
    enum ui_page page;
    bool paused, help_shown;
    size_t help_top, help_lines; /* the second is from the last drawing */
    enum ui_prompt prompt;
    char filters[PAGE_COUNT][PROMPT_MAX_BYTES], path[PROMPT_MAX_BYTES];
    bool path_is_suggested; /* typing replaces it */

    struct ui_snapshot *snapshot; /* NULL before the first */
    struct job_status status;
    bool stale;    /* a later picture had no threads, so this one's are the last that were seen */
    bool finished; /* no other picture will come */
    struct arena arena;
    text_list warnings;
    const char *ending;
    char notice[2 * PROMPT_MAX_BYTES];
    bool notice_is_problem;

    struct rect header, banner, tabs, body, key_bar;
    struct call_tree call_tree;
    bool call_tree_valid, page_valid; /* the outline, and the page that is shown, are up to date */
    struct thread_page threads;
    struct function_page functions;
    struct flame_page flame;
    struct output_page output;
};

void ui_state_init(struct ui_state *ui, const struct tui_options *options);
void ui_state_clear(struct ui_state *ui);
/* Takes `snapshot` over. */
void ui_state_set_snapshot(struct ui_state *ui, struct ui_snapshot *snapshot);
void ui_state_resize(struct ui_state *ui, int width, int height);
void ui_state_set_notice(struct ui_state *ui, bool is_problem, const char *text);
enum ui_effect ui_state_handle_key(struct ui_state *ui, struct key_press press);
/* Brings the page that is shown up to date. It must come before drawing. */
void ui_state_prepare(struct ui_state *ui);
/* The picture's, in the chosen mode. */
const struct profile *ui_state_profile(struct ui_state *ui);
enum ui_page ui_state_page_count(const struct ui_state *ui);

/* prompt.c: the line that is being typed. */

void prompt_open(struct ui_state *ui, enum ui_prompt prompt);
enum ui_effect prompt_handle_key(struct ui_state *ui, int code);

#endif

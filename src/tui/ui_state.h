/* The whole state of the live view: the latest snapshot, the user's settings and the pages, with
 * what each key does to them. This module knows the screen's size, but it draws nothing and reads
 * no terminal, so unit tests can drive it. paint.h draws the state, and tui.c passes it events.
 *
 * From ui_state_init to ui_state_clear, the state owns its snapshot, the call tree built from that
 * snapshot, and the pages, which borrow from both. */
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

/* What the caller of ui_state_handle_key must do to complete a key's action. */
enum ui_effect {
    EFFECT_NONE,
    EFFECT_QUIT,
    EFFECT_SAVE_DUMP, /* this and the next save to the file `path` of struct ui_state */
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
    /* The first help line on the screen, and the length of the help text when it was last drawn. */
    size_t help_top, help_lines;
    enum ui_prompt prompt; /* the prompt that is open, if any */
    char filters[PAGE_COUNT][PROMPT_MAX_BYTES], path[PROMPT_MAX_BYTES];
    bool path_is_suggested; /* `path` is still the default name, which typing replaces */

    struct ui_snapshot *snapshot; /* NULL until the first snapshot arrives */
    struct job_status status;
    bool stale;    /* the newest snapshot had no threads, so the last ones seen are shown */
    bool finished; /* sampling has ended */
    struct arena arena;
    text_list warnings;                /* the texts are borrowed from the sampling thread */
    const char *ending;                /* the message about how processes ended, or NULL */
    char notice[2 * PROMPT_MAX_BYTES]; /* a message that is shown until the next key */
    bool notice_is_problem;

    /* The parts of the screen, from top to bottom. The banner shows the first finding. */
    struct rect header, banner, tabs, body, key_bar;
    struct rect remark; /* the last line of the body, on the pages of the profile */
    struct call_tree call_tree;
    bool call_tree_valid, page_valid; /* whether the tree and the current page are up to date */
    struct thread_page threads;
    struct function_page functions;
    struct flame_page flame;
    struct output_page output;
};

void ui_state_init(struct ui_state *ui, const struct tui_options *options);
void ui_state_clear(struct ui_state *ui);
/* Takes ownership of `snapshot`, and frees the previous one. If the new snapshot has no threads, it
 * inherits those of the previous one. */
void ui_state_set_snapshot(struct ui_state *ui, struct ui_snapshot *snapshot);
void ui_state_resize(struct ui_state *ui, int width, int height);
void ui_state_set_notice(struct ui_state *ui, bool is_problem, const char *text);
enum ui_effect ui_state_handle_key(struct ui_state *ui, struct key_press press);
/* Brings the current page up to date. It must be called before drawing. */
void ui_state_prepare(struct ui_state *ui);
/* Returns the snapshot's profile, switched to the chosen mode. There must be a snapshot. */
struct profile *ui_state_profile(struct ui_state *ui);
/* The Output page is counted only if a command was launched. */
enum ui_page ui_state_page_count(const struct ui_state *ui);

/* prompt.c: the line in which the user types a filter or a file name. */

/* Opens the prompt, or sets a notice that says why it cannot be used now. */
void prompt_open(struct ui_state *ui, enum ui_prompt prompt);
enum ui_effect prompt_handle_key(struct ui_state *ui, int code);

#endif

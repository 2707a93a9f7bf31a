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

enum page {
    PAGE_THREADS,
    PAGE_FUNCTIONS,
    PAGE_FLAME,
    PAGE_OUTPUT,
    PAGES,
};

enum prompt {
    PROMPT_NONE,
    PROMPT_FILTER,
    PROMPT_DUMP,
    PROMPT_PROFILE,
};

/* What a key needs from outside the board. */
enum effect {
    EFFECT_NONE,
    EFFECT_QUIT,
    EFFECT_SAVE_DUMP, /* to `path` */
    EFFECT_SAVE_PROFILE,
    EFFECT_SET_INTERVAL,
    EFFECT_RESET,
    EFFECT_REDRAW,
};

#define TYPED_BYTES 1024

struct board {
    struct format_options display;
    enum profile_mode mode;
    int64_t interval;
    enum page page;
    bool paused, helping;
    size_t help_top, help_lines; /* the second is from the last drawing */
    enum prompt prompt;
    char filters[PAGES][TYPED_BYTES], path[TYPED_BYTES];
    bool path_is_offer; /* typing replaces it */

    struct picture *picture; /* NULL before the first */
    struct pulse pulse;
    bool stale; /* a later picture had no threads, so this one's are the last that were seen */
    bool over;  /* no other picture will come */
    struct arena arena;
    text_list warnings;
    const char *ending;
    char notice[2 * TYPED_BYTES];
    bool notice_is_problem;

    struct rect header, banner, tabs, body, bar;
    struct call_tree call_tree;
    bool outlined, filled; /* the outline, and the page that is shown, are up to date */
    struct thread_page threads;
    struct function_page functions;
    struct flame flame;
    struct transcript transcript;
};

void board_init(struct board *board, const struct tui_options *options);
void board_clear(struct board *board);
/* Takes `picture` over. */
void board_show(struct board *board, struct picture *picture);
void board_resize(struct board *board, int width, int height);
void board_tell(struct board *board, bool is_problem, const char *text);
enum effect board_press(struct board *board, struct press press);
/* Brings the page that is shown up to date. It must come before drawing. */
void board_prepare(struct board *board);
/* The picture's, in the chosen mode. */
const struct profile *board_profile(struct board *board);
enum page board_page_count(const struct board *board);

/* prompt.c: the line that is being typed. */

void prompt_open(struct board *board, enum prompt prompt);
enum effect prompt_press(struct board *board, int code);

#endif

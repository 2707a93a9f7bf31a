/* The key bar and the help screen, from one table. */
#include "paint.h"

#define THREADS (1U << PAGE_THREADS)
#define FUNCTIONS (1U << PAGE_FUNCTIONS)
#define FLAME (1U << PAGE_FLAME)
#define SAMPLES (THREADS | FUNCTIONS | FLAME)
#define EVERY (SAMPLES | 1U << PAGE_OUTPUT)
#define KEYS_WIDTH 13

static const struct binding {
    const char *keys, *help;
    /* For the bar, which drops the highest ranks first. */
    const char *label;
    int code, rank;
    unsigned pages;
} bindings[] = {
    {"Tab", "next view; also Shift-Tab, and 1 to 4", "View", PRESS_TAB, 1, EVERY},
    {.keys = "arrows hjkl", .help = "move; also PgUp, PgDn, Home, End, a click and the wheel"},
    {"Enter", "Threads: the whole stack. Functions: callers, callees. Flame: zoom", "Stack",
     PRESS_ENTER, 5, THREADS},
    {"Enter", NULL, "Calls", PRESS_ENTER, 2, FUNCTIONS},
    {"Enter", NULL, "Zoom", PRESS_ENTER, 2, FLAME},
    {"Esc", "go back, or clear the filter", "Back", PRESS_ESCAPE, 4, FLAME},
    {.keys = "J K", .help = "scroll the stack of the selected thread"},
    {"/", "filter by any name, file or ID; in the flame graph, mark", "Filter", '/', 2, SAMPLES},
    {"Space", "pause the picture; sampling goes on", "Pause", ' ', 3, EVERY},
    {"s", "sort by the next column; S turns the order round", "Sort", 's', 3, THREADS | FUNCTIONS},
    {"g", "group threads with the same stack, or not", "Group", 'g', 4, THREADS},
    {"f", "frames: mixed, python, native or all; n for full names", "Frames", 'f', 6, SAMPLES},
    {"m", "time: wall (all threads), cpu (running ones) or gil (its holder)", "Mode", 'm', 2,
     FUNCTIONS | FLAME},
    {"+ -", "sample faster or slower", "Rate", '+', 9, EVERY},
    {"r", "reset the profile", "Reset", 'r', 8, FUNCTIONS | FLAME},
    {"d", "save the threads as a dump: .txt or .json", "Dump", 'd', 4, THREADS},
    {"w", "save the profile so far: .svg, .folded, .pb.gz or .txt", "Save", 'w', 7, SAMPLES},
    {"?", NULL, "Help", '?', 0, EVERY},
    {"q", "quit; the job runs on", "Quit", 'q', 0, EVERY},
};

static const char legend[] =
    "FOR is how long a thread has been seen on its innermost Python line, or without one at WHERE; "
    "+ means since before lwpstack looked. The times in a stack say the same of each frame. CPU% "
    "and GIL% are of the last 2 s.";

static bool is_in_bar(const struct binding *binding, const struct board *board, int rank)
{
    return binding->pages >> board->page & 1 && binding->rank <= rank;
}

static int bar_width(const struct board *board, int rank)
{
    int width = -1;
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        if (is_in_bar(&bindings[i], board, rank))
            width += pen_measure(bindings[i].keys) + pen_measure(bindings[i].label) + 2;
    }
    return width;
}

static void paint_prompt(struct pen *pen, const struct board *board)
{
    static const char *const questions[] = {[PROMPT_FILTER] = "Filter:",
                                            [PROMPT_DUMP] = "Save the dump as:",
                                            [PROMPT_PROFILE] = "Save the profile as:"};
    bool filtering = board->prompt == PROMPT_FILTER;
    const char *text = filtering ? board->filters[board->page] : board->path;
    const char *hint = filtering ? " Enter keeps, Esc clears" : " Enter saves, Esc cancels";
    PEN_PUTF(pen, INK_BOLD, "%s ", questions[board->prompt]);
    if (pen_measure(text) + pen_measure(hint) < pen_room(pen))
        pen_put_right(pen, INK_DIM, hint);
    pen->end--;
    pen_put_tail(pen, INK_PLAIN, text);
    pen->end++;
    pen_put(pen, INK_SELECTED, " ");
}

void paint_key_bar(struct canvas *canvas, const struct board *board)
{
    struct pen pen = pen_at(canvas, &board->bar, 0);
    if (board->prompt) {
        paint_prompt(&pen, board);
        return;
    }
    if (board->helping) {
        pen_put(&pen, INK_SELECTED, " The arrows scroll, and any other key goes back.");
        pen_fill(&pen, INK_SELECTED, " ");
        return;
    }
    int rank = (int)COUNT_OF(bindings);
    while (rank && bar_width(board, rank) > pen_room(&pen))
        rank--;
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        const struct binding *binding = &bindings[i];
        int from = pen.x;
        if (!is_in_bar(binding, board, rank))
            continue;
        pen_put(&pen, INK_BOLD, binding->keys);
        PEN_PUTF(&pen, INK_SELECTED, " %s", binding->label);
        pen_mark(&pen, from, binding->code);
        pen_split(&pen, 1);
    }
}

struct help_line {
    const char *keys, *text;
    enum ink ink;
};

typedef LIST(struct help_line) help_lines;

static void add_paragraph(struct canvas *canvas, help_lines *lines, struct help_line first,
                          int width)
{
    text_list texts = pen_wrap(canvas, first.text, width - 1 - (first.keys ? KEYS_WIDTH : 0));
    FOR_EACH (text, &texts) {
        first.text = *text;
        *LIST_PUSH(&canvas->arena, lines) = first;
        first.keys = first.keys ? "" : NULL;
    }
}

void paint_help(struct canvas *canvas, const struct board *board)
{
    help_lines lines = {0};
    int width = board->body.width;
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        if (bindings[i].help)
            add_paragraph(canvas, &lines,
                          (struct help_line){bindings[i].keys, bindings[i].help, INK_PLAIN}, width);
    }
    add_paragraph(canvas, &lines, (struct help_line){NULL, legend, INK_DIM}, width);
    FOR_EACH (warning, &board->warnings)
        add_paragraph(canvas, &lines, (struct help_line){NULL, *warning, INK_ALERT}, width);
    canvas->help_lines = lines.count;
    size_t top = scroll_within(board->help_top, 0, lines.count, board->body.height);
    for (size_t i = top; i < lines.count; i++) {
        struct pen pen = pen_at(canvas, &board->body, (int)(i - top));
        pen_split(&pen, 1);
        if (lines.items[i].keys)
            paint_cell(&pen, KEYS_WIDTH - 1, false, INK_BOLD, lines.items[i].keys);
        pen_put(&pen, lines.items[i].ink, lines.items[i].text);
    }
}

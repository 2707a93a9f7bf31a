/* Draws the key bar and the help screen, both from one table of key bindings. An open prompt is
 * drawn in place of the key bar. */
#include "paint.h"

#define ON_THREADS (1U << PAGE_THREADS)
#define ON_FUNCTIONS (1U << PAGE_FUNCTIONS)
#define ON_FLAME (1U << PAGE_FLAME)
#define ON_STACK_PAGES (ON_THREADS | ON_FUNCTIONS | ON_FLAME)
#define ON_ALL_PAGES (ON_STACK_PAGES | 1U << PAGE_OUTPUT)
#define KEYS_WIDTH 13

static const struct key_binding {
    const char *keys, *help; /* a binding with no `help` is left out of the help screen */
    /* The remaining fields are for the key bar. A click on `label` acts as the key `code`. When the
     * bar is too narrow, the bindings with the highest `rank` are dropped first. */
    const char *label;
    int code, rank;
    unsigned pages;
} bindings[] = {
    {"Tab", "next view; also Shift-Tab, and 1 to 4", "View", PRESS_TAB, 1, ON_ALL_PAGES},
    {.keys = "arrows hjkl", .help = "move; also PgUp, PgDn, Home, End, a click and the wheel"},
    {"Enter", "Threads: the whole stack. Functions: calls, lines. Flame: zoom", "Stack",
     PRESS_ENTER, 5, ON_THREADS},
    {"Enter", NULL, "Calls", PRESS_ENTER, 2, ON_FUNCTIONS},
    {"Enter", NULL, "Zoom", PRESS_ENTER, 2, ON_FLAME},
    {"Esc", "go back, or clear the filter", "Back", PRESS_ESCAPE, 4, ON_FLAME},
    {.keys = "J K", .help = "scroll the stack of the selected thread"},
    {"/", "filter by any name, file or ID; in the flame graph, mark", "Filter", '/', 2,
     ON_STACK_PAGES},
    {"Space", "pause the picture; sampling goes on", "Pause", ' ', 3, ON_ALL_PAGES},
    {"s", "sort by the next column; S turns the order round", "Sort", 's', 3,
     ON_THREADS | ON_FUNCTIONS},
    {"g", "group threads with the same stack, or not", "Group", 'g', 4, ON_THREADS},
    {"f", "frames: mixed, python, native or all; n for full names", "Frames", 'f', 6,
     ON_STACK_PAGES},
    {"m", "time: wall, cpu (on a processor) or gil; i for idle threads too", "Mode", 'm', 2,
     ON_FUNCTIONS | ON_FLAME},
    {"+ -", "sample faster or slower", "Rate", '+', 9, ON_ALL_PAGES},
    {"r", "reset the profile", "Reset", 'r', 8, ON_FUNCTIONS | ON_FLAME},
    {"d", "save the threads as a dump: .txt, .json or .html", "Dump", 'd', 4, ON_THREADS},
    {"w", "save the profile so far: .svg, .html, .folded, .pb.gz or .txt", "Save", 'w', 7,
     ON_STACK_PAGES},
    {"?", NULL, "Help", '?', 0, ON_ALL_PAGES},
    {"q", "quit; the job runs on", "Quit", 'q', 0, ON_ALL_PAGES},
};

static const char legend[] =
    "FOR is how long a thread has been seen on its innermost Python line, or without one at WHERE; "
    "+ means since before lwpstack looked. The times in a stack say the same of each frame. CPU% "
    "and GIL% are of the last 2 s.";

static bool is_in_bar(const struct key_binding *binding, const struct ui_state *ui, int rank)
{
    return (binding->pages & (1U << ui->page)) && binding->rank <= rank;
}

static int bar_width(const struct ui_state *ui, int rank)
{
    int width = -1;
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        if (is_in_bar(&bindings[i], ui, rank))
            width +=
                line_writer_measure(bindings[i].keys) + line_writer_measure(bindings[i].label) + 2;
    }
    return width;
}

static void paint_prompt(struct line_writer *writer, const struct ui_state *ui)
{
    static const char *const questions[] = {[PROMPT_FILTER] = "Filter:",
                                            [PROMPT_DUMP] = "Save the dump as:",
                                            [PROMPT_PROFILE] = "Save the profile as:"};
    bool filtering = ui->prompt == PROMPT_FILTER;
    const char *text = filtering ? ui->filters[ui->page] : ui->path;
    const char *hint = filtering ? " Enter keeps, Esc clears" : " Enter saves, Esc cancels";
    LINE_PUTF(writer, STYLE_BOLD, "%s ", questions[ui->prompt]);
    if (line_writer_measure(text) + line_writer_measure(hint) < line_writer_room(writer))
        line_writer_put_right(writer, STYLE_DIM, hint);
    writer->end--;
    line_writer_put_tail(writer, STYLE_PLAIN, text);
    writer->end++;
    line_writer_put(writer, STYLE_SELECTED, " ");
}

void paint_key_bar(struct canvas *canvas, const struct ui_state *ui)
{
    struct line_writer writer = line_writer_at(canvas, &ui->key_bar, 0);
    if (ui->prompt) {
        paint_prompt(&writer, ui);
        return;
    }
    if (ui->help_shown) {
        line_writer_put(&writer, STYLE_SELECTED,
                        " The arrows scroll, and any other key goes back.");
        line_writer_fill(&writer, STYLE_SELECTED, " ");
        return;
    }
    int rank = (int)COUNT_OF(bindings);
    while (rank && bar_width(ui, rank) > line_writer_room(&writer))
        rank--;
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        const struct key_binding *binding = &bindings[i];
        int from = writer.x;
        if (!is_in_bar(binding, ui, rank))
            continue;
        line_writer_put(&writer, STYLE_BOLD, binding->keys);
        LINE_PUTF(&writer, STYLE_SELECTED, " %s", binding->label);
        line_writer_add_click_area(&writer, from, binding->code);
        line_writer_split(&writer, 1);
    }
}

struct help_line {
    const char *keys, *text;
    enum style style;
};

typedef LIST(struct help_line) help_line_list;

static void add_paragraph(struct canvas *canvas, help_line_list *lines, struct help_line first,
                          int width)
{
    text_list texts =
        line_writer_wrap(canvas, first.text, width - 1 - (first.keys ? KEYS_WIDTH : 0));
    FOR_EACH (text, &texts) {
        first.text = *text;
        *LIST_PUSH(&canvas->arena, lines) = first;
        if (first.keys)
            first.keys = "";
    }
}

void paint_help(struct canvas *canvas, const struct ui_state *ui)
{
    help_line_list lines = {0};
    int width = ui->body.width;
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        if (bindings[i].help)
            add_paragraph(canvas, &lines,
                          (struct help_line){bindings[i].keys, bindings[i].help, STYLE_PLAIN},
                          width);
    }
    add_paragraph(canvas, &lines, (struct help_line){NULL, legend, STYLE_DIM}, width);
    FOR_EACH (warning, &ui->warnings)
        add_paragraph(canvas, &lines, (struct help_line){NULL, *warning, STYLE_ALERT}, width);
    canvas->help_lines = lines.count;
    size_t top = scroll_by(ui->help_top, 0, lines.count, ui->body.height);
    for (size_t i = top; i < lines.count; i++) {
        struct line_writer writer = line_writer_at(canvas, &ui->body, (int)(i - top));
        line_writer_split(&writer, 1);
        if (lines.items[i].keys)
            paint_cell(&writer, KEYS_WIDTH - 1, false, STYLE_BOLD, lines.items[i].keys);
        line_writer_put(&writer, lines.items[i].style, lines.items[i].text);
    }
}

/* The frame around the pages, and what they share. */
#include "paint.h"

#include <curses.h>

struct pen paint_heading(struct canvas *canvas, const struct board *board, const struct rect *area)
{
    return pen_at(canvas, area, area->y > board->body.y ? -1 : area->height);
}

struct pen paint_row(struct canvas *canvas, const struct rect *area, int line, bool selected)
{
    struct pen pen = pen_at(canvas, area, line);
    pen.cover = selected ? INK_SELECTED : INK_PLAIN;
    struct pen background = pen;
    if (selected)
        pen_fill(&background, INK_PLAIN, " ");
    pen_put(&pen, INK_PLAIN, selected ? ">" : " ");
    return pen;
}

void paint_cell(struct pen *pen, int width, bool right, enum ink ink, const char *text)
{
    struct pen cell = pen_split(pen, width);
    (right ? pen_put_right : pen_put)(&cell, ink, text);
    pen_split(pen, 1);
}

void paint_title(struct pen *pen, int width, bool right, const char *title, int order,
                 const struct sorting *sorting)
{
    int from = pen->x;
    bool sorted = order >= 0 && order == sorting->order;
    struct pen cell = pen_split(pen, width + 1);
    cell.cover = sorted ? INK_SELECTED : INK_HEADING;
    struct pen background = cell;
    pen_fill(&background, INK_PLAIN, " ");
    (right ? pen_put_right : pen_put)(&cell, INK_PLAIN,
                                      PEN_TEXT(pen, "%s%s", title,
                                               !sorted             ? " "
                                               : sorting->reversed ? "▴"
                                                                   : "▾"));
    if (order >= 0)
        pen_mark(pen, from, PRESS_SORT_BY + order);
}

void paint_frame(struct pen *pen, const struct frame *frame, const struct view *view,
                 int name_width)
{
    const char *name = label_function(frame, view, &pen->canvas->arena);
    const char *place = label_file_or_module(frame, view, &pen->canvas->arena);
    bool python = frame->kind == FRAME_PYTHON;
    pen_put(pen, python ? INK_PYTHON : INK_ALERT, label_mark(frame));
    /* A long name takes the room of the place, which says less. */
    struct pen part =
        pen_split(pen, (int)max_u64((uint64_t)name_width, (uint64_t)pen_measure(name)));
    pen_put_tail(&part, python ? INK_PYTHON : frame->plumbing ? INK_DIM : INK_PLAIN, name);
    pen_split(pen, 2);
    if (!python && frame->file && frame->module &&
        pen_measure(place) + pen_measure(text_basename(frame->module)) + 2 <= pen_room(pen))
        PEN_PUTF(pen, INK_DIM, "%s  ", text_basename(frame->module));
    if (place && pen_room(pen) > 6)
        (frame->file ? pen_put_tail : pen_put)(pen, python ? INK_PLAIN : INK_DIM, place);
    if (frame->inlined && pen_room(pen) >= pen_measure("  (inlined)"))
        pen_put(pen, INK_DIM, "  (inlined)");
}

const char *paint_age(struct canvas *canvas, int64_t age, bool at_least)
{
    static const struct {
        int64_t size;
        char letter;
    } units[] = {{DAY, 'd'}, {HOUR, 'h'}, {MINUTE, 'm'}, {SECOND, 's'}};
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && age < units[unit].size)
        unit++;
    int large = (int)(age / units[unit].size);
    const char *text = arena_printf(&canvas->arena, "%d%c", large, units[unit].letter);
    if (unit + 1 < COUNT_OF(units) && large < 10)
        text = arena_printf(&canvas->arena, "%s%02d%c", text,
                            (int)(age % units[unit].size / units[unit + 1].size),
                            units[unit + 1].letter);
    return at_least ? arena_printf(&canvas->arena, "%s+", text) : text;
}

void paint_emptiness(struct canvas *canvas, const struct board *board, const struct rect *area)
{
    struct pen pen = pen_at(canvas, area, 0);
    const char *filter = board->filters[board->page];
    if (*filter && board->page != PAGE_FLAME)
        PEN_PUTF(&pen, INK_PLAIN, " Nothing matches \"%s\". Esc clears the filter.", filter);
    else if (board->page != PAGE_THREADS && board->mode != MODE_WALL)
        PEN_PUTF(&pen, INK_PLAIN, " No thread has been seen %s. m changes the mode.",
                 board->mode == MODE_CPU ? "running" : "with the GIL");
    else
        pen_put(&pen, INK_PLAIN, board->over ? " Nothing was sampled." : " Waiting for samples…");
}

static void paint_settings(struct pen *pen, const struct board *board)
{
    static const char *const frames[] = {[FRAMES_MIXED] = "mixed",
                                         [FRAMES_PYTHON] = "python",
                                         [FRAMES_NATIVE] = "native",
                                         [FRAMES_ALL] = "all"};
    const char *filter = board->filters[board->page];
    if (board->paused)
        pen_put_right(pen, INK_BANNER, " PAUSED ");
    if (board->page == PAGE_OUTPUT)
        return;
    if (*filter)
        pen_put_right(pen, INK_ALERT, PEN_TEXT(pen, " /%s ", filter));
    const char *other = board->page != PAGE_THREADS
                            ? PEN_TEXT(pen, "%s time", label_mode(board->mode))
                        : board->display.group ? "grouped"
                                               : "ungrouped";
    const char *text = PEN_TEXT(pen, " %s frames, %s ", frames[board->display.view.frames], other);
    if (pen_measure(text) <= pen_room(pen))
        pen_put_right(pen, INK_DIM, text);
}

static void paint_tabs(struct canvas *canvas, const struct board *board)
{
    static const char *const names[PAGES] = {"Threads", "Functions", "Flame", "Output"};
    struct pen pen = pen_at(canvas, &board->tabs, 0);
    for (enum page page = 0; page < board_page_count(board); page++) {
        int from = pen.x;
        bool unread = page == PAGE_OUTPUT && board->transcript.size != board->transcript.size_read;
        PEN_PUTF(&pen, page == board->page ? INK_SELECTED : INK_PLAIN,
                 page == board->page ? "[%s%s]" : " %s%s ", names[page], unread ? "*" : "");
        pen_mark(&pen, from, '1' + (int)page);
    }
    paint_settings(&pen, board);
}

static void paint_output(struct canvas *canvas, const struct board *board)
{
    const struct transcript *transcript = &board->transcript;
    struct pen pen = paint_heading(canvas, board, &transcript->area);
    if (transcript->scrolled)
        pen_put_right(&pen, INK_BANNER, " End follows ");
    PEN_PUTF(&pen, INK_HEADING, " Printed when you quit; until then in %s", transcript->path);
    pen_fill(&pen, INK_HEADING, " ");
    for (size_t i = transcript->top; i < transcript->lines.count; i++) {
        pen = pen_at(canvas, &transcript->area, (int)(i - transcript->top));
        pen_put(&pen, INK_PLAIN, transcript->lines.items[i]);
    }
}

/* Over the foot of the page, on as many lines as it needs. */
static void paint_notice(struct canvas *canvas, const struct board *board)
{
    const struct rect *body = &board->body;
    text_list lines = pen_wrap(canvas, board->notice, body->width - 1);
    int count = (int)min_u64(lines.count, (uint64_t)(body->height + 1) / 2);
    for (int i = 0; i < count; i++) {
        struct pen pen = pen_at(canvas, body, body->height - count + i);
        pen.cover = board->notice_is_problem ? INK_BANNER : INK_SELECTED;
        PEN_PUTF(&pen, INK_PLAIN, " %s", lines.items[i]);
        pen_fill(&pen, INK_PLAIN, " ");
    }
}

void paint(struct canvas *canvas, const struct board *board)
{
    static painter *const pages[PAGES] = {paint_threads, paint_functions, paint_flame,
                                          paint_output};
    arena_reuse(&canvas->arena);
    canvas->hot_spots = (typeof(canvas->hot_spots)){0};
    erase();
    paint_header(canvas, board);
    paint_tabs(canvas, board);
    (board->helping ? paint_help : pages[board->page])(canvas, board);
    paint_notice(canvas, board);
    paint_key_bar(canvas, board);
}

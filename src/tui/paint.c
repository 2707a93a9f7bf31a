/* Draws the screen as a whole, the tabs, the notice and the Output page, and has the helpers that
 * the other painters share. See paint.h. */
#include "paint.h"

#include <curses.h>

struct line_writer paint_heading(struct canvas *canvas, const struct ui_state *ui,
                                 const struct rect *area)
{
    return line_writer_at(canvas, area, area->y > ui->body.y ? -1 : area->height);
}

struct line_writer paint_row(struct canvas *canvas, const struct rect *area, int line,
                             bool selected)
{
    struct line_writer writer = line_writer_at(canvas, area, line);
    writer.forced_style = selected ? STYLE_SELECTED : STYLE_PLAIN;
    struct line_writer background = writer;
    if (selected)
        line_writer_fill(&background, STYLE_PLAIN, " ");
    line_writer_put(&writer, STYLE_PLAIN, selected ? ">" : " ");
    return writer;
}

static void put_aligned(struct line_writer *writer, bool align_right, enum style style,
                        const char *text)
{
    if (align_right)
        line_writer_put_right(writer, style, text);
    else
        line_writer_put(writer, style, text);
}

void paint_cell(struct line_writer *writer, int width, bool align_right, enum style style,
                const char *text)
{
    struct line_writer cell = line_writer_split(writer, width);
    put_aligned(&cell, align_right, style, text);
    line_writer_split(writer, 1);
}

void paint_title(struct line_writer *writer, int width, bool align_right, const char *title,
                 int order, const struct sort_state *sorting)
{
    int from = writer->x;
    bool sorted = order >= 0 && order == sorting->order;
    struct line_writer cell = line_writer_split(writer, width + 1);
    cell.forced_style = sorted ? STYLE_SELECTED : STYLE_HEADING;
    struct line_writer background = cell;
    line_writer_fill(&background, STYLE_PLAIN, " ");
    const char *arrow = " ";
    if (sorted)
        arrow = sorting->reversed ? "▴" : "▾";
    put_aligned(&cell, align_right, STYLE_PLAIN, LINE_TEXT(writer, "%s%s", title, arrow));
    if (order >= 0)
        line_writer_add_click_area(writer, from, PRESS_SORT_BY + order);
}

static enum style name_style(const struct frame *frame)
{
    if (frame->kind == FRAME_PYTHON)
        return STYLE_PYTHON;
    return frame->plumbing ? STYLE_DIM : STYLE_PLAIN;
}

void paint_frame(struct line_writer *writer, const struct frame *frame, const struct view *view,
                 int name_width)
{
    const char *name = label_function(frame, view, &writer->canvas->arena);
    const char *source = label_file_or_module(frame, view, &writer->canvas->arena);
    bool python = frame->kind == FRAME_PYTHON;
    line_writer_put(writer, python ? STYLE_PYTHON : STYLE_ALERT, label_frame_prefix(frame));
    /* A long function name takes columns from the file or module, which matters less. */
    struct line_writer part = line_writer_split(
        writer, (int)max_u64((uint64_t)name_width, (uint64_t)line_writer_measure(name)));
    line_writer_put_tail(&part, name_style(frame), name);
    line_writer_split(writer, 2);
    if (!python && frame->file && frame->module &&
        line_writer_measure(source) + line_writer_measure(text_basename(frame->module)) + 2 <=
            line_writer_room(writer))
        LINE_PUTF(writer, STYLE_DIM, "%s  ", text_basename(frame->module));
    if (source && line_writer_room(writer) > MIN_SOURCE_WIDTH) {
        enum style style = python ? STYLE_PLAIN : STYLE_DIM;
        if (frame->file)
            line_writer_put_tail(writer, style, source);
        else
            line_writer_put(writer, style, source);
    }
    if (frame->inlined && line_writer_room(writer) >= line_writer_measure("  (inlined)"))
        line_writer_put(writer, STYLE_DIM, "  (inlined)");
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

void paint_empty_page(struct canvas *canvas, const struct ui_state *ui, const struct rect *area)
{
    struct line_writer writer = line_writer_at(canvas, area, 0);
    const char *filter = ui->filters[ui->page];
    if (*filter && ui->page != PAGE_FLAME)
        LINE_PUTF(&writer, STYLE_PLAIN, " Nothing matches \"%s\". Esc clears the filter.", filter);
    else if (ui->page != PAGE_THREADS && ui->mode != MODE_WALL)
        LINE_PUTF(&writer, STYLE_PLAIN, " No thread has been seen %s. m changes the mode.",
                  ui->mode == MODE_CPU ? "running" : "with the GIL");
    else
        line_writer_put(&writer, STYLE_PLAIN,
                        ui->finished ? " Nothing was sampled." : " Waiting for samples…");
}

static void paint_settings(struct line_writer *writer, const struct ui_state *ui)
{
    static const char *const frames[] = {[FRAMES_MIXED] = "mixed",
                                         [FRAMES_PYTHON] = "python",
                                         [FRAMES_NATIVE] = "native",
                                         [FRAMES_ALL] = "all"};
    const char *filter = ui->filters[ui->page];
    if (ui->paused)
        line_writer_put_right(writer, STYLE_BANNER, " PAUSED ");
    if (ui->page == PAGE_OUTPUT)
        return;
    if (*filter)
        line_writer_put_right(writer, STYLE_ALERT, LINE_TEXT(writer, " /%s ", filter));
    const char *other;
    if (ui->page == PAGE_THREADS)
        other = ui->display.group ? "grouped" : "ungrouped";
    else
        other = LINE_TEXT(writer, "%s time", label_mode(ui->mode));
    const char *text = LINE_TEXT(writer, " %s frames, %s ", frames[ui->display.view.frames], other);
    if (line_writer_measure(text) <= line_writer_room(writer))
        line_writer_put_right(writer, STYLE_DIM, text);
}

static void paint_tabs(struct canvas *canvas, const struct ui_state *ui)
{
    static const char *const names[PAGE_COUNT] = {"Threads", "Functions", "Flame", "Output"};
    struct line_writer writer = line_writer_at(canvas, &ui->tabs, 0);
    for (enum ui_page page = 0; page < ui_state_page_count(ui); page++) {
        int from = writer.x;
        bool unread = page == PAGE_OUTPUT && ui->output.size != ui->output.size_read;
        LINE_PUTF(&writer, page == ui->page ? STYLE_SELECTED : STYLE_PLAIN,
                  page == ui->page ? "[%s%s]" : " %s%s ", names[page], unread ? "*" : "");
        line_writer_add_click_area(&writer, from, '1' + (int)page);
    }
    paint_settings(&writer, ui);
}

static void paint_output(struct canvas *canvas, const struct ui_state *ui)
{
    const struct output_page *output = &ui->output;
    struct line_writer writer = paint_heading(canvas, ui, &output->area);
    if (output->scrolled)
        line_writer_put_right(&writer, STYLE_BANNER, " End follows ");
    LINE_PUTF(&writer, STYLE_HEADING, " Printed when you quit; until then in %s", output->path);
    line_writer_fill(&writer, STYLE_HEADING, " ");
    for (size_t i = output->top; i < output->lines.count; i++) {
        writer = line_writer_at(canvas, &output->area, (int)(i - output->top));
        line_writer_put(&writer, STYLE_PLAIN, output->lines.items[i]);
    }
}

/* Draws the notice over the bottom of the page, on as many lines as it needs, up to half of the
 * page. */
static void paint_notice(struct canvas *canvas, const struct ui_state *ui)
{
    const struct rect *body = &ui->body;
    text_list lines = line_writer_wrap(canvas, ui->notice, body->width - 1);
    int count = (int)min_u64(lines.count, (uint64_t)(body->height + 1) / 2);
    for (int i = 0; i < count; i++) {
        struct line_writer writer = line_writer_at(canvas, body, body->height - count + i);
        writer.forced_style = ui->notice_is_problem ? STYLE_BANNER : STYLE_SELECTED;
        LINE_PUTF(&writer, STYLE_PLAIN, " %s", lines.items[i]);
        line_writer_fill(&writer, STYLE_PLAIN, " ");
    }
}

void paint(struct canvas *canvas, const struct ui_state *ui)
{
    static painter *const pages[PAGE_COUNT] = {paint_threads, paint_functions, paint_flame,
                                               paint_output};
    arena_reuse(&canvas->arena);
    canvas->click_areas = (typeof(canvas->click_areas)){0};
    erase();
    paint_header(canvas, ui);
    paint_tabs(canvas, ui);
    if (ui->help_shown)
        paint_help(canvas, ui);
    else
        pages[ui->page](canvas, ui);
    paint_notice(canvas, ui);
    paint_key_bar(canvas, ui);
}

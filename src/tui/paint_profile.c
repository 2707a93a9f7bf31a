/* Draws the two pages that show the profile: the Functions page and the Flame page. */
#include "paint.h"

#define PERCENT_WIDTH 6
#define SECONDS_WIDTH 8
#define ROLE_WIDTH 6
#define WIDTH_FOR_SECONDS 70
#define MAX_ALIGNED_NAME_WIDTH 70

static double percent_of(const struct ui_state *ui, int64_t time)
{
    return 100.0 * (double)time / (double)(ui->call_tree.total[0] ?: 1);
}

static const char *seconds_text(struct line_writer *writer, int64_t time)
{
    double value = (double)time / SECOND;
    if (value >= 1e6)
        return LINE_TEXT(writer, "%.0fh", (double)time / HOUR);
    return LINE_TEXT(writer, "%.*fs", value < 1000 ? 2 : 0, value);
}

static void paint_function(struct line_writer *writer, const struct ui_state *ui,
                           const struct function_row *row)
{
    static const char *const roles[] = {[ROLE_CALLER] = "caller",
                                        [ROLE_OPENED] = "this",
                                        [ROLE_LINE] = "line",
                                        [ROLE_CALLEE] = "callee"};
    const struct function_total *totals = &row->totals;
    const int64_t times[] = {totals->self, totals->total};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        paint_cell(writer, PERCENT_WIDTH, true, STYLE_PLAIN,
                   LINE_TEXT(writer, "%.1f", percent_of(ui, times[i])));
    for (size_t i = 0; ui->body.width >= WIDTH_FOR_SECONDS && i < COUNT_OF(times); i++)
        paint_cell(writer, SECONDS_WIDTH, true, STYLE_DIM, seconds_text(writer, times[i]));
    if (row->role != ROLE_LISTED)
        paint_cell(writer, ROLE_WIDTH, false, row->role == ROLE_OPENED ? STYLE_ALERT : STYLE_DIM,
                   roles[row->role]);
    if (row->role == ROLE_LINE) {
        LINE_PUTF(writer, STYLE_DIM, "%5d  ", totals->frame->line);
        line_writer_put(writer, STYLE_PLAIN, row->source ?: "");
        return;
    }
    struct frame frame = *totals->frame;
    frame.guessed = totals->certainty == FOUND_BY_GUESS;
    paint_frame(writer, &frame, &ui->display.view,
                (int)min_i64(line_writer_room(writer) / 2, MAX_ALIGNED_NAME_WIDTH));
}

/* The page's last line says what the profile leaves out, or what holds the job back. */
static void paint_remark(struct canvas *canvas, const struct ui_state *ui)
{
    if (!ui->snapshot)
        return;
    struct line_writer writer = line_writer_at(canvas, &ui->remark, 0);
    const struct profile *profile = &ui->snapshot->profile;
    const char *queued = label_queued_time(profile, &canvas->arena);
    const char *idle = label_idle_time(profile, "i", &canvas->arena);
    LINE_PUTF(&writer, queued ? STYLE_ALERT : STYLE_DIM, " %s", queued ?: idle ?: "");
}

void paint_functions(struct canvas *canvas, const struct ui_state *ui)
{
    const struct function_page *page = &ui->functions;
    const struct sort_state *sorting = &page->sorting;
    paint_remark(canvas, ui);
    struct line_writer writer = paint_heading(canvas, ui, &page->area);
    line_writer_put(&writer, STYLE_HEADING, " ");
    paint_title(&writer, PERCENT_WIDTH, true, "OWN%", page->opened ? -1 : FUNCTIONS_BY_SELF,
                sorting);
    paint_title(&writer, PERCENT_WIDTH, true, "TOTAL%", page->opened ? -1 : FUNCTIONS_BY_TOTAL,
                sorting);
    if (ui->body.width >= WIDTH_FOR_SECONDS) {
        paint_title(&writer, SECONDS_WIDTH, true, "OWN", -1, sorting);
        paint_title(&writer, SECONDS_WIDTH, true, "TOTAL", -1, sorting);
    }
    if (page->opened) {
        LINE_PUTF(&writer, STYLE_HEADING, "CALLS AND LINES OF %s", page->opened->frame->function);
    } else {
        line_writer_put(&writer, STYLE_HEADING, "   ");
        paint_title(&writer, 8, false, "FUNCTION", FUNCTIONS_BY_NAME, sorting);
    }
    line_writer_fill(&writer, STYLE_HEADING, " ");
    if (!page->rows.count)
        paint_empty_page(canvas, ui, &page->area);
    for (int line = 0; line < page->area.height; line++) {
        size_t index = page->top + (size_t)line;
        if (index >= page->rows.count)
            break;
        writer = paint_row(canvas, &page->area, line, index == page->cursor);
        paint_function(&writer, ui, &page->rows.items[index]);
    }
}

static void paint_selection(struct line_writer *writer, const struct ui_state *ui)
{
    const struct flame_page *flame = &ui->flame;
    const struct flame_box *box = &flame->boxes.items[flame->cursor];
    size_t below = flame->rows - flame->top;
    below -= min_u64(below, (uint64_t)flame->area.height);
    if (below && line_writer_room(writer) > WIDTH_FOR_MORE_BELOW)
        line_writer_put_right(writer, STYLE_DIM, LINE_TEXT(writer, " %zu more below ", below));
    if (*ui->filters[PAGE_FLAME])
        line_writer_put_right(writer, STYLE_ALERT,
                              LINE_TEXT(writer, " %.1f%% match ", percent_of(ui, flame->matched)));
    if (flame->boxes.items[0].stack)
        line_writer_put_right(writer, STYLE_ALERT, " zoomed ");
    LINE_PUTF(writer, STYLE_BOLD, " %.1f%% ", percent_of(ui, box->time));
    LINE_PUTF(writer, STYLE_DIM, "%s ", seconds_text(writer, box->time));
    if (!box->stack) {
        line_writer_put(writer, STYLE_PLAIN, "all threads");
        return;
    }
    struct frame frame = *box->stack->frame;
    frame.guessed = box->is_guessed;
    paint_frame(writer, &frame, &ui->display.view, 0);
}

static void paint_box(struct canvas *canvas, const struct flame_page *flame,
                      const struct flame_box *box)
{
    static const enum style styles[] = {[FRAME_NATIVE] = STYLE_FLAME_NATIVE,
                                        [FRAME_PYTHON] = STYLE_FLAME_PYTHON,
                                        [FRAME_JIT] = STYLE_FLAME_NATIVE,
                                        [FRAME_KERNEL] = STYLE_FLAME_NATIVE,
                                        [FRAME_NOTE] = STYLE_FLAME_NOTE};
    const struct frame *frame = box->stack ? box->stack->frame : NULL;
    bool selected = box == &flame->boxes.items[flame->cursor];
    struct line_writer line = line_writer_at(canvas, &flame->area, (int)(box->row - flame->top));
    line_writer_split(&line, box->x);
    struct line_writer writer = line_writer_split(&line, box->width);
    if (selected)
        writer.forced_style = STYLE_FLAME_SELECTED;
    else if (box->matches)
        writer.forced_style = STYLE_FLAME_MATCH;
    else
        writer.forced_style = styles[frame && !frame->plumbing ? frame->kind : FRAME_NOTE];
    line_writer_put(&writer, STYLE_PLAIN, selected ? ">" : "│");
    if (box->is_guessed && line_writer_room(&writer) > 2)
        line_writer_put(&writer, STYLE_PLAIN, "?");
    if (line_writer_room(&writer) > 1 && frame && frame->kind == FRAME_PYTHON) {
        bool marked =
            !canvas->color && line_writer_measure(frame->function) + 3 <= line_writer_room(&writer);
        LINE_PUTF(&writer, STYLE_PLAIN, "%s%s", marked ? "py " : "", frame->function);
    } else if (line_writer_room(&writer) > 1 && frame && frame->kind == FRAME_NOTE) {
        line_writer_put(&writer, STYLE_PLAIN, frame->function);
    } else if (line_writer_room(&writer) > 1) {
        line_writer_put_tail(&writer, STYLE_PLAIN, frame ? frame->function : "all");
    }
    /* Without colors the box has no background, so a horizontal line shows how wide it is. */
    line_writer_put(&writer, STYLE_PLAIN, " ");
    line_writer_fill(&writer, STYLE_PLAIN, canvas->color ? " " : "─");
}

void paint_flame(struct canvas *canvas, const struct ui_state *ui)
{
    const struct flame_page *flame = &ui->flame;
    if (!flame->boxes.count) {
        paint_empty_page(canvas, ui, &ui->body);
        return;
    }
    struct line_writer writer = paint_heading(canvas, ui, &flame->area);
    paint_selection(&writer, ui);
    paint_remark(canvas, ui);
    FOR_EACH (box, &flame->boxes) {
        if (box->row >= flame->top && box->row - flame->top < (size_t)flame->area.height)
            paint_box(canvas, flame, box);
    }
}

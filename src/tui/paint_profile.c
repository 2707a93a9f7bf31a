/* The Functions page and the Flame page. */
#include "paint.h"

#define PERCENT_WIDTH 6
#define SECONDS_WIDTH 8
#define WIDTH_FOR_SECONDS 70
#define LONGEST_ALIGNED_NAME 70

static double percent_of(const struct board *board, int64_t time)
{
    return 100.0 * (double)time / (double)(board->call_tree.total[0] ?: 1);
}

static const char *seconds(struct pen *pen, int64_t time)
{
    double value = (double)time / SECOND;
    return value >= 1e6 ? PEN_TEXT(pen, "%.0fh", (double)time / HOUR)
                        : PEN_TEXT(pen, "%.*fs", value < 1000 ? 2 : 0, value);
}

static void paint_function(struct pen *pen, const struct board *board,
                           const struct function_row *row)
{
    static const char *const roles[] = {
        [ROLE_CALLER] = "caller", [ROLE_OPENED] = "this", [ROLE_CALLEE] = "callee"};
    const struct function_total *tally = &row->tally;
    const int64_t times[] = {tally->self, tally->total};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        paint_cell(pen, PERCENT_WIDTH, true, INK_PLAIN,
                   PEN_TEXT(pen, "%.1f", percent_of(board, times[i])));
    for (size_t i = 0; board->body.width >= WIDTH_FOR_SECONDS && i < COUNT_OF(times); i++)
        paint_cell(pen, SECONDS_WIDTH, true, INK_DIM, seconds(pen, times[i]));
    if (row->role != ROLE_LISTED)
        paint_cell(pen, 6, false, row->role == ROLE_OPENED ? INK_ALERT : INK_DIM, roles[row->role]);
    paint_frame(pen, tally->frame, &board->display.view,
                (int)min_i64(pen_room(pen) / 2, LONGEST_ALIGNED_NAME));
}

void paint_functions(struct canvas *canvas, const struct board *board)
{
    const struct function_page *list = &board->functions;
    const struct sorting *sorting = &list->sorting;
    struct pen pen = paint_heading(canvas, board, &list->area);
    pen_put(&pen, INK_HEADING, " ");
    paint_title(&pen, PERCENT_WIDTH, true, "OWN%", list->opened ? -1 : FUNCTIONS_BY_OWN, sorting);
    paint_title(&pen, PERCENT_WIDTH, true, "TOTAL%", list->opened ? -1 : FUNCTIONS_BY_TOTAL,
                sorting);
    if (board->body.width >= WIDTH_FOR_SECONDS) {
        paint_title(&pen, SECONDS_WIDTH, true, "OWN", -1, sorting);
        paint_title(&pen, SECONDS_WIDTH, true, "TOTAL", -1, sorting);
    }
    if (list->opened) {
        PEN_PUTF(&pen, INK_HEADING, "CALLERS AND CALLEES OF %s", list->opened->frame->function);
    } else {
        pen_put(&pen, INK_HEADING, "   ");
        paint_title(&pen, 8, false, "FUNCTION", FUNCTIONS_BY_NAME, sorting);
    }
    pen_fill(&pen, INK_HEADING, " ");
    if (!list->rows.count)
        paint_emptiness(canvas, board, &list->area);
    for (int line = 0; line < list->area.height; line++) {
        size_t index = list->top + (size_t)line;
        if (index >= list->rows.count)
            break;
        pen = paint_row(canvas, &list->area, line, index == list->at);
        paint_function(&pen, board, &list->rows.items[index]);
    }
}

static void paint_selection(struct pen *pen, const struct board *board)
{
    const struct flame *flame = &board->flame;
    const struct flame_box *box = &flame->boxes.items[flame->at];
    size_t below = flame->rows - flame->top;
    below -= min_u64(below, (uint64_t)flame->area.height);
    if (below && pen_room(pen) > 60)
        pen_put_right(pen, INK_DIM, PEN_TEXT(pen, " %zu more below ", below));
    if (*board->filters[PAGE_FLAME])
        pen_put_right(pen, INK_ALERT,
                      PEN_TEXT(pen, " %.1f%% match ", percent_of(board, flame->matched)));
    if (flame->boxes.items[0].stack)
        pen_put_right(pen, INK_ALERT, " zoomed ");
    PEN_PUTF(pen, INK_BOLD, " %.1f%% ", percent_of(board, box->time));
    PEN_PUTF(pen, INK_DIM, "%s ", seconds(pen, box->time));
    if (box->stack)
        paint_frame(pen, box->stack->frame, &board->display.view, 0);
    else
        pen_put(pen, INK_PLAIN, "all threads");
}

static void paint_box(struct canvas *canvas, const struct flame *flame, const struct flame_box *box)
{
    static const enum ink inks[] = {[FRAME_NATIVE] = INK_FLAME_NATIVE,
                                    [FRAME_PYTHON] = INK_FLAME_PYTHON,
                                    [FRAME_JIT] = INK_FLAME_NATIVE,
                                    [FRAME_KERNEL] = INK_FLAME_NATIVE,
                                    [FRAME_NOTE] = INK_FLAME_NOTE};
    const struct frame *frame = box->stack ? box->stack->frame : NULL;
    bool selected = box == &flame->boxes.items[flame->at];
    struct pen line = pen_at(canvas, &flame->area, (int)(box->row - flame->top));
    pen_split(&line, box->x);
    struct pen pen = pen_split(&line, box->width);
    pen.cover = selected       ? INK_FLAME_SELECTED
                : box->matches ? INK_FLAME_MATCH
                               : inks[frame ? frame->kind : FRAME_NOTE];
    pen_put(&pen, INK_PLAIN, selected ? ">" : "│");
    if (pen_room(&pen) > 1 && frame && frame->kind == FRAME_PYTHON) {
        bool marked = !canvas->color && pen_measure(frame->function) + 3 <= pen_room(&pen);
        PEN_PUTF(&pen, INK_PLAIN, "%s%s", marked ? "py " : "", frame->function);
    } else if (pen_room(&pen) > 1) {
        pen_put_tail(&pen, INK_PLAIN, frame ? frame->function : "all");
    }
    /* Without a background, only a line shows how far the box goes. */
    pen_put(&pen, INK_PLAIN, " ");
    pen_fill(&pen, INK_PLAIN, canvas->color ? " " : "─");
}

void paint_flame(struct canvas *canvas, const struct board *board)
{
    const struct flame *flame = &board->flame;
    if (!flame->boxes.count) {
        paint_emptiness(canvas, board, &board->body);
        return;
    }
    struct pen pen = paint_heading(canvas, board, &flame->area);
    paint_selection(&pen, board);
    FOR_EACH (box, &flame->boxes) {
        if (box->row >= flame->top && box->row - flame->top < (size_t)flame->area.height)
            paint_box(canvas, flame, box);
    }
}

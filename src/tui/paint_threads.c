/* The Threads page. */
#include <string.h>

#include "paint.h"

#define ROOMY 110
#define AGE_WIDTH 6
#define SHARE_WIDTH 4
/* The least of a name that is worth showing. */
#define LEAST_NAME 12
#define LINES_ALIGNED 100

/* The widths of the columns. One of 0 is left out. */
struct columns {
    int tid, pid, count, name, gil, call;
};

static int digits_of(size_t number)
{
    return snprintf(NULL, 0, "%zu", number);
}

static void widen(int *width, int wanted, int most)
{
    *width = (int)min_i64(wanted > *width ? wanted : *width, most);
}

/* They follow the threads and not the rows, so that they stay as they are while rows move. */
static struct columns choose_columns(const struct board *board)
{
    const struct thread_table *thread_table = &board->picture->thread_table;
    int width = board->threads.area.width;
    struct columns columns = {.tid = 3,
                              .name = 5,
                              .call = width < 70      ? 0
                                      : width < ROOMY ? 14
                                                      : 28};
    FOR_EACH (thread, &thread_table->threads) {
        const struct process *process = &thread->track.program->process;
        widen(&columns.tid, digits_of((size_t)thread->track.tid), width);
        widen(&columns.name, pen_measure(thread->track.name), width < ROOMY ? LEAST_NAME : 24);
        if (thread_table->programs.count > 1)
            widen(&columns.pid, (int)max_u64((uint64_t)digits_of((size_t)process->pid), 3), width);
        if (process->python_version && !process->python_unread && width >= 60)
            columns.gil = SHARE_WIDTH;
    }
    columns.count = board->display.group ? digits_of(thread_table->threads.count) + 1 : 0;
    return columns;
}

static void paint_titles(struct pen *pen, const struct columns *columns,
                         const struct sorting *sorting)
{
    pen_put(pen, INK_HEADING, " ");
    if (columns->pid)
        paint_title(pen, columns->pid, true, "PID", -1, sorting);
    paint_title(pen, columns->tid, true, "TID", THREADS_BY_TID, sorting);
    if (columns->count)
        paint_title(pen, columns->count, true, "N", -1, sorting);
    paint_title(pen, columns->name, false, "NAME", THREADS_BY_NAME, sorting);
    paint_title(pen, 1, false, "S", -1, sorting);
    paint_title(pen, SHARE_WIDTH, true, "CPU%", THREADS_BY_CPU, sorting);
    if (columns->gil)
        paint_title(pen, columns->gil, true, "GIL%", THREADS_BY_GIL, sorting);
    if (columns->call)
        paint_title(pen, columns->call, false, "WAITS FOR", -1, sorting);
    paint_title(pen, AGE_WIDTH, true, "FOR", THREADS_BY_STAY, sorting);
    pen_put(pen, INK_HEADING, "WHERE");
    pen_fill(pen, INK_HEADING, " ");
}

static void paint_share(struct pen *pen, double share)
{
    paint_cell(pen, SHARE_WIDTH, true, share >= 0.005 ? INK_BOLD : INK_PLAIN,
               share < 0 ? "-" : PEN_TEXT(pen, "%.0f", share * 100));
}

/* After a stop, the kernel no longer says which timed sleep it is. The innermost function does. */
static const char *call_words(const struct thread_row *row, int width)
{
    static const char *const resumable[] = {"nanosleep", "poll", "futex"};
    const char *call = row->face->track.sample.awaits_gil ? "the GIL" : row->call ?: "";
    const struct stack *stack = row->face->track.sample.stack;
    const char *function = stack ? stack->frame->function : NULL;
    for (size_t i = 0; function && i < COUNT_OF(resumable); i++) {
        if (strcmp(call, "restart_syscall") == 0 && strstr(function, resumable[i]))
            return resumable[i];
    }
    bool has_prefix = text_starts_with(call, "clock_") || text_starts_with(call, "rt_");
    return has_prefix && (int)strlen(call) > width ? strchr(call, '_') + 1 : call;
}

/* A thread that has moved since the last inspection has only its call. */
static const char *wait_column(struct pen *pen, const struct thread_row *row, int width)
{
    if (!row->wait || row->face->track.sample.awaits_gil)
        return call_words(row, width);
    const char *call = row->face->track.wait->syscall;
    const char *both = PEN_TEXT(pen, "%s (%s)", row->wait, call ?: "");
    return call && !text_starts_with(row->wait, call) && pen_measure(both) <= width &&
                   width > LEAST_NAME * 2
               ? both
               : row->wait;
}

static const char *name_of(struct pen *pen, const struct frame *frame, const struct view *view)
{
    const char *name = label_function(frame, view, &pen->canvas->arena);
    return frame->guessed ? PEN_TEXT(pen, "?%s", name) : name;
}

/* The most telling frame, and then as many of those that it calls as there is room for. */
static void paint_where(struct pen *pen, const struct sample *sample, const struct view *view)
{
    const struct stack *telling = telling_frame(sample->stack, view);
    if (!telling) {
        pen_put(pen, INK_DIM, view->frames == FRAMES_PYTHON ? "[no Python frames]" : "[no frames]");
        return;
    }
    const struct frame *frame = telling->frame;
    bool python = frame->kind == FRAME_PYTHON;
    (python ? pen_put : pen_put_tail)(pen, python ? INK_PYTHON : INK_PLAIN,
                                      name_of(pen, frame, view));
    const char *place = label_file_or_module(frame, view, &pen->canvas->arena);
    if (place && (python || !frame->function) && pen_room(pen) > 6) {
        pen_put(pen, INK_PLAIN, " ");
        pen_put_tail(pen, INK_DIM,
                     pen_measure(place) * 2 > pen_room(pen) ? text_basename(place) : place);
    }
    stack_list path = {0};
    if (pen_room(pen) >= LEAST_NAME)
        stack_path(sample->stack, &path, &pen->canvas->arena);
    for (size_t i = telling->depth; i < path.count && pen_room(pen) >= LEAST_NAME; i++) {
        if (!view_shows(view, path.items[i]->frame) || !path.items[i]->frame->function)
            continue;
        pen_put(pen, INK_DIM, " › ");
        pen_put(pen, INK_PLAIN, name_of(pen, path.items[i]->frame, view));
    }
}

static const char *age_of(struct pen *pen, const struct thread_table *thread_table, int64_t since)
{
    return thread_table->time - since < SECOND
               ? ""
               : paint_age(pen->canvas, thread_table->time - since, since <= thread_table->first);
}

static void paint_thread(struct pen *pen, const struct board *board, const struct columns *columns,
                         const struct thread_row *row)
{
    const struct thread_track *track = &row->face->track;
    char state = track->sample.state;
    if (columns->pid)
        paint_cell(pen, columns->pid, true, INK_DIM,
                   PEN_TEXT(pen, "%d", track->program->process.pid));
    paint_cell(pen, columns->tid, true, INK_PLAIN, PEN_TEXT(pen, "%d", track->tid));
    if (columns->count)
        paint_cell(pen, columns->count, true, INK_BOLD,
                   row->members.count > 1 ? PEN_TEXT(pen, "%zu×", row->members.count) : "");
    paint_cell(pen, columns->name, false, INK_PLAIN, row->name);
    paint_cell(pen, 1, false,
               state == 'R'   ? INK_GOOD
               : state == 'S' ? INK_PLAIN
                              : INK_PROBLEM,
               (char[]){state, '\0'});
    paint_share(pen, row->cpu);
    if (columns->gil)
        paint_share(pen, row->gil);
    if (columns->call)
        paint_cell(pen, columns->call, false, INK_PLAIN, wait_column(pen, row, columns->call));
    paint_cell(pen, AGE_WIDTH, true, INK_PLAIN,
               age_of(pen, &board->picture->thread_table, row->since));
    paint_where(pen, &track->sample, &board->display.view);
}

static void paint_stack_title(struct pen *pen, const struct thread_page *list)
{
    const struct thread_row *row = &list->rows.items[list->at];
    const struct thread *thread = &list->thread;
    size_t hidden = list->stack.count - list->stack_top - list->folded;
    hidden -= min_u64(hidden, (uint64_t)list->pane.height);
    pen->cover = INK_HEADING;
    if (hidden && pen_room(pen) > 60)
        pen_put_right(pen, INK_PLAIN,
                      PEN_TEXT(pen, " %zu more below%s ", hidden, list->expanded ? "" : ": Enter"));
    PEN_PUTF(pen, INK_PLAIN, " Thread %d \"%s\"", thread->tid, thread->name);
    if (row->members.count > 1)
        PEN_PUTF(pen, INK_PLAIN, " and %zu like it", row->members.count - 1);
    PEN_PUTF(pen, INK_PLAIN, "  %s%s", label_gil_gc(thread, &pen->canvas->arena),
             label_state(thread, false, &pen->canvas->arena));
    pen_fill(pen, INK_PLAIN, " ");
}

static void paint_stack(struct canvas *canvas, const struct board *board)
{
    const struct thread_page *list = &board->threads;
    const struct thread_stats *thread = list->rows.items[list->at].face;
    struct pen pen = paint_heading(canvas, board, &list->pane);
    paint_stack_title(&pen, list);
    int name_width = list->pane.width / 3;
    for (size_t i = list->stack_top; i < list->stack.count && i < list->stack_top + LINES_ALIGNED;
         i++) {
        const struct frame *frame = list->stack.items[i].frame;
        int width = frame ? pen_measure(name_of(&pen, frame, &board->display.view)) : 0;
        widen(&name_width, width, list->pane.width / 2);
    }
    const char *age_above = "";
    for (int line = 0; line < list->pane.height; line++) {
        size_t index =
            list->stack_top + (size_t)line + ((size_t)line > list->fold_at ? list->folded : 0);
        if (index >= list->stack.count)
            break;
        const struct stack_line *item = &list->stack.items[index];
        pen = pen_at(canvas, &list->pane, line);
        pen_split(&pen, 1);
        if (list->folded && (size_t)line == list->fold_at) {
            PEN_PUTF(&pen, INK_BOLD, "   [%zu more lines]", list->folded + 1);
            continue;
        }
        if (!item->frame) {
            PEN_PUTF(&pen, item->kind == NOTE_CAVEAT ? INK_ALERT : INK_BOLD, "   [%s]", item->note);
            continue;
        }
        size_t depth = thread_page_depth(list, item->frame);
        const char *age = age_of(&pen, &board->picture->thread_table,
                                 thread_stats_unchanged_since(thread, depth));
        if (strcmp(age, age_above) != 0 && pen_room(&pen) > 40)
            pen_put_right(&pen, INK_ALERT, PEN_TEXT(&pen, " %s ", age));
        age_above = age;
        paint_frame(&pen, item->frame, &board->display.view, name_width);
    }
}

void paint_threads(struct canvas *canvas, const struct board *board)
{
    const struct thread_page *list = &board->threads;
    if (!list->rows.count) {
        paint_emptiness(canvas, board, &board->body);
        return;
    }
    struct columns columns = choose_columns(board);
    struct pen pen = paint_heading(canvas, board, &list->area);
    paint_titles(&pen, &columns, &list->sorting);
    if (list->rows.count > (size_t)list->area.height && list->area.width >= 80) {
        pen = paint_heading(canvas, board, &list->area);
        pen_put_right(&pen, INK_HEADING,
                      PEN_TEXT(&pen, " %zu/%zu ", list->at + 1, list->rows.count));
    }
    for (int line = 0; line < list->area.height; line++) {
        size_t index = list->top + (size_t)line;
        if (index >= list->rows.count)
            break;
        pen = paint_row(canvas, &list->area, line, index == list->at);
        paint_thread(&pen, board, &columns, &list->rows.items[index]);
    }
    struct rect divider = {list->pane.x - 1, board->body.y, 1, board->body.height};
    for (int line = 0; list->pane.x && line < divider.height; line++) {
        pen = pen_at(canvas, &divider, line);
        pen_put(&pen, INK_DIM, "│");
    }
    paint_stack(canvas, board);
}

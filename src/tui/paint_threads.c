/* Draws the Threads page: the list of threads, and the pane with the selected thread's stack. */
#include <string.h>

#include "paint.h"

#define WIDTH_FOR_FRAME_AGE 40
#define WIDTH_FOR_GIL 60
#define WIDTH_FOR_WAIT 70
#define WIDTH_FOR_ROW_NUMBER 80
#define WIDE_LIST_WIDTH 110
#define NARROW_WAIT_WIDTH 14
#define WIDE_WAIT_WIDTH 28
#define WIDE_NAME_WIDTH 24
/* The column of waits grows beyond that as long as this much is left for WHERE. */
#define MIN_WHERE_WIDTH 24
#define AGE_WIDTH 6
#define SHARE_WIDTH 4
#define COLUMN_GAPS 12
/* The fewest columns in which a name is worth showing. */
#define MIN_NAME_WIDTH 12
#define MAX_ALIGNED_LINES 100

/* The widths of the list's columns. A column whose width is 0 is left out. */
struct thread_columns {
    int tid, pid, rank, count, name, gil, wait;
};

static int digits_of(size_t number)
{
    return snprintf(NULL, 0, "%zu", number);
}

static void widen(int *width, int wanted, int max_width)
{
    *width = (int)min_i64(wanted > *width ? wanted : *width, max_width);
}

/* The widths are computed from all threads and not from the visible rows, so the columns keep their
 * places while rows move. */
static struct thread_columns choose_columns(const struct ui_state *ui)
{
    const struct thread_table *table = &ui->snapshot->thread_table;
    int width = ui->threads.area.width;
    struct thread_columns columns = {.tid = 3, .name = 5};
    if (width >= WIDE_LIST_WIDTH)
        columns.wait = WIDE_WAIT_WIDTH;
    else if (width >= WIDTH_FOR_WAIT)
        columns.wait = NARROW_WAIT_WIDTH;
    FOR_EACH (thread, &table->threads) {
        const struct process *process = &thread->track.program->process;
        widen(&columns.tid, digits_of((size_t)thread->track.tid), width);
        widen(&columns.name, line_writer_measure(thread->track.name),
              width < WIDE_LIST_WIDTH ? MIN_NAME_WIDTH : WIDE_NAME_WIDTH);
        if (table->programs.count > 1)
            widen(&columns.pid, (int)max_u64((uint64_t)digits_of((size_t)process->pid), 3), width);
        if (thread->track.program->role.has_rank)
            widen(&columns.rank,
                  (int)max_i64(digits_of((size_t)thread->track.program->role.rank) + 1, 4), width);
        if (process_has_readable_python(process) && width >= WIDTH_FOR_GIL)
            columns.gil = SHARE_WIDTH;
    }
    columns.count = ui->display.group ? digits_of(table->threads.count) + 1 : 0;
    int others = columns.tid + columns.pid + columns.rank + columns.count + columns.name +
                 columns.gil + SHARE_WIDTH + AGE_WIDTH + COLUMN_GAPS;
    FOR_EACH (row, &ui->threads.rows) {
        const struct wait *wait = row->representative->track.wait;
        if (wait && wait->socket && row->wait && width - others - MIN_WHERE_WIDTH > columns.wait &&
            columns.wait)
            widen(&columns.wait, line_writer_measure(row->wait), width - others - MIN_WHERE_WIDTH);
    }
    return columns;
}

static void paint_titles(struct line_writer *writer, const struct thread_columns *columns,
                         const struct sort_state *sorting)
{
    line_writer_put(writer, STYLE_HEADING, " ");
    if (columns->pid)
        paint_title(writer, columns->pid, true, "PID", -1, sorting);
    if (columns->rank)
        paint_title(writer, columns->rank, true, "RANK", -1, sorting);
    paint_title(writer, columns->tid, true, "TID", THREADS_BY_TID, sorting);
    if (columns->count)
        paint_title(writer, columns->count, true, "N", -1, sorting);
    paint_title(writer, columns->name, false, "NAME", THREADS_BY_NAME, sorting);
    paint_title(writer, 1, false, "S", -1, sorting);
    paint_title(writer, SHARE_WIDTH, true, "CPU%", THREADS_BY_CPU, sorting);
    if (columns->gil)
        paint_title(writer, columns->gil, true, "GIL%", THREADS_BY_GIL, sorting);
    if (columns->wait)
        paint_title(writer, columns->wait, false, "WAITS FOR", -1, sorting);
    paint_title(writer, AGE_WIDTH, true, "FOR", THREADS_BY_AGE, sorting);
    line_writer_put(writer, STYLE_HEADING, "WHERE");
    line_writer_fill(writer, STYLE_HEADING, " ");
}

static void paint_share(struct line_writer *writer, double share)
{
    paint_cell(writer, SHARE_WIDTH, true, share >= 0.005 ? STYLE_BOLD : STYLE_PLAIN,
               share < 0 ? "-" : LINE_TEXT(writer, "%.0f", share * 100));
}

/* Returns the name of the row's syscall, or "the GIL". A timed sleep that was interrupted by a stop
 * shows only as restart_syscall, so its name is then inferred from the innermost function. */
static const char *syscall_text(const struct thread_row *row, int width)
{
    static const char *const restartable[] = {"nanosleep", "poll", "futex"};
    if (row->representative->track.sample.awaits_gil)
        return "the GIL";
    const char *syscall = row->syscall ?: "";
    const struct stack *stack = row->representative->track.sample.stack;
    const char *function = stack ? stack->frame->function : NULL;
    for (size_t i = 0; function && i < COUNT_OF(restartable); i++) {
        if (strcmp(syscall, "restart_syscall") == 0 && strstr(function, restartable[i]))
            return restartable[i];
    }
    bool has_prefix = text_starts_with(syscall, "clock_") || text_starts_with(syscall, "rt_");
    return has_prefix && (int)strlen(syscall) > width ? strchr(syscall, '_') + 1 : syscall;
}

/* Returns the text of the WAITS FOR column. If a thread's stack has changed since the last wait
 * scan, only its syscall is known. */
static const char *wait_cell_text(struct line_writer *writer, const struct thread_row *row,
                                  int width)
{
    const struct thread_track *track = &row->representative->track;
    struct thread thread = track_to_thread(track, &writer->canvas->arena);
    struct known_call call = known_call_of(&track->program->process, &thread);
    if (known_call_replaces_wait(&call, &thread) && known_call_text_brief(&call))
        return known_call_text_brief(&call);
    if (!row->wait || track->sample.awaits_gil)
        return syscall_text(row, width);
    const char *syscall = track->wait->syscall;
    if (!syscall || text_starts_with(row->wait, syscall) || width < WIDE_WAIT_WIDTH)
        return row->wait;
    const char *both = LINE_TEXT(writer, "%s (%s)", row->wait, syscall);
    return line_writer_measure(both) <= width ? both : row->wait;
}

static const char *name_of(struct line_writer *writer, const struct frame *frame,
                           const struct view *view)
{
    const char *name = label_function(frame, view, &writer->canvas->arena);
    return frame->guessed ? LINE_TEXT(writer, "?%s", name) : name;
}

/* Draws the WHERE frame (see job_status_where_frame), and then as many of the frames that it calls
 * as there is room for. */
static void paint_where(struct line_writer *writer, const struct sample *sample,
                        const struct view *view)
{
    const struct stack *where = job_status_where_frame(sample->stack, view);
    if (!where) {
        line_writer_put(writer, STYLE_DIM,
                        view->frames == FRAMES_PYTHON ? "[no Python frames]" : "[no frames]");
        return;
    }
    const struct frame *frame = where->frame;
    bool python = frame->kind == FRAME_PYTHON;
    if (python)
        line_writer_put(writer, STYLE_PYTHON, name_of(writer, frame, view));
    else
        line_writer_put_tail(writer, STYLE_PLAIN, name_of(writer, frame, view));
    const char *source = label_file_or_module(frame, view, &writer->canvas->arena);
    if (source && (python || !frame->function) && line_writer_room(writer) > MIN_SOURCE_WIDTH) {
        line_writer_put(writer, STYLE_PLAIN, " ");
        if (line_writer_measure(source) * 2 > line_writer_room(writer))
            source = text_basename(source);
        line_writer_put_tail(writer, STYLE_DIM, source);
    }
    stack_list path = {0};
    if (line_writer_room(writer) >= MIN_NAME_WIDTH)
        stack_path(sample->stack, &path, &writer->canvas->arena);
    for (size_t i = where->depth; i < path.count && line_writer_room(writer) >= MIN_NAME_WIDTH;
         i++) {
        if (!view_shows(view, path.items[i]->frame) || !path.items[i]->frame->function)
            continue;
        line_writer_put(writer, STYLE_DIM, " › ");
        line_writer_put(writer, STYLE_PLAIN, name_of(writer, path.items[i]->frame, view));
    }
}

static const char *age_text(struct line_writer *writer, const struct thread_table *table,
                            int64_t since)
{
    if (table->time - since < SECOND)
        return "";
    return paint_age(writer->canvas, table->time - since, since <= table->first);
}

static enum style state_style(char state)
{
    if (state == 'R')
        return STYLE_GOOD;
    return state == 'S' ? STYLE_PLAIN : STYLE_PROBLEM;
}

static void paint_thread(struct line_writer *writer, const struct ui_state *ui,
                         const struct thread_columns *columns, const struct thread_row *row)
{
    const struct thread_track *track = &row->representative->track;
    char state = track->sample.state;
    if (columns->pid)
        paint_cell(writer, columns->pid, true, STYLE_DIM,
                   LINE_TEXT(writer, "%d", track->program->process.pid));
    const struct job_role *role = &track->program->role;
    const char *worker = role->worker ? "w" : "";
    if (columns->rank)
        paint_cell(writer, columns->rank, true, role->worker ? STYLE_DIM : STYLE_BOLD,
                   role->has_rank ? LINE_TEXT(writer, "%s%d", worker, role->rank) : "");
    paint_cell(writer, columns->tid, true, STYLE_PLAIN, LINE_TEXT(writer, "%d", track->tid));
    if (columns->count)
        paint_cell(writer, columns->count, true, STYLE_BOLD,
                   row->members.count > 1 ? LINE_TEXT(writer, "%zu×", row->members.count) : "");
    paint_cell(writer, columns->name, false, STYLE_PLAIN, row->name);
    paint_cell(writer, 1, false, state_style(state), (char[]){state, '\0'});
    paint_share(writer, row->cpu);
    if (columns->gil)
        paint_share(writer, row->gil);
    if (columns->wait)
        paint_cell(writer, columns->wait, false, STYLE_PLAIN,
                   wait_cell_text(writer, row, columns->wait));
    paint_cell(writer, AGE_WIDTH, true, STYLE_PLAIN,
               age_text(writer, &ui->snapshot->thread_table, row->since));
    paint_where(writer, &track->sample, &ui->display.view);
}

static void paint_stack_title(struct line_writer *writer, const struct thread_page *page)
{
    const struct thread_row *row = &page->rows.items[page->cursor];
    const struct thread *thread = &page->thread;
    size_t hidden = page->stack.count - page->stack_top - page->folded;
    hidden -= min_u64(hidden, (uint64_t)page->pane.height);
    writer->forced_style = STYLE_HEADING;
    if (hidden && line_writer_room(writer) > WIDTH_FOR_MORE_BELOW)
        line_writer_put_right(
            writer, STYLE_PLAIN,
            LINE_TEXT(writer, " %zu more below%s ", hidden, page->expanded ? "" : ": Enter"));
    LINE_PUTF(writer, STYLE_PLAIN, " Thread %d \"%s\"", thread->tid, thread->name);
    if (row->members.count > 1)
        LINE_PUTF(writer, STYLE_PLAIN, " and %zu like it", row->members.count - 1);
    LINE_PUTF(writer, STYLE_PLAIN, "  %s%s", label_gil_gc(thread, &writer->canvas->arena),
              label_state(&row->representative->track.program->process, thread, false,
                          &writer->canvas->arena));
    line_writer_fill(writer, STYLE_PLAIN, " ");
}

static void paint_stack(struct canvas *canvas, const struct ui_state *ui)
{
    const struct thread_page *page = &ui->threads;
    const struct thread_stats *thread = page->rows.items[page->cursor].representative;
    struct line_writer writer = paint_heading(canvas, ui, &page->pane);
    paint_stack_title(&writer, page);
    int name_width = page->pane.width / 3;
    for (size_t i = page->stack_top;
         i < page->stack.count && i < page->stack_top + MAX_ALIGNED_LINES; i++) {
        const struct frame *frame = page->stack.items[i].frame;
        int width = frame ? line_writer_measure(name_of(&writer, frame, &ui->display.view)) : 0;
        widen(&name_width, width, page->pane.width / 2);
    }
    const char *age_above = "";
    for (int line = 0; line < page->pane.height; line++) {
        size_t index = page->stack_top + (size_t)line;
        if ((size_t)line > page->fold_at)
            index += page->folded;
        if (index >= page->stack.count)
            break;
        const struct stack_line *item = &page->stack.items[index];
        writer = line_writer_at(canvas, &page->pane, line);
        line_writer_split(&writer, 1);
        if (page->folded && (size_t)line == page->fold_at) {
            LINE_PUTF(&writer, STYLE_BOLD, "   [%zu more lines]", page->folded + 1);
            continue;
        }
        if (!item->frame) {
            LINE_PUTF(&writer, item->kind == NOTE_CAVEAT ? STYLE_ALERT : STYLE_BOLD, "   [%s]",
                      item->note);
            continue;
        }
        size_t depth = thread_page_depth(page, item->frame);
        const char *age = age_text(&writer, &ui->snapshot->thread_table,
                                   thread_stats_unchanged_since(thread, depth));
        if (strcmp(age, age_above) != 0 && line_writer_room(&writer) > WIDTH_FOR_FRAME_AGE)
            line_writer_put_right(&writer, STYLE_ALERT, LINE_TEXT(&writer, " %s ", age));
        age_above = age;
        paint_frame(&writer, item->frame, &ui->display.view, name_width);
    }
}

void paint_threads(struct canvas *canvas, const struct ui_state *ui)
{
    const struct thread_page *page = &ui->threads;
    if (!page->rows.count) {
        paint_empty_page(canvas, ui, &ui->body);
        return;
    }
    struct thread_columns columns = choose_columns(ui);
    struct line_writer writer = paint_heading(canvas, ui, &page->area);
    paint_titles(&writer, &columns, &page->sorting);
    if (page->rows.count > (size_t)page->area.height && page->area.width >= WIDTH_FOR_ROW_NUMBER) {
        writer = paint_heading(canvas, ui, &page->area);
        line_writer_put_right(&writer, STYLE_HEADING,
                              LINE_TEXT(&writer, " %zu/%zu ", page->cursor + 1, page->rows.count));
    }
    for (int line = 0; line < page->area.height; line++) {
        size_t index = page->top + (size_t)line;
        if (index >= page->rows.count)
            break;
        writer = paint_row(canvas, &page->area, line, index == page->cursor);
        paint_thread(&writer, ui, &columns, &page->rows.items[index]);
    }
    struct rect divider = {
        .x = page->pane.x - 1, .y = ui->body.y, .width = 1, .height = ui->body.height};
    for (int line = 0; page->pane.x && line < divider.height; line++) {
        writer = line_writer_at(canvas, &divider, line);
        line_writer_put(&writer, STYLE_DIM, "│");
    }
    paint_stack(canvas, ui);
}

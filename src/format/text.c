/* The dump for people. */
#include <string.h>

#include "lwpstack/format.h"

#define MAX_TID_RANGES 8
#define MAX_NAMES 3
#define MAX_COMMAND_BYTES 200

enum style {
    PLAIN,
    BOLD,
    DIM,
    PYTHON,
    ALERT
};

struct printer {
    FILE *out;
    const struct format_options *options;
    struct arena *arena;
};

/* All text goes through here, so none reaches the terminal unescaped. Returns the columns used. */
static size_t put(struct printer *printer, enum style style, const char *text)
{
    static const char *const codes[] = {
        [BOLD] = "1", [DIM] = "2", [PYTHON] = "1;32", [ALERT] = "1;33"};
    bool styled = printer->options->color && style != PLAIN && *text;
    if (styled)
        fprintf(printer->out, "\033[%sm", codes[style]);
    size_t columns = text_print(printer->out, text);
    if (styled)
        fputs("\033[0m", printer->out);
    return columns;
}

#define PUTF(printer, style, ...) put(printer, style, arena_printf((printer)->arena, __VA_ARGS__))

static void put_place(struct printer *printer, const struct frame *frame)
{
    bool python = frame->kind == FRAME_PYTHON;
    if (!python)
        put(printer, DIM, label_module(frame) ?: "(in no file)");
    if (frame->file) {
        const char *file = label_file(frame, &printer->options->view);
        put(printer, PLAIN, python ? "" : "  ");
        if (frame->line)
            file = arena_printf(printer->arena, "%s:%d", file, frame->line);
        put(printer, python ? PLAIN : DIM, file);
    }
    if (frame->inlined)
        put(printer, DIM, "  (inlined)");
}

static void put_frame(struct printer *printer, const struct frame *frame)
{
    enum style style = frame->kind == FRAME_PYTHON ? PYTHON : frame->plumbing ? DIM : PLAIN;
    const char *name = label_function(frame, &printer->options->view, printer->arena);
    put(printer, PLAIN, "  ");
    put(printer,
        frame->kind == FRAME_PYTHON ? PYTHON
        : frame->guessed            ? ALERT
                                    : PLAIN,
        label_mark(frame));
    fprintf(printer->out, "%*s", label_padding(put(printer, style, name)), "");
    put_place(printer, frame);
    putc('\n', printer->out);
    for (size_t i = 0; frame->locals && i < frame->locals->count; i++) {
        PUTF(printer, PLAIN, "         %s = ", frame->locals->items[i].name);
        put(printer, DIM, frame->locals->items[i].value);
        putc('\n', printer->out);
    }
}

static void put_stack(struct printer *printer, const struct thread *thread)
{
    static const enum style styles[] = {
        [NOTE_REPEAT] = BOLD, [NOTE_CAVEAT] = ALERT, [NOTE_ASIDE] = DIM};
    listing lines = listing_of(thread, &printer->options->view, printer->arena);
    FOR_EACH (line, &lines) {
        if (line->frame) {
            put_frame(printer, line->frame);
            continue;
        }
        put(printer, PLAIN, "     ");
        PUTF(printer, styles[line->kind], "[%s]", line->note);
        putc('\n', printer->out);
    }
}

static void put_tids(struct printer *printer, const struct group *group)
{
    const struct thread **threads = group->threads.items;
    size_t count = group->threads.count;
    for (size_t first = 0, ranges = 0; first < count; ranges++) {
        if (ranges == MAX_TID_RANGES) {
            PUTF(printer, PLAIN, " and %zu more", count - first);
            break;
        }
        size_t last = first;
        while (last + 1 < count && threads[last + 1]->tid == threads[last]->tid + 1)
            last++;
        PUTF(printer, BOLD, "%s%d", first ? "," : "", threads[first]->tid);
        if (last > first)
            PUTF(printer, BOLD, "-%d", threads[last]->tid);
        first = last + 1;
    }
}

static void put_names(struct printer *printer, const struct group *group)
{
    const char *names[MAX_NAMES];
    size_t count = 0;
    FOR_EACH (thread, &group->threads) {
        size_t i = 0;
        if (!(*thread)->name)
            continue;
        while (i < count && strcmp(names[i], (*thread)->name) != 0)
            i++;
        if (i < count)
            continue;
        if (count == MAX_NAMES) {
            put(printer, PLAIN, ", …");
            return;
        }
        PUTF(printer, PLAIN, "%s \"%s\"", count ? "," : "", (*thread)->name);
        names[count++] = (*thread)->name;
    }
}

static void put_group(struct printer *printer, const struct group *group)
{
    const struct thread *first = group->threads.items[0];
    putc('\n', printer->out);
    if (group->threads.count == 1)
        put(printer, BOLD, "Thread ");
    else
        PUTF(printer, BOLD, "%zu threads ", group->threads.count);
    put_tids(printer, group);
    if (group->threads.count == 1 && first->inner_tid)
        PUTF(printer, PLAIN, " (%d inside)", first->inner_tid);
    put_names(printer, group);
    put(printer, PLAIN, "  ");
    put(printer, ALERT, label_duties(first, printer->arena));
    put(printer, first->state == 'D' ? ALERT : PLAIN, label_state(first->state, printer->arena));
    putc('\n', printer->out);
    put_stack(printer, first);
}

static void put_tasks(struct printer *printer, const struct process *process)
{
    /* A task has nothing but Python frames. */
    struct format_options options = *printer->options;
    struct printer own = {printer->out, &options, printer->arena};
    options.view.frames = FRAMES_PYTHON;
    group_list groups = group_threads(&process->tasks, &options.view, options.group, own.arena);
    if (!groups.count)
        fputs("\nNo asyncio task is suspended.\n", own.out);
    FOR_EACH (group, &groups) {
        putc('\n', own.out);
        if (group->threads.count == 1)
            put(&own, BOLD, "Task");
        else
            PUTF(&own, BOLD, "%zu tasks", group->threads.count);
        put_names(&own, group);
        putc('\n', own.out);
        put_stack(&own, group->threads.items[0]);
    }
}

static void put_command(struct printer *printer, const struct process *process)
{
    size_t room = printer->options->view.full_names ? SIZE_MAX : MAX_COMMAND_BYTES;
    FOR_EACH (word, &process->cmdline) {
        size_t length = text_whole_length(*word, strnlen(*word, room));
        put(printer, PLAIN, " ");
        put(printer, PLAIN, arena_strndup(printer->arena, *word, length));
        if ((*word)[length]) {
            put(printer, PLAIN, "…");
            return;
        }
        room -= min_u64(room, length + 1);
    }
}

static void put_process(struct printer *printer, const struct process *process)
{
    PUTF(printer, BOLD, "Process %d ", process->pid);
    put_command(printer, process);
    put(printer, PLAIN, "  (");
    if (process->python_version)
        PUTF(printer, PLAIN, "CPython %s, ", process->python_version);
    PUTF(printer, PLAIN, "%zu thread%s", process->threads.count,
         process->threads.count == 1 ? "" : "s");
    if (process->pause > 0)
        PUTF(printer, PLAIN, ", paused %.*f ms)", process->pause < MILLISECOND ? 2 : 1,
             (double)process->pause / MILLISECOND);
    else
        put(printer, PLAIN, process->pause ? ")" : ", not paused)");
    putc('\n', printer->out);

    group_list groups = group_threads(&process->threads, &printer->options->view,
                                      printer->options->group, printer->arena);
    FOR_EACH (group, &groups)
        put_group(printer, group);
    if (process->tasks_read)
        put_tasks(printer, process);
}

void format_text(FILE *out, const struct snapshot *snapshot, const struct format_options *options)
{
    SCOPED_ARENA(arena);
    struct printer printer = {out, options, &arena};
    FOR_EACH (process, &snapshot->processes) {
        if (process != snapshot->processes.items)
            putc('\n', out);
        put_process(&printer, process);
    }
}

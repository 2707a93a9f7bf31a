#include "printer.h"

struct printer printer_new(FILE *out, const struct snapshot *snapshot,
                           const struct format_options *options, struct arena *arena)
{
    return (struct printer){out, options, arena, snapshot, snapshot_spans_hosts(snapshot)};
}

size_t put(struct printer *printer, enum style style, const char *text)
{
    static const char *const codes[] = {
        [BOLD] = "1", [DIM] = "2", [PYTHON] = "1;32", [ALERT] = "1;33", [PROBLEM] = "1;31"};
    bool styled = printer->options->color && style != PLAIN && *text;
    if (styled)
        fprintf(printer->out, "\033[%sm", codes[style]);
    size_t columns = text_print(printer->out, text);
    if (styled)
        fputs("\033[0m", printer->out);
    return columns;
}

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

void put_frame(struct printer *printer, const struct frame *frame, bool aligned)
{
    enum style style = frame->kind == FRAME_PYTHON ? PYTHON : frame->plumbing ? DIM : PLAIN;
    const char *name = label_function(frame, &printer->options->view, printer->arena);
    put(printer,
        frame->kind == FRAME_PYTHON ? PYTHON
        : frame->guessed            ? ALERT
                                    : PLAIN,
        label_mark(frame));
    size_t columns = put(printer, style, name);
    fprintf(printer->out, "%*s", aligned ? label_padding(columns) : 2, "");
    put_place(printer, frame);
}

const char *printer_processes(struct printer *printer, const thread_ref_list *members)
{
    SCOPED_ARENA(scratch);
    process_refs processes = {0};
    FOR_EACH (member, members) {
        if (member == members->items || member->process != member[-1].process)
            *LIST_PUSH(&scratch, &processes) = member->process;
    }
    return processes_text(&processes, true, printer->many_hosts, printer->arena);
}

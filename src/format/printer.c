/* Writes escaped and colored text, and single frames, for the text and tree formats. */
#include "printer.h"

#include <stdlib.h>
#include <string.h>

#include "markup.h"

static size_t count_lines(const char *text)
{
    size_t count = 0;
    for (; (text = strchr(text, '\n')); text++)
        count++;
    return count;
}

static bool has_crash(const struct snapshot *snapshot)
{
    FOR_EACH (process, &snapshot->processes) {
        if (process->crash.tid)
            return true;
    }
    return false;
}

void printer_write_dump(FILE *out, const struct snapshot *snapshot,
                        const struct format_options *options, void (*put_dump)(struct printer *))
{
    SCOPED_ARENA(arena);
    struct format_options for_people = format_options_for_people(options);
    for_people.view.hides_libc_lines = options->view.frames == FRAMES_MIXED && !has_crash(snapshot);
    struct printer printer = {.out = out,
                              .options = &for_people,
                              .arena = &arena,
                              .snapshot = snapshot,
                              .many_hosts = snapshot_spans_hosts(snapshot)};
    if (!options->terminal_rows) {
        put_dump(&printer);
        return;
    }
    char *text;
    size_t size;
    printer.out = check_allocation(open_memstream(&text, &size));
    put_dump(&printer);
    fflush(printer.out);
    if (count_lines(text) >= (size_t)options->terminal_rows)
        text_header_put_headline(&printer);
    fclose(printer.out);
    fwrite(text, 1, size, out);
    free(text);
}

static size_t put_html(FILE *out, enum printer_style style, const char *text)
{
    static const char *const classes[] = {[STYLE_BOLD] = "bold",
                                          [STYLE_DIM] = "dim",
                                          [STYLE_PYTHON] = "python",
                                          [STYLE_WARNING] = "caveat",
                                          [STYLE_ERROR] = "error"};
    if (style == STYLE_PLAIN || !*text)
        return markup_put_text(out, text);
    fprintf(out, "<span class=%s>", classes[style]);
    size_t columns = markup_put_text(out, text);
    fputs("</span>", out);
    return columns;
}

size_t printer_put(struct printer *printer, enum printer_style style, const char *text)
{
    if (printer->is_html)
        return put_html(printer->out, style, text);
    /* The parameters of the ANSI SGR sequence: 1 is bold, 2 dim, 31 red, 32 green and 33 yellow. */
    static const char *const sgr_codes[] = {[STYLE_BOLD] = "1",
                                            [STYLE_DIM] = "2",
                                            [STYLE_PYTHON] = "1;32",
                                            [STYLE_WARNING] = "1;33",
                                            [STYLE_ERROR] = "1;31"};
    bool styled = printer->options->color && style != STYLE_PLAIN && *text;
    if (styled)
        fprintf(printer->out, "\033[%sm", sgr_codes[style]);
    size_t columns = text_print(printer->out, text);
    if (styled)
        fputs("\033[0m", printer->out);
    return columns;
}

static void put_module_and_file(struct printer *printer, const struct frame *frame)
{
    bool python = frame->kind == FRAME_PYTHON;
    if (!python)
        printer_put(printer, STYLE_DIM, label_module(frame) ?: "(in no file)");
    if (frame->file && view_shows_line(&printer->options->view, frame)) {
        const char *file = label_file(frame, &printer->options->view);
        printer_put(printer, STYLE_PLAIN, python ? "" : "  ");
        if (frame->line)
            file = arena_printf(printer->arena, "%s:%d", file, frame->line);
        printer_put(printer, python ? STYLE_PLAIN : STYLE_DIM, file);
    }
    if (frame->inlined)
        printer_put(printer, STYLE_DIM, "  (inlined)");
}

void printer_put_frame(struct printer *printer, const struct frame *frame, bool aligned)
{
    enum printer_style mark_style = frame->guessed ? STYLE_WARNING : STYLE_PLAIN;
    enum printer_style name_style = frame->plumbing ? STYLE_DIM : STYLE_PLAIN;
    if (frame->kind == FRAME_PYTHON) {
        mark_style = STYLE_PYTHON;
        name_style = STYLE_PYTHON;
    }
    const char *name = label_function(frame, &printer->options->view, printer->arena);
    printer_put(printer, mark_style, label_frame_prefix(frame));
    size_t columns = printer_put(printer, name_style, name);
    fprintf(printer->out, "%*s", aligned ? label_padding(columns) : 2, "");
    put_module_and_file(printer, frame);
}

const char *printer_processes_text(struct printer *printer, const thread_ref_list *refs)
{
    SCOPED_ARENA(scratch);
    process_refs processes = {0};
    FOR_EACH (ref, refs) {
        if (ref == refs->items || ref->process != ref[-1].process)
            *LIST_PUSH(&scratch, &processes) = ref->process;
    }
    return processes_text(&processes, true, printer->many_hosts, printer->arena);
}

/* Writes the pieces that the sections of a profile's summary share. See profile_printer.h. */
#include "profile_printer.h"

#include <stdlib.h>

#define MAX_SOURCE_NOTES 3

void profile_printer_init(struct profile_printer *printer, FILE *out, const struct profile *profile,
                          const struct format_options *options)
{
    *printer = (struct profile_printer){
        .out = out,
        .profile = profile,
        .options = format_options_for_people(options),
        .sources = {.profile = profile, .options = &printer->options, .arena = &printer->arena}};
    FOR_EACH (row, &profile->rows)
        printer->thread_time += (*row)->thread->task_kind ? 0 : (*row)->time;
}

void profile_printer_clear(struct profile_printer *printer)
{
    arena_clear(&printer->arena);
}

double percent_of(int64_t part, int64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

void profile_printer_heading(const struct profile_printer *printer, const char *title,
                             const char *columns)
{
    fputs(printer->options.color ? "\n\033[1m" : "\n", printer->out);
    text_print(printer->out, title);
    fprintf(printer->out, "%s\n%s", printer->options.color ? "\033[0m" : "", columns);
}

const char *profile_printer_line_name(struct profile_printer *printer, const struct frame *frame)
{
    const char *name = frame_text(frame, &printer->arena);
    if (frame->line >= 0)
        return name;
    return arena_printf(&printer->arena, "%s (%s, line %d of the baseline)", frame->function,
                        text_basename(frame->file ?: ""), abs(frame->line));
}

void profile_printer_put_line(struct profile_printer *printer, const struct frame *frame,
                              size_t width)
{
    size_t columns = text_print(printer->out, profile_printer_line_name(printer, frame));
    const char *text = source_finder_line(&printer->sources, frame);
    if (text) {
        fprintf(printer->out, "%*s  ", (int)(width - min_u64(width, columns)), "");
        text_print(printer->out, text);
    }
    putc('\n', printer->out);
}

void profile_printer_put_function(struct profile_printer *printer, const struct frame *frame,
                                  bool guessed)
{
    fputs(guessed ? " ? " : label_frame_prefix(frame), printer->out);
    size_t columns = text_print(printer->out, frame->function);
    const char *where = label_file_or_module(frame, &printer->options.view, &printer->arena);
    if (where) {
        fprintf(printer->out, "%*s", label_padding(columns), "");
        text_print(printer->out, where);
    }
    putc('\n', printer->out);
}

void profile_printer_put_source_notes(struct profile_printer *printer)
{
    size_t count = 0;
    FOR_EACH (item, &printer->sources.files) {
        const struct found_source *file = *item;
        if (file->status == SOURCE_CHECKED || file->status == SOURCE_HIDDEN ||
            count++ >= MAX_SOURCE_NOTES)
            continue;
        fputs("  ", printer->out);
        text_print(printer->out, file->name);
        fprintf(printer->out, ": %s\n", source_status_text(file->status));
    }
}

const char *profile_period_text(const struct profile *profile, struct arena *arena)
{
    return arena_printf(arena, "%s from %s",
                        clock_format_duration(arena, profile->end - profile->start),
                        clock_format_local(arena, profile->start, profile->utc_offset));
}

/* Escaping, colors and the frame of a page. See markup.h. */
#include "markup.h"

#include <stdlib.h>
#include <string.h>

/* The build makes these rows from the files of src/format/web. */
static const struct web_asset {
    const char *name, *contents;
} assets[] = {
#include "web_assets.inc"
};

size_t markup_put_text(FILE *out, const char *text)
{
    SCOPED_ARENA(scratch);
    size_t columns = 0;
    for (const char *at = text_printable(&scratch, text); *at; at++) {
        if (strchr("<>&\"'", *at))
            fprintf(out, "&#%d;", *at);
        else
            putc_unlocked(*at, out);
        columns += (*at & 0xc0) != 0x80;
    }
    return columns;
}

void markup_put_lines(FILE *out, const char *text)
{
    SCOPED_ARENA(scratch);
    for (char *rest = arena_strdup(&scratch, text), *line; (line = strsep(&rest, "\n"));) {
        markup_put_text(out, line);
        fputs(rest ? "\n" : "", out);
    }
}

void markup_put_assets(FILE *out, const char *const *names)
{
    for (; *names; names++) {
        for (size_t i = 0; i < COUNT_OF(assets); i++) {
            if (strcmp(assets[i].name, *names) == 0)
                fputs(assets[i].contents, out);
        }
    }
}

const char *markup_time_color(enum time_kind kind)
{
    static const char *const colors[TIME_KINDS] = {
        [TIME_PYTHON] = "#5b9ff0",    [TIME_NATIVE] = "#f5a54c",    [TIME_UNSAMPLED] = "#c4b29b",
        [TIME_GIL] = "#f07ca0",       [TIME_LOCK] = "#b596ea",      [TIME_IO] = "#4cc4b0",
        [TIME_SLEEP] = "#a9c95e",     [TIME_CHILD] = "#c9a36b",     [TIME_RANKS] = "#dc8fdc",
        [TIME_GPU] = "#6cc96c",       [TIME_PROCESSOR] = "#f2705f", [TIME_OTHER_WAIT] = "#a9afb8",
        [TIME_SUSPENDED] = "#86cbdd",
    };
    return colors[kind];
}

const char *markup_frame_color(const struct frame *frame, struct arena *arena)
{
    int shade = (int)(text_hash(0, frame->function) >> 8 & 15);
    if (frame->kind == FRAME_NOTE) {
        for (enum time_kind kind = 0; kind < TIME_KINDS; kind++) {
            if (text_equal(frame->function, time_kind_wordings[kind].note))
                return markup_time_color(kind);
        }
        return "#d2d2d2";
    }
    if (frame->plumbing)
        return "#d3dce8";
    if (frame->kind != FRAME_PYTHON)
        return arena_printf(arena, "#fa%02x%02x", 170 + shade * 2, 95 + shade * 2);
    if (frame->origin == OWN_PYTHON)
        return arena_printf(arena, "#%02x%02xf5", 100 + shade, 165 + shade);
    return arena_printf(arena, "#%02x%02xf7", 175 + shade, 205 + shade);
}

void markup_begin_page(FILE *out, const char *title)
{
    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "script-src 'unsafe-inline'; style-src 'unsafe-inline'\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>",
          out);
    markup_put_text(out, title);
    fputs("</title>\n<style>\n", out);
    markup_put_assets(out, (const char *[]){"page.css", "flame_graph.css", NULL});
    fputs("</style>\n</head>\n<body>\n", out);
}

/* In a script element, a < could begin its end tag. In JSON it can only be in a string. */
static int write_json(const char *bytes, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '<')
            fputs("\\u003c", out);
        else
            putc_unlocked(bytes[i], out);
    }
    return 0;
}

void markup_end_page(FILE *out, json_t *data, const char *const *scripts)
{
    fputs("<script type=\"application/json\" id=\"data\">", out);
    json_dump_callback(data, write_json, out,
                       JSON_COMPACT | JSON_PRESERVE_ORDER | JSON_REAL_PRECISION(7));
    json_decref(data);
    fputs("</script>\n<script>\n", out);
    markup_put_assets(out, scripts);
    fputs("</script>\n</body>\n</html>\n", out);
}

json_t *markup_json_text(const char *text)
{
    SCOPED_ARENA(scratch);
    return text ? jsonv_text(text_printable(&scratch, text)) : json_null();
}

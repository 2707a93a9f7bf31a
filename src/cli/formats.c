/* The table of output formats, and choosing one by name or by a file's extension. */
#include <string.h>
#include <strings.h>

#include "py_spy.h"

#define JSON_LINES_ENDING ".jsonl"

/* The first row that matches is used, so ".trace.json" must come before ".json". */
static const struct format formats[] = {
    {"lwps", ".lwps", .binary = false},
    {"text", ".txt", .write_snapshot = format_text},
    {"text", ".txt", .write_profile = format_summary, .for_people = true},
    {"summary", NULL, .write_profile = format_summary, .for_people = true},
    {"folded", ".folded", .write_profile = format_folded},
    {"flamegraph", ".svg", .write_profile = format_flamegraph, .for_people = true},
    {"html", ".html", .write_profile = format_html_profile, .for_people = true,
     .needs_timeline = true},
    {"html", ".htm", .write_profile = format_html_profile, .for_people = true,
     .needs_timeline = true},
    {"speedscope", ".speedscope.json", .write_profile = format_speedscope, .needs_spans = true},
    {"speedscope", ".speedscope", .write_profile = format_speedscope, .needs_spans = true},
    {"pprof", ".pb.gz", .write_profile = format_pprof, .binary = true},
    {"pprof", ".pprof", .write_profile = format_pprof, .binary = true},
    {"trace", ".trace.json", .write_profile = format_chrome_trace, .needs_spans = true},
    {"json", ".json", .write_snapshot = format_json, .is_json_dump = true},
    {"json", JSON_LINES_ENDING, .write_snapshot = format_json, .is_json_dump = true},
    {"gdb", NULL, .write_snapshot = format_gdb},
    {"tree", NULL, .write_snapshot = format_tree},
    {"abrt", NULL, .write_snapshot = format_abrt},
    {"json-wrapped", NULL, .write_snapshot = format_json_wrapped, .is_json_dump = true},
    {"html", ".html", .write_snapshot = format_html_dump},
    {"html", ".htm", .write_snapshot = format_html_dump},
};

/* Endings that promise what lwpstack cannot write: a way of packing, and a format. */
static const char *const packed_endings[] = {".zst",  ".zstd", ".xz", ".bz2", ".lz4",
                                             ".lzma", ".zip",  ".7z", ".tar", ".tgz"};
static const char *const foreign_endings[] = {".pdf", ".png", ".jpg",  ".jpeg", ".svgz",
                                              ".csv", ".xml", ".yaml", ".yml",  ".pb"};

/* Whether the name has this ending, in any letter case, perhaps with .gz after it. */
static bool has_ending(const char *path, const char *ending)
{
    size_t length = strlen(path), size = strlen(ending);
    if (length >= size && strcasecmp(path + length - size, ending) == 0)
        return true;
    length -= output_name_is_gzip(path) ? strlen(GZIP_ENDING) : 0;
    return length >= size && strncasecmp(path + length - size, ending, size) == 0;
}

static const char *find_ending(const char *path, const char *const *endings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (has_ending(path, endings[i]))
            return endings[i];
    }
    return NULL;
}

static bool has_kind(const struct format *format, unsigned kinds)
{
    if (format->write_snapshot)
        return kinds & FORMATS_SNAPSHOT;
    if (format->write_profile)
        return kinds & FORMATS_PROFILE;
    return kinds & FORMATS_RECORDING;
}

static const struct format *find_by_name(const char *name, unsigned kinds)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (has_kind(&formats[i], kinds) && strcmp(name, formats[i].name) == 0)
            return &formats[i];
    }
    return NULL;
}

static const struct format *find_by_extension(const char *path, unsigned kinds)
{
    /* A recording is JSON lines too, so where one can be written, that ending chooses nothing. */
    if (kinds & FORMATS_RECORDING && has_ending(path, JSON_LINES_ENDING))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (has_kind(&formats[i], kinds) && formats[i].extension &&
            has_ending(path, formats[i].extension))
            return &formats[i];
    }
    return NULL;
}

static const char *list_names(unsigned kinds, struct arena *arena)
{
    const char *list = NULL;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (find_by_name(formats[i].name, kinds) == &formats[i])
            list = list ? arena_printf(arena, "%s, %s", list, formats[i].name) : formats[i].name;
    }
    return list;
}

struct error *format_choose(const struct options *options, unsigned kinds, const char *fallback,
                            const struct format **format)
{
    SCOPED_ARENA(arena);
    const char *path = options->output ?: "";
    *format =
        options->format ? find_by_name(options->format, kinds) : find_by_extension(path, kinds);
    if (!*format && options->format)
        return py_spy_suggest_format(error_new(ERROR_USAGE,
                                               "bad --format '%s': it must be one of %s",
                                               options->format, list_names(kinds, &arena)),
                                     options->format);
    const char *packed = find_ending(path, packed_endings, COUNT_OF(packed_endings));
    if (packed)
        return error_set_remedy(
            error_new(ERROR_USAGE, "cannot write %s: lwpstack makes no %s files", path, packed),
            "A name that ends in .gz is compressed with gzip.");
    if (!(kinds & FORMATS_RECORDING) && find_by_extension(path, FORMATS_RECORDING))
        return error_set_remedy(
            error_new(ERROR_USAGE, "cannot write %s: that is a recording's name", path),
            "Choose another name, so that no recording is lost.");
    if (!*format && find_by_extension(path, ~0U))
        return error_set_remedy(
            error_new(ERROR_USAGE, "cannot write %s: its extension is for another kind of output",
                      path),
            "Choose a format with -f: %s.", list_names(kinds, &arena));
    const char *foreign = find_ending(path, foreign_endings, COUNT_OF(foreign_endings));
    if (!*format && foreign)
        return error_set_remedy(
            error_new(ERROR_USAGE, "cannot write %s: lwpstack makes no %s files", path, foreign),
            "Choose another name, or a format with -f: %s.", list_names(kinds, &arena));
    if (!*format)
        *format = find_by_name(fallback, kinds);
    return NULL;
}

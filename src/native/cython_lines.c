/* Maps a line of the C file that Cython has generated to the line of Cython source. Before the code
 * of each statement, that file has a comment with the source's name and line, and a few lines of
 * it.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"
#include "lwpstack/model_code.h"
#include "lwpstack/model_source.h"
#include "module.h"

#define MAX_C_FILE_BYTES ((size_t)128 << 20)
#define MARKER_START "/* \""
/* This ends the line of the quoted source that the marker is for. */
#define MARKED_LINE_END "# <<<<<<<<<<<<<<"

struct cython_marker {
    int c_line, line;
    const char *file;
};

struct cython_function {
    int c_line;
    const char *symbol;
    const char *name; /* that of the `def` in the marker before it, or NULL */
};

struct cython_file {
    const char *name; /* as the debug information has it */
    LIST(struct cython_marker) markers;
    LIST(struct cython_function) functions;
};

struct cython_source {
    const char *name, *path;
};

struct cython_parser {
    struct module *module;
    struct cython_file *file;
    const char *folders[2]; /* the compiler's working directory, and the C file's folder */
    LIST(struct cython_source) sources;
    const char *def_name;
};

/* Source names are relative to where Cython ran, which is mostly where the compiler did. */
static const char *locate_source(struct cython_parser *parser, const char *name)
{
    struct arena *arena = &parser->module->shared->arena;
    FOR_EACH (source, &parser->sources) {
        if (strcmp(source->name, name) == 0)
            return source->path;
    }
    struct cython_source *source = LIST_PUSH(arena, &parser->sources);
    source->name = source->path = arena_strdup(arena, name);
    for (size_t i = 0; i < COUNT_OF(parser->folders) && *source->path != '/'; i++) {
        const char *path =
            arena_printf(arena, "%s/%s", parser->folders[i], i ? text_basename(name) : name);
        int fd CLEANUP(fd_close) = target_open_file(parser->module->modules->target, path);
        source->path = fd >= 0 ? path : source->path;
    }
    return source->path;
}

static void parse_marker(struct cython_parser *parser, char *name, int c_line)
{
    char *end = strstr(name, "\":");
    long line = end ? strtol(end + strlen("\":"), NULL, 10) : 0;
    if (line < 1 || line > INT32_MAX)
        return;
    *end = '\0';
    parser->def_name = NULL;
    *LIST_PUSH(&parser->module->shared->arena, &parser->file->markers) =
        (struct cython_marker){c_line, (int)line, locate_source(parser, name)};
}

static void parse_line(struct cython_parser *parser, char *line, int c_line)
{
    struct arena *arena = &parser->module->shared->arena;
    size_t indentation = strspn(line, " ");
    if (text_starts_with(line + indentation, MARKER_START)) {
        parse_marker(parser, line + indentation + strlen(MARKER_START), c_line);
    } else if (line[indentation] == '*') {
        const char *def = strstr(line, MARKED_LINE_END) ? strstr(line, " def ") : NULL;
        if (def)
            parser->def_name =
                arena_strndup(arena, def + strlen(" def "), strcspn(def + strlen(" def "), "( "));
    } else if (!indentation && *line != '#') {
        /* A definition or a prototype. A function's name is the word before its first bracket. */
        const char *end = strchr(line, '('), *start = end;
        while (start && start > line && !strchr(" *", start[-1]))
            start--;
        if (start && text_starts_with(start, "__pyx_"))
            *LIST_PUSH(arena, &parser->file->functions) = (struct cython_function){
                c_line, arena_strndup(arena, start, (size_t)(end - start)), parser->def_name};
    }
}

/* With `built`, a file that has been changed since that time is refused. */
static bool parse_file(struct cython_parser *parser, const char *path, time_t built)
{
    SCOPED_ARENA(scratch);
    struct stat status;
    int fd CLEANUP(fd_close) = target_open_file(parser->module->modules->target, path);
    if (fd < 0 || BLOCKING(fstat(fd, &status)) != 0 || (size_t)status.st_size > MAX_C_FILE_BYTES ||
        (built && status.st_mtime > built))
        return false;
    char *text = arena_reserve(&scratch, (size_t)status.st_size + 1);
    if (BLOCKING(pread(fd, text, (size_t)status.st_size, 0)) != status.st_size)
        return false;
    text[status.st_size] = '\0';
    parser->folders[1] = arena_strndup(&scratch, path, (size_t)(text_basename(path) - path) - 1);
    int c_line = 0;
    for (char *line; (line = strsep(&text, "\n"));)
        parse_line(parser, line, ++c_line);
    return true;
}

/* Returns 1 if that is unknown, so that every file counts as newer. */
static time_t time_of_build(struct module *module)
{
    struct stat status;
    int fd CLEANUP(fd_close) =
        target_open_mapped_file(module->modules->target, &module->image.mapping, 0);
    return fd >= 0 && BLOCKING(fstat(fd, &status)) == 0 ? status.st_mtime : 1;
}

/* The file is where it was compiled, or else beside the module, as a wheel installs it. */
static const struct cython_file *find_file(struct module *module,
                                           const struct source_location *location)
{
    FOR_EACH (known, &module->shared->cython_files) {
        if (text_equal((*known)->name, location->file))
            return *known;
    }
    SCOPED_ARENA(scratch);
    struct cython_file *file = arena_alloc(&module->shared->arena, sizeof(*file));
    file->name = arena_strdup(&module->shared->arena, location->file);
    *LIST_PUSH(&module->shared->arena, &module->shared->cython_files) = file;
    struct cython_parser parser = {
        .module = module, .file = file, .folders = {location->directory ?: ""}};
    const char *path = module_path(module), *compiled = location->file;
    if (*compiled != '/')
        compiled = arena_printf(&scratch, "%s/%s", parser.folders[0], compiled);
    const char *beside = arena_printf(&scratch, "%.*s%s", (int)(text_basename(path) - path), path,
                                      text_basename(compiled));
    if (*compiled == '/' && !parse_file(&parser, compiled, time_of_build(module)) &&
        *beside == '/' && origin_is_package_path(beside))
        parse_file(&parser, beside, 0);
    return file;
}

void cython_map_line(struct module *module, const struct source_location *location,
                     struct frame *frame)
{
    if (!frame->file || !location->function || !text_starts_with(location->function, "__pyx_") ||
        frame_is_cython(frame))
        return;
    const struct cython_file *file = find_file(module, location);
    const struct cython_function *function = NULL;
    const struct cython_marker *marker = NULL;
    FOR_EACH (each, &file->functions)
        function = each->c_line <= frame->line ? each : function;
    FOR_EACH (each, &file->markers)
        marker = each->c_line <= frame->line ? each : marker;
    /* Unless the function begins where the compiler saw it, this is not the file that it compiled.
     */
    if (!function || !marker || function->c_line != location->function_line ||
        strcmp(function->symbol, location->function) != 0 || !strchr(frame->function, '.') ||
        !frame_is_cython(&(struct frame){.file = marker->file}))
        return;
    frame->file = marker->file;
    frame->line = marker->line;
    /* A generator's symbol has only a number. */
    const char *last = strrchr(frame->function, '.');
    if (last && function->name && text_starts_with(function->symbol, "__pyx_gb_"))
        frame->function =
            arena_printf(&module->shared->arena, "%.*s.%s", (int)(last - frame->function),
                         frame->function, function->name);
}

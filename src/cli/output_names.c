/* Makes the names of output files: expands their placeholders, and numbers them. */
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "cli.h"

bool output_name_is_gzip(const char *path)
{
    const char *dot = path ? strrchr(path, '.') : NULL;
    return dot && strcasecmp(dot, GZIP_ENDING) == 0;
}

/* Returns the value of %`letter`, or NULL if that is not a placeholder. */
static const char *expand_placeholder(char letter, pid_t pid, struct arena *arena)
{
    switch (letter) {
    case 'h':
        return proc_hostname(arena);
    case 'p':
        return arena_printf(arena, "%d", pid);
    case 't':
        return arena_printf(arena, "%lld", (long long)(clock_wall() / SECOND));
    case '%':
        return "%";
    default:
        return NULL;
    }
}

struct error *output_expand_option(struct options *options)
{
    pid_t pid = options->pids.count ? options->pids.items[0] : 0;
    const char *path = output_expand(options->output, pid, &options->arena);
    /* The name uses %p if another PID expands it differently. */
    if (!pid && !text_equal(path, output_expand(options->output, 1, &options->arena)))
        return error_new(ERROR_USAGE, "cannot write %s: here %%p needs a PID on the command line",
                         options->output);
    options->output = path;
    return NULL;
}

const char *output_expand(const char *path, pid_t pid, struct arena *arena)
{
    const char *expanded = "";
    for (const char *percent; path && (percent = strchr(path, '%'));) {
        const char *value = expand_placeholder(percent[1], pid, arena);
        expanded =
            arena_printf(arena, "%s%.*s%s", expanded, (int)(percent - path), path, value ?: "%");
        path = percent + (value ? 2 : 1);
    }
    return path ? arena_printf(arena, "%s%s", expanded, path) : NULL;
}

bool output_has_contents(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size > 0;
}

const char *output_fixed_folder(const char *path, struct arena *arena)
{
    size_t length = (size_t)(text_basename(path) - path);
    for (const char *at = path; (at = strchr(at, '%')) && at < path + length; at += 1 + !!at[1]) {
        if (at[1] != '%' && expand_placeholder(at[1], 0, arena))
            length = (size_t)(at - path);
    }
    while (length && path[length - 1] != '/')
        length--;
    return output_expand(arena_strndup(arena, path, length), 0, arena);
}

const char *output_expand_making_folders(const char *path, pid_t pid, struct arena *arena)
{
    const char *expanded = output_expand(path, pid, arena);
    if (!path)
        return NULL;
    /* A folder that cannot be made shows when the file is opened. */
    for (const char *at = expanded + strlen(output_fixed_folder(path, arena));
         (at = strchr(at, '/')); at++)
        mkdir(arena_strndup(arena, expanded, (size_t)(at - expanded)), 0777);
    return expanded;
}

/* Where the extension begins, which includes a final .gz; or the end of the name. */
static const char *extension_of(const char *path)
{
    const char *base = text_basename(path), *end = base + strlen(base);
    for (int dots = output_name_is_gzip(base) ? 2 : 1; dots && end > base; dots--)
        end = memrchr(base + 1, '.', (size_t)(end - base - 1)) ?: end;
    return end;
}

const char *output_unused_name(const char *path, struct arena *arena)
{
    const char *name = path;
    for (int number = 2; name && strcmp(name, "-") != 0 && output_has_contents(name); number++) {
        const char *extension = extension_of(path);
        name = arena_printf(arena, "%.*s.%d%s", (int)(extension - path), path, number, extension);
    }
    return name;
}

/* `lwpstack report`: opens the files and chooses the kind of report. The other report_*.c files
 * each make one kind. */
#include <unistd.h>

#include "cli.h"

struct error *report_open_input(struct options *options, size_t index, struct input_file **source)
{
    *source = options->inputs ? options->inputs[index] : NULL;
    if (*source)
        options->inputs[index] = NULL;
    else
        TRY(input_file_open(options->files.items[index], source));
    struct error *error = input_file_check_unpacked(*source);
    if (error)
        input_file_close(*source);
    return error;
}

/* Whether the files are JSON dumps or recordings. The first file that is either one decides. If
 * none is, the result is FILE_PACKED or FILE_FOREIGN. The files opened here stay open in
 * `options->inputs`, because a pipe cannot be read twice. */
static enum file_kind kind_of_inputs(struct options *options)
{
    enum file_kind fallback = FILE_FOREIGN;
    options->inputs =
        arena_alloc(&options->arena, options->files.count * sizeof(struct input_file *));
    for (size_t i = 0; i < options->files.count; i++) {
        error_free(input_file_open(options->files.items[i], &options->inputs[i]));
        enum file_kind kind = options->inputs[i] ? input_file_kind(options->inputs[i]) : FILE_EMPTY;
        if (kind == FILE_DUMP || kind == FILE_RECORDING)
            return kind;
        if (kind == FILE_PACKED)
            fallback = kind;
    }
    return fallback;
}

struct error *report_open_output(const struct options *options, const struct format *format,
                                 struct output *output)
{
    size_t count = options->files.count;
    for (size_t i = 0; i < count + options->baselines.count; i++) {
        const char *path =
            i < count ? options->files.items[i] : options->baselines.items[i - count];
        if (output_is_same_file(options->output, path))
            return error_new(ERROR_USAGE, "cannot write %s: it is one of the files to be read",
                             options->output);
    }
    if (format->binary && (!options->output || text_equal(options->output, "-")) &&
        isatty(STDOUT_FILENO))
        return error_new(ERROR_USAGE, "%s is not for a terminal: add -o NAME%s", format->name,
                         format->extension);
    return output_open(output, options->output, format);
}

static struct error *check_usage(const struct options *options, bool dumps,
                                 const struct format **format)
{
    TRY(format_choose(options, dumps || options->at.text ? FORMATS_SNAPSHOT : FORMATS_PROFILE,
                      "text", format));
    if (!options->files.count && options->baselines.count)
        return error_new(ERROR_USAGE, "--baseline needs two recordings: --baseline OLD NEW");
    if (!options->files.count)
        return error_new(ERROR_USAGE, "no recording or dump was named");
    if (dumps && (options->at.text || options->profile_option))
        return error_new(ERROR_USAGE, "%s is for recordings, and these are dumps",
                         options->profile_option ?: "--at");
    if (options->at.text && options->profile_option)
        return error_new(ERROR_USAGE, "--at shows one moment, so %s does not go with it",
                         options->profile_option);
    if (options->at.text && options->files.count > 1 &&
        (*format)->write_snapshot == format_html_dump)
        return error_set_remedy(
            error_new(ERROR_USAGE, "--at makes a page from one recording only"),
            "Save the moment with -f json, and give that to `lwpstack report`.");
    return report_check_comparison(options, *format);
}

int report_main(struct options *options)
{
    const struct format *format;
    struct output output;
    enum file_kind kind = kind_of_inputs(options);
    bool dumps = kind == FILE_DUMP;
    FOR_EACH (pid, &options->pids)
        *LIST_PUSH(&options->arena, &options->profile.filter.pids) = *pid;
    struct error *error = NULL;
    /* Which formats are allowed depends on what is packed there, so that is the first thing to say.
     */
    for (size_t i = 0; kind == FILE_PACKED && !error && i < options->files.count; i++)
        error = options->inputs[i] ? input_file_check_unpacked(options->inputs[i]) : NULL;
    error = error ?: check_usage(options, dumps, &format) ?: output_expand_option(options);
    if (!error)
        error = report_open_output(options, format, &output);
    int status;
    if (error)
        status = print_error(error);
    else if (dumps)
        status = report_dumps(options, format, &output);
    else if (options->at.text)
        status = report_at(options, format, &output);
    else
        status = report_profile(options, format, &output);
    for (size_t i = 0; i < options->files.count; i++) {
        if (options->inputs[i])
            input_file_close(options->inputs[i]);
    }
    return status;
}

/* Reads the source files that samples refer to, so that a report can tell whether a file that it
 * finds is the one that ran. */
#include <string.h>

#include "exec_image.h"
#include "lwpstack/procfs.h"

#define MAX_SOURCES 2000
/* The text of libraries is kept until there is this much text in all. */
#define MAX_KEPT_BYTES ((size_t)4 << 20)
/* No tick runs while files are read. The rest are left for a later call. */
#define READ_TIME (3 * MILLISECOND)

struct source_request {
    struct exec_image *image;
    struct sampler_context *context;
    struct arena scratch;
};

void sampled_sources_note(struct exec_image *image, struct sampler_context *context,
                          size_t known_frames)
{
    for (size_t i = known_frames; context->options.source && i < context->stacks->frames.count;
         i++) {
        const struct frame *frame = context->stacks->frames.items[i];
        size_t known = intern_count(&image->source_names);
        if (!frame_has_source_file(frame) || known == MAX_SOURCES || image->sources_hang)
            continue;
        const char *name = intern_text(&image->source_names, &image->arena, frame->file);
        if (intern_count(&image->source_names) == known)
            continue;
        bool is_own = frame_is_own_source(frame);
        *LIST_PUSH(&image->arena, is_own ? &image->unread_own_sources : &image->unread_sources) =
            name;
        context->has_new_own_code |= is_own;
    }
}

static bool is_known(const struct sampler_context *context, const char *name, uint32_t checksum)
{
    FOR_EACH (file, &context->sources) {
        if ((*file)->checksum == checksum && text_equal((*file)->name, name))
            return true;
    }
    return false;
}

static void keep_text(struct source_file *file, const text_list *lines,
                      struct sampler_context *context)
{
    FOR_EACH (line, lines) {
        *LIST_PUSH(&context->arena, &file->lines) = arena_strdup(&context->arena, *line);
        context->source_bytes += sizeof(*line) + strlen(*line);
    }
}

static void read_file(struct source_request *request, const char *name, bool is_own)
{
    struct sampler_context *context = request->context;
    struct inferior *inferior = &request->image->inferior;
    arena_reuse(&request->scratch);
    int fd CLEANUP(fd_close) = target_open_source(inferior->target, name);
    text_list lines = source_read_lines(fd, &request->scratch);
    uint32_t checksum = source_checksum(&lines);
    if (!lines.count || context->sources.count == MAX_SOURCES || is_known(context, name, checksum))
        return;
    struct source_file *file = arena_reserve(&context->arena, sizeof(*file));
    *file = (struct source_file){.name = arena_strdup(&context->arena, name), .checksum = checksum};
    const char *folder =
        *name == '/' ? NULL : procfs_read_link(&request->scratch, inferior->pid, "cwd");
    if (folder)
        file->path = arena_printf(&context->arena, "%s/%s", folder, name);
    if (is_own)
        source_compute_line_keys(file, &lines, &context->arena);
    if (context->keeps_source_text && context->source_bytes < MAX_KEPT_BYTES * (is_own ? 2 : 1))
        keep_text(file, &lines, context);
    *LIST_PUSH(&context->arena, &context->sources) = file;
    *LIST_PUSH(&context->arena, &context->tick.sources) = file;
}

static struct error *read_work(struct tracer *tracer, void *context)
{
    struct source_request *request = context;
    text_list *own = &request->image->unread_own_sources, *other = &request->image->unread_sources;
    int64_t deadline = clock_now() + READ_TIME;
    while (own->count || (other->count && clock_now() < deadline)) {
        text_list *names = own->count ? own : other;
        tracer_set_timeout(tracer, request->context->options.timeout);
        read_file(request, names->items[--names->count], names == own);
    }
    return NULL;
}

void sampled_sources_read(struct exec_image *image, struct sampler_context *context)
{
    if (image->sources_hang || (!image->unread_own_sources.count && !image->unread_sources.count))
        return;
    struct source_request request = {.image = image, .context = context};
    struct error *error =
        tracer_run(image->inferior.pid, context->options.timeout, read_work, &request);
    image->sources_hang = error && error->kind == ERROR_TIMEOUT;
    error_free(error);
    arena_clear(&request.scratch);
}

/* Chooses and names frames as py-spy does. See py_spy_frames.h. */
#include "py_spy_frames.h"

#include <inttypes.h>

bool py_spy_shows_frame(const struct py_spy_style *style, const struct frame *frame)
{
    struct view view = {.frames = style->native ? FRAMES_MIXED : FRAMES_PYTHON};
    return view_shows(&view, frame) && !frame->in_parent;
}

static const char *short_path(const struct py_spy_style *style, pid_t pid,
                              const struct frame *frame, const char *path)
{
    if (style->full_filenames)
        return path;
    if (frame->kind != FRAME_PYTHON)
        return text_basename(path);
    return style->shorten(style->context, pid, path) ?: label_file(frame, &(struct view){0});
}

struct frame py_spy_convert_frame(const struct py_spy_style *style, pid_t pid,
                                  const struct frame *frame, struct arena *arena)
{
    bool is_python = frame->kind == FRAME_PYTHON;
    bool has_source = frame->file && (is_python || !path_is_c_library(frame->module));
    bool hides_line = is_python ? style->hides_python_lines : style->hides_native_lines;
    const char *path = has_source ? frame->file : frame->module;
    const char *name =
        frame->function ?: arena_printf(arena, "0x%" PRIx64, frame->address ?: frame->offset);
    const char *unknown = label_module(frame) ?: "?";
    return (struct frame){
        .kind = frame->kind,
        .origin = frame_origin(frame),
        .function = frame->guessed ? arena_printf(arena, "%s [guessed]", name) : name,
        .module = path ?: unknown,
        .file = path ? short_path(style, pid, frame, path) : unknown,
        .line = has_source && !hides_line ? frame->line : 0,
    };
}

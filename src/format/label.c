/* Labels for frames, threads and profiles, which the formats and the live view share. */
#include <inttypes.h>
#include <string.h>

#include "lwpstack/format.h"

/* The width of the column of function names, including at least two spaces after the name. */
#define NAME_COLUMNS 38

/* Shortens the path of an installed package or of the standard library to the part that is
 * imported, as in "torch/nn/module.py". Other paths are returned whole. */
static const char *short_python_path(const struct frame *frame)
{
    const char *path = frame->file;
    if (frame->origin == OWN_PYTHON)
        return path;
    static const char *const roots[] = {"/site-packages/", "/dist-packages/", "/lib/python",
                                        "/lib64/python"};
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        const char *root = strstr(path, roots[i]);
        if (!root)
            continue;
        const char *rest = root + strlen(roots[i]);
        if (rest[-1] == '/')
            return rest;
        /* Skip the version in /lib/python3.12/. */
        size_t version = strspn(rest, "0123456789.");
        if (version && rest[version] == '/')
            return rest + version + 1;
    }
    return path;
}

const char *label_file(const struct frame *frame, const struct view *view)
{
    if (view->full_names)
        return frame->file;
    return frame->kind == FRAME_PYTHON ? short_python_path(frame) : text_basename(frame->file);
}

const char *label_module(const struct frame *frame)
{
    if (frame->module)
        return text_basename(frame->module);
    if (frame->kind == FRAME_JIT)
        return "generated code";
    if (frame->kind == FRAME_KERNEL)
        return "kernel";
    return NULL;
}

const char *label_file_or_module(const struct frame *frame, const struct view *view,
                                 struct arena *arena)
{
    if (!frame->file)
        return label_module(frame);
    const char *file = label_file(frame, view);
    return frame->line ? arena_printf(arena, "%s:%d", file, frame->line) : file;
}

const char **label_frames(const struct call_tree *call_tree, const struct view *view,
                          struct arena *arena)
{
    const char **labels = arena_alloc(arena, (call_tree->table.frames.count + 1) * sizeof(*labels));
    FOR_EACH (item, &call_tree->table.frames) {
        const struct frame *frame = *item;
        const char *where = label_file_or_module(frame, view, arena);
        const char *label =
            where ? arena_printf(arena, "%s (%s)", frame->function, where) : frame->function;
        labels[stack_table_frame_id(frame)] = text_printable(arena, label);
    }
    return labels;
}

const char *label_mode(enum profile_mode mode)
{
    static const char *const names[] = {
        [MODE_WALL] = "wall", [MODE_CPU] = "cpu", [MODE_GIL] = "gil"};
    return names[mode];
}

const char *label_profile(const struct profile *profile, struct arena *arena)
{
    const char *command = profile->threads.count ? profile->threads.items[0]->command : "nothing";
    return text_printable(arena,
                          arena_printf(arena, "%s%s", command,
                                       profile->many_processes ? ", and other processes" : ""));
}

const char *label_function(const struct frame *frame, const struct view *view, struct arena *arena)
{
    const char *name = frame->qualname ?: view_function(view, frame);
    return name ?: arena_printf(arena, "0x%" PRIx64, frame->offset);
}

const char *label_frame_kind(enum frame_kind kind)
{
    static const char *const names[] = {[FRAME_NATIVE] = "native",
                                        [FRAME_PYTHON] = "python",
                                        [FRAME_JIT] = "jit",
                                        [FRAME_KERNEL] = "kernel",
                                        [FRAME_NOTE] = "note"};
    return names[kind];
}

const char *label_frame_prefix(const struct frame *frame)
{
    if (frame->kind == FRAME_PYTHON)
        return "py ";
    if (frame->kind == FRAME_KERNEL)
        return " k ";
    return frame->guessed ? " ? " : "   ";
}

const char *label_gil_gc(const struct thread *thread, struct arena *arena)
{
    const char *gil = "";
    if (thread->holds_gil)
        gil = "holds the GIL, ";
    else if (thread->awaits_gil && !thread->wait)
        gil = "waits for the GIL, ";
    return arena_printf(arena, "%s%s", gil, thread->in_gc ? "collects garbage, " : "");
}

const char *label_state(const struct process *process, const struct thread *thread, bool plural,
                        struct arena *arena)
{
    if (thread->crashed)
        return plural ? "crashed" : "crashed here";
    return thread_wait_text(process, thread, plural, arena);
}

int label_padding(size_t columns)
{
    return (int)(columns + 2 > NAME_COLUMNS ? 2 : NAME_COLUMNS - columns);
}

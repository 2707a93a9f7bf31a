/* Turns a stack into the lines that a dump or the live view displays: frames, folded recursion, and
 * notes on what is missing or uncertain. */
#include "lwpstack/format.h"

static void add_repeat_note(stack_line_list *lines, struct recursion recursion, struct arena *arena)
{
    const char *note;
    if (recursion.period == 1)
        note = arena_printf(arena, "the frame above repeats %zu more times", recursion.times - 1);
    else
        note = arena_printf(arena, "the %zu frames above repeat %zu more times", recursion.period,
                            recursion.times - 1);
    *LIST_PUSH(arena, lines) = (struct stack_line){.note = note, .kind = NOTE_REPEAT};
}

stack_line_list stack_lines_of_frames(const frame_refs *frames, const struct view *view,
                                      struct arena *arena)
{
    stack_line_list lines = {0};
    for (size_t at = 0; at < frames->count;) {
        if (frames->items[at]->in_parent && (!at || !frames->items[at - 1]->in_parent))
            *LIST_PUSH(arena, &lines) =
                (struct stack_line){.note = "a greenlet begins here; its suspended parents follow",
                                    .kind = NOTE_REMARK};
        struct recursion recursion = recursion_find(view, frames, at);
        if (!recursion.times) {
            LIST_PUSH(arena, &lines)->frame = frames->items[at];
            at++;
            continue;
        }
        for (size_t i = 0; i < recursion.period; i++)
            LIST_PUSH(arena, &lines)->frame = frames->items[at + i];
        add_repeat_note(&lines, recursion, arena);
        at += recursion.period * recursion.times;
    }
    return lines;
}

static void add_caveat(stack_line_list *lines, const char *note, struct arena *arena)
{
    *LIST_PUSH(arena, lines) = (struct stack_line){.note = note, .kind = NOTE_CAVEAT};
}

stack_line_list stack_lines_of_thread(const struct thread *thread, const struct view *view,
                                      struct arena *arena)
{
    frame_refs frames = view_frames(view, thread, arena);
    stack_line_list lines = stack_lines_of_frames(&frames, view, arena);
    const char *native = view_native_truncated(view, thread),
               *python = view_python_truncated(view, thread);
    bool guessed = false;
    FOR_EACH (frame, &frames)
        guessed |= (*frame)->guessed;
    if (guessed)
        add_caveat(&lines, "?: guessed, because the unwind tables were not enough to find it",
                   arena);
    if (native)
        add_caveat(&lines, arena_printf(arena, "native frames are missing: %s", native), arena);
    if (python)
        add_caveat(&lines, arena_printf(arena, "Python frames are incomplete: %s", python), arena);
    if (view_is_approximate(view, thread))
        add_caveat(&lines, "the order of Python frames among native ones is approximate", arena);
    if (!frames.count && !native && !python)
        *LIST_PUSH(arena, &lines) =
            (struct stack_line){.note = "no Python frames", .kind = NOTE_REMARK};
    return lines;
}

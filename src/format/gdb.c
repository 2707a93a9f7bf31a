/* Imitates the output of gdb's `thread apply all bt`, for the scripts that parse it. */
#include <inttypes.h>

#include "lwpstack/format.h"

/* gdb leaves the address out of an inlined frame. Here every frame has one, because scripts take
 * the function from the fourth field. */
static void put_frame(FILE *out, const struct view *view, const struct frame *frame, size_t number)
{
    fprintf(out, "#%-2zu 0x%016" PRIx64 " in ", number, frame->address);
    text_print(out, view_function(view, frame) ?: "??");
    fputs(" ()", out);
    if (frame->file) {
        fputs(" at ", out);
        text_print(out, frame->file);
        fprintf(out, ":%d", frame->line);
    } else if (frame->module) {
        fputs(" from ", out);
        text_print(out, frame->module);
    }
    fputs(frame->guessed ? " [guessed]\n" : "\n", out);
}

/* The reason may hold the name of one of the target's files. */
static void put_truncation(FILE *out, const char *prefix, const char *reason)
{
    if (!reason)
        return;
    fprintf(out, "Backtrace stopped: %s", prefix);
    text_print(out, reason);
    fputc('\n', out);
}

static void put_thread(FILE *out, const struct view *view, const struct thread *thread)
{
    size_t number = 0;
    FOR_EACH (frame, &thread->frames) {
        if (view_shows(view, frame))
            put_frame(out, view, frame, number++);
    }
    put_truncation(out, "", view_native_truncated(view, thread));
    put_truncation(out, "Python frames: ", view_python_truncated(view, thread));
    if (view_is_approximate(view, thread))
        fputs("Backtrace approximate: the order of Python frames among native ones\n", out);
}

void format_gdb(FILE *out, const struct snapshot *snapshot, const struct format_options *options)
{
    FOR_EACH (process, &snapshot->processes) {
        for (size_t number = process->threads.count; number > 0; number--) {
            const struct thread *thread = &process->threads.items[number - 1];
            fprintf(out, "Thread %zu (LWP %d):\n", number, thread->tid);
            put_thread(out, &options->view, thread);
            putc('\n', out);
        }
    }
}

/* Writes the core_backtrace file of an ABRT report. That format has one entry for each physical
 * frame, so Python frames and inlined frames are left out. */
#include "json_value.h"
#include "lwpstack/format.h"

static json_t *frame_value(const struct process *process, const struct frame *frame,
                           const struct view *view)
{
    json_t *value = json_object();
    /* ABRT's offset is from the module's lowest address, and ours is from its load bias. The two
     * differ for an executable that is linked at a fixed address. */
    uint64_t base = text_equal(frame->module, process->executable) ? process->executable_base : 0;
    /* jansson's integers are signed, so larger values are left out. */
    if (frame->address <= INT64_MAX)
        jsonv_set(value, "address", json_integer((json_int_t)frame->address));
    jsonv_set_text(value, "build_id", frame->build_id);
    if (frame->module && frame->offset - base <= INT64_MAX)
        jsonv_set(value, "build_id_offset", json_integer((json_int_t)(frame->offset - base)));
    jsonv_set_text(value, "function_name", view_function(view, frame));
    jsonv_set_text(value, "file_name", frame->module);
    jsonv_set_flag(value, "guessed", frame->guessed);
    return value;
}

static json_t *thread_value(const struct process *process, const struct thread *thread,
                            const struct view *view)
{
    json_t *value = json_object(), *frames = json_array();
    jsonv_set_flag(value, "crash_thread", thread->crashed);
    jsonv_set_text(value, "truncated", thread->native_truncated);
    FOR_EACH (frame, &thread->frames) {
        if ((frame->kind == FRAME_NATIVE || frame->kind == FRAME_JIT) && !frame->inlined)
            json_array_append_new(frames, frame_value(process, frame, view));
    }
    jsonv_set(value, "frames", frames);
    return value;
}

void format_abrt(FILE *out, const struct snapshot *snapshot, const struct format_options *options)
{
    FOR_EACH (process, &snapshot->processes) {
        json_t *value = json_object(), *threads = json_array();
        jsonv_set(value, "signal", json_integer(process->crash.number));
        jsonv_set_text(value, "executable", process->executable);
        FOR_EACH (thread, &process->threads)
            json_array_append_new(threads, thread_value(process, thread, &options->view));
        jsonv_set(value, "stacktrace", threads);
        jsonv_write_line(out, value);
    }
}

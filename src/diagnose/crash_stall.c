/* The findings that say why a dump was taken: a crash, or a stall. */
#include <inttypes.h>

#include "diagnosis.h"

/* Says where a thread crashed, or returns NULL. It names the innermost native function outside the
 * system libraries and the interpreter's plumbing, and the Python code that called it. Frames of
 * the C library, such as abort and raise, only show how the signal was raised. */
static const char *crash_location_text(struct diagnosis *diagnosis, const struct thread *thread)
{
    const struct frame *native = NULL, *python = location_of(thread).frame;
    if (python && python->kind != FRAME_PYTHON)
        python = NULL;
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind == FRAME_PYTHON)
            break;
        if (!native && !frame->plumbing && frame_origin(frame) == OWN_NATIVE)
            native = frame;
    }
    if (native && python)
        return arena_printf(&diagnosis->scratch, "%s, called from %s",
                            frame_text(native, &diagnosis->scratch),
                            frame_text(python, &diagnosis->scratch));
    const struct frame *frame = native ?: python;
    return frame ? frame_text(frame, &diagnosis->scratch) : NULL;
}

static void add_crash_finding(struct diagnosis *diagnosis, const struct thread_ref *ref)
{
    struct arena *scratch = &diagnosis->scratch;
    const struct crash *crash = &ref->process->crash;
    const char *location = crash_location_text(diagnosis, ref->thread);
    const char *address =
        crash->has_address ? arena_printf(scratch, " at address 0x%" PRIx64, crash->address) : "";
    struct finding *finding = finding_add(
        diagnosis, FINDING_CRASH,
        arena_printf(scratch, "%s got %s%s%s%s",
                     finding_thread_text(diagnosis, ref, diagnosis->snapshot->processes.count > 1),
                     signal_name(crash->number, scratch), address, crash->cause ? ": " : "",
                     crash->cause ?: ""),
        "Check what the innermost Python frame passed to native code, and send this dump to that "
        "code's authors.");
    finding_add_thread(diagnosis, finding, ref);
    if (crash->message)
        finding_add_line(diagnosis, finding, crash->message);
    if (location)
        finding_add_line(diagnosis, finding, arena_printf(scratch, "in %s", location));
    if (crash->final)
        finding_add_line(
            diagnosis, finding,
            arena_printf(scratch,
                         "its handler then raised %s; the stack is that of the first signal",
                         signal_name(crash->final, scratch)));
}

static void add_stall_finding(struct diagnosis *diagnosis)
{
    thread_ref_list stalled = {0};
    int64_t shortest = INT64_MAX;
    bool all_stalled = true;
    FOR_EACH (process, &diagnosis->snapshot->processes) {
        FOR_EACH (thread, &process->threads) {
            all_stalled &= thread->stalled > 0;
            if (!thread->stalled)
                continue;
            shortest = min_i64(shortest, thread->stalled);
            *LIST_PUSH(&diagnosis->scratch, &stalled) = (struct thread_ref){process, thread};
        }
    }
    if (!stalled.count)
        return;
    struct finding *finding = finding_add(
        diagnosis, FINDING_STALL,
        arena_printf(&diagnosis->scratch, "%s made no progress for %s",
                     all_stalled ? "the job" : finding_threads_text(diagnosis, &stalled),
                     clock_format_duration(&diagnosis->scratch, shortest)),
        "Read the other findings and the summary, which say what the job waits for.");
    /* When the whole job has stalled, the first thread of each process stands for that process. */
    FOR_EACH (ref, &stalled) {
        if (!all_stalled || ref->thread == ref->process->threads.items)
            finding_add_thread(diagnosis, finding, ref);
    }
}

void crash_stall_find(struct diagnosis *diagnosis)
{
    FOR_EACH (process, &diagnosis->snapshot->processes) {
        FOR_EACH (thread, &process->threads) {
            if (thread->crashed)
                add_crash_finding(diagnosis, &(struct thread_ref){process, thread});
        }
    }
    add_stall_finding(diagnosis);
}

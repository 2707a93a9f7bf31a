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

static bool is_in_module(const struct thread *thread, const char *module)
{
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind == FRAME_PYTHON)
            break;
        if (text_equal(frame->module, module))
            return true;
    }
    return false;
}

/* How strongly it shows that `thread` gave the crashed thread its work: it waits for that thread,
 * or it is in a call of a library that the crashed thread runs. Returns 0 if nothing does. */
static int link_to_crash(const struct thread *thread, const struct thread *crashed)
{
    const struct wait *wait = thread->wait;
    bool awaits_work = wait && wait->role != ROLE_EXIT && !wait_is_on_lock(wait) &&
                       wait->kind != WAIT_GIL &&
                       (wait->kind != WAIT_PYTHON_JOIN || thread_is_in_task(crashed));
    for (size_t i = 0; awaits_work && i < wait->owners.count; i++) {
        if (wait->owners.items[i].tid == crashed->tid)
            return 2;
    }
    FOR_EACH (frame, &crashed->frames) {
        if (!thread_innermost_python(crashed) && frame->module &&
            frame_origin(frame) == OWN_NATIVE && is_in_module(thread, frame->module))
            return 1;
    }
    return 0;
}

/* A pool's thread does not have the line that gave it its work on its own stack. If several threads
 * could have, they must all be at one line. */
static void add_starter(struct diagnosis *diagnosis, struct finding *finding,
                        const struct thread_ref *crashed)
{
    struct arena *scratch = &diagnosis->scratch;
    const struct thread *starter = NULL;
    struct location location = {0};
    int strongest = 0;
    bool is_tied = false;
    FOR_EACH (thread, &crashed->process->threads) {
        int link = thread == crashed->thread || !thread_innermost_python(thread)
                       ? 0
                       : link_to_crash(thread, crashed->thread);
        if (!link || link < strongest)
            continue;
        struct location other = location_of(thread);
        is_tied = link == strongest &&
                  (is_tied || location_hash(&other, true) != location_hash(&location, true));
        starter = thread;
        location = other;
        strongest = link;
    }
    if (!starter || is_tied)
        return;
    const char *who =
        finding_thread_text(diagnosis, &(struct thread_ref){crashed->process, starter}, false);
    finding_add_line(diagnosis, finding,
                     arena_printf(scratch,
                                  strongest > 1 ? "the work is for %s, which waits for it in %s"
                                                : "the work was started by %s in %s (inferred)",
                                  who, frame_text(location.frame, scratch)));
    if (location.frame->source)
        finding_add_line(diagnosis, finding, arena_printf(scratch, "  %s", location.frame->source));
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
        ref->process->python_version
            ? "Check what the innermost Python frame passed to native code, and send this dump to "
              "that code's authors."
            : "Send this dump to the authors of the code that crashed.");
    finding_add_thread(diagnosis, finding, ref);
    if (crash->message)
        finding_add_line(diagnosis, finding, crash->message);
    if (location)
        finding_add_line(diagnosis, finding, arena_printf(scratch, "in %s", location));
    add_starter(diagnosis, finding, ref);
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

/* The findings that say why a dump was taken: a crash, or a stall. */
#include <inttypes.h>

#include "diagnosis.h"

/* The C library's frames are only the way that the signal came. */
static const char *place_words(struct inquiry *inquiry, const struct thread *thread)
{
    const struct frame *native = NULL, *python = location_of(thread).frame;
    python = python && python->kind == FRAME_PYTHON ? python : NULL;
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind == FRAME_PYTHON)
            break;
        if (!native && !frame->plumbing && frame_origin(frame) == OWN_NATIVE)
            native = frame;
    }
    if (native && python)
        return arena_printf(&inquiry->scratch, "%s, called from %s", frame_words(inquiry, native),
                            frame_words(inquiry, python));
    return native || python ? frame_words(inquiry, native ?: python) : NULL;
}

static void report_crash(struct inquiry *inquiry, const struct thread_ref *member)
{
    struct arena *scratch = &inquiry->scratch;
    const struct crash *crash = &member->process->crash;
    const char *place = place_words(inquiry, member->thread);
    const char *address =
        crash->has_address ? arena_printf(scratch, " at address 0x%" PRIx64, crash->address) : "";
    struct finding *finding = finding_add(
        inquiry, FINDING_CRASH,
        arena_printf(scratch, "%s got %s%s%s%s",
                     member_words(inquiry, member, inquiry->snapshot->processes.count > 1),
                     signal_name(crash->number, scratch), address, crash->cause ? ": " : "",
                     crash->cause ?: ""));
    finding_add_thread(inquiry, finding, member);
    if (crash->message)
        finding_add_line(inquiry, finding, crash->message);
    if (place)
        finding_add_line(inquiry, finding, arena_printf(scratch, "in %s", place));
    if (crash->final)
        finding_add_line(
            inquiry, finding,
            arena_printf(scratch,
                         "its handler then raised %s; the stack is that of the first signal",
                         signal_name(crash->final, scratch)));
}

static void report_stall(struct inquiry *inquiry)
{
    thread_ref_list stalled = {0};
    int64_t shortest = INT64_MAX;
    bool everyone = true;
    FOR_EACH (process, &inquiry->snapshot->processes) {
        FOR_EACH (thread, &process->threads) {
            everyone &= thread->stalled > 0;
            shortest = min_i64(shortest, thread->stalled ?: INT64_MAX);
            if (thread->stalled)
                *LIST_PUSH(&inquiry->scratch, &stalled) = (struct thread_ref){process, thread};
        }
    }
    if (!stalled.count)
        return;
    struct finding *finding =
        finding_add(inquiry, FINDING_STALL,
                    arena_printf(&inquiry->scratch, "%s made no progress for %s",
                                 everyone ? "the job" : members_words(inquiry, &stalled),
                                 clock_format_duration(&inquiry->scratch, shortest)));
    FOR_EACH (member, &stalled) {
        if (!everyone || member->thread == member->process->threads.items)
            finding_add_thread(inquiry, finding, member);
    }
}

void alarms_find(struct inquiry *inquiry)
{
    FOR_EACH (process, &inquiry->snapshot->processes) {
        FOR_EACH (thread, &process->threads) {
            if (thread->crashed)
                report_crash(inquiry, &(struct thread_ref){process, thread});
        }
    }
    report_stall(inquiry);
}

/* Finds on whose behalf a thread waits. See purpose.h. */
#include "purpose.h"

/* Whether all that lies outside `inner` only starts the thread, the process or the script. */
static bool is_top_level(const struct thread *thread, const struct frame *inner,
                         const struct frame *end)
{
    bool started = end != thread->frames.items + thread->frames.count ||
                   text_equal(inner->function, "<module>");
    for (const struct frame *frame = inner + 1; frame < end; frame++) {
        if (frame->kind != FRAME_PYTHON)
            continue;
        bool is_script = text_equal(frame->function, "<module>") &&
                         (frame_origin(frame) != OWN_PYTHON || text_equal(inner->function, "main"));
        if (frame_role(frame) != FRAME_STARTS && !is_script)
            return false;
        started = true;
    }
    return started;
}

static bool is_inside_task(const struct frame *inner, const struct frame *end)
{
    for (const struct frame *frame = inner + 1; frame < end; frame++) {
        if (frame_role(frame) == FRAME_RUNS_TASK || frame_role(frame) == FRAME_TAKES)
            return true;
    }
    return false;
}

bool frame_is_in_queue_module(const struct frame *frame)
{
    return frame_is(frame, "queues.py", NULL) || frame_is(frame, "queue.py", NULL) ||
           frame_is(frame, "Queue.py", NULL);
}

/* A worker that runs a builtin as its task has no Python frame for it. */
static bool is_taking_task(const struct thread *thread, const struct frame *callee)
{
    if (callee)
        return frame_is_in_queue_module(callee);
    return thread->wait && thread->wait->kind == WAIT_PYTHON_QUEUE;
}

enum purpose purpose_of(const struct thread *thread)
{
    if (!thread->frames.count)
        return PURPOSE_LIBRARY;
    const struct frame *end = thread->frames.items + thread_uninherited_depth(thread);
    const struct frame *callee = NULL;
    for (const struct frame *frame = thread->frames.items; frame < end; frame++) {
        enum frame_role role = frame_role(frame);
        if (callee && frame_is_event_loop(frame) && thread_holds_event_loop(thread))
            return PURPOSE_TASK;
        if (frame_is_event_loop(frame) && thread_innermost_python(thread))
            role = FRAME_LOOPS;
        if (frame->kind != FRAME_PYTHON && !role)
            continue;
        if (role == FRAME_LOOPS || role == FRAME_LAUNCHES)
            return is_inside_task(frame, end) ? PURPOSE_TASK : PURPOSE_LOOP;
        if (role == FRAME_TAKES)
            return is_taking_task(thread, callee) ? PURPOSE_LOOP : PURPOSE_TASK;
        if (role == FRAME_RUNS_TASK || role == FRAME_EXITS)
            return PURPOSE_TASK;
        if (frame_origin(frame) == OWN_PYTHON)
            return is_top_level(thread, frame, end) && !thread->task_kind ? PURPOSE_TOP_LEVEL
                                                                          : PURPOSE_TASK;
        callee = frame;
    }
    return PURPOSE_LIBRARY;
}

bool thread_is_between_tasks(const struct thread *thread)
{
    return purpose_of(thread) <= PURPOSE_LIBRARY;
}

bool thread_is_held_by_queue(const struct thread *thread)
{
    FOR_EACH (frame, &thread->frames) {
        if ((text_equal(frame->function, "put") || text_equal(frame->function, "join")) &&
            frame_is_in_queue_module(frame))
            return true;
    }
    return false;
}

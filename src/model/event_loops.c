/* Tells from a thread's frames whether it runs an event loop, and whether that waits for events. */
#include <string.h>

#include "lwpstack/model_code.h"

bool frame_is_event_loop(const struct frame *frame)
{
    if (frame->kind != FRAME_PYTHON)
        return text_equal(frame->function, "uv_run");
    return frame_is(frame, "asyncio/base_events.py", "run_forever") ||
           frame_is(frame, "gevent/hub.py", "run") ||
           frame_is(frame, "eventlet/hubs/hub.py", "run") ||
           frame_is(frame, "trio/_core/_run.py", "run");
}

bool frame_is_callback_code(const struct frame *frame)
{
    static const char *const loop_files[] = {"selectors.py", "eventlet/hubs",
                                             "gevent/_ffi",  "gevent/libev",
                                             "gevent/libuv", "trio/_core/_io_epoll.py"};
    if (frame->kind != FRAME_PYTHON || !frame->file)
        return false;
    if (frame_origin(frame) == OWN_PYTHON)
        return true;
    for (size_t i = 0; i < COUNT_OF(loop_files); i++) {
        if (text_has_components(frame->file, loop_files[i]))
            return false;
    }
    return !frame_is(frame, "asyncio/base_events.py", "_run_once") &&
           !frame_is(frame, "trio/_core/_run.py", "unrolled_run");
}

bool thread_holds_event_loop(const struct thread *thread)
{
    bool in_callback = false;
    size_t depth = thread->task ? 0 : thread_uninherited_depth(thread);
    for (size_t i = 0; i < depth; i++) {
        const struct frame *frame = &thread->frames.items[i];
        if (frame_is_event_loop(frame))
            return in_callback || frame->in_parent;
        in_callback = in_callback || frame_is_callback_code(frame);
    }
    return !thread->task && thread->task_kind;
}

bool thread_blocks_event_loop(const struct thread *thread)
{
    bool stays = thread->activity == ACTIVITY_BLOCKED || thread->activity == ACTIVITY_POLLING ||
                 thread->activity == ACTIVITY_SPINNING;
    return stays && thread_holds_event_loop(thread);
}

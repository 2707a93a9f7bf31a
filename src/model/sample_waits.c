/* Classifies the wait of a sampled thread, and decides whether it is one for lack of work. */
#include <string.h>

#include "lwpstack/model_ticks.h"
#include "purpose.h"

/* A part of the name of a system call, or of a function of the C library. The first match counts.
 */
static const struct named_wait {
    const char *part;
    enum wait_class wait_class;
} named_waits[] = {
    {"futex", WAIT_CLASS_LOCK},    {"pthread_", WAIT_CLASS_LOCK},  {"sem", WAIT_CLASS_LOCK},
    {"lll_", WAIT_CLASS_LOCK},     {"flock", WAIT_CLASS_LOCK},     {"lockf", WAIT_CLASS_LOCK},
    {"fcntl", WAIT_CLASS_LOCK},    {"sleep", WAIT_CLASS_SLEEP},    {"pause", WAIT_CLASS_SLEEP},
    {"sigsusp", WAIT_CLASS_SLEEP}, {"sigtimed", WAIT_CLASS_SLEEP}, {"sigwait", WAIT_CLASS_SLEEP},
    {"wait4", WAIT_CLASS_CHILD},   {"waitid", WAIT_CLASS_CHILD},   {"waitpid", WAIT_CLASS_CHILD},
    {"vfork", WAIT_CLASS_CHILD},   {"clone", WAIT_CLASS_CHILD},    {"read", WAIT_CLASS_IO},
    {"write", WAIT_CLASS_IO},      {"recv", WAIT_CLASS_IO},        {"send", WAIT_CLASS_IO},
    {"poll", WAIT_CLASS_IO},       {"select", WAIT_CLASS_IO},      {"accept", WAIT_CLASS_IO},
    {"connect", WAIT_CLASS_IO},    {"sync", WAIT_CLASS_IO},        {"open", WAIT_CLASS_IO},
    {"io_", WAIT_CLASS_IO},        {"splice", WAIT_CLASS_IO},      {"msg", WAIT_CLASS_IO},
    {"mq_", WAIT_CLASS_IO},
};

enum wait_class wait_class_of_syscall(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(named_waits); i++) {
        if (strstr(name, named_waits[i].part))
            return named_waits[i].wait_class;
    }
    return WAIT_CLASS_UNKNOWN;
}

enum wait_class wait_class_of_stack(const struct stack *stack)
{
    enum wait_class found = WAIT_CLASS_UNKNOWN;
    for (; stack && !found && frame_origin(stack->frame) >= SYSTEM_NATIVE; stack = stack->caller) {
        /* "thread" has "read" in it, and the clone at a thread's root has returned. */
        if (!text_equal(stack->frame->function, "start_thread") &&
            !strstr(stack->frame->function ?: "", "clone"))
            found = wait_class_of_syscall(stack->frame->function);
    }
    /* Up to Python 3.10, time.sleep calls select. */
    for (; found == WAIT_CLASS_IO && stack && stack->frame->kind == FRAME_NATIVE;
         stack = stack->caller) {
        if (text_ends_with(stack->frame->function ?: "", "sleep"))
            return WAIT_CLASS_SLEEP;
    }
    return found;
}

enum wait_class wait_class_refine(const struct thread *thread, enum wait_class wait_class)
{
    const struct frame *python = thread_innermost_python(thread);
    if (python && frame_is(python, "threading.py", NULL))
        return WAIT_CLASS_LOCK;
    bool polls =
        python && wait_class == WAIT_CLASS_SLEEP && frame_is(python, "subprocess.py", NULL);
    return polls || thread_is_inside(thread, "subprocess.py", "communicate") ? WAIT_CLASS_CHILD
                                                                             : wait_class;
}

/* Whether a native function with this in its name runs inside the innermost Python frame. */
static bool is_in_native_call(const struct thread *thread, const char *part)
{
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind == FRAME_PYTHON)
            break;
        if (frame->function && strstr(frame->function, part))
            return true;
    }
    return false;
}

static bool awaits_connection(const struct thread *thread)
{
    return is_in_native_call(thread, "accept") || thread_is_inside(thread, "socket.py", "accept");
}

static bool awaits_result(const struct thread *thread)
{
    return thread_is_inside(thread, "concurrent/futures/_base.py", NULL) ||
           thread_is_inside(thread, "multiprocessing/pool.py", NULL);
}

/* These are the waits by which one thread is handed work by another. */
static bool awaits_item_or_event(const struct thread *thread)
{
    if (awaits_result(thread))
        return false;
    FOR_EACH (frame, &thread->frames) {
        if (frame_is_in_queue_module(frame))
            return true;
    }
    return is_in_native_call(thread, "SimpleQueue_get") ||
           thread_is_inside(thread, "threading.py", "wait");
}

static bool joins_thread(const struct thread *thread)
{
    return thread_is_inside(thread, "threading.py", "join") ||
           thread_is_inside(thread, "threading.py", "_shutdown") ||
           is_in_native_call(thread, "pthread_join") ||
           is_in_native_call(thread, "pthread_clockjoin");
}

/* Whether the wait is one that no thread makes for lack of work. */
static bool is_obstructed(const struct thread *thread, enum wait_class wait_class)
{
    static const char *const calls[] = {"write", "send", "connect", "sync", "mutex_lock", "rwlock"};
    for (size_t i = 0; i < thread->frames.count; i++) {
        const struct frame *frame = &thread->frames.items[i];
        if (frame_origin(frame) < SYSTEM_NATIVE)
            break;
        for (size_t k = 0; frame->function && k < COUNT_OF(calls); k++) {
            if (strstr(frame->function, calls[k]))
                return true;
        }
    }
    return thread->state != 'S' ||
           (wait_class == WAIT_CLASS_LOCK && thread_is_held_by_queue(thread));
}

static enum wait_motive motive_in_own_code(const struct thread *thread, enum wait_class wait_class,
                                           struct wait_history history)
{
    bool is_top_level = purpose_of(thread) == PURPOSE_TOP_LEVEL;
    if (awaits_connection(thread))
        return MOTIVE_IDLE;
    if (is_top_level && joins_thread(thread))
        return MOTIVE_JOIN;
    /* A main thread's waits are part of the job's work, unless it does nothing else. */
    if (history.is_main ? !(is_top_level && history.stays) : !(is_top_level || history.stays))
        return MOTIVE_WORK;
    if (awaits_item_or_event(thread))
        return MOTIVE_IDLE;
    bool listens = wait_class == WAIT_CLASS_IO && is_top_level && !history.is_main &&
                   history.stays && history.never_woke;
    return wait_class == WAIT_CLASS_SLEEP || listens ? MOTIVE_PAUSE : MOTIVE_WORK;
}

static enum wait_motive motive_unless_obstructed(const struct thread *thread,
                                                 enum wait_class wait_class,
                                                 struct wait_history history)
{
    enum purpose purpose = purpose_of(thread);
    if (purpose == PURPOSE_LOOP)
        return MOTIVE_IDLE;
    if (thread_is_in_task(thread))
        return MOTIVE_WORK;
    if (!thread_has_own_code(thread) && joins_thread(thread))
        return MOTIVE_JOIN;
    if (purpose == PURPOSE_LIBRARY) {
        bool is_idle = !history.is_main || history.stays || wait_class == WAIT_CLASS_CHILD ||
                       awaits_connection(thread);
        return is_idle ? MOTIVE_IDLE : MOTIVE_WORK;
    }
    return thread_has_own_code(thread) ? motive_in_own_code(thread, wait_class, history)
                                       : MOTIVE_WORK;
}

enum wait_motive wait_motive_of(const struct thread *thread, enum wait_class wait_class,
                                struct wait_history history)
{
    enum wait_motive motive = is_obstructed(thread, wait_class) || thread_holds_event_loop(thread)
                                  ? MOTIVE_WORK
                                  : motive_unless_obstructed(thread, wait_class, history);
    bool depends = joins_thread(thread) || awaits_result(thread) || awaits_item_or_event(thread) ||
                   thread_is_inside(thread, "multiprocessing/process.py", "join");
    return motive == MOTIVE_WORK && depends ? MOTIVE_HANDOVER : motive;
}

/* Recognises the futex waits of native runtimes that record no owner. The owner of a C++ static's
 * guard, or of a once-flag, is the thread that runs the initialiser, which is inside the same
 * function as the waiter. */
#include <linux/futex.h>
#include <stdlib.h>

#include "wait_scan.h"

/* Two addresses with no symbol are taken to be in one function if they are this close. */
#define SAME_FUNCTION_BYTES 512
#define OWNER_STACK_BYTES 65536
/* The two low bits of a once-flag are this while its initialiser runs. */
#define ONCE_IN_PROGRESS 1

static const struct frame *physical_caller(const struct thread *thread, const struct frame *frame)
{
    while (++frame < thread->frames.items + thread->frames.count) {
        if (!frame->inlined)
            return frame;
    }
    return NULL;
}

static bool is_same_function(const struct frame *a, const struct frame *b)
{
    if (a->kind != FRAME_NATIVE || a->inlined || !text_equal(a->module, b->module))
        return false;
    if (a->function || b->function)
        return text_equal(a->full_function, b->full_function);
    return llabs((long long)(a->offset - b->offset)) < SAME_FUNCTION_BYTES;
}

/* A thread is past the wait if it is at another call of the function. */
static bool is_past_wait(const struct thread *thread, const struct frame *waiting)
{
    FOR_EACH (frame, &thread->frames) {
        if (is_same_function(frame, waiting) && frame->offset != waiting->offset)
            return true;
    }
    return false;
}

/* All once-flags share one function of the C library, which keeps its flag on the stack. */
static bool may_have_flag(struct wait_scan *scan, const struct waiter *other, remote_addr flag)
{
    if (!other->sleep_state.asleep)
        return true;
    address_list pointers = waiter_stack_pointers(scan, other, OWNER_STACK_BYTES);
    return address_list_has(&pointers, flag);
}

static void add_initialisers(struct wait_scan *scan, const struct frame *waiting, bool is_once,
                             struct wait *wait)
{
    FOR_EACH (other, &scan->context->waiters) {
        if (is_past_wait(other->thread, waiting) &&
            (!is_once || may_have_flag(scan, other, wait->address)))
            owner_add_thread(scan, wait, other);
    }
    wait->inferred = wait->owners.count;
}

static bool is_in_openmp(const struct frame *frame)
{
    static const char *const libraries[] = {"libgomp", "libomp", "libiomp"};
    return text_starts_with_any(text_basename(frame->module ?: ""), libraries, COUNT_OF(libraries));
}

static bool has_openmp_frame(const struct thread *thread)
{
    FOR_EACH (frame, &thread->frames) {
        if (is_in_openmp(frame))
            return true;
    }
    return false;
}

/* A thread that runs Python code is no worker of a team, so it waits for its team. */
static void describe_openmp(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    if (!thread_innermost_python(waiter->thread))
        return;
    wait->role = ROLE_OPENMP;
    FOR_EACH (other, &scan->context->waiters) {
        if (!thread_innermost_python(other->thread) &&
            (has_openmp_frame(other->thread) || other->thread->native_truncated))
            return;
    }
    if (scan->context->process.forked && owners_no_new_threads(scan))
        wait->orphaned = ORPHANED_BY_FORK;
}

/* A stripped C library has no name for the function that waits for a once-flag. */
static bool may_await_once(const struct waiter *waiter, const struct frame *innermost)
{
    const uint64_t *arguments = waiter->lwp.arguments;
    return waiter_is_in_function(waiter, "pthread_once") ||
           (frame_origin(innermost) == SYSTEM_NAMELESS &&
            (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT && arguments[2] % 4 == ONCE_IN_PROGRESS);
}

void native_guard_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    const struct thread *thread = waiter->thread;
    const struct mapping *mapping = target_mapping_at(scan->context->target, wait->address);
    if (wait->kind == WAIT_MUTEX && mapping &&
        text_starts_with(text_basename(mapping->path), "ld-"))
        wait->role = ROLE_LOADER_LOCK;
    if (wait->owners.count || !waiter->still_blocked)
        return;
    const struct frame *innermost = NULL;
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind == FRAME_KERNEL || frame->inlined)
            continue;
        innermost = innermost ?: frame;
        if (text_equal(frame->function, "__cxa_guard_acquire") && physical_caller(thread, frame)) {
            wait->role = ROLE_STATIC_GUARD;
            add_initialisers(scan, physical_caller(thread, frame), false, wait);
            return;
        }
        if (is_in_openmp(frame))
            describe_openmp(scan, waiter, wait);
        if (frame_origin(frame) < SYSTEM_NATIVE)
            break;
    }
    if (wait->kind == WAIT_FUTEX && !wait->role && innermost && may_await_once(waiter, innermost)) {
        add_initialisers(scan, innermost, true, wait);
        if (wait->owners.count || innermost->function)
            wait->role = ROLE_ONCE;
    }
}

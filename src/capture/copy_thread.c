/* Copies a thread that is stopped, asleep or running. See copy_thread.h. */
#include "copy_thread.h"

/* Unwinds the thread while it is still stopped or asleep, with all of its memory at hand. */
static void unwind_in_place(struct capture *capture, struct thread_capture *captured)
{
    struct unwind_input input = {.lwp = &captured->lwp,
                                 .stack = captured->stack,
                                 .in_place_until = clock_now() + capture->options.timeout};
    if (captured->lwp.seized && captured->lwp.stop_state == LWP_STOPPED)
        input.peek_word = stop_peek_word;
    if (capture->refresh_mappings)
        error_free(inferior_refresh(capture->inferior));
    captured->native = unwind(capture->inferior->unwinder, &input, capture->arena);
}

static void copy_running_thread(struct capture *capture, struct thread_capture *captured)
{
    struct interpreter *python = capture->inferior->python;
    if (!python)
        return;
    remote_addr thread_pointer = captured->lwp.thread_pointer;
    struct pystack first = python_read_stack(python, thread_pointer, false);
    captured->python =
        python_read_running_stack(python, thread_pointer, capture->options.locals, capture->arena);
    captured->python_moves = !python_stacks_agree(&first, &captured->python, false);
}

void copy_thread(struct capture *capture, struct thread_capture *captured)
{
    struct inferior *inferior = capture->inferior;
    struct lwp *lwp = &captured->lwp;
    captured->stage = CAPTURE_COPIED;
    captured->native = (struct native_stack){0};
    if (captured->read_method == READ_RUNNING) {
        copy_running_thread(capture, captured);
        return;
    }
    captured->stack = target_copy_stack(inferior->target, lwp->registers.value[arch.sp],
                                        lwp->thread_pointer, capture->arena);
    if (inferior->python) {
        captured->python =
            python_read_stack(inferior->python, lwp->thread_pointer, capture->options.locals);
        python_read_greenlet_parents(inferior->python, &captured->stack, capture->options.locals,
                                     &captured->python);
    }
    if (capture->in_place)
        unwind_in_place(capture, captured);
    else
        module_check_request(&capture->module_check, inferior->modules,
                             lwp->registers.value[arch.pc], &captured->stack, capture->arena);
    /* The proof that a sleeping thread has not run follows at once, and must cover this read. */
    if (captured->read_method == READ_ASLEEP)
        module_check_read(&capture->module_check, inferior->modules);
}

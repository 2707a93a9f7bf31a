/* Copies a thread that is stopped, asleep or running. See copy_thread.h. */
#include "copy_thread.h"

/* Unwinds the thread while it is still stopped or asleep, with all of its memory at hand. */
static void unwind_in_place(struct capture *capture, struct thread_capture *captured)
{
    struct unwind_input input = {.lwp = &captured->lwp,
                                 .stack = captured->stack,
                                 .in_place_until = clock_now() + capture->options.timeout};
    if (captured->lwp.seized && !captured->lwp.through_ancestor &&
        captured->lwp.stop_state == LWP_STOPPED)
        input.peek_word = stop_peek_word;
    if (capture->refresh_mappings)
        error_free(inferior_refresh(capture->inferior));
    captured->native = unwind(capture->inferior->unwinder, &input, capture->arena);
}

static void copy_running_thread(struct capture *capture, struct thread_capture *captured)
{
    struct interpreter *python = capture->inferior->python;
    if (!python || capture->skips_python)
        return;
    remote_addr thread_pointer = captured->lwp.thread_pointer;
    struct pystack first = python_read_stack(python, thread_pointer, false);
    captured->python =
        python_read_running_stack(python, thread_pointer, capture->options.locals, capture->arena);
    captured->python_moves = !python_stacks_agree(&first, &captured->python, false);
}

static void copy_other_pythons(struct capture *capture, struct thread_capture *captured)
{
    remote_addr thread_pointer = captured->lwp.thread_pointer;
    bool locals = capture->options.locals;
    captured->other_python = (typeof(captured->other_python)){0};
    for (struct interpreter **other = capture->inferior->other_pythons; *other; other++)
        *LIST_PUSH(capture->arena, &captured->other_python) = (struct other_pystack){
            *other, captured->read_method == READ_RUNNING
                        ? python_read_running_stack(*other, thread_pointer, locals, capture->arena)
                        : python_read_stack(*other, thread_pointer, locals)};
}

struct region copy_thread_stack(struct capture *capture, const struct thread_capture *captured)
{
    struct target *target = capture->inferior->target;
    const struct lwp *lwp = &captured->lwp;
    remote_addr sp = lwp->registers.value[arch.sp];
    const struct mapping *stack = lwp->sp_may_be_stale ? target_mapping_at(target, sp) : NULL;
    if (stack)
        sp -= min_u64(sp - stack->start, STALE_SP_MAX_BYTES);
    return target_copy_stack(target, sp, lwp->thread_pointer, capture->arena);
}

void copy_thread(struct capture *capture, struct thread_capture *captured)
{
    struct inferior *inferior = capture->inferior;
    struct lwp *lwp = &captured->lwp;
    captured->stage = CAPTURE_COPIED;
    captured->native = (struct native_stack){0};
    if (!capture->skips_python)
        copy_other_pythons(capture, captured);
    if (captured->read_method == READ_RUNNING) {
        copy_running_thread(capture, captured);
        return;
    }
    captured->stack = copy_thread_stack(capture, captured);
    lwp_note_hidden_call(inferior->target, lwp);
    if (inferior->python && !capture->skips_python) {
        python_adopt_stack(inferior->python, &captured->stack);
        captured->python =
            python_read_stack(inferior->python, lwp->thread_pointer, capture->options.locals);
        python_read_greenlet_parents(inferior->python, &captured->stack, capture->options.locals,
                                     &captured->python);
    }
    if (capture->in_place)
        unwind_in_place(capture, captured);
    else
        module_check_request(&capture->module_check, inferior->modules, &lwp->registers,
                             &captured->stack, capture->arena);
    /* The proof that a sleeping thread has not run follows at once, and must cover this read. */
    if (captured->read_method == READ_ASLEEP)
        module_check_read(&capture->module_check, inferior->modules);
}

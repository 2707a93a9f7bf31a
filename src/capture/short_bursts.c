/* Reads a running thread before its stop, in case it falls asleep. See short_bursts.h. */
#include "short_bursts.h"

#include "stop_history.h"

/* For how long after a missed burst the thread is read early. */
#define MISS_MEMORY (10 * SECOND)

struct early_read {
    struct pystack python;
    address_list gil_holders;
};

static bool applies_to(const struct capture *capture)
{
    /* An early read has the frames of only one interpreter. */
    return capture->is_tick && capture->options.stop == STOP_SAFE &&
           !*capture->inferior->other_pythons;
}

void short_bursts_read_early(struct capture *capture, struct thread_capture *captured)
{
    struct inferior *inferior = capture->inferior;
    int64_t missed = stop_history_of(inferior->stop_history, captured->lwp.tid)->burst_missed;
    if (!applies_to(capture) || !missed || clock_now() - missed > MISS_MEMORY)
        return;
    struct early_read *early = arena_reserve(capture->arena, sizeof(*early));
    *early = (struct early_read){0};
    captured->early_read = early;
    if (!inferior->python)
        return;
    python_begin_read(inferior->python, capture->arena);
    early->gil_holders = python_gil_holders(inferior->python);
    early->python = python_read_running_stack(inferior->python, captured->lwp.thread_pointer,
                                              capture->options.locals, capture->arena);
}

static void restore(struct capture *capture, struct thread_capture *captured)
{
    const struct early_read *early = captured->early_read;
    captured->lwp.asleep = captured->lwp.stopped_asleep = false;
    *captured = (struct thread_capture){
        .lwp = captured->lwp,
        .stage = CAPTURE_COPIED,
        .read_method = READ_RUNNING,
        .order = captured->order,
        .was_running = true,
        .released = true,
        .python_moves = true,
        .holds_gil = address_list_has(&early->gil_holders, captured->lwp.thread_pointer),
        .python = early->python,
    };
    /* Only one thread may show as the GIL's holder. */
    if (captured->holds_gil)
        capture->gil_holders = early->gil_holders;
}

void short_bursts_restore(struct capture *capture)
{
    FOR_EACH (item, &capture->threads) {
        struct thread_capture *captured = *item;
        if (!applies_to(capture) || !captured->was_running ||
            !thread_capture_is_complete(captured) ||
            !(captured->lwp.asleep || thread_capture_is_in_syscall(captured)))
            continue;
        stop_history_of(capture->inferior->stop_history, captured->lwp.tid)->burst_missed =
            clock_now();
        if (captured->early_read)
            restore(capture, captured);
    }
}

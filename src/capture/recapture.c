/* Unwinding what was copied, and taking a thread again where that does not serve. */
#include "lwpstack/capture.h"

#define THOROUGH_RETAKES 3

static void unwind_copy(struct capture *capture, struct take *take)
{
    struct unwind_input input = {.lwp = &take->lwp, .stack = take->stack};
    if (take_is_whole(take) && take->reading != READ_RUNNING)
        take->native = unwind(capture->subject->unwinder, &input, capture->arena);
}

void capture_unwind(struct capture *capture)
{
    FOR_EACH (take, &capture->takes)
        unwind_copy(capture, *take);
}

static bool needs_new_mappings(const struct capture *capture, const struct take *take)
{
    return take->native.met_unknown_code ||
           call_stack_is_stale(&take->native, capture->subject->modules, &capture->refuted);
}

/* A stop shows all registers, and saves a guess if it does no harm. */
static bool wants_stop(const struct capture *capture, const struct take *take)
{
    return take->reading == READ_ASLEEP && take->native.lacked_register &&
           capture->options.stop == STOP_SAFE && take->lwp.state != 'D' && !take->transfers &&
           lwp_stop_effect(capture->subject->target, &take->lwp) == STOP_UNSEEN;
}

/* A running thread can be caught in the few instructions where its Python frames are half linked,
 * or where its code has no unwind table. */
static bool was_caught_badly(const struct take *take, bool thorough)
{
    return take->reading == READ_STOPPED && take->was_running &&
           (take->python.cut || (thorough && take->native.cut));
}

/* Takes one thread again, alone, and if need be unwinds it before letting go. If that fails, what
 * there is stays: it says itself where it is cut. */
static struct error *retake(struct capture *first, struct take *take)
{
    struct take again = {.lwp = {.tid = take->lwp.tid}, .transfers = take->transfers};
    struct take *only = &again;
    bool moved = needs_new_mappings(first, take);
    struct capture capture = {
        .subject = first->subject,
        .options = first->options,
        .arena = first->arena,
        .takes = {&only, 1, 1},
        .spare_sleepers = first->spare_sleepers && !wants_stop(first, take),
        .in_place = moved || take->native.left_copy,
        .remap = moved,
    };
    lwp_read_state(first->subject->target, &again.lwp);
    struct error *error = capture_run_apart(&capture);
    if (error && error->kind != ERROR_TRACED)
        return error;
    bool taken = !error && take_is_whole(&again) && again.reading != READ_RUNNING;
    error_free(error);
    first->retaken += capture.pause;
    if (taken) {
        if (!capture.in_place)
            unwind_copy(&capture, &again);
        capture.refuted = proofs_refute(&capture.proofs, capture.arena);
        /* The GIL has one holder, from one moment. */
        again.holds_gil &= take->holds_gil;
        *take = again;
    }
    if (call_stack_is_stale(&take->native, first->subject->modules,
                            taken ? &capture.refuted : &first->refuted))
        take->native = (struct call_stack){.cut = "its code was unloaded while it was read"};
    return NULL;
}

struct error *capture_retake(struct capture *capture, bool thorough)
{
    capture->refuted = proofs_refute(&capture->proofs, capture->arena);
    FOR_EACH (module, &capture->refuted)
        module_forget(*module);
    bool reread = thorough || capture->refuted.count;
    FOR_EACH (take, &capture->takes)
        reread |= (*take)->native.met_unknown_code || (*take)->native.left_copy;
    struct error *error =
        reread ? subject_reread_mappings(capture->subject, capture->options.timeout) : NULL;
    /* What was copied before an exit is still true. */
    if (error && error->kind != ERROR_NO_PROCESS)
        return error;
    error_free(error);

    FOR_EACH (item, &capture->takes) {
        struct take *take = *item;
        if (!take_is_whole(take))
            continue;
        bool wanted = take->native.left_copy || needs_new_mappings(capture, take) ||
                      wants_stop(capture, take);
        for (int left = thorough ? THOROUGH_RETAKES : 1;
             left && (wanted || was_caught_badly(take, thorough)); left--, wanted = false)
            TRY(retake(capture, take));
    }
    return NULL;
}

/* Symbolizes a capture's native frames, and reads no more DWARF than its options call for.
 *
 * Two reads cost more than all the rest of a dump: unpacking the C library's debug file, and
 * decoding the one line table of an interpreter that was optimised at link time. The default view
 * shows no line of the first, and few frames of the second. */
#include "symbolize.h"

static bool is_in_interpreter(const struct capture *capture, const struct native_frame *native)
{
    return capture->inferior->python && native->module == python_module(capture->inferior->python);
}

static enum symbol_detail first_detail(const struct capture *capture,
                                       const struct thread_capture *captured,
                                       const struct native_frame *native)
{
    if (capture->options.lines != LINES_SHOWN)
        return capture->options.lines == LINES_ALL ? DETAIL_LINES : DETAIL_NAMES;
    if (native->module && path_is_c_library(module_path(native->module)))
        return DETAIL_NAMES;
    return captured->python.frames.count && is_in_interpreter(capture, native) ? DETAIL_INLINED
                                                                               : DETAIL_LINES;
}

static bool has_same_pcs(const struct native_stack *a, const struct native_stack *b)
{
    bool same = a->frames.count == b->frames.count;
    for (size_t i = 0; same && i < a->frames.count; i++)
        same = a->frames.items[i].pc == b->frames.items[i].pc;
    return same;
}

static void request_shown(struct capture *capture, struct thread_capture *captured)
{
    SCOPED_ARENA(scratch);
    struct thread merged = merge_stacks(captured, capture->inferior->python, &scratch);
    frame_refs shown =
        view_frames(&(struct view){.frames = FRAMES_MIXED, .for_people = true}, &merged, &scratch);
    /* Both lists are innermost first. */
    struct native_frame *native = captured->native.frames.items;
    const struct native_frame *end = native + captured->native.frames.count;
    FOR_EACH (frame, &shown) {
        if ((*frame)->kind != FRAME_NATIVE)
            continue;
        while (native < end && native->pc != (*frame)->address)
            native++;
        if (native < end && is_in_interpreter(capture, native))
            symbolize_request(capture->inferior->modules, native, DETAIL_LINES);
    }
}

static void add_shown_lines(struct capture *capture)
{
    const struct thread_capture *last = NULL;
    FOR_EACH (item, &capture->threads) {
        struct thread_capture *captured = *item;
        if (!captured->python.frames.count || !captured->native.frames.count ||
            (last && has_same_pcs(&last->native, &captured->native) &&
             python_stacks_agree(&last->python, &captured->python, true)))
            continue;
        request_shown(capture, captured);
        last = captured;
    }
    symbolize_resolve(capture->inferior->modules);
}

void capture_symbolize(struct capture *capture)
{
    struct modules *modules = capture->inferior->modules;
    FOR_EACH (captured, &capture->threads) {
        FOR_EACH (native, &(*captured)->native.frames)
            symbolize_request(modules, native, first_detail(capture, *captured, native));
    }
    int64_t start = clock_now();
    symbolize_resolve(modules);
    FOR_EACH (captured, &capture->threads) {
        if ((*captured)->python.frames.count || (*captured)->other_python.count)
            symbolize_builtins(capture->inferior->unwinder, &(*captured)->native);
    }
    if (capture->options.lines == LINES_SHOWN)
        add_shown_lines(capture);
    capture->symbolize_time = clock_now() - start;
}

struct helper_plan {
    struct capture *capture;
    work_item_list items;
};

static struct error *plan_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct helper_plan *plan = context;
    const struct capture *capture = plan->capture;
    const struct interpreter *python = capture->inferior->python;
    FOR_EACH (module, modules_list(capture->inferior->modules)) {
        if (capture->options.lines == LINES_ALL && path_is_c_library(module_path(*module)))
            module_plan_dwarf(*module, 0, &plan->items, capture->arena);
    }
    if (python)
        module_plan_dwarf(python_module(python), python_any_function(python), &plan->items,
                          capture->arena);
    return NULL;
}

struct helper_thread *capture_start_helper(struct capture *capture)
{
    struct helper_plan plan = {.capture = capture};
    pid_t pid = capture->inferior->pid;
    if (!capture->options.lines || !helper_thread_is_harmless())
        return NULL;
    /* Whatever a plan leaves undone is done when the lines are looked up. */
    error_free(tracer_run(pid, capture->options.timeout, plan_work, &plan));
    return plan.items.count ? helper_thread_start(pid, &plan.items) : NULL;
}

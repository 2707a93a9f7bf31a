/* The steps from copied bytes to symbolized native frames, in the order that every command uses. */
#include "lwpstack/base_watchdog.h"
#include "recapture.h"

struct finish_request {
    struct capture *capture;
    const struct finish_options *options;
};

static struct error *unwind_and_recapture(struct capture *capture,
                                          const struct finish_options *options)
{
    FOR_EACH (captured, &capture->threads)
        capture_unwind_copy(capture, *captured);
    if (options->after_unwind)
        options->after_unwind(options->context);
    return capture_recapture(capture, options->thorough);
}

static void symbolize(struct capture *capture)
{
    struct modules *modules = capture->inferior->modules;
    FOR_EACH (captured, &capture->threads)
        symbolize_request(modules, &(*captured)->native);
    int64_t start = clock_now();
    symbolize_resolve(modules, capture->options.lines);
    FOR_EACH (captured, &capture->threads) {
        if ((*captured)->python.frames.count)
            symbolize_builtins(capture->inferior->unwinder, &(*captured)->native);
    }
    capture->symbolize_time = clock_now() - start;
}

static struct error *finish(struct capture *capture, const struct finish_options *options)
{
    /* With `in_place`, the threads were unwound before their release. */
    if (!capture->in_place)
        TRY(unwind_and_recapture(capture, options));
    if (options->before_symbolize)
        TRY(options->before_symbolize(options->context));
    symbolize(capture);
    return NULL;
}

static struct error *finish_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    const struct finish_request *request = context;
    return finish(request->capture, request->options);
}

/* These steps open the target's files. They run in a tracer, with no timeout, so that a file server
 * cannot keep lwpstack itself from quitting. */
struct error *capture_finish(struct capture *capture, const struct finish_options *options)
{
    if (watchdog_is_installed())
        return finish(capture, options);
    return tracer_run(capture->inferior->pid, 0, finish_work,
                      &(struct finish_request){capture, options});
}

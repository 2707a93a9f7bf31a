/* The steps from copied bytes to symbolized native frames, in the order that every command uses. */
#include "recapture.h"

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
    capture->symbolize_time = clock_now() - start;
}

struct error *capture_finish(struct capture *capture, const struct finish_options *options)
{
    /* With `in_place`, the threads were unwound before their release. */
    if (!capture->in_place)
        TRY(unwind_and_recapture(capture, options));
    if (options->before_symbolize)
        TRY(options->before_symbolize(options->context));
    symbolize(capture);
    return NULL;
}

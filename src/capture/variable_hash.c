/* Hashes the Python variables of threads, as a sign of progress. The reads can block, so they are
 * made in a tracer. */
#include "lwpstack/capture.h"

struct hash_request {
    struct interpreter *python;
    const thread_capture_list *threads;
    bool reread_stacks;
};

static struct error *hash_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    SCOPED_ARENA(scratch);
    const struct hash_request *request = context;
    python_begin_read(request->python, &scratch);
    FOR_EACH (item, request->threads) {
        struct thread_capture *captured = *item;
        struct pystack stack = captured->python;
        if (request->reread_stacks)
            stack = python_read_stack(request->python, captured->lwp.thread_pointer, false);
        captured->variable_hash = python_hash_variables(request->python, &stack);
    }
    python_end_read(request->python);
    return NULL;
}

struct error *capture_hash_variables(const struct inferior *inferior,
                                     const thread_capture_list *threads, bool reread_stacks,
                                     int64_t timeout)
{
    FOR_EACH (captured, threads)
        (*captured)->variable_hash = 0;
    if (!inferior->python || !threads->count)
        return NULL;
    struct hash_request request = {inferior->python, threads, reread_stacks};
    return tracer_run(inferior->pid, timeout + TRACER_EXTRA_TIME, hash_work, &request);
}

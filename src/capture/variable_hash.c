/* Hashes the Python variables of threads, as a sign of progress. The reads can block, so they are
 * made in a tracer. */
#include "lwpstack/capture.h"

#define MAX_READS 5

struct hash_request {
    struct interpreter *python;
    const thread_capture_list *threads;
    bool reread_stacks;
};

/* Hashes each thread's variables, and returns those of the threads whose hash has changed. */
static thread_capture_list hash_threads(const struct hash_request *request,
                                        const thread_capture_list *threads, struct arena *arena)
{
    thread_capture_list changed = {0};
    python_begin_read(request->python, arena);
    FOR_EACH (item, threads) {
        struct thread_capture *captured = *item;
        struct pystack stack = captured->python;
        if (request->reread_stacks)
            stack = python_read_stack(request->python, captured->lwp.thread_pointer, false);
        uint64_t hash = python_hash_variables(request->python, &stack);
        if (hash != captured->variable_hash)
            *LIST_PUSH(arena, &changed) = captured;
        captured->variable_hash = hash;
    }
    python_end_read(request->python);
    return changed;
}

/* The threads are not held, so a value can be freed between the read of its variable and its own.
 * That would pass for a change, and so each thread is read until two hashes in a row agree. */
static struct error *hash_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    SCOPED_ARENA(scratch);
    const struct hash_request *request = context;
    thread_capture_list unsettled = *request->threads;
    for (int i = 0; i < MAX_READS && unsettled.count; i++)
        unsettled = hash_threads(request, &unsettled, &scratch);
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

/* Keeps the sampled threads' names up to date. One thread can rename another, so a name can change
 * while its thread sleeps. Most renames happen just after a thread starts, so each name is checked
 * soon after that, and then at growing intervals. */
#include <string.h>

#include "lwpstack/capture.h"
#include "sampled_thread.h"

#define MAX_NAME_CHECKS_PER_TICK 4
#define MAX_NAME_CHECK_INTERVAL (10 * SECOND)

void sampled_thread_update_name(struct sampled_thread *thread, struct sampler_context *context,
                                const char *kernel_name)
{
    const char *name = *thread->python_name || context->options.only_python_names
                           ? thread->python_name
                           : kernel_name;
    memcpy(thread->kernel_name, kernel_name, sizeof(thread->kernel_name));
    if (thread->track.id && strcmp(thread->name, name) == 0)
        return;
    if (!thread->track.id)
        thread->track.id = ++context->last_track_id;
    snprintf(thread->name, sizeof(thread->name), "%s", name);
    *LIST_PUSH(&context->arena, &context->tick.named) = &thread->track;
}

/* A thread that is exiting loses its Python name before it is gone, so a thread for which no name
 * is found keeps its last one. So does one that has exited, as its TID may have a new owner. */
static void read_python_names(const sampled_thread_list *threads, const struct inferior *inferior,
                              struct arena *scratch)
{
    thread_capture_list captures = {0};
    FOR_EACH (thread, threads)
        *LIST_PUSH(scratch, &captures) = &(*thread)->captured;
    capture_name_threads(inferior, &captures, scratch);
    FOR_EACH (thread, threads) {
        if ((*thread)->captured.python_name && !lwp_has_exited((*thread)->schedstat_fd))
            snprintf((*thread)->python_name, MAX_THREAD_NAME, "%s",
                     (*thread)->captured.python_name);
    }
}

void sampled_threads_name_new(const sampled_thread_list *threads, const struct inferior *inferior,
                              struct arena *scratch)
{
    sampled_thread_list chosen = {0};
    int64_t now = clock_now();
    FOR_EACH (thread, threads) {
        /* Python registers a thread only some time after it starts, so a young thread with no
         * Python name is tried again whenever it has run. */
        if (!(*thread)->track.id || ((*thread)->due && !*(*thread)->python_name &&
                                     now - (*thread)->first_seen < FIRST_NAME_CHECK_DELAY))
            *LIST_PUSH(scratch, &chosen) = *thread;
    }
    read_python_names(&chosen, inferior, scratch);
}

void sampled_threads_recheck_names(const sampled_thread_list *threads,
                                   const struct inferior *inferior, struct sampler_context *context,
                                   struct arena *scratch)
{
    int64_t now = clock_now();
    sampled_thread_list chosen = {0};
    for (size_t i = 0; i < threads->count && chosen.count < MAX_NAME_CHECKS_PER_TICK; i++) {
        struct sampled_thread *thread = threads->items[i];
        if (now < thread->name_check_due || !thread->track.id)
            continue;
        thread->name_check_due =
            now + min_i64((now - thread->first_seen) * 3, MAX_NAME_CHECK_INTERVAL);
        *LIST_PUSH(scratch, &chosen) = thread;
    }
    read_python_names(&chosen, inferior, scratch);
    FOR_EACH (thread, &chosen) {
        struct lwp lwp = {.tid = (*thread)->track.tid};
        lwp_read_state(inferior->target, &lwp);
        if (!lwp.gone && !lwp_has_exited((*thread)->schedstat_fd))
            sampled_thread_update_name(*thread, context, lwp.name);
    }
}

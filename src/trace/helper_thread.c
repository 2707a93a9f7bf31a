/* Runs work items on a second processor. They read the target's files, so they run in a tracer. */
#include <stdlib.h>

#include "lwpstack/base_ancestor.h"
#include "lwpstack/base_thread.h"
#include "lwpstack/trace.h"

struct helper_thread {
    pthread_t thread;
    pid_t pid;
    work_item_list items;
    _Atomic bool is_ending;
};

bool helper_thread_is_harmless(void)
{
    /* Before Linux 5.1, a page fault that waits for a file server can keep every other thread from
     * allocating memory, even a tracer that holds threads. And the end of any tracer releases
     * the threads that the ancestor thread holds. */
    return !ancestor_pid() && kernel_is_at_least(5, 1) && proc_count_idle_processors() > 0;
}

static struct error *run_items(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct helper_thread *helper = context;
    FOR_EACH (item, &helper->items) {
        if (!helper->is_ending)
            work_item_try(*item);
    }
    return NULL;
}

static void *helper_main(void *context)
{
    struct helper_thread *helper = context;
    error_free(tracer_run(helper->pid, 0, run_items, helper));
    return NULL;
}

struct helper_thread *helper_thread_start(pid_t pid, const work_item_list *items)
{
    struct helper_thread *helper = must_calloc(sizeof(*helper));
    helper->pid = pid;
    helper->items = *items;
    if (thread_start(&helper->thread, SMALL_STACK_BYTES, helper_main, helper) == 0)
        return helper;
    free(helper);
    return NULL;
}

void helper_thread_end(struct helper_thread *helper)
{
    if (!helper)
        return;
    helper->is_ending = true;
    FOR_EACH (item, &helper->items)
        (*item)->is_wanted = true;
    pthread_join(helper->thread, NULL);
    free(helper);
}

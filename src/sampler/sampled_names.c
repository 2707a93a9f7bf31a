/* One thread can rename another, which need not run for it. That is most often done just after its
 * birth, so a name is checked soon, and then ever more rarely. */
#include <string.h>

#include "lwpstack/capture.h"
#include "sampled_thread.h"

#define NAMES_IN_A_TICK 4
#define LONGEST_WAIT (10 * SECOND)

void tracked_rename(struct tracked *thread, struct journal *journal, const char *kernel_name)
{
    const char *name = *thread->python_name ? thread->python_name : kernel_name;
    memcpy(thread->kernel_name, kernel_name, sizeof(thread->kernel_name));
    if (thread->track.id && strcmp(thread->name, name) == 0)
        return;
    thread->track.id = thread->track.id ?: ++journal->tracks;
    snprintf(thread->name, sizeof(thread->name), "%s", name);
    *LIST_PUSH(&journal->arena, &journal->tick.named) = &thread->track;
}

/* A thread that is ending loses its name before it is gone, so it keeps the last one. */
static void ask_python(const tracked_list *threads, const struct subject *subject,
                       struct arena *scratch)
{
    take_list takes = {0};
    FOR_EACH (thread, threads)
        *LIST_PUSH(scratch, &takes) = &(*thread)->take;
    name_takes(subject, &takes, scratch);
    FOR_EACH (thread, threads) {
        if ((*thread)->take.python_name)
            snprintf((*thread)->python_name, MAX_THREAD_NAME, "%s", (*thread)->take.python_name);
    }
}

void tracked_name_newcomers(const tracked_list *threads, const struct subject *subject,
                            struct arena *scratch)
{
    tracked_list chosen = {0};
    int64_t now = clock_now();
    FOR_EACH (thread, threads) {
        /* Python knows a thread only some time after its birth. */
        if (!(*thread)->track.id || ((*thread)->due && !*(*thread)->python_name &&
                                     now - (*thread)->birth < FIRST_NAME_WAIT))
            *LIST_PUSH(scratch, &chosen) = *thread;
    }
    ask_python(&chosen, subject, scratch);
}

void tracked_check_names(const tracked_list *threads, const struct subject *subject,
                         struct journal *journal, struct arena *scratch)
{
    int64_t now = clock_now();
    tracked_list chosen = {0};
    for (size_t i = 0; i < threads->count && chosen.count < NAMES_IN_A_TICK; i++) {
        struct tracked *thread = threads->items[i];
        if (now < thread->name_due || !thread->track.id)
            continue;
        thread->name_due = now + earlier_of((now - thread->birth) * 3, LONGEST_WAIT);
        *LIST_PUSH(scratch, &chosen) = thread;
    }
    ask_python(&chosen, subject, scratch);
    FOR_EACH (thread, &chosen) {
        struct lwp lwp = {.tid = (*thread)->track.tid};
        lwp_read_state(subject->target, &lwp);
        if (!lwp.gone)
            tracked_rename(*thread, journal, lwp.name);
    }
}

#include "lwpstack/capture.h"

void name_takes(const struct subject *subject, const take_list *takes, struct arena *arena)
{
    LIST(struct thread_name) names = {0};
    FOR_EACH (take, takes) {
        (*take)->python_name = NULL;
        if (subject->python && (*take)->lwp.thread_pointer && !(*take)->lwp.gone)
            *LIST_PUSH(arena, &names) =
                (struct thread_name){(*take)->lwp.thread_pointer, NULL, *take};
    }
    if (names.count)
        python_name_threads(subject->python, names.items, names.count, arena);
    FOR_EACH (name, &names) {
        struct take *take = name->owner;
        struct lwp now = {.tid = take->lwp.tid};
        if (name->name)
            lwp_read_state(subject->target, &now);
        take->python_name = now.gone ? NULL : name->name;
    }
}

/* Gives captured threads the names that they have in Python's threading module. */
#include "lwpstack/capture.h"

void capture_name_threads(const struct inferior *inferior, const thread_capture_list *threads,
                          struct arena *arena)
{
    LIST(struct python_thread_name) names = {0};
    FOR_EACH (captured, threads) {
        (*captured)->python_name = NULL;
        if (inferior->python && (*captured)->lwp.thread_pointer && !(*captured)->lwp.gone)
            *LIST_PUSH(arena, &names) =
                (struct python_thread_name){(*captured)->lwp.thread_pointer, NULL, *captured};
    }
    if (names.count)
        python_name_threads(inferior->python, names.items, names.count, arena);
    FOR_EACH (name, &names) {
        struct thread_capture *captured = name->owner;
        /* If the thread has exited, the name may be that of a new one with its thread pointer. */
        struct lwp now = {.tid = captured->lwp.tid};
        bool still_sleeps = captured->read_method == READ_ASLEEP &&
                            !lwp_was_scheduled(inferior->target, &captured->lwp);
        if (name->name && !still_sleeps)
            lwp_read_state(inferior->target, &now);
        captured->python_name = now.gone ? NULL : name->name;
    }
}

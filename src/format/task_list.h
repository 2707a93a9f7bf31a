/* Chooses and groups the tasks that the text format shows, and finds who awaits each. text.c writes
 * them among the threads. */
#ifndef LWPSTACK_FORMAT_TASK_LIST_H
#define LWPSTACK_FORMAT_TASK_LIST_H

#include "printer.h"

/* All of it is in the printer's arena. */
struct task_list {
    struct format_options options; /* a task has only Python frames, so these always show them */
    thread_group_list groups;
    size_t hidden; /* how many are left out, as they are idle and have no own code */
    const char *hidden_noun;
    thread_ref_list **awaiters; /* by the index of the process, and then of the task */
};

struct task_list task_list_build(const struct printer *printer);
/* Whether all the tasks of the process are shown, as --tasks asks. */
bool task_list_is_complete(const struct printer *printer, const struct process *process);
/* Names those that await the members of the group. Returns NULL if there are none. */
const char *task_list_awaiters_text(const struct printer *printer, const struct task_list *tasks,
                                    const struct thread_group *group);

#endif

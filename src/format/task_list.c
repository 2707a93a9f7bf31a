/* Prepares the tasks of a snapshot for the text format. See task_list.h. */
#include "task_list.h"

#define MAX_AWAITERS 3

bool task_list_is_complete(const struct printer *printer, const struct process *process)
{
    return process->lists_all_tasks || printer->options->shows_all_tasks;
}

static thread_ref_list *list_awaiters(const struct process *process, struct arena *arena)
{
    thread_ref_list *awaiters = arena_alloc(arena, process->tasks.count * sizeof(*awaiters));
    for (size_t i = 0; process->tasks.count && i < process_member_count(process); i++) {
        const struct thread *member = process_member(process, i);
        if (!member->wait || !wait_is_for_tasks(member->wait))
            continue;
        FOR_EACH (owner, &member->wait->owners) {
            size_t index = (size_t)owner->task - 1;
            if (index < process->tasks.count && process->tasks.items[index].task == owner->task)
                *LIST_PUSH(arena, &awaiters[index]) = (struct thread_ref){process, member};
        }
    }
    return awaiters;
}

struct task_list task_list_build(const struct printer *printer)
{
    const process_list *processes = &printer->snapshot->processes;
    struct task_list tasks = {
        .options = *printer->options,
        .awaiters = arena_alloc(printer->arena, processes->count * sizeof(thread_ref_list *))};
    tasks.options.view.frames = FRAMES_PYTHON;
    thread_ref_list shown = {0};
    FOR_EACH (process, processes) {
        tasks.awaiters[process - processes->items] = list_awaiters(process, printer->arena);
        FOR_EACH (task, &process->tasks) {
            if (task_list_is_complete(printer, process) || task->activity != ACTIVITY_IDLE ||
                thread_has_own_code(task)) {
                *LIST_PUSH(printer->arena, &shown) = (struct thread_ref){process, task};
            } else {
                tasks.hidden++;
                tasks.hidden_noun = process_task_noun(process);
            }
        }
    }
    tasks.groups =
        thread_groups_build(&shown, &tasks.options.view, tasks.options.group, printer->arena);
    return tasks;
}

const char *task_list_awaiters_text(const struct printer *printer, const struct task_list *tasks,
                                    const struct thread_group *group)
{
    const struct thread *named[MAX_AWAITERS];
    const char *text = NULL;
    size_t count = 0;
    for (size_t i = 0; group->members.items->thread->task && i < group->members.count; i++) {
        const struct thread_ref *ref = &group->members.items[i];
        const thread_ref_list *of_process =
            tasks->awaiters[ref->process - printer->snapshot->processes.items];
        FOR_EACH (awaiter, &of_process[ref->thread - ref->process->tasks.items]) {
            size_t known = 0;
            while (known < count && named[known] != awaiter->thread)
                known++;
            if (known < count)
                continue;
            if (count == MAX_AWAITERS)
                return arena_printf(printer->arena, "%s, …", text);
            named[count++] = awaiter->thread;
            struct thread_id id = thread_id_of(awaiter->process, awaiter->thread);
            text = arena_printf(printer->arena, "%s%s%s", text ?: "", text ? ", " : "",
                                thread_id_text(&id, printer->arena));
        }
    }
    return text;
}

/* The English and the JSON keywords that name threads, tasks and processes. */
#include <string.h>

#include "lwpstack/present.h"

const char *task_kind_name(enum task_kind kind)
{
    static const char *const names[TASK_KINDS] = {
        [TASK_ASYNCIO] = "asyncio", [TASK_TRIO] = "trio", [TASK_GREENLET] = "greenlet"};
    return names[kind];
}

static const char *task_noun(enum task_kind kind)
{
    return kind == TASK_GREENLET ? "greenlet" : "task";
}

const char *thread_noun(const struct thread *thread)
{
    return thread->task ? task_noun(thread->task_kind) : "thread";
}

/* Tasks are sorted by their kind, and greenlets come last. */
const char *process_task_noun(const struct process *process)
{
    return task_noun(process->tasks.count ? process->tasks.items->task_kind : TASK_NONE);
}

bool task_name_needs_number(const char *name)
{
    return !name || strchr(name, '.');
}

const char *task_name_brief(const char *name)
{
    const char *const prefixes[] = {"__main__.", ".<locals>."};
    for (size_t i = 0; name && i < COUNT_OF(prefixes); i++) {
        for (const char *found; (found = strstr(name, prefixes[i]));)
            name = found + strlen(prefixes[i]);
    }
    return name;
}

const char *running_task_text(const struct thread *thread, struct arena *arena)
{
    const char *noun = task_noun(thread->task_kind);
    if (thread->task || !thread->task_kind)
        return NULL;
    return thread->task_name
               ? arena_printf(arena, "%s %s", noun, task_name_brief(thread->task_name))
               : arena_printf(arena, "a %s", noun);
}

const char *thread_id_text(const struct thread_id *id, struct arena *arena)
{
    if (id->task)
        return arena_printf(arena, "%s%s%s%s", task_noun(id->task_kind), id->name ? " " : "",
                            task_name_brief(id->name) ?: "",
                            task_name_needs_number(id->name) ? arena_printf(arena, " #%d", id->task)
                                                             : "");
    if (id->tid)
        return id->name ? arena_printf(arena, "%s (%d)", id->name, id->tid)
                        : arena_printf(arena, "thread %d", id->tid);
    return id->name ? arena_printf(arena, "process %d (%s)", id->pid, id->name)
                    : arena_printf(arena, "process %d", id->pid);
}

/* The English and the JSON keywords for known calls, and for what a thread waits for in all. */
#include "lwpstack/present.h"

const char *call_kind_name(enum call_kind kind)
{
    static const char *const names[CALL_KINDS] = {
        [CALL_COLLECTIVE] = "collective", [CALL_RENDEZVOUS] = "rendezvous",
        [CALL_MESSAGE] = "message",       [CALL_GPU] = "gpu",
        [CALL_LOADER] = "loader",         [CALL_REMOTE_RESULT] = "remote-result",
    };
    return names[kind];
}

const char *known_call_text(const struct known_call *call, bool plural, struct arena *arena)
{
    const char *verb = plural ? "wait" : "waits";
    if (call->kind == CALL_REMOTE_RESULT)
        return arena_printf(arena, "%s for the result of a %s task", verb, call->name);
    if (call->kind == CALL_LOADER)
        return arena_printf(arena, "%s for a batch from a loader worker", verb);
    return arena_printf(arena, "%s%s in %s", verb, call->on_gpu ? " for the GPU" : "", call->name);
}

const char *known_call_text_brief(const struct known_call *call)
{
    if (call->kind == CALL_GPU)
        return "the GPU";
    return known_call_awaits_ranks(call) ? call->name : NULL;
}

bool known_call_replaces_wait(const struct known_call *call, const struct thread *thread)
{
    const struct wait *wait = thread->wait;
    if (!call->kind || thread->state == 'T' || thread->state == 't' || thread->awaits_gil)
        return false;
    return !wait || (!wait->socket && !wait->owners.count && !wait->orphaned && !wait->wchan);
}

const char *thread_wait_text(const struct process *process, const struct thread *thread,
                             bool plural, struct arena *arena)
{
    struct known_call call = known_call_of(process, thread);
    const char *state = thread->task ? "suspended" : state_text(thread->state, arena), *text = NULL;
    if (known_call_replaces_wait(&call, thread))
        text = known_call_text(&call, plural, arena);
    else if (thread->wait)
        text = wait_text(thread->wait, plural, arena);
    if (!text)
        return state;
    if (thread->state == 'D')
        return arena_printf(arena, "%s, %s", state, text);
    return thread->state == 'R' && !thread->wait ? arena_printf(arena, "%s, %s", text, state)
                                                 : text;
}

/* Holds watched threads for the watcher's clients, which cannot attach to them themselves. */
#include <errno.h>
#include <string.h>

#include "tracee.h"

static void end_client_hold(struct tracee_set *set, struct tracee *tracee)
{
    tracee->client = 0;
    set->client_holds--;
}

int tracee_set_handle_hold_request(struct tracee_set *set, int client,
                                   const struct watcher_request *request,
                                   struct watcher_reply *reply)
{
    struct tracee *tracee = tracee_find(set, request->id);
    if (!tracee)
        return ESRCH;
    if (request->kind == REQUEST_CHECK_GROUP_STOP)
        return tracee->by_job_control ? 0 : EAGAIN;
    bool at_next_stop = request->kind == REQUEST_HOLD_AT_NEXT_STOP;
    if ((request->kind == REQUEST_HOLD || at_next_stop) && !tracee->client) {
        tracee->client = client;
        tracee->perf_fd = -1;
        tracee->hold_deadline = min_i64(request->deadline ?: INT64_MAX, clock_now() + HOLD_TIMEOUT);
        set->client_holds++;
    }
    if (at_next_stop && tracee->client == client)
        tracee->perf_fd = request->perf_fd;
    if (request->kind == REQUEST_HOLD && tracee->client == client)
        tracee_interrupt(tracee);
    /* Any client may read the threads of a held crash. */
    if (tracee->client != client && !crash_hold_find(set, tracee->pid))
        return EBUSY;
    reply->registers = tracee->registers;
    if (request->kind == REQUEST_GET_REGISTERS && !tracee->stopped)
        return EAGAIN;
    if (request->kind == REQUEST_RELEASE && tracee->client == client) {
        end_client_hold(set, tracee);
        tracee_resume(set, tracee);
    }
    return 0;
}

void tracee_set_release_client(struct tracee_set *set, int client)
{
    for (struct tracee *tracee = set->tracees, *following; tracee && set->client_holds;
         tracee = following) {
        following = tracee->hh.next;
        if (tracee->client == client) {
            end_client_hold(set, tracee);
            tracee_resume(set, tracee);
        }
    }
}

int64_t client_holds_expire(struct tracee_set *set, int64_t now)
{
    int64_t next = INT64_MAX;
    for (struct tracee *tracee = set->tracees, *following; tracee; tracee = following) {
        following = tracee->hh.next;
        if (tracee->client && tracee->hold_deadline <= now)
            end_client_hold(set, tracee);
        if (tracee->client)
            next = min_i64(next, tracee->hold_deadline);
        tracee_resume(set, tracee);
    }
    return next;
}

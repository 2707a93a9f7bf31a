/* Describes the file, pipe or socket that a thread or a task waits on. */
#include "wait_scan.h"

static void describe_socket(struct wait_context *context, const char *name, struct wait *wait)
{
    const struct host_socket *found =
        host_cache_find_socket(context->host_cache, target_live_tid(context->target), name);
    if (!found)
        return;
    struct socket_state *socket = arena_reserve(context->arena, sizeof(*socket));
    *socket = (struct socket_state){.protocol = found->protocol,
                                    .local = arena_strdup(context->arena, found->local),
                                    .remote = arena_strdup(context->arena, found->remote),
                                    .has_queues = found->has_queues,
                                    .unread = found->unread,
                                    .unsent = found->unsent,
                                    .silence = found->silence,
                                    .listening = found->listening,
                                    .accepted = found->accepted,
                                    .not_accepted = found->not_accepted};
    wait->socket = socket;
    wait->object = host_cache_name_socket(context->host_cache, target_live_tid(context->target),
                                          name, context->arena);
}

void descriptor_describe(struct wait_context *context, int fd, struct wait *wait)
{
    const char *name = target_fd_name(context->target, fd, context->arena);
    wait->object = name;
    wait->stream = wait_stream_name(fd);
    bool is_socket = name && text_starts_with(name, "socket:[");
    if (is_socket)
        describe_socket(context, name, wait);
    /* A socket, a terminal or a driver can have a timeout of its own. Other files have none. */
    if (wait->timeout == TIMEOUT_UNKNOWN && wait->kind != WAIT_SYSCALL && name && !is_socket &&
        !text_starts_with(name, "/dev/"))
        wait->timeout = TIMEOUT_NONE;
}

/* Joins the two ends of each TCP connection between hosts: a wait on one end gets the processes
 * that have the other end as its owners. The ends match if they have the same two addresses,
 * swapped, so a connection through a proxy or through address translation is not joined. */
#include <stdlib.h>
#include <string.h>

#include "diagnosis.h"

/* The clocks of two hosts may differ by this much, and a dump's time is a little earlier than its
 * ages. */
#define CLOCK_TOLERANCE (250 * MILLISECOND)

struct connection_end {
    struct connection connection;
    const struct process *process;
};

typedef LIST(struct connection_end) connection_end_list;

/* A socket of IPv6 shows a peer of IPv4 as in "[::ffff:10.0.0.7]:5000". */
static const char *plain_address(const char *address, struct arena *arena)
{
    static const char prefix[] = "[::ffff:";
    const char *end = strchr(address, ']');
    if (!text_starts_with(address, prefix) || !end)
        return address;
    address += strlen(prefix);
    return arena_printf(arena, "%.*s%s", (int)(end - address), address, end + 1);
}

static int compare_addresses(const struct connection *a, const struct connection *b)
{
    return strcmp(a->local, b->local) ?: strcmp(a->remote, b->remote);
}

static int compare_ends(const void *left, const void *right)
{
    const struct connection_end *a = left, *b = right;
    return compare_addresses(&a->connection, &b->connection)
               ?: compare_u64((uintptr_t)a->process, (uintptr_t)b->process);
}

static const struct socket_state *tcp_socket_of(const struct thread *thread)
{
    const struct socket_state *socket = thread->wait ? thread->wait->socket : NULL;
    bool leaves_host = socket && text_equal(socket->protocol, "TCP") && socket->local &&
                       socket->remote && !text_is_loopback(socket->remote);
    return leaves_host ? socket : NULL;
}

static void add_end(struct arena *arena, connection_end_list *ends, const struct process *process,
                    struct connection connection)
{
    connection.local = plain_address(connection.local, arena);
    connection.remote = plain_address(connection.remote, arena);
    *LIST_PUSH(arena, ends) = (struct connection_end){connection, process};
}

static connection_end_list list_ends(struct diagnosis *diagnosis)
{
    connection_end_list ends = {0};
    FOR_EACH (process, &diagnosis->snapshot->processes) {
        FOR_EACH (connection, &process->connections)
            add_end(&diagnosis->scratch, &ends, process, *connection);
        FOR_EACH (thread, &process->threads) {
            const struct socket_state *socket = tcp_socket_of(thread);
            if (socket)
                add_end(&diagnosis->scratch, &ends, process,
                        (struct connection){.local = socket->local, .remote = socket->remote});
        }
    }
    LIST_SORT(&ends, compare_ends);
    return ends;
}

/* Returns the index of the first end that is not before `wanted`. */
static size_t find_end(const connection_end_list *ends, const struct connection *wanted)
{
    size_t low = 0, high = ends->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_addresses(&ends->items[middle].connection, wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void join(struct diagnosis *diagnosis, const connection_end_list *ends,
                 const struct process *process, struct thread *thread)
{
    struct arena *scratch = &diagnosis->scratch;
    struct wait wait = *thread->wait;
    struct socket_state socket = *wait.socket;
    struct connection wanted = {.local = plain_address(socket.remote, scratch),
                                .remote = plain_address(socket.local, scratch)};
    socket.joined = true;
    wait.socket = &socket;
    wait.owners = (thread_id_list){0};
    const struct process *last = NULL;
    for (size_t i = find_end(ends, &wanted);
         i < ends->count && !compare_addresses(&ends->items[i].connection, &wanted); i++) {
        const struct process *peer = ends->items[i].process;
        /* Private networks of containers repeat their addresses from host to host. */
        if (text_equal(peer->host, process->host) || (last && !text_equal(peer->host, last->host)))
            return;
        if (peer != last)
            *LIST_PUSH(scratch, &wait.owners) = (struct thread_id){
                .host = peer->host,
                .pid = peer->pid,
                .name = peer->cmdline.count ? process_command(peer, scratch) : NULL};
        socket.not_accepted |= ends->items[i].connection.not_accepted;
        last = peer;
    }
    if (last)
        thread->wait =
            wait_copy(&wait, &diagnosis->snapshot->interned, &diagnosis->snapshot->arena);
}

void remote_peers_join(struct diagnosis *diagnosis)
{
    if (!diagnosis->spans_hosts)
        return;
    connection_end_list ends = list_ends(diagnosis);
    FOR_EACH (process, &diagnosis->snapshot->processes) {
        FOR_EACH (thread, &process->threads) {
            if (tcp_socket_of(thread) && !thread->wait->owners.count)
                join(diagnosis, &ends, process, thread);
        }
    }
}

bool remote_peers_waited_together(const thread_ref_list *threads)
{
    bool spans_hosts = false, data_is_lost = false;
    int64_t last_start = INT64_MIN, first_dump = INT64_MAX;
    FOR_EACH (ref, threads) {
        const struct wait *wait = ref->thread->wait;
        spans_hosts |= !text_equal(ref->process->host, threads->items->process->host);
        data_is_lost |= wait->socket && wait->socket->unsent && wait->kind == WAIT_READ;
        first_dump = min_i64(first_dump, ref->process->time);
        if (wait->kind != WAIT_GIL)
            last_start = max_i64(last_start, ref->process->time - wait->age);
    }
    return !spans_hosts || (!data_is_lost && last_start + CLOCK_TOLERANCE <= first_dump);
}

/* Lists each process's TCP connections to other hosts. With them, `report` can find the process
 * that a thread on another host waits for, even if that process is not waiting on the connection.
 */
#include "process_dump.h"

/* A server can have a connection for each user, and a rank has one for each other rank. These
 * limits keep the dumps of a large job linear in its size. */
#define MAX_CONNECTIONS 4096
#define MAX_CONNECTIONS_OF_RANK 64
#define CONNECTIONS_TIMEOUT (2 * SECOND)

struct connection_reader {
    struct snapshot *snapshot;
    struct host_cache *host_cache;
};

static void read_process(const struct connection_reader *reader, struct process *process)
{
    SCOPED_ARENA(scratch);
    struct snapshot *snapshot = reader->snapshot;
    size_t limit = process_has_peers(process) ? MAX_CONNECTIONS_OF_RANK : MAX_CONNECTIONS;
    host_socket_list sockets =
        host_cache_list_connections(reader->host_cache, process->threads.items->tid, &scratch);
    FOR_EACH (socket, &sockets) {
        if (socket->local && !text_is_loopback(socket->remote) &&
            process->connections.count < limit)
            *LIST_PUSH(&snapshot->arena, &process->connections) =
                (struct connection){.local = snapshot_intern_text(snapshot, socket->local),
                                    .remote = snapshot_intern_text(snapshot, socket->remote),
                                    .not_accepted = !socket->inode};
    }
}

static struct error *read_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    const struct connection_reader *reader = context;
    FOR_EACH (process, &reader->snapshot->processes) {
        /* A forked worker has copies of its rank's connections, and does not use them. */
        if (process->worker != WORKER_LOADER)
            read_process(reader, process);
    }
    return NULL;
}

void connections_read(struct snapshot *snapshot)
{
    if (!snapshot->processes.count)
        return;
    struct process *first = snapshot->processes.items;
    struct connection_reader reader = {snapshot, host_cache_new()};
    struct error *error = tracer_run(first->pid, CONNECTIONS_TIMEOUT, read_work, &reader);
    if (error)
        *LIST_PUSH(&snapshot->arena, &first->warnings) =
            "not all connections could be listed, so a wait for this host may not be followed";
    error_free(error);
    host_cache_free(reader.host_cache);
}

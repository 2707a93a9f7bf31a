/* Finding a socket's addresses, its queues and its peer, from /proc/net and sock_diag. A duplicate
 * of the socket would also reveal its timeouts, but the target could not close the socket while
 * lwpstack held that duplicate. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

#include "host_cache.h"
#include "lwpstack/procfs.h"

/* The columns, from 0, of /proc/net/tcp and udp. */
enum {
    INET_LOCAL_COLUMN = 1,
    INET_REMOTE_COLUMN,
    INET_STATE_COLUMN,
    INET_QUEUES_COLUMN,
    INET_INODE_COLUMN = 9,
};

/* The columns of /proc/net/unix, and the flag of a socket that listens. */
#define UNIX_FLAGS_COLUMN 3
#define UNIX_INODE_COLUMN 6
#define UNIX_ACCEPTS 0x10000

/* Converts an address in /proc/net, such as "0100007F:1388", to "127.0.0.1:5000". The host is one
 * (IPv4) or four (IPv6) 32-bit words, in hexadecimal and in host byte order. Returns NULL if the
 * port is 0. */
static const char *parse_address(const char *text, struct ip_endpoint *endpoint,
                                 struct arena *arena)
{
    size_t count = min_u64(strcspn(text, ":") / 8, COUNT_OF(endpoint->words));
    uint32_t *words = count == 1 ? &endpoint->words[3] : endpoint->words;
    endpoint->words[2] = htonl(0xffff);
    for (size_t i = 0; i < count; i++) {
        char word[9] = "";
        memcpy(word, text + 8 * i, 8);
        words[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    char host[INET6_ADDRSTRLEN];
    endpoint->port = (uint16_t)strtoul((strchr(text, ':') ?: ":") + 1, NULL, 16);
    inet_ntop(count == 1 ? AF_INET : AF_INET6, words, host, sizeof(host));
    if (!endpoint->port)
        return NULL;
    return arena_printf(arena, count == 1 ? "%s:%u" : "[%s]:%u", host, endpoint->port);
}

/* Splits off the first `count` columns in place, and leaves the rest of the line in `*line`. */
static void split_columns(char **line, const char **columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        columns[i] = strtok_r(*line, " ", line) ?: "";
}

static void read_inet_sockets(struct host_cache *host_cache, pid_t tid, const char *table,
                              const char *protocol, int family)
{
    SCOPED_ARENA(scratch);
    char *text = procfs_read(&scratch, tid, table, NULL);
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *columns[INET_INODE_COLUMN + 1];
        split_columns(&line, columns, COUNT_OF(columns));
        long state = strtol(columns[INET_STATE_COLUMN], NULL, 16);
        if (!state || state == TCP_TIME_WAIT)
            continue;
        char *unread;
        struct host_socket socket = {.inode = strtoull(columns[INET_INODE_COLUMN], NULL, 10),
                                     .protocol = protocol,
                                     .listening = state == TCP_LISTEN,
                                     .has_queues = state != TCP_LISTEN,
                                     .unsent = strtoll(columns[INET_QUEUES_COLUMN], &unread, 16),
                                     .net_namespace = host_cache->net_namespaces.count,
                                     .family = family};
        socket.unread = *unread ? strtoll(unread + 1, NULL, 16) : 0;
        socket.local =
            parse_address(columns[INET_LOCAL_COLUMN], &socket.local_ip, &host_cache->arena);
        socket.remote =
            parse_address(columns[INET_REMOTE_COLUMN], &socket.remote_ip, &host_cache->arena);
        *LIST_PUSH(&host_cache->arena, &host_cache->sockets) = socket;
    }
}

static void read_unix_sockets(struct host_cache *host_cache, pid_t tid)
{
    SCOPED_ARENA(scratch);
    char *text = procfs_read(&scratch, tid, "net/unix", NULL);
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *columns[UNIX_INODE_COLUMN + 1];
        split_columns(&line, columns, COUNT_OF(columns));
        bool listening = strtoul(columns[UNIX_FLAGS_COLUMN], NULL, 16) & UNIX_ACCEPTS;
        /* The server's end of a connection has the listener's name. */
        *LIST_PUSH(&host_cache->arena, &host_cache->sockets) =
            (struct host_socket){.inode = strtoull(columns[UNIX_INODE_COLUMN], NULL, 10),
                                 .protocol = "Unix",
                                 .local = *line ? arena_strdup(&host_cache->arena, line) : NULL,
                                 .listening = listening,
                                 .accepted = *line && !listening,
                                 .family = AF_UNIX};
    }
}

static int compare_sockets(const void *left, const void *right)
{
    return compare_u64(((const struct host_socket *)left)->inode,
                       ((const struct host_socket *)right)->inode);
}

struct host_socket *host_cache_socket_with(const struct host_cache *host_cache, uint64_t inode)
{
    struct host_socket key = {.inode = inode};
    if (!inode || !host_cache->sockets.count)
        return NULL;
    return bsearch(&key, host_cache->sockets.items, host_cache->sockets.count, sizeof(key),
                   compare_sockets);
}

/* Adds the sockets of the thread's network namespace to the cache, once for each namespace. */
static void read_net_namespace(struct host_cache *host_cache, pid_t tid)
{
    SCOPED_ARENA(scratch);
    const char *net_namespace = procfs_read_link(&scratch, tid, "ns/net") ?: "";
    FOR_EACH (known, &host_cache->net_namespaces) {
        if (text_equal(*known, net_namespace))
            return;
    }
    *LIST_PUSH(&host_cache->arena, &host_cache->net_namespaces) =
        arena_strdup(&host_cache->arena, net_namespace);
    read_inet_sockets(host_cache, tid, "net/tcp", "TCP", AF_INET);
    read_inet_sockets(host_cache, tid, "net/tcp6", "TCP", AF_INET6);
    read_inet_sockets(host_cache, tid, "net/udp", "UDP", AF_INET);
    read_inet_sockets(host_cache, tid, "net/udp6", "UDP", AF_INET6);
    read_unix_sockets(host_cache, tid);
    LIST_SORT(&host_cache->sockets, compare_sockets);
    sock_diag_read_unix(host_cache, tid);
}

static bool is_same_endpoint(const struct ip_endpoint *a, const struct ip_endpoint *b)
{
    return a->port == b->port && memcmp(a->words, b->words, sizeof(a->words)) == 0;
}

static bool listens_at(const struct host_socket *socket, const struct ip_endpoint *endpoint)
{
    bool on_any_address = !socket->local_ip.words[0] && !socket->local_ip.words[3];
    return socket->listening && socket->local_ip.port == endpoint->port &&
           (on_any_address || is_same_endpoint(&socket->local_ip, endpoint));
}

/* The other end of a local connection has the same two addresses, swapped. It has no inode until a
 * process accepts it. */
static void find_tcp_peer(const struct host_cache *host_cache, struct host_socket *socket)
{
    const struct host_socket *peer = NULL, *listener = NULL;
    FOR_EACH (other, &host_cache->sockets) {
        if (other->net_namespace != socket->net_namespace || !text_equal(other->protocol, "TCP"))
            continue;
        socket->accepted |= listens_at(other, &socket->local_ip);
        if (listens_at(other, &socket->remote_ip))
            listener = other;
        if (is_same_endpoint(&other->local_ip, &socket->remote_ip) &&
            is_same_endpoint(&other->remote_ip, &socket->local_ip))
            peer = other;
    }
    socket->not_accepted = peer && !peer->inode && listener;
    if (peer)
        socket->peer_inode = socket->not_accepted ? listener->inode : peer->inode;
}

static uint64_t inode_in(const char *name)
{
    return strtoull(name + strlen("socket:["), NULL, 10);
}

static struct host_socket *look_up(struct host_cache *host_cache, pid_t tid, const char *name)
{
    read_net_namespace(host_cache, tid);
    return host_cache_socket_with(host_cache, inode_in(name));
}

const struct host_socket *host_cache_find_socket(struct host_cache *host_cache, pid_t tid,
                                                 const char *name)
{
    struct host_socket *socket = look_up(host_cache, tid, name);
    if (socket && !socket->completed && socket->remote && text_equal(socket->protocol, "TCP")) {
        find_tcp_peer(host_cache, socket);
        sock_diag_read_tcp(socket, tid);
        socket->completed = true;
    }
    return socket;
}

static void add_unaccepted(const struct host_cache *host_cache, const struct host_socket *listener,
                           host_socket_list *connections, struct arena *arena)
{
    /* The sockets are sorted by inode, so those with none come first. */
    FOR_EACH (other, &host_cache->sockets) {
        if (other->inode)
            break;
        if (other->net_namespace == listener->net_namespace && other->remote &&
            listens_at(listener, &other->local_ip))
            *LIST_PUSH(arena, connections) = *other;
    }
}

host_socket_list host_cache_list_connections(struct host_cache *host_cache, pid_t tid,
                                             struct arena *arena)
{
    SCOPED_ARENA(scratch);
    host_socket_list connections = {0};
    id_list fds = procfs_list_fds(&scratch, tid);
    bool has_tables = false;
    FOR_EACH (fd, &fds) {
        const char *name = procfs_read_link(&scratch, tid, arena_printf(&scratch, "fd/%d", *fd));
        if (!name || !text_starts_with(name, "socket:["))
            continue;
        if (!has_tables)
            read_net_namespace(host_cache, tid);
        has_tables = true;
        const struct host_socket *socket = host_cache_socket_with(host_cache, inode_in(name));
        if (!socket || !text_equal(socket->protocol, "TCP"))
            continue;
        if (socket->listening)
            add_unaccepted(host_cache, socket, &connections, arena);
        else if (socket->remote)
            *LIST_PUSH(arena, &connections) = *socket;
    }
    return connections;
}

const char *host_cache_name_socket(struct host_cache *host_cache, pid_t tid, const char *name,
                                   struct arena *arena)
{
    const struct host_socket *socket = look_up(host_cache, tid, name);
    if (!socket || (!socket->remote && !socket->local))
        return name;
    return arena_printf(arena, "%s socket %s %s", socket->protocol, socket->remote ? "to" : "at",
                        socket->remote ?: socket->local);
}

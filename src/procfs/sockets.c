/* Finding a socket's address or its peer's, from /proc/net and sock_diag. A duplicate of the socket
 * would also reveal its timeouts, but the target could not close the socket while lwpstack held
 * that duplicate. */
#include <arpa/inet.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "host_cache.h"
#include "lwpstack/procfs.h"
#include "netlink.h"

/* The column, from 0, that holds the inode in /proc/net/tcp and udp, and in /proc/net/unix. */
#define INET_INODE_COLUMN 9
#define UNIX_INODE_COLUMN 6

static void add_socket(struct host_cache *host_cache, uint64_t inode, const char *protocol,
                       const char *address, bool is_peer_address)
{
    if (inode && address)
        *LIST_PUSH(&host_cache->arena, &host_cache->sockets) = (struct named_socket){
            .inode = inode,
            .protocol = protocol,
            .address = address,
            .is_peer_address = is_peer_address,
        };
}

/* Converts an address in /proc/net, such as "0100007F:1388", to "127.0.0.1:5000". The host is one
 * (IPv4) or four (IPv6) 32-bit words, in hexadecimal and in host byte order. Returns NULL if the
 * port is 0. */
static const char *parse_address(const char *text, struct arena *arena)
{
    uint32_t words[4] = {0};
    size_t count = strcspn(text, ":") / 8;
    for (size_t i = 0; i < min_u64(count, COUNT_OF(words)); i++) {
        char word[9] = "";
        memcpy(word, text + 8 * i, 8);
        words[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    char host[INET6_ADDRSTRLEN];
    unsigned long port = strtoul((strchr(text, ':') ?: ":") + 1, NULL, 16);
    inet_ntop(count == 1 ? AF_INET : AF_INET6, words, host, sizeof(host));
    if (!port)
        return NULL;
    return arena_printf(arena, count == 1 ? "%s:%lu" : "[%s]:%lu", host, port);
}

/* Splits off the first `count` columns in place, and leaves the rest of the line in `*line`. */
static void split_columns(char **line, const char **columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        columns[i] = strtok_r(*line, " ", line) ?: "";
}

static void read_inet_sockets(struct host_cache *host_cache, pid_t tid, const char *table,
                              const char *protocol)
{
    SCOPED_ARENA(scratch);
    char *text = procfs_read(&scratch, tid, table, NULL);
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *columns[INET_INODE_COLUMN + 1];
        split_columns(&line, columns, COUNT_OF(columns));
        /* Column 1 is the local address, and column 2 is the peer's. */
        const char *peer = parse_address(columns[2], &host_cache->arena);
        add_socket(host_cache, strtoull(columns[INET_INODE_COLUMN], NULL, 10), protocol,
                   peer ?: parse_address(columns[1], &host_cache->arena), peer);
    }
}

static void read_unix_sockets(struct host_cache *host_cache, pid_t tid)
{
    SCOPED_ARENA(scratch);
    char *text = procfs_read(&scratch, tid, "net/unix", NULL);
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *columns[UNIX_INODE_COLUMN + 1];
        split_columns(&line, columns, COUNT_OF(columns));
        add_socket(host_cache, strtoull(columns[UNIX_INODE_COLUMN], NULL, 10), "Unix",
                   *line ? arena_strdup(&host_cache->arena, line) : NULL, false);
    }
}

/* Records a bound Unix socket's name as the peer address of the socket that is connected to it, and
 * of those that wait for it to accept them (UNIX_DIAG_ICONS). */
static void add_unix_peers(struct host_cache *host_cache, struct reader attributes)
{
    struct reader name = netlink_attribute(attributes, UNIX_DIAG_NAME);
    if (!name.size)
        return;
    bool abstract = !name.bytes[0];
    size_t skip = abstract ? 1 : 0;
    const char *path = arena_printf(&host_cache->arena, "%s%.*s", abstract ? "@" : "",
                                    (int)(name.size - skip), name.bytes + skip);
    struct reader inode_lists[] = {netlink_attribute(attributes, UNIX_DIAG_PEER),
                                   netlink_attribute(attributes, UNIX_DIAG_ICONS)};
    for (size_t i = 0; i < COUNT_OF(inode_lists); i++) {
        while (reader_has_more(&inode_lists[i]))
            add_socket(host_cache, reader_uint(&inode_lists[i], sizeof(uint32_t)), "Unix", path,
                       true);
    }
}

/* Asks sock_diag for the peers of Unix sockets, which /proc/net/unix does not show. The answer
 * covers only lwpstack's own network namespace. */
static void read_unix_peers(struct host_cache *host_cache)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        .header = {.nlmsg_len = sizeof(request),
                   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                   .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
        .body = {.sdiag_family = AF_UNIX,
                 .udiag_states = UINT32_MAX,
                 .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER | UDIAG_SHOW_ICONS},
    };
    const size_t header_size = sizeof(struct nlmsghdr) + sizeof(struct unix_diag_msg);
    int diag_socket CLEANUP(fd_close) =
        socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (diag_socket < 0 || send(diag_socket, &request, sizeof(request), 0) < 0)
        return;
    uint8_t bytes[32768];
    for (ssize_t size; (size = recv(diag_socket, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0;) {
        struct reader reply = reader_of(bytes, (size_t)size);
        for (size_t at = 0, length; at < reply.size; at += NLMSG_ALIGN(length)) {
            length = reader_uint_at(&reply, at, sizeof(uint32_t));
            if (reader_uint(&reply, sizeof(uint16_t)) != SOCK_DIAG_BY_FAMILY ||
                length < header_size || length > reply.size - at)
                return;
            add_unix_peers(host_cache, reader_of(bytes + at + header_size, length - header_size));
        }
    }
}

static int compare_sockets(const void *left, const void *right)
{
    const struct named_socket *a = left, *b = right;
    return compare_u64(a->inode, b->inode) ?: compare_u64(a->is_peer_address, b->is_peer_address);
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
    if (!host_cache->net_namespaces.count)
        read_unix_peers(host_cache);
    *LIST_PUSH(&host_cache->arena, &host_cache->net_namespaces) =
        arena_strdup(&host_cache->arena, net_namespace);
    read_inet_sockets(host_cache, tid, "net/tcp", "TCP");
    read_inet_sockets(host_cache, tid, "net/tcp6", "TCP");
    read_inet_sockets(host_cache, tid, "net/udp", "UDP");
    read_inet_sockets(host_cache, tid, "net/udp6", "UDP");
    read_unix_sockets(host_cache, tid);
    LIST_SORT(&host_cache->sockets, compare_sockets);
}

static const struct named_socket *find_socket(const struct host_cache *host_cache, uint64_t inode,
                                              bool is_peer_address)
{
    struct named_socket key = {.inode = inode, .is_peer_address = is_peer_address};
    if (!host_cache->sockets.count)
        return NULL;
    return bsearch(&key, host_cache->sockets.items, host_cache->sockets.count, sizeof(key),
                   compare_sockets);
}

const char *host_cache_name_socket(struct host_cache *host_cache, pid_t tid, const char *name,
                                   struct arena *arena)
{
    read_net_namespace(host_cache, tid);
    uint64_t inode = strtoull(name + strlen("socket:["), NULL, 10);
    const struct named_socket *socket =
        find_socket(host_cache, inode, true) ?: find_socket(host_cache, inode, false);
    if (!socket)
        return name;
    return arena_printf(arena, "%s socket %s %s", socket->protocol,
                        socket->is_peer_address ? "to" : "at", socket->address);
}

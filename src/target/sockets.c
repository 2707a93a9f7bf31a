/* What a socket is connected to. From Linux 5.6 the socket itself is asked, through a copy of its
 * descriptor. Before that there are only the tables of /proc/net, which have no timeouts. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "process.h"
#include "procfs.h"

#define CALL_PIDFD_GETFD 438
#define INODE_COLUMN 9

union address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    struct sockaddr_un local;
    struct sockaddr_storage room;
};

/* NULL if it is bound, or connected, to nothing. */
static const char *address_words(const union address *address, struct arena *arena)
{
    char host[INET6_ADDRSTRLEN];
    const char *path = address->local.sun_path;
    switch (address->any.sa_family) {
    case AF_INET:
        inet_ntop(AF_INET, &address->four.sin_addr, host, sizeof(host));
        return address->four.sin_port
                   ? arena_printf(arena, "%s:%d", host, ntohs(address->four.sin_port))
                   : NULL;
    case AF_INET6:
        inet_ntop(AF_INET6, &address->six.sin6_addr, host, sizeof(host));
        return address->six.sin6_port
                   ? arena_printf(arena, "[%s]:%d", host, ntohs(address->six.sin6_port))
                   : NULL;
    case AF_UNIX:
        return *path     ? arena_strdup(arena, path)
               : path[1] ? arena_printf(arena, "@%s", path + 1)
                         : NULL;
    default:
        return NULL;
    }
}

static const char *name_socket(const char *protocol, const union address *own, const char *peer,
                               struct arena *arena)
{
    const char *place = peer ?: address_words(own, arena);
    return place ? arena_printf(arena, "%s socket %s %s", protocol, peer ? "to" : "at", place)
                 : NULL;
}

/* With these controllers of cgroup v1, a socket takes on the class of whoever copies it. */
static bool may_copy(struct arena *arena)
{
    const char *groups = procfs_read_path(arena, "/proc/self/cgroup", NULL) ?: "";
    return !strstr(groups, "net_cls") && !strstr(groups, "net_prio");
}

static int64_t timeout_of(int socket, int option)
{
    struct timeval time;
    if (getsockopt(socket, SOL_SOCKET, option, &time, &(socklen_t){sizeof(time)}) != 0)
        return -1;
    return earlier_of(time.tv_sec, INT32_MAX) * SECOND + time.tv_usec * MICROSECOND;
}

static bool ask_socket(struct target *target, int fd, struct socket_facts *facts,
                       struct arena *arena)
{
    int process CLEANUP(fd_close) = may_copy(arena) ? census_open_handle(target->facts.pid) : -1;
    int socket CLEANUP(fd_close) = (int)syscall(CALL_PIDFD_GETFD, process, fd, 0);
    union address own = {.room = {0}}, other = {.room = {0}};
    if (socket < 0 || getsockname(socket, &own.any, &(socklen_t){sizeof(own) - 1}) != 0)
        return false;
    facts->receive_timeout = timeout_of(socket, SO_RCVTIMEO);
    facts->send_timeout = timeout_of(socket, SO_SNDTIMEO);
    /* Unlike getpeername, this also answers while it is connecting. */
    bool local = own.any.sa_family == AF_UNIX;
    if (local)
        getpeername(socket, &other.any, &(socklen_t){sizeof(other) - 1});
    else
        getsockopt(
            socket, SOL_SOCKET, SO_PEERNAME, &other,
            &(socklen_t){own.any.sa_family == AF_INET ? sizeof(other.four) : sizeof(other.six)});
    const char *peer = address_words(&other, arena);
    struct ucred maker = {0};
    int protocol = 0;
    getsockopt(socket, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)});
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &maker, &(socklen_t){sizeof(maker)});
    /* Both ends of a socketpair bear the PID of its maker. */
    if (!peer && other.any.sa_family == AF_UNIX && maker.pid && address_words(&own, arena))
        peer = arena_printf(arena, "process %d", maker.pid);
    facts->name = name_socket(local                     ? "Unix"
                              : protocol == IPPROTO_TCP ? "TCP"
                              : protocol == IPPROTO_UDP ? "UDP"
                                                        : "raw",
                              &own, peer, arena)
                      ?: facts->name;
    return true;
}

/* It is words of four bytes, in hex and in the machine's order, then a colon and the port. */
static union address parse_address(const char *text)
{
    union address address = {.room = {0}};
    uint32_t words[4] = {0};
    size_t count = strcspn(text, ":") / 8;
    for (size_t i = 0; i < min_u64(count, COUNT_OF(words)); i++) {
        char word[9] = "";
        words[i] = (uint32_t)strtoul(memcpy(word, text + 8 * i, 8), NULL, 16);
    }
    address.any.sa_family = count == 1 ? AF_INET : AF_INET6;
    address.four.sin_port = htons((uint16_t)strtoul((strchr(text, ':') ?: ":") + 1, NULL, 16));
    if (count == 1)
        address.four.sin_addr.s_addr = words[0];
    else
        memcpy(&address.six.sin6_addr, words, sizeof(words));
    return address;
}

static const char *look_up_socket(struct target *target, uint64_t inode, struct arena *arena)
{
    static const char *const tables[] = {"net/tcp", "net/tcp6", "net/udp", "net/udp6"};
    for (size_t table = 0; table < COUNT_OF(tables); table++) {
        SCOPED_ARENA(scratch);
        char *text = procfs_read(&scratch, target->live_tid, tables[table], NULL);
        for (char *line; (line = strsep(&text, "\n"));) {
            char *columns[INODE_COLUMN + 1];
            for (size_t i = 0; i < COUNT_OF(columns); i++)
                columns[i] = strtok_r(line, " ", &line) ?: "";
            if (strtoull(columns[INODE_COLUMN], NULL, 10) != inode)
                continue;
            union address own = parse_address(columns[1]), other = parse_address(columns[2]);
            return name_socket(strstr(tables[table], "tcp") ? "TCP" : "UDP", &own,
                               address_words(&other, arena), arena);
        }
    }
    return NULL;
}

struct socket_facts target_describe_socket(struct target *target, int fd, const char *name,
                                           struct arena *arena)
{
    struct socket_facts facts = {name, -1, -1};
    if (!ask_socket(target, fd, &facts, arena))
        facts.name =
            look_up_socket(target, strtoull(name + strlen("socket:["), NULL, 10), arena) ?: name;
    return facts;
}

/* Asks the kernel's sock_diag interface for what /proc/net does not show: the peers and queues of
 * Unix sockets, and when a TCP socket last received data. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>

#include "host_cache.h"
#include "netlink.h"

#define REPLY_BYTES 32768

/* A netlink socket answers for the network namespace in which it was made. Entering another needs
 * root; without that, the answer is about lwpstack's own. */
static int open_in_namespace_of(pid_t tid)
{
    SCOPED_ARENA(scratch);
    int own CLEANUP(fd_close) = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    int theirs CLEANUP(fd_close) =
        open(arena_printf(&scratch, "/proc/%d/ns/net", tid), O_RDONLY | O_CLOEXEC);
    bool entered = own >= 0 && setns(theirs, CLONE_NEWNET) == 0;
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (entered)
        setns(own, CLONE_NEWNET);
    return fd;
}

typedef void answer_handler(void *context, struct reader message);

/* Sends the request, and passes each message of the answer to `handler` without its header. */
static void ask(pid_t tid, struct nlmsghdr *request, answer_handler *handler, void *context)
{
    request->nlmsg_type = SOCK_DIAG_BY_FAMILY;
    request->nlmsg_flags |= NLM_F_REQUEST;
    int fd CLEANUP(fd_close) = open_in_namespace_of(tid);
    if (fd < 0 || send(fd, request, request->nlmsg_len, 0) < 0)
        return;
    uint8_t bytes[REPLY_BYTES];
    for (ssize_t size; (size = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0;) {
        struct reader reply = reader_of(bytes, (size_t)size);
        for (size_t at = 0, length; at < reply.size; at += NLMSG_ALIGN(length)) {
            length = reader_uint_at(&reply, at, sizeof(uint32_t));
            if (reader_uint(&reply, sizeof(uint16_t)) != SOCK_DIAG_BY_FAMILY ||
                length < sizeof(*request) || length > reply.size - at)
                return;
            handler(context, reader_of(bytes + at + sizeof(*request), length - sizeof(*request)));
        }
    }
}

static struct reader attribute_after(struct reader message, size_t fixed_size, uint16_t type)
{
    size_t start = min_u64(fixed_size, message.size);
    return netlink_attribute(reader_of(message.bytes + start, message.size - start), type);
}

static void add_unix_socket(void *context, struct reader message)
{
    const struct host_cache *host_cache = context;
    const size_t fixed_size = sizeof(struct unix_diag_msg);
    struct host_socket *socket = host_cache_socket_with(
        host_cache,
        reader_uint_at(&message, offsetof(struct unix_diag_msg, udiag_ino), sizeof(uint32_t)));
    if (!socket)
        return;
    struct reader queues = attribute_after(message, fixed_size, UNIX_DIAG_RQLEN);
    socket->unread = (int64_t)reader_uint(&queues, sizeof(uint32_t));
    socket->unsent = (int64_t)reader_uint(&queues, sizeof(uint32_t));
    socket->has_queues = !queues.failed && !socket->listening;
    struct reader inode = attribute_after(message, fixed_size, UNIX_DIAG_PEER);
    const struct host_socket *peer =
        host_cache_socket_with(host_cache, reader_uint(&inode, sizeof(uint32_t)));
    if (peer) {
        socket->peer_inode = peer->inode;
        socket->remote = peer->local;
    }
    /* A listener lists the sockets that wait for it to accept them. */
    for (struct reader icons = attribute_after(message, fixed_size, UNIX_DIAG_ICONS);
         reader_has_more(&icons);) {
        struct host_socket *client =
            host_cache_socket_with(host_cache, reader_uint(&icons, sizeof(uint32_t)));
        if (client) {
            client->peer_inode = socket->inode;
            client->remote = socket->local;
            client->not_accepted = true;
        }
    }
}

void sock_diag_read_unix(struct host_cache *host_cache, pid_t tid)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        .header = {.nlmsg_len = sizeof(request), .nlmsg_flags = NLM_F_DUMP},
        .body = {.sdiag_family = AF_UNIX,
                 .udiag_states = UINT32_MAX,
                 .udiag_show = UDIAG_SHOW_PEER | UDIAG_SHOW_ICONS | UDIAG_SHOW_RQLEN},
    };
    ask(tid, &request.header, add_unix_socket, host_cache);
}

static void set_silence(void *context, struct reader message)
{
    struct host_socket *socket = context;
    struct reader info = attribute_after(message, sizeof(struct inet_diag_msg), INET_DIAG_INFO);
    if (reader_uint_at(&message, offsetof(struct inet_diag_msg, idiag_inode), sizeof(uint32_t)) ==
        socket->inode)
        socket->silence =
            (int64_t)reader_uint_at(&info, offsetof(struct tcp_info, tcpi_last_data_recv),
                                    sizeof(uint32_t)) *
            MILLISECOND;
}

void sock_diag_read_tcp(struct host_socket *socket, pid_t tid)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        .header = {.nlmsg_len = sizeof(request)},
        .body = {.sdiag_family = (uint8_t)socket->family,
                 .sdiag_protocol = IPPROTO_TCP,
                 .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                 .idiag_states = UINT32_MAX,
                 .id = {.idiag_sport = htons(socket->local_ip.port),
                        .idiag_dport = htons(socket->remote_ip.port),
                        .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    size_t first = socket->family == AF_INET ? 3 : 0, size = (4 - first) * sizeof(uint32_t);
    memcpy(request.body.id.idiag_src, socket->local_ip.words + first, size);
    memcpy(request.body.id.idiag_dst, socket->remote_ip.words + first, size);
    ask(tid, &request.header, set_silence, socket);
}

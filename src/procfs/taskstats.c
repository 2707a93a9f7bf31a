/* The kernel's taskstats interface, over generic netlink. It gives one number that /proc lacks: how
 * often the threads of a whole process have been scheduled. */
#include <linux/genetlink.h>
#include <linux/taskstats.h>
#include <string.h>
#include <sys/socket.h>

#include "lwpstack/procfs.h"
#include "netlink.h"

struct genl_reply {
    _Alignas(struct nlmsghdr) uint8_t bytes[2048];
    struct reader attributes;
};

/* Sends a command with one attribute, and receives the reply. The kernel has queued the reply by
 * the time that send returns, so recv need not wait. */
static bool genl_request(int socket, uint16_t family, uint8_t command, uint16_t type,
                         const void *value, size_t size, struct genl_reply *reply)
{
    struct {
        struct nlmsghdr header;
        struct genlmsghdr generic;
        struct nlattr attribute;
        uint8_t value[16];
    } request = {
        .header = {.nlmsg_len = sizeof(request) - sizeof(request.value) + NLA_ALIGN(size),
                   .nlmsg_type = family,
                   .nlmsg_flags = NLM_F_REQUEST},
        .generic = {.cmd = command, .version = 1},
        .attribute = {.nla_len = (uint16_t)(sizeof(struct nlattr) + size), .nla_type = type},
    };
    memcpy(request.value, value, size);
    if (send(socket, &request, request.header.nlmsg_len, 0) < 0)
        return false;
    const size_t header_size = sizeof(request.header) + sizeof(request.generic);
    ssize_t length = recv(socket, reply->bytes, sizeof(reply->bytes), MSG_DONTWAIT);
    if (length < (ssize_t)header_size || ((struct nlmsghdr *)reply->bytes)->nlmsg_type != family)
        return false;
    reply->attributes = reader_of(reply->bytes + header_size, (size_t)length - header_size);
    return true;
}

/* Opens the socket and looks up the ID of the taskstats family, which stays 0 on failure. */
static void connect_taskstats(struct taskstats_socket *taskstats)
{
    struct genl_reply reply;
    taskstats->tried = true;
    taskstats->fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_GENERIC);
    if (taskstats->fd >= 0 &&
        genl_request(taskstats->fd, GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_NAME,
                     TASKSTATS_GENL_NAME, sizeof(TASKSTATS_GENL_NAME), &reply)) {
        struct reader id = netlink_attribute(reply.attributes, CTRL_ATTR_FAMILY_ID);
        taskstats->family = (uint16_t)reader_uint(&id, 2);
    }
}

uint64_t taskstats_total_runs(struct taskstats_socket *taskstats, pid_t pid)
{
    if (!taskstats->tried)
        connect_taskstats(taskstats);
    struct genl_reply reply;
    uint32_t tgid = (uint32_t)pid;
    uint64_t total = 0;
    if (taskstats->family && genl_request(taskstats->fd, taskstats->family, TASKSTATS_CMD_GET,
                                          TASKSTATS_CMD_ATTR_TGID, &tgid, sizeof(tgid), &reply)) {
        struct reader stats = netlink_attribute(
            netlink_attribute(reply.attributes, TASKSTATS_TYPE_AGGR_TGID), TASKSTATS_TYPE_STATS);
        total = reader_uint_at(&stats, offsetof(struct taskstats, cpu_count), sizeof(total));
    }
    /* Do not ask again after a failure. */
    if (!total) {
        taskstats->family = 0;
        fd_close(&taskstats->fd);
    }
    return total;
}

void taskstats_close(struct taskstats_socket *taskstats)
{
    if (taskstats->tried)
        fd_close(&taskstats->fd);
}

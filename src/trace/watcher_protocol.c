/* The watcher's socket: its name, the checks of each end's credentials, and sending a request. */
#include "watcher_protocol.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"

/* The version is part of the socket's name. Increase it whenever the messages change. */
#define PROTOCOL_VERSION 1

/* Creates a socket, and fills in the address of the watcher with this PID. The name is abstract, so
 * it leaves no file behind. It includes the PID namespace, as both ends must agree on TIDs. */
static int open_socket_for(pid_t watcher, struct sockaddr_un *address)
{
    struct stat pid_namespace = {0};
    stat("/proc/self/ns/pid", &pid_namespace);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "lwpstack-watch/%d/%llu/%d",
             PROTOCOL_VERSION, (unsigned long long)pid_namespace.st_ino, watcher);
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static struct ucred peer_credentials(int socket_fd)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    return peer;
}

int watcher_listen(void)
{
    struct sockaddr_un address;
    int listener = open_socket_for(getpid(), &address);
    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        fd_close(&listener);
    return listener;
}

int watcher_accept(int listener)
{
    int client_fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    uid_t user = peer_credentials(client_fd).uid;
    if (user != 0 && user != geteuid())
        fd_close(&client_fd);
    return client_fd;
}

int watcher_connect(pid_t watcher)
{
    struct sockaddr_un address;
    int watcher_fd = open_socket_for(watcher, &address);
    if (connect(watcher_fd, (struct sockaddr *)&address, sizeof(address)) != 0 ||
        peer_credentials(watcher_fd).pid != watcher)
        fd_close(&watcher_fd);
    return watcher_fd;
}

int watcher_send_request(int watcher_fd, const struct watcher_request *request,
                         struct watcher_reply *reply, int64_t timeout)
{
    if (send(watcher_fd, request, sizeof(*request), MSG_NOSIGNAL | MSG_DONTWAIT) !=
        sizeof(*request))
        return EPIPE;
    /* Replies with another serial number are skipped: a killed tracer can have left one unread. */
    int64_t deadline = clock_now() + timeout;
    for (;;) {
        int64_t left = deadline - clock_now();
        if (left <= 0)
            break;
        struct pollfd readable = {watcher_fd, POLLIN, 0};
        if (BLOCKING(poll(&readable, 1, (int)(left / MILLISECOND) + 1)) <= 0)
            continue;
        *reply = (struct watcher_reply){0};
        if (recv(watcher_fd, reply, sizeof(*reply), MSG_DONTWAIT) <
            (ssize_t)offsetof(struct watcher_reply, registers.tls))
            break;
        if (reply->serial == request->serial)
            return reply->error_code;
    }
    return EPIPE;
}

/* The watcher's process, and its parent's handle on it. It is a process of its own because each
 * signal of the job's waits for it: it must run while lwpstack is suspended, or writes a dump. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lwpstack/procfs.h"
#include "tracer.h"
#include "watcher_tracees.h"

#define MAX_SOCKETS 64
#define ATTACH_PATIENCE (10 * SECOND)
/* Another sampler lets go within milliseconds. A debugger does not. */
#define TRACED_ATTEMPTS 30

struct watcher {
    pid_t pid;
    int watcher_fd, news;
    uint32_t serial;
};

enum {
    STOPS,
    LISTENER,
    PARENT,
    FIRST_CLIENT
};

struct watcher_server {
    struct tracee_set set;
    struct pollfd sockets[MAX_SOCKETS];
    nfds_t count;
    bool sealed;
};

/* False if the other end has gone. */
static bool serve(struct watcher_server *server, nfds_t index)
{
    int watcher_fd = server->sockets[index].fd;
    struct watcher_request request;
    if (recv(watcher_fd, &request, sizeof(request), MSG_DONTWAIT) != sizeof(request))
        return false;
    struct watcher_reply reply = {.serial = request.serial};
    if (request.kind <= REQUEST_RELEASE)
        reply.outcome = tracee_set_hold_for_client(&server->set, watcher_fd + 1, &request, &reply);
    else if (index != PARENT)
        reply.outcome = EPERM;
    else if (request.kind == REQUEST_ATTACH)
        reply.outcome = tracee_set_attach(&server->set, request.id, &reply.tid);
    else if (request.kind == REQUEST_RELEASE_CRASH)
        tracee_set_release_crash(&server->set, request.id);
    else
        server->sealed = true;
    return send(watcher_fd, &reply, sizeof(reply), MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof(reply);
}

static void serve_clients(struct watcher_server *server)
{
    for (nfds_t i = server->count; i-- > FIRST_CLIENT;) {
        if (!server->sockets[i].revents || serve(server, i))
            continue;
        tracee_set_release_client(&server->set, server->sockets[i].fd + 1);
        close(server->sockets[i].fd);
        server->sockets[i] = server->sockets[--server->count];
    }
    int client =
        server->sockets[LISTENER].revents ? watcher_accept(server->sockets[LISTENER].fd) : -1;
    if (client >= 0 && server->count < MAX_SOCKETS)
        server->sockets[server->count++] = (struct pollfd){client, POLLIN, 0};
    else
        fd_close(&client);
}

static void run_server(struct watcher_server *server)
{
    for (enum tracee_set_state state = TRACEE_SET_QUIET;
         state != TRACEE_SET_EMPTY || !server->sealed;) {
        int64_t due = tracee_set_expire(&server->set);
        int wait = due ? (int)((due - min_i64(due, clock_now())) / MILLISECOND) + 1 : -1;
        poll(server->sockets, server->count, state == TRACEE_SET_BUSY ? 0 : wait);
        struct signalfd_siginfo signal;
        if (server->sockets[STOPS].revents &&
            read(server->sockets[STOPS].fd, &signal, sizeof(signal)) < 0)
            continue;
        bool stays = !server->sockets[PARENT].revents || serve(server, PARENT);
        state = tracee_set_handle_events(&server->set);
        if (!stays)
            return;
        serve_clients(server);
    }
}

static void __attribute__((noreturn)) watcher_main(bool descendants, int watcher_fd, int news)
{
    SCOPED_ARENA(arena);
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    /* Out of reach of Ctrl-Z, and of a SIGSTOP for the job's process group. */
    setpgid(0, 0);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_TIMERSLACK, 1);
    id_list inherited = procfs_list_fds(&arena, getpid());
    FOR_EACH (fd, &inherited) {
        if (*fd != watcher_fd && *fd != news)
            close(*fd);
    }
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    struct watcher_server server = {
        .set = {.descendants = descendants, .news = news},
        .sockets = {{signalfd(-1, &signals, SFD_NONBLOCK), POLLIN, 0},
                    {watcher_listen(), POLLIN, 0},
                    {watcher_fd, POLLIN, 0}},
        .count = FIRST_CLIENT,
    };
    if (server.sockets[STOPS].fd < 0 || server.sockets[LISTENER].fd < 0)
        _exit(1);
    run_server(&server);
    _exit(write(news, &(struct fatal_signal){0}, sizeof(struct fatal_signal)) < 0);
}

struct error *watcher_start(bool descendants, struct watcher **started)
{
    int watcher_fd[2] = {-1, -1}, news[2] = {-1, -1};
    struct watcher *watcher = *started = must_calloc(sizeof(*watcher));
    bool ready = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, watcher_fd) == 0 &&
                 pipe2(news, O_CLOEXEC | O_NONBLOCK) == 0;
    *watcher = (struct watcher){ready ? fork() : -1, watcher_fd[0], news[0], 0};
    if (watcher->pid == 0)
        watcher_main(descendants, watcher_fd[1], news[1]);
    struct error *error = watcher->pid < 0 ? error_from_errno("cannot start the watcher") : NULL;
    fd_close(&watcher_fd[1]);
    fd_close(&news[1]);
    return error;
}

void watcher_stop(struct watcher *watcher)
{
    if (!watcher)
        return;
    /* A child of ours may have a copy, so closing it would not do. */
    shutdown(watcher->watcher_fd, SHUT_RDWR);
    struct pollfd ending = {.fd = watcher->news};
    if (watcher->pid > 0 && poll(&ending, 1, WATCHER_REPLY_TIMEOUT / MILLISECOND) <= 0)
        kill(watcher->pid, SIGKILL);
    if (watcher->pid > 0)
        waitpid(watcher->pid, NULL, 0);
    fd_close(&watcher->watcher_fd);
    fd_close(&watcher->news);
    free(watcher);
}

static int tell(struct watcher *watcher, enum request_kind kind, pid_t pid,
                struct watcher_reply *reply)
{
    struct watcher_request request = {++watcher->serial, kind, pid, 0};
    return watcher_ask(watcher->watcher_fd, &request, reply, ATTACH_PATIENCE);
}

struct opening {
    pid_t pid;
    struct target *target;
};

static struct error *open_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct opening *opening = context;
    return target_open(opening->pid, &opening->target);
}

static struct error *attach(struct watcher *watcher, struct target *target)
{
    pid_t pid = target_facts(target)->pid, tracer;
    for (int attempt = 1;; attempt++) {
        struct watcher_reply reply = {0};
        int outcome = tell(watcher, REQUEST_ATTACH, pid, &reply);
        if (!outcome || outcome == ESRCH)
            return outcome ? target_error_exited(pid) : NULL;
        if (outcome == EPIPE)
            return error_new(ERROR_SYSTEM, "cannot watch process %d: the watcher does not answer",
                             pid);
        if (attempt < TRACED_ATTEMPTS) {
            stop_pause_before_retry();
            continue;
        }
        struct error *error = stop_explain_refusal(target, &(struct lwp){.tid = reply.tid}, &tracer)
                                  ?: target_error_exited(pid);
        return error->kind == ERROR_TRACED
                   ? error_advise(error, "A process can have only one tracer: end that one first.")
                   : error;
    }
}

struct error *watcher_add(struct watcher *watcher, pid_t pid)
{
    struct opening opening = {pid, NULL};
    struct error *error = tracer_run(pid, ATTACH_PATIENCE, open_work, &opening);
    /* An exec is nothing to the watcher. */
    if (error && error->kind == ERROR_CHANGED) {
        error_free(error);
        error = NULL;
    }
    error = error ?: attach(watcher, opening.target);
    target_close(opening.target);
    return error;
}

void watcher_finish_adding(struct watcher *watcher)
{
    tell(watcher, REQUEST_FINISH_ADDING, 0, &(struct watcher_reply){0});
}

enum watcher_event watcher_read_event(struct watcher *watcher, struct fatal_signal *crash)
{
    ssize_t size = read(watcher->news, crash, sizeof(*crash));
    if (size == sizeof(*crash))
        return crash->pid ? WATCHER_CRASH : WATCHER_FINISHED;
    return size < 0 ? WATCHER_QUIET : WATCHER_LOST;
}

void watcher_release_crash(struct watcher *watcher, pid_t pid)
{
    tell(watcher, REQUEST_RELEASE_CRASH, pid, &(struct watcher_reply){0});
}

/* The watcher's server loop, and the handle through which its parent controls it.
 *
 * The watcher is a separate process because every signal to a watched process waits for it. It must
 * therefore keep running while lwpstack is suspended or writes a dump. */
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
#include "lwpstack/trace_watcher.h"
#include "tracer.h"
#include "watcher_tracees.h"

#define MAX_POLL_FDS 64
#define ATTACH_TIMEOUT (10 * SECOND)
/* Attaching is retried because another profiler detaches within milliseconds. A debugger does
 * not. */
#define MAX_ATTACH_ATTEMPTS 30

/* The parent's handle on the watcher. */
struct watcher {
    pid_t pid;
    int watcher_fd;  /* the socket for requests */
    int event_fd;    /* a pipe from which each event is read as a struct fatal_signal */
    uint32_t serial; /* the serial number of the last request */
};

/* Indexes into `poll_fds`. */
enum {
    POLL_SIGCHLD,
    POLL_LISTENER,
    POLL_PARENT,
    POLL_FIRST_CLIENT
};

struct watcher_server {
    struct tracee_set set;
    struct pollfd poll_fds[MAX_POLL_FDS];
    nfds_t count; /* how many of `poll_fds` are in use */
    bool adding_finished;
};

/* Answers one request. Returns false if the connection is broken. A client's ID is its descriptor
 * plus 1, because an ID of 0 means no client. */
static bool serve_request(struct watcher_server *server, nfds_t index)
{
    int client_fd = server->poll_fds[index].fd;
    struct watcher_request request;
    if (recv(client_fd, &request, sizeof(request), MSG_DONTWAIT) != sizeof(request))
        return false;
    struct watcher_reply reply = {.serial = request.serial};
    if (request.kind <= REQUEST_RELEASE || request.kind == REQUEST_HOLD_AT_NEXT_STOP)
        reply.error_code =
            tracee_set_handle_hold_request(&server->set, client_fd + 1, &request, &reply);
    else if (index != POLL_PARENT)
        reply.error_code = EPERM;
    else if (request.kind == REQUEST_ATTACH)
        reply.error_code = tracee_set_attach(&server->set, request.id, &reply.tid);
    else if (request.kind == REQUEST_RELEASE_CRASH)
        tracee_set_release_crash(&server->set, request.id);
    else
        server->adding_finished = true;
    return send(client_fd, &reply, sizeof(reply), MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof(reply);
}

static void serve_clients(struct watcher_server *server)
{
    for (nfds_t i = server->count; i-- > POLL_FIRST_CLIENT;) {
        if (!server->poll_fds[i].revents || serve_request(server, i))
            continue;
        tracee_set_release_client(&server->set, server->poll_fds[i].fd + 1);
        close(server->poll_fds[i].fd);
        server->poll_fds[i] = server->poll_fds[--server->count];
    }
    if (!server->poll_fds[POLL_LISTENER].revents)
        return;
    int new_fd = watcher_accept(server->poll_fds[POLL_LISTENER].fd);
    if (new_fd >= 0 && server->count < MAX_POLL_FDS)
        server->poll_fds[server->count++] = (struct pollfd){new_fd, POLLIN, 0};
    else
        fd_close(&new_fd);
}

/* Runs until the parent disconnects, or until no tracee is left and none will be added. */
static void run_server(struct watcher_server *server)
{
    for (enum tracee_set_state state = TRACEE_SET_IDLE;
         state != TRACEE_SET_EMPTY || !server->adding_finished;) {
        int64_t next_expiry = tracee_set_expire(&server->set);
        int timeout_ms = -1;
        if (next_expiry)
            timeout_ms = (int)((next_expiry - min_i64(next_expiry, clock_now())) / MILLISECOND) + 1;
        poll(server->poll_fds, server->count, state == TRACEE_SET_BUSY ? 0 : timeout_ms);
        struct signalfd_siginfo signal;
        if (server->poll_fds[POLL_SIGCHLD].revents &&
            read(server->poll_fds[POLL_SIGCHLD].fd, &signal, sizeof(signal)) < 0)
            continue;
        bool parent_connected =
            !server->poll_fds[POLL_PARENT].revents || serve_request(server, POLL_PARENT);
        state = tracee_set_handle_events(&server->set);
        if (!parent_connected)
            return;
        serve_clients(server);
    }
}

static void __attribute__((noreturn)) watcher_main(bool follow_forks, int parent_fd, int event_fd)
{
    SCOPED_ARENA(arena);
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    /* Leave the process group, so that Ctrl-Z, or a SIGSTOP for the job's group, misses the
     * watcher. */
    setpgid(0, 0);
    signal(SIGCHLD, SIG_DFL);
    /* The default timer slack would lengthen the short sleeps during which a thread stays
     * stopped. */
    prctl(PR_SET_TIMERSLACK, 1);
    id_list inherited = procfs_list_fds(&arena, getpid());
    FOR_EACH (fd, &inherited) {
        if (*fd != parent_fd && *fd != event_fd)
            close(*fd);
    }
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    struct watcher_server server = {
        .set = {.follow_forks = follow_forks, .event_fd = event_fd},
        .poll_fds = {{signalfd(-1, &signals, SFD_NONBLOCK), POLLIN, 0},
                     {watcher_listen(), POLLIN, 0},
                     {parent_fd, POLLIN, 0}},
        .count = POLL_FIRST_CLIENT,
    };
    if (server.poll_fds[POLL_SIGCHLD].fd < 0 || server.poll_fds[POLL_LISTENER].fd < 0)
        _exit(1);
    run_server(&server);
    /* An event whose PID is 0 tells the parent that the watcher has finished, and has not died. */
    ssize_t written = write(event_fd, &(struct fatal_signal){0}, sizeof(struct fatal_signal));
    _exit(written < 0 ? 1 : 0);
}

struct error *watcher_start(bool follow_forks, struct watcher **started)
{
    int socket_pair[2] = {-1, -1}, event_pipe[2] = {-1, -1};
    struct watcher *watcher = *started = must_calloc(sizeof(*watcher));
    bool ready = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, socket_pair) == 0 &&
                 pipe2(event_pipe, O_CLOEXEC | O_NONBLOCK) == 0;
    pid_t pid = ready ? fork() : -1;
    *watcher =
        (struct watcher){.pid = pid, .watcher_fd = socket_pair[0], .event_fd = event_pipe[0]};
    if (watcher->pid == 0)
        watcher_main(follow_forks, socket_pair[1], event_pipe[1]);
    struct error *error = watcher->pid < 0 ? error_from_errno("cannot start the watcher") : NULL;
    fd_close(&socket_pair[1]);
    fd_close(&event_pipe[1]);
    return error;
}

void watcher_stop(struct watcher *watcher)
{
    if (!watcher)
        return;
    /* A child of lwpstack may have a copy of the socket, so close alone would not disconnect it.
     * The watcher's exit then shows as POLLHUP on the event pipe. */
    shutdown(watcher->watcher_fd, SHUT_RDWR);
    struct pollfd hangup = {.fd = watcher->event_fd};
    if (watcher->pid > 0 && poll(&hangup, 1, WATCHER_REPLY_TIMEOUT / MILLISECOND) <= 0)
        kill(watcher->pid, SIGKILL);
    if (watcher->pid > 0)
        waitpid(watcher->pid, NULL, 0);
    fd_close(&watcher->watcher_fd);
    fd_close(&watcher->event_fd);
    free(watcher);
}

static int send_parent_request(struct watcher *watcher, enum request_kind kind, pid_t pid,
                               struct watcher_reply *reply)
{
    struct watcher_request request = {.serial = ++watcher->serial, .kind = kind, .id = pid};
    return watcher_send_request(watcher->watcher_fd, &request, reply, ATTACH_TIMEOUT);
}

struct watcher_open_args {
    pid_t pid;
    struct target *target;
};

static struct error *open_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct watcher_open_args *args = context;
    return target_open(args->pid, &args->target);
}

static struct error *attach(struct watcher *watcher, struct target *target)
{
    pid_t pid = target_facts(target)->pid, other_tracer;
    for (int attempt = 1;; attempt++) {
        struct watcher_reply reply = {0};
        int error_code = send_parent_request(watcher, REQUEST_ATTACH, pid, &reply);
        if (!error_code)
            return NULL;
        if (error_code == ESRCH)
            return target_error_exited(pid);
        if (error_code == EPIPE)
            return error_new(ERROR_SYSTEM, "cannot watch process %d: the watcher does not answer",
                             pid);
        if (attempt < MAX_ATTACH_ATTEMPTS) {
            stop_pause_before_retry();
            continue;
        }
        struct error *error =
            stop_explain_seize_failure(target, &(struct lwp){.tid = reply.tid}, &other_tracer)
                ?: target_error_exited(pid);
        if (error->kind == ERROR_TRACED)
            error_set_remedy(
                error,
                "Only one debugger or tracer can attach to a process. End the other one first.");
        return error;
    }
}

struct error *watcher_add(struct watcher *watcher, pid_t pid)
{
    /* Opening the process checks that it can be read. That can block, so it runs in a tracer. */
    struct watcher_open_args args = {pid, NULL};
    struct error *error = tracer_run(pid, ATTACH_TIMEOUT, open_work, &args);
    /* An exec during the check does not matter, since the watcher stays attached across execs. */
    if (error && error->kind == ERROR_CHANGED) {
        error_free(error);
        error = NULL;
    }
    if (!error)
        error = attach(watcher, args.target);
    target_close(args.target);
    return error;
}

void watcher_finish_adding(struct watcher *watcher)
{
    send_parent_request(watcher, REQUEST_FINISH_ADDING, 0, &(struct watcher_reply){0});
}

enum watcher_event watcher_read_event(struct watcher *watcher, struct fatal_signal *crash)
{
    ssize_t size = read(watcher->event_fd, crash, sizeof(*crash));
    if (size == sizeof(*crash))
        return crash->pid ? WATCHER_CRASH : WATCHER_FINISHED;
    return size < 0 ? WATCHER_NO_EVENT : WATCHER_LOST;
}

void watcher_release_crash(struct watcher *watcher, pid_t pid)
{
    send_parent_request(watcher, REQUEST_RELEASE_CRASH, pid, &(struct watcher_reply){0});
}

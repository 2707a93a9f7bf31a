/* The watcher's server loop, and the handle through which its parent controls it.
 *
 * The watcher is a separate process because every signal to a watched process waits for it. It must
 * therefore keep running while lwpstack is suspended or writes a dump. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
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
/* How long closing may take before the parent leaves without the watcher. A SIGTERM that comes
 * sooner is taken to be meant for all of lwpstack, and does not cut a transfer short. */
#define CLOSING_TIME (200 * MILLISECOND)
/* A signal that comes just as the watcher exits cuts a call with nobody to repair it. So while
 * threads keep stopping, the watcher stays and detaches each at its stop, which is safe. It exits
 * once none has stopped for this long. */
#define QUIET_TIME (100 * MILLISECOND)
/* The name does not contain "lwpstack", so that `pkill -9 lwpstack` leaves the watcher to finish
 * any call that depends on it. */
#define WATCHER_NAME "lwp-watcher"

/* The parent's handle on the watcher. */
struct watcher {
    pid_t pid;
    int watcher_fd;            /* the socket for requests */
    int event_fd;              /* a pipe from which each struct watcher_event is read */
    volatile pid_t *dependent; /* see struct tracee_set */
    uint32_t serial;           /* the serial number of the last request */
};

/* Indexes into `poll_fds`. */
enum {
    POLL_SIGNALS,
    POLL_LISTENER,
    POLL_PARENT,
    POLL_FIRST_CLIENT
};

struct watcher_server {
    struct tracee_set set;
    struct pollfd poll_fds[MAX_POLL_FDS];
    nfds_t count; /* how many of `poll_fds` are in use */
    bool adding_finished;
    int64_t closed_at; /* when the parent disconnected, or 0 */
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
    if (request.kind <= REQUEST_RELEASE || request.kind == REQUEST_HOLD_AT_NEXT_STOP ||
        request.kind == REQUEST_CHECK_GROUP_STOP)
        reply.error_code =
            tracee_set_handle_hold_request(&server->set, client_fd + 1, &request, &reply);
    else if (index != POLL_PARENT)
        reply.error_code = EPERM;
    else if (request.kind == REQUEST_ATTACH)
        reply.error_code = tracee_set_attach(&server->set, request.id, &reply.tid);
    else if (request.kind == REQUEST_DETACH)
        tracee_set_detach(&server->set, request.id);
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

/* Whether the parent has disconnected, and has stopped waiting for the watcher to exit. */
static bool is_left_behind(const struct watcher_server *server)
{
    return server->closed_at && clock_now() >= server->closed_at + CLOSING_TIME;
}

/* Returns when the watcher can exit if nothing more happens, or INT64_MAX. */
static int64_t exit_time(const struct watcher_server *server)
{
    if (!server->closed_at || *server->set.dependent)
        return INT64_MAX;
    int64_t latest = server->closed_at + CLOSING_TIME;
    if (tracee_set_awaits_stop(&server->set))
        return latest;
    return min_i64(latest, server->set.last_stop + QUIET_TIME);
}

static void read_signal(struct watcher_server *server)
{
    struct signalfd_siginfo signal;
    if (read(server->poll_fds[POLL_SIGNALS].fd, &signal, sizeof(signal)) == sizeof(signal) &&
        signal.ssi_signo == SIGTERM && is_left_behind(server))
        tracee_set_cut_transfers(&server->set);
}

/* Waits for a request or a signal, or until `deadline` unless that is INT64_MAX. */
static void await_input(struct watcher_server *server, int64_t deadline)
{
    int64_t left = deadline - clock_now();
    struct timespec timeout = clock_timespec(left > 0 ? left : 0);
    ppoll(server->poll_fds, server->count, deadline == INT64_MAX ? NULL : &timeout, NULL);
}

/* Runs until the parent has disconnected and no thread depends on the watcher, or until no tracee
 * is left and none will be added. */
static void run_server(struct watcher_server *server)
{
    for (enum tracee_set_state state = TRACEE_SET_IDLE;
         state != TRACEE_SET_EMPTY || !server->adding_finished;) {
        int64_t deadline = tracee_set_expire(&server->set);
        await_input(server, state == TRACEE_SET_BUSY ? 0 : min_i64(deadline, exit_time(server)));
        if (server->poll_fds[POLL_SIGNALS].revents)
            read_signal(server);
        if (server->poll_fds[POLL_PARENT].revents && !serve_request(server, POLL_PARENT)) {
            fd_close(&server->poll_fds[POLL_PARENT].fd);
            server->adding_finished = true;
            server->closed_at = clock_now();
            tracee_set_start_closing(&server->set);
        }
        state = tracee_set_handle_events(&server->set);
        serve_clients(server);
        if (clock_now() >= exit_time(server))
            return;
    }
}

static void __attribute__((noreturn)) watcher_main(const struct tracee_set *set, int parent_fd)
{
    SCOPED_ARENA(arena);
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    /* Leave the process group, so that Ctrl-Z, or a SIGSTOP for the job's group, misses the
     * watcher. */
    setpgid(0, 0);
    prctl(PR_SET_NAME, WATCHER_NAME);
    signal(SIGCHLD, SIG_DFL);
    /* The default timer slack would lengthen the short sleeps during which a thread stays
     * stopped. */
    prctl(PR_SET_TIMERSLACK, 1);
    id_list inherited = procfs_list_fds(&arena, getpid());
    FOR_EACH (fd, &inherited) {
        if (*fd != parent_fd && *fd != set->event_fd)
            close(*fd);
    }
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);
    struct watcher_server server = {
        .set = *set,
        .poll_fds = {{signalfd(-1, &signals, SFD_NONBLOCK), POLLIN, 0},
                     {watcher_listen(), POLLIN, 0},
                     {parent_fd, POLLIN, 0}},
        .count = POLL_FIRST_CLIENT,
    };
    if (server.poll_fds[POLL_SIGNALS].fd < 0 || server.poll_fds[POLL_LISTENER].fd < 0)
        _exit(1);
    run_server(&server);
    struct watcher_event last = {.kind = WATCHER_FINISHED};
    _exit(write(set->event_fd, &last, sizeof(last)) == sizeof(last) ? 0 : 1);
}

struct error *watcher_start(bool follow_forks, struct watcher **started)
{
    int socket_pair[2] = {-1, -1}, event_pipe[2] = {-1, -1};
    struct watcher *watcher = *started = must_calloc(sizeof(*watcher));
    pid_t *dependent =
        mmap(NULL, sizeof(*dependent), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    bool ready = dependent != MAP_FAILED &&
                 socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, socket_pair) == 0 &&
                 pipe2(event_pipe, O_CLOEXEC | O_NONBLOCK) == 0;
    pid_t pid = ready ? fork() : -1;
    *watcher = (struct watcher){.pid = pid,
                                .watcher_fd = socket_pair[0],
                                .event_fd = event_pipe[0],
                                .dependent = dependent};
    if (watcher->pid == 0)
        watcher_main(&(struct tracee_set){.follow_forks = follow_forks,
                                          .event_fd = event_pipe[1],
                                          .dependent = dependent},
                     socket_pair[1]);
    struct error *error = watcher->pid < 0 ? error_from_errno("cannot start the watcher") : NULL;
    fd_close(&socket_pair[1]);
    fd_close(&event_pipe[1]);
    return error;
}

/* Waits for the watcher to exit. Returns false if it must stay, because a thread depends on it. */
static bool await_exit(const struct watcher *watcher)
{
    int64_t deadline = clock_now() + WATCHER_REPLY_TIMEOUT;
    while (poll(&(struct pollfd){.fd = watcher->event_fd}, 1, CLOSING_TIME / MILLISECOND) <= 0) {
        if (*watcher->dependent)
            return false;
        if (clock_now() >= deadline)
            kill(watcher->pid, SIGKILL);
    }
    waitpid(watcher->pid, NULL, 0);
    return true;
}

pid_t watcher_stop(struct watcher *watcher)
{
    if (!watcher)
        return 0;
    /* A child of lwpstack may have a copy of the socket, so close alone would not disconnect it.
     * The watcher's exit then shows as POLLHUP on the event pipe. */
    shutdown(watcher->watcher_fd, SHUT_RDWR);
    pid_t staying = watcher->pid > 0 && !await_exit(watcher) ? watcher->pid : 0;
    if (watcher->dependent != MAP_FAILED)
        munmap((void *)watcher->dependent, sizeof(*watcher->dependent));
    fd_close(&watcher->watcher_fd);
    fd_close(&watcher->event_fd);
    free(watcher);
    return staying;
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
        send_parent_request(watcher, REQUEST_DETACH, pid, &reply);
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
    if (!error && watcher)
        error = attach(watcher, args.target);
    target_close(args.target);
    return error;
}

void watcher_finish_adding(struct watcher *watcher)
{
    send_parent_request(watcher, REQUEST_FINISH_ADDING, 0, &(struct watcher_reply){0});
}

struct watcher_event watcher_read_event(struct watcher *watcher)
{
    struct watcher_event event;
    ssize_t size = read(watcher->event_fd, &event, sizeof(event));
    if (size == sizeof(event))
        return event;
    if (size < 0)
        return (struct watcher_event){.kind = WATCHER_NO_EVENT};
    return (struct watcher_event){.kind = WATCHER_LOST, .pid = *watcher->dependent};
}

void watcher_release_crash(struct watcher *watcher, pid_t pid)
{
    send_parent_request(watcher, REQUEST_RELEASE_CRASH, pid, &(struct watcher_reply){0});
}

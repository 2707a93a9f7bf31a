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
#define TRACED_PAUSE (10 * MILLISECOND)

struct watcher {
    pid_t pid;
    int link, news;
    uint32_t serial;
};

enum {
    STOPS,
    LISTENER,
    PARENT,
    FIRST_GUEST
};

struct post {
    struct ward ward;
    struct pollfd sockets[MAX_SOCKETS];
    nfds_t count;
    bool sealed;
};

/* False if the other end has gone. */
static bool serve(struct post *post, nfds_t index)
{
    int link = post->sockets[index].fd;
    struct request request;
    if (recv(link, &request, sizeof(request), MSG_DONTWAIT) != sizeof(request))
        return false;
    struct reply reply = {.serial = request.serial};
    if (request.verb <= VERB_RELEASE)
        reply.outcome = ward_lend(&post->ward, link + 1, &request, &reply);
    else if (index != PARENT)
        reply.outcome = EPERM;
    else if (request.verb == VERB_ATTACH)
        reply.outcome = ward_attach(&post->ward, request.id, &reply.tid);
    else if (request.verb == VERB_LET_DIE)
        ward_let_die(&post->ward, request.id);
    else
        post->sealed = true;
    return send(link, &reply, sizeof(reply), MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof(reply);
}

static void serve_guests(struct post *post)
{
    for (nfds_t i = post->count; i-- > FIRST_GUEST;) {
        if (!post->sockets[i].revents || serve(post, i))
            continue;
        ward_recall(&post->ward, post->sockets[i].fd + 1);
        close(post->sockets[i].fd);
        post->sockets[i] = post->sockets[--post->count];
    }
    int guest = post->sockets[LISTENER].revents ? link_accept(post->sockets[LISTENER].fd) : -1;
    if (guest >= 0 && post->count < MAX_SOCKETS)
        post->sockets[post->count++] = (struct pollfd){guest, POLLIN, 0};
    else
        fd_close(&guest);
}

static void keep_post(struct post *post)
{
    for (enum ward_state state = WARD_QUIET; state != WARD_EMPTY || !post->sealed;) {
        int64_t due = ward_expire(&post->ward);
        int wait = due ? (int)((due - earlier_of(due, clock_now())) / MILLISECOND) + 1 : -1;
        poll(post->sockets, post->count, state == WARD_BUSY ? 0 : wait);
        struct signalfd_siginfo signal;
        if (post->sockets[STOPS].revents &&
            read(post->sockets[STOPS].fd, &signal, sizeof(signal)) < 0)
            continue;
        bool stays = !post->sockets[PARENT].revents || serve(post, PARENT);
        state = ward_tend(&post->ward);
        if (!stays)
            return;
        serve_guests(post);
    }
}

static void __attribute__((noreturn)) watcher_main(bool descendants, int link, int news)
{
    SCOPED_ARENA(arena);
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    /* Out of reach of Ctrl-Z, and of a SIGSTOP for the job's process group. */
    setpgid(0, 0);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_TIMERSLACK, 1);
    tid_list inherited = procfs_list_descriptors(&arena, getpid());
    FOR_EACH (fd, &inherited) {
        if (*fd != link && *fd != news)
            close(*fd);
    }
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    struct post post = {
        .ward = {.descendants = descendants, .news = news},
        .sockets = {{signalfd(-1, &signals, SFD_NONBLOCK), POLLIN, 0},
                    {link_listen(), POLLIN, 0},
                    {link, POLLIN, 0}},
        .count = FIRST_GUEST,
    };
    if (post.sockets[STOPS].fd < 0 || post.sockets[LISTENER].fd < 0)
        _exit(1);
    keep_post(&post);
    _exit(write(news, &(struct fatality){0}, sizeof(struct fatality)) < 0);
}

struct error *watcher_start(bool descendants, struct watcher **started)
{
    int link[2] = {-1, -1}, news[2] = {-1, -1};
    struct watcher *watcher = *started = must_calloc(sizeof(*watcher));
    bool ready = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link) == 0 &&
                 pipe2(news, O_CLOEXEC | O_NONBLOCK) == 0;
    *watcher = (struct watcher){ready ? fork() : -1, link[0], news[0], 0};
    if (watcher->pid == 0)
        watcher_main(descendants, link[1], news[1]);
    struct error *error = watcher->pid < 0 ? error_from_errno("cannot start the watcher") : NULL;
    fd_close(&link[1]);
    fd_close(&news[1]);
    return error;
}

void watcher_stop(struct watcher *watcher)
{
    if (!watcher)
        return;
    /* A child of ours may have a copy, so closing it would not do. */
    shutdown(watcher->link, SHUT_RDWR);
    struct pollfd ending = {.fd = watcher->news};
    if (watcher->pid > 0 && poll(&ending, 1, LINK_PATIENCE / MILLISECOND) <= 0)
        kill(watcher->pid, SIGKILL);
    if (watcher->pid > 0)
        waitpid(watcher->pid, NULL, 0);
    fd_close(&watcher->link);
    fd_close(&watcher->news);
    free(watcher);
}

static int tell(struct watcher *watcher, enum verb verb, pid_t pid, struct reply *reply)
{
    struct request request = {++watcher->serial, verb, pid, 0};
    return link_ask(watcher->link, &request, reply, ATTACH_PATIENCE);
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
        struct reply reply = {0};
        int outcome = tell(watcher, VERB_ATTACH, pid, &reply);
        if (!outcome || outcome == ESRCH)
            return outcome ? target_error_exited(pid) : NULL;
        if (outcome == EPIPE)
            return error_new(ERROR_SYSTEM, "cannot watch process %d: the watcher does not answer",
                             pid);
        if (attempt < TRACED_ATTEMPTS) {
            clock_sleep(TRACED_PAUSE / 2 + clock_now() % TRACED_PAUSE);
            continue;
        }
        struct error *error = hold_explain_refusal(target, &(struct lwp){.tid = reply.tid}, &tracer)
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

void watcher_seal(struct watcher *watcher)
{
    tell(watcher, VERB_SEAL, 0, &(struct reply){0});
}

enum watcher_news watcher_read_news(struct watcher *watcher, struct fatality *crash)
{
    ssize_t size = read(watcher->news, crash, sizeof(*crash));
    if (size == sizeof(*crash))
        return crash->pid ? WATCHER_CRASH : WATCHER_FINISHED;
    return size < 0 ? WATCHER_QUIET : WATCHER_LOST;
}

void watcher_let_die(struct watcher *watcher, pid_t pid)
{
    tell(watcher, VERB_LET_DIE, pid, &(struct reply){0});
}

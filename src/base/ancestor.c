/* See base_ancestor.h. Each thread takes one request at a time, in memory that the tracer shares.
 *
 * As with a tracer, only the exit of the thread that attached releases a thread that never reaches
 * its stop. So a supervisor starts a new ancestor thread whenever one has exited. That thread must
 * always be able to exit, while a read of /proc can block until SIGKILL. So a second thread, which
 * attaches to nothing, makes those reads. */
#include "lwpstack/base_ancestor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lwpstack/base_thread.h"
#include "lwpstack/base_watchdog.h"

/* How often a tracer that gets no answer interrupts the thread, and checks for a suspension. */
#define CHECK_INTERVAL (5 * MILLISECOND)
#define NO_TRACEES_TIMEOUT (200 * MILLISECOND)
#define EXIT_POLL_INTERVAL (50 * MICROSECOND)
/* Nothing else uses this signal. Unlike a real-time one, it does not pile up. */
#define INTERRUPT_SIGNAL SIGSTKFLT

/* A thread that takes requests. */
struct server {
    _Atomic pid_t tid;
    _Atomic int posted, answered; /* how many requests have been made, and finished */
    _Atomic int wakeups;          /* the futex word on which the thread sleeps */
    _Atomic bool must_exit;
    _Atomic bool in_request;
    sigjmp_buf exit_point;
    void (*function)(void *);
    _Alignas(max_align_t) char context[ANCESTOR_CONTEXT_MAX_BYTES];
};

static struct server tracing, reading;

static struct {
    pid_t pid;
    sem_t started;
    _Atomic int tracees;
    _Atomic bool paused;      /* no thread may be attached to, unless another is already */
    _Atomic bool was_resumed; /* a tracer has ended lwpstack's suspension, to release threads */
    _Atomic int64_t last_seen_suspended;
} ancestor;

static void futex_wait(_Atomic int *word, int value, const struct timespec *timeout)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, timeout);
}

static void futex_wake(_Atomic int *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void wake(struct server *server)
{
    server->wakeups++;
    futex_wake(&server->wakeups);
}

static void interrupt_tracing(void)
{
    syscall(SYS_tgkill, ancestor.pid, tracing.tid, INTERRUPT_SIGNAL);
}

/* A main thread is left alone, as lwpstack may be its parent and then needs its exit status. */
static void reap_dead_threads(void)
{
    int flags = WNOHANG | __WALL | __WNOTHREAD;
    for (siginfo_t info = {0}; waitid(P_ALL, 0, &info, WEXITED | WNOWAIT | flags) == 0 &&
                               info.si_pid && info.si_code != CLD_TRAPPED &&
                               syscall(SYS_tgkill, info.si_pid, info.si_pid, 0) != 0 &&
                               errno == ESRCH && waitpid(info.si_pid, NULL, flags) > 0;)
        info.si_pid = 0;
}

/* PTRACE_SEIZE waits for an exec in the target, and restarts after a signal. The exec can be slow,
 * or wait until the threads that it has killed are reaped. So only a handler can end that wait. */
static void handle_interrupt(int signal)
{
    (void)signal;
    int saved_errno = errno;
    if (tracing.must_exit && tracing.in_request)
        siglongjmp(tracing.exit_point, 1);
    reap_dead_threads();
    errno = saved_errno;
}

static void take_requests(struct server *server)
{
    for (int wakeups; wakeups = server->wakeups, !server->must_exit;) {
        if (server->answered == server->posted || (ancestor.paused && !ancestor.tracees)) {
            futex_wait(&server->wakeups, wakeups, NULL);
            continue;
        }
        server->in_request = true;
        if (!server->must_exit)
            server->function(server->context);
        server->in_request = false;
        server->answered = server->posted;
        futex_wake(&server->answered);
    }
}

static void *serve(void *argument)
{
    struct server *server = argument;
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, INTERRUPT_SIGNAL);
    if (server == &tracing)
        pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
    server->tid = (pid_t)syscall(SYS_gettid);
    sem_post(&ancestor.started);
    if (!sigsetjmp(server->exit_point, false))
        take_requests(server);
    server->in_request = false;
    return NULL;
}

static void restore_suspension(void)
{
    if (!ancestor.tracees && atomic_exchange(&ancestor.was_resumed, false))
        kill(ancestor.pid, SIGSTOP);
}

static void *supervise(void *unused)
{
    for (pthread_t thread;;) {
        if (thread_start(&thread, SMALL_STACK_BYTES, serve, &tracing) != 0) {
            sem_post(&ancestor.started);
            clock_sleep(CHECK_INTERVAL);
            continue;
        }
        pthread_join(thread, NULL);
        /* The kernel releases the tracees a little after it has woken the joiner. */
        while (syscall(SYS_tgkill, ancestor.pid, tracing.tid, 0) == 0)
            clock_sleep(EXIT_POLL_INTERVAL);
        /* A request that the thread did not finish is from the tracer that has ended. */
        tracing.answered = tracing.posted;
        ancestor.tracees = 0;
        tracing.must_exit = false;
        futex_wake(&tracing.answered);
        restore_suspension();
    }
    return unused;
}

/* A thread that is still starting can hold a lock, which a forked child would find held. */
static bool start_and_await(void *(*function)(void *), struct server *server)
{
    pthread_t thread;
    return thread_start(&thread, SMALL_STACK_BYTES, function, server) == 0 &&
           TEMP_FAILURE_RETRY(sem_wait(&ancestor.started)) == 0;
}

void ancestor_start(void)
{
    sem_init(&ancestor.started, 0, 0);
    sigaction(INTERRUPT_SIGNAL,
              &(struct sigaction){.sa_handler = handle_interrupt, .sa_flags = SA_RESTART}, NULL);
    ancestor.pid = getpid();
    if (start_and_await(serve, &reading))
        start_and_await(supervise, NULL);
}

pid_t ancestor_pid(void)
{
    return tracing.tid ? ancestor.pid : 0;
}

static bool is_suspended(void)
{
    char path[64], text[512] = "";
    snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", ancestor.pid, tracing.tid);
    int fd CLEANUP(fd_close) = open(path, O_RDONLY | O_CLOEXEC);
    const char *name_end = read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') : NULL;
    return name_end && text_starts_with(name_end, ") T");
}

static bool is_idle(const struct server *server)
{
    return server->answered == server->posted && !server->must_exit;
}

/* SIGSTOP stops these threads with the rest of lwpstack, but must not leave the target held. So
 * lwpstack is then resumed until no thread is attached. */
static void await_answer(struct server *server)
{
    struct timespec interval = clock_timespec(CHECK_INTERVAL);
    for (int answered; answered = server->answered, !is_idle(server);) {
        watchdog_enter_call();
        futex_wait(&server->answered, answered, &interval);
        watchdog_leave_call();
        if (is_idle(server))
            return;
        interrupt_tracing();
        if (!is_suspended())
            continue;
        ancestor.last_seen_suspended = clock_now();
        if (ancestor.tracees) {
            ancestor.was_resumed = true;
            kill(ancestor.pid, SIGCONT);
        }
    }
}

static void request(struct server *server, void (*function)(void *), void *context, size_t size)
{
    /* The thread may still be busy, or on its way out, after the last tracer. */
    await_answer(server);
    memcpy(server->context, context, size);
    server->function = function;
    server->posted++;
    wake(server);
    await_answer(server);
    memcpy(context, server->context, size);
    restore_suspension();
}

void ancestor_trace(void (*function)(void *context), void *context, size_t size)
{
    request(&tracing, function, context, size);
}

void ancestor_read(void (*function)(void *context), void *context, size_t size)
{
    request(&reading, function, context, size);
}

void ancestor_count_tracee(int change)
{
    ancestor.tracees += change;
}

void ancestor_release_tracees(void)
{
    /* A request that is still under way could attach to a thread yet. */
    if (!ancestor.tracees && tracing.answered == tracing.posted && !ancestor.was_resumed)
        return;
    tracing.must_exit = true;
    wake(&tracing);
    if (tracing.in_request)
        interrupt_tracing();
}

void ancestor_finish(void)
{
    if (!ancestor.tracees)
        return;
    ancestor_release_tracees();
    await_answer(&tracing);
}

bool ancestor_was_suspended_since(int64_t time)
{
    return ancestor.last_seen_suspended > time;
}

void ancestor_pause(void)
{
    ancestor.paused = true;
    for (int64_t start = clock_now();
         (tracing.in_request || ancestor.tracees) && clock_now() - start < NO_TRACEES_TIMEOUT;)
        clock_sleep(EXIT_POLL_INTERVAL);
}

void ancestor_resume(void)
{
    ancestor.paused = false;
    wake(&tracing);
    wake(&reading);
}

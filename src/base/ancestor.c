/* See base_ancestor.h. There is one request at a time, in memory that the tracer shares.
 *
 * As with a tracer, only the exit of the thread that attached releases a thread that never reaches
 * its stop. So a supervisor starts a new ancestor thread whenever one has exited. */
#include "lwpstack/base_ancestor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"

/* How often a tracer that gets no answer interrupts the thread, and checks for a suspension. */
#define CHECK_INTERVAL (5 * MILLISECOND)
#define NO_TRACEES_TIMEOUT (200 * MILLISECOND)
#define EXIT_POLL_INTERVAL (50 * MICROSECOND)
#define STACK_BYTES (256 << 10)
/* Nothing else uses this signal. Unlike a real-time one, it does not pile up. */
#define INTERRUPT_SIGNAL SIGSTKFLT

static struct {
    pid_t pid;
    _Atomic pid_t tid;
    sem_t started;
    _Atomic int posted, answered; /* how many requests have been made, and finished */
    _Atomic int wakeups;          /* the futex word on which the thread sleeps */
    void (*function)(void *);
    _Alignas(max_align_t) char context[ANCESTOR_CONTEXT_MAX_BYTES];
    _Atomic int tracees;
    _Atomic bool must_exit;
    _Atomic bool was_resumed; /* a tracer has ended lwpstack's suspension, to release threads */
} ancestor;

static void futex_wait(_Atomic int *word, int value, const struct timespec *timeout)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, timeout);
}

static void futex_wake(_Atomic int *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void wake_thread(void)
{
    ancestor.wakeups++;
    futex_wake(&ancestor.wakeups);
}

static void interrupt_thread(void)
{
    syscall(SYS_tgkill, ancestor.pid, ancestor.tid, INTERRUPT_SIGNAL);
}

/* PTRACE_SEIZE waits for an exec in the target, which waits until the threads that it has killed
 * are reaped. The call restarts after a signal, so that has to happen in a handler. A main thread
 * is left alone, as lwpstack may be its parent and then needs its exit status. */
static void reap_dead_threads(int signal)
{
    (void)signal;
    int saved_errno = errno, flags = WNOHANG | __WALL | __WNOTHREAD;
    for (siginfo_t info = {0}; waitid(P_ALL, 0, &info, WEXITED | WNOWAIT | flags) == 0 &&
                               info.si_pid && info.si_code != CLD_TRAPPED &&
                               syscall(SYS_tgkill, info.si_pid, info.si_pid, 0) != 0 &&
                               errno == ESRCH && waitpid(info.si_pid, NULL, flags) > 0;)
        info.si_pid = 0;
    errno = saved_errno;
}

static void *serve(void *unused)
{
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, INTERRUPT_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
    ancestor.tid = (pid_t)syscall(SYS_gettid);
    sem_post(&ancestor.started);
    for (int wakeups; wakeups = ancestor.wakeups, !ancestor.must_exit;) {
        if (ancestor.answered == ancestor.posted) {
            futex_wait(&ancestor.wakeups, wakeups, NULL);
            continue;
        }
        ancestor.function(ancestor.context);
        ancestor.answered = ancestor.posted;
        futex_wake(&ancestor.answered);
    }
    return unused;
}

static bool start_thread(pthread_t *thread, void *(*function)(void *))
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    bool started = pthread_create(thread, &attributes, function, NULL) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

static void restore_suspension(void)
{
    if (!ancestor.tracees && atomic_exchange(&ancestor.was_resumed, false))
        kill(ancestor.pid, SIGSTOP);
}

static void *supervise(void *unused)
{
    for (pthread_t thread;;) {
        if (!start_thread(&thread, serve)) {
            sem_post(&ancestor.started);
            clock_sleep(CHECK_INTERVAL);
            continue;
        }
        pthread_join(thread, NULL);
        /* The kernel releases the tracees a little after it has woken the joiner. */
        while (syscall(SYS_tgkill, ancestor.pid, ancestor.tid, 0) == 0)
            clock_sleep(EXIT_POLL_INTERVAL);
        /* A request that the thread did not take is from the tracer that has ended. */
        ancestor.answered = ancestor.posted;
        ancestor.tracees = 0;
        ancestor.must_exit = false;
        futex_wake(&ancestor.answered);
        restore_suspension();
    }
    return unused;
}

void ancestor_start(void)
{
    pthread_t supervisor;
    sigset_t all, old_mask;
    sigfillset(&all);
    sem_init(&ancestor.started, 0, 0);
    sigaction(INTERRUPT_SIGNAL,
              &(struct sigaction){.sa_handler = reap_dead_threads, .sa_flags = SA_RESTART}, NULL);
    ancestor.pid = getpid();
    pthread_sigmask(SIG_SETMASK, &all, &old_mask);
    /* A thread that is still starting can hold a lock, which a forked child would find held. */
    if (start_thread(&supervisor, supervise))
        TEMP_FAILURE_RETRY(sem_wait(&ancestor.started));
    pthread_sigmask(SIG_SETMASK, &old_mask, NULL);
}

pid_t ancestor_pid(void)
{
    return ancestor.tid ? ancestor.pid : 0;
}

static bool is_suspended(void)
{
    char path[64], text[512] = "";
    snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", ancestor.pid, ancestor.tid);
    int fd CLEANUP(fd_close) = open(path, O_RDONLY | O_CLOEXEC);
    const char *name_end = read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') : NULL;
    return name_end && text_starts_with(name_end, ") T");
}

static bool is_idle(void)
{
    return ancestor.answered == ancestor.posted && !ancestor.must_exit;
}

/* SIGSTOP stops the ancestor thread with the rest of lwpstack, but must not leave the target held.
 * So lwpstack is then resumed until no thread is attached. */
static void await_answer(void)
{
    struct timespec interval = clock_timespec(CHECK_INTERVAL);
    for (int answered; answered = ancestor.answered, !is_idle();) {
        watchdog_enter_call();
        futex_wait(&ancestor.answered, answered, &interval);
        watchdog_leave_call();
        if (is_idle())
            return;
        interrupt_thread();
        if (ancestor.tracees && is_suspended()) {
            ancestor.was_resumed = true;
            kill(ancestor.pid, SIGCONT);
        }
    }
}

void ancestor_run(void (*function)(void *context), void *context, size_t size)
{
    /* The thread may still be on its way out after the last tracer. */
    await_answer();
    memcpy(ancestor.context, context, size);
    ancestor.function = function;
    ancestor.posted++;
    wake_thread();
    await_answer();
    memcpy(context, ancestor.context, size);
    restore_suspension();
}

void ancestor_count_tracee(int change)
{
    ancestor.tracees += change;
}

void ancestor_release_tracees(void)
{
    /* A request that is still under way could attach to a thread yet. */
    bool unanswered = ancestor.answered != ancestor.posted;
    if (!ancestor.tracees && !unanswered && !ancestor.was_resumed)
        return;
    ancestor.must_exit = true;
    wake_thread();
    if (unanswered)
        interrupt_thread();
}

void ancestor_finish(void)
{
    if (!ancestor.tracees)
        return;
    ancestor_release_tracees();
    await_answer();
}

void ancestor_await_no_tracees(void)
{
    for (int64_t start = clock_now(); ancestor.tracees && clock_now() - start < NO_TRACEES_TIMEOUT;)
        clock_sleep(EXIT_POLL_INTERVAL);
}

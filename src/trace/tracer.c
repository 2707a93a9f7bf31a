/* Starts the tracer process, and deals with the ways in which it can end. The tracer uses the
 * memory and the thread-local storage of the calling thread, which meanwhile does nothing but wait
 * for it (tracer_wait.c). It does not wait as in vfork, because that would count towards the load
 * average.
 *
 * The waiting thread enforces the timeout, but only at a safe point, and not at all once lwpstack
 * is killed or suspended. So a tracer that holds threads also has a timer that kills it wherever it
 * is. If that was no safe point, lwpstack ends without using the heap again. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#endif

#include "lwpstack/base_ancestor.h"
#include "tracer.h"
#include "wait_events.h"

#define STACK_SIZE ((size_t)8 << 20)
#define REAP_INTERVAL_US 5000
/* How long past its deadline a tracer that holds threads has to get to a safe point. */
#define LAST_RESORT_DELAY (500 * MILLISECOND)

static struct tracer_policy policy;
static atomic_bool any_ended_early;
/* The stacks of earlier tracers. Mapping one and touching its pages takes as long as the rest of
 * starting a tracer. */
static _Atomic(char *) spare_stacks[3];
/* Why the heap can no longer be used. It is empty until then. */
static char heap_failure[256];

void tracer_set_policy(struct tracer_policy new_policy)
{
    policy = new_policy;
}

/* The SIGALRM handler, which breaks a deadlock. A thread that calls exec waits until its dead
 * siblings are reaped, which their tracer must do, while PTRACE_SEIZE waits for the exec. ptrace
 * restarts after any signal and does not return, so the reaping has to happen in a handler. */
static void reap_dead_threads(int signal)
{
    (void)signal;
    int saved = errno;
    wait_events_reap();
    errno = saved;
}

void tracer_set_reaping(bool enabled)
{
    struct sigaction action = {.sa_handler = reap_dead_threads, .sa_flags = SA_RESTART};
    sigaction(SIGALRM, &action, NULL);
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(enabled ? SIG_UNBLOCK : SIG_BLOCK, &alarm, NULL);
    struct timeval period = {.tv_usec = enabled ? REAP_INTERVAL_US : 0};
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

static void set_last_resort(struct tracer *tracer, int64_t time)
{
    struct itimerspec setting = {.it_value = clock_timespec(time)};
    timer_settime(tracer->last_resort, TIMER_ABSTIME, &setting, NULL);
}

void tracer_before_seizing(struct tracer *tracer)
{
    if (++tracer->seize_count == 1) {
        set_last_resort(tracer, tracer->deadline ? tracer->deadline + LAST_RESORT_DELAY : 0);
        tracer->watchdog.holds_threads = true;
        /* The tracer outlives lwpstack now, so that it can undo what its stops have disturbed. */
        prctl(PR_SET_PDEATHSIG, 0);
    }
    /* The first PTRACE_SEIZE cannot deadlock, since no thread is held yet. */
    if (tracer->seize_count == 2)
        tracer_set_reaping(true);
}

/* If the caller dies, the kernel clears its TID in the thread-local storage that the tracer shares,
 * and the C library's locks stop working. The test of getppid covers a caller that has died
 * already. */
static void die_with_caller(const struct tracer *tracer)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != tracer->caller)
        syscall(SYS_exit_group, 0);
}

void tracer_set_timeout(struct tracer *tracer, int64_t timeout)
{
    if (tracer->seize_count > 1) {
        tracer_set_reaping(false);
        wait_events_forget();
    }
    if (tracer->seize_count) {
        die_with_caller(tracer);
        set_last_resort(tracer, 0);
        tracer->watchdog.holds_threads = false;
    }
    tracer->seize_count = 0;
    tracer->timeout = timeout;
    tracer->watchdog.deadline = tracer->deadline = timeout ? clock_now() + timeout : 0;
}

static int tracer_main(void *argument)
{
    struct tracer *tracer = argument;
    die_with_caller(tracer);
    /* Leave lwpstack's process group, so that signals for that group miss the tracer. */
    setpgid(0, 0);
    /* The kernel sends SIGCHLD for a stop only if that signal is not ignored. */
    signal(SIGCHLD, SIG_DFL);
    wait_events_forget();
    tracer_set_timeout(tracer, tracer->timeout);
    /* A read of the target's memory can block in a way that no signal but SIGKILL ends. */
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    if (timer_create(CLOCK_MONOTONIC, &event, &tracer->last_resort) != 0)
        tracer->error = error_from_errno("cannot set a time limit for the tracer");
    else
        tracer->error = tracer->work(tracer, tracer->context);
    tracer->finished = true;
    ancestor_finish();
    return 0;
}

static bool is_past_deadline(const struct tracer *tracer)
{
    return tracer->deadline && clock_now() >= tracer->deadline;
}

/* Returns the error for a tracer that ended at a safe point. */
static struct error *explain_early_end(pid_t pid, int status, const struct tracer *tracer)
{
    double seconds = (double)tracer->timeout / SECOND;
    if (!is_past_deadline(tracer) && (watchdog_is_cancelled() || !WIFSIGNALED(status)))
        return error_new(ERROR_SYSTEM, "cannot read process %d: lwpstack was asked to quit", pid);
    if (!is_past_deadline(tracer))
        return error_new(ERROR_SYSTEM, "cannot read process %d: the tracer died of signal %d", pid,
                         WTERMSIG(status));
    return error_set_remedy(
        error_new(ERROR_TIMEOUT, "cannot read process %d: its memory did not answer within %.1f s",
                  pid, seconds),
        "The process was released unharmed. It may be swapped out, be stuck in a driver or have "
        "files on a server that is down: see /proc/%d/task/*/stack, or allow more time with "
        "--timeout.",
        pid);
}

/* Ends lwpstack because of a tracer that is stuck, or has died away from a safe point. A tracer
 * that has started another only exits, which its own caller then treats in the same way. */
static void abandon_heap(pid_t pid, int status, const struct tracer *tracer)
{
    char how[128];
    if (is_past_deadline(tracer))
        snprintf(how, sizeof(how), "did not finish within %.1f s; a file server may be down",
                 (double)tracer->timeout / SECOND);
    else if (WIFSIGNALED(status))
        snprintf(how, sizeof(how), "died of signal %d", WTERMSIG(status));
    else
        snprintf(how, sizeof(how), "exited with status %d", WEXITSTATUS(status));
    if (!*heap_failure)
        snprintf(heap_failure, sizeof(heap_failure), "cannot read process %d: the tracer %s", pid,
                 how);
    if (watchdog_is_installed())
        syscall(SYS_exit_group, 0);
    if (policy.exit_without_heap)
        policy.exit_without_heap(heap_failure);
    abort();
}

/* Starts the tracer on `stack` and waits for it. The caller has blocked all signals. */
static struct error *run_on_stack(pid_t pid, struct tracer *tracer, char *stack)
{
    _Atomic int running = 1;
    int status = 0;
    struct watchdog *outer = watchdog_install(&tracer->watchdog);
    pid_t child =
        clone(tracer_main, stack + STACK_SIZE, CLONE_VM | CLONE_FILES | CLONE_CHILD_CLEARTID,
              tracer, NULL, NULL, &running);
    bool stuck = child > 0 && !tracer_await(child, &running, &tracer->watchdog,
                                            policy.gives_up_when_stuck, &status);
    if (stuck)
        kill(child, SIGKILL);
    watchdog_install(outer);
    ancestor_release_tracees();
    if (child < 0)
        return error_from_errno("cannot start the tracer");
    if (stuck || (!tracer->finished && !watchdog_in_call(&tracer->watchdog)))
        abandon_heap(pid, status, tracer);
    any_ended_early |= !tracer->finished;
    /* A tracer that ended early can have left a file open on a server that does not answer. */
    if (any_ended_early && !outer)
        fd_closer_start();
    return tracer->finished ? tracer->error : explain_early_end(pid, status, tracer);
}

static char *take_stack(void)
{
    for (size_t i = 0; i < COUNT_OF(spare_stacks); i++) {
        char *spare = atomic_exchange(&spare_stacks[i], NULL);
        if (spare)
            return spare;
    }
    char *stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED)
        return NULL;
    /* The lowest page is a guard against stack overflow. */
    mprotect(stack, (size_t)getpagesize(), PROT_NONE);
    return stack;
}

static void give_back_stack(char *stack)
{
#ifdef __SANITIZE_ADDRESS__
    ASAN_UNPOISON_MEMORY_REGION(stack, STACK_SIZE);
#endif
    for (size_t i = 0; stack && i < COUNT_OF(spare_stacks); i++)
        stack = atomic_exchange(&spare_stacks[i], stack);
    if (stack)
        munmap(stack, STACK_SIZE);
}

struct error *tracer_run(pid_t pid, int64_t timeout, tracer_work *work, void *context)
{
    char *stack = take_stack();
    if (!stack)
        return error_from_errno("cannot start the tracer");
    struct tracer tracer = {
        .work = work, .context = context, .caller = getpid(), .timeout = timeout, .watcher_fd = -1};
    sigset_t all, old_mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &old_mask);
    struct error *error = run_on_stack(pid, &tracer, stack);
    /* Descriptors are shared, so the tracer's exit has not closed this one. */
    fd_close(&tracer.watcher_fd);
    sigprocmask(SIG_SETMASK, &old_mask, NULL);

    give_back_stack(stack);
    return error;
}

#ifdef __SANITIZE_ADDRESS__
/* LeakSanitizer calls this. What only a tracer's stack pointed to is lost when it ends early. */
int __lsan_is_turned_off(void)
{
    return any_ended_early;
}
#endif

/* The soak test's job, which keeps starting threads, sending signals, forking, calling exec,
 * loading a library and making large transfers: soak LIBRARY. It answers each input line with its
 * counts. It counts the transfers that are cut short, and exits if anything else happens that would
 * not happen without a tracer. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "scene.h"
#include "soak_transfers.h"

#define EXECS 3

static atomic_long threads, signals, children, loads;
static volatile int forever = 1;
static char **arguments;

static void *brief(void *unused)
{
    threads++;
    return unused;
}

static void churn_threads(void)
{
    pthread_join(start_thread_on(brief, NULL), NULL);
}

/* Signals are numbered, and sent only after the previous one has arrived, so a lost or doubled one
 * is noticed. */
static void count_signal(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)context;
    if (info->si_value.sival_int != (int)signals++)
        _exit(3);
}

static void churn_signals(void)
{
    long sent = signals;
    require(sigqueue(getpid(), SIGRTMIN, (union sigval){(int)sent}) == 0, "sigqueue");
    while (signals == sent)
        usleep(100);
}

static void *exec_on(void *left)
{
    execl(arguments[0], "soak", "exec", left, NULL);
    _exit(4);
}

static void churn_children(void)
{
    int status;
    pid_t child = fork();
    if (!child)
        exec_on(&"123456789"[9 - EXECS]);
    require(TEMP_FAILURE_RETRY(waitpid(child, &status, WUNTRACED)) == child, "waitpid");
    require(WIFEXITED(status) && WEXITSTATUS(status) == 7, "a child was stopped or killed");
    children++;
}

static void churn_libraries(void)
{
    void *library = dlopen(arguments[1], RTLD_NOW);
    require(library != NULL, "dlopen");
    ((void (*)(void))dlsym(library, "run"))();
    dlclose(library);
    loads++;
}

static void *repeat(void *task)
{
    for (; forever; usleep(2000))
        ((void (*)(void))task)();
    return NULL;
}

/* The threads inherit a mask that blocks the job's own signal, which could cut a transfer. */
static void start_transfers(void)
{
    sigset_t own, before;
    sigemptyset(&own);
    sigaddset(&own, SIGRTMIN);
    open_channels();
    pthread_sigmask(SIG_BLOCK, &own, &before);
    start_thread_on(repeat, (void *)send_blocks);
    start_thread_on(repeat, (void *)receive_blocks);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

int main(int argc, char **argv)
{
    arguments = argv;
    /* In a child, a second thread calls exec, once for each character of the last argument. */
    if (argc == 3 && *argv[2]) {
        arguments[0] = "/proc/thread-self/exe";
        usleep(2000);
        pthread_join(start_thread_on(exec_on, argv[2] + 1), NULL);
    }
    if (argc != 2)
        return 7;
    sigaction(
        SIGRTMIN,
        &(struct sigaction){.sa_sigaction = count_signal, .sa_flags = SA_SIGINFO | SA_RESTART},
        NULL);
    void (*const tasks[])(void) = {churn_threads, churn_signals, churn_children, churn_libraries};
    for (size_t i = 0; i < sizeof(tasks) / sizeof(tasks[0]); i++)
        start_thread_on(repeat, (void *)tasks[i]);
    start_transfers();
    for (say("ready"); await_line();) {
        dprintf(STDOUT_FILENO, "%ld %ld %ld %ld %ld %ld %ld", (long)threads, (long)signals,
                (long)children, (long)loads, (long)blocks_sent, (long)blocks_received,
                (long)transfers);
        dprintf(STDOUT_FILENO, " %ld\n", (long)cuts);
    }
    return 0;
}

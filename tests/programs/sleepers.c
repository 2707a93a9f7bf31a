/* Starts one thread asleep in each kind of system call that the arguments name. Each thread is
 * named after its call. If a call ever returns, the program says so and exits. */
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <time.h>

#include "scene.h"

static char megabyte[1 << 20];
static const struct timespec hour = {.tv_sec = 3600};

static int one_end_of_pipe(int end)
{
    int ends[2];
    require(pipe(ends) == 0, "pipe");
    return ends[end];
}

static int connected_socket(int with_timeout)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "socketpair");
    if (with_timeout)
        setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 3600},
                   sizeof(struct timeval));
    require(write(ends[1], "x", !with_timeout) >= 0, "write");
    return ends[0];
}

static long sleep_in(const char *call)
{
    sigset_t set;
    sem_t semaphore;
    sigemptyset(&set);
    sem_init(&semaphore, 0, 0);
    if (strcmp(call, "futex") == 0)
        return sem_wait(&semaphore);
    if (strcmp(call, "nanosleep") == 0)
        return nanosleep(&hour, NULL);
    if (strcmp(call, "poll") == 0)
        return poll(NULL, 0, 3600000);
    if (strcmp(call, "select") == 0)
        return pselect(0, NULL, NULL, NULL, &hour, NULL);
    if (strcmp(call, "pause") == 0)
        return pause();
    if (strcmp(call, "pipe-read") == 0)
        return read(one_end_of_pipe(0), megabyte, 1);
    if (strcmp(call, "epoll") == 0)
        return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    if (strcmp(call, "sigtimedwait") == 0)
        return sigtimedwait(&set, NULL, &hour);
    if (strcmp(call, "timed-socket") == 0)
        return read(connected_socket(1), megabyte, 1);
    if (strcmp(call, "pipe-write") == 0)
        return write(one_end_of_pipe(1), megabyte, sizeof(megabyte));
    if (strcmp(call, "send") == 0)
        return send(connected_socket(0), megabyte, sizeof(megabyte), 0);
    if (strcmp(call, "recv-all") == 0)
        return recv(connected_socket(0), megabyte, 2, MSG_WAITALL);
    return -2;
}

FRAME static void *sleeper(void *call)
{
    prctl(PR_SET_NAME, call);
    long result = sleep_in(call);
    dprintf(STDOUT_FILENO, "%s returned %ld\n", (char *)call, result);
    _exit(1);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        start_thread_on(sleeper, argv[i]);
    say("ready");
    while (await_line())
        say("fine");
    return 0;
}

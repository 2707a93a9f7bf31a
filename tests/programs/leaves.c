/* Sleeps in functions of the C library that keep their return address in a register on aarch64.
 * There is one thread for each way of getting there, which is named after it. */
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "scene.h"

static const char *locked_path;
static int futex_word;

FRAME static void lock_file(void)
{
    flock(open(locked_path, O_RDONLY), LOCK_EX);
    KEEP_FRAME();
}

FRAME static void await_events(void)
{
    struct epoll_event event;
    syscall(SYS_epoll_pwait, epoll_create1(0), &event, 1, -1, NULL, 0);
    KEEP_FRAME();
}

FRAME static void await_futex(void)
{
    syscall(SYS_futex, &futex_word, FUTEX_WAIT_PRIVATE, 0, NULL);
    KEEP_FRAME();
}

#define THREAD(name, call)                                                                         \
    FRAME static void *name(void *argument)                                                        \
    {                                                                                              \
        prctl(PR_SET_NAME, #name);                                                                 \
        call;                                                                                      \
        KEEP_FRAME();                                                                              \
        return argument;                                                                           \
    }

THREAD(direct, lock_file())
THREAD(indirect, ((void (*)(void))argument)())
THREAD(raw, await_events())
THREAD(parked, await_futex())

static void sleep_in_leaves(void)
{
    static char path[] = "/tmp/leaves-XXXXXX", reopened[32];
    int fd = mkstemp(path);
    require(unlink(path) == 0 && flock(fd, LOCK_EX) == 0, "flock");
    snprintf(reopened, sizeof(reopened), "/proc/self/fd/%d", fd);
    locked_path = reopened;
    void *(*const threads[])(void *) = {direct, indirect, raw, parked};
    for (size_t i = 0; i < sizeof(threads) / sizeof(threads[0]); i++)
        start_thread_on(threads[i], (void *)lock_file);
    say("ready");
    await_line();
}

/* Spends its time in a leaf of its own, in the PLT, in the C library and in the vDSO. */
FRAME static int add_one(volatile int *count)
{
    return ++*count;
}

FRAME static void call_leaves(void)
{
    volatile int count = 0;
    int (*volatile absolute)(int) = abs;
    struct timespec now;
    for (say("ready");;) {
        if (absolute(add_one(&count)) % 16 == 0)
            clock_gettime(CLOCK_MONOTONIC, &now);
        count = pthread_self() ? count % 64 : 0;
        pthread_testcancel();
    }
}

SCENES({"asleep", sleep_in_leaves}, {"busy", call_leaves})

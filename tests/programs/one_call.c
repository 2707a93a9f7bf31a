/* Makes one system call for each line of input, and prints its result and its duration in
 * milliseconds. An error is printed as a negative number. Usage: one_call CALL [FD_OR_PATH]
 *
 * SIGUSR1 has a handler, which prints "handled". So has SIGTERM, with SA_RESTART. SIGUSR2 is set to
 * SIG_IGN. The program exits if a call changes its argument registers or the signal mask. With
 * IN_THREAD in the environment, a second thread makes the calls. With RAISE_LATE, a handler raises
 * SIGWINCH, which is blocked until it has returned. If that is "after a line", it first reads one.
 * With ALTERNATE_STACK, that handler has a stack of its own. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>

#include "scene.h"

/* Each transfer is of the numbers from 0 up, as 32-bit words. */
#define SIZE (1 << 20)
#define TIMEOUT_MS 300

static uint32_t words[SIZE / sizeof(uint32_t)];
static char *const bytes = (char *)words;
static char received[SIZE];
static const char *path;
static int fd;

#ifdef __aarch64__
#define SYS_epoll_wait SYS_epoll_pwait

static long call(long number, long first, long second, long third, long fourth)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first;
    register long x1 __asm__("x1") = second, x2 __asm__("x2") = third;
    register long x3 __asm__("x3") = fourth, x4 __asm__("x4") = 0, x5 __asm__("x5") = 0;
    register long x7 __asm__("x7") = 77; /* the kernel borrows this one at a stop for a call */
    __asm__ volatile("svc #0"
                     : "+r"(x8), "+r"(x0), "+r"(x1), "+r"(x2), "+r"(x3), "+r"(x4), "+r"(x5),
                       "+r"(x7)
                     :
                     : "memory");
    long result = x0;
    require(x8 == number && x1 == second && x2 == third && x3 == fourth && !x4 && !x5 && x7 == 77,
            "the registers have changed");
    return result;
}
#else
static long call(long number, long first, long second, long third, long fourth)
{
    register long rax __asm__("rax") = number, rdi __asm__("rdi") = first;
    register long rsi __asm__("rsi") = second, rdx __asm__("rdx") = third;
    register long r10 __asm__("r10") = fourth, r8 __asm__("r8") = 0, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+r"(rax), "+r"(rdi), "+r"(rsi), "+r"(rdx), "+r"(r10), "+r"(r8), "+r"(r9)
                     :
                     : "rcx", "r11", "memory");
    long result = rax;
    require(rdi == first && rsi == second && rdx == third && r10 == fourth && !r8 && !r9,
            "the registers have changed");
    return result;
}
#endif

#define CALL(name, a, b, c, d) call(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d))

/* Three buffers of odd sizes, one of them empty, that together cover `whole`. */
static struct iovec *split(char *whole)
{
    static struct iovec parts[3];
    parts[0] = (struct iovec){whole, SIZE / 2 + 1};
    parts[2] = (struct iovec){whole + SIZE / 2 + 1, SIZE / 2 - 1};
    return parts;
}

static long checked(long count)
{
    require(count <= 0 || memcmp(received, bytes, (size_t)count) == 0, "wrong data");
    return count;
}

static long send_file(void)
{
    int file = fileno(tmpfile());
    require(pwrite(file, bytes, SIZE, 0) == SIZE, "pwrite");
    return CALL(sendfile, fd, file, NULL, SIZE);
}

static long await_epoll(int timeout)
{
    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    require(!path || epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0, "epoll_ctl");
    return CALL(epoll_wait, epoll, &event, 1, timeout);
}

static long make_call(const char *name)
{
    static const struct timespec timeout = {0, TIMEOUT_MS * 1000000L};
    static const uint64_t awaited = 1 << (SIGALRM - 1);
    struct msghdr message = {.msg_iovlen = 3};
    char control[64];
#define IS(text) (strcmp(name, text) == 0)
    if (IS("write"))
        return CALL(write, fd, bytes, SIZE, 0);
    if (IS("writev"))
        return CALL(writev, fd, split(bytes), 3, 0);
    if (IS("send"))
        return CALL(sendto, fd, bytes, SIZE, 0);
    if (IS("sendfile"))
        return send_file();
    message.msg_iov = split(IS("sendmsg") ? bytes : received);
    if (IS("sendmsg"))
        return CALL(sendmsg, fd, &message, 0, 0);
    if (IS("read"))
        return CALL(read, fd, received, SIZE, 0);
    if (IS("recv"))
        return checked(CALL(recvfrom, fd, received, SIZE, MSG_WAITALL));
    if (IS("recvmsg-control")) {
        message.msg_control = control;
        message.msg_controllen = sizeof(control);
    }
    if (IS("recvmsg") || IS("recvmsg-control"))
        return checked(CALL(recvmsg, fd, &message, MSG_WAITALL, 0));
    if (IS("getrandom"))
        return CALL(getrandom, received, SIZE, 0, 0);
    if (IS("stat"))
        return CALL(newfstatat, AT_FDCWD, path, &(struct stat){0}, 0);
    if (IS("close"))
        return CALL(close, open(path, O_RDONLY), 0, 0, 0);
    if (IS("sigtimedwait"))
        return CALL(rt_sigtimedwait, &awaited, NULL, &timeout, sizeof(awaited));
    require(IS("epoll") || IS("timed-epoll"), name);
    return await_epoll(IS("epoll") ? -1 : TIMEOUT_MS);
}

static double milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void handle(int number)
{
    (void)number;
    require(write(STDOUT_FILENO, "handled\n", 8) == 8, "write");
    const char *late = getenv("RAISE_LATE");
    if (late && (strcmp(late, "after a line") != 0 || await_line()))
        raise(SIGWINCH);
}

static void *make_calls(void *name)
{
    for (say("ready"); await_line();) {
        double start = milliseconds();
        long result = make_call(name);
        double duration = milliseconds() - start;
        uint64_t blocked = 0;
        CALL(rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof(blocked));
        require(!blocked, "signals are blocked");
        dprintf(STDOUT_FILENO, "%ld %.0f\n", result, duration);
    }
    _exit(0);
}

int main(int argc, char **argv)
{
    path = argc > 2 ? argv[2] : NULL;
    if (path && strcmp(argv[1], "stat") != 0)
        fd = path[0] == '/' ? open(path, O_RDWR) : atoi(path);
    for (uint32_t i = 0; i < SIZE / sizeof(*words); i++)
        words[i] = i;
    struct sigaction interrupting = {.sa_handler = handle};
    if (getenv("RAISE_LATE"))
        sigaddset(&interrupting.sa_mask, SIGWINCH);
    static char stack[1 << 16];
    if (getenv("ALTERNATE_STACK") && sigaltstack(&(stack_t){stack, 0, sizeof(stack)}, NULL) == 0)
        interrupting.sa_flags = SA_ONSTACK;
    sigaction(SIGUSR1, &interrupting, NULL);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_RESTART}, NULL);
    signal(SIGUSR2, SIG_IGN);
    if (!getenv("IN_THREAD"))
        make_calls(argv[1]);
    pthread_join(start_thread_on(make_calls, argv[1]), NULL);
    return 0;
}

/* What a system call waits for, and for how long. */
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "wait_scan.h"

/* Numbers that old headers lack. */
#define CALL_PREADV2 327
#define CALL_PWRITEV2 328
#define CALL_EPOLL_PWAIT2 441
#define LOCK_PI2 13
#define OFD_SETLKW 38

/* Longer ones stand for none, and would not fit. */
#define LONGEST_TIMEOUT_S (INT64_C(100) * 365 * 86400)

enum timeout_form {
    NO_TIMEOUT,
    OWN_TIMEOUT, /* the call has its own rule, or none that is known */
    MILLISECONDS,
    SPAN,
    SPAN_LEFT, /* an interruption puts there what is left */
    MICRO_SPAN_LEFT,
};

enum syscall_object {
    NO_SUBJECT,
    DESCRIPTOR,
    PATH,
    PATH_AFTER_FOLDER,
};

static const struct syscall_rule {
    long number;
    enum wait_kind kind;
    enum syscall_object subject;
    enum timeout_form form;
    int timeout_at;
} rules[] = {
    {SYS_futex, WAIT_FUTEX, NO_SUBJECT, OWN_TIMEOUT, 3},
    {SYS_nanosleep, WAIT_SLEEP, NO_SUBJECT, OWN_TIMEOUT, 0},
    {SYS_clock_nanosleep, WAIT_SLEEP, NO_SUBJECT, OWN_TIMEOUT, 2},
    {SYS_pause, WAIT_SIGNAL, NO_SUBJECT, NO_TIMEOUT, 0},
    {SYS_rt_sigsuspend, WAIT_SIGNAL, NO_SUBJECT, NO_TIMEOUT, 0},
    {SYS_rt_sigtimedwait, WAIT_SIGNAL, NO_SUBJECT, SPAN, 2},
    {SYS_poll, WAIT_POLL, NO_SUBJECT, MILLISECONDS, 2},
    {SYS_ppoll, WAIT_POLL, NO_SUBJECT, SPAN_LEFT, 2},
    {SYS_select, WAIT_SELECT, NO_SUBJECT, MICRO_SPAN_LEFT, 4},
    {SYS_pselect6, WAIT_SELECT, NO_SUBJECT, SPAN_LEFT, 4},
    {SYS_epoll_wait, WAIT_EPOLL, NO_SUBJECT, MILLISECONDS, 3},
    {SYS_epoll_pwait, WAIT_EPOLL, NO_SUBJECT, MILLISECONDS, 3},
    {CALL_EPOLL_PWAIT2, WAIT_EPOLL, NO_SUBJECT, SPAN, 3},
    {SYS_wait4, WAIT_CHILD, NO_SUBJECT, NO_TIMEOUT, 0},
    {SYS_waitid, WAIT_CHILD, NO_SUBJECT, NO_TIMEOUT, 0},
    {SYS_flock, WAIT_FILE_LOCK, DESCRIPTOR, NO_TIMEOUT, 0},
    {SYS_fcntl, WAIT_FILE_LOCK, DESCRIPTOR, NO_TIMEOUT, 0},
    {SYS_read, WAIT_READ, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_readv, WAIT_READ, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_pread64, WAIT_READ, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_preadv, WAIT_READ, DESCRIPTOR, OWN_TIMEOUT, 0},
    {CALL_PREADV2, WAIT_READ, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_recvfrom, WAIT_READ, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_recvmsg, WAIT_READ, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_recvmmsg, WAIT_READ, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_write, WAIT_WRITE, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_writev, WAIT_WRITE, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_pwrite64, WAIT_WRITE, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_pwritev, WAIT_WRITE, DESCRIPTOR, OWN_TIMEOUT, 0},
    {CALL_PWRITEV2, WAIT_WRITE, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_sendto, WAIT_WRITE, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_sendmsg, WAIT_WRITE, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_sendmmsg, WAIT_WRITE, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_accept, WAIT_ACCEPT, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_accept4, WAIT_ACCEPT, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_connect, WAIT_CONNECT, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_sendfile, WAIT_SYSCALL, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_ioctl, WAIT_SYSCALL, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_fsync, WAIT_SYSCALL, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_fdatasync, WAIT_SYSCALL, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_getdents64, WAIT_SYSCALL, DESCRIPTOR, OWN_TIMEOUT, 0},
    {SYS_open, WAIT_SYSCALL, PATH, OWN_TIMEOUT, 0},
    {SYS_stat, WAIT_SYSCALL, PATH, OWN_TIMEOUT, 0},
    {SYS_lstat, WAIT_SYSCALL, PATH, OWN_TIMEOUT, 0},
    {SYS_openat, WAIT_SYSCALL, PATH_AFTER_FOLDER, OWN_TIMEOUT, 0},
    {SYS_newfstatat, WAIT_SYSCALL, PATH_AFTER_FOLDER, OWN_TIMEOUT, 0},
};

static const struct syscall_rule *rule_of(long number)
{
    static const struct syscall_rule other = {-1, WAIT_SYSCALL, NO_SUBJECT, OWN_TIMEOUT, 0};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i].number == number)
            return &rules[i];
    }
    return &other;
}

static bool is_futex_wait(uint64_t operation)
{
    operation &= FUTEX_CMD_MASK;
    return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET ||
           operation == FUTEX_LOCK_PI || operation == LOCK_PI2 ||
           operation == FUTEX_WAIT_REQUEUE_PI;
}

/* The call that a sleeper is in, even if a stop has made it go on under another number. */
static long syscall_of(const struct waiter *waiter)
{
    const uint64_t *arguments = waiter->lwp.arguments;
    if (waiter->lwp.syscall != SYS_restart_syscall)
        return waiter->lwp.syscall;
    /* Only four calls go on so, and their arguments are still in place. */
    if ((uint32_t)arguments[0] <= CLOCK_TAI && arguments[0] >> 32 == 0)
        return waiter_is_in(waiter, "poll") ? SYS_poll : SYS_clock_nanosleep;
    if (waiter_is_in(waiter, "nanosleep"))
        return SYS_nanosleep;
    if (waiter_is_in(waiter, "poll") && !waiter_is_in(waiter, "pthread_"))
        return SYS_poll;
    bool fits = arguments[1] <= UINT16_MAX && is_futex_wait(arguments[1]) && arguments[3];
    return fits ? SYS_futex : SYS_restart_syscall;
}

/* 0 if it cannot be read. `unit` is that of its second field. */
static int64_t read_span(struct target *target, remote_addr address, int64_t unit)
{
    int64_t fields[2];
    if (!target_read(target, address, fields, sizeof(fields)) || fields[0] < 0 ||
        fields[0] > LONGEST_TIMEOUT_S || fields[1] < 0 || fields[1] >= SECOND / unit)
        return 0;
    return fields[0] * SECOND + fields[1] * unit;
}

static int64_t time_until(const struct waiter *waiter, int64_t deadline, uint64_t clock)
{
    struct timespec now;
    /* Such a watch is of a still target, whose clocks are not ours. */
    if (!deadline || waiter->sleep_state.stopped_asleep || clock > CLOCK_TAI ||
        clock == CLOCK_PROCESS_CPUTIME_ID || clock_gettime((clockid_t)clock, &now) != 0)
        return 0;
    int64_t left = deadline - now.tv_sec * SECOND - now.tv_nsec;
    return left > 0 ? left : 0;
}

int64_t wait_read_sleep_length(struct target *target, const struct lwp *lwp)
{
    const struct syscall_rule *rule = rule_of(lwp->syscall);
    bool absolute = lwp->syscall == SYS_clock_nanosleep && lwp->arguments[1] & TIMER_ABSTIME;
    return lwp->asleep && !lwp->stopped_asleep && rule->kind == WAIT_SLEEP && !absolute
               ? read_span(target, lwp->arguments[rule->timeout_at], 1)
               : 0;
}

static void time_sleep(const struct waiter *waiter, const struct syscall_rule *rule, int64_t span,
                       struct wait *wait)
{
    const uint64_t *arguments = waiter->lwp.arguments;
    bool overwritten =
        arguments[rule->timeout_at] == arguments[rule->timeout_at + 1] &&
        (waiter->sleep_state.syscall == SYS_restart_syscall || waiter->sleep_state.stopped_asleep);
    if (rule->number == SYS_clock_nanosleep && arguments[1] & TIMER_ABSTIME)
        wait->left = time_until(waiter, span, (uint32_t)arguments[0]);
    else if (overwritten && !waiter->sleep_length)
        wait->left = span;
    else
        wait->length = waiter->sleep_length ?: span;
}

static void time_futex(const struct waiter *waiter, int64_t span, struct wait *wait)
{
    uint64_t operation = waiter->lwp.arguments[1];
    bool by_wall =
        operation & FUTEX_CLOCK_REALTIME || (operation & FUTEX_CMD_MASK) == FUTEX_LOCK_PI;
    if ((operation & FUTEX_CMD_MASK) == FUTEX_WAIT)
        wait->length = span;
    else
        wait->left = time_until(waiter, span, by_wall ? CLOCK_REALTIME : CLOCK_MONOTONIC);
}

static void read_timeout(struct target *target, const struct waiter *waiter,
                         const struct syscall_rule *rule, struct wait *wait)
{
    uint64_t argument = waiter->lwp.arguments[rule->timeout_at];
    if (rule->form == OWN_TIMEOUT && rule->kind != WAIT_SLEEP && rule->kind != WAIT_FUTEX)
        return;
    bool none = rule->form == NO_TIMEOUT ||
                (rule->form == MILLISECONDS ? (int32_t)argument < 0 : !argument);
    wait->timeout = none ? TIMEOUT_NONE : TIMEOUT_SET;
    if (!none && rule->form == MILLISECONDS)
        wait->length = (int32_t)argument * MILLISECOND;
    if (none || rule->form == MILLISECONDS || !waiter->still_blocked)
        return;
    int64_t span = read_span(target, argument, rule->form == MICRO_SPAN_LEFT ? MICROSECOND : 1);
    if (rule->kind == WAIT_SLEEP)
        time_sleep(waiter, rule, span, wait);
    else if (rule->kind == WAIT_FUTEX)
        time_futex(waiter, span, wait);
    else
        *(rule->form == SPAN ? &wait->length : &wait->left) = span;
}

static void name_descriptor(struct wait_context *context, int fd, struct wait *wait)
{
    const char *name = wait->object = target_fd_name(context->target, fd, context->arena);
    bool is_socket = name && text_starts_with(name, "socket:[");
    if (is_socket)
        wait->object = host_cache_name_socket(context->host_cache, target_live_tid(context->target),
                                              name, context->arena);
    /* A socket, a terminal or a driver can have a timeout of its own. */
    if (wait->timeout == TIMEOUT_UNKNOWN && wait->kind != WAIT_SYSCALL && name && !is_socket &&
        !text_starts_with(name, "/dev/"))
        wait->timeout = TIMEOUT_NONE;
}

static void name_subject(struct wait_context *context, const uint64_t *arguments,
                         const struct syscall_rule *rule, struct wait *wait)
{
    struct pollfd only;
    char path[PATH_MAX];
    if (rule->subject == DESCRIPTOR) {
        name_descriptor(context, (int)arguments[0], wait);
    } else if (rule->subject != NO_SUBJECT) {
        size_t size = target_read_some(
            context->target, arguments[rule->subject == PATH_AFTER_FOLDER], path, sizeof(path));
        wait->object =
            size && *path ? arena_strndup(context->arena, path, strnlen(path, size)) : NULL;
    } else if (wait->kind == WAIT_POLL && (uint32_t)arguments[1] == 1 &&
               target_read(context->target, arguments[0], &only, sizeof(only))) {
        name_descriptor(context, only.fd, wait);
    }
}

bool syscall_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    const uint64_t *arguments = waiter->lwp.arguments;
    long number = syscall_of(waiter);
    const struct syscall_rule *rule = rule_of(number);
    uint32_t command = (uint32_t)arguments[1];
    if ((number == SYS_futex && !is_futex_wait(command)) ||
        (number == SYS_fcntl && command != F_SETLKW && command != OFD_SETLKW))
        rule = rule_of(-1);
    *wait = (struct wait){.kind = rule->kind, .syscall = arch_syscall_name(number)};
    if (number == SYS_restart_syscall)
        wait->timeout = TIMEOUT_SET;
    if ((rule->kind == WAIT_POLL && !command) ||
        (rule->kind == WAIT_SELECT && !(uint32_t)arguments[0]))
        wait->kind = WAIT_SLEEP;
    if (rule->kind == WAIT_FUTEX) {
        wait->address = arguments[0];
        wait->shared = !(command & FUTEX_PRIVATE_FLAG);
    }
    read_timeout(scan->context->target, waiter, rule, wait);
    if (waiter->still_blocked)
        name_subject(scan->context, arguments, rule, wait);
    return number >= 0 || waiter->thread->state == 'D';
}

bool syscall_can_deadlock(long syscall)
{
    enum wait_kind kind = rule_of(syscall)->kind;
    return kind == WAIT_FUTEX || kind == WAIT_CHILD || kind == WAIT_FILE_LOCK ||
           kind == WAIT_READ || kind == WAIT_WRITE;
}

pid_t syscall_awaited_child(const struct waiter *waiter)
{
    const uint64_t *arguments = waiter->lwp.arguments;
    pid_t pid = waiter->lwp.syscall == SYS_wait4  ? (pid_t)arguments[0]
                : (idtype_t)arguments[0] == P_PID ? (pid_t)arguments[1]
                                                  : 0;
    return pid > 0 ? pid : 0;
}

bool syscall_is_flock(const struct waiter *waiter)
{
    return waiter->lwp.syscall == SYS_flock;
}

bool syscall_is_untimed_futex(const struct waiter *waiter)
{
    return waiter->lwp.syscall == SYS_futex && !waiter->lwp.arguments[3];
}

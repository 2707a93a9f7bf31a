/* Decodes the syscall that a thread sleeps in: the kind of wait, its object and its timeout. */
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>

#include "wait_scan.h"

/* Numbers that old headers lack: FUTEX_LOCK_PI2 and F_OFD_SETLKW. */
#define LOCK_PI2 13
#define OFD_SETLKW 38

#define MAX_AWAITED_FDS 8

/* A timeout of over 100 years means "never", and could overflow a count of nanoseconds. */
#define MAX_TIMEOUT_SECONDS (INT64_C(100) * 365 * 86400)

/* How a syscall is given its timeout. */
enum timeout_form {
    NO_TIMEOUT,
    SPECIAL_TIMEOUT,  /* decoded by its own function for sleeps and futexes; otherwise unknown */
    INT_MILLISECONDS, /* negative for none */
    TIMESPEC,         /* a pointer to a struct timespec, or NULL for none */
    TIMESPEC_LEFT,    /* as TIMESPEC, but an interruption overwrites it with the time left */
    TIMEVAL_LEFT,     /* as TIMESPEC_LEFT, with a struct timeval */
};

/* What a syscall's first arguments say that it works on. */
enum syscall_object {
    NO_OBJECT,
    FD,
    PATH,
    DIRFD_AND_PATH,
};

/* One row for each syscall that is understood. Any other is reported as a plain WAIT_SYSCALL. */
static const struct syscall_rule {
    long number;
    enum wait_kind kind;
    enum syscall_object object;
    enum timeout_form timeout_form;
    int timeout_argument; /* its index, from 0 */
} rules[] = {
    {SYS_futex, WAIT_FUTEX, NO_OBJECT, SPECIAL_TIMEOUT, 3},
    {SYS_nanosleep, WAIT_SLEEP, NO_OBJECT, SPECIAL_TIMEOUT, 0},
    {SYS_clock_nanosleep, WAIT_SLEEP, NO_OBJECT, SPECIAL_TIMEOUT, 2},
    {SYS_pause, WAIT_SIGNAL, NO_OBJECT, NO_TIMEOUT, 0},
    {SYS_rt_sigsuspend, WAIT_SIGNAL, NO_OBJECT, NO_TIMEOUT, 0},
    {SYS_rt_sigtimedwait, WAIT_SIGNAL, NO_OBJECT, TIMESPEC, 2},
    {SYS_poll, WAIT_POLL, NO_OBJECT, INT_MILLISECONDS, 2},
    {SYS_ppoll, WAIT_POLL, NO_OBJECT, TIMESPEC_LEFT, 2},
    {SYS_select, WAIT_SELECT, NO_OBJECT, TIMEVAL_LEFT, 4},
    {SYS_pselect6, WAIT_SELECT, NO_OBJECT, TIMESPEC_LEFT, 4},
    {SYS_epoll_wait, WAIT_EPOLL, NO_OBJECT, INT_MILLISECONDS, 3},
    {SYS_epoll_pwait, WAIT_EPOLL, NO_OBJECT, INT_MILLISECONDS, 3},
    {SYS_epoll_pwait2, WAIT_EPOLL, NO_OBJECT, TIMESPEC, 3},
    {SYS_wait4, WAIT_CHILD, NO_OBJECT, NO_TIMEOUT, 0},
    {SYS_waitid, WAIT_CHILD, NO_OBJECT, NO_TIMEOUT, 0},
    {SYS_flock, WAIT_FILE_LOCK, FD, NO_TIMEOUT, 0},
    {SYS_fcntl, WAIT_FILE_LOCK, FD, NO_TIMEOUT, 0},
    {SYS_read, WAIT_READ, FD, SPECIAL_TIMEOUT, 0},
    {SYS_readv, WAIT_READ, FD, SPECIAL_TIMEOUT, 0},
    {SYS_pread64, WAIT_READ, FD, SPECIAL_TIMEOUT, 0},
    {SYS_preadv, WAIT_READ, FD, SPECIAL_TIMEOUT, 0},
    {SYS_preadv2, WAIT_READ, FD, SPECIAL_TIMEOUT, 0},
    {SYS_recvfrom, WAIT_READ, FD, SPECIAL_TIMEOUT, 0},
    {SYS_recvmsg, WAIT_READ, FD, SPECIAL_TIMEOUT, 0},
    {SYS_recvmmsg, WAIT_READ, FD, SPECIAL_TIMEOUT, 0},
    {SYS_write, WAIT_WRITE, FD, SPECIAL_TIMEOUT, 0},
    {SYS_writev, WAIT_WRITE, FD, SPECIAL_TIMEOUT, 0},
    {SYS_pwrite64, WAIT_WRITE, FD, SPECIAL_TIMEOUT, 0},
    {SYS_pwritev, WAIT_WRITE, FD, SPECIAL_TIMEOUT, 0},
    {SYS_pwritev2, WAIT_WRITE, FD, SPECIAL_TIMEOUT, 0},
    {SYS_sendto, WAIT_WRITE, FD, SPECIAL_TIMEOUT, 0},
    {SYS_sendmsg, WAIT_WRITE, FD, SPECIAL_TIMEOUT, 0},
    {SYS_sendmmsg, WAIT_WRITE, FD, SPECIAL_TIMEOUT, 0},
    {SYS_accept, WAIT_ACCEPT, FD, SPECIAL_TIMEOUT, 0},
    {SYS_accept4, WAIT_ACCEPT, FD, SPECIAL_TIMEOUT, 0},
    {SYS_connect, WAIT_CONNECT, FD, SPECIAL_TIMEOUT, 0},
    {SYS_sendfile, WAIT_SYSCALL, FD, SPECIAL_TIMEOUT, 0},
    {SYS_ioctl, WAIT_SYSCALL, FD, SPECIAL_TIMEOUT, 0},
    {SYS_fsync, WAIT_SYSCALL, FD, SPECIAL_TIMEOUT, 0},
    {SYS_fdatasync, WAIT_SYSCALL, FD, SPECIAL_TIMEOUT, 0},
    {SYS_getdents64, WAIT_SYSCALL, FD, SPECIAL_TIMEOUT, 0},
    {SYS_open, WAIT_SYSCALL, PATH, SPECIAL_TIMEOUT, 0},
    {SYS_stat, WAIT_SYSCALL, PATH, SPECIAL_TIMEOUT, 0},
    {SYS_lstat, WAIT_SYSCALL, PATH, SPECIAL_TIMEOUT, 0},
    {SYS_openat, WAIT_SYSCALL, DIRFD_AND_PATH, SPECIAL_TIMEOUT, 0},
    {SYS_newfstatat, WAIT_SYSCALL, DIRFD_AND_PATH, SPECIAL_TIMEOUT, 0},
};

static const struct syscall_rule *rule_of(long number)
{
    static const struct syscall_rule other = {-1, WAIT_SYSCALL, NO_OBJECT, SPECIAL_TIMEOUT, 0};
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

/* Returns the syscall that the thread made, even if a stop has resumed it as restart_syscall.
 * Returns SYS_restart_syscall if the original cannot be told. */
static long original_syscall(const struct waiter *waiter)
{
    const uint64_t *arguments = waiter->lwp.arguments;
    if (waiter->lwp.syscall != SYS_restart_syscall)
        return waiter->lwp.syscall;
    /* Only nanosleep, clock_nanosleep, poll and a timed futex wait are resumed that way, and their
     * arguments are still in the registers. A small first argument is a clock ID, or the NULL array
     * of a poll that only sleeps. */
    if ((uint32_t)arguments[0] <= CLOCK_TAI && arguments[0] >> 32 == 0)
        return waiter_is_in_function(waiter, "poll") ? SYS_poll : SYS_clock_nanosleep;
    if (waiter_is_in_function(waiter, "nanosleep"))
        return SYS_nanosleep;
    if (waiter_is_in_function(waiter, "poll") && !waiter_is_in_function(waiter, "pthread_"))
        return SYS_poll;
    bool is_timed_futex = arguments[1] <= UINT16_MAX && is_futex_wait(arguments[1]) && arguments[3];
    return is_timed_futex ? SYS_futex : SYS_restart_syscall;
}

/* Reads a struct timespec or timeval, as nanoseconds. `unit` is the nanoseconds in one unit of its
 * second field. Returns 0 if it cannot be read or is out of range. */
static int64_t read_time(struct target *target, remote_addr address, int64_t unit)
{
    int64_t fields[2];
    if (!target_read(target, address, fields, sizeof(fields)) || fields[0] < 0 ||
        fields[0] > MAX_TIMEOUT_SECONDS || fields[1] < 0 || fields[1] >= SECOND / unit)
        return 0;
    return fields[0] * SECOND + fields[1] * unit;
}

/* Returns the time left until `deadline` on `clock`, or 0 if that is unknown or has passed. */
static int64_t time_until(const struct waiter *waiter, int64_t deadline, uint64_t clock)
{
    struct timespec now;
    /* `sleep_state` has `stopped_asleep` only in a postmortem target, whose deadlines may refer to
     * another boot. The target's CPU-time clocks are not ours either. */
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
    if (!lwp->asleep || lwp->stopped_asleep || rule->kind != WAIT_SLEEP || absolute)
        return 0;
    return read_time(target, lwp->arguments[rule->timeout_argument], 1);
}

static void set_sleep_timeout(const struct waiter *waiter, const struct syscall_rule *rule,
                              int64_t time_value, struct wait *wait)
{
    const uint64_t *arguments = waiter->lwp.arguments;
    /* An interrupted sleep stores the time left through its next argument, which often points to
     * the same struct as the length did. */
    bool overwritten =
        arguments[rule->timeout_argument] == arguments[rule->timeout_argument + 1] &&
        (waiter->sleep_state.syscall == SYS_restart_syscall || waiter->sleep_state.stopped_asleep);
    if (rule->number == SYS_clock_nanosleep && arguments[1] & TIMER_ABSTIME)
        wait->left = time_until(waiter, time_value, (uint32_t)arguments[0]);
    else if (overwritten && !waiter->sleep_length)
        wait->left = time_value;
    else
        wait->length = waiter->sleep_length ?: time_value;
}

/* FUTEX_WAIT takes a length of time. All other operations take a deadline. */
static void set_futex_timeout(const struct waiter *waiter, int64_t time_value, struct wait *wait)
{
    uint64_t operation = waiter->lwp.arguments[1];
    bool realtime =
        operation & FUTEX_CLOCK_REALTIME || (operation & FUTEX_CMD_MASK) == FUTEX_LOCK_PI;
    if ((operation & FUTEX_CMD_MASK) == FUTEX_WAIT)
        wait->length = time_value;
    else
        wait->left = time_until(waiter, time_value, realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC);
}

static void read_timeout(struct target *target, const struct waiter *waiter,
                         const struct syscall_rule *rule, struct wait *wait)
{
    uint64_t argument = waiter->lwp.arguments[rule->timeout_argument];
    if (rule->timeout_form == SPECIAL_TIMEOUT && rule->kind != WAIT_SLEEP &&
        rule->kind != WAIT_FUTEX)
        return;
    bool untimed = rule->timeout_form == NO_TIMEOUT ||
                   (rule->timeout_form == INT_MILLISECONDS ? (int32_t)argument < 0 : !argument);
    wait->timeout = untimed ? TIMEOUT_NONE : TIMEOUT_SET;
    if (untimed)
        return;
    if (rule->timeout_form == INT_MILLISECONDS) {
        wait->length = (int32_t)argument * MILLISECOND;
        return;
    }
    if (!waiter->still_blocked)
        return;
    int64_t unit = rule->timeout_form == TIMEVAL_LEFT ? MICROSECOND : 1;
    int64_t time_value = read_time(target, argument, unit);
    if (rule->kind == WAIT_SLEEP)
        set_sleep_timeout(waiter, rule, time_value, wait);
    else if (rule->kind == WAIT_FUTEX)
        set_futex_timeout(waiter, time_value, wait);
    else if (rule->timeout_form == TIMESPEC)
        wait->length = time_value;
    else
        wait->left = time_value;
}

static void add_polled_fds(struct wait_scan *scan, const uint64_t *arguments, awaited_fd_list *fds)
{
    struct pollfd polled[MAX_AWAITED_FDS];
    size_t count = (uint32_t)arguments[1];
    if (count > MAX_AWAITED_FDS ||
        !target_read(scan->context->target, arguments[0], polled, count * sizeof(*polled)))
        return;
    for (size_t i = 0; i < count; i++)
        *LIST_PUSH(&scan->scratch, fds) =
            (struct awaited_fd){.fd = polled[i].fd, .writes = polled[i].events & POLLOUT};
}

/* The second and the third argument point to the sets of descriptors to read and to write. */
static void add_selected_fds(struct wait_scan *scan, const uint64_t *arguments,
                             awaited_fd_list *fds)
{
    uint8_t set[FD_SETSIZE / CHAR_BIT];
    int count = (int)min_u64((uint32_t)arguments[0], FD_SETSIZE);
    for (int writes = 0; writes <= 1; writes++) {
        if (!arguments[1 + writes] || !target_read(scan->context->target, arguments[1 + writes],
                                                   set, ((size_t)count + CHAR_BIT - 1) / CHAR_BIT))
            continue;
        for (int fd = 0; fd < count; fd++) {
            if (set[fd / CHAR_BIT] >> fd % CHAR_BIT & 1)
                *LIST_PUSH(&scan->scratch, fds) = (struct awaited_fd){.fd = fd, .writes = writes};
        }
    }
}

awaited_fd_list syscall_awaited_fds(struct wait_scan *scan, const struct waiter *waiter,
                                    const struct wait *wait)
{
    const uint64_t *arguments = waiter->lwp.arguments;
    awaited_fd_list fds = {0};
    if (wait->kind == WAIT_READ || wait->kind == WAIT_WRITE)
        *LIST_PUSH(&scan->scratch, &fds) =
            (struct awaited_fd){.fd = (int)arguments[0], .writes = wait->kind == WAIT_WRITE};
    else if (wait->kind == WAIT_POLL)
        add_polled_fds(scan, arguments, &fds);
    else if (wait->kind == WAIT_SELECT)
        add_selected_fds(scan, arguments, &fds);
    return fds.count <= MAX_AWAITED_FDS ? fds : (awaited_fd_list){0};
}

/* Names the file that the syscall works on. A poll or a select has one only if it waits on a single
 * descriptor. */
static void name_syscall_object(struct wait_scan *scan, const struct waiter *waiter,
                                const struct syscall_rule *rule, struct wait *wait)
{
    struct wait_context *context = scan->context;
    const uint64_t *arguments = waiter->lwp.arguments;
    char path[PATH_MAX];
    if (rule->object == FD) {
        descriptor_describe(context, (int)arguments[0], wait);
    } else if (rule->object != NO_OBJECT) {
        remote_addr path_address = rule->object == DIRFD_AND_PATH ? arguments[1] : arguments[0];
        size_t size = target_read_some(context->target, path_address, path, sizeof(path));
        wait->object =
            size && *path ? arena_strndup(context->arena, path, strnlen(path, size)) : NULL;
    } else {
        awaited_fd_list fds = syscall_awaited_fds(scan, waiter, wait);
        if (fds.count == 1)
            descriptor_describe(context, fds.items->fd, wait);
    }
}

bool syscall_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    const uint64_t *arguments = waiter->lwp.arguments;
    long number = original_syscall(waiter);
    const struct syscall_rule *rule = rule_of(number);
    uint32_t command = (uint32_t)arguments[1];
    /* Only some commands of futex and fcntl wait for a lock. The others get the default rule. */
    if ((number == SYS_futex && !is_futex_wait(command)) ||
        (number == SYS_fcntl && command != F_SETLKW && command != OFD_SETLKW))
        rule = rule_of(-1);
    *wait = (struct wait){.kind = rule->kind, .syscall = arch_syscall_name(number)};
    if (number == SYS_restart_syscall)
        wait->timeout = TIMEOUT_SET;
    /* A poll or select on no descriptors is a way to sleep. */
    if ((rule->kind == WAIT_POLL && !(uint32_t)arguments[1]) ||
        (rule->kind == WAIT_SELECT && !(uint32_t)arguments[0]))
        wait->kind = WAIT_SLEEP;
    /* Where there is no such call, the C library makes pause in this way. */
    if (SYS_pause < 0 && number == SYS_ppoll && wait->kind == WAIT_SLEEP && !arguments[2])
        wait->kind = WAIT_SIGNAL;
    if (rule->kind == WAIT_FUTEX) {
        wait->address = arguments[0];
        wait->shared = !(command & FUTEX_PRIVATE_FLAG);
    }
    read_timeout(scan->context->target, waiter, rule, wait);
    if (waiter->still_blocked)
        name_syscall_object(scan, waiter, rule, wait);
    return number >= 0 || waiter->thread->state == 'D';
}

bool syscall_can_deadlock(long syscall)
{
    enum wait_kind kind = rule_of(syscall)->kind;
    return kind == WAIT_FUTEX || kind == WAIT_CHILD || kind == WAIT_FILE_LOCK ||
           kind == WAIT_READ || kind == WAIT_WRITE || kind == WAIT_POLL;
}

pid_t syscall_awaited_child(const struct waiter *waiter)
{
    const uint64_t *arguments = waiter->lwp.arguments;
    pid_t pid = 0;
    if (waiter->lwp.syscall == SYS_wait4)
        pid = (pid_t)arguments[0];
    else if ((idtype_t)arguments[0] == P_PID)
        pid = (pid_t)arguments[1];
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

/* Implements call_table.h. */
#include "call_table.h"

#include <errno.h>

/* Flags of io_uring_enter, and the offset of `ts` in struct io_uring_getevents_arg. */
#define URING_EXT_ARG 0x08
#define URING_ABS_TIMER 0x20
#define URING_EXT_ARG_REG 0x40
#define URING_TIMEOUT_OFFSET 16

bool call_was_interrupted(const struct system_call *call)
{
    /* The kernel restarts this call by itself, but with its whole timeout. */
    if (call->number == SYS_io_pgetevents && call->result == -ERESTARTNOHAND)
        return true;
    return call->result == -EINTR;
}

bool call_can_be_repeated(const struct system_call *call)
{
    /* close has released the descriptor even if it fails, and another thread may have reused it. */
    return call->number != SYS_close;
}

/* In a row of `transfers`, this stands for an argument that the call does not have. */
#define ABSENT (-1)

/* The members from `fd` on are indexes of arguments. */
static const struct transfer_row {
    long number;
    enum transfer_kind kind;
    enum buffer_form form;
    int fd, address, length, offset, flags;
} transfers[] = {
    {SYS_read, TRANSFER_READ, BUFFER_PLAIN, 0, 1, 2, ABSENT, ABSENT},
    {SYS_pread64, TRANSFER_READ, BUFFER_PLAIN, 0, 1, 2, 3, ABSENT},
    {SYS_readv, TRANSFER_READ, BUFFER_VECTOR, 0, 1, 2, ABSENT, ABSENT},
    {SYS_preadv, TRANSFER_READ, BUFFER_VECTOR, 0, 1, 2, 3, ABSENT},
    {SYS_preadv2, TRANSFER_READ, BUFFER_VECTOR, 0, 1, 2, 3, 5},
    {SYS_write, TRANSFER_WRITE, BUFFER_PLAIN, 0, 1, 2, ABSENT, ABSENT},
    {SYS_pwrite64, TRANSFER_WRITE, BUFFER_PLAIN, 0, 1, 2, 3, ABSENT},
    {SYS_writev, TRANSFER_WRITE, BUFFER_VECTOR, 0, 1, 2, ABSENT, ABSENT},
    {SYS_pwritev, TRANSFER_WRITE, BUFFER_VECTOR, 0, 1, 2, 3, ABSENT},
    {SYS_pwritev2, TRANSFER_WRITE, BUFFER_VECTOR, 0, 1, 2, 3, 5},
    {SYS_recvfrom, TRANSFER_RECEIVE, BUFFER_PLAIN, 0, 1, 2, ABSENT, 3},
    {SYS_recvmsg, TRANSFER_RECEIVE, BUFFER_MESSAGE, 0, 1, ABSENT, ABSENT, 2},
    {SYS_sendto, TRANSFER_SEND, BUFFER_PLAIN, 0, 1, 2, ABSENT, 3},
    {SYS_sendmsg, TRANSFER_SEND, BUFFER_MESSAGE, 0, 1, ABSENT, ABSENT, 2},
    {SYS_getrandom, TRANSFER_RANDOM, BUFFER_PLAIN, ABSENT, 0, 1, ABSENT, 2},
    {SYS_sendfile, TRANSFER_COPY, BUFFER_PLAIN, 0, ABSENT, 3, ABSENT, ABSENT},
    {SYS_copy_file_range, TRANSFER_COPY, BUFFER_PLAIN, 2, ABSENT, 4, ABSENT, 5},
};

static const struct transfer_row *find_transfer(long number)
{
    for (size_t i = 0; i < COUNT_OF(transfers); i++) {
        if (transfers[i].number == number)
            return &transfers[i];
    }
    return NULL;
}

static uint64_t get_argument(const struct system_call *call, int index, int64_t if_absent)
{
    return index == ABSENT ? (uint64_t)if_absent : call->arguments[index];
}

static void set_argument(struct system_call *call, int index, uint64_t value)
{
    if (index != ABSENT)
        call->arguments[index] = value;
}

bool call_decode_transfer(const struct system_call *call, struct transfer_arguments *transfer)
{
    const struct transfer_row *row = find_transfer(call->number);
    if (!row)
        return false;
    *transfer = (struct transfer_arguments){
        .kind = row->kind,
        .form = row->form,
        .fd = (int)get_argument(call, row->fd, -1),
        .address = get_argument(call, row->address, 0),
        .length = get_argument(call, row->length, 0),
        .offset = (int64_t)get_argument(call, row->offset, -1),
        .flags = (unsigned)get_argument(call, row->flags, 0),
    };
    return true;
}

struct system_call call_encode_transfer(const struct system_call *whole,
                                        const struct transfer_arguments *part)
{
    /* The kernel has advanced the offsets of a copy, so only its length changes. */
    if (part->kind == TRANSFER_COPY) {
        struct system_call call = *whole;
        set_argument(&call, find_transfer(whole->number)->length, part->length);
        return call;
    }
    const struct transfer_row *row = transfers;
    while (row->kind != part->kind || row->form != BUFFER_PLAIN ||
           (row->offset == ABSENT) != (part->offset < 0))
        row++;
    struct system_call call = {.number = row->number};
    set_argument(&call, row->fd, (uint64_t)part->fd);
    set_argument(&call, row->address, part->address);
    set_argument(&call, row->length, part->length);
    set_argument(&call, row->offset, (uint64_t)part->offset);
    set_argument(&call, row->flags, part->flags);
    return call;
}

static struct timeout_argument decode_uring_timeout(const uint64_t *arguments)
{
    if ((arguments[3] & (URING_EXT_ARG | URING_ABS_TIMER | URING_EXT_ARG_REG)) != URING_EXT_ARG)
        return (struct timeout_argument){.source = TIMEOUT_NOT_NEEDED};
    return (struct timeout_argument){TIMEOUT_BEHIND_POINTER, arguments[4] + URING_TIMEOUT_OFFSET,
                                     -ETIME};
}

struct timeout_argument call_decode_timeout(const struct system_call *call)
{
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return (struct timeout_argument){TIMEOUT_IN_MILLISECONDS, arguments[3], 0};
    case SYS_epoll_pwait2:
        return (struct timeout_argument){TIMEOUT_IN_TIMESPEC, arguments[3], 0};
    case SYS_rt_sigtimedwait:
        return (struct timeout_argument){TIMEOUT_IN_TIMESPEC, arguments[2], -EAGAIN};
    case SYS_semtimedop:
        return (struct timeout_argument){TIMEOUT_IN_TIMESPEC, arguments[3], -EAGAIN};
    case SYS_io_getevents:
    case SYS_io_pgetevents:
        return (struct timeout_argument){TIMEOUT_IN_TIMESPEC, arguments[4], 0};
    case SYS_io_uring_enter:
        return decode_uring_timeout(arguments);
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_accept:
    case SYS_accept4:
        return (struct timeout_argument){TIMEOUT_OF_RECEIVING, arguments[0], -EAGAIN};
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
        return (struct timeout_argument){TIMEOUT_OF_SENDING, arguments[0], -EAGAIN};
    case SYS_connect:
        return (struct timeout_argument){TIMEOUT_OF_CONNECTING, arguments[0], -EINPROGRESS};
    /* The watcher blocks signals during a call that it does not know. That must not happen in those
     * that replace the signal mask, or pass it on to a new program. */
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_execve:
    case SYS_execveat:
    case SYS_semop:
        return (struct timeout_argument){.source = TIMEOUT_NOT_NEEDED};
    default:
        return (struct timeout_argument){.source = TIMEOUT_NOT_KNOWN};
    }
}

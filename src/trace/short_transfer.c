/* Implements short_transfer.h.
 *
 * Nothing shows whether a signal is the reason for a short count. So a transfer is continued only
 * if it would be short for no other reason than an error, a timeout or the end of the file. The
 * next part then meets the same obstacle, and the program gets the count that it had. */
#include "short_transfer.h"

#include <errno.h>
#include <limits.h>
#include <linux/major.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* The kernel transfers no more than this in one call. */
#define MAX_TRANSFER 0x7ffff000
/* With this flag of getrandom, old kernels return only as much as they have. */
#define GETRANDOM_FROM_POOL 2
/* RWF_NOWAIT, a flag of preadv2 and pwritev2 that old C libraries do not name. */
#define READ_WRITE_NO_WAIT 8

/* A struct iovec of the target. */
struct transfer_buffer {
    remote_addr address;
    uint64_t length;
};

static bool is_terminal(dev_t device)
{
    static const unsigned majors[] = {PTY_SLAVE_MAJOR,  TTY_MAJOR,        TTYAUX_MAJOR,
                                      166 /* ttyACM */, 188 /* ttyUSB */, 229 /* hvc */};
    for (size_t i = 0; i < COUNT_OF(majors); i++) {
        if (major(device) == majors[i])
            return true;
    }
    return major(device) - UNIX98_PTY_SLAVE_MAJOR < UNIX98_PTY_MAJOR_COUNT;
}

/* Whether the device is /dev/zero, /dev/full, /dev/random or /dev/urandom. */
static bool is_endless(dev_t device)
{
    unsigned number = minor(device);
    return major(device) == MEM_MAJOR && (number == 5 || (number >= 7 && number <= 9));
}

/* A read from a pipe, a socket or a terminal returns what is there, and is never continued. The
 * files of /proc can behave in the same way, but have a size of 0. */
static bool would_read_on(const struct short_transfer *transfer, const struct tracee_file *file)
{
    int64_t offset = transfer->arguments.offset;
    if (file->type == S_IFREG)
        return (offset < 0 ? file->position : (uint64_t)offset + transfer->done) < file->size;
    return file->type == S_IFCHR && is_endless(file->device);
}

static bool would_write_on(const struct tracee_file *file)
{
    if (file->type == S_IFREG)
        return file->size > 0;
    /* A datagram is sent whole or not at all, so a socket with a short count is a stream. */
    return !file->nonblocking || (file->type == S_IFCHR && is_endless(file->device));
}

static bool would_go_on(const struct short_transfer *transfer, const struct tracee_file *file)
{
    if (file->has_error)
        return false;
    switch (transfer->arguments.kind) {
    case TRANSFER_READ:
        return would_read_on(transfer, file);
    case TRANSFER_WRITE:
    case TRANSFER_SEND:
        return would_write_on(file);
    case TRANSFER_RECEIVE:
        return file->is_stream && !file->nonblocking;
    case TRANSFER_COPY:
        /* A copy to a pipe returns when the pipe is full. */
        return file->type != S_IFIFO && would_write_on(file);
    case TRANSFER_RANDOM:
        return true;
    }
    return false;
}

static bool do_flags_allow_short_count(const struct transfer_arguments *arguments)
{
    switch (arguments->kind) {
    case TRANSFER_RECEIVE:
        return (arguments->flags & (MSG_WAITALL | MSG_DONTWAIT)) != MSG_WAITALL;
    case TRANSFER_SEND:
        return arguments->flags & MSG_DONTWAIT;
    case TRANSFER_RANDOM:
        return arguments->flags & GETRANDOM_FROM_POOL;
    default:
        return arguments->flags & READ_WRITE_NO_WAIT;
    }
}

/* Whether several calls do the same as one. Flags such as MSG_PEEK and MSG_ZEROCOPY rule that out.
 * So does an unknown device, to which each write may be a record or a command. */
static bool can_be_split(const struct short_transfer *transfer)
{
    const struct tracee_file *file = &transfer->file;
    unsigned flags = transfer->arguments.flags;
    if (file->type == S_IFCHR && !is_endless(file->device) && !is_terminal(file->device))
        return false;
    switch (transfer->arguments.kind) {
    case TRANSFER_RECEIVE:
        return !transfer->has_control_buffer &&
               !(flags & ~(unsigned)(MSG_WAITALL | MSG_NOSIGNAL | MSG_CMSG_CLOEXEC));
    case TRANSFER_SEND:
        return !(flags &
                 ~(unsigned)(MSG_NOSIGNAL | MSG_MORE | MSG_EOR | MSG_DONTROUTE | MSG_WAITALL));
    case TRANSFER_RANDOM:
        return true;
    default:
        return !flags;
    }
}

bool short_transfer_is_possible(const struct system_call *call)
{
    struct transfer_arguments arguments;
    return call->result > 0 && call_decode_transfer(call, &arguments) &&
           !do_flags_allow_short_count(&arguments) &&
           (arguments.form != BUFFER_PLAIN || (uint64_t)call->result < arguments.length);
}

/* Sets `buffers`, `length` and `has_control_buffer`. */
static bool read_buffers(struct short_transfer *transfer, pid_t tid)
{
    const struct transfer_arguments *arguments = &transfer->arguments;
    remote_addr vector = arguments->address;
    size_t count = arguments->form == BUFFER_PLAIN ? 1 : arguments->length;
    if (arguments->form == BUFFER_MESSAGE) {
        struct msghdr message;
        if (!tracee_read_words(tid, arguments->address, &message, sizeof(message)))
            return false;
        transfer->has_control_buffer = message.msg_control;
        vector = (uintptr_t)message.msg_iov;
        count = message.msg_iovlen;
    }
    if (!count || count > IOV_MAX)
        return false;
    transfer->buffers = must_calloc(count * sizeof(*transfer->buffers));
    if (arguments->form == BUFFER_PLAIN)
        *transfer->buffers = (struct transfer_buffer){arguments->address, arguments->length};
    else if (!tracee_read_words(tid, vector, transfer->buffers, count * sizeof(*transfer->buffers)))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct transfer_buffer *buffer = &transfer->buffers[i];
        buffer->length = min_u64(buffer->length, MAX_TRANSFER - transfer->length);
        transfer->length += buffer->length;
    }
    return true;
}

static bool describe_file(const struct short_transfer *transfer, pid_t tid,
                          struct tracee_file *file)
{
    return transfer->arguments.kind == TRANSFER_RANDOM ||
           tracee_describe_file(tid, transfer->arguments.fd, file);
}

static enum transfer_verdict judge(struct short_transfer *transfer, pid_t tid)
{
    if (!read_buffers(transfer, tid) || transfer->done >= transfer->length)
        return TRANSFER_IS_OVER;
    /* Of the calls on a file of unknown type, only a read is often short without a signal. */
    if (!describe_file(transfer, tid, &transfer->file))
        return transfer->arguments.kind == TRANSFER_READ ? TRANSFER_IS_OVER : TRANSFER_STAYS_CUT;
    if (!would_go_on(transfer, &transfer->file))
        return TRANSFER_IS_OVER;
    return can_be_split(transfer) ? TRANSFER_GOES_ON : TRANSFER_STAYS_CUT;
}

enum transfer_verdict short_transfer_start(struct short_transfer *transfer, pid_t tid,
                                           const struct system_call *call)
{
    if (!short_transfer_is_possible(call))
        return TRANSFER_IS_OVER;
    call_decode_transfer(call, &transfer->arguments);
    transfer->done = (uint64_t)call->result;
    enum transfer_verdict verdict = judge(transfer, tid);
    if (verdict != TRANSFER_GOES_ON)
        short_transfer_clear(transfer);
    return verdict;
}

struct system_call short_transfer_next_part(const struct short_transfer *transfer,
                                            const struct system_call *whole)
{
    const struct transfer_buffer *buffer = transfer->buffers;
    uint64_t skipped = transfer->done;
    while (skipped >= buffer->length)
        skipped -= buffer++->length;
    struct transfer_arguments part = transfer->arguments;
    part.form = BUFFER_PLAIN;
    part.address = buffer->address + skipped;
    part.length = buffer->length - skipped;
    if (part.offset >= 0)
        part.offset += (int64_t)transfer->done;
    return call_encode_transfer(whole, &part);
}

bool short_transfer_advance(struct short_transfer *transfer, pid_t tid, uint64_t count)
{
    struct tracee_file file = {0};
    transfer->done += count;
    /* Another thread may have closed the descriptor, and opened another file under its number. */
    return transfer->done < transfer->length && describe_file(transfer, tid, &file) &&
           file.inode == transfer->file.inode && would_go_on(transfer, &file);
}

/* A network socket reports an error such as ECONNRESET only once, and this part has taken it. If
 * the program got the count, it would then see a broken connection as a clean end of file. */
int64_t short_transfer_result_after(const struct short_transfer *transfer, int64_t error)
{
    bool is_from_network = transfer->file.type == S_IFSOCK && !transfer->file.is_unix &&
                           error != -EAGAIN && error != -EPIPE && error != -EFAULT &&
                           error != -EBADF;
    return is_from_network ? error : (int64_t)transfer->done;
}

int short_transfer_surplus_signal(const struct short_transfer *transfer, int64_t result)
{
    if (result == -EFBIG)
        return SIGXFSZ;
    /* A write to a pipe raises SIGPIPE even if it has written something. */
    bool signals = transfer->file.type == S_IFSOCK && !(transfer->arguments.flags & MSG_NOSIGNAL);
    return result == -EPIPE && signals ? SIGPIPE : 0;
}

void short_transfer_clear(struct short_transfer *transfer)
{
    free(transfer->buffers);
    *transfer = (struct short_transfer){0};
}

/* Implements call_timeout.h. */
#include "call_timeout.h"

#include <errno.h>
#include <sys/stat.h>
#include <time.h>

#include "tracee_facts.h"

/* Returns 0 for a null pointer, and for a timeout that cannot be read. */
static int64_t read_timespec(pid_t tid, remote_addr address)
{
    struct timespec span;
    if (!address || !tracee_read_words(tid, address, &span, sizeof(span)) ||
        (uint64_t)span.tv_sec > INT32_MAX || (uint64_t)span.tv_nsec >= SECOND)
        return 0;
    return span.tv_sec * SECOND + span.tv_nsec;
}

static struct call_timeout read_socket_timeout(pid_t tid, const struct system_call *call,
                                               const struct timeout_argument *argument)
{
    struct tracee_file file;
    if (!tracee_describe_file(tid, (int)argument->value, &file) || !file.knows_timeouts)
        return (struct call_timeout){0};
    if (argument->source == TIMEOUT_OF_RECEIVING)
        return (struct call_timeout){true, file.receive_timeout, argument->result, false};
    struct transfer_arguments transfer;
    bool is_copy = call_decode_transfer(call, &transfer) && transfer.kind == TRANSFER_COPY;
    /* A Unix socket does not go on connecting after the timeout, as TCP does. */
    return (struct call_timeout){true, file.send_timeout, file.is_unix ? -EAGAIN : argument->result,
                                 file.is_unix || is_copy};
}

struct call_timeout call_timeout_read(pid_t tid, const struct system_call *call)
{
    struct timeout_argument argument = call_decode_timeout(call);
    struct call_timeout timeout = {.known = true, .result = argument.result};
    remote_addr pointer;
    switch (argument.source) {
    case TIMEOUT_NOT_KNOWN:
        return (struct call_timeout){0};
    case TIMEOUT_NOT_NEEDED:
        break;
    case TIMEOUT_IN_MILLISECONDS:
        if ((int)argument.value > 0)
            timeout.length = (int)argument.value * MILLISECOND;
        break;
    case TIMEOUT_IN_TIMESPEC:
        timeout.length = read_timespec(tid, argument.value);
        break;
    case TIMEOUT_BEHIND_POINTER:
        if (tracee_read_words(tid, argument.value, &pointer, sizeof(pointer)))
            timeout.length = read_timespec(tid, pointer);
        break;
    case TIMEOUT_OF_RECEIVING:
    case TIMEOUT_OF_SENDING:
    case TIMEOUT_OF_CONNECTING:
        return read_socket_timeout(tid, call, &argument);
    }
    return timeout;
}

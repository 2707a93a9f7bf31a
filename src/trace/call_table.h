/* What the watcher needs to know about each system call in order to repair it: whether it can be
 * repeated, what it transfers, and where its timeout is. These functions only decode arguments. */
#ifndef LWPSTACK_TRACE_CALL_TABLE_H
#define LWPSTACK_TRACE_CALL_TABLE_H

#include "lwpstack/arch_syscalls.h"

/* Whether the call was interrupted before it had done anything, and the kernel would not restart it
 * as it should. */
bool call_was_interrupted(const struct system_call *call);
bool call_can_be_repeated(const struct system_call *call);

enum transfer_kind {
    TRANSFER_READ,    /* read and its relatives */
    TRANSFER_WRITE,   /* write and its relatives */
    TRANSFER_RECEIVE, /* recvfrom and recvmsg */
    TRANSFER_SEND,    /* sendto and sendmsg */
    TRANSFER_RANDOM,  /* getrandom, which has no descriptor */
    TRANSFER_COPY,    /* sendfile and copy_file_range, which have no buffer */
};

enum buffer_form {
    BUFFER_PLAIN,   /* `address` and `length` are those of the bytes */
    BUFFER_VECTOR,  /* they are those of an array of struct iovec */
    BUFFER_MESSAGE, /* `address` is that of a struct msghdr */
};

/* The arguments of a call that transfers bytes. */
struct transfer_arguments {
    enum transfer_kind kind;
    enum buffer_form form;
    int fd; /* for TRANSFER_COPY, the one that is written to */
    remote_addr address;
    uint64_t length;
    int64_t offset; /* in the file, or -1 for its current position */
    unsigned flags;
};

/* Returns false if the call is no transfer that a signal can cut short. */
bool call_decode_transfer(const struct system_call *call, struct transfer_arguments *transfer);
/* Returns a call that does a part of the transfer `whole`. The form of `part` is BUFFER_PLAIN. */
struct system_call call_encode_transfer(const struct system_call *whole,
                                        const struct transfer_arguments *part);

enum timeout_source {
    /* The call is no known wait. Each restart may lose its work so far, or start a timeout anew. */
    TIMEOUT_NOT_KNOWN,
    TIMEOUT_NOT_NEEDED,      /* the call can be restarted any number of times */
    TIMEOUT_IN_MILLISECONDS, /* `value` is the timeout */
    TIMEOUT_IN_TIMESPEC,     /* `value` is the address of a struct timespec */
    TIMEOUT_BEHIND_POINTER,  /* `value` is the address of a pointer to a struct timespec */
    /* For these, `value` is a descriptor, which has the timeout if it is a socket. */
    TIMEOUT_OF_RECEIVING,
    TIMEOUT_OF_SENDING,
    TIMEOUT_OF_CONNECTING,
};

struct timeout_argument {
    enum timeout_source source;
    uint64_t value;
    int64_t result; /* what the call returns when it times out */
};

struct timeout_argument call_decode_timeout(const struct system_call *call);

#endif

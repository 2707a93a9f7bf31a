/* A read or write that has returned a short count: whether it would have gone on without a signal,
 * and which calls do the rest. The watcher never writes to a thread's memory, so it cannot shorten
 * an array of buffers. The rest is therefore done in parts, one for each buffer. */
#ifndef LWPSTACK_TRACE_SHORT_TRANSFER_H
#define LWPSTACK_TRACE_SHORT_TRANSFER_H

#include "call_table.h"
#include "tracee_facts.h"

/* A zeroed struct stands for no transfer. */
struct short_transfer {
    struct transfer_arguments arguments;
    struct transfer_buffer *buffers;
    bool has_control_buffer; /* for data such as descriptors, which a part could not receive */
    uint64_t length, done;   /* in bytes */
    struct tracee_file file; /* as it was after the first part */
};

/* Whether the call may be a short transfer, as far as its registers show. */
bool short_transfer_is_possible(const struct system_call *call);

enum transfer_verdict {
    TRANSFER_IS_OVER,   /* the count is full, or is one that the program could have got anyway */
    TRANSFER_GOES_ON,   /* the count is short, and the rest can be done in parts */
    TRANSFER_STAYS_CUT, /* the count is short, and the rest cannot be done */
};

/* Judges a call that has returned. For TRANSFER_GOES_ON it fills in the zeroed `transfer`, which
 * otherwise stays zeroed. */
enum transfer_verdict short_transfer_start(struct short_transfer *transfer, pid_t tid,
                                           const struct system_call *call);
/* Returns the call that does the next part. `whole` is the program's own call. */
struct system_call short_transfer_next_part(const struct short_transfer *transfer,
                                            const struct system_call *whole);
/* Counts the bytes of a part, and returns whether another part must follow. */
bool short_transfer_advance(struct short_transfer *transfer, pid_t tid, uint64_t count);
/* Returns what the program's call must return after a part has failed with `error`. */
int64_t short_transfer_result_after(const struct short_transfer *transfer, int64_t error);
/* A part that fails can raise a signal where the whole call would only have returned a short count.
 * Returns that signal for a part with this result, or 0. */
int short_transfer_surplus_signal(const struct short_transfer *transfer, int64_t result);
void short_transfer_clear(struct short_transfer *transfer);

#endif

/* What the files that add ticks up share. Other folders use lwpstack/profile.h. */
#ifndef LWPSTACK_PROFILE_ACCOUNTING_H
#define LWPSTACK_PROFILE_ACCOUNTING_H

#include "lwpstack/profile.h"

/* cpu_account.c */

/* Notes a span that has been counted in full as CPU time, to be corrected later. */
void cpu_account_add_span(struct profile *profile, struct profile_thread *thread,
                          const struct row_span *span);
/* Shares the usage out among the spans since the last call. The thread's sample must have been
 * counted up to now. */
void cpu_account_settle(struct profile *profile, struct profile_thread *thread,
                        struct cpu_usage usage);
/* Settles the remaining spans by an estimate, for which a later reading is corrected. */
void cpu_account_estimate(struct profile *profile, struct profile_thread *thread);
/* Like cpu_account_estimate, for a thread that will have no more readings. */
void cpu_account_close(struct profile *profile, struct profile_thread *thread);

/* timeline.c. Each function accepts a NULL timeline. */

struct timeline *timeline_new(int64_t width);
void timeline_free(struct timeline *timeline);
/* Notes that sampling has counted this stretch of time. It has no row. */
void timeline_advance(struct timeline *timeline, const struct row_span *stretch);
/* Spreads the span's wall time, and `cpu`, evenly over its buckets. */
void timeline_add(struct timeline *timeline, const struct row_span *span, int64_t cpu);

/* profile_prune.c */

/* Returns a flag for each item of `times`, set for the `limit` largest. Ties go to the lower index.
 */
const bool *choose_largest(const int64_t *times, size_t count, size_t limit, struct arena *arena);

/* idle_rows.c */

/* Sets each row's `is_idle`, from the motives of all rows. */
void rows_mark_idle(struct profile *profile);

/* row_kinds.c */

/* Sets each row's `kind`, `motive`, `is_idle` and frames. */
void rows_classify(struct profile *profile);
/* Returns a thread with the frames of the row. */
struct thread profile_row_thread(const struct profile_row *row, struct arena *arena);
/* Whether the native frame is of the interpreter in this module, or of its standard library. */
bool frame_is_of_interpreter(const struct frame *frame, const char *interpreter);

#endif

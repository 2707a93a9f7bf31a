/* What the two files that guess share. */
#ifndef LWPSTACK_NATIVE_UNWIND_GUESS_H
#define LWPSTACK_NATIVE_UNWIND_GUESS_H

#include "unwinder.h"

#define WORD_SIZE sizeof(uint64_t)
/* How far a guess is followed to check it. */
#define GUESS_CHECK_STEPS 32

/* unwind_guess.c */

bool guess_is_return_address(struct unwinder *unwinder, remote_addr pc);
/* Whether the tables lead on from here as they do in a real stack. */
bool guess_is_plausible(struct unwinder *unwinder, struct unwind_cursor cursor);
bool guess_by_frame_pointer(struct unwinder *unwinder, const struct unwind_cursor *from,
                            struct unwind_cursor *to);
/* Where a call of `address` ends up, or 0. */
remote_addr guess_resolve_plt(struct unwinder *unwinder, remote_addr address);
/* The function that the call before `pc` goes to, or 0 if only a register knew. */
remote_addr guess_callee(struct unwinder *unwinder, remote_addr pc);
bool guess_by_stack_pointer(struct unwinder *unwinder, const struct unwind_cursor *from,
                            struct unwind_cursor *to);

/* unwind_scan.c */

bool guess_without_table(struct unwinder *unwinder, const struct unwind_cursor *from,
                         struct unwind_cursor *to);

#endif

/* The heuristics that unwind_guess.c and unwind_scan.c share for finding a caller without unwind
 * tables. The rest of the unwinder calls only guess_step, in unwinder.h. A function that takes
 * `from` and `to` finds the caller of `from`; `to` is meaningful only if it returns true. */
#ifndef LWPSTACK_NATIVE_UNWIND_GUESS_H
#define LWPSTACK_NATIVE_UNWIND_GUESS_H

#include "unwinder.h"

#define WORD_SIZE sizeof(uint64_t)
/* How many frames are unwound from a guess to check it. */
#define GUESS_CHECK_STEPS 32
/* How far up the stack an unknown frame pointer is searched for. */
#define MAX_FRAME_SIZE ((size_t)1 << 20)

/* unwind_guess.c */

/* Whether `pc` is in code, and follows a call or is a signal trampoline or a coroutine's root. */
bool guess_is_return_address(struct unwinder *unwinder, remote_addr pc);
/* Whether unwinding by CFI from `cursor` behaves as in a real stack: each pc is a return address,
 * the stack pointer rises, and no step gives STEP_FAILED. */
bool guess_is_plausible(struct unwinder *unwinder, struct unwind_cursor cursor);
/* Follows one link of the frame pointer chain. The caller must check the result. */
bool guess_by_frame_pointer(struct unwinder *unwinder, const struct unwind_cursor *from,
                            struct unwind_cursor *to);
/* The function that `address` jumps to if it is a PLT stub, else `address` itself. 0 if `address`
 * is no code or the GOT slot cannot be read. */
remote_addr guess_resolve_plt(struct unwinder *unwinder, remote_addr address);
/* The function that the call before `pc` goes to, or 0 if that is unknown, as for an indirect
 * call. */
remote_addr guess_callee(struct unwinder *unwinder, remote_addr pc);
/* The same, but it also follows a call through a GOT slot, as with -fno-plt. */
remote_addr guess_callee_or_got(struct unwinder *unwinder, remote_addr pc);
/* The functions that a small wrapper may end in, by a tail call. One that is unknown is 0. */
address_list guess_tail_callees(struct unwinder *unwinder, remote_addr start, size_t size,
                                struct arena *arena);
/* Takes the return address from the top of the stack, or from where an epilogue is about to find
 * it, and checks that it is plausible. */
bool guess_by_stack_pointer(struct unwinder *unwinder, const struct unwind_cursor *from,
                            struct unwind_cursor *to);

/* unwind_link_register.c: these do nothing on a processor without a link register. */

/* The stack pointer of `caller` is only a lower bound, as a frame record can lie anywhere in its
 * frame. This raises it to the likely value. */
void guess_caller_stack_pointer(struct unwinder *unwinder, struct unwind_cursor *caller);
/* For interrupted code that has no FDE. */
bool guess_by_link_register(struct unwinder *unwinder, const struct unwind_cursor *from,
                            struct unwind_cursor *to);
/* For a thread that is read asleep in a function that has not stored its return address. `to` can
 * be an unknown frame. */
bool guess_unknown_link_register(struct unwinder *unwinder, const struct unwind_cursor *from,
                                 struct unwind_cursor *to);

/* unwind_scan.c */

/* Finds the caller of code that has no FDE: by the stack pointer, by the frame pointer, or by a
 * scan of the stack. */
bool guess_without_table(struct unwinder *unwinder, const struct unwind_cursor *from,
                         struct unwind_cursor *to);

#endif

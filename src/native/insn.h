/* Recognising a few instruction sequences. This is no disassembler. */
#ifndef LWPSTACK_NATIVE_INSN_H
#define LWPSTACK_NATIVE_INSN_H

#include "lwpstack/target.h"

/* The bytes on each side of an address. Those that cannot be read are 0. */
struct insn_window {
    remote_addr address;
    uint8_t before[8];
    uint8_t after[64];
};

bool insn_follows_call(const struct insn_window *code);
/* Where the call before the address goes, if the instruction itself says so. Otherwise 0. */
remote_addr insn_call_target(const struct insn_window *code);
/* If the address begins a stub that only jumps on through a table: the address of its entry. */
remote_addr insn_plt_got_slot(const struct insn_window *code);
bool insn_is_signal_return(const struct insn_window *code);
/* Whether this is where a thread's function returns to. */
bool insn_is_thread_root(const struct insn_window *code);
/* Whether this is where makecontext has a coroutine's function return to. */
bool insn_is_coroutine_root(const struct insn_window *code);
/* For the start of a function with a frame pointer: how far above the stack pointer its prologue
 * leaves that. It is further if the function goes on to allocate or align. */
size_t insn_prologue_frame_size(const struct insn_window *code);

/* Whether a function may do that. */
bool insn_frame_may_grow(const uint8_t *body, size_t size);

/* If the code only takes its frame off the stack and returns: the size of that. Otherwise 0. */
size_t insn_epilogue_frame_size(const struct insn_window *code);
/* Where the long jumps of a function may go, outside it. */
address_list insn_jumps_out(const struct region *function, struct arena *arena);
/* The instructions that may load an address in `range`. */
address_list insn_find_xrefs(const struct region *code, const struct region *range,
                             struct arena *arena);

/* The kernel saves the interrupted registers at the stack pointer of a signal return. */
#define INSN_UCONTEXT_WORDS 22
struct registers insn_ucontext_registers(const uint64_t context[INSN_UCONTEXT_WORDS]);

#endif

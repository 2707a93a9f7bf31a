/* Recognises the few instruction sequences that unwinding and the search for xrefs need. It matches
 * byte patterns and is no disassembler, so a match can be false. insn_x86_64.c implements it. */
#ifndef LWPSTACK_NATIVE_INSN_H
#define LWPSTACK_NATIVE_INSN_H

#include "lwpstack/target.h"

/* The code bytes on each side of an address. Bytes that cannot be read are 0. */
struct insn_window {
    remote_addr address;
    uint8_t before[8];
    uint8_t after[64];
};

/* Whether a call instruction ends at the address, as it does at a return address. */
bool insn_follows_call(const struct insn_window *code);
/* The destination of the direct call that ends at the address, or 0 if there is none. */
remote_addr insn_call_target(const struct insn_window *code);
/* If a call through a GOT slot ends at the address, as with -fno-plt, gives the address of that
 * slot. Otherwise gives 0. */
remote_addr insn_call_got_slot(const struct insn_window *code);
/* If the address begins a PLT stub, gives the address of the GOT slot that the stub jumps through.
 * Otherwise gives 0. */
remote_addr insn_plt_got_slot(const struct insn_window *code);
/* Whether the address is the trampoline that a signal handler returns to. */
bool insn_is_signal_return(const struct insn_window *code);
/* Whether the address is where a thread's start function returns to in musl's clone. */
bool insn_is_thread_root(const struct insn_window *code);
/* Whether the address is where the function of a makecontext coroutine returns to. */
bool insn_is_coroutine_root(const struct insn_window *code);
/* For the start of a function that has a frame pointer: how far the frame pointer is above the
 * stack pointer after the prologue. The distance grows if the function later calls alloca or aligns
 * its stack. */
size_t insn_prologue_frame_size(const struct insn_window *code);
/* Whether a function's body may call alloca or align the stack. */
bool insn_frame_may_grow(const uint8_t *body, size_t size);

/* If the code at the address only pops its frame and returns, gives the size of that frame.
 * Otherwise gives 0. */
size_t insn_epilogue_frame_size(const struct insn_window *code);
/* The possible destinations, outside `function`, of its jumps that have a 32-bit displacement. */
address_list insn_jumps_out(const struct region *function, struct arena *arena);
/* An address within each instruction of `code` that may load an address in `range`. */
address_list insn_find_xrefs(const struct region *code, const struct region *range,
                             struct arena *arena);

/* At a signal return, the stack pointer points to a ucontext_t, whose first words hold the
 * interrupted registers. */
#define INSN_UCONTEXT_WORDS 22
struct registers insn_ucontext_registers(const uint64_t context[INSN_UCONTEXT_WORDS]);

#endif

/* Recognises the few instruction sequences that unwinding and the search for xrefs need. It matches
 * patterns and is no disassembler, so a match can be false. src/arch/insn_PROCESSOR.c implements
 * it. */
#ifndef LWPSTACK_ARCH_INSN_H
#define LWPSTACK_ARCH_INSN_H

#include "lwpstack/arch.h"

/* The code bytes on each side of an address. Bytes that cannot be read are 0. */
struct insn_window {
    remote_addr address;
    uint8_t before[64];
    uint8_t after[64];
};

/* Reads no more than four bytes on each side of the address. */
enum call_position insn_call_position(const struct insn_window *code);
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
/* Whether the address is in a stub of the linker's that has no unwind table, and that has changed
 * neither the stack nor the link register. */
bool insn_is_in_stub(const struct insn_window *code);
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

/* A frame at one instruction. The canonical frame address (CFA), which is the caller's stack
 * pointer, is `cfa_register` plus `cfa_offset`. */
struct frame_shape {
    int cfa_register;
    uint32_t cfa_offset;
    /* How far below the CFA each is saved, or 0 if it is still in its register. */
    uint32_t return_address_depth, frame_pointer_depth;
};

/* Works out the frame at `pc` from the whole of its function. False unless the code leaves no
 * doubt. */
bool insn_analyse_frame(const struct region *function, remote_addr pc, struct frame_shape *shape);

/* If the code at the address only pops its frame and returns, gives the size of that frame.
 * Otherwise gives 0. */
size_t insn_epilogue_frame_size(const struct insn_window *code);
/* The possible destinations, outside `function`, of its long jumps. */
address_list insn_jumps_out(const struct region *function, struct arena *arena);
/* An address within each instruction of `code` that may load an address in `range`. */
address_list insn_find_xrefs(const struct region *code, const struct region *range,
                             struct arena *arena);

/* Every address that an instruction of `code` may refer to. Many can be false matches, so the
 * caller must check what is at each. */
address_list insn_referenced_addresses(const struct region *code, struct arena *arena);
/* If the function at the address does nothing but return a global pointer, gives the address of
 * that variable. Otherwise gives 0. */
remote_addr insn_returned_variable(const struct insn_window *code);

#endif

/* Recognising a few instruction sequences. This is no disassembler. */
#ifndef LWPSTACK_NATIVE_INSN_H
#define LWPSTACK_NATIVE_INSN_H

#include "lwpstack/target.h"

/* The bytes on each side of an address. Those that cannot be read are 0. */
struct code_window {
    remote_addr address;
    uint8_t before[8];
    uint8_t after[64];
};

bool code_follows_call(const struct code_window *code);
/* Where the call before the address goes, if the instruction itself says so. Otherwise 0. */
remote_addr code_call_target(const struct code_window *code);
/* If the address begins a stub that only jumps on through a table: the address of its entry. */
remote_addr code_jump_slot(const struct code_window *code);
bool code_is_signal_return(const struct code_window *code);
/* Whether this is where a thread's function returns to. */
bool code_ends_thread(const struct code_window *code);
/* Whether this is where makecontext has a coroutine's function return to. */
bool code_is_coroutine_root(const struct code_window *code);
/* For the start of a function with a frame pointer: how far above the stack pointer its prologue
 * leaves that. It is further if the function goes on to allocate or align. */
size_t code_frame_size(const struct code_window *code);

/* Whether a function may do that. */
bool code_frame_may_grow(const uint8_t *body, size_t size);

/* If the code only takes its frame off the stack and returns: the size of that. Otherwise 0. */
size_t code_epilogue_size(const struct code_window *code);
/* Where the long jumps of a function may go, outside it. */
address_list code_jumps_out(const struct region *function, struct arena *arena);
/* The instructions that may load an address in `range`. */
address_list code_referring_to(const struct region *code, const struct region *range,
                               struct arena *arena);

/* The kernel saves the interrupted registers at the stack pointer of a signal return. */
#define CODE_SIGNAL_CONTEXT_WORDS 22
struct registers code_signal_registers(const uint64_t context[CODE_SIGNAL_CONTEXT_WORDS]);

#endif

/* The fields of aarch64's instructions, and the tracking of addresses through a run of them. */
#ifndef LWPSTACK_ARCH_INSN_AARCH64_H
#define LWPSTACK_ARCH_INSN_AARCH64_H

#include <string.h>

#include "lwpstack/arch_insn.h"

#define INSN_BYTES 4
/* adrp counts in these units, whatever the kernel's page size is. */
#define ADRP_PAGE_BYTES 4096
/* As an operand of add and of a load, this number is the stack pointer. */
#define SP 31

static inline uint32_t insn_at(const uint8_t *bytes)
{
    uint32_t insn;
    memcpy(&insn, bytes, sizeof(insn));
    return insn;
}

/* The destination register, and the first source register. */
static inline unsigned insn_rd(uint32_t insn)
{
    return insn & 31;
}

static inline unsigned insn_rn(uint32_t insn)
{
    return insn >> 5 & 31;
}

static inline bool insn_is_hint(uint32_t insn)
{
    return (insn & 0xfffff01f) == 0xd503201f;
}

static inline bool insn_is_b(uint32_t insn)
{
    return insn >> 26 == 0x05;
}

static inline bool insn_is_bl(uint32_t insn)
{
    return insn >> 26 == 0x25;
}

/* blr, or one of its forms that authenticate the address. */
static inline bool insn_is_blr(uint32_t insn)
{
    return (insn & 0xfefff000) == 0xd63f0000;
}

static inline bool insn_is_adr(uint32_t insn)
{
    return (insn & 0x9f000000) == 0x10000000;
}

static inline bool insn_is_adrp(uint32_t insn)
{
    return (insn & 0x9f000000) == 0x90000000;
}

/* add of 64 bits, with an immediate. A move to or from sp is one too. */
static inline bool insn_is_add(uint32_t insn)
{
    return (insn & 0xff800000) == 0x91000000;
}

static inline bool insn_is_load_or_store(uint32_t insn)
{
    return (insn & 0x0a000000) == 0x08000000;
}

/* ldr of 64 bits, with an unsigned offset. */
static inline bool insn_is_load(uint32_t insn)
{
    return (insn & 0xffc00000) == 0xf9400000;
}

/* The signed number in the `width` bits of `value` from bit `low` up. */
static inline uint64_t insn_signed_field(uint32_t value, unsigned low, unsigned width)
{
    return (uint64_t)((int32_t)(value << (32 - low - width)) >> (32 - width));
}

/* The immediate of an add or a sub. */
static inline uint64_t insn_immediate(uint32_t insn)
{
    return (uint64_t)(insn >> 10 & 0xfff) << (insn >> 22 & 1 ? 12 : 0);
}

/* address_tracker_aarch64.c */

/* The address that the adr or adrp at `pc` gives. */
remote_addr insn_adr_target(uint32_t insn, remote_addr pc);
/* Where the instruction at `pc` goes if it is a direct call or jump of any kind. Otherwise 0. */
remote_addr insn_branch_target(uint32_t insn, remote_addr pc);

/* No instruction holds a whole address. Code builds one in a register, with adrp and add, and the
 * compiler puts other instructions in between. This follows that. A zeroed tracker knows nothing.
 */
struct address_tracker {
    remote_addr value[32];       /* each register's, or 0 */
    remote_addr loaded_from[32]; /* where each was loaded from, or 0 */
};

/* Takes in the next instruction. Returns the address that it loads from or stores to, or 0. */
remote_addr address_tracker_step(struct address_tracker *tracker, uint32_t insn, remote_addr pc);

#endif

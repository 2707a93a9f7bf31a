/* Works out the addresses that aarch64's instructions refer to. See insn_aarch64.h. */
#include "insn_aarch64.h"

/* A call can change the registers below this one. */
#define FIRST_PRESERVED 19

remote_addr insn_adr_target(uint32_t insn, remote_addr pc)
{
    uint64_t distance = insn_signed_field(insn, 5, 19) << 2 | (insn >> 29 & 3);
    return insn_is_adrp(insn) ? (pc / ADRP_PAGE_BYTES + distance) * ADRP_PAGE_BYTES : pc + distance;
}

remote_addr insn_branch_target(uint32_t insn, remote_addr pc)
{
    if (insn_is_b(insn) || insn_is_bl(insn))
        return pc + insn_signed_field(insn, 0, 26) * INSN_BYTES;
    if (insn >> 24 == 0x54 || (insn & 0x7e000000) == 0x34000000) /* b.cond, cbz and cbnz */
        return pc + insn_signed_field(insn, 5, 19) * INSN_BYTES;
    if ((insn & 0x7e000000) == 0x36000000) /* tbz and tbnz */
        return pc + insn_signed_field(insn, 5, 14) * INSN_BYTES;
    return 0;
}

static void set_register(struct address_tracker *tracker, unsigned number, remote_addr value,
                         remote_addr loaded_from)
{
    if (number == SP)
        return;
    tracker->value[number] = value;
    tracker->loaded_from[number] = loaded_from;
}

/* Returns the address only for the forms that compilers use on variables: one general register with
 * an unsigned offset, or a pair of them with a signed one. */
static remote_addr step_load_or_store(struct address_tracker *tracker, uint32_t insn)
{
    remote_addr base = tracker->value[insn_rn(insn)], address = 0;
    bool is_pair = (insn & 0x3e000000) == 0x28000000;
    if (base && (insn & 0x3f000000) == 0x39000000)
        address = base + ((uint64_t)(insn >> 10 & 0xfff) << (insn >> 30));
    else if (base && (insn & 0xff800000) == 0xa9000000)
        address = base + insn_signed_field(insn, 15, 7) * sizeof(uint64_t);
    bool is_vector = insn >> 26 & 1, loads = insn >> 22 & (is_pair ? 1 : 3);
    if (loads && !is_vector)
        set_register(tracker, insn_rd(insn), 0, insn_is_load(insn) ? address : 0);
    if (loads && is_pair)
        set_register(tracker, insn >> 10 & 31, 0, 0);
    return address;
}

remote_addr address_tracker_step(struct address_tracker *tracker, uint32_t insn, remote_addr pc)
{
    unsigned destination = insn_rd(insn), moved = insn >> 16 & 31;
    remote_addr source = tracker->value[insn_rn(insn)];
    if (insn_is_load_or_store(insn))
        return step_load_or_store(tracker, insn);
    if (insn_is_bl(insn) || insn_is_blr(insn)) {
        for (unsigned number = 0; number < FIRST_PRESERVED; number++)
            set_register(tracker, number, 0, 0);
    } else if (insn_is_adr(insn) || insn_is_adrp(insn)) {
        set_register(tracker, destination, insn_adr_target(insn, pc), 0);
    } else if (insn_is_add(insn)) {
        set_register(tracker, destination, source ? source + insn_immediate(insn) : 0, 0);
    } else if ((insn & 0xffe0ffe0) == 0xaa0003e0) { /* mov */
        set_register(tracker, destination, tracker->value[moved], tracker->loaded_from[moved]);
    } else if ((insn & 0x1c000000) != 0x14000000) { /* all but jumps and hints */
        set_register(tracker, destination, 0, 0);
    }
    return 0;
}

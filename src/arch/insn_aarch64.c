/* The aarch64 instructions behind arch_insn.h. Each is one word of 32 bits. */
#include "insn_aarch64.h"

#define SVC 0xd4000001
#define RET 0xd65f03c0
#define MOV_X8(number) (0xd2800008 | (number) << 5)
#define MOV_X0_X19 0xaa1303e0
#define STP_X16_X30 0xa9bf7bf0 /* stp x16, x30, [sp, #-16]! */
/* The longest PLT stub has a bti, three instructions for the address, an autia1716 and the jump. */
#define STUB_MAX_INSNS 6
/* How many instructions after an adrp the add that completes its address is looked for. */
#define XREF_MAX_INSNS 32

static uint32_t insn_after(const struct insn_window *code, size_t index)
{
    return insn_at(code->after + index * INSN_BYTES);
}

/* The instruction that is `distance` instructions before the address. */
static uint32_t insn_before(const struct insn_window *code, size_t distance)
{
    return insn_at(code->before + sizeof(code->before) - distance * INSN_BYTES);
}

/* A hint, such as nop, bti or paciasp, leaves addresses as they are. */
static size_t count_hints(const struct insn_window *code)
{
    size_t count = 0;
    while (count < 2 && insn_is_hint(insn_after(code, count)))
        count++;
    return count;
}

enum call_position insn_call_position(const struct insn_window *code)
{
    if (insn_after(code, 0) == SVC)
        return CALL_AHEAD;
    return insn_before(code, 1) == SVC ? CALL_BEHIND : CALL_NOT_NEAR;
}

bool insn_follows_call(const struct insn_window *code)
{
    uint32_t last = insn_before(code, 1);
    return code->address % INSN_BYTES == 0 && (insn_is_bl(last) || insn_is_blr(last));
}

remote_addr insn_call_target(const struct insn_window *code)
{
    uint32_t last = insn_before(code, 1);
    return insn_is_bl(last) ? insn_branch_target(last, code->address - INSN_BYTES) : 0;
}

remote_addr insn_call_got_slot(const struct insn_window *code)
{
    struct address_tracker tracker = {0};
    if (!insn_is_blr(insn_before(code, 1)))
        return 0;
    for (size_t distance = sizeof(code->before) / INSN_BYTES; distance > 1; distance--)
        address_tracker_step(&tracker, insn_before(code, distance),
                             code->address - distance * INSN_BYTES);
    return tracker.loaded_from[insn_rn(insn_before(code, 1))];
}

/* The linker's stubs work in x16 and x17 alone. */
static bool is_stub_jump(uint32_t insn)
{
    return (insn & 0xffffffdf) == 0xd61f0200; /* br x16 or br x17 */
}

/* Returns the index of the jump that ends a stub, or STUB_MAX_INSNS if the address is in none. */
static size_t follow_stub(const struct insn_window *code, struct address_tracker *tracker)
{
    size_t index = 0;
    for (uint32_t insn; index < STUB_MAX_INSNS && !is_stub_jump(insn = insn_after(code, index));
         index++) {
        bool makes_address = insn_is_adrp(insn) || insn_is_add(insn) || insn_is_load(insn);
        if (!insn_is_hint(insn) && !(makes_address && (insn_rd(insn) | 1) == 17))
            return STUB_MAX_INSNS;
        address_tracker_step(tracker, insn, code->address + index * INSN_BYTES);
    }
    return index;
}

remote_addr insn_plt_got_slot(const struct insn_window *code)
{
    struct address_tracker tracker = {0};
    size_t jump = follow_stub(code, &tracker);
    return jump < STUB_MAX_INSNS ? tracker.loaded_from[insn_rn(insn_after(code, jump))] : 0;
}

/* A stub begins with adrp x16. The PLT's first entry, which calls the dynamic loader, has pushed
 * two registers before that. */
bool insn_is_in_stub(const struct insn_window *code)
{
    size_t jump = follow_stub(code, &(struct address_tracker){0});
    bool has_start = false;
    for (size_t distance = 1; jump < STUB_MAX_INSNS && distance < STUB_MAX_INSNS; distance++) {
        uint32_t insn = distance <= jump ? insn_after(code, jump - distance)
                                         : insn_before(code, distance - jump);
        if (insn == STP_X16_X30)
            return false;
        has_start |= insn_is_adrp(insn) && insn_rd(insn) == 16;
    }
    return has_start;
}

bool insn_is_signal_return(const struct insn_window *code)
{
    /* A thread can also be stopped at the second of the two instructions. */
    const uint32_t mov = MOV_X8(SYS_rt_sigreturn);
    return (insn_after(code, 0) == mov && insn_after(code, 1) == SVC) ||
           (insn_before(code, 1) == mov && insn_after(code, 0) == SVC) ||
           (insn_before(code, 2) == mov && insn_before(code, 1) == SVC);
}

bool insn_is_thread_root(const struct insn_window *code)
{
    return insn_after(code, 0) == MOV_X8(SYS_exit) && insn_after(code, 1) == SVC;
}

bool insn_is_coroutine_root(const struct insn_window *code)
{
    /* glibc's __startcontext: mov x0, x19; cbnz x0, setcontext; b exit */
    size_t first = count_hints(code);
    return insn_after(code, first) == MOV_X0_X19 &&
           (insn_after(code, first + 1) & 0xff00001f) == 0xb5000000 &&
           insn_is_b(insn_after(code, first + 2));
}

size_t insn_prologue_frame_size(const struct insn_window *code)
{
    size_t size = 0;
    bool has_frame_pointer = false;
    for (size_t i = 0; i < sizeof(code->after) / INSN_BYTES; i++) {
        uint32_t insn = insn_after(code, i);
        bool sets_frame_pointer = insn_is_add(insn) && insn_rd(insn) == 29 && insn_rn(insn) == SP;
        bool lowers_sp = (insn & 0xff8003ff) == 0xd10003ff; /* sub sp, sp, #n */
        if (has_frame_pointer && (insn_is_bl(insn) || insn_is_blr(insn) || insn == RET))
            break;
        has_frame_pointer |= sets_frame_pointer;
        if (sets_frame_pointer || (has_frame_pointer && lowers_sp))
            size += insn_immediate(insn);
    }
    return size;
}

bool insn_frame_may_grow(const uint8_t *body, size_t size)
{
    for (size_t at = 0; at + INSN_BYTES <= size; at += INSN_BYTES) {
        uint32_t insn = insn_at(body + at);
        bool subtracts = (insn & 0xffe0001f) == 0xcb20001f; /* sub sp, reg, reg */
        bool aligns = (insn & 0xff80001f) == 0x9200001f;    /* and sp, reg, #n */
        bool assigns =
            insn_is_add(insn) && insn_rd(insn) == SP && insn_rn(insn) != SP && insn_rn(insn) != 29;
        if (subtracts || aligns || assigns)
            return true;
    }
    return false;
}

/* A return takes its address from the link register, and not from the stack. */
size_t insn_epilogue_frame_size(const struct insn_window *code)
{
    (void)code;
    return 0;
}

address_list insn_jumps_out(const struct region *function, struct arena *arena)
{
    address_list targets = {0};
    for (size_t at = 0; at + INSN_BYTES <= function->size; at += INSN_BYTES) {
        uint32_t insn = insn_at(function->bytes + at);
        remote_addr target = insn_is_bl(insn) ? 0 : insn_branch_target(insn, function->start + at);
        if (target && !region_contains(function, target, 1))
            *LIST_PUSH(arena, &targets) = target;
    }
    return targets;
}

/* Whether the adrp at offset `first` and an add after it make an address in `range`. */
static bool completes_address(const struct region *code, size_t first, const struct region *range)
{
    uint32_t adrp = insn_at(code->bytes + first);
    remote_addr page = insn_adr_target(adrp, code->start + first);
    if (page >= range->start + range->size || page + ADRP_PAGE_BYTES <= range->start)
        return false;
    size_t end = min_u64(code->size, first + (size_t)XREF_MAX_INSNS * INSN_BYTES);
    for (size_t at = first + INSN_BYTES; at + INSN_BYTES <= end; at += INSN_BYTES) {
        uint32_t insn = insn_at(code->bytes + at);
        bool uses_page = insn_is_add(insn) && insn_rn(insn) == insn_rd(adrp);
        if (uses_page && region_contains(range, page + insn_immediate(insn), 1))
            return true;
        if ((uses_page || insn_is_adrp(insn)) && insn_rd(insn) == insn_rd(adrp))
            return false;
    }
    return false;
}

address_list insn_find_xrefs(const struct region *code, const struct region *range,
                             struct arena *arena)
{
    address_list xrefs = {0};
    for (size_t at = -code->start % INSN_BYTES; at + INSN_BYTES <= code->size; at += INSN_BYTES) {
        uint32_t insn = insn_at(code->bytes + at);
        if ((insn_is_adrp(insn) && completes_address(code, at, range)) ||
            (insn_is_adr(insn) &&
             region_contains(range, insn_adr_target(insn, code->start + at), 1)))
            *LIST_PUSH(arena, &xrefs) = code->start + at;
    }
    return xrefs;
}

/* What is loaded or stored comes first. An address that is only computed can be that of a whole
 * block of variables, which the function then reaches at offsets. */
address_list insn_referenced_addresses(const struct region *code, struct arena *arena)
{
    address_list accessed = {0}, others = {0};
    struct address_tracker tracker = {0};
    for (size_t at = 0; at + INSN_BYTES <= code->size; at += INSN_BYTES) {
        uint32_t insn = insn_at(code->bytes + at);
        remote_addr access = address_tracker_step(&tracker, insn, code->start + at);
        remote_addr other = insn_branch_target(insn, code->start + at);
        if (insn_is_add(insn) || insn_is_adr(insn))
            other = tracker.value[insn_rd(insn)];
        if (access)
            *LIST_PUSH(arena, &accessed) = access;
        else if (other)
            *LIST_PUSH(arena, &others) = other;
    }
    FOR_EACH (other, &others)
        *LIST_PUSH(arena, &accessed) = *other;
    return accessed;
}

remote_addr insn_returned_variable(const struct insn_window *code)
{
    struct address_tracker tracker = {0};
    for (size_t i = 0; i < sizeof(code->after) / INSN_BYTES; i++) {
        uint32_t insn = insn_after(code, i);
        if (insn == RET)
            return tracker.loaded_from[0];
        if (insn_branch_target(insn, code->address) || insn_is_blr(insn))
            break;
        address_tracker_step(&tracker, insn, code->address + i * INSN_BYTES);
    }
    return 0;
}

/* The x86-64 byte patterns behind arch_insn.h. */
#include <string.h>

#include "lwpstack/arch_insn.h"

#define STARTS_WITH(bytes, text) (memcmp(bytes, text, sizeof(text) - 1) == 0)
#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define SYSCALL "\x0f\x05"
#define CALL_RELATIVE 0xe8
#define CALL_INDIRECT 0xff
#define JUMP_RELATIVE 0xe9
#define RET 0xc3

static int64_t read_disp32(const uint8_t *bytes)
{
    int32_t value;
    memcpy(&value, bytes, sizeof(value));
    return value;
}

static const uint8_t *skip_endbr(const uint8_t *bytes)
{
    return STARTS_WITH(bytes, ENDBR64) ? bytes + strlen(ENDBR64) : bytes;
}

/* The length of an instruction with opcode 0xff and these ModRM and SIB bytes, or 0 if it is no
 * indirect call. */
static size_t indirect_call_length(uint8_t modrm, uint8_t sib)
{
    int mod = modrm >> 6, opcode_extension = modrm >> 3 & 7, rm = modrm & 7;
    if (opcode_extension != 2) /* "ff /2" is call */
        return 0;
    if (mod == 3) /* the operand is a register */
        return 2;
    size_t length = rm == 4 ? 3 : 2; /* an rm of 4 adds a SIB byte */
    if (mod == 1)
        return length + 1;
    bool has_disp32 = mod == 2 || rm == 5 || (rm == 4 && (sib & 7) == 5);
    return has_disp32 ? length + 4 : length;
}

static bool follows_indirect_call(const struct insn_window *code)
{
    const uint8_t *end = code->before + sizeof(code->before);
    /* Without its prefixes, an indirect call takes 2 to 7 bytes. */
    for (size_t length = 2; length <= 7; length++) {
        const uint8_t *start = end - length;
        if (start[0] == CALL_INDIRECT &&
            indirect_call_length(start[1], length > 2 ? start[2] : 0) == length)
            return true;
    }
    return false;
}

enum call_position insn_call_position(const struct insn_window *code)
{
    if (STARTS_WITH(code->after, SYSCALL))
        return CALL_AHEAD;
    const uint8_t *start = code->before + sizeof(code->before) - strlen(SYSCALL);
    return STARTS_WITH(start, SYSCALL) ? CALL_BEHIND : CALL_NOT_NEAR;
}

remote_addr insn_call_target(const struct insn_window *code)
{
    const uint8_t *start = code->before + sizeof(code->before) - 5;
    return start[0] == CALL_RELATIVE ? code->address + (uint64_t)read_disp32(start + 1) : 0;
}

remote_addr insn_call_got_slot(const struct insn_window *code)
{
    const uint8_t *start = code->before + sizeof(code->before) - 6;
    /* call *disp(%rip) */
    return STARTS_WITH(start, "\xff\x15") ? code->address + (uint64_t)read_disp32(start + 2) : 0;
}

bool insn_follows_call(const struct insn_window *code)
{
    return insn_call_target(code) || follows_indirect_call(code);
}

remote_addr insn_plt_got_slot(const struct insn_window *code)
{
    const uint8_t *at = skip_endbr(code->after);
    if (*at == 0xf2) /* the bnd prefix */
        at++;
    if (!STARTS_WITH(at, "\xff\x25")) /* jmp *disp(%rip) */
        return 0;
    return code->address + (uint64_t)(at + 6 - code->after + read_disp32(at + 2));
}

/* The PLT has unwind tables, and a call has changed the stack. */
bool insn_is_in_stub(const struct insn_window *code)
{
    (void)code;
    return false;
}

bool insn_is_signal_return(const struct insn_window *code)
{
    /* mov $SYS_rt_sigreturn, %rax or %eax; syscall */
    return STARTS_WITH(code->after, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05") ||
           STARTS_WITH(code->after, "\xb8\x0f\0\0\0\x0f\x05");
}

bool insn_is_thread_root(const struct insn_window *code)
{
    /* musl's clone: mov %eax, %edi; xor %eax, %eax; mov $SYS_exit, %al; syscall */
    return STARTS_WITH(code->after, "\x89\xc7\x31\xc0\xb0\x3c\x0f\x05");
}

bool insn_is_coroutine_root(const struct insn_window *code)
{
    /* glibc's __start_context: mov %rbx, %rsp; then it loads the next context into %rdi. */
    const uint8_t *at = skip_endbr(code->after);
    return STARTS_WITH(at, "\x48\x89\xdc\x48\x8b\x3c\x24") || STARTS_WITH(at, "\x48\x89\xdc\x5f");
}

size_t insn_prologue_frame_size(const struct insn_window *code)
{
    /* The longest instruction matched below takes 7 bytes. */
    const uint8_t *end = code->after + sizeof(code->after) - 7;
    /* mov %rsp, %rbp */
    const uint8_t *at = memmem(code->after, sizeof(code->after), "\x48\x89\xe5", 3);
    if (!at)
        return 0;
    size_t size = 0;
    for (at += 3; at < end;) {
        size_t prefix_length = at[0] == 0x41 ? 1 : 0; /* REX.B, for r8 to r15 */
        if ((at[prefix_length] & 0xf8) == 0x50) {     /* push */
            size += 8;
            at += prefix_length + 1;
        } else if ((at[0] & 0xf0) == 0x40 && at[1] == 0x89 && at[2] >= 0xc0) { /* mov reg, reg */
            at += 3;
        } else if (at[0] == 0x89 && at[1] >= 0xc0) { /* mov reg, reg without REX */
            at += 2;
        } else if (STARTS_WITH(at, "\x48\x83\xec")) { /* sub $n, %rsp */
            return size + at[3];
        } else if (STARTS_WITH(at, "\x48\x83\xc4\x80")) { /* add $-128, %rsp */
            return size + 128;
        } else if (STARTS_WITH(at, "\x48\x81\xec")) { /* sub $n, %rsp with a 32-bit n */
            return size + (uint32_t)read_disp32(at + 3);
        } else {
            break;
        }
    }
    return size;
}

bool insn_frame_may_grow(const uint8_t *body, size_t size)
{
    for (const uint8_t *at = body; at + 3 <= body + size; at++) {
        bool subtracts = (at[0] & 0xfb) == 0x48 && at[1] == 0x29 && (at[2] & 0xc7) == 0xc4;
        if (subtracts || STARTS_WITH(at, "\x48\x83\xe4")) /* sub reg, %rsp; and $n, %rsp */
            return true;
    }
    return false;
}

/* Whether the bytes before `at` are the opcode of a jmp or a conditional jump with a 32-bit
 * displacement. */
static bool follows_rel32_jump_opcode(const uint8_t *bytes, size_t at)
{
    return bytes[at - 1] == JUMP_RELATIVE ||
           (at > 1 && bytes[at - 2] == 0x0f && (bytes[at - 1] & 0xf0) == 0x80);
}

address_list insn_jumps_out(const struct region *function, struct arena *arena)
{
    address_list targets = {0};
    const uint8_t *bytes = function->bytes;
    for (size_t at = 1; at + 4 <= function->size; at++) {
        remote_addr target = function->start + at + 4 + (uint64_t)read_disp32(bytes + at);
        if (follows_rel32_jump_opcode(bytes, at) && !region_contains(function, target, 1))
            *LIST_PUSH(arena, &targets) = target;
    }
    return targets;
}

address_list insn_find_xrefs(const struct region *code, const struct region *range,
                             struct arena *arena)
{
    address_list xrefs = {0};
    const uint8_t *bytes = code->bytes;
    /* `rip_offset + at + value` is the offset in `range` that a RIP-relative operand at `at` refers
     * to. */
    const uint64_t start = range->start, size = range->size, rip_offset = code->start + 4 - start;
    for (size_t at = 2, end = code->size; at + 4 <= end; at++) {
        uint64_t value = (uint64_t)read_disp32(bytes + at);
        /* lea disp(%rip), reg; or mov $address, reg */
        if ((rip_offset + at + value < size && bytes[at - 2] == 0x8d) ||
            (value - start < size && (bytes[at - 1] & 0xf8) == 0xb8))
            *LIST_PUSH(arena, &xrefs) = code->start + at;
    }
    return xrefs;
}

/* That would take a whole disassembler, and the ABI requires unwind tables. */
bool insn_analyse_frame(const struct region *function, remote_addr pc, struct frame_shape *shape)
{
    (void)function;
    (void)pc;
    (void)shape;
    return false;
}

size_t insn_epilogue_frame_size(const struct insn_window *code)
{
    /* add $n, %rsp; ret */
    return STARTS_WITH(code->after, "\x48\x83\xc4") && code->after[4] == RET ? code->after[3] : 0;
}

address_list insn_referenced_addresses(const struct region *code, struct arena *arena)
{
    address_list references = {0};
    const uint8_t *bytes = code->bytes;
    for (size_t at = 1; at + 4 <= code->size; at++) {
        uint64_t value = (uint64_t)read_disp32(bytes + at);
        /* A displacement is relative after a RIP-relative ModRM byte, or in a jump. */
        bool relative = (bytes[at - 1] & 0xc7) == 0x05 || follows_rel32_jump_opcode(bytes, at);
        *LIST_PUSH(arena, &references) = relative ? code->start + at + 4 + value : value;
    }
    return references;
}

remote_addr insn_returned_variable(const struct insn_window *code)
{
    /* Looks for mov disp(%rip), %rax, with room only for a short prologue before it and a short
     * epilogue after it. */
    const uint8_t *load = memmem(code->after, 16, "\x48\x8b\x05", 3);
    if (!load || !memchr(load + 7, RET, 8))
        return 0;
    return code->address + (uint64_t)(load + 7 - code->after + read_disp32(load + 3));
}

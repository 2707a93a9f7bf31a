/* Finds the opcodes of an FDE which say that the return address is signed (pointer authentication).
 *
 * libunwind before 1.7 gives up at such an opcode, so unwind_cfi.c shows it a no-op instead.
 * Nothing is lost by that, as the unwinder clears the high bits of every return address. */
#include <dwarf.h>
#include <string.h>

#include "unwinder.h"

#define NEGATE_RA_STATE 0x2d
#define NEGATE_RA_STATE_WITH_PC 0x2c
/* An opcode with either of its two high bits set has an operand in the other six. */
#define PRIMARY_MASK 0xc0
#define FDE_MAX_BYTES ((size_t)256 << 10)

/* The operands of each opcode: n is a LEB128 number, b a block that such a number precedes, and a
 * digit so many bytes. */
static const char *const operands[] = {
    [DW_CFA_advance_loc1] = "1",
    [DW_CFA_advance_loc2] = "2",
    [DW_CFA_advance_loc4] = "4",
    [DW_CFA_offset_extended] = "nn",
    [DW_CFA_restore_extended] = "n",
    [DW_CFA_undefined] = "n",
    [DW_CFA_same_value] = "n",
    [DW_CFA_register] = "nn",
    [DW_CFA_def_cfa] = "nn",
    [DW_CFA_def_cfa_register] = "n",
    [DW_CFA_def_cfa_offset] = "n",
    [DW_CFA_def_cfa_expression] = "b",
    [DW_CFA_expression] = "nb",
    [DW_CFA_offset_extended_sf] = "nn",
    [DW_CFA_def_cfa_sf] = "nn",
    [DW_CFA_def_cfa_offset_sf] = "n",
    [DW_CFA_val_offset] = "nn",
    [DW_CFA_val_offset_sf] = "nn",
    [DW_CFA_val_expression] = "nb",
    [DW_CFA_GNU_args_size] = "n",
    [DW_CFA_GNU_negative_offset_extended] = "nn",
};

static const char *operands_of(uint8_t opcode)
{
    if (opcode & PRIMARY_MASK)
        return (opcode & PRIMARY_MASK) == DW_CFA_offset ? "n" : "";
    return opcode < COUNT_OF(operands) && operands[opcode] ? operands[opcode] : "";
}

static void skip_operands(struct reader *program, const char *forms)
{
    for (; *forms; forms++) {
        uint64_t size =
            strchr("nb", *forms) ? reader_leb128(program, false) : (uint64_t)*forms - '0';
        if (*forms != 'n')
            program->at += min_u64(size, program->size - program->at);
    }
}

void cfi_find_signing_opcodes(struct unwinder *unwinder, remote_addr start, remote_addr end)
{
    SCOPED_ARENA(scratch);
    size_t size = end - start <= FDE_MAX_BYTES ? end - start : 0;
    uint64_t *words = arena_alloc(&scratch, size + sizeof(*words));
    for (size_t at = 0; at < size; at += sizeof(*words))
        unwinder_read_tables(unwinder, start + at, &words[at / sizeof(*words)]);
    for (struct reader program = reader_of(words, size); reader_has_more(&program);) {
        remote_addr address = start + program.at;
        uint8_t opcode = reader_byte(&program);
        /* The size of set_loc's operand depends on the CIE. No compiler writes it. */
        if (opcode == DW_CFA_set_loc || unwinder->hidden_opcode_count >= MAX_SIGNING_OPCODES)
            return;
        if (opcode == NEGATE_RA_STATE || opcode == NEGATE_RA_STATE_WITH_PC)
            unwinder->hidden_opcodes[unwinder->hidden_opcode_count++] = address;
        skip_operands(&program, operands_of(opcode));
    }
}

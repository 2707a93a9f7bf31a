/* Compares what lwpstack works out from aarch64 code with the unwind tables of the same file, at
 * every instruction of every small function: check_frames FILE. It runs on any processor.
 *
 * It prints how many instructions agree, how many lwpstack gives up on, and each that differs. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>

#include "lwpstack/arch_insn.h"
#include "scene.h"

#define FUNCTION_MAX_BYTES 2048
#define NOP 0xd503201f

const struct arch arch = {.fp = 29, .lr = 30, .sp = 31};
static long agreeing, unknown;

/* How far below the CFA the register is saved, or 0. */
static uint32_t depth_of(Dwarf_Frame *frame, int number)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    require(dwarf_frame_register(frame, number, room, &ops, &count) == 0, "dwarf_frame_register");
    return count == 2 && ops[1].atom == DW_OP_plus_uconst ? (uint32_t)-ops[1].number : 0;
}

/* A table may lag: a register that has just been saved or restored is in both places. */
static bool depths_agree(uint32_t ours, uint32_t theirs, bool after_call)
{
    return ours == theirs || (!after_call && (!ours || !theirs));
}

static void check_instruction(Dwarf_CFI *tables, const struct region *function, size_t at,
                              const char *name)
{
    Dwarf_Frame *frame;
    Dwarf_Op *cfa;
    size_t count;
    struct frame_shape shape;
    uint32_t insn;
    memcpy(&insn, function->bytes + at, sizeof(insn));
    if (insn == NOP || dwarf_cfi_addrframe(tables, function->start + at, &frame) != 0)
        return;
    bool is_call = insn >> 26 == 0x25 || insn >> 16 == 0xd63f;
    if (!insn_analyse_frame(function, function->start + at, &shape))
        unknown++;
    else if (dwarf_frame_cfa(frame, &cfa, &count) == 0 &&
             ((int)cfa->number != shape.cfa_register || cfa->number2 == shape.cfa_offset) &&
             depths_agree(shape.return_address_depth, depth_of(frame, arch.lr), is_call) &&
             depths_agree(shape.frame_pointer_depth, depth_of(frame, arch.fp), is_call))
        agreeing++;
    else
        printf("%s+%#zx differs\n", name, at);
    free(frame);
}

int main(int argc, char **argv)
{
    require(argc == 2, "the arguments");
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(open(argv[1], O_RDONLY), ELF_C_READ_MMAP, NULL);
    Dwarf_CFI *tables = dwarf_getcfi_elf(elf);
    require(tables != NULL, argv[1]);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const Elf64_Sym *symbols = elf_getdata(section, NULL)->d_buf;
        for (size_t i = 0; header->sh_type == SHT_SYMTAB && i < header->sh_size / sizeof(*symbols);
             i++) {
            const Elf64_Sym *symbol = &symbols[i];
            const char *name = elf_strptr(elf, header->sh_link, symbol->st_name);
            if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF ||
                symbol->st_size > FUNCTION_MAX_BYTES || strstr(name, ".cold"))
                continue;
            Elf_Scn *text = elf_getscn(elf, symbol->st_shndx);
            const uint8_t *bytes = elf_getdata(text, NULL)->d_buf;
            struct region function = {symbol->st_value, symbol->st_size,
                                      bytes + (symbol->st_value - elf64_getshdr(text)->sh_addr)};
            for (size_t at = 0; at < function.size; at += 4)
                check_instruction(tables, &function, at, name);
        }
    }
    printf("%ld %ld\n", agreeing, unknown);
    return 0;
}

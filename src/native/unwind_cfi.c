/* One step of an unwind, which libunwind takes by the call frame information (CFI) in a module's
 * .eh_frame.
 *
 * libunwind reaches the target through a table of accessors. Ours starts as a copy of
 * libunwind-ptrace's, _UPT_accessors. Of those in libunwind 1.6 it keeps only put_unwind_info,
 * which just frees memory. find_proc_info, access_mem, access_reg and get_dyn_info_list_addr are
 * replaced by the functions here, and access_fpreg, get_proc_name and resume are set to NULL. So
 * libunwind makes no ptrace call of its own: it sees the captured registers, the stack copy and the
 * modules' files. libunwind-ptrace reads the target in one case only, through
 * `unwind_input.peek_word`: for words outside the copy, when a stopped thread is unwound in place.
 *
 * Each step starts a new libunwind cursor from explicit registers. That keeps track of which
 * registers are known, and lets a CFI step follow a guessed one. */
#include <dwarf.h>
#include <libunwind-ptrace.h>
#include <string.h>

#include "unwinder.h"

/* libunwind exports this for its own ptrace and core back ends, but no header declares it. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
                        unw_proc_info_t *info, int need_unwind_info, void *argument);

/* How the struct behind `unwind_info` begins for an FDE, in every release of libunwind. No
 * installed header has it. */
struct fde_instructions {
    unw_word_t cie_start, cie_end, start, end;
};

/* A pc this near to the ELF entry point is taken to be in its code, which is a few instructions and
 * one call. */
#define ENTRY_POINT_MAX_BYTES 64
/* Before its table, .eh_frame_hdr has a version byte, three encoding bytes, and four bytes each for
 * the address of .eh_frame and the number of entries. */
#define EH_FRAME_HDR_SIZE 12
#define ENTRY_SIZE sizeof(struct eh_frame_index_entry)
/* libunwind reads a search table through access_mem. An index that we built is therefore given an
 * address that no target can map. */
#define BUILT_INDEX_ADDRESS UINT64_C(0x8000000000000000)

/* Serves libunwind's reads from a built index, the module's segments or the stack. Writes are
 * refused. */
static int access_mem(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                      void *argument)
{
    (void)space;
    struct unwinder *unwinder = argument;
    if (write)
        return -UNW_EINVAL;
    uint64_t index = (address - BUILT_INDEX_ADDRESS) / ENTRY_SIZE;
    if (unwinder->in_fde_lookup && index < unwinder->module->eh_frame_index.entries.count) {
        memcpy(value, &unwinder->module->eh_frame_index.entries.items[index], sizeof(*value));
        return 0;
    }
    if (!region_contains(&unwinder->stack, address, 1) &&
        unwinder_read_tables(unwinder, address, value)) {
        for (size_t i = 0; i < unwinder->hidden_opcode_count; i++) {
            uint64_t offset = unwinder->hidden_opcodes[i] - address;
            if (offset < sizeof(*value))
                ((uint8_t *)value)[offset] = DW_CFA_nop;
        }
        return 0;
    }
    if (unwinder->in_fde_lookup)
        return -UNW_EINVAL;
    unwinder->stack_reads++;
    unwinder->last_stack_read = address;
    bool is_read = unwinder_read_stack(unwinder, address, value);
    unwinder->stack_read_failed |= !is_read;
    return is_read ? 0 : -UNW_EINVAL;
}

static int access_reg(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
                      void *argument)
{
    (void)space;
    struct unwinder *unwinder = argument;
    if (write || number < 0 || number >= MAX_REGISTERS ||
        !registers_has(&unwinder->registers, number)) {
        /* After a failure, libunwind asks for the link register. The first reason stands. */
        if (unwinder->failure == STEP_FAILED && !unwinder->stack_read_failed)
            unwinder->failure = STEP_NEEDS_REGISTER;
        return -UNW_EBADREG;
    }
    unwinder->registers_read |= REGISTER_BIT(number);
    *value = unwinder->registers.value[number];
    return 0;
}

/* Describes a search table to libunwind. It has `count` entries at `entries`, which hold offsets
 * from `base`. */
static unw_dyn_info_t remote_table(const struct module *module, remote_addr base,
                                   remote_addr entries, size_t count)
{
    const struct region *last = &module->image.code.items[module->image.code.count - 1];
    return (unw_dyn_info_t){
        .start_ip = module->image.code.items->start,
        .end_ip = last->start + last->size,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = base,
                  .table_data = entries,
                  .table_len = count * ENTRY_SIZE / sizeof(unw_word_t)},
    };
}

static bool describe_built_index(struct module *module, unw_dyn_info_t *table)
{
    if (!module->eh_frame_index.built)
        eh_frame_index_build(module);
    *table = remote_table(module, module->eh_frame_index.base, BUILT_INDEX_ADDRESS,
                          module->eh_frame_index.entries.count);
    return module->eh_frame_index.entries.count;
}

/* Describes the search table of the current module: the one in .eh_frame_hdr, or a built index if
 * there is no such segment, or if it has no table of the usual kind. */
static bool describe_table(struct unwinder *unwinder, unw_dyn_info_t *table)
{
    struct module *module = unwinder->module;
    if (!module || !module_open(module))
        return false;
    const Elf64_Phdr *segment = elf_file_segment(&module->file, PT_GNU_EH_FRAME);
    if (!segment)
        return describe_built_index(module, table);
    remote_addr header = module->bias + segment->p_vaddr;
    uint64_t words[2] = {0};
    unwinder_read_tables(unwinder, header, &words[0]);
    unwinder_read_tables(unwinder, header + 8, &words[1]);
    struct reader reader = reader_of(words, EH_FRAME_HDR_SIZE);
    uint64_t version = reader_uint(&reader, 1);
    uint64_t pointer_encoding = reader_uint(&reader, 1) & 0x0f;
    uint64_t count_encoding = reader_uint(&reader, 1);
    uint64_t table_encoding = reader_uint(&reader, 1);
    uint64_t count = reader_uint_at(&reader, 8, 4);
    if (version != 1 ||
        (pointer_encoding != DW_EH_PE_sdata4 && pointer_encoding != DW_EH_PE_udata4) ||
        count_encoding != DW_EH_PE_udata4 ||
        table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        EH_FRAME_HDR_SIZE + count * ENTRY_SIZE > segment->p_memsz || !count)
        return describe_built_index(module, table);
    *table = remote_table(module, header, header + EH_FRAME_HDR_SIZE, count);
    return true;
}

/* Finds the FDE for `ip`. libunwind-ptrace's version would reread /proc/PID/maps and open modules
 * by name. */
static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
                          int need_unwind_info, void *argument)
{
    struct unwinder *unwinder = argument;
    unw_dyn_info_t table;
    unwinder->in_fde_lookup = true;
    bool found = describe_table(unwinder, &table) && ip >= table.start_ip && ip < table.end_ip &&
                 search_unwind_table(space, ip, &table, info, need_unwind_info, argument) >= 0;
    unwinder->in_fde_lookup = false;
    if (found && need_unwind_info && info->unwind_info && arch.signs_return_addresses) {
        const struct fde_instructions *fde = info->unwind_info;
        cfi_find_signing_opcodes(unwinder, fde->start, fde->end);
    }
    if (found)
        return 0;
    /* With -UNW_ENOINFO, libunwind would guess the caller and not say so. */
    unwinder->failure = STEP_NO_TABLE;
    return -UNW_EINVAL;
}

/* Unwind information that the target registered with _U_dyn_register is not used. */
static int get_dyn_info_list_addr(unw_addr_space_t space, unw_word_t *list, void *argument)
{
    (void)space;
    (void)argument;
    *list = 0;
    return -UNW_ENOINFO;
}

void cfi_open(struct unwinder *unwinder)
{
    unw_accessors_t accessors = _UPT_accessors;
    accessors.find_proc_info = find_proc_info;
    accessors.get_dyn_info_list_addr = get_dyn_info_list_addr;
    accessors.access_mem = access_mem;
    accessors.access_reg = access_reg;
    /* Unwinding calls none of these three, and libunwind-ptrace's versions would mistake our
     * `struct unwinder` for their own handle. */
    accessors.access_fpreg = NULL;
    accessors.get_proc_name = NULL;
    accessors.resume = NULL;
    unwinder->space = check_allocation(unw_create_addr_space(&accessors, 0));
    unw_set_caching_policy(unwinder->space, UNW_CACHE_GLOBAL);
}

void cfi_close(struct unwinder *unwinder)
{
    unw_destroy_addr_space(unwinder->space);
}

void cfi_flush(struct unwinder *unwinder)
{
    unw_flush_cache(unwinder->space, 0, 0);
}

/* Sets up the state that the accessors use for a step from `cursor`. Returns the address whose FDE
 * applies, which is also the pc that libunwind is given. */
static remote_addr begin_step(struct unwinder *unwinder, const struct unwind_cursor *cursor)
{
    remote_addr pc = pc_for_lookup(cursor_pc(cursor), cursor->interrupted);
    struct module *module = modules_find(unwinder->modules, pc);
    if (module != unwinder->module)
        unwinder->last_segment = (struct region){0};
    unwinder->module = module;
    unwinder->registers = cursor->registers;
    unwinder->registers.value[arch.pc] = pc;
    unwinder->failure = STEP_FAILED;
    unwinder->stack_reads = 0;
    unwinder->stack_read_failed = false;
    unwinder->registers_read = 0;
    unwinder->hidden_opcode_count = 0;
    return pc;
}

static bool is_dynamic_loader(const struct module *module)
{
    return text_starts_with(text_basename(module_path(module)), "ld-");
}

static bool is_entry_point(struct unwinder *unwinder, remote_addr pc)
{
    struct module *module = unwinder->module;
    const Elf64_Ehdr *header =
        module && module_open(module) ? elf64_getehdr(module->file.elf) : NULL;
    if (!header || pc - module->bias - header->e_entry >= ENTRY_POINT_MAX_BYTES)
        return false;
    /* Only the executable and the dynamic loader have a real entry point. In any other library
     * e_entry means nothing. */
    return module->bias + header->e_entry == target_facts(unwinder->target)->entry ||
           is_dynamic_loader(module);
}

static bool is_root_without_table(struct unwinder *unwinder, const struct unwind_cursor *cursor,
                                  remote_addr pc)
{
    struct insn_window code = unwinder_read_code(unwinder, cursor_pc(cursor));
    return is_entry_point(unwinder, pc) || insn_is_thread_root(&code);
}

static enum step_result step_without_table(struct unwinder *unwinder, struct pc_cache_entry *cached,
                                           const struct unwind_cursor *from,
                                           struct unwind_cursor *to)
{
    if (is_root_without_table(unwinder, from, pc_for_lookup(cursor_pc(from), from->interrupted)))
        return STEP_ROOT;
    if (!arch.analyses_frames || cached->has_no_rule[from->interrupted])
        return STEP_NO_TABLE;
    struct cfi_rule *rule = cached->cfi_rules[from->interrupted] =
        cfi_rule_from_code(unwinder, from);
    cached->has_no_rule[from->interrupted] = !rule;
    return rule ? cfi_rule_apply(unwinder, rule, from, to) : STEP_NO_TABLE;
}

/* The registers that the step has read, other than the pc and the stack pointer. */
static uint64_t other_registers_read(const struct unwinder *unwinder)
{
    return unwinder->registers_read & ~(REGISTER_BIT(arch.pc) | REGISTER_BIT(arch.sp));
}

static bool has_read_link_register(const struct unwinder *unwinder)
{
    return arch.lr != NO_REGISTER && unwinder->registers_read & REGISTER_BIT(arch.lr);
}

static bool set_saved_place(struct cfi_rule *rule, int number, uint64_t below_cfa)
{
    rule->saved |= REGISTER_BIT(number);
    rule->saved_below_cfa[number] = (int32_t)below_cfa;
    return (int64_t)below_cfa == rule->saved_below_cfa[number];
}

/* Derives a rule from the step that libunwind has just taken, if it was of the usual kind: the CFA
 * is the stack or frame pointer plus a constant, and each saved register is at a constant offset
 * below the CFA. In such a step, libunwind reads the return address, from the stack or the link
 * register, and nothing else of the stack. Gives NULL for any other step. */
static struct cfi_rule *derive_rule(struct unwinder *unwinder, unw_cursor_t *libunwind)
{
    bool is_leaf = has_read_link_register(unwinder);
    uint64_t other_registers = other_registers_read(unwinder);
    if (is_leaf)
        other_registers &= ~REGISTER_BIT(arch.lr);
    unw_word_t cfa;
    if (unwinder->stack_reads != (is_leaf ? 0 : 1) ||
        (other_registers && other_registers != REGISTER_BIT(arch.fp)) ||
        unw_get_reg(libunwind, arch.sp, &cfa) != 0)
        return NULL;
    struct cfi_rule rule = {.cfa_register = other_registers ? arch.fp : arch.sp};
    rule.cfa_offset = cfa - unwinder->registers.value[rule.cfa_register];
    if (!is_leaf && !set_saved_place(&rule, arch.pc, cfa - unwinder->last_stack_read))
        return NULL;
    for (uint64_t left = arch.preserved; left; left &= left - 1) {
        int number = __builtin_ctzll(left);
        unw_save_loc_t save_loc;
        if (unw_get_save_loc(libunwind, number, &save_loc) != 0)
            return NULL;
        if (save_loc.type == UNW_SLT_REG && save_loc.u.regnum == number)
            continue;
        if (save_loc.type != UNW_SLT_MEMORY ||
            !set_saved_place(&rule, number, cfa - save_loc.u.addr))
            return NULL;
    }
    return cfi_rule_keep(unwinder, &rule);
}

/* Whether the step has computed the caller's pc from the frame's own. Before glibc 2.20, a function
 * jumps to a stub such as _L_lock_42 to wait for a lock, and the stub's table says where it jumps
 * back to. No call precedes that place. */
static bool is_pc_relative_step(const struct unwinder *unwinder)
{
    return !unwinder->stack_reads && !other_registers_read(unwinder);
}

/* If a table fails it, libunwind takes the link register for the caller and reports success. It
 * then marks that register as undefined, which a table does only in the root frame. */
static bool has_fallen_back(const struct unwinder *unwinder, unw_cursor_t *libunwind)
{
    unw_save_loc_t save_loc;
    if (arch.lr == NO_REGISTER)
        return false;
    return unwinder->failure != STEP_FAILED || unwinder->stack_read_failed ||
           ((unwinder->stack_reads || has_read_link_register(unwinder)) &&
            unw_get_save_loc(libunwind, arch.lr, &save_loc) == 0 && save_loc.type == UNW_SLT_NONE);
}

static enum step_result step_by_table(struct unwinder *unwinder, const struct unwind_cursor *from,
                                      struct unwind_cursor *to)
{
    remote_addr pc = begin_step(unwinder, from);
    if (!unwinder->module)
        return STEP_NO_TABLE;
    struct pc_cache_entry *cached = module_pc_cache_entry(unwinder->module, cursor_pc(from));
    struct cfi_rule **rule = &cached->cfi_rules[from->interrupted];
    if (!*rule && arch.analyses_frames && is_dynamic_loader(unwinder->module)) {
        *rule = cfi_rule_for_resolver(unwinder, from);
        begin_step(unwinder, from);
    }
    if (*rule)
        return cfi_rule_apply(unwinder, *rule, from, to);
    unw_cursor_t libunwind;
    int result = unw_init_remote(&libunwind, unwinder->space, unwinder);
    if (result >= 0)
        result = unw_step(&libunwind);
    if (result < 0 || has_fallen_back(unwinder, &libunwind))
        return unwinder->failure == STEP_NO_TABLE ? step_without_table(unwinder, cached, from, to)
                                                  : unwinder->failure;
    /* unw_step also returns 0 when it reads a return address of 0. A true root has no return
     * address to read. */
    if (result == 0 && !unwinder->stack_reads && !has_read_link_register(unwinder))
        return STEP_ROOT;

    bool jumps_back = is_pc_relative_step(unwinder);
    *rule = derive_rule(unwinder, &libunwind);
    *to = (struct unwind_cursor){0};
    uint64_t left = arch.preserved | REGISTER_BIT(arch.pc) | REGISTER_BIT(arch.sp);
    for (; left; left &= left - 1) {
        int number = __builtin_ctzll(left);
        unw_word_t value;
        if (unw_get_reg(&libunwind, number == arch.pc ? UNW_REG_IP : number, &value) == 0)
            registers_set(&to->registers, number, value);
    }
    to->registers.value[arch.pc] &= unwinder->address_mask;
    to->interrupted = jumps_back;
    /* libunwind was given the pc for the lookup, and not the real one. */
    if (jumps_back)
        to->registers.value[arch.pc] += cursor_pc(from) - pc;
    return STEP_DONE;
}

enum step_result cfi_step(struct unwinder *unwinder, const struct unwind_cursor *from,
                          struct unwind_cursor *to)
{
    enum step_result step = step_by_table(unwinder, from, to);
    if (arch.analyses_frames && step != STEP_NO_TABLE && step != STEP_ROOT &&
        (from->interrupted || is_dynamic_loader(unwinder->module)))
        step = cfi_check_by_code(unwinder, from, step, to);
    if (step == STEP_DONE && !cursor_pc(to) && is_near_initial_stack(unwinder, cursor_sp(to), 0))
        return STEP_ROOT;
    return step;
}

struct region unwinder_function_at(struct unwinder *unwinder, remote_addr address)
{
    unw_proc_info_t info;
    struct unwind_cursor cursor = {.interrupted = true};
    registers_set(&cursor.registers, arch.pc, address);
    remote_addr pc = begin_step(unwinder, &cursor);
    if (find_proc_info(unwinder->space, pc, &info, 0, unwinder) != 0)
        return (struct region){0};
    return (struct region){.start = info.start_ip, .size = info.end_ip - info.start_ip};
}

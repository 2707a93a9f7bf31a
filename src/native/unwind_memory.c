/* The unwinder's reads of memory. The stack comes from the copy, and code and unwind tables from
 * the module's file, so the thread need not be held and may even have exited. The target itself is
 * read for code and tables that have no file, and when unwinding in place. */
#include <string.h>

#include "unwinder.h"

static bool read_region(const struct region *region, remote_addr from, void *to, size_t size)
{
    if (!region->bytes || !region_contains(region, from, size))
        return false;
    memcpy(to, region->bytes + (from - region->start), size);
    return true;
}

bool unwinder_read_stack(struct unwinder *unwinder, remote_addr from, uint64_t *word)
{
    if (read_region(&unwinder->stack, from, word, sizeof(*word)))
        return true;
    if (unwinder->guessing)
        return false;
    unwinder->read_outside_copy = true;
    if (unwinder->input->peek_word)
        return unwinder->input->peek_word(unwinder->input->lwp->tid, from, word);
    return unwinder->input->in_place_until &&
           target_read(unwinder->target, from, word, sizeof(*word));
}

bool unwinder_read_return_address(struct unwinder *unwinder, remote_addr from, remote_addr *pc)
{
    if (!unwinder_read_stack(unwinder, from, pc))
        return false;
    *pc &= unwinder->address_mask;
    return true;
}

bool unwinder_read_tables(struct unwinder *unwinder, remote_addr from, uint64_t *word)
{
    if (read_region(&unwinder->last_segment, from, word, sizeof(*word)))
        return true;
    if (!unwinder->module)
        return false;
    /* A CIE can name its personality routine through a pointer in writable data. libunwind reads
     * that pointer while it looks for an FDE, but nothing uses the value. */
    struct region segment = module_segment_at(unwinder->module, from, unwinder->in_fde_lookup);
    if (!region_contains(&segment, from, 1))
        return false;
    if (!segment.bytes)
        return page_cache_read(unwinder->pages, from, word, sizeof(*word));
    if (!module_has_data_at(unwinder->module, from))
        unwinder->last_segment = segment;
    /* libunwind reads whole words, and the last word can extend past the end of the segment. */
    *word = 0;
    return read_region(&segment, from, word,
                       min_u64(sizeof(*word), segment.start + segment.size - from));
}

struct insn_window unwinder_read_code(struct unwinder *unwinder, remote_addr address)
{
    struct insn_window code = {.address = address};
    struct module *module =
        modules_find(unwinder->modules, address - 1) ?: modules_find(unwinder->modules, address);
    struct region text = {0};
    if (module)
        text = module_segment_at(
            module, module_code_at(module, address - 1) ? address - 1 : address, false);
    if (!text.bytes || address - text.start > text.size)
        return target_read_code(unwinder->target, address);
    size_t before = min_u64(sizeof(code.before), address - text.start);
    read_region(&text, address - before, code.before + sizeof(code.before) - before, before);
    read_region(&text, address, code.after,
                min_u64(sizeof(code.after), text.start + text.size - address));
    return code;
}

bool unwinder_is_code(const struct unwinder *unwinder, remote_addr address)
{
    if (modules_find(unwinder->modules, address))
        return true;
    const struct mapping *mapping = target_mapping_at(unwinder->target, address);
    return mapping && mapping->executable;
}

static enum pc_kind classify_code(const struct insn_window *code)
{
    if (insn_is_signal_return(code))
        return PC_SIGNAL_RETURN;
    if (insn_follows_call(code))
        return PC_AFTER_CALL;
    if (insn_is_coroutine_root(code))
        return PC_COROUTINE_ROOT;
    return PC_OTHER;
}

enum pc_kind unwinder_classify_pc(struct unwinder *unwinder, remote_addr pc)
{
    struct module *module = modules_find(unwinder->modules, pc);
    struct pc_cache_entry uncached = {0};
    struct pc_cache_entry *cached = module ? module_pc_cache_entry(module, pc) : &uncached;
    if (cached->kind == PC_UNCLASSIFIED) {
        struct insn_window code = unwinder_read_code(unwinder, pc);
        cached->kind = classify_code(&code);
    }
    return cached->kind;
}

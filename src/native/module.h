/* A module's insides, shared by the files of `native`. */
#ifndef LWPSTACK_NATIVE_MODULE_H
#define LWPSTACK_NATIVE_MODULE_H

#include <elfutils/libdw.h>
#include <uthash.h>

#include "elf_file.h"
#include "jit.h"

/* The start of a file, which has its headers and its build ID. */
#define MODULE_HEADER_SIZE ((size_t)1024)
/* The most that is copied out of the target in one piece. */
#define MODULE_COPY_MAX_BYTES ((size_t)256 << 20)

enum pc_kind {
    PC_UNCLASSIFIED,
    PC_OTHER,
    PC_AFTER_CALL,
    PC_SIGNAL_RETURN,
    PC_COROUTINE_ROOT,
};

static inline remote_addr pc_for_lookup(remote_addr pc, bool interrupted)
{
    return interrupted ? pc : pc - 1;
}

/* One address that a stack has shown, with what is known about it. */
struct pc_cache_entry {
    remote_addr pc;
    enum pc_kind kind;
    /* A return address is named by the instruction before it, so each site has two namings,
     * indexed by a call's `interrupted`. */
    struct symbolization {
        bool requested;
        uint64_t lookup_pc; /* in the file's own addresses */
        const Elf64_Sym *symbol;
        const char *symbol_name;
        LIST(struct frame) frames;
    } symbolizations[2];
    struct cfi_rule *cfi_rules[2]; /* likewise */
    UT_hash_handle hh;
};

struct eh_frame_index_entry {
    int32_t function, fde;
};

/* As in .eh_frame_hdr: offsets from `base`, sorted by function. */
struct eh_frame_index {
    bool built;
    remote_addr base;
    LIST(struct eh_frame_index_entry) entries;
};

struct module {
    struct modules *modules;
    struct arena arena;
    struct mapping mapping; /* the executable one */
    struct mapping header;  /* the one that holds the file's first byte, if `start` is not 0 */
    bool mapped;
    bool opened, lacks_file;
    struct elf_file file;
    remote_addr bias;
    const char *build_id;
    struct symbol_table exported;
    struct eh_frame_index eh_frame_index; /* for a file that has none */

    bool debug_searched, mini_debug_searched;
    struct elf_file debug, mini_debug;
    struct source_index *source; /* in the pool, if it has a build ID */

    uint64_t check_round; /* in which its proof was last asked for */
    struct pc_cache_entry *pc_cache;
    LIST(struct pc_cache_entry *) pending_pcs;
    LIST(const struct symbolization *) matched; /* one for each symbol that was matched */
};

#define ADDRESS_FILTER_BITS 8192
#define ADDRESS_FILTER_GRANULE 65536

struct modules {
    struct target *target;
    struct debug_info_cache *debug_info;
    struct arena arena;
    module_list mapped, all;
    uint64_t generation; /* grows whenever a module comes or goes */
    uint64_t check_round;
    struct jit_symbolizer jit;
    /* A bit for each class of addresses that has a module in it. */
    uint64_t address_filter[ADDRESS_FILTER_BITS / 64];
};

/* A quick test that is false for most addresses outside all modules. */
static inline bool modules_may_contain(const struct modules *modules, remote_addr address)
{
    uint64_t bit = address / ADDRESS_FILTER_GRANULE % ADDRESS_FILTER_BITS;
    return modules->address_filter[bit / 64] >> bit % 64 & 1;
}

/* False if no ELF header was found, in which case there are no segments either. */
bool module_open(struct module *module);
/* The file's bytes for the segment that holds `address`. Writable ones are as they were linked. */
struct region module_segment_at(struct module *module, remote_addr address, bool writable_too);
struct pc_cache_entry *module_pc_cache_entry(struct module *module, remote_addr pc);

/* debug_file.c */

/* The separate debug file, or NULL. Only a file with the right build ID or checksum is taken. */
struct elf_file *debug_file_find(struct module *module);
/* The compressed file of symbols in .gnu_debugdata, or NULL. */
struct elf_file *debug_file_find_mini(struct module *module);
/* Opens the file that several debug files share their common parts through. */
bool debug_file_open_alt(struct module *module, const struct elf_file *debug_file, Dwarf *dwarf,
                         struct elf_file *alt_file);

/* dynsym_from_memory.c */

struct symbol_table dynsym_from_memory(struct module *module);

/* eh_frame_index.c */

void eh_frame_index_build(struct module *module);

/* dwarf_source.c */

struct source_location {
    const char *function; /* mangled, where DWARF has that; may be NULL */
    const char *file;
    int line;
};

typedef LIST(struct source_location) source_location_list;

/* Innermost first: the inlined functions at `address`, then the one they are in. */
source_location_list source_find(struct module *module, uint64_t address, struct arena *arena);
void source_release(struct module *module);

/* demangle.c */

/* Sets the frame's two names from a symbol, which may be NULL. */
void demangle_into(struct frame *frame, const char *symbol, struct arena *arena);

#endif

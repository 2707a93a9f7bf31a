/* The definitions of `struct module` and `struct modules`, and what the files of `native` share to
 * open and symbolize a module. The state of an unwind is in unwinder.h. */
#ifndef LWPSTACK_NATIVE_MODULE_H
#define LWPSTACK_NATIVE_MODULE_H

#include <elfutils/libdw.h>

#include "elf_file.h"
#include "jit.h"
#include "loaded_images.h"
#include "lwpstack/base_address_table.h"

/* How much of the start of a file is compared to identify it. That part has the ELF headers and the
 * build ID. */
#define MODULE_HEADER_SIZE ((size_t)1024)
/* The most that is copied out of the target in one piece. */
#define MODULE_COPY_MAX_BYTES ((size_t)256 << 20)

/* What the instructions around a pc show it to be. */
enum pc_kind {
    PC_UNCLASSIFIED,
    PC_OTHER, /* none of the kinds below, so no return address */
    PC_AFTER_CALL,
    PC_SIGNAL_RETURN,
    PC_COROUTINE_ROOT,
};

/* The address at which to look up a frame's FDE, symbol and line. A call can be a function's last
 * instruction, so a return address may already belong to the next function. */
static inline remote_addr pc_for_lookup(remote_addr pc, bool interrupted)
{
    return interrupted ? pc : pc - 1;
}

/* What is cached about one pc that was seen on a stack. It lasts as long as its module's file. */
struct pc_cache_entry {
    uint64_t offset; /* the pc without the load bias */
    enum pc_kind kind;
    /* Both arrays are indexed by a native frame's `interrupted`, because pc_for_lookup differs for
     * the two cases. */
    struct symbolization {
        enum symbol_detail requested, resolved; /* each is 0 at first */
        uint64_t lookup_pc;                     /* without the load bias */
        const Elf64_Sym *symbol;
        const char *symbol_name;
        bool looked_for_method;
        LIST(struct frame) frames; /* empty until it is resolved */
    } symbolizations[2];
    struct cfi_rule *cfi_rules[2]; /* NULL until unwind_cfi.c has derived a rule */
    bool has_no_rule[2];           /* neither a table nor the function's code gives one */
    bool table_is_checked[2];      /* by cfi_check_by_code */
};

/* The start of a function and the address of its FDE, as offsets from the index's `base`. */
struct eh_frame_index_entry {
    int32_t function, fde;
};

/* A search table in the layout of the one in .eh_frame_hdr, sorted by function. */
struct eh_frame_index {
    bool built;
    remote_addr base;
    LIST(struct eh_frame_index_entry) entries;
};

/* What may be an entry of one of Python's method tables. */
struct method_entry {
    remote_addr function, name;
};

/* Tells a file from all others, and from what it was before it was rewritten. */
struct file_version {
    uint64_t device, inode, size, modified, changed;
};

/* An ELF file, and all that has been read of it. Nothing here depends on where it is loaded, so the
 * processes of a job share it. */
struct module_file {
    struct arena arena;
    const char *path;
    struct elf_file elf; /* closed if the module has no usable file or image */
    const char *build_id;

    bool debug_searched, mini_debug_searched;
    struct elf_file debug, mini_debug;
    struct source_index *source;
    const char *lines_missing;               /* see module_why_lines_missing */
    LIST(struct cython_file *) cython_files; /* see cython_lines.c */

    struct address_table pc_cache;              /* of struct pc_cache_entry, by offset */
    LIST(struct pc_cache_entry *) pending_pcs;  /* requested, and not yet resolved */
    LIST(const struct symbolization *) matched; /* one for each symbol that has matched a pc */

    struct module_cache *cache; /* NULL for an image that was copied from one target's memory */
    struct file_version version;
    size_t users;
    struct module_file *next;
};

struct module {
    struct modules *modules;
    struct arena arena;
    struct loaded_image image;
    bool mapped;
    bool reuses_address; /* it appeared within `unloaded` of its struct modules */

    struct module_file *shared; /* NULL until the module is opened */
    bool lacks_file;
    struct elf_file file;         /* a copy of the shared one, which owns it */
    remote_addr bias;             /* an address in the target minus the same address in the file */
    struct symbol_table exported; /* .dynsym */
    struct eh_frame_index eh_frame_index; /* for a file that has no .eh_frame_hdr */
    bool visited, has_python;
    bool methods_searched;
    LIST(struct method_entry) methods; /* see method_table.c */
    uint64_t check_round; /* the last round in which module_check requested the header */
};

/* One executable range of a mapped module. */
struct module_range {
    struct region range;
    struct module *module;
};

#define ADDRESS_FILTER_BITS 8192
#define ADDRESS_FILTER_GRANULE 65536

struct modules {
    struct target *target;
    struct module_cache *module_cache;
    struct arena arena;
    module_list mapped, all; /* `all` includes the unmapped modules that are not yet freed */
    LIST(struct module_range) ranges; /* in ascending order */
    uint64_t generation;              /* grows whenever a module is mapped or unmapped */
    uint64_t check_round;             /* the current round of module_check requests */
    struct region unloaded;           /* spans the code of every module that has been unmapped */
    struct jit_symbolizer jit;
    /* A Bloom filter with one hash: each granule of addresses maps to a bit, which is set if a
     * module overlaps the granule. */
    uint64_t address_filter[ADDRESS_FILTER_BITS / 64];
};

/* A quick test that is true for every address in a module, and false for most others. */
static inline bool modules_may_contain(const struct modules *modules, remote_addr address)
{
    uint64_t bit = address / ADDRESS_FILTER_GRANULE % ADDRESS_FILTER_BITS;
    return modules->address_filter[bit / 64] >> bit % 64 & 1;
}

/* The executable range of the module that holds `address`, or NULL. */
static inline const struct region *module_code_at(const struct module *module, remote_addr address)
{
    FOR_EACH (range, &module->image.code) {
        if (region_contains(range, address, 1))
            return range;
    }
    return NULL;
}

/* Opens the module's file, or else its image in memory, on the first call. False if neither is an
 * ELF file that fits the mapping; `file` is then closed and has no segments. */
bool module_open(struct module *module);
/* The PT_LOAD segment that holds `address`, or an empty region. Its `bytes` are the file's, or NULL
 * if the file is not available. A writable segment is given only with `writable_too`, and has the
 * contents that it was linked with. */
struct region module_segment_at(struct module *module, remote_addr address, bool writable_too);
/* Like module_segment_at, but a segment whose file is missing is copied from the target. */
struct region module_copy_segment(struct module *module, remote_addr address, struct arena *arena);
/* Finds the entry for `pc`, or adds an empty one. */
struct pc_cache_entry *module_pc_cache_entry(struct module *module, remote_addr pc);

/* module_files.c */

/* Returns the cache's entry for the ELF file, or NULL if that is not usable. It closes `fd`, which
 * may be negative. The caller releases the result. */
struct module_file *module_file_open(struct module_cache *cache, int fd, const char *path);
/* Returns an entry that is in no cache, and whose `elf` is closed. */
struct module_file *module_file_new(const char *path);
/* Accepts NULL. */
void module_file_release(struct module_file *file);
/* Keeps module_file_open from returning the entry again. */
void module_file_forget(struct module_file *file);
/* The DWARF of any file with this build ID, such as a copy in another container, or NULL. */
struct source_index *module_cache_find_source(const struct module_cache *cache,
                                              const char *build_id);

/* symbol_search.c */

/* The first .symtab found in the module's file, its separate debug file or its MiniDebugInfo. */
struct symbol_table module_static_symbols(struct module *module);

/* The range of the function that has `address`, according to the symbols, or an empty one. The cold
 * part of a function is none, as it is entered with the frame already made. */
struct region module_function_at(struct module *module, remote_addr address);

/* debug_file.c */

/* The module's separate debug file, or NULL. Only a file with the right build ID or checksum is
 * accepted. The module owns it. */
struct elf_file *debug_file_find(struct module *module);
/* The MiniDebugInfo file of symbols that is embedded in .gnu_debugdata, or NULL. The module owns
 * it. */
struct elf_file *debug_file_find_mini(struct module *module);
/* Opens the file that .gnu_debugaltlink names, in which dwz puts the DWARF that several debug files
 * share. `dwarf` is that of `debug_file`. The caller closes `alt_file`. */
bool debug_file_open_alt(struct module *module, const struct elf_file *debug_file, Dwarf *dwarf,
                         struct elf_file *alt_file);

/* dynsym_from_memory.c */

/* Copies the exported symbols out of the target's memory into the module's arena. Empty on
 * failure. */
struct symbol_table dynsym_from_memory(struct module *module);

/* eh_frame_index.c */

/* Fills in `module->eh_frame_index`. It stays empty if the module has no .eh_frame. */
void eh_frame_index_build(struct module *module);

/* dwarf_source.c */

struct source_location {
    const char *function; /* the mangled name if DWARF has one; may be NULL */
    const char *file;
    int line;
    const char *directory; /* that of the compilation, which a relative `file` starts at; or NULL */
    int function_line;     /* where a function of Cython begins; else 0 */
};

typedef LIST(struct source_location) source_location_list;

/* The source locations at `address`, which is without the load bias. They are innermost first: the
 * inlined functions, then the function that holds them. Empty if no DWARF covers the address. The
 * list is in `arena`, and the strings last as long as the module. */
source_location_list source_find(struct module *module, uint64_t address, enum symbol_detail detail,
                                 struct arena *arena);
/* Both accept NULL. The DWARF is freed when the last file that uses it has released it. */
bool source_index_has_dwarf(const struct source_index *source);
void source_index_release(struct source_index *source);

/* compiled_names.c. Each returns the function's Python name, or NULL if it has none. */

/* `module` is the path of the function's file, or NULL. */
const char *cython_name(const char *symbol, const char *module, struct arena *arena);
const char *numba_name(const char *demangled, struct arena *arena);

/* cython_lines.c */

/* If the frame is of Cython's code and the generated C file is at hand, gives it the file and the
 * line of the Cython source. */
void cython_map_line(struct module *module, const struct source_location *location,
                     struct frame *frame);

/* demangle.c */

/* Sets the frame's `function` and `full_function` from `symbol`, unless that is NULL or empty. */
void demangle_into(struct frame *frame, const char *symbol, struct arena *arena);

#endif

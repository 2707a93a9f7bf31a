/* The target's machine code: its ELF modules, unwinding, names and source lines. Nothing here
 * stops a thread or knows of Python. */
#ifndef LWPSTACK_NATIVE_H
#define LWPSTACK_NATIVE_H

#include "lwpstack/model.h"
#include "lwpstack/target.h"

/* Modules. A module's file is opened when it is first needed. */

struct modules;
struct module;

typedef LIST(struct module *) module_list;

/* Debug information that has been opened, by build ID. It is large, so processes share it. */
struct debug_info_cache;

struct debug_info_cache *debug_info_cache_new(void);
void debug_info_cache_free(struct debug_info_cache *debug_info);

/* Takes the modules from the target's mappings. `debug_info` must outlive them. */
struct modules *modules_new(struct target *target, struct debug_info_cache *debug_info);
void modules_free(struct modules *modules);
/* Follows a refresh of the mappings. Modules that have gone stay valid until the next sweep. */
void modules_refresh(struct modules *modules);
void modules_free_unmapped(struct modules *modules);
/* Grows whenever a module comes or goes. */
uint64_t modules_generation(const struct modules *modules);
/* Those that are mapped, by address. */
const module_list *modules_list(const struct modules *modules);
struct module *modules_find(const struct modules *modules, remote_addr address);

bool module_is_mapped(const struct module *module);
/* Has the next refresh open it anew: a file can be rewritten and keep its inode. */
void module_invalidate(struct module *module);
const char *module_path(const struct module *module);
struct loaded_module module_describe(struct module *module);
/* Where it is linked to begin. That is 0 but for a program with a fixed address. */
remote_addr module_link_address(struct module *module);
/* Whether it was opened, and only its image in memory was to be had, with its exported names. */
bool module_lacks_file(const struct module *module);
/* Whether `address` is in the module's writable data. */
bool module_has_data_at(struct module *module, remote_addr address);
bool module_has_static_symbols(struct module *module);
/* The address of a section, or 0. */
remote_addr module_section(struct module *module, const char *name);
/* Looks up `count` names in one pass, and leaves 0 for those it does not define. With
 * `exported_only`, the larger table of static symbols is not read. */
void module_find_symbols(struct module *module, const char *const *names, size_t count,
                         bool exported_only, remote_addr *addresses);

/* The variable that holds `address`, with the offset into it if it is larger than `size`. NULL if
 * there is none. */
const char *modules_name_variable(struct modules *modules, remote_addr address, size_t size,
                                  struct arena *arena);

/* Every address that an instruction among the first `size` bytes of `function` may refer to.
 * Most are noise: the caller must check what it finds there. */
address_list insn_referenced_addresses(struct target *target, remote_addr function, size_t size,
                                       struct arena *arena);
/* For a function that only returns a global pointer: that variable's address. Otherwise 0. */
remote_addr insn_returned_variable(struct target *target, remote_addr function);

/* Unwinding. */

/* One activation on the machine's stack. With inlining it stands for several frames. */
struct native_frame {
    remote_addr pc, sp;
    struct module *module; /* NULL outside all modules */
    bool interrupted;      /* `pc` is the next instruction to run, not a return address */
    bool guessed;          /* this call, or one inside it, was found without unwind tables */
    bool generated;        /* its code is from no ELF file */
    const struct frame *generated_frame; /* once it has been named */
    bool signal_return; /* the trampoline between a handler and the code it interrupted */
};

struct native_stack {
    LIST(struct native_frame) frames; /* innermost first */
    const char *truncated;            /* why it ends before its root */
    bool on_coroutine;                /* its root is that of a coroutine, not of the thread */
    bool lacked_register;             /* it needed one that a sleeper does not show */
    bool read_outside_copy;           /* it needed stack memory that was not copied */
    bool met_unknown_code;            /* it came to an address in no executable mapping */
};

struct unwind_input {
    const struct lwp *lwp;
    struct region stack;
    /* For a thread that is still held or asleep: the time until which memory outside the copy may
     * be read. Otherwise 0. */
    int64_t in_place_until;
    /* Reads a word outside the copy through the stopped thread. If NULL, target_read does that. */
    bool (*peek_word)(pid_t tid, remote_addr from, uint64_t *word);
};

struct unwinder;

struct unwinder *unwinder_new(struct target *target, struct modules *modules);
void unwinder_free(struct unwinder *unwinder);
struct native_stack unwind(struct unwinder *unwinder, const struct unwind_input *input,
                           struct arena *arena);

typedef LIST(struct region) region_list;

/* The functions that refer to a constant with `text` in it, and their other parts. No bytes. */
region_list find_string_xrefs(struct unwinder *unwinder, struct module *module, const char *text,
                              struct arena *arena);

/* Proofs that the modules on a stack are the ones that the mappings named. Zeroed, it is empty. */
struct module_check {
    module_list modules;
    LIST(struct remote_read) copies;
    size_t copied;
};

/* These two are called while the threads stand still: the first for each, then the second. */
void module_check_request(struct module_check *module_check, struct modules *modules,
                          remote_addr pc, const struct region *stack, struct arena *arena);
void module_check_read(struct module_check *module_check, struct modules *modules);
/* After unwinding: the modules in whose place something else was found. */
module_list module_check_find_replaced(const struct module_check *module_check,
                                       struct arena *arena);
/* Whether one of the stack's calls is in a refuted module, or where the last refresh found a module
 * gone or a new one. */
bool native_stack_is_stale(const struct native_stack *stack, const struct modules *modules,
                           const module_list *replaced);

/* Names. They are asked for first and then found together, in one pass over each module. */

void symbolize_request(struct modules *modules, struct native_stack *stack);
void symbolize_resolve(struct modules *modules, bool with_lines);
/* The frames of a call, innermost first: those inlined into it, then its own. Their `guessed` and
 * `plumbing` are not set, and their texts last as long as their module or, for generated code,
 * until the next request. */
size_t symbolize_result(const struct native_frame *native_frame, const struct frame **frames);

#endif

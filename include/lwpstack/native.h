/* The target's machine code: finds its ELF modules, unwinds a thread's stack into native frames,
 * and symbolizes those frames with function names and source lines. Nothing here stops a thread or
 * knows of Python: capture.h supplies the registers and the stack copy, and merges the Python
 * frames in. */
#ifndef LWPSTACK_NATIVE_H
#define LWPSTACK_NATIVE_H

#include "lwpstack/base_work_item.h"
#include "lwpstack/model.h"
#include "lwpstack/target.h"

/* Modules. A module is one loaded copy of an ELF file, or the vDSO. Its file is opened when it is
 * first needed. */

struct modules;
struct module;

typedef LIST(struct module *) module_list;
typedef LIST(struct region) region_list;

/* The opened files, with their symbols and DWARF. All the targets of a job share one cache. */
struct module_cache;

struct module_cache *module_cache_new(void);
void module_cache_free(struct module_cache *module_cache);

/* Makes an empty set of modules. `target` and `module_cache` must outlive it. */
struct modules *modules_new(struct target *target, struct module_cache *module_cache);
void modules_free(struct modules *modules);
/* Updates the set from the target's mappings, in a tracer. A module that is no longer mapped stays
 * valid until modules_free_unmapped. */
void modules_refresh(struct modules *modules);
void modules_free_unmapped(struct modules *modules);
/* A counter that grows whenever a module is mapped or unmapped. */
uint64_t modules_generation(const struct modules *modules);
/* The mapped modules, in order of address. A refresh changes the list. */
const module_list *modules_list(const struct modules *modules);
/* The module whose code holds `address`, or NULL. */
struct module *modules_find(const struct modules *modules, remote_addr address);

bool module_is_mapped(const struct module *module);
/* Makes the next refresh replace the module even if its mapping is unchanged. This is needed
 * because a file can be rewritten and keep its inode. */
void module_invalidate(struct module *module);
const char *module_path(const struct module *module);
/* The module's path, build ID and load bias. The strings belong to the module. */
struct loaded_module module_describe(struct module *module);
/* The address at which the module was linked to begin. It is 0 except for an executable that is not
 * position-independent. */
remote_addr module_link_address(struct module *module);
/* Whether the module's file could not be opened, so that its image in memory is read instead, which
 * has only the exported symbols. False until the module is first used. */
bool module_lacks_file(const struct module *module);
/* Why source lines that the module's DWARF should have given could not be read, or NULL. */
const char *module_why_lines_missing(const struct module *module);
/* Whether `address` is in the module's writable data. */
bool module_has_data_at(struct module *module, remote_addr address);
/* Whether the module, or a debug file for it, has symbols for its static functions. */
bool module_has_static_symbols(struct module *module);
/* The section's address in the target, or 0 if there is no such section. */
remote_addr module_section(struct module *module, const char *name);
/* The range of the static variables that start as zero. It has no bytes. */
struct region module_bss(struct module *module);
/* Copies the module's writable data out of the target, with or without the part that module_bss
 * gives. Each region begins at the address of a word. */
region_list module_copy_data(struct module *module, bool with_bss, struct arena *arena);
/* Returns true the first time that it is called for the module. */
bool module_take_first_visit(struct module *module);
/* Says that the module holds an interpreter, and so has method tables, even if it exports nothing.
 */
void module_set_has_python(struct module *module);
/* Looks up `count` names in one pass and stores their addresses, or 0 for a name that the module
 * does not define. With `exported_only`, the larger .symtab is not read. */
void module_find_symbols(struct module *module, const char *const *names, size_t count,
                         bool exported_only, remote_addr *addresses);

/* The name of the global or static variable that holds `address`, or NULL. If the variable is
 * larger than `size` bytes, the offset is appended, as in "table+0x40". */
const char *modules_name_variable(struct modules *modules, remote_addr address, size_t size,
                                  struct arena *arena);

/* Unwinding. */

/* One physical frame. With inlining it stands for several `struct frame`s. */
struct native_frame {
    remote_addr pc, sp;
    struct module *module; /* NULL outside all modules */
    bool interrupted;      /* `pc` is the next instruction to run, not a return address */
    bool guessed;          /* this frame, or an inner one, was found without unwind tables */
    bool generated;        /* the code is in no ELF file, as with a JIT compiler */
    const struct frame *generated_frame; /* for generated code; set by symbolize_request */
    bool signal_return;   /* the trampoline between a handler and the code it interrupted */
    bool is_unknown;      /* it has no pc: that was in a register which /proc does not show */
    bool starts_greenlet; /* a greenlet begins here, so this is the outermost frame */
};

struct native_stack {
    LIST(struct native_frame) frames; /* innermost first */
    const char *truncated;            /* why the stack ends before its root, or NULL */
    bool on_coroutine;                /* the root is a coroutine's, not the thread's */
    bool lacked_register; /* a step needed an unknown register, as for a sleeping thread */
    bool searched_stack;  /* that register did not follow from the code, and was searched for */
    bool confirmed; /* the frames were guessed, and a stop of another thread has confirmed them */
    bool read_outside_copy; /* a step needed stack memory that was not copied */
    bool met_unknown_code;  /* a pc was in no known executable mapping */
};

struct unwind_input {
    const struct lwp *lwp; /* the thread, with its registers */
    struct region stack;   /* the copy of its stack */
    /* To unwind in place, while the thread is still stopped or asleep: the deadline, by clock_now,
     * for reading memory outside the copy. Otherwise 0, and only the copy is used. */
    int64_t in_place_until;
    /* Reads a word outside the copy, with ptrace on the stopped thread. If NULL, target_read is
     * used. */
    bool (*peek_word)(pid_t tid, remote_addr from, uint64_t *word);
};

struct unwinder;

/* `target` and `modules` must outlive the unwinder. */
struct unwinder *unwinder_new(struct target *target, struct modules *modules);
void unwinder_free(struct unwinder *unwinder);
/* Unwinds one thread. If a step fails, the result has the frames found so far and `truncated` says
 * why. The result lives in `arena` and points to modules. */
struct native_stack unwind(struct unwinder *unwinder, const struct unwind_input *input,
                           struct arena *arena);

/* The range of the function that has `address`, according to the unwind tables, or an empty one. */
struct region unwinder_function_at(struct unwinder *unwinder, remote_addr address);

/* Ends each stack at a frame that is in one of these ranges of code. The memory beyond the root of
 * a greenlet holds whatever another greenlet has left there. */
void unwinder_set_greenlet_roots(struct unwinder *unwinder, const region_list *roots);

/* Finds the functions that refer to a string constant containing `text`, along with their hot or
 * cold parts. The regions are address ranges only: their `bytes` are NULL. */
region_list find_string_xrefs(struct unwinder *unwinder, struct module *module, const char *text,
                              struct arena *arena);

/* Detects a library that was replaced between the reading of the mappings and the capture, by
 * copying the ELF header of each module that a stack may refer to. Zeroed, it is empty. */
struct module_check {
    module_list modules;
    LIST(struct remote_read) copies; /* the header of each of `modules` */
    size_t copied;                   /* how many of `copies` have been read */
};

/* Each header is read once in a round, so every thread of a round must stand still by now. */
void module_check_begin_round(struct modules *modules);
/* Queues a read of the header of each module that the pc, the link register or a word of `stack`
 * points into. Call it for each thread, while the threads stand still. */
void module_check_request(struct module_check *module_check, struct modules *modules,
                          const struct registers *registers, const struct region *stack,
                          struct arena *arena);
/* Makes the queued reads. The threads must not have run since their stacks were copied. */
void module_check_read(struct module_check *module_check, struct modules *modules);
/* The modules whose header in memory was unreadable or differs from their file. Call it after
 * unwinding, which opens the files. */
module_list module_check_find_replaced(const struct module_check *module_check,
                                       struct arena *arena);
/* Whether a frame of `stack` is in a module of `replaced`, in a module that the last refresh found
 * unmapped, or at an address where that refresh found a new module. */
bool native_stack_is_stale(const struct native_stack *stack, const struct modules *modules,
                           const module_list *replaced);
/* The number of frames, from the innermost, before the first whose module was loaded where others
 * have been seen to be unloaded. A check proves such a module only if the thread is held during it,
 * as another thread could swap the library between a perf sample and the check. */
size_t native_stack_count_before_reused_address(const struct native_stack *stack);

/* Symbolization. Frames are requested first and then resolved together, in one pass over the symbol
 * tables of each module. */

/* How much is looked up about a frame. Each kind includes those before it. */
enum symbol_detail {
    DETAIL_NAMES = 1, /* from the symbol tables alone */
    DETAIL_INLINED,   /* the inlined functions from DWARF, and the line of all but the innermost */
    DETAIL_LINES,
};

/* Adds what a helper thread can do towards the module's source lines, unless any has been looked
 * up: unpacking its DWARF or, if that is not packed, indexing the unit that has the address `code`.
 */
void module_plan_dwarf(struct module *module, remote_addr code, work_item_list *items,
                       struct arena *arena);
/* Queues the frame, unless it is known in that much detail. Generated code is symbolized at once.
 */
void symbolize_request(struct modules *modules, struct native_frame *frame,
                       enum symbol_detail detail);
/* Symbolizes all queued frames. */
void symbolize_resolve(struct modules *modules);
/* Names those resolved frames of `stack` that have no symbol and are builtins of Python. */
void symbolize_builtins(struct unwinder *unwinder, const struct native_stack *stack);
/* Sets `*frames` to the symbolized frames of a native frame, and returns their number. They are
 * innermost first: the inlined functions, then the function that holds them. Their `address`,
 * `guessed` and `plumbing` are not set. They last as long as their module or, for generated code,
 * until the next round of requests. */
size_t symbolize_result(const struct native_frame *native_frame, const struct frame **frames);

#endif

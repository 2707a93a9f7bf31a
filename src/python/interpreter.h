/* The state of an interpreter, and the readers of CPython's objects that the files of this folder
 * share. Other folders use lwpstack/python.h, and the offsets of each version are in layout.h.
 *
 * Strings and lists that these functions return are in the interpreter's `read_arena`. */
#ifndef LWPSTACK_PYTHON_INTERPRETER_H
#define LWPSTACK_PYTHON_INTERPRETER_H

#include "known_stacks.h"
#include "layout.h"
#include "lwpstack/base_address_table.h"
#include "lwpstack/python.h"

#define WORD_SIZE ((int64_t)sizeof(remote_addr))
/* From 3.6, bytecode consists of code units of two bytes: an opcode and its argument. */
#define CODE_UNIT_SIZE 2

/* The fields of a code object, copied once in each read session. */
struct pycode {
    remote_addr address;
    const char *name, *qualname, *file;
    enum origin origin;
    int first_line;
    int64_t first_traceable, size; /* in bytes of bytecode; only from 3.11 */
    struct reader lines;           /* the encoded line table */
};

/* The fields of a PyThreadState. */
struct pythread_state {
    remote_addr address, interp;
    /* The thread pointers of the thread that it records, and of the one that runs it. The second is
     * 0 if that is an unknown other thread. */
    remote_addr creator, thread_pointer;
    remote_addr top;    /* the innermost frame; in 3.11 and 3.12, the innermost cframe */
    remote_addr cframe; /* 0 in a version that has no cframes */
    size_t order;       /* its index in CPython's lists, which have the newest state first */
};

/* A thread state that another thread runs than the one that it records. */
struct borrowed_state {
    remote_addr address, creator, thread_pointer; /* as in struct pythread_state */
    uint64_t confirmations; /* how often it has been found on that thread again */
};

/* The symbols that are looked up in the interpreter. find_interpreter.c has their names. */
enum python_symbol {
    SYMBOL_GET_VERSION,
    SYMBOL_INTERPRETER_HEAD,
    SYMBOL_RELEASE_LOCK,
    SYMBOL_FINI_THREADS,
    SYMBOL_NARROW_UNICODE,
    SYMBOL_RELEASE_IMPORT_LOCK,
    SYMBOL_PYPY,
    /* The symbols above are functions, and those below are variables. */
    SYMBOL_VERSION_NUMBER,
    SYMBOL_RUNTIME,
    SYMBOL_CURRENT_THREAD,
    SYMBOL_FINALIZING,
    SYMBOL_TYPE_TYPE,
    SYMBOL_CODE_TYPE,
    SYMBOL_FRAME_TYPE,
    SYMBOL_COUNT,
};

/* The result of a search of sys.modules, which holds until that changes its size. */
struct imported_module {
    const char *name;
    uint64_t module_count;
    remote_addr globals; /* 0 if it has not been imported */
};

/* An index of the main interp's sys.modules. It holds while the first three fields stay the same.
 */
struct module_index {
    remote_addr table;
    uint64_t slots, module_count;
    uint8_t *name_lengths; /* for each slot of the table, modulo 256 */
    struct arena arena;
};

/* What is known of the greenlet extension. */
struct greenlet_extension {
    bool is_loaded;
    uint64_t searched_generation; /* modules_generation at the last search for its file */
    region_list roots;            /* the code of the function in which each greenlet begins */
    const char *version;          /* NULL until the module has been imported */
    int64_t next_search;          /* for the version */
    remote_addr type;             /* 0 unless the layout of that version is known */
    bool has_impl;
    /* For repeated searches: the blocks of memory in which greenlets have been found, and the
     * address from which the rest is next searched. */
    struct address_table known_blocks;
    address_list blocks;
    remote_addr search_from;
    bool was_searched;
};

/* One copy of CPython in the target. Each of its PyInterpreterStates is called an `interp`. */
struct interpreter {
    struct target *target;
    struct unwinder *unwinder;
    struct module *module;
    struct arena arena;                /* for data that outlives a read session */
    remote_addr symbols[SYMBOL_COUNT]; /* 0 for a symbol that is not defined */
    bool lacks_symbols;                /* `symbols` has only what data_search.c has found */
    bool is_in_use;
    int64_t next_data_search;
    const char *version, *unreadable_reason;
    struct layout layout;
    remote_addr interp_list_head; /* the variable that points to the first interp */
    /* Before 3.7: the static variables that may be parts of the GIL, or point to it. */
    address_list gil_variables;
    /* In a stripped interpreter: the code of the evaluator and of the garbage collector, with their
     * cold parts and clones. */
    region_list evaluators, collectors;
    remote_addr threading_active; /* the main interp's threading._active, once it is found */
    struct known_stacks known_stacks;
    /* The folders of the standard library, each with a final slash. It is empty until the
     * interpreter has imported os. */
    text_list stdlib_folders;
    bool is_bundled; /* the standard library's files have relative names, as with PyInstaller */
    int64_t next_stdlib_search;
    LIST(struct imported_module) imported;
    struct module_index module_index;
    struct greenlet_extension greenlets;
    LIST(struct borrowed_state) borrowed;
    bool states_migrate;   /* a borrowed state has been seen to pass to another thread */
    int64_t suspect_until; /* see python_suspect_borrowed_states */

    struct page_cache *session_pages, *side_pages; /* for read sessions, and for side reads */
    struct page_cache *frame_pages; /* for a running thread's frames; renewed for each read */

    /* The current read session. The tracer can be killed in any read of the target, and the arena
     * may then be cleared with the session still open. So these fields own no memory, and
     * python_end_read resets them without following any pointer into the arena. */
    struct page_cache *pages; /* `session_pages` or `side_pages` */
    /* The two are the same, except while one of many tasks is read in an arena of its own. What is
     * cached for the session is always in the second. */
    struct arena *read_arena, *session_arena;
    address_list interps;               /* the main interp is the last */
    LIST(struct pythread_state) states; /* those with frames, sorted by thread pointer */
    address_list thread_pointers;       /* one for each of `states`, filled in on demand */
    address_list frameless_threads;     /* the thread pointers of the states without frames */
    bool states_truncated;              /* a list of interps or of thread states is corrupt */
    address_list gil_holders;           /* thread pointers */
    address_list gil_futexes; /* the semaphores or condition variables that GIL waiters sleep on */
    struct address_table codes; /* of struct pycode */
    struct address_table type_names, type_slots, wait_rules, code_tables;
    struct address_table reprs; /* of strings */
    int64_t locals_time;        /* the time spent so far on reading locals */
    uint64_t read_cost;         /* how much of READ_BUDGET is spent */
};

/* objects.c */

/* Each list that is followed has a length limit, but in corrupt memory the limits of nested lists
 * multiply. So all reads of a session fail once it has spent this budget, at about one unit for
 * each field. A stack of a million frames costs a quarter of it. */
#define READ_BUDGET 64000000

/* A handle for reading the fields of one object, or other structure, in the target. After a failed
 * read, `failed` stays set and every read gives 0, so that a series of reads needs only one check.
 * The handle of a NULL pointer has failed from the start. */
struct object {
    struct interpreter *interpreter;
    remote_addr address;
    bool failed;
    bool running; /* it is read through `frame_pages`, and so is what object_follow gives */
};

static inline struct object object_at(struct interpreter *interpreter, remote_addr address)
{
    return (struct object){.interpreter = interpreter, .address = address, .failed = !address};
}

/* Reads an unsigned field of `width` bytes, at most 8. */
uint64_t object_field(struct object *object, int64_t offset, size_t width);
/* Reads a field of the size of a pointer, which may also be a Py_ssize_t. */
remote_addr object_pointer(struct object *object, int64_t offset);
int32_t object_int(struct object *object, int64_t offset);
/* The object that a field points to. */
struct object object_follow(struct object *object, int64_t offset);
/* Like object_follow, for a slot of a frame, where the pointer may have tag bits. */
struct object object_follow_slot(struct object *frame, int64_t offset);
/* Sets `failed` unless the object's type is `type`. */
void object_expect_type(struct object *object, remote_addr type);

/* Bits of tp_flags. CPython's names for them begin with Py_. */
enum {
    TPFLAGS_INLINE_VALUES = 1 << 2,
    TPFLAGS_MANAGED_DICT = 1 << 4,
    TPFLAGS_HEAPTYPE = 1 << 9,
    TPFLAGS_INT_SUBCLASS = 1 << 23, /* on 2.7 only */
    TPFLAGS_LONG_SUBCLASS = 1 << 24,
    TPFLAGS_BYTES_SUBCLASS = 1 << 27,
    TPFLAGS_UNICODE_SUBCLASS = 1 << 28,
    TPFLAGS_DICT_SUBCLASS = 1 << 29,
};

#define TPFLAGS_TYPE_SUBCLASS (UINT64_C(1) << 31)

/* Reads the NUL-terminated string at `text`, up to 100 bytes. Returns NULL if that fails. */
const char *object_c_string(struct object text);

/* A copy of the first characters of a str, a bytes or 2.7's unicode. */
struct pystring {
    struct reader data;
    size_t width;    /* of a character, in bytes */
    uint64_t length; /* of the whole string, in characters */
    bool is_utf16;   /* it may have surrogate pairs, as in a narrow build of 2.7 */
};

/* Copies at most `max_length` characters. Set `is_bytes` for a bytes, or 2.7's str. */
struct pystring object_read_string(struct object *object, bool is_bytes, size_t max_length);
/* Consumes one character and returns its code point. A surrogate pair counts as one character. */
uint32_t pystring_next_char(struct pystring *string);
/* Reads a string as a C string: a unicode string as UTF-8, and bytes as they are. A very long one
 * is truncated with an ellipsis. Returns NULL and sets `failed` if it cannot be read. */
const char *object_text(struct object *object, bool is_bytes);

/* The text of a str, a bytes or 2.7's unicode, or NULL for any other object. */
const char *object_as_text(struct object object);

/* A copy of a PyLongObject. Each digit has 30 bits in four bytes, and the lowest comes first. */
struct pylong {
    bool negative;
    uint64_t length;      /* in digits */
    struct reader digits; /* empty if there are more than `max_length` */
};

struct pylong object_read_long(struct object *object, size_t max_length);

/* The value of a non-negative int that fits into 64 bits, such as a thread's ident. Returns 0 if
 * the object is not an int. */
remote_addr object_as_uint(struct object object);
/* The value of an int from 0 to INT64_MAX, or -1 for any other object, even a bool. */
int64_t object_as_count(struct object object);
/* The value of a float or of a non-negative int, and otherwise 0. */
double object_as_number(struct object object);
/* A positive number of seconds as a duration, and otherwise 0. */
int64_t object_as_duration(struct object seconds);
/* Whether the object is a str that equals `text`, which must be ASCII and at most 100 bytes long.
 */
bool object_text_equals(struct object object, const char *text);

/* types.c */

typedef LIST(struct object) object_list;

/* Whether a word could point to an object. Asking this first saves reads that would fail. */
bool address_may_be_object(remote_addr address);
/* The object's type, or a failed object if ob_type does not point to a type. */
struct object object_type(struct object object);
/* The tp_flags of the object's type, or 0 if it is not a valid object. */
uint64_t object_type_flags(struct object object);
/* The tp_name of the object's type, or NULL if it is not a valid object. */
const char *object_type_name(struct object object);
/* Whether the object's type has this name and is a static type, not a class of the same name. */
bool object_is_builtin(struct object object, const char *name);
bool object_is_none(struct object object);
/* Whether the object's type or one of its first bases has this name, with or without a module. */
bool object_has_class(struct object object, const char *name);
/* Whether the object's type or one of its first bases is `wanted`. */
bool object_is_instance(struct object object, remote_addr wanted);
/* A type and all that derive from it. The list is empty if `root` is not a type. */
address_list type_with_subclasses(struct object root);
/* The value of one of the __slots__ of an instance, or a failed object. */
struct object object_slot(struct object instance, const char *name);
/* The name of the slot in which an instance has this object, or NULL. */
const char *object_slot_holding(struct object instance, remote_addr value);
/* The objects that the C fields and the slots of an instance point to. This is for classes that
 * Cython has compiled, whose fields have no names in memory. */
object_list object_fields(struct object instance);
/* Those, and then its attributes. */
object_list object_members(struct object instance);
/* The first of those for which object_has_class holds, or a failed object. */
struct object object_member_of_class(struct object instance, const char *name);

/* code_objects.c */

/* Returns NULL if there is no valid code object at `address`. The result is cached for the read
 * session. */
const struct pycode *pycode_read(struct interpreter *interpreter, remote_addr address);
/* Decodes the frame at `object`. Returns false if it is not a valid frame. `*complete` is set to
 * false for a frame that is still being set up, which CPython leaves out of its own tracebacks. */
bool pyframe_read(struct object *object, struct pyframe *frame, bool *complete);
/* The frame of a generator or a coroutine, or a failed object if that is running or has finished.
 * Sets `*state` in the versions that record one. */
struct object pyframe_of_generator(struct object *generator, int *state);
/* From 3.12: whether this is an entry frame, the placeholder that each evaluator puts on its native
 * stack. */
bool pyframe_is_entry(struct object *frame);

/* Where a frame is in its chain. */
enum pyframe_role {
    PYFRAME_INNERMOST,
    PYFRAME_CALLS_INLINE, /* its callee runs in the same evaluator */
    PYFRAME_CALLS_NATIVE, /* its callee runs in another evaluator */
};

/* Whether the frame looks as one in that role does while it runs, and not as one that has returned
 * or yielded. Either answer can be wrong, so this only sifts the reads of a running thread. */
bool pyframe_looks_live(struct object *frame, enum pyframe_role role);

/* frames.c */

/* Reads the thread's frames as they are now, in one batch where it can. Code objects, and the list
 * of the thread's states, are those of the session. Sets `*live` if every frame looks live, and the
 * innermost one is still that after the read. */
struct pystack frames_read_running(struct interpreter *interpreter, remote_addr thread_pointer,
                                   bool *live);

/* The part of a native stack that has been copied to the heap: `size` bytes from `start`. */
struct saved_stack {
    remote_addr start, copy;
    uint64_t size;
};

/* Reads the frames of a suspended greenlet, from the frame object `top` outwards. */
struct pystack frames_read_suspended(struct object top, const struct saved_stack *saved,
                                     bool with_locals);

/* containers.c */

/* An iterator over the items of a dict, or the members of a set. If the container has the wrong
 * type or cannot be read, the iterator is empty. */
struct container_iter {
    struct object entries, values;
    bool split; /* the values are in `values`, not in the entries */
    bool is_set;
    size_t entry_size, key_offset;
    uint64_t next_index, count; /* of entries, empty ones included */
    struct object key, value;   /* the current item; a set's member is `key` */
};

struct container_iter container_iter_dict(struct object dict);
struct container_iter container_iter_set(struct object set);
/* Iterates over the __dict__ of an instance, even if CPython has not made a real dict for it. */
struct container_iter container_iter_attributes(struct object instance);
/* Moves to the next item. Returns false at the end. */
bool container_next(struct container_iter *iter);
/* The value for the str `key`, or a failed object if there is none. */
struct object container_find(struct container_iter iter, const char *key);
/* The attribute that an instance itself has under this name, or a failed object. */
struct object object_attribute(struct object instance, const char *name);

/* Up to `limit` items of a list, a tuple, a deque or a SimpleQueue. Any other object has none. */
object_list container_items(struct object sequence, size_t limit);
/* Like container_items, but also for the members of a set and the values of a dict. */
object_list container_values(struct object container, size_t limit);

/* imports.c */

bool imports_is_main_interp(struct object interp);
/* The dict of a module that `interp` has imported, or a failed object. */
struct object imports_globals_in(struct object interp, const char *module);
/* The global `name` of a module that `interp` has imported, or a failed object. */
struct object imports_global_in(struct object interp, const char *module, const char *name);
/* Like those two, for the main interp, and with a cache. `module` must be a constant. */
struct object imports_globals(struct interpreter *interpreter, const char *module);
struct object imports_global(struct interpreter *interpreter, const char *module, const char *name);

/* repr.c */

/* The object as repr() would show it, shortened to about one line. Never NULL. */
const char *object_repr(struct object object);

/* frame_slots.c */

struct pyvariable {
    struct object name, value;
    bool is_argument; /* as in struct variable */
};

typedef LIST(struct pyvariable) pyvariable_list;

/* The frame's arguments and local variables that have a value, with cells dereferenced. The list is
 * empty for the body of a module or a class. */
pyvariable_list frame_slots_variables(struct object frame, const struct pycode *code);
/* The value of one argument or local variable, or a failed object. */
struct object frame_slots_find_variable(struct interpreter *interpreter,
                                        const struct pyframe *frame, const char *name);
/* A handle for the bottom of the frame's value stack. `*slot_count` is set to the stack's capacity,
 * not to the number of slots in use. */
struct object frame_slots_value_stack(struct interpreter *interpreter, const struct pyframe *frame,
                                      int64_t *slot_count);
/* The address just above the value stack of a suspended generator or coroutine. */
remote_addr frame_slots_top(struct object frame);
/* How many slots at the bottom of the value stack belong to the blocks, such as `with` and `try`,
 * that the frame is in. */
int64_t frame_slots_block_depth(struct interpreter *interpreter, const struct pyframe *frame);
/* The frame's co_names: the names of the globals and attributes that its code uses. CPython interns
 * them, so they can be compared by address. */
address_list frame_slots_code_names(struct interpreter *interpreter, const struct pyframe *frame);

/* Whether the frame's code uses this name for a global or an attribute. */
bool frame_slots_uses_name(struct interpreter *interpreter, const struct pyframe *frame,
                           const char *name);
/* The globals that the frame's code uses. */
pyvariable_list frame_slots_used_globals(struct interpreter *interpreter,
                                         const struct pyframe *frame);
/* The frame's variables. Those of a module's top-level code are the globals that it uses. */
pyvariable_list frame_slots_scope(struct interpreter *interpreter, const struct pyframe *frame);
/* Whether the frame is inside a `try` or a `with` block, or before 3.8 perhaps only in a loop. */
bool frame_slots_is_in_block(struct interpreter *interpreter, const struct pyframe *frame);

struct pymethod {
    const char *name;
    struct object self; /* a failed object if the callable is not bound */
};

/* Reads the name and the `self` of a callable. The name is NULL unless it is a function or a
 * method. */
struct pymethod pymethod_read(struct object callable);
/* Reads only the `self`, which is faster. */
struct object pymethod_self(struct object callable);

/* with_blocks.c. A generator that contextlib has made a manager of, or that an `async for` iterates
 * over, holds its locks on its user's behalf, so these functions include the blocks that such a
 * generator is in. */

/* The context managers of the blocks that a frame is in, while it is in a call. */
object_list with_blocks_managers(struct interpreter *interpreter, const struct pyframe *frame);
/* The same for a suspended coroutine. `awaited` is the next frame of its chain, or NULL. */
object_list with_blocks_coroutine_managers(struct interpreter *interpreter,
                                           const struct pyframe *frame,
                                           const struct pyframe *awaited);
/* The manager of the block that the frame is just entering, or a failed object. */
struct object with_blocks_being_entered(struct interpreter *interpreter,
                                        const struct pyframe *frame);
/* The stack with those generators after each frame. */
struct pystack with_blocks_holding_frames(struct interpreter *interpreter,
                                          const struct pystack *stack);

/* locks.c */

enum pylock_kind pylock_kind_of(struct object object);
/* Returns `object` if it is a lock, its lock if it is a Condition or a lock of multiprocessing, and
 * otherwise a failed object. */
struct object pylock_underlying(struct object object);
/* The lock that the stack's call of Condition.wait has released, or 0. */
remote_addr pylock_released_by_wait(struct interpreter *interpreter, const struct pystack *stack);

/* stdlib.c */

/* Whose code the file with this name is. */
enum origin stdlib_origin_of(const struct interpreter *interpreter, const char *file);
/* Like frame_is, for a frame that has not been converted. */
bool pyframe_is(const struct pyframe *frame, const char *file, const char *function);

/* bundles.c */

/* Whose code a file of a bundle is. Its name is relative to the folder that it was imported from.
 */
enum origin bundle_origin_of(const char *file);

/* library_waits.c */

/* What a wait inside this frame's function is for, or ROLE_NONE. */
enum wait_role library_wait_role_of(const struct pyframe *frame);

/* torch.c */

/* The PID of the worker whose batch the DataLoader's iterator needs next, or else of all workers.
 */
id_list torch_awaited_workers(struct object iterator);

/* reach.c */

/* The descriptor of a file, a socket or a connection, or -1 for any other object. */
int object_descriptor(struct object object);

/* locals.c */

/* Empties the cache of reprs, and resets the time spent on locals. */
void locals_reset(struct interpreter *interpreter);
/* The frame's variables with the reprs of their values, or NULL if it has none. */
const struct variable_list *locals_read(struct object frame, const struct pycode *code);

/* thread_names.c */

/* The name of a threading.Thread, or NULL if it has none that was given to it. */
const char *thread_names_read(struct object thread);

/* object_search.c */

/* Like python_name_object, but never by a variable of the standard library. */
const char *python_name_in_user_code(struct interpreter *interpreter, const struct pystack *stack,
                                     remote_addr object);

/* thread_states.c */

/* Begins a side read, which is a read outside any session. It ends an open session and lists only
 * the interps. It has a page cache of its own, so that the next session still prefetches the pages
 * that the last one used. python_end_read ends it. */
void side_read_begin(struct interpreter *interpreter, struct arena *arena);
/* Fills in `states`, as python_begin_read does, unless that has been done. */
void thread_states_list(struct interpreter *interpreter);
/* Orders `states` by thread, once their thread pointers are set. */
void thread_states_sort(struct interpreter *interpreter);
/* Reads the fields of the PyThreadState at `object`. `order` is left at 0. */
struct pythread_state pythread_state_read(struct object *object);
bool pythread_state_has_frames(const struct layout *layout, const struct pythread_state *state);
/* The address of the pointer to the state's innermost frame. */
remote_addr pythread_state_top_pointer(const struct layout *layout,
                                       const struct pythread_state *state);
/* Returns the first of the thread's `*count` consecutive elements in `states`, or NULL. A thread
 * can have a state in each interp. */
const struct pythread_state *thread_states_of(const struct interpreter *interpreter,
                                              remote_addr thread_pointer, size_t *count);

/* borrowed_states.c */

/* The thread pointer of the thread that runs the state, which records the thread `creator`. */
remote_addr borrowed_states_runner(const struct interpreter *interpreter, remote_addr state,
                                   remote_addr creator);

/* data_search.c, for an interpreter that has no symbols at all. */

/* Fills in the symbols of the type objects. Returns false if the module has no such objects. */
bool data_search_types(struct target *target, struct module *module, remote_addr *symbols);
/* Returns the text of Py_GetVersion, or NULL until the interpreter has made that. From 3.13, it
 * also sets the symbol of _PyRuntime. */
const char *data_search_version(struct interpreter *interpreter, struct arena *arena);
/* Returns the variable that points to the first interp, or 0. The layout must be set. */
remote_addr data_search_interp_list(struct interpreter *interpreter);

/* find_interpreter.c */

/* From 3.13, _PyRuntime begins with _Py_DebugOffsets. Its first three words are this cookie, the
 * version, and whether the build is free-threaded. */
#define DEBUG_OFFSETS_COOKIE "xdebugpy"

/* The length of the version that `text` begins with, as in "2.7.15 (" or "3.6.0rc1+ |", or 0. */
size_t python_version_length(const char *text);

/* gil.c */

/* Before 3.7, fills in `gil_variables`. Later versions need no search. */
void gil_locate(struct interpreter *interpreter);
/* Fills in the session's `gil_holders` and `gil_futexes`, once its `states` are listed. */
void gil_read_state(struct interpreter *interpreter);

/* eval_functions.c */

/* In a stripped interpreter, fills in `evaluators` and `collectors`. */
void eval_functions_locate(struct interpreter *interpreter);

#endif

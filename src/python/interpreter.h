/* What the files of `python` share. */
#ifndef LWPSTACK_PYTHON_INTERPRETER_H
#define LWPSTACK_PYTHON_INTERPRETER_H

#include <uthash.h>

#include "layout.h"
#include "lwpstack/python.h"

#define WORD_SIZE ((int64_t)sizeof(remote_addr))
/* An instruction is two bytes, from 3.6. */
#define CODE_UNIT_SIZE 2

struct pycode {
    remote_addr address;
    const char *name, *qualname, *file;
    int first_line;
    int64_t first_traceable, size; /* in bytes; only where frames are no objects */
    struct reader lines;
    UT_hash_handle hh;
};

struct pythread_state {
    remote_addr address, interp, thread_pointer, top;
    remote_addr cframe; /* or 0 */
    size_t order;       /* in the interpreter's lists, which have the newest first */
};

enum python_symbol {
    SYMBOL_GET_VERSION,
    SYMBOL_INTERPRETER_HEAD,
    SYMBOL_RELEASE_LOCK,
    SYMBOL_FINI_THREADS,
    SYMBOL_NARROW_UNICODE,
    /* The rest are variables. */
    SYMBOL_VERSION_NUMBER,
    SYMBOL_RUNTIME,
    SYMBOL_CURRENT_THREAD,
    SYMBOL_TYPE_TYPE,
    SYMBOL_CODE_TYPE,
    SYMBOL_FRAME_TYPE,
    SYMBOL_COUNT,
};

struct interpreter {
    struct target *target;
    struct unwinder *unwinder;
    struct module *module;
    struct arena arena;
    remote_addr symbols[SYMBOL_COUNT];
    const char *version, *unreadable_reason;
    struct layout layout;
    remote_addr interp_list_head;
    /* Before the GIL was in _PyRuntime: the variables that may be it, or point to it. */
    address_list gil_variables;
    /* In a stripped interpreter: these functions, with their cold parts and clones. */
    region_list evaluators, collectors;
    remote_addr threading_active; /* the dict of the threading module, once it has been found */

    /* The current look. */
    struct page_cache *pages, *spare_pages;
    struct arena *read_arena;
    address_list interps;               /* the main one last */
    LIST(struct pythread_state) states; /* those with frames, by thread pointer */
    address_list thread_pointers;       /* theirs, once they are asked for */
    bool states_truncated;
    address_list gil_holders; /* thread pointers */
    address_list gil_futexes; /* what those who wait for a GIL sleep on */
    struct pycode *codes;
    struct cached_repr *reprs;
    int64_t locals_time;
    uint64_t read_cost;
};

/* objects.c */

/* Each list has a limit, but in corrupt memory those multiply. So all reads of one look fail after
 * about this many words. A million frames take a quarter of it. */
#define READ_BUDGET 64000000

/* Reads the fields of one object. After a failed read all give 0, and `failed` stays set. */
struct object {
    struct interpreter *interpreter;
    remote_addr address;
    bool failed;
};

static inline struct object object_at(struct interpreter *interpreter, remote_addr address)
{
    return (struct object){.interpreter = interpreter, .address = address, .failed = !address};
}

uint64_t object_field(struct object *object, int64_t offset, size_t width);
remote_addr object_pointer(struct object *object, int64_t offset);
int32_t object_int(struct object *object, int64_t offset);
/* The object that a field points to. */
struct object object_follow(struct object *object, int64_t offset);
/* The same for a field of a frame, where the pointer may have a tag. */
struct object object_follow_slot(struct object *frame, int64_t offset);
/* Sets `failed` unless the object's type is `type`. */
void object_expect_type(struct object *object, remote_addr type);

/* Bits of a type's flags. */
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

/* A name in C, which ends in a NUL. */
const char *object_c_string(struct object text);
/* 0 and NULL if it is no object. */
uint64_t object_type_flags(struct object object);
const char *object_type_name(struct object object);
/* Whether its type has this name and is one of the interpreter's own. */
bool object_is_builtin(struct object object, const char *type_name);

/* The start of a str, a bytes or 2.7's unicode. */
struct pystring {
    struct reader data;
    size_t width;    /* in bytes */
    uint64_t length; /* of the whole */
    bool is_utf16;   /* of surrogates, as in a narrow 2.7 */
};

struct pystring object_read_string(struct object *object, bool is_bytes, size_t max_length);
uint32_t pystring_next_char(struct pystring *string);
/* As UTF-8 where it is text. NULL, and `failed` set, if it cannot be read. */
const char *object_text(struct object *object, bool is_bytes);

/* An int, with its digits of 30 bits, the lowest first. */
struct pylong {
    bool negative;
    uint64_t length;
    struct reader digits; /* empty if there are more than `max_length` */
};

struct pylong object_read_long(struct object *object, size_t max_length);

/* One that is a thread's ID, or 0. */
remote_addr object_as_uint(struct object object);
/* Whether it is a str with this text. */
bool object_text_equals(struct object object, const char *text);

/* code_objects.c */

/* False if it is not sound. `*begun` is false for a frame that the interpreter does not show. */
bool pyframe_read(struct object *object, struct pyframe *frame, bool *complete);
bool pyframe_is_entry(struct object *frame);

/* containers.c */

/* A dict's items, or a set's members. */
struct container_iter {
    struct object entries, values;
    bool split; /* the values are not in the entries */
    bool is_set;
    size_t entry_size, key_offset;
    uint64_t next_index, count;
    struct object key, value;
};

struct container_iter container_iter_dict(struct object dict);
struct container_iter container_iter_set(struct object set);
struct container_iter container_iter_attributes(struct object instance);
bool container_next(struct container_iter *iter);
/* These give a failed object if there is none. */
struct object container_find(struct container_iter iter, const char *key);
struct object container_module_global(struct object interp, const char *module, const char *name);

/* repr.c */

const char *object_repr(struct object object);

/* frame_slots.c */

struct pyvariable {
    struct object name, value;
};

typedef LIST(struct pyvariable) pyvariable_list;

/* Arguments and local variables that have a value. None for a module or a class. */
pyvariable_list frame_slots_variables(struct object frame, const struct pycode *code);
struct object frame_slots_find_variable(struct interpreter *interpreter,
                                        const struct pyframe *frame, const char *name);
/* The frame's value stack, as if it were an object, and how many slots it has room for. */
struct object frame_slots_value_stack(struct interpreter *interpreter, const struct pyframe *frame,
                                      int64_t *slot_count);
/* How many of those slots belong to the blocks that the frame is in. */
int64_t frame_slots_block_depth(struct interpreter *interpreter, const struct pyframe *frame);
/* The names of the globals and attributes that its code uses. They are interned. */
address_list frame_slots_code_names(struct interpreter *interpreter, const struct pyframe *frame);

struct pymethod {
    const char *name;
    struct object self; /* failed if it is not bound */
};

/* `name` is NULL unless it is a function or a method. */
struct pymethod pymethod_read(struct object callable);

/* locks.c */

enum pylock_kind pylock_kind_of(struct object object);

/* locals.c */

/* At the end of a look. */
void locals_reset(struct interpreter *interpreter);
/* NULL if the frame has none. */
const struct variable_list *locals_read(struct object frame, const struct pycode *code);

/* asyncio_task.c */

#define TASK_RAN_MESSAGE "it ran while it was read, so those above may mix two moments"

struct pytask {
    const char *name;
    remote_addr coroutine;
    /* Outermost first. With no frames and no cut, it is running or has finished. */
    struct pystack chain;
};

struct pytask pytask_read(struct object object, bool with_locals);

/* thread_states.c */

/* For reading that is no look: it lists the interpreters, and leaves the next look's pages alone.
 */
void side_read_begin(struct interpreter *interpreter, struct arena *arena);
void side_read_end(struct interpreter *interpreter);
/* The thread's states are `*count` neighbours in `states`. */
const struct pythread_state *thread_states_of(const struct interpreter *interpreter,
                                              remote_addr thread_pointer, size_t *count);

/* gil.c */

void gil_locate(struct interpreter *interpreter);
/* Fills in the look's holders and gates, once it has its states. */
void gil_read_state(struct interpreter *interpreter);

/* eval_functions.c */

/* Finds the functions that matter, if they have no names. */
void eval_functions_locate(struct interpreter *interpreter);

#endif

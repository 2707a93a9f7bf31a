/* What the files of `python` share. */
#ifndef LWPSTACK_PYTHON_INTERPRETER_H
#define LWPSTACK_PYTHON_INTERPRETER_H

#include <uthash.h>

#include "layout.h"
#include "lwpstack/python.h"

struct pycode {
    remote_addr address;
    const char *name, *qualname, *file;
    int first_line;
    int64_t first_traceable, size; /* in bytes; with cframes only */
    struct reader lines;
    UT_hash_handle hh;
};

struct thread_state {
    remote_addr address, interp, thread_pointer, top;
    size_t order; /* in the interpreter's lists, which have the newest first */
};

enum symbol {
    GET_VERSION,
    INTERPRETER_HEAD,
    /* The rest are variables. */
    VERSION_NUMBER,
    RUNTIME,
    CURRENT_THREAD,
    CODE_TYPE,
    FRAME_TYPE,
    SYMBOL_COUNT,
};

struct interpreter {
    struct target *target;
    struct module *module;
    struct arena arena;
    remote_addr symbols[SYMBOL_COUNT];
    const char *version, *problem;
    const struct layout *layout;
    remote_addr list_head, gil_holder_variable, code_type, frame_type;

    /* The current look. */
    struct page_cache *pages;
    struct arena *look_arena;
    LIST(struct thread_state) states; /* those with frames, by thread pointer */
    bool states_cut;
    remote_addr gil_holder;
    struct pycode *codes;
};

/* Reads the fields of one object. After a failed read all give 0, and `failed` stays set. */
struct object {
    struct interpreter *interpreter;
    remote_addr address;
    bool failed;
};

static inline struct object object_at(struct interpreter *interpreter, remote_addr address)
{
    return (struct object){interpreter, address, .failed = !address};
}

/* objects.c */

uint64_t object_field(struct object *object, size_t offset, size_t width);
remote_addr object_pointer(struct object *object, size_t offset);
int32_t object_int(struct object *object, size_t offset);
/* Sets `failed` unless the object's type is `type`. */
void object_expect(struct object *object, remote_addr type);
/* NULL if there is no sound code object at `address`. */
const struct pycode *pycode_read(struct interpreter *interpreter, remote_addr address);

/* threads.c */

/* The thread's states are `*count` neighbours in `states`. */
const struct thread_state *thread_states_of(const struct interpreter *interpreter,
                                            remote_addr thread_pointer, size_t *count);

#endif

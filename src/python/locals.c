/* A function's arguments and local variables. */
#include "interpreter.h"

#define MAX_VARIABLES 1000
/* A code flag. Without it the names are those of a module or a class, and live in a dict. */
#define HAS_FAST_LOCALS 1
#define KIND_IN_CELL 0xc0

/* Threads are held meanwhile. After this long, further frames go without. */
#define LONGEST_READING (200 * MILLISECOND)

struct known_value {
    remote_addr address;
    const char *repr;
    UT_hash_handle hh;
};

/* One object is often passed down through many frames. */
static const char *value_of(struct object object)
{
    struct interpreter *interpreter = object.interpreter;
    struct known_value *known;
    HASH_FIND(hh, interpreter->values, &object.address, sizeof(object.address), known);
    if (!known) {
        known = arena_alloc(interpreter->look_arena, sizeof(*known));
        known->address = object.address;
        known->repr = object_repr(object);
        HASH_ADD(hh, interpreter->values, address, sizeof(known->address), known);
    }
    return known->repr;
}

void locals_forget(struct interpreter *interpreter)
{
    HASH_CLEAR(hh, interpreter->values);
    interpreter->locals_time = 0;
}

struct gathering {
    struct object frame;
    struct variable_list *variables;
    int64_t slot;
};

/* With no `kinds`, `in_cells` is said of them all. */
static void gather(struct gathering *gathering, struct object names, struct reader kinds,
                   bool in_cells)
{
    struct interpreter *interpreter = names.interpreter;
    const struct layout *layout = &interpreter->layout;
    int64_t count = (int64_t)object_pointer(&names, layout->object_size);
    for (int64_t i = 0; i < count && gathering->slot < MAX_VARIABLES; i++) {
        struct object text = object_follow(&names, layout->tuple_items + i * WORD);
        const char *name = object_text(&text, !layout->has_unicode);
        struct object value =
            object_follow_slot(&gathering->frame, layout->frame_locals + gathering->slot++ * WORD);
        if ((in_cells || reader_uint(&kinds, 1) & KIND_IN_CELL) && object_is(value, "cell"))
            value = object_follow(&value, layout->object_body);
        /* The compiler's own names begin with a dot. */
        if (value.failed || !name || *name == '.')
            continue;
        /* 2.7 leaves an argument's first value behind when it moves into a cell. */
        struct variable *variable = NULL;
        FOR_EACH (earlier, gathering->variables)
            variable = text_equal(earlier->name, name) ? earlier : variable;
        *(variable ?: LIST_PUSH(interpreter->look_arena, gathering->variables)) =
            (struct variable){name, value_of(value)};
    }
}

const struct variable_list *locals_read(struct object frame, const struct pycode *pycode)
{
    const struct layout *layout = &frame.interpreter->layout;
    struct object code = object_at(frame.interpreter, pycode->address);
    struct object names = object_follow(&code, layout->code_variables);
    if (!(object_int(&code, layout->code_flags) & HAS_FAST_LOCALS))
        return NULL;
    struct gathering gathering = {
        frame, arena_alloc(frame.interpreter->look_arena, sizeof(struct variable_list)), 0};
    int64_t start = clock_now();
    if (frame.interpreter->locals_time > LONGEST_READING) {
        *LIST_PUSH(frame.interpreter->look_arena, gathering.variables) =
            (struct variable){"…", "<not read, to keep the pause short>"};
    } else if (layout->code_kinds) {
        struct object kinds = object_follow(&code, layout->code_kinds);
        gather(&gathering, names, characters_read(&kinds, true, MAX_VARIABLES).kept, false);
    } else {
        gather(&gathering, names, reader_of(NULL, 0), false);
        gather(&gathering, object_follow(&code, layout->code_cells), reader_of(NULL, 0), true);
        gather(&gathering, object_follow(&code, layout->code_free), reader_of(NULL, 0), true);
    }
    frame.interpreter->locals_time += clock_now() - start;
    return gathering.variables->count ? gathering.variables : NULL;
}

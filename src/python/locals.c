/* A function's arguments and local variables, as text. */
#include "interpreter.h"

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

const struct variable_list *locals_read(struct object frame, const struct pycode *code)
{
    struct interpreter *interpreter = frame.interpreter;
    struct variable_list *variables = arena_alloc(interpreter->look_arena, sizeof(*variables));
    if (interpreter->locals_time > LONGEST_READING) {
        *LIST_PUSH(interpreter->look_arena, variables) =
            (struct variable){"…", "<not read, to keep the pause short>"};
        return variables;
    }
    int64_t start = clock_now();
    binding_list bindings = scope_variables(frame, code);
    FOR_EACH (binding, &bindings) {
        const char *name = object_text(&binding->name, !interpreter->layout.has_unicode);
        /* The compiler's own names begin with a dot. */
        if (name && *name != '.')
            *LIST_PUSH(interpreter->look_arena, variables) =
                (struct variable){name, value_of(binding->value)};
    }
    interpreter->locals_time += clock_now() - start;
    return variables->count ? variables : NULL;
}

/* Formats the arguments and local variables of a frame as text. */
#include "interpreter.h"

/* Threads are held while locals are read. After this much time in one read session, further frames
 * get a note in place of their locals. */
#define LOCALS_TIMEOUT (200 * MILLISECOND)

/* Reprs are cached, as one object is often passed down through many frames. */
static const char *repr_of(struct object object)
{
    struct interpreter *interpreter = object.interpreter;
    const char *repr = address_table_find(&interpreter->reprs, object.address);
    if (!repr) {
        repr = object_repr(object);
        address_table_add(&interpreter->reprs, object.address, repr, interpreter->read_arena);
    }
    return repr;
}

void locals_reset(struct interpreter *interpreter)
{
    interpreter->reprs = (struct address_table){0};
    interpreter->locals_time = 0;
}

const struct variable_list *locals_read(struct object frame, const struct pycode *code)
{
    struct interpreter *interpreter = frame.interpreter;
    struct variable_list *variables = arena_alloc(interpreter->read_arena, sizeof(*variables));
    if (interpreter->locals_time > LOCALS_TIMEOUT) {
        *LIST_PUSH(interpreter->read_arena, variables) =
            (struct variable){.name = "…", .value = "<not read, to keep the pause short>"};
        return variables;
    }
    int64_t start = clock_now();
    pyvariable_list locals = frame_slots_variables(frame, code);
    FOR_EACH (local, &locals) {
        const char *name = object_text(&local->name, !interpreter->layout.has_unicode);
        /* Variables that the compiler made up, such as .0 in a comprehension, begin with a dot. */
        if (name && *name != '.')
            *LIST_PUSH(interpreter->read_arena, variables) = (struct variable){
                name, repr_of(local->value), local->value.address, local->is_argument};
    }
    interpreter->locals_time += clock_now() - start;
    return variables->count ? variables : NULL;
}

/* Reads the slots of a frame: its variables and its value stack. While a frame runs, the top of
 * that stack is known only to the evaluator, so a slot may point to an object that was freed long
 * ago. */
#include "interpreter.h"

#define MAX_VARIABLES 1000
#define MAX_STACK_SLOTS 256
/* The size of a frame's block stack, CO_MAXBLOCKS. */
#define MAX_BLOCKS 20
#define MAX_NAMES 2000
#define MAX_GLOBALS 2000
#define EXCEPTION_TABLE_MAX_BYTES ((size_t)1 << 20)
/* A bit of co_flags. Code without it is the body of a module or a class, whose variables are in a
 * dict. */
#define CO_OPTIMIZED 1
/* The bits of co_localspluskinds for the variables that are stored in a cell. */
#define CO_FAST_CELL_OR_FREE 0xc0

/* A pass over a frame's localsplus array, which has a slot for each variable. */
struct localsplus_walk {
    struct object frame;
    pyvariable_list variables;
    int64_t slot;
    int64_t argument_count; /* the first slots are those of the arguments */
};

/* The parts of a code object that only waits need. They are copied once in each read session. */
struct code_tables {
    struct reader kinds, exceptions; /* both are empty before 3.11 */
    address_list names;
};

static struct reader read_bytes_field(struct object code, int offset, size_t max_size)
{
    struct object bytes = object_follow(&code, offset);
    return offset ? object_read_string(&bytes, true, max_size).data : reader_of(NULL, 0);
}

static const struct code_tables *tables_of(struct interpreter *interpreter,
                                           const struct pycode *pycode)
{
    const struct code_tables *known =
        address_table_find(&interpreter->code_tables, pycode->address);
    if (known)
        return known;
    const struct layout *layout = &interpreter->layout;
    struct arena *read_arena = interpreter->read_arena, *arena = interpreter->session_arena;
    struct object code = object_at(interpreter, pycode->address);
    struct code_tables *tables = arena_alloc(arena, sizeof(*tables));
    interpreter->read_arena = arena;
    tables->kinds = read_bytes_field(code, layout->code_kinds, MAX_VARIABLES);
    tables->exceptions =
        read_bytes_field(code, layout->code_exception_table, EXCEPTION_TABLE_MAX_BYTES);
    interpreter->read_arena = read_arena;
    struct object names = object_follow(&code, layout->code_names);
    int64_t count = (int64_t)min_u64(object_pointer(&names, layout->object_size), MAX_NAMES);
    for (int64_t i = 0; i < count; i++)
        *LIST_PUSH(arena, &tables->names) =
            object_pointer(&names, layout->tuple_items + i * WORD_SIZE);
    address_table_add(&interpreter->code_tables, pycode->address, tables, arena);
    return tables;
}

/* Pairs each name in the tuple `names` with the next slot. From 3.11, `kinds` says which slots hold
 * cells. Earlier versions have no `kinds`, and `in_cells` applies to all of `names`. */
static void add_variables(struct localsplus_walk *walk, struct object names, struct reader kinds,
                          bool in_cells)
{
    struct interpreter *interpreter = names.interpreter;
    const struct layout *layout = &interpreter->layout;
    int64_t count = (int64_t)object_pointer(&names, layout->object_size);
    for (int64_t i = 0; i < count && walk->slot < MAX_VARIABLES; i++) {
        struct object name = object_follow(&names, layout->tuple_items + i * WORD_SIZE);
        struct object value =
            object_follow_slot(&walk->frame, layout->frame_localsplus + walk->slot * WORD_SIZE);
        walk->slot++;
        if ((in_cells || reader_uint(&kinds, 1) & CO_FAST_CELL_OR_FREE) &&
            object_is_builtin(value, "cell"))
            value = object_follow(&value, layout->object_body);
        if (value.failed || name.failed)
            continue;
        /* When 2.7 moves an argument into a cell, the argument's own slot keeps its first value.
         * The cell's value replaces that one. */
        struct pyvariable *variable = NULL;
        for (size_t k = 0; in_cells && k < walk->variables.count; k++) {
            if (walk->variables.items[k].name.address == name.address)
                variable = &walk->variables.items[k];
        }
        if (!variable)
            variable = LIST_PUSH(interpreter->read_arena, &walk->variables);
        *variable = (struct pyvariable){
            name, value, variable->is_argument || walk->slot <= walk->argument_count};
    }
}

pyvariable_list frame_slots_variables(struct object frame, const struct pycode *pycode)
{
    const struct layout *layout = &frame.interpreter->layout;
    struct object code = object_at(frame.interpreter, pycode->address);
    struct object names = object_follow(&code, layout->code_varnames);
    struct localsplus_walk walk = {.frame = frame,
                                   .argument_count = object_int(&code, layout->code_argcount)};
    if (!(object_int(&code, layout->code_flags) & CO_OPTIMIZED))
        return walk.variables;
    if (layout->code_kinds) {
        add_variables(&walk, names, tables_of(frame.interpreter, pycode)->kinds, false);
    } else {
        add_variables(&walk, names, reader_of(NULL, 0), false);
        add_variables(&walk, object_follow(&code, layout->code_cellvars), reader_of(NULL, 0), true);
        add_variables(&walk, object_follow(&code, layout->code_freevars), reader_of(NULL, 0), true);
    }
    return walk.variables;
}

struct object frame_slots_find_variable(struct interpreter *interpreter,
                                        const struct pyframe *frame, const char *name)
{
    pyvariable_list variables =
        frame_slots_variables(object_at(interpreter, frame->address), frame->code);
    FOR_EACH (variable, &variables) {
        if (object_text_equals(variable->name, name))
            return variable->value;
    }
    return object_at(interpreter, 0);
}

remote_addr python_self(struct interpreter *interpreter, const struct pyframe *frame)
{
    return frame_slots_find_variable(interpreter, frame, "self").address;
}

struct object frame_slots_value_stack(struct interpreter *interpreter, const struct pyframe *frame,
                                      int64_t *slot_count)
{
    const struct layout *layout = &interpreter->layout;
    struct object code = object_at(interpreter, frame->code->address);
    struct object values = object_at(interpreter, frame->address);
    *slot_count = min_i64(object_int(&code, layout->code_stack_size), MAX_STACK_SLOTS);
    if (layout->frame_valuestack)
        return object_follow(&values, layout->frame_valuestack);
    values.address += (uint64_t)(layout->frame_localsplus +
                                 object_int(&code, layout->code_nlocalsplus) * WORD_SIZE);
    return values;
}

remote_addr frame_slots_top(struct object frame)
{
    const struct layout *layout = &frame.interpreter->layout;
    if (layout->frame_stack_top)
        return object_pointer(&frame, layout->frame_stack_top);
    remote_addr base = layout->frame_valuestack
                           ? object_pointer(&frame, layout->frame_valuestack)
                           : frame.address + (uint64_t)layout->frame_localsplus;
    return base + (uint64_t)(object_int(&frame, layout->frame_stack_depth) * WORD_SIZE);
}

/* Each byte has six bits of the value, highest first, and bit 6 says that another byte follows. */
static uint64_t read_varint(struct reader *table)
{
    uint64_t value = 0, byte;
    do {
        byte = reader_byte(table);
        value = value << 6 | (byte & 0x3f);
    } while (byte & 0x40);
    return value;
}

/* The depth to which the exception handler for `position` would pop the value stack, or -1 if there
 * is no handler. An entry of co_exceptiontable has four varints: the start and the length of a
 * range of code units, the handler, and the depth with a flag in its lowest bit. */
static int64_t handler_stack_depth(struct interpreter *interpreter, const struct pyframe *frame)
{
    struct reader table = tables_of(interpreter, frame->code)->exceptions;
    while (reader_has_more(&table)) {
        uint64_t start = read_varint(&table), length = read_varint(&table);
        read_varint(&table);
        uint64_t depth = read_varint(&table) >> 1;
        if ((uint64_t)(frame->position / CODE_UNIT_SIZE) - start < length)
            return (int64_t)min_u64(depth, MAX_STACK_SLOTS);
    }
    return -1;
}

int64_t frame_slots_block_depth(struct interpreter *interpreter, const struct pyframe *frame)
{
    const struct layout *layout = &interpreter->layout;
    struct object object = object_at(interpreter, frame->address);
    if (layout->code_exception_table) {
        int64_t depth = handler_stack_depth(interpreter, frame);
        return depth < 0 ? 0 : depth;
    }
    int64_t count = object_int(&object, layout->frame_block_count);
    if (count < 1 || count > MAX_BLOCKS)
        return 0;
    return min_i64(object_int(&object, layout->frame_blocks + (count - 1) * layout->block_size +
                                           layout->block_level),
                   MAX_STACK_SLOTS);
}

address_list frame_slots_code_names(struct interpreter *interpreter, const struct pyframe *frame)
{
    return tables_of(interpreter, frame->code)->names;
}

bool frame_slots_is_in_block(struct interpreter *interpreter, const struct pyframe *frame)
{
    struct object object = object_at(interpreter, frame->address);
    if (interpreter->layout.code_exception_table)
        return handler_stack_depth(interpreter, frame) >= 0;
    return object_int(&object, interpreter->layout.frame_block_count) > 0;
}

bool frame_slots_uses_name(struct interpreter *interpreter, const struct pyframe *frame,
                           const char *name)
{
    address_list names = frame_slots_code_names(interpreter, frame);
    FOR_EACH (used, &names) {
        if (object_text_equals(object_at(interpreter, *used), name))
            return true;
    }
    return false;
}

bool python_stack_uses_name(struct interpreter *interpreter, const struct pystack *stack,
                            const char *name)
{
    FOR_EACH (frame, &stack->frames) {
        if (frame->code->origin == OWN_PYTHON && frame_slots_uses_name(interpreter, frame, name))
            return true;
    }
    return false;
}

pyvariable_list frame_slots_used_globals(struct interpreter *interpreter,
                                         const struct pyframe *frame)
{
    pyvariable_list globals = {0};
    address_list names = frame_slots_code_names(interpreter, frame);
    struct object object = object_at(interpreter, frame->address);
    struct container_iter iter =
        container_iter_dict(object_follow(&object, interpreter->layout.frame_globals));
    iter.count = min_u64(iter.count, MAX_GLOBALS);
    while (container_next(&iter)) {
        if (address_list_has(&names, iter.key.address))
            *LIST_PUSH(interpreter->read_arena, &globals) =
                (struct pyvariable){.name = iter.key, .value = iter.value};
    }
    return globals;
}

pyvariable_list frame_slots_scope(struct interpreter *interpreter, const struct pyframe *frame)
{
    if (text_equal(frame->code->name, "<module>"))
        return frame_slots_used_globals(interpreter, frame);
    return frame_slots_variables(object_at(interpreter, frame->address), frame->code);
}

static const char *read_name_at(struct object *object, int64_t offset)
{
    struct object text = object_follow(object, offset);
    return object_text(&text, !object->interpreter->layout.has_unicode);
}

/* A builtin, and a function that Cython has compiled, begin with a PyMethodDef, and that begins
 * with the name. A method descriptor has its name as its second field. */
static const char *read_function_name(struct object function)
{
    const struct layout *layout = &function.interpreter->layout;
    const char *type = object_type_name(function) ?: "";
    if (text_ends_with(type, "cython_function_or_method") ||
        object_is_builtin(function, "builtin_function_or_method") ||
        object_is_builtin(function, "builtin_method")) {
        struct object definition = object_follow(&function, layout->object_body);
        return object_c_string(object_follow(&definition, 0));
    }
    if (object_is_builtin(function, "function"))
        return read_name_at(&function, layout->function_name);
    if (object_is_builtin(function, "method_descriptor"))
        return read_name_at(&function, layout->object_body + WORD_SIZE);
    return NULL;
}

static const char *static_type_name(struct object object)
{
    return object_type_flags(object) & TPFLAGS_HEAPTYPE ? NULL : object_type_name(object);
}

static bool is_method(const char *type)
{
    return text_equal(type, "method") || text_equal(type, "instancemethod");
}

/* A bound method has its function as its first field. It has `self` as its second, like a builtin.
 */
struct object pymethod_self(struct object callable)
{
    const char *type = static_type_name(callable);
    if (!is_method(type) && !text_starts_with(type ?: "", "builtin_"))
        return object_at(callable.interpreter, 0);
    return object_follow(&callable, callable.interpreter->layout.object_body + WORD_SIZE);
}

struct pymethod pymethod_read(struct object callable)
{
    struct object function =
        is_method(static_type_name(callable))
            ? object_follow(&callable, callable.interpreter->layout.object_body)
            : callable;
    return (struct pymethod){.name = read_function_name(function), .self = pymethod_self(callable)};
}

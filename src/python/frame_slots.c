/* What a running frame has at hand: its variables, and its value stack. The evaluator keeps the top
 * of that stack to itself, so a slot may hold an object that is long gone. */
#include "interpreter.h"

#define MAX_VARIABLES 1000
#define MAX_SLOTS 256
#define MAX_BLOCKS 20
#define MAX_NAMES 2000
#define MAX_HANDLER_TABLE ((size_t)1 << 20)
/* A code flag. Without it the names are those of a module or a class, and live in a dict. */
#define HAS_FAST_LOCALS 1
#define KIND_IN_CELL 0xc0

struct gathering {
    struct object frame;
    binding_list bindings;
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
        struct object name = object_follow(&names, layout->tuple_items + i * WORD);
        struct object value =
            object_follow_slot(&gathering->frame, layout->frame_locals + gathering->slot++ * WORD);
        if ((in_cells || reader_uint(&kinds, 1) & KIND_IN_CELL) && object_is(value, "cell"))
            value = object_follow(&value, layout->object_body);
        if (value.failed || name.failed)
            continue;
        /* 2.7 leaves an argument's first value behind when it moves into a cell. */
        struct binding *binding = NULL;
        for (size_t k = 0; in_cells && k < gathering->bindings.count; k++) {
            if (gathering->bindings.items[k].name.address == name.address)
                binding = &gathering->bindings.items[k];
        }
        *(binding ?: LIST_PUSH(interpreter->look_arena, &gathering->bindings)) =
            (struct binding){name, value};
    }
}

binding_list scope_variables(struct object frame, const struct pycode *pycode)
{
    const struct layout *layout = &frame.interpreter->layout;
    struct object code = object_at(frame.interpreter, pycode->address);
    struct object names = object_follow(&code, layout->code_variables);
    struct gathering gathering = {.frame = frame};
    if (!(object_int(&code, layout->code_flags) & HAS_FAST_LOCALS))
        return gathering.bindings;
    if (layout->code_kinds) {
        struct object kinds = object_follow(&code, layout->code_kinds);
        gather(&gathering, names, characters_read(&kinds, true, MAX_VARIABLES).kept, false);
    } else {
        gather(&gathering, names, reader_of(NULL, 0), false);
        gather(&gathering, object_follow(&code, layout->code_cells), reader_of(NULL, 0), true);
        gather(&gathering, object_follow(&code, layout->code_free), reader_of(NULL, 0), true);
    }
    return gathering.bindings;
}

struct object scope_variable(struct interpreter *interpreter, const struct pyframe *frame,
                             const char *name)
{
    binding_list bindings = scope_variables(object_at(interpreter, frame->address), frame->code);
    FOR_EACH (binding, &bindings) {
        if (text_object_is(binding->name, name))
            return binding->value;
    }
    return object_at(interpreter, 0);
}

remote_addr python_self(struct interpreter *interpreter, const struct pyframe *frame)
{
    return scope_variable(interpreter, frame, "self").address;
}

struct object scope_values(struct interpreter *interpreter, const struct pyframe *frame,
                           int64_t *room)
{
    const struct layout *layout = &interpreter->layout;
    struct object code = object_at(interpreter, frame->code->address);
    struct object values = object_at(interpreter, frame->address);
    *room = min_i64(object_int(&code, layout->code_stack_size), MAX_SLOTS);
    if (layout->frame_stack)
        return object_follow(&values, layout->frame_stack);
    values.address +=
        (uint64_t)(layout->frame_locals + object_int(&code, layout->code_slots) * WORD);
    return values;
}

/* Six bits a byte, the highest first. */
static uint64_t read_varint(struct reader *table)
{
    uint64_t value = 0, byte;
    do {
        byte = reader_uint(table, 1);
        value = value << 6 | (byte & 0x3f);
    } while (byte & 0x40);
    return value;
}

/* An entry is a range of instructions, their handler, and the depth that it cuts the stack to. */
static uint64_t depth_of_handler(struct object *code, int64_t position)
{
    struct object bytes = object_follow(code, code->interpreter->layout.code_handlers);
    struct reader table = characters_read(&bytes, true, MAX_HANDLER_TABLE).kept;
    while (reader_has_more(&table)) {
        uint64_t start = read_varint(&table), length = read_varint(&table);
        read_varint(&table);
        uint64_t depth = read_varint(&table) >> 1;
        if ((uint64_t)(position / CODE_UNIT) - start < length)
            return depth;
    }
    return 0;
}

int64_t scope_block_slots(struct interpreter *interpreter, const struct pyframe *frame)
{
    const struct layout *layout = &interpreter->layout;
    struct object code = object_at(interpreter, frame->code->address);
    struct object object = object_at(interpreter, frame->address);
    if (layout->code_handlers)
        return (int64_t)min_u64(depth_of_handler(&code, frame->position), MAX_SLOTS);
    int64_t count = object_int(&object, layout->frame_block_count);
    if (count < 1 || count > MAX_BLOCKS)
        return 0;
    return min_i64(object_int(&object, layout->frame_blocks + (count - 1) * layout->block_size +
                                           layout->block_level),
                   MAX_SLOTS);
}

address_list scope_names(struct interpreter *interpreter, const struct pyframe *frame)
{
    const struct layout *layout = &interpreter->layout;
    struct object code = object_at(interpreter, frame->code->address);
    struct object tuple = object_follow(&code, layout->code_names);
    int64_t count = (int64_t)min_u64(object_pointer(&tuple, layout->object_size), MAX_NAMES);
    address_list names = {0};
    for (int64_t i = 0; i < count; i++)
        *LIST_PUSH(interpreter->look_arena, &names) =
            object_pointer(&tuple, layout->tuple_items + i * WORD);
    return names;
}

static const char *text_at(struct object *object, int64_t offset)
{
    struct object text = object_follow(object, offset);
    return object_text(&text, !object->interpreter->layout.has_unicode);
}

struct method method_read(struct object callable)
{
    const struct layout *layout = &callable.interpreter->layout;
    const char *type = object_flags(callable) & TYPE_ON_HEAP ? NULL : object_type_name(callable);
    /* A bound method begins with what it calls, then its `self`. A descriptor has its name there.
     */
    struct object first = object_follow(&callable, layout->object_body);
    struct method method = {.self = object_follow(&callable, layout->object_body + WORD)};
    if (text_equal(type, "builtin_function_or_method") || text_equal(type, "builtin_method")) {
        method.name = object_c_text(object_follow(&first, 0));
    } else if (text_equal(type, "method") || text_equal(type, "instancemethod")) {
        method.name = object_is(first, "function") ? text_at(&first, layout->function_name) : NULL;
    } else {
        method.name = text_equal(type, "function") ? text_at(&callable, layout->function_name)
                      : text_equal(type, "method_descriptor")
                          ? text_at(&callable, layout->object_body + WORD)
                          : NULL;
        method.self = object_at(callable.interpreter, 0);
    }
    return method;
}

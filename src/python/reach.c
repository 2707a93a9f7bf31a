/* Finds all that a thread's code can get at: the objects that its variables lead to, and those that
 * the functions among them name. A function of the standard library is taken to touch only what it
 * is given, so its own globals are not followed. */
#include "interpreter.h"

#define MAX_OBJECTS 5000
/* How many of the first fields of an object that is written in C are tried as pointers. */
#define MAX_FIELDS 12
#define MAX_NAMES 2000
/* The offset of the descriptor in glibc's FILE. */
#define FILE_DESCRIPTOR_OFFSET 112
#define MAX_DESCRIPTOR 65536

struct reach_search {
    struct interpreter *interpreter;
    struct address_table seen;
    struct pyreach result; /* its `objects` are also the queue of the search */
};

int object_descriptor(struct object object)
{
    static const char *const types[] = {"_io.FileIO", "_socket.socket", "socket", "SSLSocket",
                                        "_multiprocessing.Connection"};
    int64_t body = object.interpreter->layout.object_body;
    const char *type = object_type_name(object);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (text_equal(type, types[i]))
            return object_int(&object, body);
    }
    /* The first field of a text file of 2.7 is a FILE. */
    if (!text_equal(type, "file"))
        return -1;
    struct object stream = object_follow(&object, body);
    int fd = object_int(&stream, FILE_DESCRIPTOR_OFFSET);
    return stream.failed ? -1 : fd;
}

static void add_object(struct reach_search *search, struct object object)
{
    struct arena *arena = search->interpreter->read_arena;
    if (object.failed || address_table_find(&search->seen, object.address) ||
        !object_type_flags(object))
        return;
    if (search->result.objects.count == MAX_OBJECTS) {
        search->result.complete = false;
        return;
    }
    address_table_add(&search->seen, object.address, search, arena);
    *LIST_PUSH(arena, &search->result.objects) = object.address;
}

static void add_values(struct reach_search *search, struct container_iter iter)
{
    while (search->result.complete && container_next(&iter))
        add_object(search, iter.is_set ? iter.key : iter.value);
}

/* Adds the values of `dict` that have one of the names, and those of the modules among them. */
static void add_named_values(struct reach_search *search, struct object dict,
                             const address_list *names)
{
    struct interpreter *interpreter = search->interpreter;
    address_list dicts = {0};
    *LIST_PUSH(interpreter->read_arena, &dicts) = dict.address;
    for (size_t i = 0; i < dicts.count; i++) {
        struct container_iter iter = container_iter_dict(object_at(interpreter, dicts.items[i]));
        while (container_next(&iter)) {
            if (!address_list_has(names, iter.key.address))
                continue;
            add_object(search, iter.value);
            remote_addr inner = object_pointer(&iter.value, interpreter->layout.object_body);
            if (object_is_builtin(iter.value, "module") && !address_list_has(&dicts, inner))
                *LIST_PUSH(interpreter->read_arena, &dicts) = inner;
        }
    }
}

/* Adds the globals that the code uses, or that a function defined inside it does. */
static void add_used_globals(struct reach_search *search, remote_addr outermost,
                             struct object globals)
{
    struct interpreter *interpreter = search->interpreter;
    const struct pycode *read = pycode_read(interpreter, outermost);
    if (!read || stdlib_origin_of(interpreter, read->file) == STANDARD_PYTHON)
        return;
    address_list codes = {0}, names = {0};
    *LIST_PUSH(interpreter->read_arena, &codes) = outermost;
    for (size_t i = 0; i < min_u64(codes.count, MAX_NAMES); i++) {
        struct object code = object_at(interpreter, codes.items[i]);
        object_list used =
            container_items(object_follow(&code, interpreter->layout.code_names), MAX_NAMES);
        FOR_EACH (name, &used)
            *LIST_PUSH(interpreter->read_arena, &names) = name->address;
        object_list constants =
            container_items(object_follow(&code, interpreter->layout.code_consts), MAX_NAMES);
        FOR_EACH (constant, &constants) {
            if (object_is_builtin(*constant, "code"))
                *LIST_PUSH(interpreter->read_arena, &codes) = constant->address;
        }
    }
    add_named_values(search, globals, &names);
}

static void follow_function(struct reach_search *search, struct object function)
{
    const struct layout *layout = &search->interpreter->layout;
    add_object(search, object_follow(&function, layout->function_closure));
    add_object(search, object_follow(&function, layout->function_defaults));
    add_used_globals(search, object_pointer(&function, layout->function_code),
                     object_follow(&function, layout->function_globals));
}

/* This covers cells, bound methods, partials, slots and the layers of a file. */
static void follow_fields(struct reach_search *search, struct object object, struct object type)
{
    const struct layout *layout = &search->interpreter->layout;
    int64_t end = min_i64(object_int(&type, layout->type_basicsize),
                          layout->object_body + MAX_FIELDS * WORD_SIZE);
    for (int64_t offset = layout->object_body; offset + WORD_SIZE <= end; offset += WORD_SIZE) {
        struct object field = object_follow(&object, offset);
        if (field.address % sizeof(remote_addr) == 0 &&
            target_mapping_at(search->interpreter->target, field.address))
            add_object(search, field);
    }
}

static void follow_instance(struct reach_search *search, struct object object)
{
    struct object type = object_follow(&object, search->interpreter->layout.object_type);
    object_list items = container_items(object, MAX_OBJECTS + 1);
    FOR_EACH (item, &items)
        add_object(search, *item);
    if (items.count)
        return;
    add_values(search, container_iter_set(object));
    add_values(search, container_iter_dict(object));
    add_values(search, container_iter_attributes(object));
    add_object(search, type);
    follow_fields(search, object, type);
}

static void follow(struct reach_search *search, struct object object)
{
    struct interpreter *interpreter = search->interpreter;
    const struct layout *layout = &interpreter->layout;
    uint64_t flags = object_type_flags(object);
    const char *type = object_type_name(object);
    int64_t fd = (int64_t)object_as_uint(object) ?: object_descriptor(object);
    if (fd > 0 && fd < MAX_DESCRIPTOR)
        *LIST_PUSH(interpreter->read_arena, &search->result.fds) = (int)fd;
    if (flags & TPFLAGS_TYPE_SUBCLASS) {
        if (object_pointer(&object, layout->type_flags) & TPFLAGS_HEAPTYPE) {
            add_object(search, object_follow(&object, layout->type_dict));
            add_object(search, object_follow(&object, layout->type_bases));
        }
    } else if (text_equal(type, "function")) {
        follow_function(search, object);
    } else if (text_equal(type, "generator") || text_equal(type, "coroutine")) {
        search->result.complete = false;
    } else if (!text_equal(type, "module") &&
               !(flags & (TPFLAGS_UNICODE_SUBCLASS | TPFLAGS_BYTES_SUBCLASS))) {
        follow_instance(search, object);
    }
}

struct pyreach python_reach(struct interpreter *interpreter, const struct pystack *stack)
{
    struct reach_search search = {.interpreter = interpreter, .result.complete = true};
    FOR_EACH (frame, &stack->frames) {
        /* What a forked worker has inherited is not its to use. */
        if (pyframe_is(interpreter, frame, "process.py", "_bootstrap"))
            break;
        struct object object = object_at(interpreter, frame->address);
        pyvariable_list variables = frame_slots_variables(object, frame->code);
        FOR_EACH (variable, &variables)
            add_object(&search, variable->value);
        add_used_globals(&search, frame->code->address,
                         object_follow(&object, interpreter->layout.frame_globals));
    }
    for (size_t i = 0; i < search.result.objects.count; i++)
        follow(&search, object_at(interpreter, search.result.objects.items[i]));
    search.result.complete &= interpreter->read_cost < READ_BUDGET;
    return search.result;
}

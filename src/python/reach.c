/* Finds all that a thread's code can get at: the objects that its variables lead to, and those that
 * the functions among them name. A function of the standard library is taken to touch only what it
 * is given, so its own globals are not followed, except for the root logger. Where code picks an
 * object by a computed name, or imports one, the result is incomplete. */
#include "interpreter.h"

#define MAX_OBJECTS 5000
/* How many of the first fields of an object that is written in C are tried as pointers. */
#define MAX_FIELDS 12
/* How many fields of a function, from its defaults on, cover its closure and its attributes. */
#define FUNCTION_FIELDS 6
#define MAX_NAMES 2000
/* The offset of the descriptor in glibc's FILE. */
#define FILE_DESCRIPTOR_OFFSET 112
#define MAX_DESCRIPTOR 65536

struct reach_search {
    struct interpreter *interpreter;
    struct address_table seen;
    struct address_table modules; /* sys.modules, by the address of each name */
    bool modules_listed;
    bool has_unknown_names; /* some code gets at objects that it does not name */
    struct pyreach result;  /* its `objects` are also the queue of the search */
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

static struct object module_dict(struct object module)
{
    return object_follow(&module, module.interpreter->layout.object_body);
}

/* Whether it is a module that is written in Python, and is no part of the standard library. */
static bool is_third_party_module(struct object module)
{
    if (!object_is_builtin(module, "module"))
        return false;
    const char *file =
        object_as_text(container_find(container_iter_dict(module_dict(module)), "__file__"));
    return file && !text_ends_with(file, ".so") &&
           stdlib_origin_of(module.interpreter, file) != STANDARD_PYTHON;
}

/* Returns the imported module that has this interned name, or a failed object. */
static struct object find_module(struct reach_search *search, remote_addr name)
{
    struct interpreter *interpreter = search->interpreter;
    for (size_t i = 0; !search->modules_listed && i < interpreter->interps.count; i++) {
        struct object interp = object_at(interpreter, interpreter->interps.items[i]);
        struct container_iter iter =
            container_iter_dict(object_follow(&interp, interpreter->layout.interp_modules));
        while (container_next(&iter)) {
            struct object *module = arena_reserve(interpreter->read_arena, sizeof(*module));
            *module = iter.value;
            if (iter.key.address && !address_table_find(&search->modules, iter.key.address))
                address_table_add(&search->modules, iter.key.address, module,
                                  interpreter->read_arena);
        }
    }
    search->modules_listed = true;
    const struct object *module = address_table_find(&search->modules, name);
    return module ? *module : object_at(interpreter, 0);
}

/* Adds the values of `dict` that have one of the names, and those of the modules that are named.
 * A function can name a module that is not among its globals, by importing it. */
static void add_named_values(struct reach_search *search, struct object dict,
                             const address_list *names)
{
    struct interpreter *interpreter = search->interpreter;
    address_list dicts = {0};
    *LIST_PUSH(interpreter->read_arena, &dicts) = dict.address;
    FOR_EACH (name, names) {
        struct object module = find_module(search, *name);
        if (object_is_builtin(module, "module"))
            *LIST_PUSH(interpreter->read_arena, &dicts) = module_dict(module).address;
    }
    for (size_t i = 0; i < dicts.count; i++) {
        struct container_iter iter = container_iter_dict(object_at(interpreter, dicts.items[i]));
        while (container_next(&iter)) {
            if (!address_list_has(names, iter.key.address))
                continue;
            if (!object_is_builtin(iter.value, "module"))
                add_object(search, iter.value);
            else if (!address_list_has(&dicts, module_dict(iter.value).address))
                *LIST_PUSH(interpreter->read_arena, &dicts) = module_dict(iter.value).address;
        }
    }
}

static bool looks_up_by_text(struct object name)
{
    static const char *const lookups[] = {"getattr",    "globals",       "vars",       "eval",
                                          "exec",       "execfile",      "modules",    "__dict__",
                                          "__import__", "import_module", "get_objects"};
    const char *text = object_as_text(name);
    for (size_t i = 0; i < COUNT_OF(lookups); i++) {
        if (text_equal(text, lookups[i]))
            return true;
    }
    return false;
}

/* Each `from ... import` has a constant tuple of the names that it takes. */
static bool is_import_list(struct object constant, const address_list *names)
{
    object_list items = container_items(constant, 1);
    return items.count && address_list_has(names, items.items->address);
}

static void add_standard_globals(struct reach_search *search, const struct pycode *code,
                                 struct object globals)
{
    if (text_has_components(code->file, "logging/__init__.py"))
        add_object(search, container_find(container_iter_dict(globals), "root"));
    if (text_has_components(code->file, "threading.py") && text_equal(code->name, "enumerate"))
        search->has_unknown_names = true;
}

/* Adds the globals that the code uses, or that a function defined inside it does. */
static void add_used_globals(struct reach_search *search, remote_addr outermost,
                             struct object globals)
{
    struct interpreter *interpreter = search->interpreter;
    const struct pycode *read = pycode_read(interpreter, outermost);
    if (!read)
        return;
    if (stdlib_origin_of(interpreter, read->file) == STANDARD_PYTHON) {
        add_standard_globals(search, read, globals);
        return;
    }
    address_list codes = {0}, names = {0};
    *LIST_PUSH(interpreter->read_arena, &codes) = outermost;
    for (size_t i = 0; i < min_u64(codes.count, MAX_NAMES); i++) {
        struct object code = object_at(interpreter, codes.items[i]);
        object_list used =
            container_items(object_follow(&code, interpreter->layout.code_names), MAX_NAMES);
        FOR_EACH (name, &used) {
            *LIST_PUSH(interpreter->read_arena, &names) = name->address;
            search->has_unknown_names |= looks_up_by_text(*name);
        }
        object_list constants =
            container_items(object_follow(&code, interpreter->layout.code_consts), MAX_NAMES);
        FOR_EACH (constant, &constants) {
            if (object_is_builtin(*constant, "code"))
                *LIST_PUSH(interpreter->read_arena, &codes) = constant->address;
            search->has_unknown_names |= is_import_list(*constant, &names);
        }
    }
    add_named_values(search, globals, &names);
}

/* An object points to the weak references to it, but its users cannot get at those. */
static void add_field(struct reach_search *search, struct object object, int64_t offset)
{
    struct interpreter *interpreter = search->interpreter;
    struct object field = object_follow(&object, offset);
    if (field.address % sizeof(remote_addr) ||
        !target_mapping_at(interpreter->target, field.address))
        return;
    const char *type = object_type_name(field);
    if (!type || !text_starts_with(type, "weak") ||
        object_pointer(&field, interpreter->layout.object_body) != object.address)
        add_object(search, field);
}

static void follow_function(struct reach_search *search, struct object function)
{
    const struct layout *layout = &search->interpreter->layout;
    for (int i = 0; i < FUNCTION_FIELDS; i++)
        add_field(search, function, layout->function_defaults + i * WORD_SIZE);
    add_used_globals(search, object_pointer(&function, layout->function_code),
                     object_follow(&function, layout->function_globals));
}

/* This covers cells, bound methods, partials, slots and the layers of a file. */
static void follow_fields(struct reach_search *search, struct object object, struct object type)
{
    const struct layout *layout = &search->interpreter->layout;
    int64_t end = min_i64(object_int(&type, layout->type_basicsize),
                          layout->object_body + MAX_FIELDS * WORD_SIZE);
    for (int64_t offset = layout->object_body; offset + WORD_SIZE <= end; offset += WORD_SIZE)
        add_field(search, object, offset);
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
    } else if (text_equal(type, "module")) {
        search->has_unknown_names |= is_third_party_module(object);
    } else if (!(flags & (TPFLAGS_UNICODE_SUBCLASS | TPFLAGS_BYTES_SUBCLASS))) {
        search->result.has_process_lock |= pylock_kind_of(object) == PYLOCK_PROCESS;
        follow_instance(search, object);
    }
}

struct pyreach python_reach(struct interpreter *interpreter, const struct pystack *stack)
{
    struct reach_search search = {.interpreter = interpreter, .result.complete = true};
    FOR_EACH (frame, &stack->frames) {
        /* What a forked worker has inherited is not its to use. */
        if (pyframe_is(frame, "process.py", "_bootstrap"))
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
    search.result.complete &= interpreter->read_cost < READ_BUDGET && !search.has_unknown_names;
    return search.result;
}

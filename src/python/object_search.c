/* Searches the variables of a stack: for a name by which they reach an object, and for the locks
 * that they may release. Also hashes the variables, to tell whether they change. */
#include <inttypes.h>

#include "interpreter.h"

/* Bounds on the search. The frames that matter are mostly among the innermost ones. */
#define MAX_SEARCHED_FRAMES 12
#define MAX_DICT_ENTRIES 2000
#define MAX_SEQUENCE_ITEMS 200

struct object_search {
    struct interpreter *interpreter;
    remote_addr address; /* the object to find */
    /* If this is set, the search finds no object, and instead collects here the plain Locks that it
     * passes. */
    address_list *locks;
    bool bound_release; /* collect a lock only from its bound `release` method */
};

static const char *name_text(struct object name)
{
    return object_type_flags(name) & (TPFLAGS_UNICODE_SUBCLASS | TPFLAGS_BYTES_SUBCLASS)
               ? object_text(&name, object_type_flags(name) & TPFLAGS_BYTES_SUBCLASS)
               : NULL;
}

/* Whether `value` is the object to find. A search for locks collects it instead, and goes on. */
static bool visit_value(const struct object_search *search, struct object value)
{
    if (!search->locks)
        return value.address == search->address;
    struct pymethod method = search->bound_release
                                 ? pymethod_read(value)
                                 : (struct pymethod){.name = "release", .self = value};
    if (text_equal(method.name, "release") && pylock_kind_of(method.self) == PYLOCK_PLAIN)
        *LIST_PUSH(search->interpreter->read_arena, search->locks) = method.self.address;
    return false;
}

static const char *find_in_sequence(const struct object_search *search, struct object sequence)
{
    const struct layout *layout = &search->interpreter->layout;
    bool is_list = object_is_builtin(sequence, "list");
    struct object items = is_list ? object_follow(&sequence, layout->list_items) : sequence;
    int64_t count =
        (int64_t)min_u64(object_pointer(&sequence, layout->object_size), MAX_SEQUENCE_ITEMS);
    for (int64_t i = 0; i < count; i++) {
        if (visit_value(search,
                        object_follow(&items, (is_list ? 0 : layout->tuple_items) + i * WORD_SIZE)))
            return arena_printf(search->interpreter->read_arena, "[%" PRId64 "]", i);
    }
    return NULL;
}

/* Searches the items or attributes of `container`. Returns the suffix that selects the object, such
 * as .lock or [2], or NULL. */
static const char *find_member(const struct object_search *search, struct object container)
{
    struct arena *arena = search->interpreter->read_arena;
    if (object_is_builtin(container, "list") || object_is_builtin(container, "tuple"))
        return find_in_sequence(search, container);
    bool is_dict = object_type_flags(container) & TPFLAGS_DICT_SUBCLASS;
    struct container_iter iter =
        is_dict ? container_iter_dict(container) : container_iter_attributes(container);
    iter.count = min_u64(iter.count, MAX_DICT_ENTRIES);
    while (container_next(&iter)) {
        /* A dict's keys are the program's data, which is shown only with --locals. */
        if (visit_value(search, iter.value))
            return is_dict ? "[…]" : arena_printf(arena, ".%s", name_text(iter.key) ?: "?");
    }
    return NULL;
}

static const char *find_in_variable(const struct object_search *search, struct object name,
                                    struct object value)
{
    const char *member = find_member(search, value);
    return member && name_text(name)
               ? arena_printf(search->interpreter->read_arena, "%s%s", name_text(name), member)
               : NULL;
}

static struct container_iter globals_of(struct interpreter *interpreter,
                                        const struct pyframe *frame)
{
    struct object object = object_at(interpreter, frame->address);
    struct container_iter iter =
        container_iter_dict(object_follow(&object, interpreter->layout.frame_globals));
    iter.count = min_u64(iter.count, MAX_DICT_ENTRIES);
    return iter;
}

static bool code_uses_name(struct interpreter *interpreter, const struct pyframe *frame,
                           const char *text)
{
    address_list names = frame_slots_code_names(interpreter, frame);
    FOR_EACH (name, &names) {
        if (object_text_equals(object_at(interpreter, *name), text))
            return true;
    }
    return false;
}

/* Where an object is searched for, in the order of how well a name from there identifies it. */
enum search_scope {
    SCOPE_GLOBALS,
    SCOPE_MEMBERS_OF_LOCALS,
    SCOPE_MEMBERS_OF_GLOBALS,
    SCOPE_LOCALS,
    SCOPE_COUNT,
};

/* If several globals refer to the object, one that the frame's code uses is preferred. Members and
 * locks are searched for only in such globals. */
static const char *find_in_globals(const struct object_search *search, const struct pyframe *frame,
                                   bool in_members)
{
    address_list used = frame_slots_code_names(search->interpreter, frame);
    const char *found = NULL;
    for (struct container_iter iter = globals_of(search->interpreter, frame);
         container_next(&iter);) {
        bool is_used = address_list_has(&used, iter.key.address);
        if (!is_used && (in_members || search->locks))
            continue;
        const char *name = NULL;
        if (in_members)
            name = find_in_variable(search, iter.key, iter.value);
        else if (visit_value(search, iter.value))
            name = name_text(iter.key);
        if (name && is_used)
            return name;
        if (!found)
            found = name;
    }
    return found;
}

static const char *find_in_frame(const struct object_search *search, const struct pyframe *frame,
                                 enum search_scope scope)
{
    struct interpreter *interpreter = search->interpreter;
    const char *found = NULL;
    if (scope == SCOPE_GLOBALS || scope == SCOPE_MEMBERS_OF_GLOBALS)
        return find_in_globals(search, frame, scope == SCOPE_MEMBERS_OF_GLOBALS);
    pyvariable_list variables =
        frame_slots_variables(object_at(interpreter, frame->address), frame->code);
    FOR_EACH (variable, &variables) {
        /* Every Condition stores its lock's bound `release`, whether or not it is ever called. */
        if (search->bound_release &&
            text_ends_with(object_type_name(variable->value) ?: "", "Condition"))
            continue;
        if (!found && scope == SCOPE_MEMBERS_OF_LOCALS)
            found = find_in_variable(search, variable->name, variable->value);
        else if (!found && visit_value(search, variable->value))
            found = name_text(variable->name);
    }
    return found;
}

/* Here, installed packages count as user code. Only the standard library does not. */
static bool is_user_code(const struct pyframe *frame)
{
    return python_file_origin(frame->code->file) != STANDARD_PYTHON;
}

static bool is_module(const struct pyframe *frame)
{
    return text_equal(frame->code->name, "<module>");
}

static const char *find_in_stack(const struct object_search *search, const struct pystack *stack,
                                 bool user_code)
{
    for (enum search_scope scope = 0; scope < SCOPE_COUNT; scope++) {
        size_t left = MAX_SEARCHED_FRAMES;
        for (size_t i = 0; i < stack->frames.count && left; i++) {
            const struct pyframe *frame = &stack->frames.items[i];
            if (is_user_code(frame) != user_code)
                continue;
            const char *found = find_in_frame(search, frame, scope);
            if (found)
                return found;
            left--;
        }
    }
    return NULL;
}

const char *python_name_object(struct interpreter *interpreter, const struct pystack *stack,
                               remote_addr object)
{
    struct object_search search = {.interpreter = interpreter, .address = object};
    const char *name = find_in_stack(&search, stack, true) ?: find_in_stack(&search, stack, false);
    /* Every object is `self` in its own methods, so that name identifies nothing. */
    return text_equal(name, "self") ? NULL : name;
}

pyrelease_list python_releases(struct interpreter *interpreter, const struct pystack *stack)
{
    pyrelease_list releases = {0};
    for (size_t i = 0; i < min_u64(stack->frames.count, MAX_SEARCHED_FRAMES); i++) {
        const struct pyframe *frame = &stack->frames.items[i];
        address_list locks = {0};
        struct object_search plain = {.interpreter = interpreter, .locks = &locks};
        struct object_search bound = {
            .interpreter = interpreter, .locks = &locks, .bound_release = true};
        bool calls_release = is_user_code(frame) && code_uses_name(interpreter, frame, "release");
        for (enum search_scope scope = 0; scope < SCOPE_COUNT; scope++) {
            if (calls_release)
                find_in_frame(&plain, frame, scope);
            if (scope == SCOPE_MEMBERS_OF_LOCALS || scope == SCOPE_LOCALS)
                find_in_frame(&bound, frame, scope);
        }
        FOR_EACH (lock, &locks)
            *LIST_PUSH(interpreter->read_arena, &releases) =
                (struct pyrelease){.lock = *lock, .in_module = is_module(frame)};
    }
    return releases;
}

bool python_calls_acquire(struct interpreter *interpreter, const struct pystack *stack)
{
    return code_uses_name(interpreter, stack->frames.items, "acquire");
}

/* Numbers are hashed by value, and other objects by address. A variable that is given new numbers
 * often gets the address of the number before last again, so its address would hide the change. */
static uint64_t hash_value(uint64_t hash, struct object value)
{
    const struct layout *layout = &value.interpreter->layout;
    uint64_t bits = object_is_builtin(value, "float") ? object_pointer(&value, layout->object_body)
                                                      : object_as_uint(value);
    return text_hash(hash + (bits ?: value.address), NULL);
}

uint64_t python_hash_variables(struct interpreter *interpreter, const struct pystack *stack)
{
    uint64_t hash = 0;
    size_t left = MAX_SEARCHED_FRAMES;
    FOR_EACH (frame, &stack->frames) {
        if (!left || !is_user_code(frame))
            continue;
        left--;
        pyvariable_list locals =
            frame_slots_variables(object_at(interpreter, frame->address), frame->code);
        FOR_EACH (local, &locals)
            hash = hash_value(hash, local->value);
        /* The variables of a module's top-level code are the globals that it uses. */
        if (!is_module(frame))
            continue;
        address_list used = frame_slots_code_names(interpreter, frame);
        for (struct container_iter iter = globals_of(interpreter, frame); container_next(&iter);) {
            if (address_list_has(&used, iter.key.address))
                hash = hash_value(hash, iter.value);
        }
    }
    return hash;
}

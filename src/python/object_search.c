/* Searches the variables of a stack: for a name by which they reach an object, and for the locks
 * that they may release. */
#include <inttypes.h>
#include <string.h>

#include "interpreter.h"

/* Bounds on the search. The frames that matter are mostly among the innermost ones. */
#define MAX_SEARCHED_FRAMES 12
#define MAX_DICT_ENTRIES 2000
#define MAX_SEQUENCE_ITEMS 200

struct object_search {
    struct interpreter *interpreter;
    remote_addr address; /* the object to find */
    /* If this is set, the search finds no object, and instead collects here the locks that it
     * passes. */
    address_list *locks;
    bool may_be_wrapped; /* a lock also goes by the name of an object that only wraps it */
    bool bound_release;  /* collect a lock only from its bound `release` method */
};

/* Whether `value` is the object to find. A search for locks collects it instead, and goes on. */
static bool visit_value(const struct object_search *search, struct object value)
{
    if (!search->locks)
        return value.address == search->address ||
               (search->may_be_wrapped && pylock_underlying(value).address == search->address);
    struct object self = search->bound_release ? pymethod_self(value) : value;
    if (self.failed || (search->bound_release && !text_equal(pymethod_read(value).name, "release")))
        return false;
    struct object lock = pylock_underlying(self);
    if (pylock_kind_of(lock))
        *LIST_PUSH(search->interpreter->read_arena, search->locks) = lock.address;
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
            return is_dict ? "[…]" : arena_printf(arena, ".%s", object_as_text(iter.key) ?: "?");
    }
    const char *slot = search->locks ? NULL : object_slot_holding(container, search->address);
    return slot ? arena_printf(arena, ".%s", slot) : NULL;
}

static const char *find_in_variable(const struct object_search *search, struct object name,
                                    struct object value)
{
    const char *member = find_member(search, value);
    return member && object_as_text(name)
               ? arena_printf(search->interpreter->read_arena, "%s%s", object_as_text(name), member)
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
            name = object_as_text(iter.key);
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
            found = object_as_text(variable->name);
    }
    return found;
}

/* Here, installed packages count as user code. Only the standard library does not. */
static bool is_user_code(const struct pyframe *frame)
{
    return frame->code->origin != STANDARD_PYTHON;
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
    struct object_search search = {
        .interpreter = interpreter,
        .address = object,
        .may_be_wrapped = pylock_kind_of(object_at(interpreter, object)) == PYLOCK_PROCESS};
    const char *name = find_in_stack(&search, stack, true);
    /* multiprocessing's own names for its locks would mean nothing to the user. */
    if (!name && !search.may_be_wrapped)
        name = find_in_stack(&search, stack, false);
    /* Every object is `self` in its own methods, so that name identifies nothing. */
    return text_equal(name, "self") ? NULL : name;
}

const char *python_name_in_user_code(struct interpreter *interpreter, const struct pystack *stack,
                                     remote_addr object)
{
    struct object_search search = {.interpreter = interpreter, .address = object};
    /* The innermost frames are the methods of the object itself, or of its library. */
    struct pystack outer = *stack;
    while (outer.frames.count && python_self(interpreter, outer.frames.items) == object) {
        outer.frames.items++;
        outer.frames.count--;
    }
    const char *name = find_in_stack(&search, &outer, true);
    return text_equal(name, "self") ? NULL : name;
}

pyrelease_list python_releases(struct interpreter *interpreter, const struct pystack *stack)
{
    pyrelease_list releases = {0};
    remote_addr released = pylock_released_by_wait(interpreter, stack);
    struct pystack innermost = *stack;
    innermost.frames.count = min_u64(stack->frames.count, MAX_SEARCHED_FRAMES);
    struct pystack holding = with_blocks_holding_frames(interpreter, &innermost);
    remote_addr thread = 0;
    for (size_t i = 0; i < holding.frames.count; i++) {
        const struct pyframe *frame = &holding.frames.items[i];
        /* The frames that start a thread lead to nothing but its Thread, so one of them is enough.
         */
        bool in_threading = pyframe_is(frame, "threading.py", NULL);
        remote_addr self = in_threading ? python_self(interpreter, frame) : 0;
        if (self && self == thread && strstr(frame->code->name, "_bootstrap"))
            continue;
        thread = self;
        address_list locks = {0};
        struct object_search plain = {.interpreter = interpreter, .locks = &locks};
        struct object_search bound = {
            .interpreter = interpreter, .locks = &locks, .bound_release = true};
        bool calls_release = !in_threading && frame_slots_uses_name(interpreter, frame, "release");
        for (enum search_scope scope = 0; scope < SCOPE_COUNT; scope++) {
            if (calls_release)
                find_in_frame(&plain, frame, scope);
            if (scope == SCOPE_MEMBERS_OF_LOCALS || scope == SCOPE_LOCALS)
                find_in_frame(&bound, frame, scope);
        }
        FOR_EACH (lock, &locks) {
            if (*lock != released)
                *LIST_PUSH(interpreter->read_arena, &releases) = (struct pyrelease){
                    .lock = *lock,
                    .in_module = is_module(frame),
                    .is_innermost = i == 0,
                    .acquires = frame_slots_uses_name(interpreter, frame, "acquire"),
                    .in_block = frame_slots_is_in_block(interpreter, frame)};
        }
    }
    return releases;
}

/* Going through the variables of a stack: for the name of an object, or for signs of change. */
#include <inttypes.h>

#include "interpreter.h"

/* Bounds on the search. A job's own frames are mostly near the top. */
#define MAX_FRAMES 12
#define MAX_GLOBALS 2000
#define MAX_MEMBERS 200

struct search {
    struct interpreter *interpreter;
    remote_addr wanted;
    /* If set, nothing matches, and the locks that are met go here. */
    address_list *locks;
    bool bound; /* they must be the `self` of a method called release */
};

static const char *name_text(struct object name)
{
    return object_flags(name) & (TYPE_IS_TEXT | TYPE_IS_BYTES)
               ? object_text(&name, object_flags(name) & TYPE_IS_BYTES)
               : NULL;
}

static bool matches(const struct search *search, struct object value)
{
    if (!search->locks)
        return value.address == search->wanted;
    struct method method = search->bound ? method_read(value) : (struct method){"release", value};
    if (text_equal(method.name, "release") && pylock_kind_of(method.self) == PYLOCK_PLAIN)
        *LIST_PUSH(search->interpreter->look_arena, search->locks) = method.self.address;
    return false;
}

static const char *find_in_sequence(const struct search *search, struct object sequence)
{
    const struct layout *layout = &search->interpreter->layout;
    bool is_list = object_is(sequence, "list");
    struct object items = is_list ? object_follow(&sequence, layout->list_items) : sequence;
    int64_t count = (int64_t)min_u64(object_pointer(&sequence, layout->object_size), MAX_MEMBERS);
    for (int64_t i = 0; i < count; i++) {
        if (matches(search, object_follow(&items, (is_list ? 0 : layout->tuple_items) + i * WORD)))
            return arena_printf(search->interpreter->look_arena, "[%" PRId64 "]", i);
    }
    return NULL;
}

/* As in .lock or [2]. */
static const char *find_member(const struct search *search, struct object holder)
{
    struct arena *arena = search->interpreter->look_arena;
    if (object_is(holder, "list") || object_is(holder, "tuple"))
        return find_in_sequence(search, holder);
    bool is_dict = object_flags(holder) & TYPE_IS_DICT;
    struct items items = is_dict ? items_of_dict(holder) : items_of_attributes(holder);
    items.count = min_u64(items.count, MAX_GLOBALS);
    while (items_next(&items)) {
        /* A dict's keys are data, which is shown only with --locals. */
        if (matches(search, items.value))
            return is_dict ? "[…]" : arena_printf(arena, ".%s", name_text(items.key) ?: "?");
    }
    return NULL;
}

static const char *find_under(const struct search *search, struct object name, struct object value)
{
    const char *member = find_member(search, value);
    return member && name_text(name)
               ? arena_printf(search->interpreter->look_arena, "%s%s", name_text(name), member)
               : NULL;
}

static struct items globals_of(struct interpreter *interpreter, const struct pyframe *frame)
{
    struct object object = object_at(interpreter, frame->address);
    struct items items = items_of_dict(object_follow(&object, interpreter->layout.frame_globals));
    items.count = min_u64(items.count, MAX_GLOBALS);
    return items;
}

static bool mentions(struct interpreter *interpreter, const struct pyframe *frame, const char *text)
{
    address_list names = scope_names(interpreter, frame);
    FOR_EACH (name, &names) {
        if (text_object_is(object_at(interpreter, *name), text))
            return true;
    }
    return false;
}

/* The ways of holding an object, by how well the name tells it from others. */
enum reach {
    AS_GLOBAL,
    IN_LOCAL,
    IN_GLOBAL,
    AS_LOCAL,
    REACHES,
};

/* Of several names for it, the one that the frame uses. */
static const char *find_in_globals(const struct search *search, const struct pyframe *frame,
                                   bool as_member)
{
    address_list used = scope_names(search->interpreter, frame);
    const char *found = NULL;
    for (struct items items = globals_of(search->interpreter, frame); items_next(&items);) {
        bool is_used = address_list_has(&used, items.key.address);
        if (!is_used && (as_member || search->locks))
            continue;
        const char *name = as_member ? find_under(search, items.key, items.value)
                           : matches(search, items.value) ? name_text(items.key)
                                                          : NULL;
        if (name && is_used)
            return name;
        found = found ?: name;
    }
    return found;
}

static const char *find_in_frame(const struct search *search, const struct pyframe *frame,
                                 enum reach reach)
{
    struct interpreter *interpreter = search->interpreter;
    const char *found = NULL;
    if (reach == AS_GLOBAL || reach == IN_GLOBAL)
        return find_in_globals(search, frame, reach == IN_GLOBAL);
    binding_list bindings = scope_variables(object_at(interpreter, frame->address), frame->code);
    FOR_EACH (binding, &bindings) {
        /* Each of these keeps its lock's `release`, whether or not that is ever called. */
        if (search->bound && text_ends_with(object_type_name(binding->value) ?: "", "Condition"))
            continue;
        if (!found && reach == IN_LOCAL)
            found = find_under(search, binding->name, binding->value);
        else if (!found && matches(search, binding->value))
            found = name_text(binding->name);
    }
    return found;
}

static bool is_own(const struct pyframe *frame)
{
    return python_file_origin(frame->code->file) != STANDARD_PYTHON;
}

static bool is_module(const struct pyframe *frame)
{
    return text_equal(frame->code->name, "<module>");
}

static const char *find_in_stack(const struct search *search, const struct pystack *stack, bool own)
{
    for (enum reach reach = 0; reach < REACHES; reach++) {
        size_t left = MAX_FRAMES;
        for (size_t i = 0; i < stack->frames.count && left; i++) {
            const struct pyframe *frame = &stack->frames.items[i];
            const char *found = is_own(frame) == own ? find_in_frame(search, frame, reach) : NULL;
            if (found)
                return found;
            left -= is_own(frame) == own;
        }
    }
    return NULL;
}

const char *python_name_object(struct interpreter *interpreter, const struct pystack *stack,
                               remote_addr object)
{
    struct search search = {interpreter, .wanted = object};
    const char *name = find_in_stack(&search, stack, true) ?: find_in_stack(&search, stack, false);
    /* That is what its own methods call it. */
    return text_equal(name, "self") ? NULL : name;
}

pyrelease_list python_releases(struct interpreter *interpreter, const struct pystack *stack)
{
    pyrelease_list releases = {0};
    for (size_t i = 0; i < min_u64(stack->frames.count, MAX_FRAMES); i++) {
        const struct pyframe *frame = &stack->frames.items[i];
        address_list locks = {0};
        struct search plain = {interpreter, .locks = &locks};
        struct search bound = {interpreter, .locks = &locks, .bound = true};
        bool calls_release = is_own(frame) && mentions(interpreter, frame, "release");
        for (enum reach reach = 0; reach < REACHES; reach++) {
            if (calls_release)
                find_in_frame(&plain, frame, reach);
            if (reach == IN_LOCAL || reach == AS_LOCAL)
                find_in_frame(&bound, frame, reach);
        }
        FOR_EACH (lock, &locks)
            *LIST_PUSH(interpreter->look_arena, &releases) =
                (struct pyrelease){*lock, is_module(frame)};
    }
    return releases;
}

bool python_calls_acquire(struct interpreter *interpreter, const struct pystack *stack)
{
    return mentions(interpreter, stack->frames.items, "acquire");
}

/* A number that is replaced often gets the address of the one before last. */
static uint64_t mark(uint64_t hash, struct object value)
{
    const struct layout *layout = &value.interpreter->layout;
    uint64_t bits = object_is(value, "float") ? object_pointer(&value, layout->object_body)
                                              : integer_as_pointer(value);
    return text_hash(hash + (bits ?: value.address), NULL);
}

uint64_t python_hash_variables(struct interpreter *interpreter, const struct pystack *stack)
{
    uint64_t hash = 0;
    size_t left = MAX_FRAMES;
    FOR_EACH (frame, &stack->frames) {
        if (!left || !is_own(frame))
            continue;
        left--;
        binding_list locals = scope_variables(object_at(interpreter, frame->address), frame->code);
        FOR_EACH (local, &locals)
            hash = mark(hash, local->value);
        if (!is_module(frame))
            continue;
        address_list used = scope_names(interpreter, frame);
        for (struct items items = globals_of(interpreter, frame); items_next(&items);)
            hash = address_list_has(&used, items.key.address) ? mark(hash, items.value) : hash;
    }
    return hash;
}

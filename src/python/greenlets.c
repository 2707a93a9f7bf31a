/* Finds the greenlet extension, decodes a greenlet, and reads the parents of the one that a thread
 * runs. See greenlets.h. */
#include "greenlets.h"

#include <stdlib.h>
#include <string.h>

/* Before version 2 the state is in the object. Later it is in a C++ object, the `impl`, and the
 * object has just this many words. */
#define WORDS_WITH_IMPL 3
#define LAST_KNOWN_MAJOR 3
/* A fatal error with these words ends the function in which every greenlet begins. */
#define ROOT_MESSAGE "cannot continue"
#define RETRY_INTERVAL (20 * MILLISECOND)
#define MAIN_STACK_STOP UINT64_MAX
#define IMPL_MAX_WORDS 48
#define MAX_PARENTS 1000
/* The running greenlet is searched for among this many words of the stack around its root's return
 * address. A callee saves the register that points to it, if the root has not. */
#define WORDS_INSIDE_ROOT 160
#define WORDS_OUTSIDE_ROOT 48
#define MAX_ROOT_CANDIDATES 4

/* The words that describe a greenlet's stack, in every version. */
enum {
    STACK_START,
    STACK_STOP,
    STACK_COPY,
    STACK_SAVED,
    STACK_PREVIOUS,
    STACK_WORDS,
};

/* gevent 1.x has a _greenlet.so of its own. */
static bool is_extension_path(const char *path)
{
    static const char *const names[] = {"_greenlet.", "greenlet."};
    return text_starts_with_any(text_basename(path), names, COUNT_OF(names)) &&
           !strstr(path, "/gevent/_greenlet.");
}

static struct module *find_extension(struct modules *modules)
{
    FOR_EACH (module, modules_list(modules)) {
        if (is_extension_path(module_path(*module)))
            return *module;
    }
    return NULL;
}

static void read_version(struct interpreter *interpreter)
{
    struct greenlet_extension *greenlets = &interpreter->greenlets;
    struct container_iter globals = container_iter_dict(imports_globals(interpreter, "greenlet"));
    const char *version = object_as_text(container_find(globals, "__version__"));
    struct object type = container_find(globals, "greenlet");
    if (!(object_type_flags(type) & TPFLAGS_TYPE_SUBCLASS) || !version)
        return;
    greenlets->version = arena_strdup(&interpreter->arena, version);
    greenlets->has_impl = object_int(&type, interpreter->layout.type_basicsize) ==
                          interpreter->layout.object_body + WORDS_WITH_IMPL * WORD_SIZE;
    greenlets->type = strtol(version, NULL, 10) <= LAST_KNOWN_MAJOR ? type.address : 0;
}

void python_locate_greenlets(struct interpreter *interpreter, struct modules *modules)
{
    struct greenlet_extension *greenlets = &interpreter->greenlets;
    if (!greenlets->is_loaded && greenlets->searched_generation != modules_generation(modules)) {
        struct module *module = find_extension(modules);
        if (module) {
            greenlets->roots =
                find_string_xrefs(interpreter->unwinder, module, ROOT_MESSAGE, &interpreter->arena);
            unwinder_set_greenlet_roots(interpreter->unwinder, &greenlets->roots);
        }
        greenlets->is_loaded = module;
        greenlets->searched_generation = modules_generation(modules);
    }
    if (!greenlets->is_loaded || greenlets->version || clock_now() < greenlets->next_search)
        return;
    SCOPED_ARENA(scratch);
    side_read_begin(interpreter, &scratch);
    read_version(interpreter);
    python_end_read(interpreter);
    greenlets->next_search = clock_now() + RETRY_INTERVAL;
}

static bool is_greenlet(struct object object)
{
    return address_may_be_object(object.address) &&
           object_is_instance(object, object.interpreter->greenlets.type);
}

/* An object has a weak reference list and a dict before the pointer to its impl. */
static struct object impl_of(struct object object)
{
    struct object impl =
        object_follow(&object, object.interpreter->layout.object_body + 2 * WORD_SIZE);
    impl.failed |= !address_may_be_object(impl.address);
    return impl;
}

/* Finds the first word of an impl, from `first` on, that points to a greenlet. */
static int64_t find_greenlet_word(struct object impl, int64_t first, remote_addr except)
{
    for (int64_t offset = first; offset < IMPL_MAX_WORDS * WORD_SIZE && !impl.failed;
         offset += WORD_SIZE) {
        struct object field = object_follow(&impl, offset);
        if (field.address != except && is_greenlet(field))
            return offset;
    }
    return 0;
}

static bool points_back(struct object impl, remote_addr object)
{
    for (int64_t word = 1; word < IMPL_MAX_WORDS; word++) {
        if (object_pointer(&impl, word * WORD_SIZE) == object)
            return true;
    }
    return false;
}

/* An impl has its vtable, from 3.1 the object, the exception state, two arguments of a switch, the
 * stack's words, the context and the top frame. Its last fields are the thread's main greenlet, the
 * function to run, and the parent. Returns the stack's words. */
static struct object read_impl(struct object object, struct greenlet *greenlet)
{
    const struct layout *layout = &object.interpreter->layout;
    struct object impl = impl_of(object), words = impl;
    greenlet->is_genuine = points_back(impl, object.address);
    int64_t stack = (object_pointer(&impl, WORD_SIZE) == object.address ? 4 : 3) * WORD_SIZE +
                    layout->exception_state_size;
    int64_t frame = stack + (STACK_WORDS + layout->has_contexts) * WORD_SIZE;
    words.address += (uint64_t)stack;
    greenlet->top_frame = object_pointer(&impl, frame);
    bool has_parent = greenlet->is_genuine && object_pointer(&words, STACK_START * WORD_SIZE) &&
                      object_pointer(&words, STACK_STOP * WORD_SIZE) != MAIN_STACK_STOP;
    int64_t main = has_parent ? find_greenlet_word(impl, frame + WORD_SIZE, object.address) : 0;
    greenlet->parent = main ? object_pointer(&impl, main + 2 * WORD_SIZE) : 0;
    return words;
}

/* The stack's words come first. The parent, the function to run and the top frame follow. A main
 * greenlet has no parent, and its thread's dict in place of a function. */
static struct object read_inline(struct object object, struct greenlet *greenlet)
{
    struct object words = object;
    words.address += (uint64_t)object.interpreter->layout.object_body;
    greenlet->parent = object_pointer(&words, STACK_WORDS * WORD_SIZE);
    greenlet->top_frame = object_pointer(&words, (STACK_WORDS + 2) * WORD_SIZE);
    greenlet->is_genuine =
        greenlet->parent
            ? is_greenlet(object_at(object.interpreter, greenlet->parent))
            : object_pointer(&words, STACK_STOP * WORD_SIZE) == MAIN_STACK_STOP &&
                  object_is_builtin(object_follow(&words, (STACK_WORDS + 1) * WORD_SIZE), "dict");
    return words;
}

struct greenlet greenlet_read(struct object object)
{
    struct interpreter *interpreter = object.interpreter;
    struct greenlet greenlet = {0};
    if (!is_greenlet(object))
        return greenlet;
    struct object words = interpreter->greenlets.has_impl ? read_impl(object, &greenlet)
                                                          : read_inline(object, &greenlet);
    remote_addr stop = object_pointer(&words, STACK_STOP * WORD_SIZE);
    struct saved_stack saved = {.start = object_pointer(&words, STACK_START * WORD_SIZE),
                                .size = object_pointer(&words, STACK_SAVED * WORD_SIZE),
                                .copy = object_pointer(&words, STACK_COPY * WORD_SIZE)};
    struct object frame = object_at(interpreter, greenlet.top_frame);
    object_expect_type(&frame, interpreter->symbols[SYMBOL_FRAME_TYPE]);
    if (words.failed || !greenlet.is_genuine || saved.start > stop ||
        saved.size > stop - saved.start || (saved.start && greenlet.top_frame && frame.failed))
        return greenlet;
    greenlet.saved = saved;
    greenlet.is_main = stop == MAIN_STACK_STOP;
    /* The start of one that has never been suspended is 1. */
    greenlet.stack_address = greenlet.is_main ? saved.start & ~UINT64_C(1) : stop;
    if (!saved.start)
        greenlet.state = GREENLET_INACTIVE;
    else
        greenlet.state = greenlet.top_frame || saved.size ? GREENLET_SUSPENDED : GREENLET_RUNNING;
    return greenlet;
}

/* The first greenlet that an impl points to is its own. */
static struct object object_of_impl(struct object impl)
{
    struct interpreter *interpreter = impl.interpreter;
    remote_addr vtable = object_pointer(&impl, 0);
    const struct mapping *mapping = target_mapping_at(interpreter->target, vtable);
    if (!mapping || !is_extension_path(mapping->path))
        return object_at(interpreter, 0);
    return object_follow(&impl, find_greenlet_word(impl, WORD_SIZE, 0));
}

/* `word` may point to a greenlet or to its impl. Returns the greenlet if it runs on this stack. */
static remote_addr running_greenlet_at(struct interpreter *interpreter, remote_addr word,
                                       const struct region *stack)
{
    struct object object = object_at(interpreter, word);
    if (!address_may_be_object(word) || region_contains(stack, word, 1))
        return 0;
    if (interpreter->greenlets.has_impl && !is_greenlet(object))
        object = object_of_impl(object);
    struct greenlet greenlet = greenlet_read(object);
    return greenlet.state == GREENLET_RUNNING && !greenlet.is_main &&
                   region_contains(stack, greenlet.stack_address, 1)
               ? object.address
               : 0;
}

static bool is_in_root(const struct greenlet_extension *greenlets, remote_addr pc)
{
    FOR_EACH (root, &greenlets->roots) {
        if (region_contains(root, pc, 1))
            return true;
    }
    return false;
}

static remote_addr stack_word(const struct region *stack, size_t index)
{
    remote_addr word;
    memcpy(&word, stack->bytes + index * sizeof(word), sizeof(word));
    return word;
}

/* A thread runs one greenlet at a time, so a stale word of the stack cannot give a wrong answer. */
static remote_addr find_running_greenlet(struct interpreter *interpreter,
                                         const struct region *stack)
{
    size_t count = stack->size / sizeof(remote_addr);
    for (size_t root = 0, tried = 0; root < count && tried < MAX_ROOT_CANDIDATES; root++) {
        if (!is_in_root(&interpreter->greenlets, stack_word(stack, root)))
            continue;
        tried++;
        size_t end = min_u64(count, root + WORDS_OUTSIDE_ROOT);
        for (size_t i = end; i-- > 0 && i + WORDS_INSIDE_ROOT >= root;) {
            remote_addr found = running_greenlet_at(interpreter, stack_word(stack, i), stack);
            if (found)
                return found;
        }
    }
    return 0;
}

void python_read_greenlet_parents(struct interpreter *interpreter, const struct region *copy,
                                  bool with_locals, struct pystack *stack)
{
    if (!interpreter->greenlets.type)
        return;
    struct greenlet greenlet =
        greenlet_read(object_at(interpreter, find_running_greenlet(interpreter, copy)));
    for (int count = 0; count < MAX_PARENTS && greenlet.state && !greenlet.is_main; count++) {
        greenlet = greenlet_read(object_at(interpreter, greenlet.parent));
        struct pystack parent = {0};
        if (greenlet.state == GREENLET_SUSPENDED)
            parent = frames_read_suspended(object_at(interpreter, greenlet.top_frame),
                                           &greenlet.saved, with_locals);
        if (parent.truncated)
            break;
        FOR_EACH (frame, &parent.frames)
            *LIST_PUSH(interpreter->read_arena, &stack->parent_frames) = *frame;
        stack->has_all_parents = greenlet.is_main;
    }
}

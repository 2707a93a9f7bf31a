/* Finds the copies of Python in a process, and chooses the one whose locks, tasks and GIL are read.
 *
 * Opening every library takes time. So the executable and each libpython are searched, and the
 * other modules only until an interpreter is found that is in use. Any further one shows on the
 * stacks of the threads that run it. */
#include "lwpstack/capture.h"

#include <string.h>

static struct module *executable_of(const struct inferior *inferior)
{
    return modules_find(inferior->modules, target_facts(inferior->target)->entry);
}

static struct interpreter *copy_in(const struct inferior *inferior, const struct module *module)
{
    for (size_t i = 0; i < MAX_INTERPRETER_COPIES; i++) {
        if (inferior->copies[i] && python_module(inferior->copies[i]) == module)
            return inferior->copies[i];
    }
    return NULL;
}

/* Returns whether the module holds an interpreter that is in use. */
static bool search_module(struct inferior *inferior, struct module *module,
                          enum python_search search)
{
    struct interpreter *copy = copy_in(inferior, module);
    for (size_t i = 0; !copy && i < MAX_INTERPRETER_COPIES; i++) {
        if (inferior->copies[i])
            continue;
        copy = inferior->copies[i] = python_open(inferior->target, inferior->unwinder, module,
                                                 executable_of(inferior), search);
        break;
    }
    return copy && python_is_in_use(copy);
}

static bool has_python_in_use(const struct inferior *inferior)
{
    return inferior->any_python && python_is_in_use(inferior->any_python);
}

static void search_modules(struct inferior *inferior)
{
    struct module *executable = executable_of(inferior);
    bool found = has_python_in_use(inferior);
    /* An executable that links the interpreter in need not export it. */
    found = found || (executable && search_module(inferior, executable, SEARCH_ALL_SYMBOLS));
    FOR_EACH (module, modules_list(inferior->modules)) {
        if (text_starts_with(text_basename(module_path(*module)), "libpython"))
            found |= search_module(inferior, *module, SEARCH_EXPORTED_SYMBOLS);
    }
    FOR_EACH (module, modules_list(inferior->modules))
        found = found || search_module(inferior, *module, SEARCH_EXPORTED_SYMBOLS);
    /* This can come before the executable is relocated, so it is searched again once it runs. */
    if (!found && executable && !inferior->searched_data) {
        inferior->searched_data = true;
        search_module(inferior, executable, SEARCH_DATA);
    }
}

static bool is_readable(struct interpreter *copy)
{
    return copy && python_has_started(copy) && !python_unreadable_reason(copy);
}

static size_t count_threads_with_frames(struct interpreter *copy)
{
    SCOPED_ARENA(scratch);
    python_begin_read(copy, &scratch);
    address_list pointers = python_thread_pointers(copy);
    size_t count = 0;
    /* A state can have a placeholder for a frame while it runs nothing. */
    FOR_EACH (pointer, &pointers)
        count += python_read_stack(copy, *pointer, false).frames.count > 0;
    python_end_read(copy);
    return count;
}

/* A copy that is in use beats one that is only loaded, and among several the busiest wins. */
static size_t merit_of(struct interpreter *copy, bool has_rivals)
{
    if (!python_is_in_use(copy))
        return python_has_started(copy) ? 2 : 1;
    if (!is_readable(copy))
        return 3;
    return 4 + (has_rivals ? count_threads_with_frames(copy) : 0);
}

static void choose_interpreters(struct inferior *inferior)
{
    struct interpreter *best = NULL, *others[MAX_INTERPRETER_COPIES] = {0};
    size_t count = 0, best_merit = 0, other_count = 0;
    for (size_t i = 0; i < MAX_INTERPRETER_COPIES; i++)
        count += inferior->copies[i] != NULL;
    for (size_t i = 0; i < MAX_INTERPRETER_COPIES; i++) {
        size_t merit = inferior->copies[i] ? merit_of(inferior->copies[i], count > 1) : 0;
        if (merit > best_merit) {
            best = inferior->copies[i];
            best_merit = merit;
        }
    }
    for (size_t i = 0; i < MAX_INTERPRETER_COPIES; i++) {
        struct interpreter *copy = inferior->copies[i];
        if (copy != best && is_readable(copy) && python_is_in_use(copy))
            others[other_count++] = copy;
    }
    struct interpreter *readable = is_readable(best) ? best : NULL;
    inferior->python_changed |= readable != inferior->python ||
                                memcmp(others, inferior->other_pythons, sizeof(others)) != 0;
    inferior->any_python = best;
    inferior->python = readable;
    memcpy(inferior->other_pythons, others, sizeof(others));
}

static void locate_libraries(struct inferior *inferior)
{
    if (inferior->python) {
        python_locate_stdlib(inferior->python);
        python_locate_greenlets(inferior->python, inferior->modules);
    }
    for (struct interpreter **other = inferior->other_pythons; *other; other++)
        python_locate_stdlib(*other);
}

/* Returns whether any was dropped. The tracer can end at any later read, so nothing may go on
 * pointing to a freed copy. */
static bool drop_unloaded(struct inferior *inferior)
{
    bool dropped = false;
    for (size_t i = 0; i < MAX_INTERPRETER_COPIES; i++) {
        if (!inferior->copies[i] || module_is_mapped(python_module(inferior->copies[i])))
            continue;
        python_free(inferior->copies[i]);
        inferior->copies[i] = inferior->any_python = inferior->python = NULL;
        memset(inferior->other_pythons, 0, sizeof(inferior->other_pythons));
        dropped = inferior->python_changed = true;
    }
    return dropped;
}

bool inferior_follow_interpreter(struct inferior *inferior)
{
    bool unsettled = drop_unloaded(inferior) || !inferior->python || !has_python_in_use(inferior);
    uint64_t generation = modules_generation(inferior->modules);
    if (inferior->searched_generation != generation) {
        search_modules(inferior);
        inferior->searched_generation = generation;
        unsettled = true;
    }
    if (unsettled)
        choose_interpreters(inferior);
    locate_libraries(inferior);
    bool changed = inferior->python_changed;
    inferior->python_changed = false;
    return changed;
}

static bool is_chosen(const struct inferior *inferior, const struct interpreter *copy)
{
    bool chosen = copy == inferior->any_python;
    for (struct interpreter *const *other = inferior->other_pythons; *other; other++)
        chosen |= copy == *other;
    return chosen;
}

bool inferior_search_stack(struct inferior *inferior, const struct native_stack *stack)
{
    const struct module *last = NULL;
    bool found = false;
    FOR_EACH (frame, &stack->frames) {
        struct module *module = frame->module;
        if (!module || module == last || !module_is_mapped(module))
            continue;
        last = module;
        struct interpreter *copy = copy_in(inferior, module);
        if (copy)
            found |= !is_chosen(inferior, copy) && is_readable(copy) && python_is_in_use(copy);
        else if (module_take_first_visit(module))
            found |=
                search_module(inferior, module,
                              has_python_in_use(inferior) ? SEARCH_EXPORTED_SYMBOLS : SEARCH_DATA);
    }
    if (found) {
        choose_interpreters(inferior);
        locate_libraries(inferior);
    }
    return found;
}

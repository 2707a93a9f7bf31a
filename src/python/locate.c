/* Finding the interpreter among the modules, by the symbols that survive stripping. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "interpreter.h"

/* How much of Py_GetVersion is searched for the address of its buffer. */
#define VERSION_FUNCTION_REACH 160

static const char *const symbol_names[SYMBOL_COUNT] = {
    [GET_VERSION] = "Py_GetVersion",
    [INTERPRETER_HEAD] = "PyInterpreterState_Head",
    [VERSION_NUMBER] = "Py_Version",
    [RUNTIME] = "_PyRuntime",
    [CURRENT_THREAD] = "_PyThreadState_Current",
    [CODE_TYPE] = "PyCode_Type",
    [FRAME_TYPE] = "PyFrame_Type",
};

/* The length of the version that `text` begins with, as in "2.7.15 (" or "3.6.0rc1+ |", or 0. */
static size_t version_length(const char *text)
{
    size_t length = strspn(text, "0123456789.abcfr+");
    bool plausible = (text[0] == '2' || text[0] == '3') && text[1] == '.' &&
                     isdigit((unsigned char)text[2]) && text[length] == ' ';
    return plausible ? length : 0;
}

/* Py_GetVersion formats the version into a static buffer, and the interpreter calls it as it
 * starts. The constant strings of a binary can hold other versions, so they are not used. */
static const char *read_version(struct interpreter *interpreter, const remote_addr *symbols)
{
    SCOPED_ARENA(scratch);
    address_list references = code_references(interpreter->target, symbols[GET_VERSION],
                                              VERSION_FUNCTION_REACH, &scratch);
    FOR_EACH (reference, &references) {
        char text[32] = "";
        if (module_has_data_at(interpreter->module, *reference) &&
            target_read(interpreter->target, *reference, text, sizeof(text) - 1) &&
            version_length(text))
            return arena_strndup(&interpreter->arena, text, version_length(text));
    }
    uint32_t number;
    if (symbols[VERSION_NUMBER] &&
        target_read(interpreter->target, symbols[VERSION_NUMBER], &number, sizeof(number)))
        return arena_printf(&interpreter->arena, "%u.%u.%u", number >> 24, number >> 16 & 0xff,
                            number >> 8 & 0xff);
    return NULL;
}

static void choose_layout(struct interpreter *interpreter, const remote_addr *symbols)
{
    struct arena *arena = &interpreter->arena;
    char *rest;
    int major = (int)strtol(interpreter->version, &rest, 10);
    const struct layout *layout = layout_find(major, (int)strtol(rest + 1, NULL, 10));
    if (!layout) {
        interpreter->problem = arena_printf(arena, "CPython %s is not supported (only %s are)",
                                            interpreter->version, layout_list(arena));
        return;
    }
    interpreter->layout = layout;
    interpreter->code_type = symbols[CODE_TYPE];
    interpreter->frame_type = symbols[FRAME_TYPE];
    if (!layout->has_runtime) {
        interpreter->list_head =
            code_returned_variable(interpreter->target, symbols[INTERPRETER_HEAD]);
        interpreter->gil_holder_variable = symbols[CURRENT_THREAD];
    } else if (symbols[RUNTIME]) {
        interpreter->list_head = symbols[RUNTIME] + layout->runtime_interpreters;
        interpreter->gil_holder_variable = symbols[RUNTIME] + layout->runtime_gil_holder;
    }
    if (!interpreter->list_head || !interpreter->code_type || !interpreter->frame_type)
        interpreter->problem = arena_printf(arena, "the list of interpreters was not found in %s",
                                            module_path(interpreter->module));
}

/* The linker moves a library's variable into an executable that refers to it. */
static void follow_copies(struct module *executable, remote_addr *symbols)
{
    remote_addr copies[SYMBOL_COUNT];
    module_find_symbols(executable, symbol_names, SYMBOL_COUNT, true, copies);
    for (int i = VERSION_NUMBER; !copies[GET_VERSION] && i < SYMBOL_COUNT; i++)
        symbols[i] = copies[i] ?: symbols[i];
}

static struct interpreter *find_in(struct target *target, struct module *module,
                                   struct module *executable)
{
    remote_addr symbols[SYMBOL_COUNT];
    /* A program that links the interpreter in need not export it. */
    module_find_symbols(module, symbol_names, SYMBOL_COUNT, module != executable, symbols);
    if (!symbols[GET_VERSION])
        return NULL;
    if (executable && module != executable)
        follow_copies(executable, symbols);

    struct interpreter *interpreter = must_calloc(sizeof(*interpreter));
    interpreter->target = target;
    interpreter->module = module;
    interpreter->pages = page_cache_new(target);
    memcpy(interpreter->symbols, symbols, sizeof(symbols));
    return interpreter;
}

bool python_has_started(struct interpreter *interpreter)
{
    if (!interpreter->version) {
        interpreter->version = read_version(interpreter, interpreter->symbols);
        if (interpreter->version)
            choose_layout(interpreter, interpreter->symbols);
    }
    return interpreter->version;
}

struct module *python_module(const struct interpreter *interpreter)
{
    return interpreter->module;
}

/* Opening every library takes time, so the likely places come first. */
static int search_rank(const struct module *module, const struct module *executable)
{
    if (module == executable)
        return 0;
    return text_starts_with(text_basename(module_path(module)), "libpython") ? 1 : 2;
}

struct interpreter *python_find(struct target *target, struct modules *modules)
{
    struct module *executable = modules_find(modules, target_facts(target)->entry);
    struct interpreter *unstarted = NULL;
    for (int rank = 0; rank <= 2; rank++) {
        FOR_EACH (module, modules_list(modules)) {
            struct interpreter *interpreter = search_rank(*module, executable) == rank
                                                  ? find_in(target, *module, executable)
                                                  : NULL;
            if (!interpreter)
                continue;
            python_free(unstarted);
            if (python_has_started(interpreter))
                return interpreter;
            unstarted = interpreter;
        }
    }
    return unstarted;
}

void python_free(struct interpreter *interpreter)
{
    if (!interpreter)
        return;
    python_end_look(interpreter);
    page_cache_free(interpreter->pages);
    arena_clear(&interpreter->arena);
    free(interpreter);
}

const char *python_version(const struct interpreter *interpreter)
{
    return interpreter->version;
}

const char *python_problem(const struct interpreter *interpreter)
{
    return interpreter->problem;
}

/* Finds the interpreter among the modules, reads its version and chooses its layout. Only exported
 * symbols are needed, so a stripped interpreter works too. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "interpreter.h"

/* How much of Py_GetVersion is searched for the address of its buffer. */
#define GET_VERSION_MAX_BYTES 160
/* From 3.13, _PyRuntime begins with _Py_DebugOffsets. Its first three words are this cookie, the
 * version, and whether the build is free-threaded. */
#define DEBUG_OFFSETS_COOKIE "xdebugpy"
#define FREE_THREADED_OFFSET 16
#define DEBUG_OFFSETS_MAX_BYTES 2048

static const char *const symbol_names[SYMBOL_COUNT] = {
    [SYMBOL_GET_VERSION] = "Py_GetVersion",
    [SYMBOL_INTERPRETER_HEAD] = "PyInterpreterState_Head",
    [SYMBOL_RELEASE_LOCK] = "PyEval_ReleaseLock",
    [SYMBOL_FINI_THREADS] = "_PyEval_FiniThreads",
    [SYMBOL_NARROW_UNICODE] = "PyUnicodeUCS2_FromString",
    [SYMBOL_RELEASE_IMPORT_LOCK] = "_PyImport_ReleaseLock",
    [SYMBOL_VERSION_NUMBER] = "Py_Version",
    [SYMBOL_RUNTIME] = "_PyRuntime",
    [SYMBOL_CURRENT_THREAD] = "_PyThreadState_Current",
    [SYMBOL_FINALIZING] = "_Py_Finalizing",
    [SYMBOL_TYPE_TYPE] = "PyType_Type",
    [SYMBOL_CODE_TYPE] = "PyCode_Type",
    [SYMBOL_FRAME_TYPE] = "PyFrame_Type",
};

/* The length of the version that `text` begins with, as in "2.7.15 (" or "3.6.0rc1+ |", or 0. */
static size_t version_length(const char *text)
{
    size_t length = strspn(text, "0123456789.abcfr+");
    bool plausible = (text[0] == '2' || text[0] == '3') && text[1] == '.' &&
                     isdigit((unsigned char)text[2]) && text[length] == ' ';
    return plausible ? length : 0;
}

/* Returns NULL if the interpreter has not started. Py_GetVersion formats the version into a static
 * buffer, and the interpreter calls it as it starts. The constant strings of a binary can hold
 * other versions, so they are not used. */
static const char *read_version(struct interpreter *interpreter, const remote_addr *symbols)
{
    SCOPED_ARENA(scratch);
    address_list references = insn_referenced_addresses(
        interpreter->target, symbols[SYMBOL_GET_VERSION], GET_VERSION_MAX_BYTES, &scratch);
    FOR_EACH (reference, &references) {
        char text[32] = "";
        if (module_has_data_at(interpreter->module, *reference) &&
            target_read(interpreter->target, *reference, text, sizeof(text) - 1) &&
            version_length(text))
            return arena_strndup(&interpreter->arena, text, version_length(text));
    }
    /* From 3.11 there is also the constant Py_Version. It can be read even before the dynamic
     * loader has relocated the module, so check that PyType_Type already has itself as its type.
     * Its ob_type is word 1, or word 3 in a free-threaded build. */
    uint32_t number;
    remote_addr type[4] = {0};
    target_read(interpreter->target, symbols[SYMBOL_TYPE_TYPE], type, sizeof(type));
    bool relocated = type[1] == symbols[SYMBOL_TYPE_TYPE] || type[3] == symbols[SYMBOL_TYPE_TYPE];
    if (!symbols[SYMBOL_VERSION_NUMBER] || !relocated ||
        !target_read(interpreter->target, symbols[SYMBOL_VERSION_NUMBER], &number, sizeof(number)))
        return NULL;
    /* The format is that of PY_VERSION_HEX: a byte each for major, minor and micro, then four bits
     * each for the release level and its serial number. */
    static const char *const levels[16] = {[0xa] = "a", [0xb] = "b", [0xc] = "rc"};
    const char *level = levels[number >> 4 & 15];
    return arena_printf(&interpreter->arena, "%u.%u.%u%s", number >> 24, number >> 16 & 0xff,
                        number >> 8 & 0xff,
                        level ? arena_printf(&scratch, "%s%u", level, number & 15) : "");
}

/* Sets the layout, and finds the variables and functions that depend on it. Returns why the
 * interpreter cannot be read, or NULL. */
static const char *choose_layout(struct interpreter *interpreter, const char *version)
{
    const remote_addr *symbols = interpreter->symbols;
    struct arena *arena = &interpreter->arena;
    uint8_t start[DEBUG_OFFSETS_MAX_BYTES] = {0};
    struct reader runtime = reader_of(start, sizeof(start));
    target_read_some(interpreter->target, symbols[SYMBOL_RUNTIME], start, sizeof(start));
    bool has_debug_offsets = memcmp(start, DEBUG_OFFSETS_COOKIE, strlen(DEBUG_OFFSETS_COOKIE)) == 0;
    bool free_threaded = has_debug_offsets && reader_uint_at(&runtime, FREE_THREADED_OFFSET, 8);
    char *rest;
    int major = (int)strtol(version, &rest, 10);
    int minor = (int)strtol(rest + 1, NULL, 10);
    const struct layout *row = layout_find(major, minor, free_threaded);
    /* The layout of an alpha or a beta can still change, so those are refused. */
    if (!row || strpbrk(version, "ab"))
        return arena_printf(arena, "%sCPython %s is not supported (only releases of %s are)",
                            free_threaded ? "free-threaded " : "", version,
                            layout_supported_versions(arena));
    struct layout *layout = &interpreter->layout;
    *layout = *row;
    /* PyType_Type is its own type, which shows whether the object header is as expected. */
    remote_addr type = 0;
    target_read(interpreter->target, symbols[SYMBOL_TYPE_TYPE] + (uint64_t)layout->object_type,
                &type, sizeof(type));
    if (!type || type != symbols[SYMBOL_TYPE_TYPE] ||
        (has_debug_offsets && !layout_apply_debug_offsets(layout, runtime)))
        return arena_printf(arena,
                            "this build of CPython %s lays its objects out in an unknown way, as "
                            "one with Py_TRACE_REFS does",
                            version);
    if (layout->gil < GIL_IN_RUNTIME)
        interpreter->interp_list_head =
            insn_returned_variable(interpreter->target, symbols[SYMBOL_INTERPRETER_HEAD]);
    else if (symbols[SYMBOL_RUNTIME])
        interpreter->interp_list_head =
            symbols[SYMBOL_RUNTIME] + (uint64_t)layout->runtime_interpreters;
    if (!interpreter->interp_list_head || !symbols[SYMBOL_CODE_TYPE] || !symbols[SYMBOL_FRAME_TYPE])
        return arena_printf(arena, "the list of interpreters was not found in %s",
                            module_path(interpreter->module));
    gil_locate(interpreter);
    eval_functions_locate(interpreter);
    return NULL;
}

/* A copy relocation moves a library's variable into an executable that refers to it. An executable
 * that defines Py_GetVersion has an interpreter of its own, and not such copies. */
static void apply_copy_relocations(struct module *executable, remote_addr *symbols)
{
    remote_addr copies[SYMBOL_COUNT];
    module_find_symbols(executable, symbol_names, SYMBOL_COUNT, true, copies);
    if (copies[SYMBOL_GET_VERSION])
        return;
    for (int i = SYMBOL_VERSION_NUMBER; i < SYMBOL_COUNT; i++) {
        if (copies[i])
            symbols[i] = copies[i];
    }
}

static struct interpreter *find_in_module(struct target *target, struct unwinder *unwinder,
                                          struct module *module, struct module *executable)
{
    remote_addr symbols[SYMBOL_COUNT];
    /* An executable that links the interpreter in need not export it, so its static symbols are
     * searched too. */
    module_find_symbols(module, symbol_names, SYMBOL_COUNT, module != executable, symbols);
    if (!symbols[SYMBOL_GET_VERSION])
        return NULL;
    if (executable && module != executable)
        apply_copy_relocations(executable, symbols);

    struct interpreter *interpreter = must_calloc(sizeof(*interpreter));
    interpreter->target = target;
    interpreter->unwinder = unwinder;
    interpreter->module = module;
    interpreter->session_pages = page_cache_new(target);
    interpreter->side_pages = page_cache_new(target);
    interpreter->frame_pages = page_cache_new(target);
    interpreter->pages = interpreter->session_pages;
    memcpy(interpreter->symbols, symbols, sizeof(symbols));
    return interpreter;
}

bool python_has_started(struct interpreter *interpreter)
{
    if (interpreter->version)
        return true;
    /* The version is stored last, so a tracer that is killed here leaves the work to the next. */
    const char *version = read_version(interpreter, interpreter->symbols);
    if (version)
        interpreter->unreadable_reason = choose_layout(interpreter, version);
    interpreter->version = version;
    return interpreter->version;
}

struct module *python_module(const struct interpreter *interpreter)
{
    return interpreter->module;
}

/* Opening every library takes time, so the executable is searched first, then any libpython, and
 * only then the rest. */
static int search_rank(const struct module *module, const struct module *executable)
{
    if (module == executable)
        return 0;
    return text_starts_with(text_basename(module_path(module)), "libpython") ? 1 : 2;
}

struct interpreter *python_find(struct target *target, struct modules *modules,
                                struct unwinder *unwinder)
{
    struct module *executable = modules_find(modules, target_facts(target)->entry);
    struct interpreter *unstarted = NULL;
    for (int rank = 0; rank <= 2; rank++) {
        FOR_EACH (module, modules_list(modules)) {
            if (search_rank(*module, executable) != rank)
                continue;
            struct interpreter *interpreter = find_in_module(target, unwinder, *module, executable);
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
    page_cache_free(interpreter->session_pages);
    page_cache_free(interpreter->side_pages);
    page_cache_free(interpreter->frame_pages);
    arena_clear(&interpreter->arena);
    free(interpreter);
}

const char *python_version(const struct interpreter *interpreter)
{
    return interpreter->version;
}

bool python_retries_eintr(const struct interpreter *interpreter)
{
    return interpreter->layout.retries_eintr;
}

const char *python_unreadable_reason(const struct interpreter *interpreter)
{
    return interpreter->unreadable_reason;
}

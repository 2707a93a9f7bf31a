/* Finds the interpreter in a module, reads its version and chooses its layout. Exported symbols are
 * enough for that, and data_search.c does without even those. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "interpreter.h"

/* How much of Py_GetVersion is searched for the address of its buffer. */
#define GET_VERSION_MAX_BYTES 160
/* The least time between two searches of the data of an interpreter that has not started. */
#define DATA_SEARCH_INTERVAL (20 * MILLISECOND)
#define FREE_THREADED_OFFSET 16
#define DEBUG_OFFSETS_MAX_BYTES 2048

static const char *const symbol_names[SYMBOL_COUNT] = {
    [SYMBOL_GET_VERSION] = "Py_GetVersion",
    [SYMBOL_INTERPRETER_HEAD] = "PyInterpreterState_Head",
    [SYMBOL_RELEASE_LOCK] = "PyEval_ReleaseLock",
    [SYMBOL_FINI_THREADS] = "_PyEval_FiniThreads",
    [SYMBOL_NARROW_UNICODE] = "PyUnicodeUCS2_FromString",
    [SYMBOL_RELEASE_IMPORT_LOCK] = "_PyImport_ReleaseLock",
    [SYMBOL_PYPY] = "pypy_setup_home",
    [SYMBOL_VERSION_NUMBER] = "Py_Version",
    [SYMBOL_RUNTIME] = "_PyRuntime",
    [SYMBOL_CURRENT_THREAD] = "_PyThreadState_Current",
    [SYMBOL_FINALIZING] = "_Py_Finalizing",
    [SYMBOL_TYPE_TYPE] = "PyType_Type",
    [SYMBOL_CODE_TYPE] = "PyCode_Type",
    [SYMBOL_FRAME_TYPE] = "PyFrame_Type",
};

size_t python_version_length(const char *text)
{
    size_t length = strspn(text, "0123456789.abcfr+");
    bool plausible = (text[0] == '2' || text[0] == '3') && text[1] == '.' &&
                     isdigit((unsigned char)text[2]) && text[length] == ' ';
    return plausible ? length : 0;
}

/* Returns NULL if the interpreter has not started. Py_GetVersion formats the version into a static
 * buffer, and the interpreter calls it as it starts. The constant strings of a binary can hold
 * other versions, so they are not used. */
static const char *read_formatted_version(struct interpreter *interpreter, struct arena *arena)
{
    SCOPED_ARENA(scratch);
    const remote_addr *symbols = interpreter->symbols;
    if (interpreter->lacks_symbols) {
        const char *text = data_search_version(interpreter, &scratch);
        return text ? arena_strndup(arena, text, python_version_length(text)) : NULL;
    }
    address_list references = target_referenced_addresses(
        interpreter->target, symbols[SYMBOL_GET_VERSION], GET_VERSION_MAX_BYTES, &scratch);
    FOR_EACH (reference, &references) {
        char text[32] = "";
        if (module_has_data_at(interpreter->module, *reference) &&
            target_read(interpreter->target, *reference, text, sizeof(text) - 1) &&
            python_version_length(text))
            return arena_strndup(arena, text, python_version_length(text));
    }
    return NULL;
}

/* Its ob_type is word 1, or word 3 in a free-threaded build. */
static bool is_own_type(struct target *target, remote_addr object)
{
    remote_addr words[4];
    return target_read(target, object, words, sizeof(words)) &&
           (words[1] == object || words[3] == object);
}

/* From 3.11 there is also the constant Py_Version. It can be read even before the dynamic loader
 * has relocated the module, so check that PyType_Type already has itself as its type. */
static const char *read_constant_version(struct interpreter *interpreter, struct arena *arena)
{
    SCOPED_ARENA(scratch);
    const remote_addr *symbols = interpreter->symbols;
    uint32_t number;
    if (!symbols[SYMBOL_VERSION_NUMBER] ||
        !is_own_type(interpreter->target, symbols[SYMBOL_TYPE_TYPE]) ||
        !target_read(interpreter->target, symbols[SYMBOL_VERSION_NUMBER], &number, sizeof(number)))
        return NULL;
    /* The format is that of PY_VERSION_HEX: a byte each for major, minor and micro, then four bits
     * each for the release level and its serial number. */
    static const char *const levels[16] = {[0xa] = "a", [0xb] = "b", [0xc] = "rc"};
    const char *level = levels[number >> 4 & 15];
    return arena_printf(arena, "%u.%u.%u%s", number >> 24, number >> 16 & 0xff, number >> 8 & 0xff,
                        level ? arena_printf(&scratch, "%s%u", level, number & 15) : "");
}

/* Sets the layout. Returns why the interpreter cannot be read, or NULL. */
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
    return NULL;
}

static remote_addr find_interp_list(struct interpreter *interpreter)
{
    remote_addr *symbols = interpreter->symbols;
    const struct layout *layout = &interpreter->layout;
    bool in_runtime = layout->gil >= GIL_IN_RUNTIME;
    if (in_runtime && symbols[SYMBOL_RUNTIME])
        return symbols[SYMBOL_RUNTIME] + (uint64_t)layout->runtime_interpreters;
    struct insn_window code =
        target_read_code(interpreter->target, symbols[SYMBOL_INTERPRETER_HEAD]);
    remote_addr head = insn_returned_variable(&code) ?: data_search_interp_list(interpreter);
    if (head && in_runtime)
        symbols[SYMBOL_RUNTIME] = head - (uint64_t)layout->runtime_interpreters;
    return head;
}

/* Returns the version once the interpreter can be read or has an `unreadable_reason`. */
static const char *prepare(struct interpreter *interpreter, struct arena *arena)
{
    const char *version =
        read_formatted_version(interpreter, arena) ?: read_constant_version(interpreter, arena);
    if (!version)
        return NULL;
    interpreter->unreadable_reason = choose_layout(interpreter, version);
    if (interpreter->unreadable_reason)
        return version;
    interpreter->interp_list_head = find_interp_list(interpreter);
    if (!interpreter->interp_list_head || !interpreter->symbols[SYMBOL_CODE_TYPE] ||
        !interpreter->symbols[SYMBOL_FRAME_TYPE]) {
        /* A search of the data finds only a list that is not empty, so it is tried again. */
        if (interpreter->lacks_symbols)
            return NULL;
        interpreter->unreadable_reason =
            arena_printf(&interpreter->arena, "the list of interpreters was not found in %s",
                         module_path(interpreter->module));
        return version;
    }
    gil_locate(interpreter);
    eval_functions_locate(interpreter);
    return version;
}

/* A copy relocation moves a library's variable into an executable that refers to it. An executable
 * that defines Py_GetVersion has an interpreter of its own, and not such copies. Nor are they a
 * library's if its own PyType_Type is in use, as in a second libpython. */
static void apply_copy_relocations(struct target *target, struct module *executable,
                                   remote_addr *symbols)
{
    remote_addr copies[SYMBOL_COUNT];
    module_find_symbols(executable, symbol_names, SYMBOL_COUNT, true, copies);
    if (copies[SYMBOL_GET_VERSION] ||
        (copies[SYMBOL_TYPE_TYPE] && is_own_type(target, symbols[SYMBOL_TYPE_TYPE])))
        return;
    for (int i = SYMBOL_VERSION_NUMBER; i < SYMBOL_COUNT; i++) {
        if (copies[i])
            symbols[i] = copies[i];
    }
}

/* A program that embeds Python may export only what its own libraries use. */
static bool exports_whole_api(const remote_addr *symbols)
{
    return symbols[SYMBOL_GET_VERSION] && symbols[SYMBOL_INTERPRETER_HEAD] &&
           symbols[SYMBOL_TYPE_TYPE] && symbols[SYMBOL_CODE_TYPE] && symbols[SYMBOL_FRAME_TYPE] &&
           symbols[SYMBOL_RUNTIME] && symbols[SYMBOL_RELEASE_LOCK];
}

struct interpreter *python_open(struct target *target, struct unwinder *unwinder,
                                struct module *module, struct module *executable,
                                enum python_search search)
{
    remote_addr symbols[SYMBOL_COUNT];
    module_find_symbols(module, symbol_names, SYMBOL_COUNT, true, symbols);
    if (search >= SEARCH_ALL_SYMBOLS && !exports_whole_api(symbols))
        module_find_symbols(module, symbol_names, SYMBOL_COUNT, false, symbols);
    bool lacks_symbols = !symbols[SYMBOL_GET_VERSION] && !symbols[SYMBOL_PYPY];
    if (lacks_symbols && (search < SEARCH_DATA || !data_search_types(target, module, symbols)))
        return NULL;
    if (executable && module != executable && !lacks_symbols)
        apply_copy_relocations(target, executable, symbols);
    module_set_has_python(module);

    struct interpreter *interpreter = must_calloc(sizeof(*interpreter));
    interpreter->target = target;
    interpreter->unwinder = unwinder;
    interpreter->module = module;
    interpreter->session_pages = page_cache_new(target);
    interpreter->side_pages = page_cache_new(target);
    interpreter->frame_pages = page_cache_new(target);
    interpreter->pages = interpreter->session_pages;
    memcpy(interpreter->symbols, symbols, sizeof(symbols));
    interpreter->lacks_symbols = lacks_symbols;
    if (symbols[SYMBOL_PYPY]) {
        interpreter->is_in_use = true;
        interpreter->unreadable_reason = "it runs PyPy, and only CPython's frames can be read";
    }
    return interpreter;
}

bool python_has_started(struct interpreter *interpreter)
{
    if (interpreter->version || interpreter->symbols[SYMBOL_PYPY])
        return interpreter->version;
    SCOPED_ARENA(scratch);
    int64_t start = clock_now();
    if (start < interpreter->next_data_search)
        return false;
    /* The version is stored last, so a tracer that is killed here leaves the work to the next. */
    interpreter->version = arena_strdup(&interpreter->arena, prepare(interpreter, &scratch));
    if (interpreter->lacks_symbols)
        interpreter->next_data_search = start + DATA_SEARCH_INTERVAL + 20 * (clock_now() - start);
    return interpreter->version;
}

bool python_is_in_use(struct interpreter *interpreter)
{
    if (interpreter->is_in_use || !python_has_started(interpreter))
        return interpreter->is_in_use;
    SCOPED_ARENA(scratch);
    remote_addr first_interp = 0;
    target_read(interpreter->target, interpreter->interp_list_head, &first_interp,
                sizeof(first_interp));
    interpreter->is_in_use = first_interp || (interpreter->unreadable_reason &&
                                              read_formatted_version(interpreter, &scratch));
    return interpreter->is_in_use;
}

bool python_was_in_use(const struct interpreter *interpreter)
{
    return interpreter->is_in_use;
}

struct module *python_module(const struct interpreter *interpreter)
{
    return interpreter->module;
}

remote_addr python_any_function(const struct interpreter *interpreter)
{
    return interpreter->symbols[SYMBOL_GET_VERSION];
}

void python_free(struct interpreter *interpreter)
{
    if (!interpreter)
        return;
    page_cache_free(interpreter->session_pages);
    page_cache_free(interpreter->side_pages);
    page_cache_free(interpreter->frame_pages);
    arena_clear(&interpreter->module_index.arena);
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

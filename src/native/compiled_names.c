/* Gives the functions that Cython and Numba have compiled their Python names. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "module.h"

/* Cython writes each scope as its length, its name and an underscore, and then the function's name.
 * Some kinds of function have a serial number before that name, which can look like a length. */
enum serial_number {
    SERIAL_NEVER,
    SERIAL_ALWAYS,
    SERIAL_EXCEPT_FIRST, /* the first function of a scope has none */
};

static const struct cython_prefix {
    const char *text;
    enum serial_number serial;
} cython_prefixes[] = {
    {"__pyx_pw_", SERIAL_ALWAYS},       /* the wrapper that takes a def function's arguments */
    {"__pyx_pf_", SERIAL_EXCEPT_FIRST}, /* its body */
    {"__pyx_f_", SERIAL_NEVER},         /* a cdef function */
    {"__pyx_gb_", SERIAL_ALWAYS},       /* a generator's body */
    {"__pyx_getprop_", SERIAL_NEVER},   {"__pyx_setprop_", SERIAL_NEVER},
};

#define LAMBDA_PREFIX "__pyx_lambda_funcdef_"
#define MODULE_PREFIX "__pyx_pymod_exec_"

/* Whether `name`, of this length and followed by an underscore, is a scope and not the first word
 * of a function's name. */
static bool is_scope(const char *name, size_t length, enum serial_number serial, bool in_module)
{
    static const char *const members[] = {"__get__", "__set__", "__del__", "genexpr", "__pyx_"};
    const char *rest = name + length + 1;
    if (!in_module || serial == SERIAL_NEVER || isdigit((unsigned char)*rest) ||
        text_starts_with_any(rest, members, COUNT_OF(members)))
        return true;
    /* The bodies have the even serial numbers. */
    return serial == SERIAL_EXCEPT_FIRST &&
           (length % 2 || isupper((unsigned char)name[strspn(name, "_")]));
}

static const char *decode_scopes(const char *at, enum serial_number serial, const char *module,
                                 struct arena *arena)
{
    char *decoded = arena_alloc(arena, strlen(at) + sizeof("<lambda>")), *to = decoded;
    size_t module_length = strcspn(module, ".");
    /* A module that is linked into a larger file cannot be recognised by that file's name. */
    bool names_module = module_length && memmem(at, strlen(at), module, module_length);
    for (bool in_module = false; isdigit((unsigned char)*at);) {
        char *name;
        size_t length = strtoul(at, &name, 10);
        at = name;
        if (!length || strnlen(name, length + 2) <= length + 1 || name[length] != '_' ||
            !is_scope(name, length, serial, in_module))
            break;
        to = mempcpy(to, name, length);
        *to++ = '.';
        at += length + 1;
        in_module |= !names_module || (length == module_length && !memcmp(name, module, length));
    }
    if (to == decoded)
        return NULL;
    stpcpy(to, text_starts_with(at, LAMBDA_PREFIX) ? "<lambda>" : at);
    return decoded;
}

const char *cython_name(const char *symbol, const char *module, struct arena *arena)
{
    if (!text_starts_with(symbol, "__pyx_"))
        return NULL;
    if (text_starts_with(symbol, MODULE_PREFIX))
        return arena_printf(arena, "%s.<module>", symbol + strlen(MODULE_PREFIX));
    /* Each version of a function with fused types has a prefix such as __pyx_fuse_0_1. */
    if (text_starts_with(symbol, "__pyx_fuse_"))
        symbol = strstr(symbol + 1, "__pyx_") ?: symbol;
    for (size_t i = 0; i < COUNT_OF(cython_prefixes); i++) {
        const struct cython_prefix *prefix = &cython_prefixes[i];
        if (text_starts_with(symbol, prefix->text))
            return decode_scopes(symbol + strlen(prefix->text), prefix->serial,
                                 text_basename(module ?: ""), arena);
    }
    return NULL;
}

const char *numba_name(const char *demangled, struct arena *arena)
{
    /* Numba writes a character that C++ does not allow as its code, as for "<locals>". */
    static const char *const replacements[][2] = {{"::", "."}, {"_3c", "<"}, {"_3e", ">"}};
    const char *tags = strstr(demangled, "[abi:v");
    if (!tags || !isdigit((unsigned char)tags[strlen("[abi:v")]))
        return NULL;
    char *name = arena_alloc(arena, (size_t)(tags - demangled) + 1), *to = name;
    const char *at =
        demangled + (text_starts_with(demangled, "cpython::") ? strlen("cpython::") : 0);
    while (at < tags) {
        size_t i = 0;
        while (i < COUNT_OF(replacements) && !text_starts_with(at, replacements[i][0]))
            i++;
        *to++ = *(i < COUNT_OF(replacements) ? replacements[i][1] : at);
        at += i < COUNT_OF(replacements) ? strlen(replacements[i][0]) : 1;
    }
    return name;
}

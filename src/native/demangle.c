/* Demangles C++ and Rust symbols. Each gives a full name, and a short one with its template and
 * parameter lists folded away. */
#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

#include "module.h"

/* libiberty's recursion limit refuses names over 1,024 bytes, which Eigen's exceed, so it is turned
 * off. The demangler's stack use then grows with the name, and this limit bounds it instead. */
#define MANGLED_NAME_MAX_BYTES 8192
#define DEMANGLE_OPTIONS (DMGL_AUTO | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT)
#define ELLIPSIS "…"

/* If `at` begins an operator name that contains a bracket, such as "operator<<", gives its length.
 * Otherwise gives 0. `name` is the start of the whole string. */
static size_t operator_length(const char *name, const char *at)
{
    static const char *const symbols[] = {"<=>", "<<=", ">>=", "->*", "()", "<<",
                                          ">>",  "<=",  ">=",  "->",  "<",  ">"};
    const char *word = "operator";
    if (!text_starts_with(at, word) || (at > name && !strchr(":& (<", at[-1])))
        return 0;
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        if (text_starts_with(at + strlen(word), symbols[i]))
            return strlen(word) + strlen(symbols[i]);
    }
    return 0;
}

/* The text after the bracket that closes the one at `at`, or NULL if none does. */
static const char *skip_brackets(const char *name, const char *at)
{
    /* Within parentheses, < and > can be comparisons, so they are not counted there. */
    int paren_depth = 0, angle_depth = 0;
    do {
        size_t length = operator_length(name, at);
        if (!*at)
            return NULL;
        if (length) {
            at += length;
            continue;
        }
        if (*at == '(')
            paren_depth++;
        else if (*at == ')')
            paren_depth--;
        else if (!paren_depth && *at == '<')
            angle_depth++;
        else if (!paren_depth && *at == '>' && at[-1] != '-')
            angle_depth--;
        at++;
    } while (paren_depth > 0 || angle_depth > 0);
    return at;
}

/* Turns template lists into <…>, and drops the argument lists of enclosing functions and lambdas.
 * A bracket that follows no name is kept: "(anonymous namespace)", and Rust's "<T as Trait>". */
static const char *fold_brackets(const char *name, struct arena *arena)
{
    /* At worst the two bytes of "<>" become five. */
    char *folded = arena_alloc(arena, 3 * strlen(name) + 1), *to = folded;
    for (const char *at = name; *at;) {
        size_t length = operator_length(name, at);
        bool follows_name = at > name && at[-1] != ':' && (at[-1] != ' ' || *at == '<');
        bool opens_list = !length && follows_name && (*at == '<' || *at == '(');
        const char *end = opens_list ? skip_brackets(name, at) : NULL;
        if (!end) {
            to = mempcpy(to, at, length ?: 1);
            at += length ?: 1;
            continue;
        }
        if (*at == '<')
            to = stpcpy(to, "<" ELLIPSIS ">");
        at = end;
        if (text_starts_with(at, " const::"))
            at += strlen(" const");
    }
    return folded;
}

static bool has_suffix(const char *dot, const char *suffix)
{
    return text_starts_with(dot, suffix) && (!dot[strlen(suffix)] || dot[strlen(suffix)] == '.');
}

/* Drops the suffix that a compiler or BOLT gives to a clone or a split-off part of a function. */
static const char *drop_clone_suffix(const char *symbol, struct arena *arena)
{
    static const char *const suffixes[] = {".cold",       ".constprop", ".isra", ".llvm",
                                           ".localalias", ".lto_priv",  ".org",  ".part",
                                           ".warm",       ".__uniq"};
    const char *dot = strchr(symbol, '.');
    for (size_t i = 0; dot && dot > symbol && i < COUNT_OF(suffixes); i++) {
        if (has_suffix(dot, suffixes[i]))
            return arena_strndup(arena, symbol, (size_t)(dot - symbol));
    }
    return symbol;
}

void demangle_into(struct frame *frame, const char *symbol, struct arena *arena)
{
    if (!symbol || !*symbol)
        return;
    /* In .symtab a name can include its version, as in memcpy@@GLIBC_2.14. */
    symbol = arena_strndup(arena, symbol, 1 + strcspn(symbol + 1, "@"));
    frame->function = frame->full_function = symbol;
    bool mangled = text_starts_with(symbol, "_Z") || text_starts_with(symbol, "_R");
    if (!mangled || strlen(symbol) > MANGLED_NAME_MAX_BYTES) {
        /* For a template instance with no linkage name, DWARF has a plain name that includes the
         * template arguments. */
        frame->function =
            strchr(symbol, '<') ? fold_brackets(symbol, arena) : drop_clone_suffix(symbol, arena);
        frame->function = cython_name(frame->function, frame->module, arena) ?: frame->function;
        return;
    }
    char *full = cplus_demangle(symbol, DEMANGLE_OPTIONS | DMGL_PARAMS);
    char *without_params = cplus_demangle(symbol, DEMANGLE_OPTIONS);
    if (full && without_params) {
        frame->full_function = arena_strdup(arena, full);
        frame->function = fold_brackets(without_params, arena);
        /* In C++, Cython's functions are static ones of the global namespace. */
        const char *python = frame->kind == FRAME_JIT
                                 ? numba_name(without_params, arena)
                                 : cython_name(without_params, frame->module, arena);
        frame->function = python ?: frame->function;
    }
    free(full);
    free(without_params);
}

/* Classifies frames by whose code they are. */
#include <fnmatch.h>
#include <string.h>

#include "lwpstack/model_code.h"

static const text_list *own_patterns;

void origin_set_own_patterns(const text_list *patterns)
{
    own_patterns = patterns->count ? patterns : NULL;
}

/* A pattern can match any run of the path's components, with or without the suffix .py. */
static bool matches_own_pattern(const char *file)
{
    SCOPED_ARENA(scratch);
    const char *module =
        text_ends_with(file, ".py") ? arena_strndup(&scratch, file, strlen(file) - 3) : file;
    FOR_EACH (pattern, own_patterns) {
        for (size_t at = 0; module[at]; at++) {
            bool starts_component = !at || file[at - 1] == '/';
            if (starts_component && (!fnmatch(*pattern, file + at, FNM_LEADING_DIR) ||
                                     !fnmatch(*pattern, module + at, 0)))
                return true;
        }
    }
    return false;
}

bool origin_is_package_path(const char *file)
{
    return strstr(file, "/site-packages/") || strstr(file, "/dist-packages/") ||
           strstr(file, ".egg/") || strstr(file, ".whl/");
}

enum origin origin_guess(const char *file)
{
    if (origin_is_package_path(file))
        return PACKAGE_PYTHON;
    bool in_stdlib = text_starts_with(file, "<frozen ") ||
                     (strstr(file, "/python") && (!fnmatch("*/lib/python[23].*/*", file, 0) ||
                                                  !fnmatch("*/lib64/python[23].*/*", file, 0)));
    return in_stdlib ? STANDARD_PYTHON : OWN_PYTHON;
}

bool path_is_c_library(const char *module)
{
    static const char *const names[] = {"libc.so", "libc-2.", "libpthread.so", "libpthread-2."};
    return module && text_starts_with_any(text_basename(module), names, COUNT_OF(names));
}

static enum origin native_origin(const struct frame *frame)
{
    static const char *const system_libraries[] = {"libc.so",   "libc-",  "libpthread", "libm.so",
                                                   "libstdc++", "libc++", "libgcc_s",   "librt",
                                                   "ld-",       "[vdso]"};
    static const char *const system_prefixes[] = {"std::", "__gnu_cxx::", "__gthread_",
                                                  UNKNOWN_CALLER};
    bool is_system =
        frame->kind == FRAME_KERNEL ||
        text_starts_with_any(text_basename(frame->module ?: ""), system_libraries,
                             COUNT_OF(system_libraries)) ||
        text_starts_with_any(frame->function, system_prefixes, COUNT_OF(system_prefixes));
    /* The user's code ranks higher even when it is stripped: its module says more than the name of
     * a function in libc. */
    if (!is_system)
        return OWN_NATIVE;
    return frame->function ? SYSTEM_NATIVE : SYSTEM_NAMELESS;
}

enum origin frame_origin(const struct frame *frame)
{
    if (frame->kind != FRAME_PYTHON)
        return native_origin(frame);
    if (own_patterns && frame->file && matches_own_pattern(frame->file))
        return OWN_PYTHON;
    return frame->origin ?: origin_guess(frame->file ?: "");
}

/* Whether the frame is the top level of a script that does nothing but call `callee`. */
static bool only_starts(const struct frame *frame, const struct frame *callee)
{
    if (!callee || !text_equal(frame->function, "<module>"))
        return false;
    /* multiprocessing starts its helpers and its spawned workers with `python -c`. */
    if (text_equal(frame->file, "<string>"))
        return frame_origin(callee) == STANDARD_PYTHON && strstr(callee->file, "multiprocessing/");
    return frame_origin(callee) == PACKAGE_PYTHON && !fnmatch("*bin/*", frame->file, 0) &&
           !text_ends_with(frame->file, ".py");
}

/* Libraries compile code under names such as "<string>". So does `python -c`, but a library does
 * not call that code from one of its own frames. */
static bool is_generated_by(const struct frame *frame, const struct frame *caller)
{
    return caller && *frame->file == '<' && frame_origin(caller) == PACKAGE_PYTHON;
}

void origin_refine(struct thread *thread)
{
    struct frame *callee = NULL;
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind != FRAME_PYTHON || !frame->file)
            continue;
        if (frame_origin(frame) == OWN_PYTHON && only_starts(frame, callee))
            frame->origin = frame_origin(callee);
        if (callee && frame_origin(callee) == OWN_PYTHON && is_generated_by(callee, frame))
            callee->origin = PACKAGE_PYTHON;
        callee = frame;
    }
}

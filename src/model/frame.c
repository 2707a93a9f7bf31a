/* Interning and comparing frames, and classifying them by whose code they are. */
#include "frame.h"

#include <string.h>

void frame_intern(struct frame *copy, const struct frame *frame, struct intern_table *interned,
                  struct arena *arena)
{
    memset(copy, 0, sizeof(*copy));
    copy->kind = frame->kind;
    copy->line = frame->line;
    copy->function = intern_text(interned, arena, frame->function);
    copy->full_function = frame->full_function == frame->function
                              ? copy->function
                              : intern_text(interned, arena, frame->full_function);
    copy->qualname = intern_text(interned, arena, frame->qualname);
    copy->file = intern_text(interned, arena, frame->file);
    copy->module = intern_text(interned, arena, frame->module);
    copy->build_id = intern_text(interned, arena, frame->build_id);
    copy->address = frame->address;
    copy->offset = frame->offset;
    copy->inlined = frame->inlined;
    copy->guessed = frame->guessed;
    copy->plumbing = frame->plumbing;
}

bool frame_equal(const struct frame *a, const struct frame *b)
{
    return a->kind == b->kind && a->line == b->line && a->address == b->address &&
           a->offset == b->offset && a->inlined == b->inlined && a->guessed == b->guessed &&
           a->plumbing == b->plumbing && text_equal(a->function, b->function) &&
           text_equal(a->full_function, b->full_function) && text_equal(a->qualname, b->qualname) &&
           text_equal(a->file, b->file) && text_equal(a->module, b->module) &&
           text_equal(a->build_id, b->build_id);
}

enum origin python_file_origin(const char *file)
{
    if (strstr(file, "/site-packages/") || strstr(file, "/dist-packages/"))
        return PACKAGE_PYTHON;
    bool in_stdlib = strstr(file, "/lib/python") || strstr(file, "/lib64/python") ||
                     text_starts_with(file, "<frozen ");
    return in_stdlib ? STANDARD_PYTHON : OWN_PYTHON;
}

static enum origin python_origin(const struct frame *frame)
{
    const char *file = frame->file ?: "";
    enum origin origin = python_file_origin(file);
    /* An installed program's script in a bin directory is only a stub that calls its package. */
    if (origin == OWN_PYTHON && text_equal(frame->function, "<module>") && strstr(file, "/bin/"))
        return ENTRY_SCRIPT;
    return origin;
}

static enum origin native_origin(const struct frame *frame)
{
    static const char *const system_libraries[] = {"libc.so",   "libc-",  "libpthread", "libm.so",
                                                   "libstdc++", "libc++", "libgcc_s",   "librt",
                                                   "ld-",       "[vdso]"};
    static const char *const system_prefixes[] = {"std::", "__gnu_cxx::", "__gthread_"};
    bool is_system = frame->kind == FRAME_KERNEL;
    for (size_t i = 0; frame->module && i < COUNT_OF(system_libraries); i++)
        is_system |= text_starts_with(text_basename(frame->module), system_libraries[i]);
    for (size_t i = 0; frame->function && i < COUNT_OF(system_prefixes); i++)
        is_system |= text_starts_with(frame->function, system_prefixes[i]);
    /* The user's code ranks higher even when it is stripped: its module says more than the name of
     * a function in libc. */
    if (!is_system)
        return OWN_NATIVE;
    return frame->function ? SYSTEM_NATIVE : SYSTEM_NAMELESS;
}

enum origin frame_origin(const struct frame *frame)
{
    return frame->kind == FRAME_PYTHON ? python_origin(frame) : native_origin(frame);
}

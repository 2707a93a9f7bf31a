/* Finds where the interpreter's standard library is, and tells its files from all others. */
#include <string.h>

#include "interpreter.h"

/* The least time between two searches, while the interpreter has not imported os. */
#define SEARCH_INTERVAL (20 * MILLISECOND)

static void add_folder(struct interpreter *interpreter, const char *path, size_t length)
{
    const char *folder = arena_printf(&interpreter->arena, "%.*s/", (int)length, path);
    *LIST_PUSH(&interpreter->arena, &interpreter->stdlib_folders) = folder;
}

static void read_folders(struct interpreter *interpreter, struct object interp)
{
    const char *os = object_as_text(imports_global_in(interp, "os", "__file__"));
    if (!os)
        return;
    interpreter->is_bundled =
        !imports_global_in(interp, "sys", "frozen").failed || strstr(os, ".zip/");
    /* The first versions of virtualenv link only a few modules, os among them, into their own
     * folder. The others stay under the real prefix. */
    const char *real_prefix = object_as_text(imports_global_in(interp, "sys", "real_prefix"));
    const char *folder = strstr(os, "/lib/python");
    if (real_prefix && folder) {
        const char *real = arena_printf(interpreter->read_arena, "%s%s", real_prefix, folder);
        add_folder(interpreter, real, (size_t)(strrchr(real, '/') - real));
    }
    add_folder(interpreter, os, (size_t)((strrchr(os, '/') ?: os) - os));
}

void python_locate_stdlib(struct interpreter *interpreter)
{
    if (interpreter->stdlib_folders.count || clock_now() < interpreter->next_stdlib_search)
        return;
    SCOPED_ARENA(scratch);
    int64_t start = clock_now();
    side_read_begin(interpreter, &scratch);
    if (interpreter->interps.count)
        read_folders(
            interpreter,
            object_at(interpreter, interpreter->interps.items[interpreter->interps.count - 1]));
    python_end_read(interpreter);
    /* A program that never imports os must not pay for a search in every tick. */
    interpreter->next_stdlib_search = start + SEARCH_INTERVAL + 100 * (clock_now() - start);
}

enum origin stdlib_origin_of(const struct interpreter *interpreter, const char *file)
{
    if (!interpreter->stdlib_folders.count || text_starts_with(file, "<frozen "))
        return origin_guess(file);
    if (origin_is_package_path(file))
        return PACKAGE_PYTHON;
    if (interpreter->is_bundled)
        return bundle_origin_of(file);
    FOR_EACH (folder, &interpreter->stdlib_folders) {
        if (text_starts_with(file, *folder))
            return STANDARD_PYTHON;
    }
    return OWN_PYTHON;
}

bool pyframe_is(const struct pyframe *frame, const char *file, const char *function)
{
    if (!text_ends_with(frame->code->file, file))
        return false;
    struct frame named = {.kind = FRAME_PYTHON,
                          .function = frame->code->name,
                          .file = frame->code->file,
                          .origin = frame->code->origin};
    return frame_is(&named, file, function);
}

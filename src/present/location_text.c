/* The English for frames and locations. */
#include <string.h>

#include "lwpstack/present.h"

const char *frame_text(const struct frame *frame, struct arena *arena)
{
    const char *where = NULL;
    bool has_file = frame->file && !path_is_c_library(frame->module);
    if (has_file && frame->line)
        where = arena_printf(arena, "%s:%d", text_basename(frame->file), frame->line);
    else if (has_file)
        where = text_basename(frame->file);
    else if (frame->module)
        where = text_basename(frame->module);
    if (!frame->function)
        return where ?: "generated code";
    return where ? arena_printf(arena, "%s (%s)", frame->function, where) : frame->function;
}

const char *frame_package_text(const struct frame *frame, struct arena *arena)
{
    const char *packages = strstr(frame->file, "-packages/");
    const char *start = packages ? packages + strlen("-packages/") : text_basename(frame->file);
    /* In a bundle, a file's name begins with its package. */
    if (*frame->file != '/' && frame_origin(frame) == PACKAGE_PYTHON && !packages)
        start = frame->file;
    bool in_asyncio = start > frame->file && text_has_components(frame->file, "asyncio");
    if (!packages && (*start == '_' || in_asyncio) && start > frame->file) {
        start--;
        while (start > frame->file && start[-1] != '/')
            start--;
    }
    return *start == '<' ? NULL : arena_strndup(arena, start, strcspn(start, "/."));
}

/* Names a called function as its caller might have, as in "requests.get" or "Queue.get". */
static const char *call_text(const struct frame *call, struct arena *arena)
{
    if (call->qualname && strchr(call->qualname, '.') && !strchr(call->qualname, '<'))
        return call->qualname;
    const char *package =
        call->kind == FRAME_PYTHON && call->file ? frame_package_text(call, arena) : NULL;
    return package ? arena_printf(arena, "%s.%s", package, call->function) : call->function;
}

const char *location_text(const struct location *location, bool with_callers, struct arena *arena)
{
    const char *text = frame_text(location->frame, arena);
    if (location->call && location->call->function)
        text = arena_printf(arena, "%s › %s", text, call_text(location->call, arena));
    if (!with_callers)
        return text;
    for (size_t i = 0; i < LOCATION_CALLERS && location->callers[i]; i++)
        text = arena_printf(arena, "%s%s %s", text, i ? " and" : ", called from",
                            frame_text(location->callers[i], arena));
    return location->exiting ? arena_printf(arena, "%s, during the exit", text) : text;
}

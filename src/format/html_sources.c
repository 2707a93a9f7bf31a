/* Chooses the source text that goes into a page: own files whole, and of libraries the parts around
 * the lines that were sampled. */
#include <stdlib.h>
#include <string.h>

#include "html_profile.h"

#define MAX_TEXT_BYTES ((size_t)1200 << 10)
#define MAX_WHOLE_LINES 3000
#define MAX_LINE_BYTES 400
#define CONTEXT_LINES 6
/* A library's file with a smaller share of the time has no text. */
#define MIN_LIBRARY_SHARE 0.005
#define TAB_COLUMNS 8

/* A tab would be shown as an escape. */
static const char *display_text(const char *line, struct arena *arena)
{
    char *text = arena_alloc(arena, MAX_LINE_BYTES + TAB_COLUMNS + sizeof("…"));
    size_t length = 0;
    for (; *line && length <= MAX_LINE_BYTES; line++) {
        size_t width = *line == '\t' ? TAB_COLUMNS - length % TAB_COLUMNS : 1;
        memset(text + length, *line == '\t' ? ' ' : *line, width);
        length += width;
    }
    if (length > MAX_LINE_BYTES)
        memcpy(text + text_char_boundary(text, MAX_LINE_BYTES), "…", sizeof("…"));
    return text;
}

/* Returns an object from line numbers to texts, and takes their size from `*room`. */
static json_t *text_value(const struct page_source *file, const text_list *lines, size_t *room)
{
    SCOPED_ARENA(scratch);
    bool is_whole = frame_is_own_source(file->frame) && lines->count <= MAX_WHOLE_LINES &&
                    *room > MAX_TEXT_BYTES / 2;
    bool *is_wanted = arena_alloc(&scratch, lines->count + 1);
    FOR_EACH (line, &file->lines) {
        int64_t last = min_i64((int64_t)*line + CONTEXT_LINES, (int64_t)lines->count);
        for (int64_t number = max_i64(*line - CONTEXT_LINES, 1); *line && number <= last; number++)
            is_wanted[number] = true;
    }
    json_t *texts = json_object();
    for (size_t number = 1; number <= lines->count && *room; number++) {
        if (!is_whole && !is_wanted[number])
            continue;
        json_t *text = markup_json_text(display_text(lines->items[number - 1], &scratch));
        *room -= min_u64(*room, json_string_length(text) + sizeof("\"1234\":\"\","));
        jsonv_set(texts, arena_printf(&scratch, "%zu", number), text);
    }
    return texts;
}

static int compare_files(const void *left, const void *right)
{
    const struct page_source *a = *(struct page_source *const *)left;
    const struct page_source *b = *(struct page_source *const *)right;
    return compare_u64(frame_is_own_source(b->frame), frame_is_own_source(a->frame))
               ?: (b->share > a->share) - (b->share < a->share) ?: compare_u64((uintptr_t)a, (uintptr_t)b);
}

json_t *html_sources(struct profile_printer *printer, struct page_source *files, size_t count)
{
    json_t *values = json_array();
    LIST(struct page_source *) ranked = {0};
    for (size_t i = 0; i < count; i++) {
        *LIST_PUSH(&printer->arena, &ranked) = &files[i];
        json_array_append_new(
            values, json_pack("{s:o, s:b, s:s}", "name",
                              markup_json_text(label_file(files[i].frame, &printer->options.view)),
                              "own", frame_is_own_source(files[i].frame), "remark",
                              source_status_text(SOURCE_HIDDEN)));
    }
    LIST_SORT(&ranked, compare_files);
    size_t room = MAX_TEXT_BYTES;
    FOR_EACH (item, &ranked) {
        const struct page_source *file = *item;
        if (!room || (!frame_is_own_source(file->frame) && file->share < MIN_LIBRARY_SHARE))
            continue;
        json_t *value = json_array_get(values, (size_t)(file - files));
        const struct found_source *found = source_finder_find(&printer->sources, file->frame);
        jsonv_set(value, "remark", markup_json_text(source_status_text(found->status)));
        jsonv_set_flag(value, "unchecked", found->status == SOURCE_UNCHECKED);
        jsonv_set(value, "text", text_value(file, &found->lines, &room));
    }
    return values;
}

/* Reads fields from untrusted JSON, checking their types and ranges. */
#include <limits.h>
#include <stdlib.h>

#include "json_value.h"
#include "lwpstack/format.h"

json_int_t jsonv_to_number(const json_t *value, json_int_t max)
{
    json_int_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    return number >= 0 && number <= max ? number : -1;
}

json_int_t jsonv_get_number(const json_t *object, const char *key, json_int_t max)
{
    return jsonv_to_number(json_object_get(object, key), max);
}

json_int_t jsonv_get_number_or_zero(const json_t *object, const char *key, json_int_t max)
{
    json_int_t number = jsonv_get_number(object, key, max);
    return number < 0 ? 0 : number;
}

int jsonv_get_int(const json_t *object, const char *key)
{
    return (int)jsonv_get_number_or_zero(object, key, INT_MAX);
}

int64_t jsonv_get_seconds(const json_t *object, const char *key)
{
    double seconds = json_number_value(json_object_get(object, key));
    return seconds > 0 && seconds < INT32_MAX ? (int64_t)(seconds * 1000 + 0.5) * MILLISECOND : 0;
}

bool jsonv_get_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

const char *jsonv_get_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

uint64_t jsonv_get_hex(const json_t *object, const char *key)
{
    return strtoull(jsonv_get_text(object, key) ?: "0", NULL, 16);
}

text_list jsonv_get_texts(const json_t *object, const char *key, struct arena *arena)
{
    const json_t *values = json_object_get(object, key);
    text_list texts = {0};
    for (size_t i = 0; i < json_array_size(values); i++)
        *LIST_PUSH(arena, &texts) = json_string_value(json_array_get(values, i)) ?: "";
    return texts;
}

unsigned jsonv_get_choice(const json_t *object, const char *key, const char *const *choices,
                          size_t count)
{
    for (unsigned i = 0; i < count; i++) {
        if (text_equal(jsonv_get_text(object, key), choices[i]))
            return i;
    }
    return 0;
}

static enum origin read_origin(const json_t *frame)
{
    if (!json_is_boolean(json_object_get(frame, "own")))
        return ORIGIN_UNKNOWN;
    if (jsonv_get_flag(frame, "own"))
        return OWN_PYTHON;
    return jsonv_get_flag(frame, "runtime") ? STANDARD_PYTHON : PACKAGE_PYTHON;
}

bool jsonv_read_frame(const json_t *value, struct frame *frame)
{
    const char *kind = jsonv_get_text(value, "kind"), *function = jsonv_get_text(value, "function");
    *frame = (struct frame){
        .line = jsonv_get_int(value, "line"),
        .function = function,
        .full_function = jsonv_get_text(value, "full_function") ?: function,
        .qualname = jsonv_get_text(value, "qualname"),
        .file = jsonv_get_text(value, "file"),
        .module = jsonv_get_text(value, "module"),
        .build_id = jsonv_get_text(value, "build_id"),
        .address = jsonv_get_hex(value, "address"),
        .offset = jsonv_get_hex(value, jsonv_get_text(value, "offset") ? "offset" : "address"),
        .source = jsonv_get_text(value, "source"),
        .origin = read_origin(value),
        .inlined = jsonv_get_flag(value, "inlined"),
        .guessed = jsonv_get_flag(value, "guessed"),
        .plumbing = jsonv_get_flag(value, "plumbing"),
        .in_parent = jsonv_get_flag(value, "parent_greenlet"),
    };
    for (enum frame_kind known = 0; known < FRAME_NOTE; known++) {
        if (text_equal(kind, label_frame_kind(known)))
            frame->kind = known;
    }
    return kind != NULL;
}

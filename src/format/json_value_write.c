/* Builds JSON values from the bytes of a target, and writes them safely for a terminal. */
#include "json_value.h"

#include <float.h>
#include <inttypes.h>

#include "lwpstack/format.h"

static void *allocate(size_t size)
{
    return check_allocation(malloc(size));
}

/* If an allocation failed, jansson would silently leave values out, or report a valid file as
 * damaged. This allocator ends lwpstack instead. */
void format_init(void)
{
    json_set_alloc_funcs(allocate, free);
}

json_t *jsonv_text(const char *text)
{
    SCOPED_ARENA(scratch);
    return check_allocation(json_string_nocheck(text_to_utf8(&scratch, text)));
}

void jsonv_set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new_nocheck(check_allocation(object), key, check_allocation(value));
}

void jsonv_set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        jsonv_set(object, key, jsonv_text(text));
}

void jsonv_set_flag(json_t *object, const char *key, bool flag)
{
    if (flag)
        jsonv_set(object, key, json_true());
}

void jsonv_set_number(json_t *object, const char *key, json_int_t number)
{
    if (number)
        jsonv_set(object, key, json_integer(number));
}

void jsonv_set_seconds(json_t *object, const char *key, int64_t duration)
{
    int64_t milliseconds = duration / MILLISECOND;
    if (milliseconds)
        jsonv_set(object, key, json_real((double)milliseconds / 1000));
}

void jsonv_set_hex(json_t *object, const char *key, uint64_t value)
{
    char text[24];
    snprintf(text, sizeof(text), "0x%" PRIx64, value);
    jsonv_set_text(object, key, text);
}

/* The output callback for jansson. JSON allows DEL, the C1 controls and the bidirectional controls
 * unescaped, but a terminal would act on them, so they become \uXXXX here. That is safe because
 * they can occur only inside strings, and jansson never splits a character between calls. */
static int write_escaped(const char *bytes, size_t size, void *out)
{
    size_t written = 0;
    for (size_t at = 0, length; at < size; at += length) {
        uint32_t code_point = (uint8_t)bytes[at];
        length = 1;
        if (code_point >= 0x80)
            length = text_decode(bytes + at, size - at, &code_point) ?: 1;
        if (code_point >= 0x7f && text_is_control(code_point)) {
            fwrite_unlocked(bytes + written, 1, at - written, out);
            fprintf(out, "\\u%04x", code_point);
            written = at + length;
        }
    }
    fwrite_unlocked(bytes + written, 1, size - written, out);
    return 0;
}

static void write_with_flags(FILE *out, json_t *value, size_t flags)
{
    json_dump_callback(check_allocation(value), write_escaped, out,
                       flags | JSON_PRESERVE_ORDER | JSON_ENCODE_ANY |
                           JSON_REAL_PRECISION(DBL_DIG));
    json_decref(value);
}

void jsonv_write(FILE *out, json_t *value)
{
    write_with_flags(out, value, 0);
}

void jsonv_write_indented(FILE *out, json_t *value)
{
    write_with_flags(out, value, JSON_INDENT(2));
}

void jsonv_write_members(FILE *out, json_t *object)
{
    putc('{', out);
    write_with_flags(out, object, JSON_EMBED);
}

void jsonv_write_line(FILE *out, json_t *value)
{
    jsonv_write(out, value);
    putc('\n', out);
}

json_t *jsonv_texts(const char *const *texts, size_t count)
{
    json_t *value = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(value, jsonv_text(texts[i]));
    return value;
}

json_t *jsonv_frame(const struct frame *frame, const struct view *view)
{
    json_t *value = json_object();
    bool native = frame->kind == FRAME_NATIVE || frame->kind == FRAME_JIT;
    jsonv_set_text(value, "kind",
                   frame->kind == FRAME_NOTE ? "native" : label_frame_kind(frame->kind));
    jsonv_set_text(value, "function", view_function(view, frame));
    jsonv_set_text(value, "qualname", frame->qualname);
    jsonv_set_text(value, "module", frame->module);
    if (native && (frame->address || !frame->module))
        jsonv_set_hex(value, "address", frame->address);
    if (frame->module)
        jsonv_set_hex(value, "offset", frame->offset);
    jsonv_set_text(value, "build_id", frame->build_id);
    jsonv_set_text(value, "file", frame->file);
    jsonv_set_number(value, "line", frame->line);
    jsonv_set_text(value, "source", frame->source);
    if (frame->kind == FRAME_PYTHON)
        jsonv_set(value, "own", json_boolean(frame_origin(frame) == OWN_PYTHON));
    jsonv_set_flag(value, "runtime", frame_origin(frame) == STANDARD_PYTHON);
    jsonv_set_flag(value, "inlined", frame->inlined);
    jsonv_set_flag(value, "guessed", frame->guessed);
    jsonv_set_flag(value, "plumbing", frame->plumbing);
    jsonv_set_flag(value, "parent_greenlet", frame->in_parent);
    if (frame->locals) {
        SCOPED_ARENA(scratch);
        json_t *locals = json_object();
        FOR_EACH (variable, frame->locals)
            jsonv_set_text(locals, text_to_utf8(&scratch, variable->name), variable->value);
        jsonv_set(value, "locals", locals);
    }
    return value;
}

#include "json_value.h"

#include <inttypes.h>

json_t *jsonv_text(const char *text)
{
    SCOPED_ARENA(scratch);
    return must_have(json_string_nocheck(text_to_utf8(&scratch, text)));
}

void jsonv_set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new_nocheck(must_have(object), key, must_have(value));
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

void jsonv_set_hex(json_t *object, const char *key, uint64_t value)
{
    char text[24];
    snprintf(text, sizeof(text), "0x%" PRIx64, value);
    jsonv_set_text(object, key, text);
}

/* JSON lets DEL, the C1 controls and the direction marks stand as they are. A terminal obeys them.
 * jansson passes whole characters, and only strings can hold these. */
static int write_escaped(const char *bytes, size_t size, void *out)
{
    size_t written = 0;
    for (size_t at = 0, length; at < size; at += length) {
        uint32_t code_point = (uint8_t)bytes[at];
        length = code_point < 0x80 ? 1 : text_decode(bytes + at, size - at, &code_point) ?: 1;
        if (code_point >= 0x7f && text_is_control(code_point)) {
            fwrite_unlocked(bytes + written, 1, at - written, out);
            fprintf(out, "\\u%04x", code_point);
            written = at + length;
        }
    }
    fwrite_unlocked(bytes + written, 1, size - written, out);
    return 0;
}

void jsonv_write(FILE *out, json_t *value)
{
    json_dump_callback(value, write_escaped, out, JSON_PRESERVE_ORDER);
    putc('\n', out);
    json_decref(value);
}

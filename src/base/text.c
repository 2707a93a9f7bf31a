/* String helpers, UTF-8, and the escaping that makes text from a target safe to print. */
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "lwpstack/base.h"

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_is_loopback(const char *address)
{
    static const char *const prefixes[] = {"127.", "localhost:", "[::1]", "[::ffff:127."};
    return text_equal(address, "localhost") || text_equal(address, "::1") ||
           text_starts_with_any(address, prefixes, COUNT_OF(prefixes));
}

bool text_starts_with_any(const char *text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; text && i < count; i++) {
        if (*text == *prefixes[i] && text_starts_with(text, prefixes[i]))
            return true;
    }
    return false;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool text_equal(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

const char *text_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

uint64_t text_hash(uint64_t hash, const char *text)
{
    return hash_mix(hash, text ? hash_bytes(text, strlen(text)) : 0);
}

/* Returns the length of the UTF-8 sequence that starts with `first`, or 0 if no multibyte sequence
 * can start with it. */
static size_t multibyte_length(uint8_t first)
{
    if (first < 0xc0 || first >= 0xf8)
        return 0;
    if (first < 0xe0)
        return 2;
    return first < 0xf0 ? 3 : 4;
}

size_t text_decode(const char *bytes, size_t size, uint32_t *code_point)
{
    static const uint32_t min_code_point[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    uint8_t first = (uint8_t)bytes[0];
    *code_point = first;
    if (first < 0x80)
        return 1;
    size_t length = multibyte_length(first);
    if (!length || length > size)
        return 0;
    uint32_t value = first & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    /* Reject overlong encodings, values beyond Unicode, and surrogates. */
    if (value < min_code_point[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return length;
}

size_t text_char_boundary(const char *text, size_t length)
{
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    return length;
}

size_t text_encode(uint32_t code_point, char *to)
{
    if (code_point < 0x80) {
        *to = (char)code_point;
        return 1;
    }
    size_t length = 4;
    if (code_point < 0x800)
        length = 2;
    else if (code_point < 0x10000)
        length = 3;
    for (size_t i = length - 1; i > 0; i--, code_point >>= 6)
        to[i] = (char)(0x80 | (code_point & 0x3f));
    /* The first byte starts with `length` one bits. */
    to[0] = (char)((0xff00 >> length) | (code_point & 0x1f));
    return length;
}

bool text_is_control(uint32_t code_point)
{
    /* U+FFFE and U+FFFF, which XML forbids; the C0 controls; DEL and the C1 controls; the line and
     * paragraph separators and the bidirectional overrides; and the bidirectional isolates. */
    return code_point == 0xfffe || code_point == 0xffff || code_point < 0x20 ||
           (code_point >= 0x7f && code_point <= 0x9f) ||
           (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

size_t text_print(FILE *out, const char *text)
{
    size_t columns = 0;
    for (const char *end = text + strlen(text); text < end;) {
        uint32_t code_point;
        size_t length = text_decode(text, (size_t)(end - text), &code_point);
        if (!length || text_is_control(code_point)) {
            columns += (size_t)fprintf(out, length > 1 ? "\\u%04x" : "\\x%02x", code_point);
        } else if (length == 1) {
            putc_unlocked(*text, out);
            columns++;
        } else {
            int width = wcwidth((wchar_t)code_point);
            fwrite(text, 1, length, out);
            columns += width < 0 ? 1 : (size_t)width;
        }
        text += length ? length : 1;
    }
    return columns;
}

const char *text_printable(struct arena *arena, const char *text)
{
    char *bytes;
    size_t size;
    FILE *out = check_allocation(open_memstream(&bytes, &size));
    text_print(out, text);
    fclose(out);
    const char *printable = arena_strndup(arena, bytes, size);
    free(bytes);
    return printable;
}

const char *text_to_utf8(struct arena *arena, const char *text)
{
    size_t size = strlen(text);
    char *copy = NULL, *to = NULL;
    for (size_t at = 0; at < size;) {
        uint32_t code_point;
        size_t length = text_decode(text + at, size - at, &code_point);
        if (!length && !copy) {
            copy = arena_alloc(arena, 4 * size + 1);
            to = mempcpy(copy, text, at);
        }
        if (!length)
            to += snprintf(to, 5, "\\x%02x", (uint8_t)text[at]);
        else if (copy)
            to = mempcpy(to, text + at, length);
        at += length ? length : 1;
    }
    return copy ? copy : text;
}

const char *text_join(struct arena *arena, const text_list *words)
{
    size_t size = 1;
    FOR_EACH (word, words)
        size += strlen(*word) + 1;
    char *line = arena_alloc(arena, size), *end = line;
    FOR_EACH (word, words) {
        if (word != words->items)
            end = stpcpy(end, " ");
        end = stpcpy(end, *word);
    }
    return line;
}

const char *text_hex(struct arena *arena, const void *bytes, size_t size)
{
    char *text = arena_alloc(arena, 2 * size + 1);
    for (size_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
    return text;
}

bool text_has_components(const char *path, const char *components)
{
    size_t length = strlen(components);
    for (const char *at = path; (at = strstr(at, components)); at++) {
        if ((at == path || at[-1] == '/') && (!at[length] || at[length] == '/'))
            return true;
    }
    return false;
}

/* Copies fields, strings and numbers out of the target's objects. Every read goes through the page
 * cache and is charged to the read budget. */
#include <string.h>

#include "interpreter.h"

#define MAX_TEXT_LENGTH 4096
#define UTF8_MAX_BYTES 4
#define C_STRING_MAX_BYTES 100
/* A value of 64 bits has at most this many digits of 30 bits. */
#define UINT64_DIGITS 3
/* A failed read is not cached, so it can cost a system call each time. */
#define FAILED_READ_COST 200
#define MAX_SECONDS 1e9
#define POINTER_TAG_MASK UINT64_C(3)

static void read_into(struct object *object, remote_addr from, void *to, size_t size)
{
    struct interpreter *interpreter = object->interpreter;
    if (object->failed)
        return;
    struct page_cache *pages = object->running ? interpreter->frame_pages : interpreter->pages;
    object->failed =
        interpreter->read_cost > READ_BUDGET || !page_cache_read(pages, from, to, size);
    interpreter->read_cost += object->failed ? FAILED_READ_COST : 1 + size / (4 * WORD_SIZE);
}

uint64_t object_field(struct object *object, int64_t offset, size_t width)
{
    uint64_t value = 0;
    read_into(object, object->address + (uint64_t)offset, &value, width);
    return object->failed ? 0 : value;
}

/* Most reads are of this kind, so it copies the word itself. */
remote_addr object_pointer(struct object *object, int64_t offset)
{
    struct interpreter *interpreter = object->interpreter;
    remote_addr from = object->address + (uint64_t)offset, value = 0;
    if (object->failed || from % sizeof(value) || interpreter->read_cost > READ_BUDGET)
        return object_field(object, offset, sizeof(value));
    const void *word =
        page_cache_word(object->running ? interpreter->frame_pages : interpreter->pages, from);
    if (word)
        memcpy(&value, word, sizeof(value));
    else
        object->failed = true;
    interpreter->read_cost += word ? 1 : FAILED_READ_COST;
    return value;
}

int32_t object_int(struct object *object, int64_t offset)
{
    return (int32_t)object_field(object, offset, sizeof(int32_t));
}

struct object object_follow(struct object *object, int64_t offset)
{
    remote_addr address = object_pointer(object, offset);
    return (struct object){object->interpreter, address, !address, object->running};
}

struct object object_follow_slot(struct object *frame, int64_t offset)
{
    remote_addr word = object_pointer(frame, offset);
    /* With both tag bits set, the slot holds a small integer of the evaluator's, not an object. */
    if (frame->interpreter->layout.has_tagged_pointers)
        word = (word & POINTER_TAG_MASK) == POINTER_TAG_MASK ? 0 : word & ~POINTER_TAG_MASK;
    return object_at(frame->interpreter, word);
}

void object_expect_type(struct object *object, remote_addr type)
{
    if (object_pointer(object, object->interpreter->layout.object_type) != type)
        object->failed = true;
}

/* Copies `size` bytes into the read arena. The reader is empty if that fails. */
static struct reader object_copy(struct object *object, remote_addr from, size_t size)
{
    if (object->failed)
        return reader_of(NULL, 0);
    void *bytes = arena_reserve(object->interpreter->read_arena, size);
    read_into(object, from, bytes, size);
    return reader_of(bytes, object->failed ? 0 : size);
}

const char *object_c_string(struct object text)
{
    char name[C_STRING_MAX_BYTES];
    size_t length = 0;
    for (; length < sizeof(name); length++) {
        name[length] = (char)object_field(&text, (int64_t)length, 1);
        if (!name[length])
            break;
    }
    return text.failed ? NULL : arena_strndup(text.interpreter->read_arena, name, length);
}

/* Reads all but the characters, and sets `*characters` to their address. */
static struct pystring read_string_header(struct object *object, bool is_bytes,
                                          remote_addr *characters)
{
    const struct layout *layout = &object->interpreter->layout;
    struct pystring text = {.width = 1};
    remote_addr data = object->address + (uint64_t)layout->bytes_data;
    text.length = object_pointer(object, is_bytes ? layout->object_size : layout->unicode_length);
    if (!is_bytes && layout->has_unicode) {
        uint64_t state =
            object_field(object, layout->unicode_kind_bit / 8, 2) >> layout->unicode_kind_bit % 8;
        bool compact = state >> 3 & 1, ascii = state >> 4 & 1;
        text.width = state & 7;
        if (!compact)
            data = object_pointer(object, layout->unicode_data_pointer);
        else if (ascii)
            data = object->address + (uint64_t)layout->unicode_ascii_data;
        else
            data = object->address + (uint64_t)layout->unicode_compact_data;
    } else if (!is_bytes) {
        text.width = object->interpreter->symbols[SYMBOL_NARROW_UNICODE] ? 2 : 4;
        data = object_pointer(object, layout->unicode_data_pointer);
    }
    /* No real string has another width, or a length that exceeds the address space. */
    object->failed |= (text.width != 1 && text.width != 2 && text.width != 4) || text.length >> 48;
    text.is_utf16 = text.width == 2 && !layout->has_unicode;
    *characters = data;
    return text;
}

struct pystring object_read_string(struct object *object, bool is_bytes, size_t max_length)
{
    remote_addr data;
    struct pystring text = read_string_header(object, is_bytes, &data);
    text.data = object_copy(object, data, min_u64(text.length, max_length) * text.width);
    return text;
}

uint32_t pystring_next_char(struct pystring *string)
{
    uint32_t first = (uint32_t)reader_uint(&string->data, string->width);
    if (!string->is_utf16 || (first & 0xfc00) != 0xd800)
        return first;
    struct reader ahead = string->data;
    uint32_t second = (uint32_t)reader_uint(&ahead, string->width);
    if ((second & 0xfc00) != 0xdc00)
        return first;
    string->data = ahead;
    return 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff));
}

static char *append_character(char *to, uint32_t value, bool is_byte)
{
    /* The surrogateescape handler decodes the invalid bytes of a file name as U+DC80 to U+DCFF.
     * Their low byte is the original one. */
    if (value && (value < 0x80 || is_byte || (value >= 0xdc80 && value <= 0xdcff))) {
        *to = (char)value;
        return to + 1;
    }
    /* A NUL, any other surrogate, and a value outside Unicode become the replacement character. */
    bool valid = value && value <= 0x10ffff && (value < 0xd800 || value > 0xdfff);
    return to + text_encode(valid ? value : 0xfffd, to);
}

const char *object_text(struct object *object, bool is_bytes)
{
    struct pystring text = object_read_string(object, is_bytes, MAX_TEXT_LENGTH);
    if (object->failed)
        return NULL;
    char name[(size_t)UTF8_MAX_BYTES * MAX_TEXT_LENGTH + sizeof("…")], *to = name;
    for (size_t at = 0; text.width == 1 && at < text.data.size; at++)
        to = append_character(to, text.data.bytes[at], is_bytes);
    while (text.width > 1 && reader_has_more(&text.data))
        to = append_character(to, pystring_next_char(&text), is_bytes);
    to = stpcpy(to, text.length > MAX_TEXT_LENGTH ? "…" : "");
    return arena_strndup(object->interpreter->read_arena, name, (size_t)(to - name));
}

const char *object_as_text(struct object object)
{
    uint64_t flags = object_type_flags(object);
    object.failed |= !(flags & (TPFLAGS_UNICODE_SUBCLASS | TPFLAGS_BYTES_SUBCLASS));
    return object_text(&object, flags & TPFLAGS_BYTES_SUBCLASS);
}

struct pylong object_read_long(struct object *object, size_t max_length)
{
    const struct layout *layout = &object->interpreter->layout;
    uint64_t size = object_pointer(object, layout->object_body);
    struct pylong integer = {0};
    /* From 3.12 the two low bits are the sign, with 2 for negative, and the number of digits starts
     * at bit 3. Before, the number of digits itself has the sign. */
    if (layout->has_tagged_size) {
        integer.negative = (size & 3) == 2;
        integer.length = size >> 3;
    } else {
        integer.negative = (int64_t)size < 0;
        integer.length = integer.negative ? -size : size;
    }
    /* No real int has this many digits. */
    object->failed |= integer.length >> 40;
    if (integer.length <= max_length)
        integer.digits = object_copy(object, object->address + (uint64_t)layout->long_digits,
                                     integer.length * sizeof(uint32_t));
    return integer;
}

remote_addr object_as_uint(struct object object)
{
    const struct layout *layout = &object.interpreter->layout;
    uint64_t flags = object_type_flags(object), value = 0;
    if (!layout->has_unicode && flags & TPFLAGS_INT_SUBCLASS)
        return object_pointer(&object, layout->object_body);
    object.failed |= !(flags & TPFLAGS_LONG_SUBCLASS);
    struct pylong integer = object_read_long(&object, UINT64_DIGITS);
    for (int shift = 0; reader_has_more(&integer.digits); shift += 30)
        value |= reader_uint(&integer.digits, 4) << shift;
    return value;
}

int64_t object_as_count(struct object object)
{
    bool is_small_int = !object.interpreter->layout.has_unicode && object_is_builtin(object, "int");
    if (!is_small_int) {
        if (!object_is_builtin(object, "int") && !object_is_builtin(object, "long"))
            return -1;
        struct pylong integer = object_read_long(&object, 0);
        if (integer.negative || integer.length >= UINT64_DIGITS)
            return -1;
    }
    int64_t value = (int64_t)object_as_uint(object);
    return value < 0 ? -1 : value;
}

double object_as_number(struct object object)
{
    double value = (double)max_i64(object_as_count(object), 0);
    uint64_t bits = object_pointer(&object, object.interpreter->layout.object_body);
    if (object_is_builtin(object, "float"))
        memcpy(&value, &bits, sizeof(value));
    return value;
}

int64_t object_as_duration(struct object seconds)
{
    double value = object_as_number(seconds);
    return value > 0 && value < MAX_SECONDS ? (int64_t)(value * SECOND + 0.5) : 0;
}

bool object_text_equals(struct object object, const char *text)
{
    const struct layout *layout = &object.interpreter->layout;
    char found[C_STRING_MAX_BYTES];
    size_t length = strlen(text);
    remote_addr data;
    if (object_pointer(&object, layout->object_size) != length || length > sizeof(found) ||
        !(object_type_flags(object) &
          (layout->has_unicode ? TPFLAGS_UNICODE_SUBCLASS : TPFLAGS_BYTES_SUBCLASS)) ||
        read_string_header(&object, !layout->has_unicode, &data).width != 1)
        return false;
    read_into(&object, data, found, length);
    return !object.failed && memcmp(found, text, length) == 0;
}

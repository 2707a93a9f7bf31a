/* Copying fields, strings and numbers out of the target. */
#include <string.h>

#include "interpreter.h"

#define MAX_NAME_LENGTH 4096
#define LONGEST_ENCODING 4
#define MAX_TYPE_NAME 100
#define TYPE_IS_TYPE (UINT64_C(1) << 31)
/* As many digits as a pointer has. */
#define POINTER_DIGITS 3
#define EFFORT_OF_FAILURE 200
#define POINTER_TAGS UINT64_C(3)

static void read_into(struct object *object, remote_addr from, void *to, size_t size)
{
    struct interpreter *interpreter = object->interpreter;
    if (object->failed)
        return;
    object->failed =
        interpreter->effort > MAX_EFFORT || !page_cache_read(interpreter->pages, from, to, size);
    interpreter->effort += object->failed ? EFFORT_OF_FAILURE : 1 + size / (4 * WORD);
}

uint64_t object_field(struct object *object, int64_t offset, size_t width)
{
    uint8_t bytes[sizeof(uint64_t)];
    read_into(object, object->address + (uint64_t)offset, bytes, width);
    struct reader reader = reader_of(bytes, object->failed ? 0 : width);
    return reader_uint(&reader, width);
}

remote_addr object_pointer(struct object *object, int64_t offset)
{
    return object_field(object, offset, sizeof(remote_addr));
}

int32_t object_int(struct object *object, int64_t offset)
{
    return (int32_t)object_field(object, offset, sizeof(int32_t));
}

struct object object_follow(struct object *object, int64_t offset)
{
    return object_at(object->interpreter, object_pointer(object, offset));
}

struct object object_follow_slot(struct object *frame, int64_t offset)
{
    remote_addr word = object_pointer(frame, offset);
    /* With both bits set it is a small integer of the evaluator's. */
    if (frame->interpreter->layout.has_tagged_pointers)
        word = (word & POINTER_TAGS) == POINTER_TAGS ? 0 : word & ~POINTER_TAGS;
    return object_at(frame->interpreter, word);
}

void object_expect(struct object *object, remote_addr type)
{
    if (object_pointer(object, object->interpreter->layout.object_type) != type)
        object->failed = true;
}

/* Empty after a failure. */
static struct reader object_copy(struct object *object, remote_addr from, size_t size)
{
    if (object->failed)
        return reader_of(NULL, 0);
    void *bytes = arena_reserve(object->interpreter->look_arena, size);
    read_into(object, from, bytes, size);
    return reader_of(bytes, object->failed ? 0 : size);
}

/* Failed unless it is a type. */
static struct object type_of(struct object object)
{
    const struct layout *layout = &object.interpreter->layout;
    struct object type = object_follow(&object, layout->object_type);
    struct object kind = object_follow(&type, layout->object_type);
    type.failed |= !(object_pointer(&kind, layout->type_flags) & TYPE_IS_TYPE);
    return type;
}

uint64_t object_flags(struct object object)
{
    struct object type = type_of(object);
    return object_pointer(&type, object.interpreter->layout.type_flags);
}

const char *object_c_text(struct object text)
{
    char name[MAX_TYPE_NAME];
    size_t length = 0;
    while (length < sizeof(name) && (name[length] = (char)object_field(&text, (int64_t)length, 1)))
        length++;
    return text.failed ? NULL : arena_strndup(text.interpreter->look_arena, name, length);
}

const char *object_type_name(struct object object)
{
    struct object type = type_of(object);
    return object_c_text(object_follow(&type, object.interpreter->layout.type_name));
}

bool object_is(struct object object, const char *type_name)
{
    return !(object_flags(object) & TYPE_ON_HEAP) &&
           text_equal(object_type_name(object), type_name);
}

struct characters characters_read(struct object *object, bool are_bytes, size_t most)
{
    const struct layout *layout = &object->interpreter->layout;
    struct characters text = {.width = 1};
    remote_addr data = object->address + (uint64_t)layout->bytes_data;
    text.length = object_pointer(object, are_bytes ? layout->object_size : layout->text_length);
    if (!are_bytes && layout->has_unicode) {
        uint64_t state =
            object_field(object, layout->text_width_bit / 8, 2) >> layout->text_width_bit % 8;
        bool compact = state >> 3 & 1, ascii = state >> 4 & 1;
        text.width = state & 7;
        data = !compact ? object_pointer(object, layout->text_data_pointer)
               : ascii  ? object->address + (uint64_t)layout->text_ascii_data
                        : object->address + (uint64_t)layout->text_compact_data;
    } else if (!are_bytes) {
        text.width = object->interpreter->symbols[NARROW_UNICODE] ? 2 : 4;
        data = object_pointer(object, layout->text_data_pointer);
    }
    object->failed |= (text.width != 1 && text.width != 2 && text.width != 4) || text.length >> 48;
    text.kept = object_copy(object, data, min_u64(text.length, most) * text.width);
    text.in_pairs = text.width == 2 && !layout->has_unicode;
    return text;
}

uint32_t characters_next(struct characters *characters)
{
    uint32_t first = (uint32_t)reader_uint(&characters->kept, characters->width);
    if (!characters->in_pairs || (first & 0xfc00) != 0xd800)
        return first;
    struct reader ahead = characters->kept;
    uint32_t second = (uint32_t)reader_uint(&ahead, characters->width);
    if ((second & 0xfc00) != 0xdc00)
        return first;
    characters->kept = ahead;
    return 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff));
}

static char *append_character(char *to, uint32_t value, bool is_byte)
{
    /* Bytes of a file name that were not text are kept as U+DC80 to U+DCFF. */
    if (value && (value < 0x80 || is_byte || (value >= 0xdc80 && value <= 0xdcff))) {
        *to = (char)value;
        return to + 1;
    }
    bool valid = value && value <= 0x10ffff && (value < 0xd800 || value > 0xdfff);
    return to + text_encode(valid ? value : 0xfffd, to);
}

const char *object_text(struct object *object, bool are_bytes)
{
    struct characters text = characters_read(object, are_bytes, MAX_NAME_LENGTH);
    if (object->failed)
        return NULL;
    char *name =
        arena_reserve(object->interpreter->look_arena,
                      LONGEST_ENCODING * (text.kept.size / (text.width ?: 1)) + sizeof("…"));
    char *to = name;
    while (reader_has_more(&text.kept))
        to = append_character(to, characters_next(&text), are_bytes);
    stpcpy(to, text.length > MAX_NAME_LENGTH ? "…" : "");
    return name;
}

struct integer integer_read(struct object *object, size_t most)
{
    const struct layout *layout = &object->interpreter->layout;
    uint64_t size = object_pointer(object, layout->object_body);
    struct integer integer = {(int64_t)size < 0, (int64_t)size < 0 ? -size : size, {0}};
    if (layout->has_tagged_size)
        integer = (struct integer){(size & 3) == 2, size >> 3, {0}};
    object->failed |= integer.length >> 40;
    if (integer.length <= most)
        integer.digits = object_copy(object, object->address + (uint64_t)layout->long_digits,
                                     integer.length * sizeof(uint32_t));
    return integer;
}

remote_addr integer_as_pointer(struct object object)
{
    const struct layout *layout = &object.interpreter->layout;
    uint64_t flags = object_flags(object), value = 0;
    if (!layout->has_unicode && flags & TYPE_IS_SHORT_INT)
        return object_pointer(&object, layout->object_body);
    object.failed |= !(flags & TYPE_IS_INT);
    struct integer integer = integer_read(&object, POINTER_DIGITS);
    for (int shift = 0; reader_has_more(&integer.digits); shift += 30)
        value |= reader_uint(&integer.digits, 4) << shift;
    return value;
}

bool text_object_is(struct object object, const char *text)
{
    const struct layout *layout = &object.interpreter->layout;
    return object_pointer(&object, layout->object_size) == strlen(text) &&
           object_flags(object) & (layout->has_unicode ? TYPE_IS_TEXT : TYPE_IS_BYTES) &&
           text_equal(object_text(&object, !layout->has_unicode), text);
}

/* Copying strings and code objects out of the target. */
#include <string.h>

#include "interpreter.h"

#define MAX_NAME_LENGTH 4096
#define MAX_LINE_TABLE ((size_t)64 << 20)
#define CODE_UNIT 2

/* The bit fields in the `state` of a str. */
#define TEXT_WIDTH(state) ((state) >> 2 & 7)
#define TEXT_COMPACT 0x20
#define TEXT_ASCII 0x40

static void read_into(struct object *object, remote_addr from, void *to, size_t size)
{
    if (!object->failed && !page_cache_read(object->interpreter->pages, from, to, size))
        object->failed = true;
}

uint64_t object_field(struct object *object, size_t offset, size_t width)
{
    uint8_t bytes[sizeof(uint64_t)];
    read_into(object, object->address + offset, bytes, width);
    struct reader reader = reader_of(bytes, object->failed ? 0 : width);
    return reader_uint(&reader, width);
}

remote_addr object_pointer(struct object *object, size_t offset)
{
    return object_field(object, offset, sizeof(remote_addr));
}

int32_t object_int(struct object *object, size_t offset)
{
    return (int32_t)object_field(object, offset, sizeof(int32_t));
}

void object_expect(struct object *object, remote_addr type)
{
    if (object_pointer(object, object->interpreter->layout->object_type) != type)
        object->failed = true;
}

static struct reader copy_out(struct object *object, remote_addr from, size_t size)
{
    if (object->failed)
        return reader_of(NULL, 0);
    void *bytes = arena_reserve(object->interpreter->look_arena, size);
    read_into(object, from, bytes, size);
    return reader_of(bytes, object->failed ? 0 : size);
}

static char *append_character(char *to, uint64_t value, bool is_byte)
{
    /* Bytes of a file name that were not text are kept as U+DC80 to U+DCFF. */
    if (value && (is_byte || (value >= 0xdc80 && value <= 0xdcff))) {
        *to = (char)value;
        return to + 1;
    }
    bool valid = value && value <= 0x10ffff && (value < 0xd800 || value > 0xdfff);
    return to + text_encode(valid ? (uint32_t)value : 0xfffd, to);
}

/* The name that the field at `offset` points to, as UTF-8 where it is text. */
static const char *read_name(struct object *owner, size_t offset)
{
    const struct layout *layout = owner->interpreter->layout;
    struct object text = object_at(owner->interpreter, object_pointer(owner, offset));
    uint64_t length = object_pointer(&text, layout->object_size), width = 1;
    remote_addr data = text.address + layout->bytes_data;
    if (layout->has_unicode) {
        uint64_t state = object_field(&text, layout->text_state, 1);
        length = object_pointer(&text, layout->text_length);
        width = TEXT_WIDTH(state);
        if (!(state & TEXT_COMPACT))
            data = object_pointer(&text, layout->text_data_pointer);
        else
            data = text.address +
                   (state & TEXT_ASCII ? layout->text_ascii_data : layout->text_compact_data);
    }
    text.failed |= (width != 1 && width != 2 && width != 4) || length > INT32_MAX;
    size_t kept = min_u64(length, MAX_NAME_LENGTH);
    struct reader characters = copy_out(&text, data, kept * width);
    if (text.failed) {
        owner->failed = true;
        return NULL;
    }
    char *name = arena_reserve(owner->interpreter->look_arena, 4 * kept + sizeof("…")), *to = name;
    while (reader_has_more(&characters))
        to = append_character(to, reader_uint(&characters, width), !layout->has_unicode);
    stpcpy(to, kept < length ? "…" : "");
    return name;
}

static struct reader read_line_table(struct object *code)
{
    const struct layout *layout = code->interpreter->layout;
    struct object table = object_at(code->interpreter, object_pointer(code, layout->code_lines));
    uint64_t size = object_pointer(&table, layout->object_size);
    table.failed |= size > MAX_LINE_TABLE;
    struct reader bytes = copy_out(&table, table.address + layout->bytes_data, size);
    code->failed |= table.failed;
    return bytes;
}

const struct pycode *pycode_read(struct interpreter *interpreter, remote_addr address)
{
    const struct layout *layout = interpreter->layout;
    struct pycode *code;
    HASH_FIND(hh, interpreter->codes, &address, sizeof(address), code);
    if (code)
        return code;

    struct object object = object_at(interpreter, address);
    object_expect(&object, interpreter->code_type);
    code = arena_alloc(interpreter->look_arena, sizeof(*code));
    code->address = address;
    code->name = read_name(&object, layout->code_name);
    code->file = read_name(&object, layout->code_file);
    code->first_line = object_int(&object, layout->code_first_line);
    code->lines = read_line_table(&object);
    if (layout->code_qualname)
        code->qualname = read_name(&object, layout->code_qualname);
    if (layout->has_cframe) {
        code->first_traceable =
            (int64_t)object_int(&object, layout->code_first_traceable) * CODE_UNIT;
        code->size = (int64_t)object_int(&object, layout->object_size) * CODE_UNIT;
    }
    if (object.failed)
        return NULL;
    HASH_ADD(hh, interpreter->codes, address, sizeof(address), code);
    return code;
}

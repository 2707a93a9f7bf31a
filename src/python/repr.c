/* Formats values as repr() would, but truncated. No code is run in the target, so only the exact
 * built-in types are decoded. Any other object is shown by its type and address. */
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "interpreter.h"

/* In characters. A longer repr gets an ellipsis, then its closing quotes and brackets. */
#define USUAL_REPR_LENGTH 120
#define MAX_DEPTH 4
/* How many hash table slots one repr may scan, as a table can be huge and nearly empty. */
#define MAX_REPR_SLOTS 4096
#define DIGIT_BITS 30
/* The most digits of 30 bits that an int may have to be shown, as conversion to decimal takes
 * quadratic time. This is about 9,000 decimal digits. */
#define MAX_DIGITS 1000
#define BILLION 1000000000

struct repr_writer {
    FILE *out;
    int chars_left;
    uint64_t slots_left;
    bool truncated, failed;
    bool is_python2;
    remote_addr enclosing[MAX_DEPTH]; /* the containers that are being written, to find cycles */
    size_t depth;
};

static int max_repr_length = USUAL_REPR_LENGTH;

void python_lengthen_reprs(int factor)
{
    max_repr_length = USUAL_REPR_LENGTH * factor;
}

static void put(struct repr_writer *writer, const char *format, ...) PRINTF_LIKE(2, 3);

static void put(struct repr_writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    writer->chars_left -= vfprintf(writer->out, format, arguments);
    va_end(arguments);
}

static void put_ellipsis(struct repr_writer *writer)
{
    if (!writer->truncated)
        fputs("…", writer->out);
    writer->truncated = true;
}

static void put_bool(struct repr_writer *writer, struct object *object)
{
    uint64_t value = writer->is_python2
                         ? object_pointer(object, object->interpreter->layout.object_body)
                         : object_read_long(object, 0).length;
    put(writer, "%s", value ? "True" : "False");
}

static void put_integer(struct repr_writer *writer, struct object *object, const char *suffix)
{
    struct arena *arena = object->interpreter->read_arena;
    struct pylong integer = object_read_long(object, MAX_DIGITS);
    if (integer.length > MAX_DIGITS) {
        uint64_t top = object_field(
            object, object->interpreter->layout.long_digits + (int64_t)(integer.length - 1) * 4, 4);
        put(writer, "<%sint of %" PRIu64 " bits>", integer.negative ? "negative " : "",
            (integer.length - 1) * DIGIT_BITS + 64 - (uint64_t)__builtin_clzll(top | 1));
        return;
    }
    /* Convert to groups of nine decimal digits, with the lowest group first. */
    LIST(uint32_t) groups = {0};
    for (size_t offset = integer.digits.size; offset;) {
        offset -= 4;
        uint64_t carry = reader_uint_at(&integer.digits, offset, 4);
        FOR_EACH (group, &groups) {
            carry += (uint64_t)*group << DIGIT_BITS;
            *group = (uint32_t)(carry % BILLION);
            carry /= BILLION;
        }
        for (; carry; carry /= BILLION)
            *LIST_PUSH(arena, &groups) = (uint32_t)(carry % BILLION);
    }
    char *text = arena_alloc(arena, 9 * groups.count + 2), *end = text;
    *text = '0';
    for (size_t i = groups.count; i-- > 0;)
        end += snprintf(end, 10, "%0*" PRIu32, end == text ? 1 : 9, groups.items[i]);
    const char *sign = integer.negative ? "-" : "";
    if (end - text <= max_repr_length)
        put(writer, "%s%s%s", sign, text, suffix);
    else
        put(writer, "%s%.20s…%s%s (%td digits)", sign, text, end - 20, suffix, end - text);
}

static void put_float(struct repr_writer *writer, uint64_t bits)
{
    double value;
    char text[32];
    memcpy(&value, &bits, sizeof(value));
    if (isnan(value)) {
        put(writer, "nan");
        return;
    }
    if (isinf(value)) {
        put(writer, "%s", value < 0 ? "-inf" : "inf");
        return;
    }
    /* As Python does, use the fewest digits that read back as the same value, and an exponent only
     * for numbers below 1e-4 or from 1e16. */
    int decimals = -1;
    do
        snprintf(text, sizeof(text), "%.*e", ++decimals, value);
    while (strtod(text, NULL) != value);
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        put(writer, "%s", text);
    else
        put(writer, "%.*f", decimals > exponent ? decimals - exponent : 1, value);
}

/* An approximation of str.isprintable. It excludes controls, unusual spaces, invisible formatting
 * characters, surrogates and the private use area. */
static bool is_printable(uint32_t character)
{
    return !text_is_control(character) && character != 0xa0 && character != 0xad &&
           character != 0x1680 && character != 0x202f && character != 0x205f &&
           character != 0x3000 && (character < 0x2000 || character > 0x200f) &&
           (character < 0xd800 || character > 0xf8ff) && character != 0xfeff &&
           character <= 0x10ffff;
}

static void put_character(struct repr_writer *writer, uint32_t character, char quote,
                          bool only_ascii)
{
    static const char specials[] = "\t\n\r\\", letters[] = "tnr\\";
    const char *special = character && character < 0x80 ? strchr(specials, (int)character) : NULL;
    char bytes[4];
    if (special || character == (uint32_t)quote) {
        put(writer, "\\%c", special ? letters[special - specials] : quote);
    } else if (is_printable(character) && (character < 0x80 || !only_ascii)) {
        fwrite(bytes, 1, text_encode(character, bytes), writer->out);
        writer->chars_left--;
    } else if (character <= 0xff) {
        put(writer, "\\x%02x", character);
    } else if (character <= 0xffff) {
        put(writer, "\\u%04x", character);
    } else {
        put(writer, "\\U%08x", character);
    }
}

static void put_text(struct repr_writer *writer, struct object *object, bool is_bytes)
{
    struct pystring text = object_read_string(object, is_bytes, (size_t)max_repr_length);
    bool has_single = false, has_double = false;
    for (struct pystring ahead = text; reader_has_more(&ahead.data);) {
        uint32_t character = pystring_next_char(&ahead);
        has_single |= character == '\'';
        has_double |= character == '"';
    }
    char quote = has_single && !has_double ? '"' : '\'';
    const char *prefix = "";
    if (is_bytes && !writer->is_python2)
        prefix = "b";
    else if (!is_bytes && writer->is_python2)
        prefix = "u";
    put(writer, "%s%c", prefix, quote);
    while (reader_has_more(&text.data) && writer->chars_left > 0)
        put_character(writer, pystring_next_char(&text), quote, is_bytes || writer->is_python2);
    if (text.data.at < text.length * text.width)
        put_ellipsis(writer);
    put(writer, "%c", quote);
}

static void put_value(struct repr_writer *writer, struct object object);

/* Writes the separator before an item. Returns false if there is no room for the item. */
static bool begin_item(struct repr_writer *writer, uint64_t index)
{
    if (index && !writer->truncated)
        put(writer, ", ");
    if (writer->chars_left <= 0)
        put_ellipsis(writer);
    return !writer->truncated;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it. */
static void put_sequence(struct repr_writer *writer, struct object *object, bool is_tuple)
{
    const struct layout *layout = &object->interpreter->layout;
    uint64_t count = object_pointer(object, layout->object_size);
    struct object items =
        is_tuple ? object_at(object->interpreter, object->address + (uint64_t)layout->tuple_items)
                 : object_follow(object, layout->list_items);
    for (uint64_t i = 0; i < count && begin_item(writer, i); i++)
        put_value(writer, object_follow(&items, (int64_t)(i * sizeof(remote_addr))));
    if (is_tuple && count == 1)
        fputs(",", writer->out);
}

/* `count` is the container's true length, which shows whether items were left out. */
static void put_items(struct repr_writer *writer, struct container_iter iter, uint64_t count)
{
    uint64_t index = 0;
    iter.count = min_u64(iter.count, writer->slots_left);
    for (; container_next(&iter) && begin_item(writer, index); index++) {
        put_value(writer, iter.key);
        if (!iter.is_set && !writer->truncated) {
            put(writer, ": ");
            put_value(writer, iter.value);
        }
    }
    writer->slots_left -= min_u64(iter.next_index, writer->slots_left);
    if (index < count && index && !writer->truncated)
        put(writer, ", ");
    if (index < count)
        put_ellipsis(writer);
}

static void put_container(struct repr_writer *writer, struct object *object, const char *type)
{
    const struct layout *layout = &object->interpreter->layout;
    bool is_set = text_ends_with(type, "set"), is_dict = strcmp(type, "dict") == 0;
    bool is_tuple = strcmp(type, "tuple") == 0;
    bool named = is_set && (writer->is_python2 || strcmp(type, "frozenset") == 0);
    const char *brackets = "[]";
    if (is_tuple)
        brackets = "()";
    else if (is_dict || (is_set && !writer->is_python2))
        brackets = "{}";
    uint64_t count = object_pointer(object, is_set ? layout->set_used : layout->dict_used);
    if (is_set && !count && !writer->is_python2) {
        put(writer, "%s()", type);
        return;
    }
    bool is_cycle = false;
    for (size_t i = 0; i < writer->depth; i++)
        is_cycle |= writer->enclosing[i] == object->address;
    put(writer, "%s%s%c", named ? type : "", named ? "(" : "", brackets[0]);
    if (is_cycle || writer->depth == MAX_DEPTH) {
        put(writer, "%s", is_cycle ? "..." : "…");
    } else {
        writer->enclosing[writer->depth++] = object->address;
        if (is_set || is_dict)
            put_items(writer, is_set ? container_iter_set(*object) : container_iter_dict(*object),
                      count);
        else
            put_sequence(writer, object, is_tuple);
        writer->depth--;
    }
    put(writer, "%c%s", brackets[1], named ? ")" : "");
}

static void put_value(struct repr_writer *writer, struct object object)
{
    const char *name = object_type_name(object);
    /* A class can have the name of a built-in type, so a heap type matches none of those below. */
    const char *type = name && !(object_type_flags(object) & TPFLAGS_HEAPTYPE) ? name : "?";
    int body = object.interpreter->layout.object_body;
    if (strcmp(type, "NoneType") == 0)
        put(writer, "None");
    else if (strcmp(type, "bool") == 0)
        put_bool(writer, &object);
    else if (strcmp(type, "int") == 0 && writer->is_python2)
        put(writer, "%" PRId64, (int64_t)object_pointer(&object, body));
    else if (strcmp(type, "int") == 0 || strcmp(type, "long") == 0)
        put_integer(writer, &object, writer->is_python2 ? "L" : "");
    else if (strcmp(type, "float") == 0)
        put_float(writer, object_pointer(&object, body));
    else if (strcmp(type, "str") == 0 || strcmp(type, "bytes") == 0 || strcmp(type, "unicode") == 0)
        put_text(writer, &object, object_type_flags(object) & TPFLAGS_BYTES_SUBCLASS);
    else if (strcmp(type, "tuple") == 0 || strcmp(type, "list") == 0 || strcmp(type, "dict") == 0 ||
             strcmp(type, "set") == 0 || strcmp(type, "frozenset") == 0)
        put_container(writer, &object, type);
    else
        put(writer, "<%s at 0x%" PRIx64 ">", name ?: "unreadable", object.address);
    writer->failed |= name && object.failed;
}
/* NOLINTEND(misc-no-recursion) */

const char *object_repr(struct object object)
{
    char *bytes;
    size_t size;
    struct repr_writer writer = {.out = check_allocation(open_memstream(&bytes, &size)),
                                 .chars_left = max_repr_length,
                                 .slots_left = MAX_REPR_SLOTS,
                                 .is_python2 = !object.interpreter->layout.has_unicode};
    put_value(&writer, object);
    fclose(writer.out);
    struct arena *arena = object.interpreter->read_arena;
    const char *text = writer.failed
                           ? arena_printf(arena, "<unreadable at 0x%" PRIx64 ">", object.address)
                           : arena_strndup(arena, bytes, size);
    free(bytes);
    return text;
}

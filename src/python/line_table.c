/* A decoder for each format of CPython's line tables. */
#include "line_table.h"

#include <limits.h>

/* In 3.10, a line delta of -128 marks bytecode that has no line. */
#define NO_LINE_DELTA 0x80

/* The kinds of entry in a location table. Kinds below ONE_LINE_FIRST keep the line. Those up to
 * ONE_LINE_LAST add 0, 1 or 2 to it. The next two are followed by the line delta as a varint. */
enum {
    ONE_LINE_FIRST = 10,
    ONE_LINE_LAST = 12,
    NO_LOCATION = 15,
};

/* Each pair of bytes is a delta of the position, and then a delta of the line. */
static int64_t find_in_pairs(struct reader *table, bool is_signed, int64_t line, int64_t position)
{
    for (int64_t offset = 0; reader_has_more(table);) {
        offset += (int64_t)reader_uint(table, 1);
        if (offset > position)
            break;
        int64_t delta = (int64_t)reader_uint(table, 1);
        line += is_signed ? (int8_t)delta : delta;
    }
    return line;
}

/* Each pair of bytes is the length of a range of bytecode, and the delta to that range's line. */
static int64_t find_in_ranges(struct reader *table, int64_t line, int64_t position)
{
    for (int64_t end = 0; reader_has_more(table);) {
        end += (int64_t)reader_uint(table, 1);
        int64_t delta = (int64_t)reader_uint(table, 1);
        if (delta != NO_LINE_DELTA)
            line += (int8_t)delta;
        if (position < end)
            return delta == NO_LINE_DELTA ? 0 : line;
    }
    return 0;
}

/* Each byte has six bits of the value, lowest first, and bit 6 says that another byte follows. The
 * lowest bit of the value is its sign. */
static int64_t read_signed_varint(struct reader *table)
{
    uint64_t value = 0, byte = 0x40;
    for (int shift = 0; byte & 0x40 && shift < 36; shift += 6) {
        byte = reader_uint(table, 1);
        value |= (byte & 0x3f) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

static int64_t find_in_locations(struct reader *table, int64_t line, int64_t position)
{
    for (int64_t end = 0; reader_has_more(table);) {
        /* Only the first byte of an entry has its top bit set, so the columns can be skipped
         * without decoding. Bits 3 to 6 of that byte are the kind, and bits 0 to 2 are the number
         * of code units less one. */
        int64_t head = (int64_t)reader_uint(table, 1), kind = head >> 3 & 15;
        if (!(head & 0x80))
            continue;
        if (kind >= ONE_LINE_FIRST && kind <= ONE_LINE_LAST)
            line += kind - ONE_LINE_FIRST;
        else if (kind > ONE_LINE_LAST && kind != NO_LOCATION)
            line += read_signed_varint(table);
        end += 2 * ((head & 7) + 1);
        if (position < end)
            return kind == NO_LOCATION ? 0 : line;
    }
    return 0;
}

int lines_find(enum line_format format, struct reader table, int first_line, int64_t position)
{
    int64_t line = first_line;
    if (position >= 0 && format == LINES_LOCATIONS)
        line = find_in_locations(&table, line, position);
    else if (position >= 0 && format == LINES_RANGES)
        line = find_in_ranges(&table, line, position);
    else if (position >= 0)
        line = find_in_pairs(&table, format == LINES_SIGNED_PAIRS, line, position);
    return line > 0 && line <= INT_MAX ? (int)line : 0;
}

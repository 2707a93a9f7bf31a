#include "line_table.h"

#include <limits.h>

#define NO_LINE_DELTA 0x80

/* The kinds of entry in a location table. Below ONE_LINE_FIRST the line does not change. */
enum {
    ONE_LINE_FIRST = 10,
    ONE_LINE_LAST = 12,
    NO_LOCATION = 15,
};

/* Each pair moves the position on, and then the line. */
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

/* Each pair has the length of some code, and the step to its line. */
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

/* Six bits to a byte, lowest first. The lowest of them all is the sign. */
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
        /* Only the first byte of an entry has its top bit set, so columns need no decoding. */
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

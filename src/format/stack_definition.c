/* See stack_definition.h. */
#include "stack_definition.h"

#define MAX_ID_DIGITS 18

/* Reads `before` and a plain number. Either may be followed by a space. */
static int64_t scan_number(struct reader *line, const char *before)
{
    const uint8_t *bytes = line->bytes;
    size_t at = line->at, size = line->size;
    for (; *before && at < size && bytes[at] == (uint8_t)*before; before++) {
        at++;
        at += (*before == ',' || *before == ':') && at < size && bytes[at] == ' ';
    }
    size_t start = at;
    int64_t value = 0;
    while (at < size && at - start < MAX_ID_DIGITS && bytes[at] >= '0' && bytes[at] <= '9')
        value = value * 10 + bytes[at++] - '0';
    line->failed |= *before || at == start || (at > start + 1 && bytes[start] == '0');
    line->at = at;
    return value;
}

bool stack_definition_scan(const char *text, size_t length, struct stack_definition *stack)
{
    struct reader line = reader_of(text, length);
    stack->id = scan_number(&line, "{\"stack\":");
    stack->top = scan_number(&line, ",\"top\":");
    stack->caller = scan_number(&line, ",\"caller\":");
    return reader_byte(&line) == '}' && !line.failed && line.at == line.size &&
           stack->caller < stack->id;
}

/* Packs long lists of numbers for a page. See packed_numbers. */
#include "html_profile.h"

void packed_add(packed_numbers *numbers, uint64_t value, struct arena *arena)
{
    for (; value >= 0x80; value >>= 7)
        *LIST_PUSH(arena, numbers) = (uint8_t)(value | 0x80);
    *LIST_PUSH(arena, numbers) = (uint8_t)value;
}

json_t *packed_to_json(const packed_numbers *numbers, struct arena *arena)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *text = arena_reserve(arena, numbers->count * 4 / 3 + 2), *end = text;
    uint32_t bits = 0;
    int count = 0;
    FOR_EACH (byte, numbers) {
        bits = bits << 8 | *byte;
        for (count += 8; count >= 6; count -= 6)
            *end++ = digits[bits >> (count - 6) & 63];
    }
    if (count)
        *end++ = digits[bits << (6 - count) & 63];
    return json_stringn_nocheck(text, (size_t)(end - text));
}

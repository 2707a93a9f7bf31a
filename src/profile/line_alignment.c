/* Aligns lines by their longest common subsequence. See line_alignment.h. */
#include "line_alignment.h"

/* Between the lines that both files begin and end with, at most this many pairs are tried. */
#define MAX_PAIRS (16 << 20)
/* A blank line's key is its count among those of its function, so it is a small number. */
#define MIN_TEXT_KEY 256

/* The lines of both files from `start` on, counted from 0. */
struct line_range {
    size_t start, old_count, new_count;
};

static void align_range(const uint16_t *before, const uint16_t *after, struct line_range range,
                        int *matches)
{
    SCOPED_ARENA(scratch);
    size_t width = range.new_count + 1;
    before += range.start;
    after += range.start;
    /* The length of the longest common subsequence of each pair of endings. */
    uint16_t *lengths = arena_alloc(&scratch, (range.old_count + 1) * width * sizeof(*lengths));
    for (size_t i = range.old_count; i-- > 0;) {
        for (size_t k = range.new_count; k-- > 0;) {
            uint16_t *cell = &lengths[i * width + k];
            *cell = (uint16_t)(before[i] == after[k] ? cell[width + 1] + 1U
                                                     : max_u64(cell[width], cell[1]));
        }
    }
    for (size_t i = 0, k = 0; i < range.old_count && k < range.new_count;) {
        const uint16_t *cell = &lengths[i * width + k];
        if (before[i] == after[k])
            matches[range.start + ++i] = (int)(range.start + ++k);
        else if (cell[width] >= cell[1])
            i++;
        else
            k++;
    }
}

/* `matches` must have an item for the line after the last. */
static void pair_edited_lines(int *matches, size_t count)
{
    for (size_t previous = 0, line = 1; line <= count + 1; line++) {
        if (!matches[line])
            continue;
        if ((size_t)(matches[line] - matches[previous]) == line - previous) {
            for (size_t edited = previous + 1; edited < line; edited++)
                matches[edited] = matches[edited - 1] + 1;
        }
        previous = line;
    }
}

const int *lines_align(const struct source_file *before, const struct source_file *after,
                       struct arena *arena)
{
    const uint16_t *old_keys = before->line_keys.items, *new_keys = after->line_keys.items;
    size_t old_end = before->line_keys.count, new_end = after->line_keys.count, start = 0;
    int *matches = arena_alloc(arena, (old_end + 2) * sizeof(*matches));
    matches[old_end + 1] = (int)new_end + 1;
    for (; start < old_end && start < new_end && old_keys[start] == new_keys[start]; start++)
        matches[start + 1] = (int)start + 1;
    while (start < old_end && start < new_end && old_keys[old_end - 1] == new_keys[new_end - 1])
        matches[old_end--] = (int)new_end--;
    struct line_range range = {start, old_end - start, new_end - start};
    if (range.old_count * range.new_count > MAX_PAIRS)
        return matches;
    align_range(old_keys, new_keys, range, matches);
    pair_edited_lines(matches, before->line_keys.count);
    return matches;
}

bool lines_mostly_shared(const struct source_file *a, const struct source_file *b)
{
    uint8_t is_in_b[(UINT16_MAX + 1) / 8] = {0};
    size_t shared = 0, a_count = 0, b_count = 0;
    FOR_EACH (key, &b->line_keys) {
        is_in_b[*key / 8] |= (uint8_t)(1 << *key % 8);
        b_count += *key >= MIN_TEXT_KEY;
    }
    FOR_EACH (key, &a->line_keys) {
        a_count += *key >= MIN_TEXT_KEY;
        shared += *key >= MIN_TEXT_KEY && (is_in_b[*key / 8] >> *key % 8 & 1);
    }
    return 2 * shared > max_u64(a_count, b_count);
}

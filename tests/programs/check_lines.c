/* Usage: check_lines MAJOR MINOR
 *
 * Reads the line tables and expected lines that scenes/line_tables.py prints, decodes each position
 * with lwpstack's decoder for that version, and prints the numbers of right and wrong answers. */
#include <stdlib.h>

#include "python/layout.h"

static long next_number(void)
{
    char word[32];
    return scanf("%31s", word) == 1 ? strtol(word, NULL, 10) : -1;
}

int main(int argc, char **argv)
{
    const struct layout *layout = NULL;
    if (argc == 3)
        layout = layout_find((int)strtol(argv[1], NULL, 10), (int)strtol(argv[2], NULL, 10), false);
    long right = 0, wrong = 0;
    for (long first_line; layout && (first_line = next_number()) >= 0;) {
        SCOPED_ARENA(arena);
        size_t size = (size_t)next_number();
        uint8_t *table = arena_reserve(&arena, size);
        for (size_t i = 0; i < size; i++)
            table[i] = (uint8_t)next_number();
        for (long count = next_number(); count > 0; count--) {
            long position = next_number();
            long expected = next_number();
            int line =
                lines_find(layout->line_format, reader_of(table, size), (int)first_line, position);
            if (line == expected)
                right++;
            else
                wrong++;
        }
    }
    printf("%ld %ld\n", right, wrong);
    return 0;
}

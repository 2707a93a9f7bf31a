/* A perf map has a line for each piece of code: its start and size in hex, and its name. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "module.h"

#define CHECKED_BYTES 256
#define CHUNK ((size_t)1 << 20)
/* Of a larger file only the end is read. Later lines replace earlier ones, so no name is wrong. */
#define MAX_SIZE ((uint64_t)256 << 20)

/* With more, the older half is forgotten. */
#define MAX_ENTRIES 1000000

static void forget_older_half(struct perf_map *map)
{
    struct arena arena = {0};
    named_code_list kept = {0};
    for (size_t i = map->entries.count / 2; i < map->entries.count; i++)
        *LIST_PUSH(&arena, &kept) = (struct named_code){
            map->entries.items[i].range, arena_strdup(&arena, map->entries.items[i].name)};
    arena_clear(&map->arena);
    map->arena = arena;
    map->entries = kept;
}

size_t perf_map_parse(struct perf_map *map, char *text, size_t size)
{
    size_t used = 0;
    for (char *end; (end = memchr(text + used, '\n', size - used));
         used = (size_t)(end + 1 - text)) {
        *end = '\0';
        char *line = text + used, *after_start, *name;
        remote_addr start = strtoull(line, &after_start, 16);
        size_t length = strtoull(after_start, &name, 16);
        if (after_start == line || *after_start != ' ' || name == after_start || *name++ != ' ')
            continue;
        size_t kept = strnlen(name, MAX_GENERATED_NAME);
        kept -= kept && name[kept - 1] == '\r';
        if (kept)
            *LIST_PUSH(&map->arena, &map->entries) =
                (struct named_code){{start, length, NULL}, arena_strndup(&map->arena, name, kept)};
    }
    return used;
}

/* An agent can write the whole file again, and not only add to it. */
static uint64_t hash_before(int fd, uint64_t end)
{
    char text[CHECKED_BYTES + 1] = "";
    size_t size = min_u64(end, CHECKED_BYTES);
    return pread(fd, text, size, (off_t)(end - size)) > 0 ? text_hash(0, text) : 0;
}

bool perf_map_update(struct perf_map *map, struct target *target)
{
    SCOPED_ARENA(scratch);
    int fd CLEANUP(fd_close) = target_open_perf_map(target);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0)
        return false;
    uint64_t size = (uint64_t)file.st_size;
    bool changed = file.st_ino != map->inode ||
                   hash_before(fd, map->size_read) != map->last_bytes ||
                   size - map->start > 2 * MAX_SIZE;
    if (changed) {
        arena_clear(&map->arena);
        uint64_t start = size - min_u64(size, MAX_SIZE);
        *map = (struct perf_map){.inode = file.st_ino, .start = start, .size_read = start};
    }
    char *text = size > map->size_read ? arena_reserve(&scratch, CHUNK) : NULL;
    for (ssize_t count;
         size > map->size_read && (count = pread(fd, text, CHUNK, (off_t)map->size_read)) > 0;) {
        /* What is read from the middle of the file begins in the middle of a line. */
        if (map->start && map->size_read == map->start)
            *text = '?';
        size_t used = perf_map_parse(map, text, (size_t)count);
        if (!used && (size_t)count < CHUNK)
            break;
        map->size_read += used ?: CHUNK;
        if (map->entries.count > MAX_ENTRIES)
            forget_older_half(map);
        changed = true;
    }
    map->last_bytes = hash_before(fd, map->size_read);
    return changed;
}

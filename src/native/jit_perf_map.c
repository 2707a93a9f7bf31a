/* Reads a perf map as it grows. It has a line for each piece of generated code: the start and the
 * size in hex, then the name. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"
#include "module.h"

#define TAIL_HASH_BYTES 256
#define CHUNK_SIZE ((size_t)1 << 20)
/* Of a larger file only the end is read. Later lines override earlier ones, so a name can then be
 * missing but not wrong. */
#define PERF_MAP_MAX_BYTES ((uint64_t)256 << 20)

/* With more entries than this, the older half is dropped. */
#define MAX_ENTRIES 1000000

static void drop_older_half(struct perf_map *map)
{
    struct arena arena = {0};
    jit_symbol_list kept = {0};
    for (size_t i = map->entries.count / 2; i < map->entries.count; i++)
        *LIST_PUSH(&arena, &kept) = (struct jit_symbol){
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
        if (after_start == line || *after_start != ' ' || name == after_start || *name != ' ')
            continue;
        name++;
        size_t name_length = strnlen(name, JIT_NAME_MAX_BYTES);
        if (name_length && name[name_length - 1] == '\r')
            name_length--;
        if (name_length)
            *LIST_PUSH(&map->arena, &map->entries) = (struct jit_symbol){
                .range = {.start = start, .size = length},
                .name = arena_strndup(&map->arena, name, name_length),
            };
    }
    return used;
}

/* Hashes the bytes just before `end`, to detect that the file was rewritten and not only appended
 * to, as a profiling agent may do. */
static uint64_t hash_tail(int fd, uint64_t end)
{
    char text[TAIL_HASH_BYTES + 1] = "";
    size_t size = min_u64(end, TAIL_HASH_BYTES);
    return BLOCKING(pread(fd, text, size, (off_t)(end - size))) > 0 ? text_hash(0, text) : 0;
}

bool perf_map_update(struct perf_map *map, struct target *target)
{
    SCOPED_ARENA(scratch);
    int fd CLEANUP(fd_close) = target_open_perf_map(target);
    struct stat file;
    if (fd < 0 || BLOCKING(fstat(fd, &file)) != 0)
        return false;
    uint64_t size = (uint64_t)file.st_size;
    bool changed = file.st_ino != map->inode || hash_tail(fd, map->read_offset) != map->tail_hash ||
                   size - map->start > 2 * PERF_MAP_MAX_BYTES;
    if (changed) {
        arena_clear(&map->arena);
        uint64_t start = size - min_u64(size, PERF_MAP_MAX_BYTES);
        *map = (struct perf_map){.inode = file.st_ino, .start = start, .read_offset = start};
    }
    char *text = size > map->read_offset ? arena_reserve(&scratch, CHUNK_SIZE) : NULL;
    while (size > map->read_offset) {
        ssize_t count = BLOCKING(pread(fd, text, CHUNK_SIZE, (off_t)map->read_offset));
        if (count <= 0)
            break;
        /* A read that starts in the middle of the file starts in the middle of a line. This makes
         * the parser skip that line. */
        if (map->start && map->read_offset == map->start)
            *text = '?';
        size_t used = perf_map_parse(map, text, (size_t)count);
        /* An unfinished last line is left for the next update. A whole chunk with no newline is
         * skipped. */
        if (!used && (size_t)count < CHUNK_SIZE)
            break;
        map->read_offset += used ?: CHUNK_SIZE;
        if (map->entries.count > MAX_ENTRIES)
            drop_older_half(map);
        changed = true;
    }
    map->tail_hash = hash_tail(fd, map->read_offset);
    return changed;
}

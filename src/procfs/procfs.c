/* Reading files in /proc, and parsing the status, stat, cmdline and maps formats. */
#include "lwpstack/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"

#define MAX_EMPTY_WORDS 2

char *procfs_read_path(struct arena *arena, const char *path, size_t *size)
{
    int fd CLEANUP(fd_close) = BLOCKING(open(path, O_RDONLY | O_CLOEXEC));
    if (fd < 0)
        return NULL;
    size_t used = 0, capacity = 4096;
    char *text = arena_reserve(arena, capacity);
    for (;;) {
        if (used + 1 == capacity)
            text = arena_grow(arena, text, &capacity, 1);
        ssize_t count = BLOCKING(read(fd, text + used, capacity - used - 1));
        if (count < 0)
            return NULL;
        if (count == 0)
            break;
        used += (size_t)count;
    }
    text[used] = '\0';
    if (size)
        *size = used;
    return text;
}

bool procfs_read_fd(int fd, char *text, size_t size)
{
    ssize_t count = fd < 0 ? -1 : BLOCKING(pread(fd, text, size - 1, 0));
    text[count < 0 ? 0 : count] = '\0';
    return count > 0;
}

char *procfs_read(struct arena *arena, pid_t pid, const char *name, size_t *size)
{
    return procfs_read_path(arena, arena_printf(arena, "/proc/%d/%s", pid, name), size);
}

const char *procfs_read_link(struct arena *arena, pid_t pid, const char *name)
{
    char link[PATH_MAX];
    const char *path = arena_printf(arena, "/proc/%d/%s", pid, name);
    ssize_t length = BLOCKING(readlink(path, link, sizeof(link)));
    return length > 0 ? arena_strndup(arena, link, (size_t)length) : NULL;
}

char *procfs_read_fdinfo(struct arena *arena, pid_t pid, int fd)
{
    return procfs_read(arena, pid, arena_printf(arena, "fdinfo/%d", fd), NULL);
}

id_list procfs_list_fds(struct arena *arena, pid_t pid)
{
    id_list fds;
    const char *directory = arena_printf(arena, "/proc/%d/fd", pid);
    procfs_list_ids(open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC), arena, &fds);
    return fds;
}

const char *procfs_field(const char *status, const char *key)
{
    size_t length = strlen(key);
    for (const char *line = status; *line;) {
        if (strncmp(line, key, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
        line = strchrnul(line, '\n');
        if (*line)
            line++;
    }
    return "";
}

uint64_t procfs_number(const char *status, const char *key, int index, int base)
{
    const char *at = procfs_field(status, key);
    uint64_t value = 0;
    for (int i = 0; i <= index; i++) {
        char *end;
        value = strtoull(at, &end, base);
        at = end;
    }
    return value;
}

pid_t procfs_inner_id(const char *status)
{
    pid_t id = 0;
    for (int level = 1; procfs_number(status, "NSpid", level, 10); level++)
        id = (pid_t)procfs_number(status, "NSpid", level, 10);
    return id;
}

text_list procfs_split(const char *text, size_t size, struct arena *arena)
{
    text_list words = {0};
    for (size_t at = 0; text && at < size; at += strlen(text + at) + 1)
        *LIST_PUSH(arena, &words) = text + at;
    return words;
}

text_list procfs_split_cmdline(char *text, size_t size, struct arena *arena)
{
    size_t end = size;
    while (text && end && (!text[end - 1] || text[end - 1] == ' '))
        end--;
    /* A real command line ends with one NUL, or with a few more if its last words are empty. */
    if (text && size - end > MAX_EMPTY_WORDS + 1) {
        text[end] = '\0';
        size = end;
    }
    return procfs_split(text, size, arena);
}

/* A dump reads these for every thread, and strtoull would take as long as the kernel does. */
static uint64_t parse_stat_field(const char **at)
{
    uint64_t value = 0;
    *at += **at == ' ';
    bool negative = **at == '-';
    for (*at += negative; **at >= '0' && **at <= '9'; ++*at)
        value = value * 10 + (uint64_t)(**at - '0');
    return negative ? -value : value;
}

bool procfs_parse_stat(const char *text, struct procfs_stat *stat)
{
    /* The name can contain anything, even parentheses and newlines, so find the last ")". */
    const char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || close < open || close[1] != ' ' || !close[2])
        return false;
    size_t length = min_u64((size_t)(close - open - 1), sizeof(stat->name) - 1);
    memcpy(stat->name, open + 1, length);
    stat->name[length] = '\0';
    stat->state = close[2];
    /* The index is the number of the field in proc(5). */
    uint64_t fields[53];
    const char *at = close + 3;
    for (size_t field = 4; field < COUNT_OF(fields); field++)
        fields[field] = parse_stat_field(&at);
    stat->ppid = (pid_t)fields[4];
    stat->flags = (unsigned)fields[9];
    stat->user_time = fields[14];
    uint64_t tick = (uint64_t)(SECOND / sysconf(_SC_CLK_TCK));
    stat->cpu_time = (int64_t)((fields[14] + fields[15]) * tick);
    stat->children_time = (int64_t)((fields[16] + fields[17]) * tick);
    stat->children_faults = fields[11];
    stat->start_time = fields[22];
    stat->resident = fields[24] * (uint64_t)getpagesize();
    stat->processor = (int)fields[39];
    stat->wait_status = (int)fields[52];
    return true;
}

bool procfs_list_ids(int fd, struct arena *arena, id_list *ids)
{
    *ids = (id_list){0};
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        fd_close(&fd);
        return false;
    }
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (isdigit((unsigned char)*entry->d_name))
            *LIST_PUSH(arena, ids) = (pid_t)strtol(entry->d_name, NULL, 10);
    }
    closedir(directory);
    return true;
}

/* Parses a number that must be followed by `separator`, and advances `*at` past both. */
static bool parse_number(char **at, int base, char separator, uint64_t *value)
{
    char *end;
    *value = strtoull(*at, &end, base);
    if (end == *at || *end != separator)
        return false;
    *at = end + 1;
    return true;
}

/* Parses a line such as "1000-2000 r-xp 00003000 fe:01 77 /lib/a.so". */
static bool parse_mapping(char *at, struct mapping *mapping)
{
    uint64_t major, minor;
    if (!parse_number(&at, 16, '-', &mapping->start) ||
        !parse_number(&at, 16, ' ', &mapping->end) || mapping->start >= mapping->end ||
        strnlen(at, 5) < 5)
        return false;
    mapping->writable = at[1] == 'w';
    mapping->executable = at[2] == 'x';
    mapping->shared = at[3] == 's';
    at += 5;
    if (!parse_number(&at, 16, ' ', &mapping->offset) || !parse_number(&at, 16, ':', &major) ||
        !parse_number(&at, 16, ' ', &minor))
        return false;
    mapping->device = major << 32 | minor;
    mapping->inode = strtoull(at, &at, 10);
    mapping->path = at + strspn(at, " ");
    return true;
}

mapping_list procfs_parse_maps(char *text, struct arena *arena)
{
    mapping_list mappings = {0};
    for (char *line; (line = strsep(&text, "\n"));) {
        struct mapping mapping;
        if (!parse_mapping(line, &mapping))
            continue;
        /* The kernel generates the file a page at a time, so a range that changes meanwhile can be
         * listed twice. The later line wins. */
        while (mappings.count && mappings.items[mappings.count - 1].end > mapping.start)
            mappings.count--;
        *LIST_PUSH(arena, &mappings) = mapping;
    }
    return mappings;
}

const char *mapping_strip_deleted(const char *path, struct arena *arena)
{
    static const char suffix[] = " (deleted)";
    return arena_strndup(arena, path,
                         strlen(path) - (text_ends_with(path, suffix) ? strlen(suffix) : 0));
}

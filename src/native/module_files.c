/* The module cache, which gives all modules that map one file the same struct module_file. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"
#include "module.h"

/* So many files that no module uses are kept, for a job that runs one program again and again. */
#define MAX_UNUSED_FILES 16

struct module_cache {
    struct module_file *files; /* the one that was opened or given up last comes first */
};

struct module_cache *module_cache_new(void)
{
    return must_calloc(sizeof(struct module_cache));
}

static void free_file(struct module_file *file)
{
    source_index_release(file->source);
    elf_file_close(&file->debug);
    elf_file_close(&file->mini_debug);
    elf_file_close(&file->elf);
    arena_clear(&file->arena);
    free(file);
}

void module_cache_free(struct module_cache *cache)
{
    for (struct module_file *file = cache->files, *next; file; file = next) {
        next = file->next;
        free_file(file);
    }
    free(cache);
}

struct module_file *module_file_new(const char *path)
{
    struct module_file *file = must_calloc(sizeof(*file));
    file->path = arena_strdup(&file->arena, path);
    file->users = 1;
    return file;
}

static struct file_version version_of(const struct stat *status)
{
    return (struct file_version){
        .device = status->st_dev,
        .inode = status->st_ino,
        .size = (uint64_t)status->st_size,
        .modified = status->st_mtim.tv_sec * (uint64_t)SECOND + (uint64_t)status->st_mtim.tv_nsec,
        .changed = status->st_ctim.tv_sec * (uint64_t)SECOND + (uint64_t)status->st_ctim.tv_nsec};
}

struct module_file *module_file_open(struct module_cache *cache, int fd, const char *path)
{
    struct stat status;
    if (fd < 0 || BLOCKING(fstat(fd, &status)) != 0) {
        fd_close(&fd);
        return NULL;
    }
    struct file_version version = version_of(&status);
    for (struct module_file *file = cache->files; file; file = file->next) {
        if (memcmp(&file->version, &version, sizeof(version)) != 0 || !text_equal(file->path, path))
            continue;
        BLOCKING(close(fd));
        file->users++;
        return file;
    }
    struct elf_file elf;
    if (!elf_file_open(&elf, fd, path))
        return NULL;
    struct module_file *file = module_file_new(path);
    file->elf = elf;
    file->elf.path = file->path;
    file->version = version;
    file->cache = cache;
    file->next = cache->files;
    return cache->files = file;
}

void module_file_forget(struct module_file *file)
{
    file->version = (struct file_version){0};
}

/* Makes `first` the first file, and frees the unused ones that then come too late. */
static void trim_cache(struct module_cache *cache, struct module_file *first)
{
    size_t unused = 1;
    for (struct module_file **link = &cache->files, *file; (file = *link);) {
        if (file != first && (file->users || ++unused <= MAX_UNUSED_FILES)) {
            link = &file->next;
            continue;
        }
        *link = file->next;
        if (file != first)
            free_file(file);
    }
    first->next = cache->files;
    cache->files = first;
}

void module_file_release(struct module_file *file)
{
    if (!file || --file->users)
        return;
    if (file->cache)
        trim_cache(file->cache, file);
    else
        free_file(file);
}

struct source_index *module_cache_find_source(const struct module_cache *cache,
                                              const char *build_id)
{
    for (const struct module_file *file = cache->files; build_id && file; file = file->next) {
        if (text_equal(file->build_id, build_id) && source_index_has_dwarf(file->source))
            return file->source;
    }
    return NULL;
}

/* Replaces a module's code with a copy at the same address, as programs do to get it onto huge
 * pages. Preload it: MOVE_CODE is "anonymous", "memfd" or "middle", and MOVE_MODULE a part of the
 * module's path. */
#include <sys/mman.h>

#include "scene.h"

static void move(char *start, size_t size, const char *how)
{
    int fd = strcmp(how, "memfd") == 0 ? memfd_create("text", 0) : -1;
    require(fd < 0 || ftruncate(fd, (off_t)size) == 0, "ftruncate");
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    memcpy(copy, start, size);
    require(mprotect(copy, size, PROT_READ | PROT_EXEC) == 0 &&
                mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start,
            "mremap");
}

__attribute__((constructor)) static void move_code(void)
{
    const char *how = getenv("MOVE_CODE"), *module = getenv("MOVE_MODULE");
    FILE *maps = fopen("/proc/self/maps", "r");
    require(how && module && maps, "the settings");
    char line[4096], *start = NULL, *end = NULL;
    while (!start && fgets(line, sizeof(line), maps)) {
        if (strstr(line, " r-xp ") && strstr(line, module))
            sscanf(line, "%p-%p", (void **)&start, (void **)&end);
    }
    fclose(maps);
    require(start != NULL, module);
    size_t margin = strcmp(how, "middle") == 0 ? (size_t)getpagesize() : 0;
    move(start + margin, (size_t)(end - start) - 2 * margin, how);
}

/* Maps a file with a long name so often that a core's list of files would exceed 4 MiB. The kernel
 * then leaves that list out. Preload it. */
#include <fcntl.h>
#include <sys/mman.h>

#include "scene.h"

#define MAPPINGS 20000

__attribute__((constructor)) static void map_often(void)
{
    char name[250] = "";
    memset(name, 'm', sizeof(name) - 1);
    int fd = open(name, O_CREAT | O_RDWR, 0600);
    for (int i = 0; i < MAPPINGS; i++)
        require(mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0) != MAP_FAILED, "mmap");
}

/* Recognises archives and compressed files by their magic numbers. */
#include <string.h>

#include "lwpstack/base.h"

#define TAR_MAGIC_OFFSET 257

static const struct {
    size_t offset;
    const char *magic;
    struct packing packing;
} packings[] = {
    {0, "\x28\xb5\x2f\xfd", {"compressed with zstd", "zstd -dc"}},
    {0, "\x04\x22\x4d\x18", {"compressed with lz4", "lz4 -dc"}},
    {0, "\xfd\x37zXZ", {"compressed with xz", "xz -dc"}},
    {0, "\x1f\x8b", {"compressed with gzip", "gzip -dc"}},
    {0, "BZh", {"compressed with bzip2", "bzip2 -dc"}},
    {0, "PK\x03\x04", {"a zip archive", "unzip -p"}},
    {TAR_MAGIC_OFFSET, "ustar", {"a tar archive", "tar -xOf"}},
    {TAR_MAGIC_OFFSET, "ustar  ", {"a tar archive", "tar -xOf"}},
};

const struct packing *packing_of(const void *bytes, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(packings); i++) {
        /* Text can have tar's letters by chance, but not the zero byte after them. */
        size_t length = strlen(packings[i].magic) + (packings[i].offset == TAR_MAGIC_OFFSET);
        if (size >= packings[i].offset + length &&
            memcmp((const char *)bytes + packings[i].offset, packings[i].magic, length) == 0)
            return &packings[i].packing;
    }
    return NULL;
}

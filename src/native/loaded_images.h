/* Groups a target's executable mappings by the loaded ELF file that they belong to. modules.c makes
 * a module of each such image. */
#ifndef LWPSTACK_NATIVE_LOADED_IMAGES_H
#define LWPSTACK_NATIVE_LOADED_IMAGES_H

#include "lwpstack/native.h"

/* One copy of an ELF file in the target's memory, or the vDSO. */
struct loaded_image {
    /* A mapping of the file, through which it is opened. It is the executable one, unless
     * `has_bias` is set. */
    struct mapping mapping;
    struct region header; /* the range that begins with the file's first byte; empty if none does */
    region_list code;     /* the executable ranges, in ascending order; there is at least one */
    bool has_bias;        /* the program headers in memory have been read, and gave `bias` */
    remote_addr bias;
};

typedef LIST(struct loaded_image) loaded_image_list;

/* The images in ascending order of address. Their paths belong to the target's mappings. */
loaded_image_list loaded_images_list(struct target *target, struct arena *arena);

#endif

/* Opening files whose names come from a target. Each gives -1 if it fails. */
#ifndef LWPSTACK_TARGET_ROOT_H
#define LWPSTACK_TARGET_ROOT_H

#include <sys/stat.h>

#include "lwpstack/base.h"

/* A handle (O_PATH) on what `path` is to a process whose root is the folder `root`. Neither a
 * symbolic link nor .. leads out of that. Without `follow`, a link at the end is not followed. */
int root_find(const char *root, const char *path, bool follow);
/* Opens the handle for reading, if it is a regular file's: a FIFO would block, and a device would
 * be acted on. Fills in `file`, and closes the handle. */
int root_open_regular(int handle, struct stat *file);

#endif

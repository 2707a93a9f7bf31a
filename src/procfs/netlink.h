/* Parsing the kernel's netlink replies. The callers send and receive the messages. */
#ifndef LWPSTACK_PROCFS_NETLINK_H
#define LWPSTACK_PROCFS_NETLINK_H

#include "lwpstack/base.h"

/* Returns a reader over the payload of the first attribute of that type, or an empty reader if
 * there is none. The result points into the bytes of `attributes`. */
struct reader netlink_attribute(struct reader attributes, uint16_t wanted_type);

#endif

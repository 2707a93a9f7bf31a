/* Parsing the kernel's netlink replies. */
#ifndef LWPSTACK_PROCFS_NETLINK_H
#define LWPSTACK_PROCFS_NETLINK_H

#include "lwpstack/base.h"

/* The value of one in a list of them. Empty if there is none. */
struct reader netlink_attribute(struct reader attributes, uint16_t wanted_type);

#endif

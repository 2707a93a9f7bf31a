#include "netlink.h"

#include <linux/netlink.h>

struct reader netlink_attribute(struct reader list, uint16_t wanted)
{
    for (size_t at = 0, length; at < list.size; at += NLA_ALIGN(length)) {
        length = reader_uint_at(&list, at, 2);
        uint64_t type = reader_uint(&list, 2) & (uint16_t)NLA_TYPE_MASK;
        if (list.failed || length < sizeof(struct nlattr) || length > list.size - at)
            break;
        if (type == wanted)
            return reader_of(list.bytes + list.at, length - sizeof(struct nlattr));
    }
    return reader_of(NULL, 0);
}

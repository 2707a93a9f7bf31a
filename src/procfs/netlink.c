/* Finding an attribute in a netlink message. Each attribute is a 16-bit length, which includes its
 * header, a 16-bit type and a payload. */
#include "netlink.h"

#include <linux/netlink.h>

struct reader netlink_attribute(struct reader attributes, uint16_t wanted_type)
{
    for (size_t at = 0, length; at < attributes.size; at += NLA_ALIGN(length)) {
        length = reader_uint_at(&attributes, at, 2);
        uint64_t type = reader_uint(&attributes, 2) & (uint16_t)NLA_TYPE_MASK;
        if (attributes.failed || length < sizeof(struct nlattr) || length > attributes.size - at)
            break;
        if (type == wanted_type)
            return reader_of(attributes.bytes + attributes.at, length - sizeof(struct nlattr));
    }
    return reader_of(NULL, 0);
}

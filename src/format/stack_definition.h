/* Reads the line of a recording that defines a stack. Most lines of a large recording do, and
 * building a JSON object for each would take longer than all else. */
#ifndef LWPSTACK_FORMAT_STACK_DEFINITION_H
#define LWPSTACK_FORMAT_STACK_DEFINITION_H

#include "lwpstack/base.h"

struct stack_definition {
    int64_t id, top, caller;
};

/* Returns false unless the line is in the plain form that lwpstack writes. Any other line is for
 * the JSON parser. */
bool stack_definition_scan(const char *text, size_t length, struct stack_definition *stack);

#endif

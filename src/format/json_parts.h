/* Parts of a JSON dump. What is read borrows its texts from the value, and is NULL if that is no
 * object. */
#ifndef LWPSTACK_FORMAT_JSON_PARTS_H
#define LWPSTACK_FORMAT_JSON_PARTS_H

#include "json_value.h"

#define DUMP_SCHEMA 1

extern const char *const jsonv_read_methods[READ_STOPPED_OR_ASLEEP + 1];

json_t *jsonv_thread_id(const struct thread_id *party);
json_t *jsonv_wait(const struct wait *wait);
const struct wait *jsonv_read_wait(const json_t *value, const struct process *process,
                                   struct arena *arena);

json_t *jsonv_details(const struct details *details);
const struct details *jsonv_read_details(const json_t *value, struct arena *arena);

#endif

/* The parts of a JSON dump that both json.c and json_reader.c need. lwpstack-json(5) specifies
 * them.
 *
 * A function that returns a json_t gives the caller a new reference. A jsonv_read_* function
 * returns NULL if `value` is not an object. Otherwise its result is in `arena` and borrows its
 * texts from `value`. */
#ifndef LWPSTACK_FORMAT_JSON_PARTS_H
#define LWPSTACK_FORMAT_JSON_PARTS_H

#include "json_value.h"

#define DUMP_SCHEMA 1

/* The values of a thread's "read" field, by enum read_method. NULL means no field. */
extern const char *const jsonv_read_methods[READ_STOPPED_OR_ASLEEP + 1];

enum task_kind jsonv_read_task_kind(const json_t *object, const char *key);
json_t *jsonv_thread_id(const struct thread_id *id);
json_t *jsonv_wait(const struct wait *wait);
/* An owner that has no host or no PID gets that of `process`. */
const struct wait *jsonv_read_wait(const json_t *value, const struct process *process,
                                   struct arena *arena);

/* These add fields to the object of a process or a thread, or read them from it. */
void jsonv_add_process_ranks(json_t *value, const struct process *process);
void jsonv_read_process_ranks(const json_t *value, struct process *process, struct arena *arena);
void jsonv_add_thread_ranks(json_t *value, const struct process *process,
                            const struct thread *thread);
void jsonv_read_thread_ranks(const json_t *value, struct thread *thread, struct arena *arena);

json_t *jsonv_details(const struct details *details);
const struct details *jsonv_read_details(const json_t *value, struct arena *arena);

#endif

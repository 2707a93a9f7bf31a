/* Helpers around jansson, for JSON that holds arbitrary bytes from a target and for JSON from
 * untrusted files. The layout of each format is left to its own file.
 *
 * A function that returns a json_t gives the caller a new reference. */
#ifndef LWPSTACK_FORMAT_JSON_VALUE_H
#define LWPSTACK_FORMAT_JSON_VALUE_H

#include <jansson.h>

#include "lwpstack/model_view.h"

/* Makes a JSON string. Each byte that is not valid UTF-8 becomes \xNN. */
json_t *jsonv_text(const char *text);
/* Sets a field, and takes over the reference to `value`. */
void jsonv_set(json_t *object, const char *key, json_t *value);
/* jsonv_set_text, _flag and _number leave the field out if the value is NULL, false or 0. */
void jsonv_set_text(json_t *object, const char *key, const char *text);
void jsonv_set_flag(json_t *object, const char *key, bool flag);
void jsonv_set_number(json_t *object, const char *key, json_int_t number);
/* Sets a field to a duration in seconds, rounded down to milliseconds, unless that is 0. */
void jsonv_set_seconds(json_t *object, const char *key, int64_t duration);
/* Sets a field to a string such as "0x7f00", even if `value` is 0. */
void jsonv_set_hex(json_t *object, const char *key, uint64_t value);
/* Makes an array of strings, each as jsonv_text makes it. */
json_t *jsonv_texts(const char *const *texts, size_t count);
/* Makes the object that stands for a frame in dumps and recordings. */
json_t *jsonv_frame(const struct frame *frame, const struct view *view);
/* Writes `value` with every control character escaped, and releases the reference to it. */
void jsonv_write(FILE *out, json_t *value);
/* The same, with one field or item on each line. */
void jsonv_write_indented(FILE *out, json_t *value);
/* Like jsonv_write for an object that is not empty, but leaves out the closing brace. */
void jsonv_write_members(FILE *out, json_t *object);
/* Calls jsonv_write, and adds a newline. */
void jsonv_write_line(FILE *out, json_t *value);

/* Reading. Unless a comment says otherwise, a field that is missing or has the wrong type reads as
 * NULL, 0, false or an empty list. `object` may be NULL. Texts are borrowed from the JSON value. */

/* jsonv_to_number and jsonv_get_number return -1 unless the value is an integer from 0 to `max`. */
json_int_t jsonv_to_number(const json_t *value, json_int_t max);
json_int_t jsonv_get_number(const json_t *object, const char *key, json_int_t max);
/* Returns 0 where jsonv_get_number would return -1. */
json_int_t jsonv_get_number_or_zero(const json_t *object, const char *key, json_int_t max);
/* Reads an integer from 0 to INT_MAX, such as a PID or a line number. */
int jsonv_get_int(const json_t *object, const char *key);
int64_t jsonv_get_seconds(const json_t *object, const char *key);
bool jsonv_get_flag(const json_t *object, const char *key);
uint64_t jsonv_get_hex(const json_t *object, const char *key);
const char *jsonv_get_text(const json_t *object, const char *key);
text_list jsonv_get_texts(const json_t *object, const char *key, struct arena *arena);
/* Returns the index of the field's text in `choices`, or 0 if it is not there. A missing field
 * matches a NULL choice. */
unsigned jsonv_get_choice(const json_t *object, const char *key, const char *const *choices,
                          size_t count);
/* Fills `frame`, except for its locals. Returns false if the frame has no "kind". A kind that this
 * version does not know is read as native. */
bool jsonv_read_frame(const json_t *value, struct frame *frame);

#endif

/* Building, writing and reading JSON that holds bytes from a target. */
#ifndef LWPSTACK_FORMAT_JSON_VALUE_H
#define LWPSTACK_FORMAT_JSON_VALUE_H

#include <jansson.h>

#include "lwpstack/model.h"

/* A string in which each byte that is not UTF-8 reads \xNN. */
json_t *jsonv_text(const char *text);
/* Takes `value` over. */
void jsonv_set(json_t *object, const char *key, json_t *value);
/* These three leave out what is NULL, false or 0. */
void jsonv_set_text(json_t *object, const char *key, const char *text);
void jsonv_set_flag(json_t *object, const char *key, bool flag);
void jsonv_set_number(json_t *object, const char *key, json_int_t number);
void jsonv_set_hex(json_t *object, const char *key, uint64_t value);
json_t *jsonv_texts(const char *const *texts, size_t count);
/* A frame as dumps and recordings have it. */
json_t *jsonv_frame(const struct frame *frame, const struct view *view);
/* Writes `value`, with every control character escaped, and frees it. */
void jsonv_write(FILE *out, json_t *value);
/* The same, as a line. */
void jsonv_write_line(FILE *out, json_t *value);

/* Reading. What is missing, or of another type, is NULL, 0, false or empty. Texts are borrowed. */

/* These two give -1 unless it is a whole number from 0 to `max`. */
json_int_t jsonv_to_number(const json_t *value, json_int_t max);
json_int_t jsonv_get_number(const json_t *object, const char *key, json_int_t max);
json_int_t jsonv_get_number_or_zero(const json_t *object, const char *key, json_int_t max);
int jsonv_get_int(const json_t *object, const char *key);
bool jsonv_get_flag(const json_t *object, const char *key);
uint64_t jsonv_get_hex(const json_t *object, const char *key);
const char *jsonv_get_text(const json_t *object, const char *key);
text_list jsonv_get_texts(const json_t *object, const char *key, struct arena *arena);
/* The index of its text among `choices`. */
unsigned jsonv_get_choice(const json_t *object, const char *key, const char *const *choices,
                          size_t count);
/* Without its locals. False if it has no kind. */
bool jsonv_read_frame(const json_t *value, struct frame *frame);

#endif

/* Building and writing JSON that holds bytes from a target. */
#ifndef LWPSTACK_FORMAT_JSON_VALUE_H
#define LWPSTACK_FORMAT_JSON_VALUE_H

#include <jansson.h>

#include "lwpstack/model.h"

/* A string in which each byte that is not UTF-8 reads \xNN. */
json_t *jsonv_text(const char *text);
/* Takes `value` over. */
void jsonv_set(json_t *object, const char *key, json_t *value);
/* These two leave out what is NULL or false. */
void jsonv_set_text(json_t *object, const char *key, const char *text);
void jsonv_set_flag(json_t *object, const char *key, bool flag);
void jsonv_set_hex(json_t *object, const char *key, uint64_t value);
json_t *jsonv_texts(const char *const *texts, size_t count);
/* A frame as dumps and recordings have it. */
json_t *jsonv_frame(const struct frame *frame, const struct view *view);
/* Writes `value`, with every control character escaped, and frees it. */
void jsonv_put(FILE *out, json_t *value);
/* The same, as a line. */
void jsonv_write(FILE *out, json_t *value);

#endif

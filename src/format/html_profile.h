/* The data that the HTML page of a profile gives its scripts. web/profile_model.js reads it, and
 * describes each field. */
#ifndef LWPSTACK_FORMAT_HTML_PROFILE_H
#define LWPSTACK_FORMAT_HTML_PROFILE_H

#include "markup.h"
#include "profile_printer.h"

/* A list of numbers that is written as one string: each in LEB128, and all of those in Base64. */
typedef LIST(uint8_t) packed_numbers;

/* html_packing.c */

void packed_add(packed_numbers *numbers, uint64_t value, struct arena *arena);
json_t *packed_to_json(const packed_numbers *numbers, struct arena *arena);

/* html_stacks.c */

/* Adds the frames, the call trees, the rows and their cells, and the source files. */
void html_add_stacks(json_t *data, struct profile_printer *printer,
                     const struct reduced_profile *reduced);

/* html_timeline.c */

/* Adds the threads and their states over time. */
void html_add_timeline(json_t *data, struct profile_printer *printer,
                       const struct reduced_profile *reduced);

/* html_sources.c */

/* A file that the page's frames refer to. */
struct page_source {
    const struct frame *frame; /* one of those frames */
    number_list lines;         /* the lines that were sampled */
    double share;              /* of the time that was not idle, with the callees */
};

/* Returns the list of the files, with as much of their text as fits. */
json_t *html_sources(struct profile_printer *printer, struct page_source *files, size_t count);

#endif

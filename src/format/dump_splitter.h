/* Finds the JSON dumps in a file, which may be what a launcher collected from many hosts: each line
 * can have a label, the lines of several hosts can be mixed, and there can be login banners and
 * messages among them. Parsing the dumps is left to json_reader.c. */
#ifndef LWPSTACK_FORMAT_DUMP_SPLITTER_H
#define LWPSTACK_FORMAT_DUMP_SPLITTER_H

#include "input_file.h"

/* The text of one dump, which may be cut short, and the line of the file on which it starts. */
struct dump_text {
    const char *bytes;
    size_t size, line;
};

typedef struct error *dump_visitor(const struct dump_text *text, void *context);

/* Calls `visit` for each dump, even after an error. Returns the first error. */
struct error *dump_splitter_run(struct input_file *input, dump_visitor *visit, void *context);

#endif

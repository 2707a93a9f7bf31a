/* One program holds every fuzzer, and LWPSTACK_FUZZ names the one to run. The linker puts stand-ins
 * (__wrap_*) between the parsers and the places that they read from. */
#ifndef FUZZ_H
#define FUZZ_H

#include "lwpstack/format.h"

typedef void fuzzer(struct reader input);

fuzzer fuzz_core, fuzz_dump, fuzz_generated, fuzz_interpreter, fuzz_lines, fuzz_procfs,
    fuzz_recording;

/* The path of a file that now holds the input. */
const char *fuzz_file(struct reader input);
/* A copy with a NUL after it. */
char *fuzz_text(struct reader input, struct arena *arena);
/* Writes it in every format, to nowhere. `choice` picks the options. */
void fuzz_write_snapshot(const struct snapshot *snapshot, size_t choice);
void fuzz_write_profile(const struct profile *profile, size_t choice);
/* Reads all of it, so that the sanitizer can object. */
void fuzz_touch(const char *text);

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names. */
#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)
#define REAL(name) __real_##name
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

#endif

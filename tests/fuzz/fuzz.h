/* What the fuzzers share. One libFuzzer program holds them all, and the environment variable
 * LWPSTACK_FUZZ names the one to run. The linker's --wrap option replaces the functions that the
 * parsers read through, so that they read the fuzzer's input. */
#ifndef FUZZ_H
#define FUZZ_H

#include "lwpstack/format.h"

typedef void fuzzer(struct reader input);

fuzzer fuzz_core, fuzz_dump, fuzz_generated, fuzz_interpreter, fuzz_lines, fuzz_procfs,
    fuzz_recording;

/* Puts the input into a file in memory, and returns its path. Each call overwrites the same
 * file. */
const char *fuzz_file(struct reader input);
/* Returns a NUL-terminated copy of the input, in `arena`. */
char *fuzz_text(struct reader input, struct arena *arena);
/* fuzz_write_snapshot and fuzz_write_profile run every output format, abort if a text format writes
 * invalid UTF-8 or a control character, and discard the output. `choice` picks the format
 * options. */
void fuzz_write_snapshot(const struct snapshot *snapshot, size_t choice);
void fuzz_write_profile(const struct profile *profile, size_t choice);
/* Reads every byte of `text`, which may be NULL, so that the sanitizer catches a bad pointer. */
void fuzz_touch(const char *text);

/* WRAP defines the replacement for a function, and REAL names the original. Each wrapped function
 * needs a --wrap option in Makefile.am. */
/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names. */
#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)
#define REAL(name) __real_##name
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

#endif

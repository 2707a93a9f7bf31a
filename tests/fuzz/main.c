/* libFuzzer's entry point, which runs the fuzzer that LWPSTACK_FUZZ names, and the helpers that the
 * fuzzers share. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

const char *fuzz_file(struct reader input)
{
    static int fd;
    static char path[32];
    if (!fd)
        fd = memfd_create("input", 0);
    if (pwrite(fd, input.bytes, input.size, 0) < 0 || ftruncate(fd, (off_t)input.size) != 0)
        abort();
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return path;
}

char *fuzz_text(struct reader input, struct arena *arena)
{
    return memcpy(arena_alloc(arena, input.size + 1), input.bytes, input.size);
}

void fuzz_touch(const char *text)
{
    volatile size_t length = text ? strlen(text) : 0;
    (void)length;
}

/* Closes the memory stream `out`, and frees its text. Aborts unless the text is valid UTF-8 with no
 * control character other than a newline. */
static void check_output(FILE *out, char *const *text, const size_t *size)
{
    fclose(out);
    uint32_t code_point;
    for (size_t at = 0, length; at < *size; at += length) {
        length = text_decode(*text + at, *size - at, &code_point);
        if (!length || (code_point != '\n' && text_is_control(code_point))) {
            fprintf(stderr, "bad output after: %.*s\n", (int)min_u64(at, 200),
                    *text + at - min_u64(at, 200));
            abort();
        }
    }
    free(*text);
}

/* Takes the options from the low four bits of `choice`. */
static struct format_options options_for(size_t choice)
{
    return (struct format_options){
        .view = {.frames = choice % 4, .full_names = choice & 4},
        .group = choice & 8,
    };
}

void fuzz_write_snapshot(const struct snapshot *snapshot, size_t choice)
{
    static snapshot_writer *const writers[] = {format_text, format_tree, format_json,
                                               format_gdb,  format_abrt, format_html_dump};
    struct format_options options = options_for(choice);
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        writers[i](out, snapshot, &options);
    check_output(out, &text, &size);
}

void fuzz_write_profile(const struct profile *profile, size_t choice)
{
    static profile_writer *const for_people[] = {format_summary, format_flamegraph,
                                                 format_html_profile};
    static profile_writer *const for_programs[] = {format_folded, format_speedscope,
                                                   format_chrome_trace};
    struct format_options options = options_for(choice);
    options.hides_source = true;
    options.by = choice / 64 % 4 % (BY_PROCESS + 1);
    options.baseline = choice / 64 % 4 > BY_PROCESS ? profile : NULL;
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size), *dev_null = fopen("/dev/null", "w");
    for (size_t i = 0; i < COUNT_OF(for_people); i++)
        (profile->options.for_people ? for_people : for_programs)[i](out, profile, &options);
    check_output(out, &text, &size);
    /* pprof's format is binary, so its output is not checked. */
    format_pprof(dev_null, profile, &options);
    fclose(dev_null);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const struct {
        const char *name;
        fuzzer *run;
    } fuzzers[] = {{"core", fuzz_core},           {"dump", fuzz_dump},
                   {"generated", fuzz_generated}, {"interpreter", fuzz_interpreter},
                   {"lines", fuzz_lines},         {"procfs", fuzz_procfs},
                   {"recording", fuzz_recording}};
    for (size_t i = 0; i < COUNT_OF(fuzzers); i++) {
        if (text_equal(getenv("LWPSTACK_FUZZ"), fuzzers[i].name)) {
            fuzzers[i].run(reader_of(bytes, size));
            return 0;
        }
    }
    abort();
}

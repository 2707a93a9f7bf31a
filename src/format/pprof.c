/* Writes a profile in pprof's format, a gzipped protobuf that profile.proto defines. The format
 * needs only two wire types, so they are encoded here without a protobuf library. */
#include <string.h>
#include <zlib.h>

#include "lwpstack/format.h"

/* The field numbers of profile.proto, with one enum for each message. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
};
enum {
    VALUE_TYPE_TYPE = 1,
    VALUE_TYPE_UNIT = 2
};
enum {
    SAMPLE_LOCATION = 1,
    SAMPLE_VALUE = 2,
    SAMPLE_LABEL = 3
};
enum {
    LABEL_KEY = 1,
    LABEL_TEXT = 2
};
enum {
    MAPPING_ID = 1,
    MAPPING_HAS_FUNCTIONS = 7
};
enum {
    LOCATION_ID = 1,
    LOCATION_MAPPING = 2,
    LOCATION_LINE = 4
};
enum {
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2
};
enum {
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4
};

#define ONLY_MAPPING_ID 1
/* Protobuf's wire types, which go in the low three bits of a field's tag. */
#define WIRE_VARINT 0
#define WIRE_BYTES 2
/* Adding 16 makes zlib write a gzip header and trailer. */
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

typedef LIST(uint8_t) protobuf_message;

struct pprof_encoder {
    struct arena *arena;
    protobuf_message profile;
    /* Buffers for unfinished messages: `outer` goes into the profile, and `inner` into `outer`. */
    protobuf_message outer, inner;
    uint64_t string_count;
};

static void put_varint(struct pprof_encoder *encoder, protobuf_message *to, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *LIST_PUSH(encoder->arena, to) = (uint8_t)(value | 0x80);
    *LIST_PUSH(encoder->arena, to) = (uint8_t)value;
}

static void put_number(struct pprof_encoder *encoder, protobuf_message *to, unsigned field,
                       uint64_t value)
{
    put_varint(encoder, to, field << 3 | WIRE_VARINT);
    put_varint(encoder, to, value);
}

static void put_bytes(struct pprof_encoder *encoder, protobuf_message *to, unsigned field,
                      const uint8_t *bytes, size_t size)
{
    put_varint(encoder, to, field << 3 | WIRE_BYTES);
    put_varint(encoder, to, size);
    for (size_t i = 0; i < size; i++)
        *LIST_PUSH(encoder->arena, to) = bytes[i];
}

/* Appends `from` to `to` as a length-delimited field, and empties `from`. */
static void put_message(struct pprof_encoder *encoder, protobuf_message *to, unsigned field,
                        protobuf_message *from)
{
    put_bytes(encoder, to, field, from->items, from->count);
    from->count = 0;
}

/* Appends `text` to the profile's string table, and returns its index there. */
static uint64_t add_string(struct pprof_encoder *encoder, const char *text)
{
    text = text_printable(encoder->arena, text);
    put_bytes(encoder, &encoder->profile, PROFILE_STRING, (const uint8_t *)text, strlen(text));
    return encoder->string_count++;
}

static void add_value_type(struct pprof_encoder *encoder, unsigned field, const char *name,
                           const char *unit)
{
    put_number(encoder, &encoder->outer, VALUE_TYPE_TYPE, add_string(encoder, name));
    put_number(encoder, &encoder->outer, VALUE_TYPE_UNIT, add_string(encoder, unit));
    put_message(encoder, &encoder->profile, field, &encoder->outer);
}

/* Adds a Function and a Location, both with the frame's ID. */
static void add_frame(struct pprof_encoder *encoder, const struct frame *frame)
{
    protobuf_message *outer = &encoder->outer, *inner = &encoder->inner;
    size_t id = stack_table_frame_id(frame);
    put_number(encoder, outer, FUNCTION_ID, id);
    put_number(encoder, outer, FUNCTION_NAME, add_string(encoder, frame->function));
    const char *file = frame->file ?: frame->module;
    put_number(encoder, outer, FUNCTION_FILE, add_string(encoder, file ?: ""));
    put_message(encoder, &encoder->profile, PROFILE_FUNCTION, outer);

    put_number(encoder, outer, LOCATION_ID, id);
    put_number(encoder, outer, LOCATION_MAPPING, ONLY_MAPPING_ID);
    put_number(encoder, inner, LINE_FUNCTION, id);
    put_number(encoder, inner, LINE_NUMBER, (uint64_t)frame->line);
    put_message(encoder, outer, LOCATION_LINE, inner);
    put_message(encoder, &encoder->profile, PROFILE_LOCATION, outer);
}

/* Adds a Sample for each row: its locations, innermost first; its number of samples and its
 * nanoseconds; and a label that names its thread. */
static void add_samples(struct pprof_encoder *encoder, const struct profile *profile,
                        const struct call_tree *call_tree)
{
    protobuf_message *outer = &encoder->outer, *inner = &encoder->inner;
    uint64_t key = add_string(encoder, "thread");
    FOR_EACH (item, &profile->rows) {
        const struct profile_row *row = *item;
        for (const struct stack *stack = call_tree->rows[row->index]; stack; stack = stack->caller)
            put_varint(encoder, inner, stack_table_frame_id(stack->frame));
        put_message(encoder, outer, SAMPLE_LOCATION, inner);
        put_varint(encoder, inner, profile_samples(profile, row->time));
        put_varint(encoder, inner, (uint64_t)row->time);
        put_message(encoder, outer, SAMPLE_VALUE, inner);
        put_number(encoder, inner, LABEL_KEY, key);
        put_number(encoder, inner, LABEL_TEXT,
                   add_string(encoder, profile_thread_label(profile, row->thread, encoder->arena)));
        put_message(encoder, outer, SAMPLE_LABEL, inner);
        put_message(encoder, &encoder->profile, PROFILE_SAMPLE, outer);
    }
}

static void write_gzipped(FILE *out, const protobuf_message *bytes)
{
    z_stream stream = {.next_in = bytes->items, .avail_in = (uInt)bytes->count};
    int status = deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                              MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
    /* With these arguments, deflateInit2 fails only if memory runs out. */
    check_allocation(status == Z_OK ? &stream : NULL);
    while (status == Z_OK) {
        uint8_t chunk[16384];
        stream.next_out = chunk;
        stream.avail_out = sizeof(chunk);
        status = deflate(&stream, Z_FINISH);
        fwrite(chunk, 1, sizeof(chunk) - stream.avail_out, out);
    }
    deflateEnd(&stream);
}

void format_pprof(FILE *out, const struct profile *profile, const struct format_options *options)
{
    SCOPED_ARENA(arena);
    struct call_tree call_tree CLEANUP(call_tree_clear) = call_tree_build(
        profile,
        &(struct call_tree_options){
            .view = options->view, .lines = true, .by_thread = !options->group, .by = options->by});
    struct pprof_encoder encoder = {.arena = &arena};
    const char *mode = label_mode(profile->options.mode);
    /* pprof requires string 0 to be empty. */
    add_string(&encoder, "");
    add_value_type(&encoder, PROFILE_SAMPLE_TYPE, "samples", "count");
    add_value_type(&encoder, PROFILE_SAMPLE_TYPE, mode, "nanoseconds");
    add_value_type(&encoder, PROFILE_PERIOD_TYPE, mode, "nanoseconds");
    put_number(&encoder, &encoder.profile, PROFILE_PERIOD, (uint64_t)profile->interval);
    put_number(&encoder, &encoder.profile, PROFILE_TIME, (uint64_t)profile->start);
    put_number(&encoder, &encoder.profile, PROFILE_DURATION,
               (uint64_t)(profile->end - profile->start));

    /* All locations are in one mapping that is marked as symbolized, so that pprof does not search
     * for binaries. */
    put_number(&encoder, &encoder.outer, MAPPING_ID, ONLY_MAPPING_ID);
    put_number(&encoder, &encoder.outer, MAPPING_HAS_FUNCTIONS, true);
    put_message(&encoder, &encoder.profile, PROFILE_MAPPING, &encoder.outer);
    FOR_EACH (frame, &call_tree.table.frames)
        add_frame(&encoder, *frame);
    add_samples(&encoder, profile, &call_tree);
    write_gzipped(out, &encoder.profile);
}

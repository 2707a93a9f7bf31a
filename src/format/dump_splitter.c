/* See dump_splitter.h. A launcher may break a long line anywhere, even inside a string, so the
 * pieces that have one label are joined with nothing between them. */
#include "dump_splitter.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#define DUMP_START "{\"schema\""
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._@-"
#define MAX_LABEL_BYTES 300

/* Some bytes of a line. */
struct piece {
    const char *bytes;
    size_t size;
};

struct buffer {
    char *bytes;
    size_t size, capacity;
};

/* A dump whose end has not come yet. */
struct open_dump {
    char label[MAX_LABEL_BYTES + 1];
    size_t padding; /* the spaces that the launcher puts after the label */
    struct buffer text;
    size_t line, depth;
    bool in_string, escaped;
    UT_hash_handle hh;
};

struct dump_splitter {
    struct input_file *input;
    dump_visitor *visit;
    void *context;
    size_t line;
    struct open_dump *open;
    struct error *error;
};

/* Leaves room for a NUL after the bytes. */
static void append(struct buffer *buffer, const char *bytes, size_t size)
{
    if (buffer->capacity - buffer->size <= size) {
        buffer->capacity = 2 * buffer->capacity + size + 1;
        buffer->bytes = check_allocation(realloc(buffer->bytes, buffer->capacity));
    }
    memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
}

static void keep_first_error(struct dump_splitter *splitter, struct error *error)
{
    if (splitter->error)
        error_free(error);
    else
        splitter->error = error;
}

static void close_dump(struct dump_splitter *splitter, struct open_dump *dump)
{
    keep_first_error(splitter, splitter->visit(&(struct dump_text){dump->text.bytes,
                                                                   dump->text.size, dump->line},
                                               splitter->context));
    HASH_DEL(splitter->open, dump);
    free(dump->text.bytes);
    free(dump);
}

/* Adds the piece to the dump, as far as the dump's last brace. Returns how many bytes that is. */
static size_t extend(struct open_dump *dump, struct piece piece)
{
    size_t at = 0;
    while (at < piece.size) {
        char byte = piece.bytes[at++];
        if (dump->in_string) {
            dump->in_string = dump->escaped || byte != '"';
            dump->escaped = !dump->escaped && byte == '\\';
        } else if (byte == '"') {
            dump->in_string = true;
        } else if (byte == '{') {
            dump->depth++;
        } else if (byte == '}' && !--dump->depth) {
            break;
        }
    }
    append(&dump->text, piece.bytes, at);
    return at;
}

static struct piece skip(struct piece piece, size_t size)
{
    return (struct piece){piece.bytes + size, piece.size - size};
}

static const char *find(struct piece piece, const char *text)
{
    return memmem(piece.bytes, piece.size, text, strlen(text));
}

static bool starts_with(struct piece piece, const char *text)
{
    return piece.size >= strlen(text) && !memcmp(piece.bytes, text, strlen(text));
}

static size_t count_blanks(struct piece piece)
{
    size_t count = 0;
    while (count < piece.size && (piece.bytes[count] == ' ' || piece.bytes[count] == '\t'))
        count++;
    return count;
}

/* Returns where a dump begins in a piece that is outside any, or NULL. A banner need not end its
 * last line, and a program that rewrote the dump may have put another key first, or put several
 * dumps into an array. */
static const char *find_start(struct dump_splitter *splitter, struct piece piece)
{
    struct piece rest = skip(piece, count_blanks(piece));
    if (starts_with(rest, "[") || starts_with(rest, ","))
        rest = skip(skip(rest, 1), count_blanks(skip(rest, 1)));
    if (starts_with(rest, "{")) {
        struct piece inside = skip(skip(rest, 1), count_blanks(skip(rest, 1)));
        if (!inside.size || starts_with(inside, "\""))
            return rest.bytes;
    }
    const char *start = find(piece, DUMP_START);
    piece.size = start ? (size_t)(start - piece.bytes) : piece.size;
    if (find(piece, "\"errors\": [") || find(piece, "\"frames\": ["))
        keep_first_error(
            splitter, error_set_remedy(
                          error_new(ERROR_UNSUPPORTED,
                                    "cannot read %s, line %zu: the start of this dump is missing",
                                    splitter->input->path, splitter->line),
                          "pdsh keeps only the last 128 KiB of a line. Dump with -f json-wrapped, "
                          "whose lines are short."));
    return start;
}

static void add_piece(struct dump_splitter *splitter, struct piece label, struct piece piece)
{
    struct open_dump *dump;
    HASH_FIND(hh, splitter->open, label.bytes, label.size, dump);
    if (dump)
        piece = skip(piece, min_u64(dump->padding, count_blanks(piece)));
    if (dump && starts_with(piece, DUMP_START)) {
        close_dump(splitter, dump);
        dump = NULL;
    }
    /* With 2>&1, a warning can come between two lines of its own dump. */
    if (dump && !dump->in_string && starts_with(piece, "lwpstack: "))
        return;
    for (;;) {
        const char *start = dump ? piece.bytes : find_start(splitter, piece);
        if (!start)
            return;
        if (!dump) {
            dump = must_calloc(sizeof(*dump));
            memcpy(dump->label, label.bytes, label.size);
            dump->line = splitter->line;
            dump->padding = label.size ? count_blanks(piece) : 0;
            HASH_ADD(hh, splitter->open, label, label.size, dump);
        }
        piece = skip(piece, (size_t)(start - piece.bytes));
        piece = skip(piece, extend(dump, piece));
        if (dump->depth)
            break;
        close_dump(splitter, dump);
        dump = NULL;
    }
    /* This lets the parser say on which line a dump is damaged. */
    if (!label.size && !dump->in_string)
        append(&dump->text, "\n", 1);
}

/* Returns the length of a tag of mpirun, such as "[1,0]<stdout>:", at the start of `text`; or 0. */
static size_t tag_length(const char *text)
{
    size_t length = *text == '[' ? strspn(text + 1, HOST_CHARACTERS ",:[]") + 1 : 0;
    bool is_tag = length && text[length - 1] == ']' &&
                  (text_starts_with(text + length, "<stdout>:") ||
                   text_starts_with(text + length, "<stderr>:"));
    return is_tag && length < MAX_LABEL_BYTES / 2 ? length + strlen("<stdout>:") : 0;
}

/* Returns the length of the label that the line begins with, or 0: "gpu1: " of pdsh and clush,
 * " 7: " of srun, or "[7] " of MPICH's mpiexec. No line of JSON begins so. */
static size_t label_length(const char *line)
{
    size_t length =
        *line == '[' ? 1 + strspn(line + 1, "0123456789") : strspn(line, HOST_CHARACTERS " ");
    const char *end = *line == '[' ? "] " : ": ";
    bool is_label = length && length < MAX_LABEL_BYTES / 2 && text_starts_with(line + length, end);
    return is_label ? length + strlen(end) : 0;
}

/* Returns the first tag in the piece, or NULL. The text before a tag can itself end in a list, so
 * the tag begins at the last bracket before its comma. */
static const char *find_tag(struct piece piece)
{
    for (const char *end; (end = find(piece, "]<std"));
         piece = skip(piece, (size_t)(end + 1 - piece.bytes))) {
        const char *comma = memrchr(piece.bytes, ',', (size_t)(end - piece.bytes));
        const char *start = comma ? memrchr(piece.bytes, '[', (size_t)(comma - piece.bytes)) : NULL;
        if (start && tag_length(start))
            return start;
    }
    return NULL;
}

/* mpirun tags each block that it has read, and so also in the middle of a line. */
static void add_tagged_line(struct dump_splitter *splitter, struct piece line)
{
    while (line.size) {
        struct piece tag = {line.bytes, tag_length(line.bytes)}, piece = skip(line, tag.size);
        const char *next = find_tag(piece);
        piece.size = next ? (size_t)(next - piece.bytes) : piece.size;
        add_piece(splitter, tag, piece);
        line = skip(line, tag.size + piece.size);
    }
}

/* Reads a line of any length, without its end. Returns false at the end of the file. */
static bool read_line(struct input_file *input, struct buffer *line)
{
    char block[4096];
    size_t size = 0;
    int byte;
    line->size = 0;
    while ((byte = input_file_read_byte(input)) >= 0 && byte != '\n') {
        block[size++] = (char)byte;
        if (size < sizeof(block))
            continue;
        append(line, block, size);
        size = 0;
    }
    append(line, block, size);
    while (line->size && line->bytes[line->size - 1] == '\r')
        line->size--;
    line->bytes[line->size] = '\0';
    return byte >= 0 || line->size;
}

struct error *dump_splitter_run(struct input_file *input, dump_visitor *visit, void *context)
{
    struct dump_splitter splitter = {.input = input, .visit = visit, .context = context};
    struct buffer buffer = {0};
    while (read_line(input, &buffer)) {
        struct piece line = {buffer.bytes, buffer.size};
        size_t label = label_length(line.bytes);
        splitter.line++;
        if (tag_length(line.bytes))
            add_tagged_line(&splitter, line);
        else
            add_piece(&splitter, (struct piece){line.bytes, label}, skip(line, label));
    }
    free(buffer.bytes);
    while (splitter.open)
        /* NOLINTNEXTLINE(clang-analyzer-*): it misjudges uthash's links. */
        close_dump(&splitter, splitter.open);
    return splitter.error;
}

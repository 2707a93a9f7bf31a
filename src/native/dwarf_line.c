#include "dwarf_line.h"

#include <dwarf.h>
#include <limits.h>
#include <string.h>

#define ROWS_FOR_A_BOOKMARK 256
#define LONG_FORMAT 0xffffffff

struct row {
    uint64_t address, file, line;
    bool ends_sequence;
};

/* The program goes on from `at` after `row`, and covers the addresses up to `end`. */
struct bookmark {
    struct row row;
    size_t at;
    uint64_t end;
};

struct path {
    const char *name, *whole;
    uint64_t directory;
};

typedef LIST(struct path) path_list;

struct line_table {
    struct reader program; /* after `last`, which is as far as it has been read */
    struct row last;
    uint64_t instruction_size, first_special;
    struct {
        uint16_t address;
        int16_t line;
    } specials[UINT8_MAX + 1]; /* the steps that each of those operations makes */
    const uint8_t *argument_counts;
    path_list directories, files;
    LIST(struct bookmark) bookmarks;
};

static inline uint8_t next_byte(struct reader *reader)
{
    if (reader->at < reader->size)
        return reader->bytes[reader->at++];
    reader->failed = true;
    return 0;
}

static inline uint64_t next_number(struct reader *reader, bool is_signed)
{
    uint64_t value = 0, byte = 0x80;
    unsigned shift = 0;
    for (; byte & 0x80; shift += shift < 64 ? 7 : 0) {
        byte = next_byte(reader);
        value |= shift < 64 ? (byte & 0x7f) << shift : 0;
    }
    return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static void skip(struct reader *reader, uint64_t size)
{
    reader->failed |= size > reader->size - reader->at;
    reader->at += reader->failed ? 0 : size;
}

static const char *text_at(const struct reader *reader, uint64_t offset)
{
    return offset < reader->size && memchr(reader->bytes + offset, '\0', reader->size - offset)
               ? (const char *)reader->bytes + offset
               : NULL;
}

static const char *next_text(struct reader *reader)
{
    const char *text = reader->failed ? NULL : text_at(reader, reader->at);
    skip(reader, text ? strlen(text) + 1 : UINT64_MAX);
    return text ?: "";
}

/* Before DWARF 5, number 0 is the unit's own, and is not listed. */
static void read_old_paths(struct reader *header, const char *own, bool are_files, path_list *paths,
                           struct arena *arena)
{
    LIST_PUSH(arena, paths)->name = own;
    for (const char *name; *(name = next_text(header));) {
        *LIST_PUSH(arena, paths) =
            (struct path){name, NULL, are_files ? next_number(header, false) : 0};
        /* Its time and its size. */
        for (int i = 0; are_files && i < 2; i++)
            next_number(header, false);
    }
}

static uint64_t read_value(struct reader *header, uint64_t form, size_t offset_size)
{
    switch (form) {
    case DW_FORM_line_strp:
    case DW_FORM_strp:
        return reader_uint(header, offset_size);
    case DW_FORM_udata:
        return next_number(header, false);
    case DW_FORM_data1:
        return reader_uint(header, 1);
    case DW_FORM_data2:
        return reader_uint(header, 2);
    case DW_FORM_data4:
        return reader_uint(header, 4);
    case DW_FORM_data8:
        return reader_uint(header, 8);
    default:
        skip(header, form == DW_FORM_data16  ? 16
                     : form == DW_FORM_block ? next_number(header, false)
                                             : UINT64_MAX);
        return 0;
    }
}

static void read_paths(struct reader *header, const struct line_sections *sections,
                       size_t offset_size, path_list *paths, struct arena *arena)
{
    int fields = next_byte(header);
    struct reader description = *header;
    for (int i = 0; i < 2 * fields; i++)
        next_number(header, false);
    for (uint64_t count = next_number(header, false); fields && count && !header->failed; count--) {
        struct path *path = LIST_PUSH(arena, paths);
        struct reader forms = description;
        for (int i = 0; i < fields; i++) {
            uint64_t meaning = next_number(&forms, false), form = next_number(&forms, false);
            const char *text = form == DW_FORM_string ? next_text(header) : NULL;
            uint64_t value = text ? 0 : read_value(header, form, offset_size);
            if (meaning == DW_LNCT_path)
                path->name =
                    text
                        ?: text_at(form == DW_FORM_strp ? &sections->texts : &sections->line_texts,
                                   value);
            else if (meaning == DW_LNCT_directory_index)
                path->directory = value;
        }
    }
}

static bool read_header(struct line_table *table, const struct line_sections *sections,
                        const char *directory, struct arena *arena)
{
    struct reader *header = &table->program;
    uint64_t length = reader_uint(header, 4);
    size_t offset_size = length == LONG_FORMAT ? 8 : 4;
    length = length == LONG_FORMAT ? reader_uint(header, 8) : length;
    if (header->failed || length > header->size - header->at)
        return false;
    header->size = header->at + length;
    uint64_t version = reader_uint(header, 2);
    skip(header, version >= 5 ? 2 : 0);
    uint64_t rest = reader_uint(header, offset_size);
    struct reader program = *header;
    skip(&program, rest);
    table->instruction_size = next_byte(header);
    skip(header, version >= 4 ? 2 : 1);
    int line_base = (int)(next_byte(header) ^ 0x80) - 0x80, line_range = next_byte(header);
    table->first_special = next_byte(header);
    for (int i = 0; line_range && i + table->first_special <= UINT8_MAX; i++) {
        table->specials[i + table->first_special].address =
            (uint16_t)(i / line_range * table->instruction_size);
        table->specials[i + table->first_special].line = (int16_t)(line_base + i % line_range);
    }
    table->argument_counts = header->bytes + header->at;
    skip(header, table->first_special - 1);
    if (version >= 5) {
        read_paths(header, sections, offset_size, &table->directories, arena);
        read_paths(header, sections, offset_size, &table->files, arena);
    } else {
        read_old_paths(header, directory, false, &table->directories, arena);
        read_old_paths(header, NULL, true, &table->files, arena);
    }
    bool sound = !header->failed && !program.failed && version >= 2 && version <= 5;
    table->program = program;
    return sound && line_range;
}

/* True if it ends a sequence. */
static bool run_extended(struct reader *program, struct row *row)
{
    uint64_t length = next_number(program, false);
    struct reader arguments = *program;
    skip(program, length);
    uint8_t operation = length ? next_byte(&arguments) : 0;
    if (operation == DW_LNE_set_address && length > 1 && length <= 1 + sizeof(row->address))
        row->address = reader_uint(&arguments, length - 1);
    return row->ends_sequence = operation == DW_LNE_end_sequence;
}

/* False at the end of the program. */
static bool next_row(const struct line_table *table, struct reader *program, struct row *row)
{
    if (row->ends_sequence)
        *row = (struct row){.file = 1, .line = 1};
    for (uint32_t operation; (operation = next_byte(program)), !program->failed;) {
        if (operation >= table->first_special) {
            row->address += table->specials[operation].address;
            row->line += (uint64_t)table->specials[operation].line;
            return true;
        }
        switch (operation) {
        case 0:
            if (run_extended(program, row))
                return true;
            break;
        case DW_LNS_negate_stmt:
            break;
        case DW_LNS_set_column:
            next_number(program, false);
            break;
        case DW_LNS_copy:
            return true;
        case DW_LNS_advance_pc:
            row->address += next_number(program, false) * table->instruction_size;
            break;
        case DW_LNS_advance_line:
            row->line += next_number(program, true);
            break;
        case DW_LNS_set_file:
            row->file = next_number(program, false);
            break;
        case DW_LNS_const_add_pc:
            row->address += table->specials[UINT8_MAX].address;
            break;
        case DW_LNS_fixed_advance_pc:
            row->address += reader_uint(program, 2);
            break;
        default:
            for (int count = table->argument_counts[operation - 1]; count; count--)
                next_number(program, false);
        }
    }
    return false;
}

/* Reads on through one more bookmark's rows, or through discarded code. False at the end. */
static bool add_bookmark(struct line_table *table, struct arena *arena)
{
    struct reader program = table->program;
    struct row row = table->last;
    bool starts = row.ends_sequence;
    if (program.failed || (starts && !next_row(table, &program, &row)))
        return false;
    /* The linker leaves the code that it discards at address 0. */
    bool discarded = starts && !row.address;
    struct bookmark bookmark = {row, program.at, row.address};
    for (int rows = 0; !row.ends_sequence && (discarded || rows++ < ROWS_FOR_A_BOOKMARK) &&
                       next_row(table, &program, &row);)
        bookmark.end = row.address;
    if (!discarded)
        *LIST_PUSH(arena, &table->bookmarks) = bookmark;
    table->program = program;
    table->last = row;
    return true;
}

struct line_table *line_table_read(const struct line_sections *sections, uint64_t offset,
                                   const char *directory, struct arena *arena)
{
    struct line_table *table = arena_alloc(arena, sizeof(*table));
    table->program = sections->lines;
    table->last.ends_sequence = true;
    skip(&table->program, offset);
    return read_header(table, sections, directory, arena) ? table : NULL;
}

int line_table_find(struct line_table *table, uint64_t address, uint64_t *file, struct arena *arena)
{
    for (size_t i = 0;; i++) {
        while (i == table->bookmarks.count) {
            if (!add_bookmark(table, arena))
                return 0;
        }
        const struct bookmark *bookmark = &table->bookmarks.items[i];
        if (address < bookmark->row.address || address >= bookmark->end)
            continue;
        struct reader program = {table->program.bytes, table->program.size, bookmark->at, false};
        struct row row = bookmark->row;
        for (struct row next = row; next_row(table, &program, &next) && next.address <= address;)
            row = next;
        *file = row.file;
        return row.line <= INT_MAX ? (int)row.line : 0;
    }
}

const char *line_table_file(struct line_table *table, uint64_t number, struct arena *arena)
{
    struct path *file = number < table->files.count ? &table->files.items[number] : NULL;
    if (!file || !file->name || file->whole)
        return file ? file->whole : NULL;
    const char *directory = *file->name != '/' && file->directory < table->directories.count
                                ? table->directories.items[file->directory].name
                                : NULL;
    return file->whole =
               directory ? arena_printf(arena, "%s/%s", directory, file->name) : file->name;
}

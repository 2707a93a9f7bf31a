/* Parses the header of a line table, of DWARF 2 to 5, and runs its line number program. */
#include "dwarf_line.h"

#include <dwarf.h>
#include <limits.h>
#include <string.h>

#define ROWS_PER_CHECKPOINT 256
/* In place of a 32-bit length, this marks the 64-bit DWARF format. */
#define DWARF64_ESCAPE 0xffffffff

/* The registers of DWARF's line state machine that are needed here. */
struct dwarf_line_row {
    uint64_t address, file, line;
    bool end_sequence;
};

/* A point from which the program can be resumed: the state is `row`, and the next opcode is at
 * offset `at`. The rows from there cover the addresses from `row.address` up to `end`. */
struct dwarf_line_checkpoint {
    struct dwarf_line_row row;
    size_t at;
    uint64_t end;
};

/* An entry of the directory table or of the file table. */
struct dwarf_line_path {
    const char *name, *full_path; /* `full_path` is made on first use */
    uint64_t directory;           /* an index into the directory table */
};

typedef LIST(struct dwarf_line_path) dwarf_line_path_list;

struct dwarf_line_table {
    struct reader program; /* positioned after `last_row`, the furthest row read so far */
    struct dwarf_line_row last_row;
    uint64_t minimum_instruction_length, opcode_base;
    struct {
        uint16_t address;
        int16_t line;
    } special_opcodes[UINT8_MAX + 1]; /* how far each special opcode moves address and line */
    const uint8_t *standard_opcode_lengths;
    dwarf_line_path_list directories, files;
    LIST(struct dwarf_line_checkpoint) checkpoints;
};

static void skip(struct reader *reader, uint64_t size)
{
    if (size > reader->size - reader->at)
        reader->failed = true;
    if (!reader->failed)
        reader->at += size;
}

/* The string at `offset`, or NULL if it does not end within the reader. */
static const char *string_at(const struct reader *reader, uint64_t offset)
{
    if (offset >= reader->size || !memchr(reader->bytes + offset, '\0', reader->size - offset))
        return NULL;
    return (const char *)reader->bytes + offset;
}

static const char *next_string(struct reader *reader)
{
    const char *string = reader->failed ? NULL : string_at(reader, reader->at);
    if (!string) {
        reader->failed = true;
        return "";
    }
    skip(reader, strlen(string) + 1);
    return string;
}

/* Reads the directory table or the file table of DWARF 2 to 4. There, entry 0 stands for the unit's
 * own path and is not listed. */
static void read_paths_v4(struct reader *header, const char *unit_path, bool are_files,
                          dwarf_line_path_list *paths, struct arena *arena)
{
    LIST_PUSH(arena, paths)->name = unit_path;
    for (const char *name = next_string(header); *name; name = next_string(header)) {
        struct dwarf_line_path *path = LIST_PUSH(arena, paths);
        path->name = name;
        if (are_files) {
            path->directory = reader_leb128(header, false);
            reader_leb128(header, false); /* modification time */
            reader_leb128(header, false); /* size */
        }
    }
}

/* Reads one value of a DW_FORM. A block or a 16-byte value, such as an MD5 sum, is skipped and
 * gives 0. */
static uint64_t read_form(struct reader *header, uint64_t form, size_t offset_size)
{
    switch (form) {
    case DW_FORM_line_strp:
    case DW_FORM_strp:
        return reader_uint(header, offset_size);
    case DW_FORM_udata:
        return reader_leb128(header, false);
    case DW_FORM_data1:
        return reader_uint(header, 1);
    case DW_FORM_data2:
        return reader_uint(header, 2);
    case DW_FORM_data4:
        return reader_uint(header, 4);
    case DW_FORM_data8:
        return reader_uint(header, 8);
    case DW_FORM_data16:
        skip(header, 16);
        return 0;
    case DW_FORM_block:
        skip(header, reader_leb128(header, false));
        return 0;
    default:
        header->failed = true;
        return 0;
    }
}

/* Reads the directory table or the file table of DWARF 5. It begins with a content type and a form
 * for each field of an entry. */
static void read_paths_v5(struct reader *header, const struct dwarf_line_sections *sections,
                          size_t offset_size, dwarf_line_path_list *paths, struct arena *arena)
{
    int field_count = reader_byte(header);
    struct reader entry_format = *header;
    for (int i = 0; i < 2 * field_count; i++)
        reader_leb128(header, false);
    for (uint64_t count = reader_leb128(header, false); field_count && count && !header->failed;
         count--) {
        struct dwarf_line_path *path = LIST_PUSH(arena, paths);
        struct reader forms = entry_format;
        for (int i = 0; i < field_count; i++) {
            uint64_t content_type = reader_leb128(&forms, false);
            uint64_t form = reader_leb128(&forms, false);
            const char *string = form == DW_FORM_string ? next_string(header) : NULL;
            uint64_t value = string ? 0 : read_form(header, form, offset_size);
            const struct reader *strings =
                form == DW_FORM_strp ? &sections->debug_str : &sections->debug_line_str;
            if (content_type == DW_LNCT_path)
                path->name = string ?: string_at(strings, value);
            else if (content_type == DW_LNCT_directory_index)
                path->directory = value;
        }
    }
}

static bool read_header(struct dwarf_line_table *table, const struct dwarf_line_sections *sections,
                        const char *directory, struct arena *arena)
{
    struct reader *header = &table->program;
    uint64_t length = reader_uint(header, 4);
    size_t offset_size = 4;
    if (length == DWARF64_ESCAPE) {
        offset_size = 8;
        length = reader_uint(header, 8);
    }
    if (header->failed || length > header->size - header->at)
        return false;
    header->size = header->at + length;
    uint64_t version = reader_uint(header, 2);
    if (version >= 5)
        skip(header, 2); /* address_size and segment_selector_size */
    uint64_t header_length = reader_uint(header, offset_size);
    struct reader program = *header;
    skip(&program, header_length);
    table->minimum_instruction_length = reader_byte(header);
    /* Skips maximum_operations_per_instruction, which DWARF 4 added, and default_is_stmt. */
    skip(header, version >= 4 ? 2 : 1);
    int line_base = (int)(reader_byte(header) ^ 0x80) - 0x80; /* a signed byte */
    int line_range = reader_byte(header);
    table->opcode_base = reader_byte(header);
    for (int i = 0; line_range && i + table->opcode_base <= UINT8_MAX; i++) {
        table->special_opcodes[i + table->opcode_base].address =
            (uint16_t)(i / line_range * table->minimum_instruction_length);
        table->special_opcodes[i + table->opcode_base].line = (int16_t)(line_base + i % line_range);
    }
    table->standard_opcode_lengths = header->bytes + header->at;
    skip(header, table->opcode_base - 1);
    if (version >= 5) {
        read_paths_v5(header, sections, offset_size, &table->directories, arena);
        read_paths_v5(header, sections, offset_size, &table->files, arena);
    } else {
        read_paths_v4(header, directory, false, &table->directories, arena);
        read_paths_v4(header, NULL, true, &table->files, arena);
    }
    bool valid = !header->failed && !program.failed && version >= 2 && version <= 5;
    table->program = program;
    return valid && line_range;
}

/* Runs one extended opcode. True if it ends a sequence, which emits a row. */
static bool run_extended_opcode(struct reader *program, struct dwarf_line_row *row)
{
    uint64_t length = reader_leb128(program, false);
    struct reader operands = *program;
    skip(program, length);
    uint8_t opcode = length ? reader_byte(&operands) : 0;
    if (opcode == DW_LNE_set_address && length > 1 && length <= 1 + sizeof(row->address))
        row->address = reader_uint(&operands, length - 1);
    row->end_sequence = opcode == DW_LNE_end_sequence;
    return row->end_sequence;
}

/* Runs the program until it emits a row. False at the end of the program. */
static bool next_row(const struct dwarf_line_table *table, struct reader *program,
                     struct dwarf_line_row *row)
{
    if (row->end_sequence)
        *row = (struct dwarf_line_row){.file = 1, .line = 1};
    for (uint32_t opcode = reader_byte(program); !program->failed; opcode = reader_byte(program)) {
        if (opcode >= table->opcode_base) {
            row->address += table->special_opcodes[opcode].address;
            row->line += (uint64_t)table->special_opcodes[opcode].line;
            return true;
        }
        switch (opcode) {
        case 0: /* an extended opcode follows */
            if (run_extended_opcode(program, row))
                return true;
            break;
        case DW_LNS_negate_stmt:
            break;
        case DW_LNS_set_column:
            reader_leb128(program, false);
            break;
        case DW_LNS_copy:
            return true;
        case DW_LNS_advance_pc:
            row->address += reader_leb128(program, false) * table->minimum_instruction_length;
            break;
        case DW_LNS_advance_line:
            row->line += reader_leb128(program, true);
            break;
        case DW_LNS_set_file:
            row->file = reader_leb128(program, false);
            break;
        case DW_LNS_const_add_pc:
            row->address += table->special_opcodes[UINT8_MAX].address;
            break;
        case DW_LNS_fixed_advance_pc:
            row->address += reader_uint(program, 2);
            break;
        default:
            for (int count = table->standard_opcode_lengths[opcode - 1]; count; count--)
                reader_leb128(program, false);
        }
    }
    return false;
}

/* Runs the program on through one more checkpoint's rows, or through a whole sequence of discarded
 * code, which gets no checkpoint. False at the end of the program. */
bool dwarf_line_table_read_on(struct dwarf_line_table *table, struct arena *arena)
{
    struct reader program = table->program;
    struct dwarf_line_row row = table->last_row;
    bool starts_sequence = row.end_sequence;
    if (program.failed || (starts_sequence && !next_row(table, &program, &row)))
        return false;
    /* The linker leaves the code that it discards at address 0. */
    bool discarded = starts_sequence && !row.address;
    struct dwarf_line_checkpoint checkpoint = {.row = row, .at = program.at, .end = row.address};
    for (size_t rows = 0; !row.end_sequence && (discarded || rows < ROWS_PER_CHECKPOINT); rows++) {
        if (!next_row(table, &program, &row))
            break;
        checkpoint.end = row.address;
    }
    if (!discarded)
        *LIST_PUSH(arena, &table->checkpoints) = checkpoint;
    table->program = program;
    table->last_row = row;
    return true;
}

struct dwarf_line_table *dwarf_line_table_open(const struct dwarf_line_sections *sections,
                                               uint64_t offset, const char *directory,
                                               struct arena *arena)
{
    struct dwarf_line_table *table = arena_alloc(arena, sizeof(*table));
    table->program = sections->debug_line;
    table->last_row.end_sequence = true;
    skip(&table->program, offset);
    return read_header(table, sections, directory, arena) ? table : NULL;
}

int dwarf_line_table_find(struct dwarf_line_table *table, uint64_t address, uint64_t *file,
                          struct arena *arena)
{
    for (size_t i = 0;; i++) {
        while (i == table->checkpoints.count) {
            if (!dwarf_line_table_read_on(table, arena))
                return 0;
        }
        const struct dwarf_line_checkpoint *checkpoint = &table->checkpoints.items[i];
        if (address < checkpoint->row.address || address >= checkpoint->end)
            continue;
        struct reader program = {
            .bytes = table->program.bytes, .size = table->program.size, .at = checkpoint->at};
        struct dwarf_line_row row = checkpoint->row;
        for (struct dwarf_line_row next = row;
             next_row(table, &program, &next) && next.address <= address;)
            row = next;
        *file = row.file;
        return row.line <= INT_MAX ? (int)row.line : 0;
    }
}

const char *dwarf_line_table_file(struct dwarf_line_table *table, uint64_t number,
                                  struct arena *arena)
{
    if (number >= table->files.count)
        return NULL;
    struct dwarf_line_path *file = &table->files.items[number];
    if (!file->name || file->full_path)
        return file->full_path;
    const char *directory = NULL;
    if (*file->name != '/' && file->directory < table->directories.count)
        directory = table->directories.items[file->directory].name;
    file->full_path = directory ? arena_printf(arena, "%s/%s", directory, file->name) : file->name;
    return file->full_path;
}

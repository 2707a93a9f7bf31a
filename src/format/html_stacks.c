/* Turns a reduced profile into the data of a page: one call tree for each value of --frames, and
 * the rows and cells that give their nodes time. */
#include <math.h>
#include <string.h>

#include "html_profile.h"

/* Times are counted in this part of the sampling interval. */
#define UNITS_PER_INTERVAL 100
#define MAX_NAME_BYTES 300
#define VIEW_COUNT (FRAMES_ALL + 1)

enum {
    ROW_IS_IDLE = 1,
    ROW_HOLDS_GIL = 2,
    ROW_HAS_CPU = 4,
};

enum {
    FRAME_IS_PYTHON = 1,
    FRAME_IS_NOTE = 2,
    FRAME_IS_OWN = 4,
    FRAME_COUNTS_FOR_CALLER = 8,
};

struct stack_exporter {
    struct profile_printer *printer;
    struct arena *arena;
    struct stack_table table;     /* the frames of all trees, each once */
    struct stack_table functions; /* the same without their lines */
    LIST(struct page_source) files;
    double *row_times; /* each row's wall time, or 0 if it is set aside */
};

static size_t number_of(struct stack_exporter *exporter, const struct frame *frame)
{
    return stack_table_frame_id(stack_table_intern_frame(&exporter->table, frame)) - 1;
}

/* Returns the position of the frame's source file, or -1. */
static json_int_t find_file(struct stack_exporter *exporter, const struct frame *frame)
{
    if (!frame_has_source_file(frame))
        return -1;
    size_t index = 0;
    while (index < exporter->files.count && exporter->files.items[index].frame->file != frame->file)
        index++;
    if (index == exporter->files.count)
        LIST_PUSH(exporter->arena, &exporter->files)->frame = frame;
    return (json_int_t)index;
}

static json_t *function_value(struct stack_exporter *exporter, const struct frame *frame)
{
    const struct view *view = &exporter->printer->options.view;
    const char *name = frame->function;
    size_t length = text_char_boundary(name, strnlen(name, MAX_NAME_BYTES));
    if (name[length] && !view->full_names)
        name = arena_printf(exporter->arena, "%.*s…", (int)length, name);
    int flags = (frame->kind == FRAME_PYTHON ? FRAME_IS_PYTHON : 0) |
                (frame->kind == FRAME_NOTE ? FRAME_IS_NOTE : 0) |
                (frame->origin == OWN_PYTHON || frame_is_own_source(frame) ? FRAME_IS_OWN : 0) |
                (frame->plumbing ? FRAME_COUNTS_FOR_CALLER : 0);
    return json_pack("[o, o, i, s, I]", markup_json_text(name),
                     markup_json_text(label_file_or_module(frame, view, exporter->arena)), flags,
                     markup_frame_color(frame, exporter->arena), find_file(exporter, frame));
}

static void add_frames(json_t *data, struct stack_exporter *exporter)
{
    json_t *functions = json_array();
    packed_numbers frames = {0};
    json_int_t *files = arena_alloc(exporter->arena, exporter->table.frames.count * sizeof(*files));
    FOR_EACH (item, &exporter->table.frames) {
        struct frame function = **item;
        function.line = 0;
        const struct frame *interned = stack_table_intern_frame(&exporter->functions, &function);
        size_t number = stack_table_frame_id(interned) - 1;
        if (number == json_array_size(functions)) {
            json_array_append_new(functions, function_value(exporter, interned));
            files[number] = find_file(exporter, interned);
        }
        if (files[number] >= 0)
            *LIST_PUSH(exporter->arena, &exporter->files.items[files[number]].lines) =
                (*item)->line;
        packed_add(&frames, number, exporter->arena);
        packed_add(&frames, (uint64_t)(*item)->line, exporter->arena);
    }
    jsonv_set(data, "functions", functions);
    jsonv_set(data, "frames", packed_to_json(&frames, exporter->arena));
}

static json_t *tree_value(struct stack_exporter *exporter, const struct call_tree *tree)
{
    packed_numbers nodes = {0};
    size_t *numbers = arena_alloc(exporter->arena, (tree->table.frames.count + 1) * sizeof(size_t));
    FOR_EACH (frame, &tree->table.frames)
        numbers[stack_table_frame_id(*frame)] = number_of(exporter, *frame);
    FOR_EACH (item, &tree->table.stacks) {
        const struct stack *stack = *item;
        packed_add(&nodes, stack->id - (stack->caller ? stack->caller->id : 0), exporter->arena);
        packed_add(&nodes,
                   numbers[stack_table_frame_id(stack->frame)] * 4 + tree->certainty[stack->id],
                   exporter->arena);
    }
    return packed_to_json(&nodes, exporter->arena);
}

static bool has_cpu(const struct profile_row *row)
{
    return row->flags.state == 'R' && row->kind != TIME_PROCESSOR;
}

static void add_rows(json_t *data, struct stack_exporter *exporter, const struct profile *profile,
                     const struct call_tree *trees, const struct call_tree *lines)
{
    packed_numbers rows = {0};
    FOR_EACH (item, &profile->rows) {
        const struct profile_row *row = *item;
        packed_add(&rows, row->thread->index, exporter->arena);
        packed_add(&rows, row->kind, exporter->arena);
        packed_add(&rows,
                   (row->is_idle ? ROW_IS_IDLE : 0) | (row->flags.holds_gil ? ROW_HOLDS_GIL : 0) |
                       (has_cpu(row) ? ROW_HAS_CPU : 0),
                   exporter->arena);
        packed_add(&rows, number_of(exporter, lines->rows[row->index]->frame), exporter->arena);
        for (size_t view = 0; view < VIEW_COUNT; view++)
            packed_add(&rows, trees[view].rows[row->index]->id, exporter->arena);
    }
    jsonv_set(data, "rows", packed_to_json(&rows, exporter->arena));
}

/* What rounding drops from one cell of a row is added to its next, so that the sums stay exact. */
static uint64_t round_with_carry(double units, double *carry)
{
    double rounded = fmax(round(units + *carry), 0);
    *carry += units - rounded;
    return (uint64_t)fmin(rounded, 1e15);
}

static void add_cells(json_t *data, struct stack_exporter *exporter,
                      const struct reduced_profile *reduced)
{
    const profile_row_list *rows = &reduced->profile.rows;
    double unit = (double)exporter->printer->profile->interval / UNITS_PER_INTERVAL;
    double *carries = arena_alloc(exporter->arena, 2 * rows->count * sizeof(double));
    json_t *buckets = json_array();
    const struct reduced_cell *cell = reduced->cells.items;
    const struct reduced_cell *end = cell ? cell + reduced->cells.count : NULL;
    for (uint32_t bucket = 0; cell != end; bucket++) {
        SCOPED_ARENA(scratch);
        packed_numbers cells = {0};
        for (uint32_t previous = 0; cell < end && cell->bucket == bucket; cell++) {
            const struct profile_row *row = rows->items[cell->row];
            uint64_t wall = round_with_carry(cell->wall / unit, &carries[2 * row->index]);
            uint64_t cpu = round_with_carry(cell->cpu / unit, &carries[2 * row->index + 1]);
            exporter->row_times[cell->row] +=
                row->is_idle && exporter->printer->profile->hides_idle ? 0 : cell->wall;
            if (!wall && !cpu)
                continue;
            packed_add(&cells, cell->row - previous, &scratch);
            packed_add(&cells, wall, &scratch);
            if (has_cpu(row))
                packed_add(&cells, cpu, &scratch);
            previous = cell->row;
        }
        json_array_append_new(buckets, packed_to_json(&cells, &scratch));
    }
    jsonv_set(data, "unit", json_real(unit / SECOND));
    jsonv_set(data, "cells", buckets);
}

/* A file counts once for each of its frames in a stack, which is exact enough for ranking. */
static void rank_files(struct stack_exporter *exporter, const struct profile *profile,
                       const struct call_tree *tree)
{
    size_t count = tree->table.stacks.count;
    double *totals = arena_alloc(exporter->arena, (count + 1) * sizeof(double));
    double *by_frame =
        arena_alloc(exporter->arena, (tree->table.frames.count + 1) * sizeof(double));
    for (size_t i = 0; i < profile->rows.count; i++)
        totals[tree->rows[i]->id] += exporter->row_times[i];
    for (size_t id = count; id > 0; id--) {
        const struct stack *stack = tree->table.stacks.items[id - 1];
        totals[stack->caller ? stack->caller->id : 0] += totals[id];
        by_frame[stack_table_frame_id(stack->frame)] += totals[id];
    }
    FOR_EACH (frame, &tree->table.frames) {
        const char *name = stack_table_intern_text(&exporter->functions, (*frame)->file);
        FOR_EACH (file, &exporter->files) {
            if (file->frame->file == name)
                file->share += by_frame[stack_table_frame_id(*frame)] / fmax(totals[0], 1);
        }
    }
}

void html_add_stacks(json_t *data, struct profile_printer *printer,
                     const struct reduced_profile *reduced)
{
    SCOPED_ARENA(arena);
    const struct profile *profile = &reduced->profile;
    struct stack_exporter exporter = {
        .printer = printer,
        .arena = &arena,
        .row_times = arena_alloc(&arena, profile->rows.count * sizeof(double))};
    struct call_tree trees[VIEW_COUNT];
    json_t *tree_values = json_array();
    struct call_tree_options options = {.view = printer->options.view, .own_lines = true};
    struct call_tree lines CLEANUP(call_tree_clear) = call_tree_build(profile, &options);
    for (size_t view = 0; view < VIEW_COUNT; view++) {
        options = (struct call_tree_options){.view = printer->options.view, .lines = true};
        options.view.frames = view;
        trees[view] = call_tree_build(profile, &options);
        json_array_append_new(tree_values, tree_value(&exporter, &trees[view]));
    }
    jsonv_set(data, "trees", tree_values);
    add_rows(data, &exporter, profile, trees, &lines);
    add_frames(data, &exporter);
    add_cells(data, &exporter, reduced);
    rank_files(&exporter, profile, &trees[FRAMES_MIXED]);
    jsonv_set(data, "sources", html_sources(printer, exporter.files.items, exporter.files.count));
    for (size_t view = 0; view < VIEW_COUNT; view++)
        call_tree_clear(&trees[view]);
    stack_table_clear(&exporter.table);
    stack_table_clear(&exporter.functions);
}

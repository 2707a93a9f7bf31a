/* Matches the frames of two runs. See frame_matching.h.
 *
 * Files are paired first, then functions by their names, and then the lines of each function: by
 * the hashes of their text if both recordings have those, and otherwise by a common shift. */
#include "frame_matching.h"

#include <stdlib.h>
#include <string.h>

/* Without hashes, only this many lines of a function are tried against each other. */
#define MAX_SHIFTED_LINES 64

struct matched_line {
    const struct frame *frame;
    double share; /* of its tree's time */
};

/* The frames of one source file or module, sorted by function and line. */
struct matched_file {
    const char *name;
    struct matched_line *lines;
    size_t count;
    const struct source_file *source; /* NULL unless it has line keys */
    struct matched_file *partner;
};

typedef LIST(struct matched_file) matched_file_list;

static const char *file_of(const struct frame *frame)
{
    return (frame_has_source_file(frame) ? frame->file : frame->module) ?: frame->file ?: "";
}

static int compare_lines(const void *left, const void *right)
{
    const struct frame *a = ((const struct matched_line *)left)->frame;
    const struct frame *b = ((const struct matched_line *)right)->frame;
    return strcmp(file_of(a), file_of(b)) ?: strcmp(a->function, b->function)
               ?: compare_u64((uint64_t)a->line, (uint64_t)b->line);
}

static const struct source_file *find_source(const struct profile *profile, const char *name)
{
    FOR_EACH (file, &profile->sources) {
        if ((*file)->line_keys.count && text_equal((*file)->name, name))
            return *file;
    }
    return NULL;
}

static matched_file_list list_files(const struct matching_side *side, struct arena *arena)
{
    LIST(struct matched_line) lines = {0};
    function_total_list totals = call_tree_totals(side->tree, arena);
    FOR_EACH (total, &totals)
        *LIST_PUSH(arena, &lines) = (struct matched_line){
            total->frame, (double)total->total / (double)max_i64(side->tree->total[0], 1)};
    LIST_SORT(&lines, compare_lines);
    matched_file_list files = {0};
    struct matched_file *file = NULL;
    FOR_EACH (line, &lines) {
        const char *name = file_of(line->frame);
        if (!file || strcmp(file->name, name) != 0) {
            file = LIST_PUSH(arena, &files);
            *file = (struct matched_file){
                .name = name, .lines = line, .source = find_source(side->profile, name)};
        }
        file->count++;
    }
    return files;
}

/* Counts the components at the end of two paths that are equal. */
static size_t common_components(const char *a, const char *b)
{
    size_t count = 0, at_a = strlen(a), at_b = strlen(b);
    for (; at_a && at_b && a[at_a - 1] == b[at_b - 1]; at_a--, at_b--)
        count += a[at_a - 1] == '/';
    return count + ((!at_a || a[at_a - 1] == '/') && (!at_b || b[at_b - 1] == '/'));
}

static size_t common_functions(const struct matched_file *a, const struct matched_file *b)
{
    size_t count = 0;
    for (size_t i = 0, k = 0; i < a->count && k < b->count;) {
        const char *name = a->lines[i].frame->function;
        int order = strcmp(name, b->lines[k].frame->function);
        count += !order && *name != '<' && *name != '[';
        i += order <= 0;
        k += order >= 0;
    }
    return count;
}

static bool shares_most_lines(const struct source_file *a, const struct source_file *b)
{
    if (!a || !b)
        return false;
    SCOPED_ARENA(scratch);
    bool *is_in_b = arena_alloc(&scratch, UINT16_MAX + 1);
    size_t shared = 0;
    FOR_EACH (key, &b->line_keys)
        is_in_b[*key] = true;
    FOR_EACH (key, &a->line_keys)
        shared += is_in_b[*key];
    return 2 * shared > max_u64(a->line_keys.count, b->line_keys.count);
}

enum pairing_rule {
    PAIR_BY_PATH,
    PAIR_BY_END_OF_PATH,
    PAIR_BY_CONTENTS, /* for a script that was saved under another name */
};

static size_t pairing_score(const struct matched_file *a, const struct matched_file *b,
                            enum pairing_rule rule)
{
    if (rule == PAIR_BY_PATH)
        return strcmp(a->name, b->name) == 0;
    if (rule == PAIR_BY_END_OF_PATH) {
        size_t components = common_components(a->name, b->name);
        /* Many packages have a file of one name, such as __init__.py. */
        bool is_package = origin_is_package_path(a->name) && a->lines->frame->kind == FRAME_PYTHON;
        return components > is_package ? components : 0;
    }
    if (!frame_is_own_source(a->lines->frame) || !frame_is_own_source(b->lines->frame))
        return 0;
    return common_functions(a, b) + shares_most_lines(a->source, b->source);
}

static void pair_files(const matched_file_list *before, const matched_file_list *after,
                       enum pairing_rule rule)
{
    FOR_EACH (old, before) {
        struct matched_file *best = NULL;
        size_t best_score = 0;
        FOR_EACH (candidate, after) {
            size_t score =
                old->partner || candidate->partner ? 0 : pairing_score(old, candidate, rule);
            if (score > best_score) {
                best = candidate;
                best_score = score;
            }
        }
        if (best) {
            old->partner = best;
            best->partner = old;
        }
    }
}

/* Returns the part of the file that has this function's lines. */
static struct matched_file lines_of_function(const struct matched_file *file, const char *function)
{
    struct matched_file part = *file;
    while (part.count && strcmp(part.lines->frame->function, function) < 0) {
        part.lines++;
        part.count--;
    }
    size_t count = 0;
    while (count < part.count && strcmp(part.lines[count].frame->function, function) == 0)
        count++;
    part.count = count;
    return part;
}

static bool has_key(const struct source_file *source, int line, int key)
{
    return line > 0 && (size_t)line <= source->line_keys.count &&
           source->line_keys.items[line - 1] == key;
}

/* Returns the new line with the same text, or 0. One that was sampled is preferred, as it is known
 * to be in the function. Otherwise it is the one nearest to the function's other lines. */
static int match_by_key(const struct matched_file *old, const struct matched_file *after, int line)
{
    if (line < 1 || (size_t)line > old->source->line_keys.count)
        return 0;
    int key = old->source->line_keys.items[line - 1], best = 0;
    for (size_t i = 0; i < after->count; i++) {
        if (has_key(after->source, after->lines[i].frame->line, key))
            return after->lines[i].frame->line;
    }
    int64_t near = after->count ? after->lines->frame->line : line;
    for (int other = 1; (size_t)other <= after->source->line_keys.count; other++) {
        if (has_key(after->source, other, key) &&
            (!best || llabs(other - near) < llabs(best - near)))
            best = other;
    }
    return best;
}

/* Returns the shift that brings the most lines of the function together, and the most time. */
static int64_t best_shift(const struct matched_file *old, const struct matched_file *after)
{
    size_t old_count = min_u64(old->count, MAX_SHIFTED_LINES);
    size_t new_count = min_u64(after->count, MAX_SHIFTED_LINES);
    int64_t best = 0;
    double best_score = 0;
    for (size_t pair = 0; pair < old_count * new_count; pair++) {
        int64_t shift = (int64_t)after->lines[pair % new_count].frame->line -
                        old->lines[pair / new_count].frame->line;
        double score = 0;
        for (size_t i = 0, k = 0; i < old_count && k < new_count;) {
            int64_t gap = old->lines[i].frame->line + shift - after->lines[k].frame->line;
            double a = old->lines[i].share, b = after->lines[k].share;
            if (!gap)
                score += (a < b ? a : b) + (shift ? 0.01 : 0.02);
            i += gap <= 0;
            k += gap >= 0;
        }
        if (score > best_score) {
            best = shift;
            best_score = score;
        }
    }
    return best;
}

static void match_function(const struct matched_file *old, const struct matched_file *after,
                           struct stack_table *table, const struct frame **matches)
{
    bool has_keys = old->source && after->source;
    int64_t shift = has_keys ? 0 : best_shift(old, after);
    const struct frame *model = after->count ? after->lines->frame : NULL;
    for (size_t i = 0; i < old->count; i++) {
        const struct frame *frame = old->lines[i].frame;
        struct frame copy = *frame;
        if (frame_has_source_file(frame))
            copy.file = after->name;
        else if (frame->module)
            copy.module = after->name;
        if (model && copy.file && copy.module) {
            copy.file = model->file;
            copy.module = model->module;
        }
        int64_t line = has_keys ? match_by_key(old, after, frame->line) : frame->line + shift;
        if (frame->line)
            copy.line = line > 0 && line <= INT32_MAX ? (int)line : -frame->line;
        matches[stack_table_frame_id(frame)] = stack_table_intern_frame(table, &copy);
    }
}

const struct frame **frames_match(const struct matching_side *before,
                                  const struct matching_side *after, struct arena *arena)
{
    SCOPED_ARENA(scratch);
    const struct frame **matches =
        arena_alloc(arena, (before->tree->table.frames.count + 1) * sizeof(struct frame *));
    matched_file_list old_files = list_files(before, &scratch),
                      new_files = list_files(after, &scratch);
    for (enum pairing_rule rule = PAIR_BY_PATH; rule <= PAIR_BY_CONTENTS; rule++)
        pair_files(&old_files, &new_files, rule);
    FOR_EACH (file, &old_files) {
        struct matched_file alone = {.name = file->name,
                                     .source = find_source(after->profile, file->name)};
        for (size_t done = 0; done < file->count;) {
            const char *function = file->lines[done].frame->function;
            struct matched_file old = lines_of_function(file, function);
            struct matched_file after_lines = lines_of_function(file->partner ?: &alone, function);
            match_function(&old, &after_lines, &after->tree->table, matches);
            done += old.count;
        }
    }
    return matches;
}

/* Matches the frames of two runs. See frame_matching.h.
 *
 * Files are paired first, then functions by their names, and then the lines of each function: by
 * the hashes of their text if both recordings have those, and otherwise by a common shift. */
#include "frame_matching.h"

#include <stdlib.h>
#include <string.h>

#include "line_alignment.h"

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
    const int *alignment; /* of an old file's lines, if both files have line keys */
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

static bool is_named_function(const struct matched_file *file, size_t index)
{
    const char *name = file->lines[index].frame->function;
    return *name != '<' && *name != '[' &&
           (!index || strcmp(name, file->lines[index - 1].frame->function) != 0);
}

/* One common name, such as "run" or "main", proves nothing. */
static bool shares_most_functions(const struct matched_file *a, const struct matched_file *b)
{
    size_t shared = 0, all = 0;
    for (size_t i = 0, k = 0; i < a->count || k < b->count;) {
        int order = (i == a->count) - (k == b->count)
                        ?: strcmp(a->lines[i].frame->function, b->lines[k].frame->function);
        bool counts = order <= 0 ? is_named_function(a, i) : is_named_function(b, k);
        all += counts;
        shared += counts && !order;
        i += order <= 0;
        k += order >= 0;
    }
    return shared > 1 && 2 * shared > all;
}

enum pairing_rule {
    PAIR_BY_PATH,
    PAIR_BY_END_OF_PATH,
    PAIR_BY_CONTENTS, /* for a script that was saved under another name */
};

/* `has_moved` says that no file of own code has kept its path. */
static size_t pairing_score(const struct matched_file *a, const struct matched_file *b,
                            enum pairing_rule rule, bool has_moved)
{
    if (rule == PAIR_BY_PATH)
        return strcmp(a->name, b->name) == 0;
    bool is_own = frame_is_own_source(a->lines->frame) && frame_is_own_source(b->lines->frame);
    bool has_keys = a->source && b->source;
    if (rule == PAIR_BY_CONTENTS)
        return is_own &&
               (has_keys ? lines_mostly_shared(a->source, b->source) : shares_most_functions(a, b));
    size_t components = common_components(a->name, b->name);
    /* Many packages have a file of one name, such as __init__.py. */
    bool is_package = origin_is_package_path(a->name) && a->lines->frame->kind == FRAME_PYTHON;
    return components > is_package && (has_moved || !is_own) ? components : 0;
}

static void pair_files(const matched_file_list *before, const matched_file_list *after,
                       enum pairing_rule rule, bool has_moved)
{
    FOR_EACH (old, before) {
        if (old->partner)
            continue;
        struct matched_file *best = NULL;
        size_t best_score = 0;
        FOR_EACH (candidate, after) {
            size_t score = candidate->partner ? 0 : pairing_score(old, candidate, rule, has_moved);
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

/* Removes the lines up to this function's from `rest`, and returns the function's. */
static struct matched_file take_function(struct matched_file *rest, const char *function)
{
    for (; rest->count && strcmp(rest->lines->frame->function, function) < 0; rest->count--)
        rest->lines++;
    struct matched_file part = *rest;
    for (; rest->count && strcmp(rest->lines->frame->function, function) == 0; rest->count--)
        rest->lines++;
    part.count -= rest->count;
    return part;
}

static int key_of(const struct matched_file *file, int line)
{
    bool has_line = line > 0 && (size_t)line <= file->source->line_keys.count;
    return has_line ? file->source->line_keys.items[line - 1] : -1;
}

/* Returns the sampled line of the function that has this key, or 0. */
static int find_sampled_line(const struct matched_file *function, int key)
{
    for (size_t i = 0; i < function->count; i++) {
        if (key_of(function, function->lines[i].frame->line) == key)
            return function->lines[i].frame->line;
    }
    return 0;
}

/* Returns the line's new number, or 0. A sampled line with the same text is preferred, as the
 * alignment cannot follow lines or functions that have changed their order. */
static int match_by_key(const struct matched_file *old, const struct matched_file *after, int line)
{
    int key = key_of(old, line);
    if (key < 0)
        return 0;
    int aligned = old->alignment[line], aligned_key = key_of(after, aligned);
    if (aligned_key != key && find_sampled_line(old, aligned_key))
        aligned = 0;
    return find_sampled_line(after, key) ?: aligned;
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
    bool has_keys = old->alignment;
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

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool share_own_file(const struct profile *a, const struct profile *b)
{
    SCOPED_ARENA(scratch);
    text_list files = {0};
    FOR_EACH (frame, &a->stacks.frames) {
        if (frame_is_own_source(*frame))
            *LIST_PUSH(&scratch, &files) = (*frame)->file;
    }
    LIST_SORT(&files, compare_texts);
    FOR_EACH (frame, &b->stacks.frames) {
        if (files.count && (*frame)->file &&
            bsearch(&(*frame)->file, files.items, files.count, sizeof(char *), compare_texts))
            return true;
    }
    return false;
}

const struct frame **frames_match(const struct matching_side *before,
                                  const struct matching_side *after, struct arena *arena)
{
    SCOPED_ARENA(scratch);
    const struct frame **matches =
        arena_alloc(arena, (before->tree->table.frames.count + 1) * sizeof(struct frame *));
    matched_file_list old_files = list_files(before, &scratch),
                      new_files = list_files(after, &scratch);
    bool has_moved = !share_own_file(before->profile, after->profile);
    for (enum pairing_rule rule = PAIR_BY_PATH; rule <= PAIR_BY_CONTENTS; rule++)
        pair_files(&old_files, &new_files, rule, has_moved);
    FOR_EACH (file, &old_files) {
        struct matched_file alone = {.name = file->name,
                                     .source = find_source(after->profile, file->name)};
        struct matched_file old_rest = *file, new_rest = file->partner ? *file->partner : alone;
        if (old_rest.source && new_rest.source)
            old_rest.alignment = lines_align(old_rest.source, new_rest.source, &scratch);
        while (old_rest.count) {
            const char *function = old_rest.lines->frame->function;
            struct matched_file old = take_function(&old_rest, function);
            struct matched_file after_lines = take_function(&new_rest, function);
            match_function(&old, &after_lines, &after->tree->table, matches);
        }
    }
    return matches;
}

/* Writes folded stacks, the input of flamegraph.pl. Each line has the frames of one stack,
 * outermost first and separated by semicolons, and then its number of samples. */
#include <inttypes.h>

#include "tree_writers.h"

void folded_write(FILE *out, const struct profile *profile, const struct call_tree *tree,
                  const struct view *view)
{
    SCOPED_ARENA(arena);
    const char **labels = label_frames(tree, view, &arena);
    stack_list path = {0};
    FOR_EACH (stack, &tree->table.stacks) {
        if (!tree->self[(*stack)->id])
            continue;
        stack_path(*stack, &path, &arena);
        FOR_EACH (step, &path) {
            if (step != path.items)
                putc(';', out);
            /* The format has no quoting, so a semicolon in a name is written as \x3b. */
            for (const char *at = labels[stack_table_frame_id((*step)->frame)]; *at; at++) {
                if (*at == ';')
                    fputs("\\x3b", out);
                else
                    putc_unlocked(*at, out);
            }
        }
        fprintf(out, " %" PRIu64 "\n", profile_samples(profile, tree->self[(*stack)->id]));
    }
}

void format_folded(FILE *out, const struct profile *profile, const struct format_options *options)
{
    struct call_tree tree CLEANUP(call_tree_clear) = call_tree_build(
        profile, &(struct call_tree_options){
                     .view = options->view, .by_thread = !options->group, .by = options->by});
    folded_write(out, profile, &tree, &options->view);
}

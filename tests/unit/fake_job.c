#include "fake_job.h"

#include <stdlib.h>
#include <string.h>

void fake_job_start(struct fake_job *job, size_t limit)
{
    *job = (struct fake_job){.live_profile = live_profile_new(limit),
                             .program = {.id = 1, .process.pid = 100}};
    live_profile_set_header(job->live_profile, &(struct recording_header){
                                                   .host = "here", .interval = FAKE_JOB_INTERVAL});
}

void fake_job_clear(struct fake_job *job)
{
    live_profile_free(job->live_profile);
    arena_clear(&job->arena);
}

static const struct stack *parse_stack(struct stack_table *table, const char *text)
{
    SCOPED_ARENA(scratch);
    const struct stack *stack = NULL;
    char *rest = arena_strdup(&scratch, text);
    for (char *word; (word = strsep(&rest, ";"));) {
        char *line = strchr(word, ':'), *offset = strchr(word, '+');
        word[strcspn(word, ":+")] = '\0';
        struct frame frame = {
            .kind = line ? FRAME_PYTHON : FRAME_NATIVE,
            .function = word,
            .file = line ? "job.py" : NULL,
            .line = line ? (int)strtol(line + 1, NULL, 10) : 0,
            .module = line ? NULL : "libjob.so",
            .plumbing = strcmp(word, "eval") == 0,
            .offset = offset ? strtoull(offset + 1, NULL, 10) : 0,
        };
        stack = stack_table_push(table, stack, stack_table_intern_frame(table, &frame));
    }
    return stack;
}

void fake_job_set_thread(struct fake_job *job, int index, char state, const char *stack)
{
    struct thread_track *track = &job->tracks[index];
    if (!track->user) {
        *track = (struct thread_track){.id = ++job->last_track_id,
                                       .program = &job->program,
                                       .tid = 100 + index,
                                       .name = arena_printf(&job->arena, "worker-%d", index)};
        *LIST_PUSH(&job->arena, &job->tick.named) = track;
    }
    track->last_ran = job->tick.time;
    track->sample =
        (struct sample){.stack = parse_stack(live_profile_stacks(job->live_profile), stack),
                        .state = state,
                        .holds_gil = state == 'R' && strchr(stack, ':')};
    *LIST_PUSH(&job->arena, &job->tick.changed) = track;
}

void fake_job_end_thread(struct fake_job *job, int index)
{
    *LIST_PUSH(&job->arena, &job->tick.ended) = &job->tracks[index];
}

static void visit_roots(void *context, struct stack_copier *copier)
{
    struct fake_job *job = context;
    for (int i = 0; i < FAKE_JOB_THREADS; i++) {
        if (job->tracks[i].user)
            job->tracks[i].sample = sample_copy(copier, &job->tracks[i].sample);
    }
}

void fake_job_run(struct fake_job *job, int64_t duration)
{
    live_profile_add(job->live_profile, &job->tick);
    live_profile_compact(job->live_profile, visit_roots, job);
    tick_clear(&job->tick);
    job->tick.time += duration;
    for (int i = 0; i < FAKE_JOB_THREADS; i++)
        job->tracks[i].cpu_time += job->tracks[i].sample.state == 'R' ? duration : 0;
}

struct ui_snapshot *fake_job_snapshot(struct fake_job *job)
{
    struct ui_snapshot *snapshot = must_calloc(sizeof(*snapshot));
    fake_job_run(job, 0);
    live_profile_get_threads(job->live_profile, job->tick.time, &(struct resource_usage){0},
                             &snapshot->thread_table);
    live_profile_get_profile(job->live_profile, &snapshot->profile);
    return snapshot;
}

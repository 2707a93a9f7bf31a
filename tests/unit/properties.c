/* Properties of merged stacks and of recordings that must hold for any input. Each is tried on many
 * random inputs, which come from a fixed seed. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lwpstack/capture.h"
#include "lwpstack/format.h"
#include "python/interpreter.h"
#include "unit.h"

#define ROUNDS 2000
#define MAX_NATIVE_FRAMES 12
#define FRAME_SIZE 64
#define THREADS 5
#define TICKS 40

static unsigned random_below(unsigned limit)
{
    static unsigned short seed[3] = {1, 2, 3};
    return (unsigned)nrand48(seed) % (limit ?: 1);
}

/* A made-up thread with `count` frames. Each frame's line number is its position in the true merged
 * stack, counted from 1 at the innermost. */
struct fake_thread {
    struct thread_capture captured;
    size_t count;
};

/* Adds a native frame at the outer end of the stack. If that is an evaluator, the Python frames
 * that it runs are added too. */
static void add_native_frame(struct fake_thread *fake, const struct interpreter *python,
                             struct arena *arena)
{
    struct thread_capture *captured = &fake->captured;
    remote_addr sp = FRAME_SIZE * (captured->native.frames.count + 1);
    bool is_evaluator = random_below(2);
    unsigned python_frames = 0;
    if (is_evaluator) {
        unsigned extra = random_below(3);
        python_frames = captured->python.anchored ? 1 + extra : 1;
    }
    for (unsigned left = python_frames; left; left--) {
        struct pycode *code = arena_alloc(arena, sizeof(*code));
        *code = (struct pycode){.name = "f", .file = "f.py", .first_line = (int)++fake->count};
        *LIST_PUSH(arena, &captured->python.frames) = (struct pyframe){
            .code = code, .position = -1, .anchor = captured->python.anchored ? sp + 8 : 0};
    }
    struct frame *frame = arena_alloc(arena, sizeof(*frame));
    *frame = (struct frame){.function = is_evaluator ? python->layout.evaluator : "helper",
                            .line = (int)++fake->count};
    *LIST_PUSH(arena, &captured->native.frames) =
        (struct native_frame){.pc = sp, .sp = sp, .generated = true, .generated_frame = frame};
}

static struct fake_thread make_thread(const struct interpreter *python, struct arena *arena)
{
    struct fake_thread fake = {
        .captured = {.lwp.asleep = true, .python.anchored = random_below(2)}};
    for (unsigned left = 1 + random_below(MAX_NATIVE_FRAMES); left; left--)
        add_native_frame(&fake, python, arena);
    return fake;
}

TEST(a_complete_stack_is_merged_in_its_true_order)
{
    const struct interpreter python = {.layout = *layout_find(3, 9, false)};
    for (int round = 0; round < ROUNDS; round++) {
        SCOPED_ARENA(arena);
        struct fake_thread fake = make_thread(&python, &arena);
        struct thread thread = merge_stacks(&fake.captured, &python, &arena);
        assert_false(thread.approximate || thread.python_truncated);
        assert_int_equal(thread.frames.count, fake.count);
        FOR_EACH (frame, &thread.frames)
            assert_int_equal(frame->line, frame - thread.frames.items + 1);
    }
}

TEST(a_damaged_stack_loses_no_frame_and_is_in_order_or_marked)
{
    const struct interpreter python = {.layout = *layout_find(3, 9, false)};
    int marked = 0;
    for (int round = 0; round < ROUNDS; round++) {
        SCOPED_ARENA(arena);
        struct thread_capture captured = make_thread(&python, &arena).captured;
        struct native_frame *native_frames = captured.native.frames.items;
        size_t lost = random_below((unsigned)captured.native.frames.count);
        captured.native.frames.count--;
        /* Either truncate the stack at the frame `lost`, or drop only that frame, as an unwinder
         * can when it has to guess. */
        captured.native.truncated = random_below(2) ? "truncated" : NULL;
        if (captured.native.truncated)
            captured.native.frames.count = lost;
        for (size_t i = lost; native_frames && i < captured.native.frames.count; i++) {
            native_frames[i] = native_frames[i + 1];
            native_frames[i].guessed = true;
        }
        struct thread thread = merge_stacks(&captured, &python, &arena);
        int last[FRAME_PYTHON + 1] = {0}, latest = 0;
        bool in_order = true, guessed = false;
        size_t count = 0;
        FOR_EACH (frame, &thread.frames) {
            assert_true(frame->line > last[frame->kind]);
            in_order &= frame->line > latest;
            guessed |= frame->guessed;
            latest = last[frame->kind] = frame->line;
            if (frame->kind == FRAME_NATIVE)
                count++;
        }
        assert_int_equal(count, captured.native.frames.count);
        assert_true(thread.frames.count == count + captured.python.frames.count ||
                    (thread.frames.count == count && !captured.native.truncated && !guessed));
        assert_true(in_order || thread.approximate || guessed ||
                    (thread.native_truncated && captured.python.anchored));
        if (thread.approximate)
            marked++;
    }
    assert_in_range(marked, ROUNDS / 20, ROUNDS / 2);
}

static const char *random_text(struct stack_table *stacks)
{
    static const char *const texts[] = {"step",    "读取😀", "a\"b\\c", "two\nlines",
                                        "\033[2J", "",      "x;y z"};
    return stack_table_intern_text(stacks, texts[random_below(COUNT_OF(texts))]);
}

static struct sample random_sample(struct stack_table *stacks)
{
    struct sample sample = {
        .native_truncated = random_below(4) ? NULL : random_text(stacks),
        .python_truncated = random_below(4) ? NULL : random_text(stacks),
        .state = "RSDT"[random_below(4)],
        .holds_gil = random_below(2),
        .awaits_gil = random_below(2),
        .in_gc = random_below(2),
        .approximate = random_below(2),
        .read_running = random_below(2),
    };
    for (unsigned left = random_below(6); left; left--) {
        struct frame frame = {.kind = random_below(2) ? FRAME_PYTHON : FRAME_NATIVE,
                              .line = (int)random_below(3),
                              .function = random_text(stacks),
                              .file = random_text(stacks)};
        frame.full_function = random_below(2) ? frame.function : random_text(stacks);
        if (frame.kind == FRAME_PYTHON)
            frame.origin = OWN_PYTHON + random_below(3);
        if (frame.kind == FRAME_NATIVE) {
            frame.module = random_text(stacks);
            frame.offset = random_below(3);
            frame.address = random_below(2) * (UINT64_MAX - random_below(3));
            frame.inlined = random_below(2);
            frame.guessed = random_below(2);
            frame.plumbing = random_below(2);
        }
        sample.stack =
            stack_table_push(stacks, sample.stack, stack_table_intern_frame(stacks, &frame));
    }
    return sample;
}

static void fail_on_damage(void *context, const char *message)
{
    (void)context;
    fail_msg("%s", message);
}

typedef struct thread_track track_history[TICKS][THREADS];

/* Writes a recording of random ticks to `fd`, and leaves in `tracks` what each thread was at each
 * tick. */
static void write_history(int fd, bool compress, struct stack_table *stacks, track_history tracks)
{
    static const struct program program = {.id = 1, .process.pid = 100};
    SCOPED_ARENA(arena);
    struct recording_writer *writer = recording_create(
        fd, "file", compress,
        &(struct recording_header){.host = "gpu1", .start = DAY, .interval = SECOND}, stacks);
    for (size_t slot = 0; slot < TICKS; slot++) {
        struct tick tick = {.slot = slot, .time = (int64_t)slot * SECOND};
        if (!slot)
            *LIST_PUSH(&arena, &tick.programs) = &program;
        for (size_t i = 0; i < THREADS; i++) {
            struct thread_track *track = &tracks[slot][i];
            *track = slot ? tracks[slot - 1][i]
                          : (struct thread_track){
                                .id = i + 1, .program = &program, .tid = (pid_t)(100 + i)};
            bool changes = !slot || !random_below(4);
            if (!slot || (changes && !random_below(4))) {
                track->name = random_text(stacks);
                *LIST_PUSH(&arena, &tick.named) = track;
            }
            if (changes) {
                track->sample = random_sample(stacks);
                *LIST_PUSH(&arena, &tick.changed) = track;
            }
        }
        recording_add(writer, &tick);
        if (!random_below(5))
            assert_null(recording_flush(writer, random_below(2)));
    }
    recording_add(writer, &(struct tick){.slot = TICKS, .time = TICKS * SECOND, .last = true});
    assert_null(recording_close(writer));
}

TEST(a_recording_gives_back_every_thread_at_every_tick)
{
    for (int round = 0; round < ROUNDS / 20; round++) {
        SCOPED_ARENA(arena);
        track_history written;
        /* The writer and the reader share a stack table, so equal stacks have one address. */
        struct stack_table stacks CLEANUP(stack_table_clear) = {0};
        struct input_file *file;
        struct recording_reader *reader;
        int fd CLEANUP(fd_close) = memfd_create("recording", 0);
        write_history(dup(fd), round % 2, &stacks, written);
        assert_null(input_file_open(arena_printf(&arena, "/proc/self/fd/%d", fd), &file));
        assert_null(recording_open(file, &stacks, fail_on_damage, NULL, &reader));
        for (int64_t slot = 0; slot < TICKS; slot++) {
            while (recording_next(reader, slot * SECOND))
                continue;
            track_list tracks = recording_tracks(reader, &arena);
            assert_int_equal(tracks.count, THREADS);
            FOR_EACH (track, &tracks) {
                const struct thread_track *expected = &written[slot][(*track)->tid - 100];
                assert_string_equal((*track)->name, expected->name);
                assert_true(sample_equal(&(*track)->sample, &expected->sample));
            }
        }
        recording_free(reader);
    }
}

GROUP(properties, cmocka_unit_test(a_complete_stack_is_merged_in_its_true_order),
      cmocka_unit_test(a_damaged_stack_loses_no_frame_and_is_in_order_or_marked),
      cmocka_unit_test(a_recording_gives_back_every_thread_at_every_tick))

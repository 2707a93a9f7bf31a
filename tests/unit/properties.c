/* Properties that must hold for any input, tried on many that are made from a fixed seed. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lwpstack/capture.h"
#include "lwpstack/format.h"
#include "python/interpreter.h"
#include "unit.h"

#define ROUNDS 2000
#define MOST_CALLS 12
#define FRAME_SIZE 64
#define THREADS 5
#define TICKS 40

static unsigned below(unsigned limit)
{
    static unsigned short seed[3] = {1, 2, 3};
    return (unsigned)nrand48(seed) % (limit ?: 1);
}

/* A made-up thread, and the true order of its frames. Each frame's line or offset is its place. */
struct made_thread {
    struct thread_capture take;
    size_t count;
};

static void add_call(struct made_thread *made, const struct interpreter *python,
                     struct arena *arena)
{
    struct thread_capture *take = &made->take;
    remote_addr sp = FRAME_SIZE * (take->native.frames.count + 1);
    bool evaluates = below(2);
    for (unsigned left = evaluates ? 1 + take->python.anchored * below(3) : 0; left; left--) {
        struct pycode *code = arena_alloc(arena, sizeof(*code));
        *code = (struct pycode){.name = "f", .file = "f.py", .first_line = (int)++made->count};
        *LIST_PUSH(arena, &take->python.frames) =
            (struct pyframe){code, .position = -1, .anchor = take->python.anchored ? sp + 8 : 0};
    }
    struct frame *frame = arena_alloc(arena, sizeof(*frame));
    *frame = (struct frame){.function = evaluates ? python->layout.evaluator : "helper",
                            .line = (int)++made->count};
    *LIST_PUSH(arena, &take->native.frames) =
        (struct native_frame){.pc = sp, .sp = sp, .generated = true, .generated_frame = frame};
}

static struct made_thread make_thread(const struct interpreter *python, struct arena *arena)
{
    struct made_thread made = {.take = {.lwp.asleep = true, .python.anchored = below(2)}};
    for (unsigned left = 1 + below(MOST_CALLS); left; left--)
        add_call(&made, python, arena);
    return made;
}

TEST(a_whole_stack_is_woven_in_its_true_order)
{
    const struct interpreter python = {.layout = *layout_find(3, 9, false)};
    for (int round = 0; round < ROUNDS; round++) {
        SCOPED_ARENA(arena);
        struct made_thread made = make_thread(&python, &arena);
        struct thread thread = merge_stacks(&made.take, &python, &arena);
        assert_false(thread.approximate || thread.python_truncated);
        assert_int_equal(thread.frames.count, made.count);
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
        struct thread_capture take = make_thread(&python, &arena).take;
        struct native_frame *calls = take.native.frames.items;
        size_t lost = below((unsigned)take.native.frames.count--);
        /* A cut loses the outer calls, and a guess can pass over any one. */
        take.native.truncated = below(2) ? "cut" : NULL;
        take.native.frames.count = take.native.truncated ? lost : take.native.frames.count;
        for (size_t i = lost; calls && i < take.native.frames.count; i++) {
            calls[i] = calls[i + 1];
            calls[i].guessed = true;
        }
        struct thread thread = merge_stacks(&take, &python, &arena);
        int last[FRAME_PYTHON + 1] = {0}, latest = 0;
        bool in_order = true, guessed = false;
        size_t count = 0;
        FOR_EACH (frame, &thread.frames) {
            assert_true(frame->line > last[frame->kind]);
            in_order &= frame->line > latest;
            guessed |= frame->guessed;
            latest = last[frame->kind] = frame->line;
            count += frame->kind == FRAME_NATIVE;
        }
        assert_int_equal(count, take.native.frames.count);
        assert_true(thread.frames.count == count + take.python.frames.count ||
                    (thread.frames.count == count && !take.native.truncated && !guessed));
        assert_true(in_order || thread.approximate || guessed ||
                    (thread.native_truncated && take.python.anchored));
        marked += thread.approximate;
    }
    assert_in_range(marked, ROUNDS / 20, ROUNDS / 2);
}

static const char *any_text(struct stack_table *stacks)
{
    static const char *const texts[] = {"step",    "读取😀", "a\"b\\c", "two\nlines",
                                        "\033[2J", "",      "x;y z"};
    return stack_table_text(stacks, texts[below(COUNT_OF(texts))]);
}

static struct sample any_sample(struct stack_table *stacks)
{
    struct sample sample = {NULL,
                            below(4) ? NULL : any_text(stacks),
                            below(4) ? NULL : any_text(stacks),
                            "RSDT"[below(4)],
                            below(2),
                            below(2),
                            below(2),
                            below(2),
                            below(2)};
    for (unsigned left = below(6); left; left--) {
        struct frame frame = {below(2) ? FRAME_PYTHON : FRAME_NATIVE, (int)below(3),
                              any_text(stacks), .file = any_text(stacks)};
        frame.full_function = below(2) ? frame.function : any_text(stacks);
        if (frame.kind == FRAME_NATIVE) {
            frame.module = any_text(stacks);
            frame.offset = below(3);
            frame.address = below(2) * (UINT64_MAX - below(3));
            frame.inlined = below(2);
            frame.guessed = below(2);
            frame.plumbing = below(2);
        }
        sample.stack = stack_table_push(stacks, sample.stack, stack_table_frame(stacks, &frame));
    }
    return sample;
}

static void refuse_damage(void *context, const char *message)
{
    (void)context;
    fail_msg("%s", message);
}

typedef struct thread_track history[TICKS][THREADS];

static void write_history(int fd, bool compress, struct stack_table *stacks, history tracks)
{
    static const struct program program = {1, {.pid = 100}, {0}};
    SCOPED_ARENA(arena);
    struct recording_writer *writer = recording_create(
        fd, "file", compress, &(struct recording_header){"gpu1", DAY, 0, SECOND}, stacks);
    for (size_t slot = 0; slot < TICKS; slot++) {
        struct tick tick = {.slot = slot, .time = (int64_t)slot * SECOND};
        if (!slot)
            *LIST_PUSH(&arena, &tick.programs) = &program;
        for (size_t i = 0; i < THREADS; i++) {
            struct thread_track *track = &tracks[slot][i];
            *track = slot ? tracks[slot - 1][i]
                          : (struct thread_track){i + 1, &program, .tid = (pid_t)(100 + i)};
            bool changes = !slot || !below(4);
            if (!slot || (changes && !below(4)))
                (*LIST_PUSH(&arena, &tick.named) = track)->name = any_text(stacks);
            if (changes)
                (*LIST_PUSH(&arena, &tick.changed) = track)->sample = any_sample(stacks);
        }
        recording_add(writer, &tick);
        if (!below(5))
            assert_null(recording_flush(writer, below(2)));
    }
    recording_add(writer, &(struct tick){.slot = TICKS, .time = TICKS * SECOND, .last = true});
    assert_null(recording_close(writer));
}

TEST(a_recording_gives_back_every_thread_at_every_tick)
{
    for (int round = 0; round < ROUNDS / 20; round++) {
        SCOPED_ARENA(arena);
        history written;
        /* With one table for both, equal stacks are the same one. */
        struct stack_table stacks CLEANUP(stack_table_clear) = {0};
        struct input_file *source;
        struct recording_reader *reader;
        int fd CLEANUP(fd_close) = memfd_create("recording", 0);
        write_history(dup(fd), round % 2, &stacks, written);
        assert_null(input_file_open(arena_printf(&arena, "/proc/self/fd/%d", fd), &source));
        assert_null(recording_open(source, &stacks, refuse_damage, NULL, &reader));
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

GROUP(properties, cmocka_unit_test(a_whole_stack_is_woven_in_its_true_order),
      cmocka_unit_test(a_damaged_stack_loses_no_frame_and_is_in_order_or_marked),
      cmocka_unit_test(a_recording_gives_back_every_thread_at_every_tick))

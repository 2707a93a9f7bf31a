/* Tests of the function that gives each thread its state, and of a thread's location. */
#include <string.h>

#include "lwpstack/present.h"
#include "unit.h"

#define MAIN_TID 100
#define OTHER_TID 101

static const struct process process = {.pid = MAIN_TID, .python_version = "3.12.0"};

/* `stack` lists Python frames from the innermost, as in "get@queue.py serve@app.py". Only app.py is
 * own code, and a file whose name starts with a slash is a library's. */
static struct thread sleeper(pid_t tid, const char *stack, struct wait wait, struct arena *arena)
{
    struct wait *copy = memcpy(arena_alloc(arena, sizeof(wait)), &wait, sizeof(wait));
    struct thread thread = {.tid = tid, .state = 'S', .wait = copy};
    char *rest = arena_strdup(arena, stack);
    for (char *word; (word = strsep(&rest, " "));) {
        struct frame *frame = LIST_PUSH(arena, &thread.frames);
        *frame = (struct frame){.kind = FRAME_PYTHON, .line = 7, .origin = STANDARD_PYTHON};
        frame->function = strsep(&word, "@");
        frame->file = word;
        if (text_equal(word, "app.py"))
            frame->origin = OWN_PYTHON;
        else if (*word == '/')
            frame->origin = PACKAGE_PYTHON;
    }
    return thread;
}

static enum activity when_asleep(pid_t tid, const char *stack, struct wait wait)
{
    SCOPED_ARENA(arena);
    struct thread thread = sleeper(tid, stack, wait, &arena);
    return activity_of(&process, &thread, OWNERS_UNKNOWN);
}

#define STARTED " run@threading.py _bootstrap@threading.py"
#define FORKED " _bootstrap@multiprocessing/process.py start@app.py <module>@app.py"

static const struct wait on_queue = {.kind = WAIT_PYTHON_QUEUE, .timeout = TIMEOUT_NONE};
static const struct wait for_an_hour = {.kind = WAIT_SLEEP, .timeout = TIMEOUT_SET, .length = HOUR};

TEST(a_thread_that_waits_for_work_is_idle)
{
    assert_int_equal(when_asleep(OTHER_TID, "get@queue.py serve@app.py" STARTED, on_queue),
                     ACTIVITY_IDLE);
    assert_int_equal(when_asleep(OTHER_TID, "beat@app.py" STARTED, for_an_hour), ACTIVITY_IDLE);
    assert_int_equal(when_asleep(MAIN_TID,
                                 "run_forever@asyncio/base_events.py start@app.py <module>@app.py",
                                 (struct wait){.kind = WAIT_EPOLL}),
                     ACTIVITY_IDLE);
    assert_int_equal(
        when_asleep(MAIN_TID, "get@multiprocessing/queues.py worker@multiprocessing/pool.py" FORKED,
                    (struct wait){.kind = WAIT_READ}),
        ACTIVITY_IDLE);
}

TEST(the_same_wait_inside_a_task_is_blocked)
{
    assert_int_equal(
        when_asleep(OTHER_TID, "get@queue.py fetch@app.py serve@app.py" STARTED, on_queue),
        ACTIVITY_BLOCKED);
    assert_int_equal(when_asleep(OTHER_TID, "put@queue.py serve@app.py" STARTED, on_queue),
                     ACTIVITY_BLOCKED);
    assert_int_equal(when_asleep(MAIN_TID, "worker@multiprocessing/pool.py" FORKED, for_an_hour),
                     ACTIVITY_BLOCKED);
    assert_int_equal(
        when_asleep(OTHER_TID,
                    "run_forever@asyncio/base_events.py view@app.py wsgi_app@/flask/app.py",
                    (struct wait){.kind = WAIT_EPOLL}),
        ACTIVITY_BLOCKED);
}

TEST(a_thread_queues_idly_only_behind_an_idle_owner)
{
    SCOPED_ARENA(arena);
    struct thread thread =
        sleeper(MAIN_TID, "serve@app.py" FORKED, (struct wait){.kind = WAIT_PYTHON_LOCK}, &arena);
    assert_int_equal(activity_of(&process, &thread, OWNERS_IDLE), ACTIVITY_IDLE);
    assert_int_equal(activity_of(&process, &thread, OWNERS_BUSY), ACTIVITY_BLOCKED);
    assert_int_equal(activity_of(&process, &thread, OWNERS_UNKNOWN), ACTIVITY_BLOCKED);
}

TEST(progress_and_restraints_decide_among_the_other_states)
{
    SCOPED_ARENA(arena);
    struct wait briefly = {.kind = WAIT_SLEEP, .timeout = TIMEOUT_SET, .length = 50 * MILLISECOND};
    struct thread thread = sleeper(MAIN_TID, "await_file@app.py <module>@app.py", briefly, &arena);
    assert_int_equal(activity_of(&process, &thread, OWNERS_UNKNOWN), ACTIVITY_POLLING);
    thread.progress = PROGRESS_ADVANCING;
    assert_int_equal(activity_of(&process, &thread, OWNERS_UNKNOWN), ACTIVITY_ADVANCING);
    thread = (struct thread){.state = 'R', .frames = thread.frames};
    assert_int_equal(activity_of(&process, &thread, OWNERS_UNKNOWN), ACTIVITY_RUNNING);
    thread.progress = PROGRESS_SPINNING;
    assert_int_equal(activity_of(&process, &thread, OWNERS_UNKNOWN), ACTIVITY_SPINNING);
    struct process throttled = {.restraints.quota_percent = 5};
    assert_int_equal(activity_of(&throttled, &thread, OWNERS_UNKNOWN), ACTIVITY_STARVED);
    thread.awaits_gil = true;
    assert_int_equal(activity_of(&process, &thread, OWNERS_UNKNOWN), ACTIVITY_STARVED);
}

static void assert_location(const char *stack, const char *expected)
{
    SCOPED_ARENA(arena);
    struct thread thread = sleeper(MAIN_TID, stack, on_queue, &arena);
    struct location location = location_of(&thread);
    assert_string_equal(location_text(&location, true, &arena), expected);
}

TEST(a_location_is_the_innermost_own_frame_and_its_call)
{
    assert_location(
        "readinto@socket.py get@/site-packages/requests/api.py fetch@app.py view@app.py",
        "fetch (app.py:7) › requests.get, called from view (app.py:7)");
    assert_location("get@multiprocessing/queues.py worker@multiprocessing/pool.py" FORKED,
                    "worker (pool.py:7) › queues.get");
}

TEST(a_timeout_just_under_a_second_is_written_plainly)
{
    SCOPED_ARENA(arena);
    struct wait wait = {.kind = WAIT_POLL, .timeout = TIMEOUT_SET, .left = SECOND - MICROSECOND};
    assert_string_equal(wait_text(&wait, false, &arena), "waits in poll, timeout within 1.00 s");
}

TEST(a_timeout_has_the_same_words_with_the_precision_of_a_saved_dump)
{
    SCOPED_ARENA(arena);
    struct intern_table interned = {0};
    struct wait live = {.kind = WAIT_POLL, .timeout = TIMEOUT_SET, .left = 88050400}, saved = live;
    saved.left = 88050 * MICROSECOND;
    assert_string_equal(wait_text(wait_copy(&live, &interned, &arena), false, &arena),
                        wait_text(&saved, false, &arena));
    intern_clear(&interned);
}

GROUP(activity, cmocka_unit_test(a_thread_that_waits_for_work_is_idle),
      cmocka_unit_test(the_same_wait_inside_a_task_is_blocked),
      cmocka_unit_test(a_thread_queues_idly_only_behind_an_idle_owner),
      cmocka_unit_test(progress_and_restraints_decide_among_the_other_states),
      cmocka_unit_test(a_location_is_the_innermost_own_frame_and_its_call),
      cmocka_unit_test(a_timeout_just_under_a_second_is_written_plainly),
      cmocka_unit_test(a_timeout_has_the_same_words_with_the_precision_of_a_saved_dump))

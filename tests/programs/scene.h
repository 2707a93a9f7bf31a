/* Helpers that the test programs share. SCENES defines a main that runs the scene named by the
 * program's first argument. */
#ifndef SCENE_H
#define SCENE_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Marks a function that must keep its own frame and name. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noinline, noclone))
#endif
/* Placed after a call, this keeps the compiler from making it a tail call. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

#ifdef __aarch64__
#define BY_PROCESSOR(x86_64, aarch64) aarch64
#else
#define BY_PROCESSOR(x86_64, aarch64) x86_64
#endif

#define UNDEFINED_INSTRUCTION BY_PROCESSOR("ud2", "udf #0")

struct scene {
    const char *name;
    void (*run)(void);
};

static inline void say(const char *line)
{
    dprintf(STDOUT_FILENO, "%s\n", line);
}

static inline void require(int condition, const char *what)
{
    if (!condition) {
        perror(what);
        _exit(1);
    }
}

static inline pthread_t start_thread_on(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)256 << 10);
    require(pthread_create(&thread, &attributes, function, argument) == 0, "pthread_create");
    pthread_attr_destroy(&attributes);
    return thread;
}

/* Reads one line of input. Returns false at the end of the input. */
static inline int await_line(void)
{
    char letter = 0;
    while (letter != '\n') {
        if (read(STDIN_FILENO, &letter, 1) != 1)
            return 0;
    }
    return 1;
}

#define SCENES(...)                                                                                \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        static const struct scene scenes[] = {__VA_ARGS__};                                        \
        for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(scenes[0]); i++) {              \
            if (strcmp(argv[1], scenes[i].name) == 0) {                                            \
                scenes[i].run();                                                                   \
                return 0;                                                                          \
            }                                                                                      \
        }                                                                                          \
        return 2;                                                                                  \
    }

#endif

/* One process of a dump. It stays open after its stacks were taken, for the looks that follow. */
#ifndef LWPSTACK_DUMP_PROCESS_DUMP_H
#define LWPSTACK_DUMP_PROCESS_DUMP_H

#include "lwpstack/dump.h"
#include "lwpstack/wait.h"

struct dump {
    struct arena arena;
    struct subject subject;
    struct capture capture; /* its takes are those of `scene`, in the same order */
    struct process process;
    struct wait_scene scene;
    struct watch *watches; /* progress_check.c's */
    /* A look was cut off, so all that is left to do is to close it. */
    bool spoiled;
};

/* Takes the stacks. `*dump` must be closed even after an error. */
struct error *dump_take(pid_t pid, const struct sampler_options *options, struct source_pool *pool,
                        struct dump **dump);
struct error *dump_take_remains(const struct remains *remains,
                                const struct sampler_options *options, struct source_pool *pool,
                                struct dump **dump);
void dump_close(struct dump *dump);
void dump_warn(struct dump *dump, const char *text);

/* crash.c: for work that runs in a tracer, once the stacks are unwound. */

void dump_read_crash(struct dump *dump);

/* asyncio_tasks.c: for work that runs in a tracer. */

void dump_read_tasks(struct dump *dump, struct tracer *tracer);

/* progress_check.c: further looks, at all threads or at the main one. The first call only takes
 * note. */

struct error *progress_look(struct dump *dump, bool everyone);

#endif

/* What the files of `target` share. */
#ifndef LWPSTACK_TARGET_PROCESS_H
#define LWPSTACK_TARGET_PROCESS_H

#include "lwpstack/target.h"

struct target {
    struct arena arena;
    struct target_facts facts;
    int task_directory;
    uid_t owner;
    gid_t group;
    uint64_t start_time; /* in clock ticks since boot */
    /* A thread that is alive. Once the main thread has exited, its PID reaches no memory. */
    pid_t live_tid;
    /* The kernel puts 16 random bytes into each new image, so they tell one from the next. */
    remote_addr random_address;
    uint8_t random[16];
    bool taskstats_tried;
    int taskstats; /* a netlink socket */
    uint16_t taskstats_family;
    struct arena mapping_arena;
    mapping_list mappings;
    LIST(struct lwp) still_threads; /* by TID */
    struct core *core;
    /* To the watcher that traces it. */
    int link;
    uint32_t link_serial;
};

/* An empty one, for which /proc has nothing. */
struct target *target_new(void);
/* The rank that these settings give, or -1. */
int target_rank_in(const text_list *environment);
/* NULL if there is no such thread. */
const struct lwp *still_thread(const struct target *target, pid_t tid);
/* Ends the list of `still_threads`. */
void still_finish(struct target *target);
/* Why PTRACE_SEIZE refused the thread, or NULL if it has gone. `*tracer` is who traces it, or 0. */
struct error *hold_explain_refusal(struct target *target, struct lwp *lwp, pid_t *tracer);

/* Points `live_tid` at another thread. False if none is left. */
bool target_find_live_thread(struct target *target);

/* Makes sure that the tracer reaps the threads that die while it holds them. */
void tracer_before_seizing(struct tracer *tracer);
/* The same for any other process that seizes threads. */
void tracer_reap_while_seizing(bool wanted);
/* When it will be killed, or 0. */
int64_t tracer_deadline(const struct tracer *tracer);

#endif

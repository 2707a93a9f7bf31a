/* What the files of `target` share. */
#ifndef LWPSTACK_TARGET_TARGET_H
#define LWPSTACK_TARGET_TARGET_H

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
    struct arena mapping_arena;
    mapping_list mappings;
    lwp_list still_threads; /* by TID */
    struct core *core;
};

/* An empty one, for which /proc has nothing. */
struct target *target_new(void);
/* The rank that these settings give, or -1. */
int target_rank_in(const text_list *environment);
/* Ends the list of `still_threads`. */
void still_finish(struct target *target);
/* Points `live_tid` at another thread. False if none is left. */
bool target_find_live_thread(struct target *target);

#endif

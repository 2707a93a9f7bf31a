/* Saying why the kernel refuses access to a process. It gives one errno for every cause. */
#ifndef LWPSTACK_TARGET_DENIAL_H
#define LWPSTACK_TARGET_DENIAL_H

#include "lwpstack/target.h"

struct denial {
    pid_t pid;
    const char *owner;   /* the target's user */
    bool same_user;      /* and group: real, effective and saved */
    bool dumpable;       /* meaningful for the same user only */
    bool privileged;     /* we have CAP_SYS_PTRACE */
    bool can_be_granted; /* sudo would give it to us */
    bool root;
    int yama_scope;
};

struct error *denial_explain(const struct denial *denial);
/* Gathers the facts about `pid`, through its thread `tid`, and explains them. */
struct error *denial_investigate(pid_t pid, pid_t tid);

#endif

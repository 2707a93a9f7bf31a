/* Finding the descendants of some processes, as they are born. */
#ifndef LWPSTACK_SAMPLER_FAMILY_H
#define LWPSTACK_SAMPLER_FAMILY_H

#include "lwpstack/target.h"

/* Zeroed and given `self`, it is empty. */
struct family {
    struct arena arena;
    census_names seen; /* every process of the machine, at the last look */
    pid_t self;        /* lwpstack's PID */
    pid_t newest;
    int64_t next_look, forced_look;
};

/* The processes that have appeared since the last call and descend from one of `members`. Where
 * looking is costly, it is put off to a later call. */
census_entries family_find_newcomers(struct family *family, const tid_list *members,
                                     struct arena *arena);
/* A member has exited, so its PID may come back before the next look. */
void family_forget(struct family *family, pid_t pid);
void family_clear(struct family *family);

#endif

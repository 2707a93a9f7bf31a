/* Work that is done once, by whichever thread comes to it first: a helper thread (trace.h), or the
 * one that needs the result. So nothing depends on there being a helper. */
#ifndef LWPSTACK_BASE_WORK_ITEM_H
#define LWPSTACK_BASE_WORK_ITEM_H

#include "lwpstack/base.h"

/* Set `run` and `context`, and zero the rest. An item with no `run` is done. */
struct work_item {
    /* It must make no BLOCKING call, so that it is never left half done. */
    void (*run)(struct work_item *item);
    void *context;
    _Atomic int state;
    _Atomic bool is_wanted; /* the result is awaited, so work that is only a guess should end */
};

typedef LIST(struct work_item *) work_item_list;

/* Runs the item, unless another thread has begun to. */
void work_item_try(struct work_item *item);
/* Runs the item or waits for the thread that does. A tracer can end here, as in BLOCKING. */
void work_item_finish(struct work_item *item);

#endif

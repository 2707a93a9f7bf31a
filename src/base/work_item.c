/* See base_work_item.h. */
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"
#include "lwpstack/base_work_item.h"

enum {
    ITEM_WAITING,
    ITEM_RUNNING,
    ITEM_DONE
};

void work_item_try(struct work_item *item)
{
    int expected = ITEM_WAITING;
    if (!item->run || !atomic_compare_exchange_strong(&item->state, &expected, ITEM_RUNNING))
        return;
    item->run(item);
    item->state = ITEM_DONE;
    syscall(SYS_futex, &item->state, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void work_item_finish(struct work_item *item)
{
    item->is_wanted = true;
    work_item_try(item);
    while (item->state == ITEM_RUNNING)
        BLOCKING(syscall(SYS_futex, &item->state, FUTEX_WAIT_PRIVATE, ITEM_RUNNING, NULL));
}

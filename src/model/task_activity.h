/* The part of activity_of that is about tasks. */
#ifndef LWPSTACK_MODEL_TASK_ACTIVITY_H
#define LWPSTACK_MODEL_TASK_ACTIVITY_H

#include "lwpstack/model_code.h"

enum activity task_activity_of(const struct thread *task, enum owner_activity owners);

#endif

#include "subject.h"

struct error *subject_open(struct subject *subject, pid_t pid)
{
    TRY(target_open(pid, &subject->target));
    subject->modules = modules_new(subject->target);
    subject->unwinder = unwinder_new(subject->target, subject->modules);
    subject->found = python_find(subject->target, subject->modules);
    if (subject->found && !python_problem(subject->found))
        subject->python = subject->found;
    return NULL;
}

void subject_close(struct subject *subject)
{
    python_free(subject->found);
    unwinder_free(subject->unwinder);
    modules_free(subject->modules);
    target_close(subject->target);
    *subject = (struct subject){0};
}

struct error *subject_refresh(struct subject *subject)
{
    TRY(target_refresh_mappings(subject->target));
    modules_refresh(subject->modules);
    return NULL;
}

/* Why a job hangs, from the model alone, so that it serves saved dumps as it does live ones. */
#ifndef LWPSTACK_DIAGNOSE_H
#define LWPSTACK_DIAGNOSE_H

#include "lwpstack/model.h"

/* Replaces the snapshot's findings. Time and memory are linear in the number of its threads. */
void diagnose(struct snapshot *snapshot);

/* What further looks could turn into a finding. */
struct suspicion {
    bool of_waits;
    bool of_progress;
};

struct suspicion diagnose_suspect(const struct snapshot *snapshot);

#endif

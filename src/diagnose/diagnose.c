/* Runs all the detectors over a snapshot, and then summarizes it. */
#include "diagnosis.h"

static void begin(struct diagnosis *diagnosis, struct snapshot *snapshot, struct arena *arena)
{
    *diagnosis = (struct diagnosis){
        .snapshot = snapshot, .spans_hosts = snapshot_spans_hosts(snapshot), .arena = arena};
    process_index_fill(diagnosis);
    wait_chain_build(diagnosis);
}

static void end(struct diagnosis *diagnosis)
{
    process_index_clear(diagnosis);
    arena_clear(&diagnosis->scratch);
}

void diagnose(struct snapshot *snapshot)
{
    struct diagnosis diagnosis;
    begin(&diagnosis, snapshot, &snapshot->arena);
    crash_stall_find(&diagnosis);
    suspended_find(&diagnosis);
    wait_findings_find(&diagnosis);
    odd_one_out_find(&diagnosis);
    snapshot->findings = diagnosis.findings;
    summary_build(&diagnosis);
    end(&diagnosis);
}

void diagnose_summarize(struct snapshot *snapshot)
{
    struct diagnosis diagnosis;
    begin(&diagnosis, snapshot, &snapshot->arena);
    summary_build(&diagnosis);
    end(&diagnosis);
}

struct suspicion diagnose_suspect(struct snapshot *snapshot)
{
    SCOPED_ARENA(arena);
    struct diagnosis diagnosis;
    begin(&diagnosis, snapshot, &arena);
    diagnosis.assume_confirmed = true;
    wait_findings_find(&diagnosis);
    size_t of_waits = diagnosis.findings.count;
    odd_one_out_find(&diagnosis);
    end(&diagnosis);
    return (struct suspicion){.of_waits = of_waits,
                              .of_progress = diagnosis.findings.count > of_waits};
}

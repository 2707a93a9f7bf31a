/* Judges from a thread's recent behaviour whether it is likely to be in a system call that a stop
 * would cut short. A *sign* is evidence of such calls: large transfers, much system time, or the
 * sight of the thread asleep in one. These functions are pure; stop_policy.c feeds them. */
#ifndef LWPSTACK_CAPTURE_STOP_RISK_H
#define LWPSTACK_CAPTURE_STOP_RISK_H

#include "lwpstack/target_activity.h"

/* A zeroed struct is a thread that has not been observed. */
struct stop_risk {
    int64_t first_observed, last_observed;
    struct lwp_activity last; /* as of `last_observed` */
    /* The starts of the short and the long span over which system time is next judged. */
    struct lwp_activity times, long_times;
    /* The totals from before the first observation show signs, which may be long past. */
    bool past_signs, past_transfers, past_long_calls;
    int64_t last_sign;      /* the time of the latest sign, or 0 */
    int64_t sign_memory;    /* for how long after that the thread counts as risky */
    int64_t last_call_sign; /* the time of the latest sign other than system time, or 0 */
    int system_percent;     /* the part of its recent CPU time that it spent in the kernel */
};

/* The places in Python code at which a thread was seen running without the GIL. A place counts as
 * harmless once some time has passed with no sign. A zeroed table is empty. */
struct call_sites {
    struct call_site {
        uint64_t hash;
        int64_t first_seen;
    } slots[256];
};

enum risk_level {
    RISK_LOW,
    RISK_UNKNOWN, /* it shows no sign, but has not been observed for long enough */
    RISK_HIGH,
};

/* How much could go wrong if the thread were interrupted now, from least to most. */
enum risk_situation {
    RISK_WHEN_ASLEEP,  /* it is in a call that restarts, and would have to wake first */
    RISK_IN_BYTECODE,  /* it holds the GIL, and would have to release that first */
    RISK_WHEN_RUNNING, /* it may be anywhere */
};

/* Takes in the thread's totals at `time`. */
void stop_risk_observe(struct stop_risk *risk, const struct lwp_activity *activity, int64_t time);
/* Notes that the thread was seen in a call that a stop would cut short. */
void stop_risk_add_sign(struct stop_risk *risk, int64_t time);
enum risk_level stop_risk_level(const struct stop_risk *risk, enum risk_situation situation,
                                int64_t time);
/* Whether the risk is high for a better reason than system time. */
bool stop_risk_has_fragile_calls(const struct stop_risk *risk, int64_t time);
/* Whether it has been observed for less than a quarter of a second. */
bool stop_risk_is_new(const struct stop_risk *risk);
/* Whether it made large transfers before it was first observed, and may not have finished. */
bool stop_risk_may_still_transfer(const struct stop_risk *risk);
/* Notes that the thread is at the call site with this hash. Returns whether it was there before,
 * and observations since then have shown no sign. */
bool stop_risk_visit_site(const struct stop_risk *risk, struct call_sites *sites, uint64_t hash,
                          int64_t time);

#endif

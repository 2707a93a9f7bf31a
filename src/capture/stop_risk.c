/* The signs of system calls that a stop would cut short, and how long each one counts. */
#include "stop_risk.h"

/* Calls are large if their average size is above these. A buffered stream writes up to 8 KiB at a
 * time, and repeats a short write by itself. Most reads are of local files, which a stop cannot
 * cut short, so their limit is higher. */
#define LARGE_WRITE_BYTES 8192
#define LARGE_READ_BYTES 65536
/* The kernel's CPU times are too coarse to be judged over less than this. */
#define MIN_CPU_SPAN (30 * MILLISECOND)
/* System time is a sign if the thread also sleeps often, as it does in a large send to a socket.
 * Without sleeps it must be nearly all of a longer span, since a thread that waits by calling
 * sched_yield, as MPI does, has much system time too. */
#define SLEEPER_SYSTEM_PERCENT 50
#define CPU_TIME_PER_SLEEP (5 * MILLISECOND)
#define LONG_CALL_SYSTEM_PERCENT 96
#define LONG_CALL_SPAN (200 * MILLISECOND)
/* `system_percent` is an average over about this much CPU time. */
#define SYSTEM_SHARE_SPAN (300 * MILLISECOND)

#define MIN_SIGN_MEMORY SECOND
#define MAX_SIGN_MEMORY MINUTE
/* How long a thread must show no sign before its risk is low. */
#define SHORT_QUIET_TIME (40 * MILLISECOND)
#define LONG_QUIET_TIME (250 * MILLISECOND)
#define SITE_QUIET_TIME (20 * MILLISECOND)

static bool has_large_transfers(const struct lwp_activity *before, const struct lwp_activity *after)
{
    uint64_t written = after->written_bytes - before->written_bytes;
    /* A stop cannot cut a write to a disk short. */
    written -= min_u64(written, after->disk_bytes - before->disk_bytes);
    return written > (after->write_calls - before->write_calls) * LARGE_WRITE_BYTES ||
           after->read_bytes - before->read_bytes >
               (after->read_calls - before->read_calls) * LARGE_READ_BYTES;
}

static int64_t cpu_time_between(const struct lwp_activity *before, const struct lwp_activity *after)
{
    return after->user_time - before->user_time + after->system_time - before->system_time;
}

/* Returns 0 if the thread has used too little CPU time to tell. */
static int system_percent_between(const struct lwp_activity *before,
                                  const struct lwp_activity *after)
{
    int64_t total = cpu_time_between(before, after);
    return total < MIN_CPU_SPAN ? 0
                                : (int)((after->system_time - before->system_time) / (total / 100));
}

static bool sleeps_in_busy_calls(const struct lwp_activity *before,
                                 const struct lwp_activity *after)
{
    return system_percent_between(before, after) >= SLEEPER_SYSTEM_PERCENT &&
           (int64_t)(after->sleeps - before->sleeps) >=
               cpu_time_between(before, after) / CPU_TIME_PER_SLEEP;
}

static bool makes_long_calls(const struct lwp_activity *before, const struct lwp_activity *after)
{
    return cpu_time_between(before, after) >= LONG_CALL_SPAN &&
           system_percent_between(before, after) >= LONG_CALL_SYSTEM_PERCENT;
}

static void observe_first(struct stop_risk *risk, const struct lwp_activity *activity, int64_t time)
{
    const struct lwp_activity start = {0};
    int percent = system_percent_between(&start, activity);
    risk->first_observed = time;
    risk->times = risk->long_times = *activity;
    risk->past_transfers = has_large_transfers(&start, activity);
    risk->past_long_calls = makes_long_calls(&start, activity);
    risk->past_signs =
        risk->past_transfers || risk->past_long_calls || sleeps_in_busy_calls(&start, activity);
    /* A program's start is mostly system time, and says little about what follows. */
    risk->system_percent = cpu_time_between(&start, activity) >= SYSTEM_SHARE_SPAN ? percent : 0;
}

/* Returns whether the system time since the last such call is a sign. */
static bool observe_times(struct stop_risk *risk, const struct lwp_activity *activity)
{
    int64_t span = cpu_time_between(&risk->times, activity);
    if (span < MIN_CPU_SPAN)
        return false;
    int percent = system_percent_between(&risk->times, activity);
    int64_t weight = min_i64(span, SYSTEM_SHARE_SPAN);
    risk->system_percent += (int)((percent - risk->system_percent) * weight / SYSTEM_SHARE_SPAN);
    bool sign = sleeps_in_busy_calls(&risk->times, activity) ||
                makes_long_calls(&risk->long_times, activity) ||
                (risk->past_long_calls && percent >= LONG_CALL_SYSTEM_PERCENT);
    risk->times = *activity;
    if (cpu_time_between(&risk->long_times, activity) >= LONG_CALL_SPAN)
        risk->long_times = *activity;
    return sign;
}

static void remember_sign(struct stop_risk *risk, int64_t time)
{
    /* A thread whose signs come at long intervals is still risky between them. */
    int64_t gap = risk->last_sign ? time - risk->last_sign : 0;
    if (gap < MAX_SIGN_MEMORY && 2 * gap > risk->sign_memory)
        risk->sign_memory = min_i64(2 * gap, MAX_SIGN_MEMORY);
    if (risk->sign_memory < MIN_SIGN_MEMORY)
        risk->sign_memory = MIN_SIGN_MEMORY;
    risk->last_sign = time;
}

void stop_risk_add_sign(struct stop_risk *risk, int64_t time)
{
    remember_sign(risk, time);
    risk->last_call_sign = time;
}

void stop_risk_observe(struct stop_risk *risk, const struct lwp_activity *activity, int64_t time)
{
    if (!risk->first_observed) {
        observe_first(risk, activity, time);
    } else {
        if (observe_times(risk, activity))
            remember_sign(risk, time);
        if (has_large_transfers(&risk->last, activity))
            stop_risk_add_sign(risk, time);
    }
    risk->last = *activity;
    risk->last_observed = time;
}

static int64_t quiet_time(const struct stop_risk *risk, enum risk_situation situation)
{
    if (risk->past_signs)
        return situation == RISK_WHEN_ASLEEP ? SHORT_QUIET_TIME : LONG_QUIET_TIME;
    return situation == RISK_WHEN_RUNNING ? SHORT_QUIET_TIME : 0;
}

enum risk_level stop_risk_level(const struct stop_risk *risk, enum risk_situation situation,
                                int64_t time)
{
    if (risk->last_sign && time - risk->last_sign < risk->sign_memory)
        return RISK_HIGH;
    if (!risk->first_observed ||
        risk->last_observed - risk->first_observed < quiet_time(risk, situation))
        return RISK_UNKNOWN;
    return RISK_LOW;
}

bool stop_risk_has_fragile_calls(const struct stop_risk *risk, int64_t time)
{
    return risk->last_call_sign && time - risk->last_call_sign < risk->sign_memory;
}

bool stop_risk_is_new(const struct stop_risk *risk)
{
    return risk->last_observed - risk->first_observed < LONG_QUIET_TIME;
}

bool stop_risk_may_still_transfer(const struct stop_risk *risk)
{
    return risk->past_transfers && stop_risk_is_new(risk);
}

bool stop_risk_visit_site(const struct stop_risk *risk, struct call_sites *sites, uint64_t hash,
                          int64_t time)
{
    struct call_site *site = &sites->slots[hash % COUNT_OF(sites->slots)];
    if (site->hash != hash || site->first_seen <= risk->last_sign)
        *site = (struct call_site){.hash = hash, .first_seen = time};
    return risk->last_observed - site->first_seen >= SITE_QUIET_TIME;
}

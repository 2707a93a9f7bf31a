/* Turns samples in state R into time on a processor.
 *
 * Samples show where a thread was, but state R includes waiting for a processor, and short bursts
 * are sampled too seldom. The scheduler knows exactly how long the thread ran and waited. So each
 * reading of its account is shared out among the thread's samples since the reading before. */
#include "accounting.h"

/* CPU time that no sample has met waits for one, until there are this many intervals of it. */
#define MAX_UNASSIGNED_SLOTS 10
/* Every thread waits a little for a processor. Less than this share of its time gets no rows, which
 * would double their number. */
#define MIN_QUEUED_SHARE 0.02

void cpu_account_add_span(struct profile *profile, struct profile_thread *thread,
                          const struct row_span *span)
{
    struct cpu_account *account = &thread->account;
    if (account->spans.count) {
        struct row_span *last = &account->spans.items[account->spans.count - 1];
        if (last->row == span->row && last->end == span->start) {
            last->end = span->end;
            last->time += span->time;
            return;
        }
    }
    *LIST_PUSH(&profile->arena, &account->spans) = *span;
}

static int64_t sampled_time(const struct cpu_account *account)
{
    int64_t time = 0;
    FOR_EACH (span, &account->spans)
        time += span->time;
    return time;
}

static void move_to_queued_row(struct profile *profile, const struct row_span *span)
{
    struct profile_row prototype = *span->row;
    prototype.flags.queued = true;
    struct row_span moved = *span;
    moved.row = profile_find_row(profile, &prototype);
    int64_t gil = prototype.flags.holds_gil ? span->time : 0;
    span->row->times[MODE_WALL] -= span->time;
    span->row->times[MODE_GIL] -= gil;
    moved.row->times[MODE_WALL] += span->time;
    moved.row->times[MODE_GIL] += gil;
    moved.row->thread->queued += span->time;
    timeline_add(profile->timeline, &moved, 0);
}

static void share_out(struct profile *profile, struct profile_thread *thread, int64_t cpu)
{
    struct cpu_account *account = &thread->account;
    double scale = (double)cpu / (double)max_i64(sampled_time(account), 1);
    double queued_share = account->queued_share < MIN_QUEUED_SHARE ? 0 : account->queued_share;
    FOR_EACH (span, &account->spans) {
        int64_t used = (int64_t)((double)span->time * scale);
        span->row->times[MODE_CPU] += used - span->time;
        thread->times[MODE_CPU] += used - span->time;
        struct row_span queued = *span;
        queued.time = (int64_t)((double)span->time * queued_share);
        if (queued.time)
            move_to_queued_row(profile, &queued);
        span->time -= queued.time;
        timeline_add(profile->timeline, span, used);
    }
    account->spans.count = 0;
}

static void count_unsampled(struct profile *profile, struct profile_thread *thread)
{
    int64_t cpu = thread->account.unassigned;
    struct profile_row *row = profile_find_row(
        profile,
        &(struct profile_row){.thread = thread, .flags = {.state = 'R', .unsampled = true}});
    row->times[MODE_CPU] += cpu;
    thread->times[MODE_CPU] += cpu;
    thread->account.unassigned = 0;
    timeline_add(profile->timeline,
                 &(struct row_span){row, profile->position, profile->position, 0}, cpu);
}

/* Returns the part of a reading that counts, which leaves out what was lost or lies outside the
 * chosen range, and starts the next reading. */
static double take_counted_part(const struct profile *profile, struct cpu_account *account)
{
    int64_t counted = profile->weight - account->weight;
    int64_t whole = profile->elapsed - account->elapsed;
    int64_t in_range = (int64_t)(profile->slots - account->slots) * profile->header.interval;
    if (in_range < whole && account->runnable) {
        counted = sampled_time(account);
        whole = account->runnable;
    }
    account->weight = profile->weight;
    account->elapsed = profile->elapsed;
    account->slots = profile->slots;
    account->runnable = 0;
    return counted < whole ? (double)counted / (double)whole : 1;
}

void cpu_account_settle(struct profile *profile, struct profile_thread *thread,
                        struct cpu_usage usage)
{
    struct cpu_account *account = &thread->account;
    double part = take_counted_part(profile, account);
    if (account->skips_reading) {
        cpu_account_estimate(profile, thread);
        account->unassigned = 0;
        account->skips_reading = false;
        return;
    }
    if (account->is_measured)
        account->unassigned += (int64_t)((double)usage.running * part);
    account->is_measured = true;
    int64_t sampled = sampled_time(account);
    if (!sampled) {
        if (account->unassigned > MAX_UNASSIGNED_SLOTS * profile->header.interval)
            count_unsampled(profile, thread);
        return;
    }
    account->queued_share = (double)usage.queued / (double)max_i64(usage.running + usage.queued, 1);
    /* A thread that has exited cannot be asked about its last interval. */
    if (account->is_ending && thread->sample.state == 'R')
        account->unassigned += (int64_t)((double)min_i64(profile->header.interval, sampled) *
                                         (1 - account->queued_share));
    int64_t cpu = max_i64(account->unassigned, 0);
    /* Some kernels do not count the time in which a quota throttles a thread as queued. */
    double missing_share = 1 - (double)cpu / (double)sampled;
    if (thread->quota_percent && missing_share > account->queued_share)
        account->queued_share = missing_share;
    account->unassigned -= cpu;
    share_out(profile, thread, cpu);
}

void cpu_account_estimate(struct profile *profile, struct profile_thread *thread)
{
    struct cpu_account *account = &thread->account;
    int64_t cpu = (int64_t)((double)sampled_time(account) * (1 - account->queued_share));
    account->unassigned -= cpu;
    share_out(profile, thread, cpu);
}

void cpu_account_close(struct profile *profile, struct profile_thread *thread)
{
    cpu_account_estimate(profile, thread);
    if (thread->account.unassigned > 0)
        count_unsampled(profile, thread);
}

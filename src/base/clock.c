#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "lwpstack/base.h"

/* Ten years: sums of a few such durations and a timestamp still fit in 63 bits. */
#define MAX_DURATION (SECOND * 3600 * 24 * 3650)

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

struct timespec clock_timespec(int64_t time)
{
    return (struct timespec){.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
}

void clock_sleep(int64_t duration)
{
    struct timespec span = clock_timespec(duration);
    nanosleep(&span, NULL);
}

const char *clock_format(struct arena *arena, int64_t wall_time)
{
    time_t seconds = wall_time / SECOND;
    struct tm parts;
    char text[32];
    strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    return arena_printf(arena, "%s.%03dZ", text, (int)(wall_time % SECOND / MILLISECOND));
}

bool clock_parse_duration(const char *text, int64_t *duration)
{
    static const struct {
        const char *name;
        int64_t length;
    } units[] = {
        {"", SECOND}, {"ms", MILLISECOND}, {"s", SECOND}, {"m", 60 * SECOND}, {"h", 3600 * SECOND},
    };
    char *unit;
    double amount = strtod(text, &unit);
    if (unit == text || unit != text + strspn(text, "0123456789."))
        return false;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        double length = amount * (double)units[i].length;
        if (strcmp(unit, units[i].name) == 0 && length <= (double)MAX_DURATION) {
            *duration = (int64_t)(length + 0.5);
            return true;
        }
    }
    return false;
}

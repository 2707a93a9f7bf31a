/* Reading the clocks, and formatting and parsing times and durations. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "lwpstack/base_watchdog.h"

/* Ten years: sums of a few such durations and a timestamp still fit in 63 bits. */
#define MAX_DURATION (3650 * DAY)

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
    BLOCKING(nanosleep(&span, NULL));
}

static const char *format_time(struct arena *arena, int64_t time, char separator, const char *zone)
{
    time_t seconds = time / SECOND;
    struct tm parts;
    gmtime_r(&seconds, &parts);
    return arena_printf(arena, "%04d-%02d-%02d%c%02d:%02d:%02d.%03d%s", parts.tm_year + 1900,
                        parts.tm_mon + 1, parts.tm_mday, separator, parts.tm_hour, parts.tm_min,
                        parts.tm_sec, (int)(time % SECOND / MILLISECOND), zone);
}

const char *clock_format(struct arena *arena, int64_t wall_time)
{
    return format_time(arena, wall_time, 'T', "Z");
}

const char *clock_format_local(struct arena *arena, int64_t wall_time, int64_t utc_offset)
{
    int minutes = abs((int)(utc_offset / MINUTE));
    const char *zone =
        arena_printf(arena, " %c%02d:%02d", utc_offset < 0 ? '-' : '+', minutes / 60, minutes % 60);
    return format_time(arena, wall_time + utc_offset, ' ', zone);
}

int64_t clock_utc_offset(void)
{
    time_t now = time(NULL);
    struct tm parts;
    return localtime_r(&now, &parts) ? parts.tm_gmtoff * SECOND : 0;
}

const char *clock_format_duration(struct arena *arena, int64_t duration)
{
    /* Three digits would round anything longer up to 1e+03. */
    if (duration < SECOND - MILLISECOND / 2)
        return arena_printf(arena, "%.3g ms", (double)duration / MILLISECOND);
    if (duration < 2 * MINUTE)
        return arena_printf(arena, "%.*f s", duration < 10 * SECOND ? 2 : 1,
                            (double)duration / SECOND);
    if (duration < 2 * HOUR)
        return arena_printf(arena, "%d min %d s", (int)(duration / MINUTE),
                            (int)(duration % MINUTE / SECOND));
    return arena_printf(arena, "%d h %d min", (int)(duration / HOUR),
                        (int)(duration % HOUR / MINUTE));
}

bool clock_parse_time_of_day(const char *text, struct time_of_day *parsed)
{
    struct tm date = {0}, time = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &date);
    *parsed = (struct time_of_day){.has_date = rest && (*rest == ' ' || *rest == 'T')};
    if (parsed->has_date) {
        int day = date.tm_mday;
        /* Accept 1970 to 2200: tm_year counts from 1900, and nanoseconds overflow in 2262. */
        if (date.tm_year < 70 || date.tm_year > 300)
            return false;
        parsed->time = timegm(&date) * SECOND;
        /* timegm moves a day that does not exist, such as 30 February, into the next month. */
        if (date.tm_mday != day)
            return false;
    }
    rest = strptime(parsed->has_date ? rest + 1 : text, "%H:%M", &time);
    if (rest && *rest == ':')
        rest = strptime(rest, ":%S", &time);
    if (!rest)
        return false;
    parsed->time += time.tm_hour * HOUR + time.tm_min * MINUTE + time.tm_sec * SECOND;
    if (*rest == '.') {
        int64_t unit = SECOND;
        for (rest++; *rest >= '0' && *rest <= '9'; rest++) {
            unit /= 10;
            parsed->time += (*rest - '0') * unit;
        }
    }
    parsed->has_zone = *rest != '\0';
    if (parsed->has_zone)
        rest = strptime(rest, "%z", &zone);
    parsed->utc_offset = zone.tm_gmtoff * SECOND;
    return rest && !*rest;
}

bool clock_parse_duration(const char *text, int64_t *duration)
{
    static const struct {
        const char *name;
        int64_t length;
    } units[] = {
        {"", SECOND}, {"ms", MILLISECOND}, {"s", SECOND}, {"m", MINUTE}, {"h", HOUR},
    };
    char *unit;
    double amount = strtod(text, &unit);
    /* Reject the signs, exponents, hexadecimal, "inf" and "nan" that strtod accepts. */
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

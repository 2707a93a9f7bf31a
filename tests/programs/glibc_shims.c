/* What a libpython3.4.a that was compiled for glibc needs, to be linked against musl. */
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __finite(double value)
{
    return __builtin_isfinite(value);
}

int __isinf(double value)
{
    return __builtin_isinf(value);
}

int __isinff(float value)
{
    return __builtin_isinf(value);
}

int __isnan(double value)
{
    return __builtin_isnan(value);
}

void *__rawmemchr(const void *bytes, int wanted)
{
    return memchr(bytes, wanted, (size_t)1 << 40);
}

void *__sched_cpualloc(size_t count)
{
    return malloc(count / 8 + sizeof(long));
}

void __sched_cpufree(void *set)
{
    free(set);
}
/* NOLINTEND(bugprone-reserved-identifier) */

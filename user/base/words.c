#include "base/words.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"

static PRINTF_LIKE(1, 2) struct words words(const char *format, ...)
{
    struct words result;
    va_list args;

    va_start(args, format);
    vsnprintf(result.text, sizeof(result.text), format, args);
    va_end(args);
    return result;
}

static struct words amount(double value, const char *unit)
{
    return words("%.*f %s", value < 9.95 && value != (double)(int)value, value, unit);
}

struct words words_for_bytes(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    size_t unit = 0;

    for (; value >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
        value /= 1024;
    return amount(value, bytes == 1 ? "byte" : units[unit]);
}

struct words words_for_duration(uint64_t ns)
{
    double seconds = (double)ns / NS_PER_SECOND;

    if (seconds < 1e-3)
        return words("%.0f us", seconds * 1e6);
    if (seconds < 1)
        return amount(seconds * 1e3, "ms");
    if (seconds < 120)
        return amount(seconds, "s");
    return seconds < 7200 ? amount(seconds / 60, "min") : amount(seconds / 3600, "h");
}

struct words words_for_address(uint64_t address)
{
    return words("0x%" PRIx64, address);
}

struct words words_for_protection(uint32_t flags)
{
    if (!(flags & (PROT_READ | PROT_WRITE | PROT_EXEC)))
        return words("PROT_NONE");
    return words("%s%s%s", flags & PROT_READ ? "r" : "", flags & PROT_WRITE ? "w" : "",
                 flags & PROT_EXEC ? "x" : "");
}

struct words words_for_signal(int number)
{
    const char *name = sigabbrev_np(number);

    return name ? words("SIG%s", name) : words("SIG%d", number);
}

struct words words_for_errno(int number)
{
    const char *name = strerrorname_np(number);

    return name ? words("%s", name) : words("errno %d", number);
}

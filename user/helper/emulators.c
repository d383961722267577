#include "helper/emulators.h"

#include <fnmatch.h>
#include <string.h>

#include "base/util.h"

bool is_emulator(const char *path)
{
    static const char *const patterns[] = {
        "valgrind", "valgrind.bin", "*-amd64-linux", "qemu-x86_64*",
        "pinbin",   "sde64",        "drrun",         "libdynamorio.so",
    };
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;

    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
        if (!fnmatch(patterns[i], name, 0))
            return true;
    return false;
}

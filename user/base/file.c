#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

static int open_formatted(int flags, const char *format, va_list args)
{
    char path[PATH_MAX];

    if (vsnprintf(path, sizeof(path), format, args) >= (int)sizeof(path))
        return -ENAMETOOLONG;
    int fd = open(path, flags | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int file_open(int flags, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int fd = open_formatted(flags, format, args);
    va_end(args);
    return fd;
}

static int locate(int root, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};

    if (root < 0)
        return open(path, O_PATH | O_CLOEXEC);
    return (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

int file_open_regular(int root, const char *path)
{
    AUTO_CLOSE int place = locate(root, path);
    struct statfs volume;
    struct stat status;

    if (place < 0 || fstat(place, &status) || fstatfs(place, &volume))
        return -errno;
    /* Some of the kernel's own files look regular, and block or act when they are read. */
    if (!S_ISREG(status.st_mode) || volume.f_type == PROC_SUPER_MAGIC || volume.f_type == SYSFS_MAGIC ||
        volume.f_type == TRACEFS_MAGIC || volume.f_type == DEBUGFS_MAGIC)
        return -EINVAL;
    return file_open(O_RDONLY | O_NONBLOCK, "/proc/self/fd/%d", place);
}

char *file_read(size_t limit, size_t *size, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    AUTO_CLOSE int fd = open_formatted(O_RDONLY, format, args);
    va_end(args);
    if (fd < 0)
        return NULL;

    char *text = NULL;
    size_t used = 0;
    size_t room = 0;
    for (ssize_t got = 1; got > 0; used += (size_t)got) {
        if (used == room) {
            room = room * 2 + 4096 < limit ? room * 2 + 4096 : limit;
            char *larger = realloc(text, room + 1);
            if (!larger) {
                free(text);
                return NULL;
            }
            text = larger;
        }
        got = read(fd, text + used, room - used);
        if (got < 0) {
            free(text);
            return NULL;
        }
    }
    text[used] = '\0';
    if (size)
        *size = used;
    return text;
}

#include "base/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/file.h"

#define MAX_STATUS_BYTES (64 << 10)
#define MAX_ENVIRONMENT_BYTES (4 << 20)

/* "start-end rwxp offset major:minor inode path" */
static bool parse_mapping(char *line, struct proc_mapping *mapping)
{
    static const char deleted[] = " (deleted)";
    struct mapped_file *file = &mapping->file;
    char *rest;

    file->start = strtoull(line, &rest, 16);
    if (*rest != '-')
        return false;
    file->length = strtoull(rest + 1, &rest, 16) - file->start;
    if (strnlen(rest, 6) < 6)
        return false;
    mapping->protection = (rest[1] == 'r' ? PROT_READ : 0) | (rest[2] == 'w' ? PROT_WRITE : 0) |
                          (rest[3] == 'x' ? PROT_EXEC : 0);
    mapping->shared = rest[4] == 's';
    file->offset = strtoull(rest + 5, &rest, 16);
    if (!*rest || !(rest = strchr(rest + 1, ' ')))
        return false;
    file->inode = strtoull(rest, &rest, 10);
    rest += strspn(rest, " ");
    size_t length = strcspn(rest, "\n");
    if (length >= strlen(deleted) && !strncmp(rest + length - strlen(deleted), deleted, strlen(deleted)))
        length -= strlen(deleted);
    snprintf(file->path, sizeof(file->path), "%.*s", (int)length, rest);
    file->size = 0;
    return true;
}

int proc_visit_mappings(pid_t pid, proc_mapping_visitor *visit, void *context)
{
    int fd = file_open(O_RDONLY, "/proc/%d/maps", pid);
    if (fd < 0)
        return fd;
    AUTO_FCLOSE FILE *maps = fdopen(fd, "r");
    if (!maps) {
        close(fd);
        return -ENOMEM;
    }

    AUTO_CLOSE int program = file_open(O_PATH, "/proc/%d/exe", pid);
    struct stat status;
    uint64_t program_inode = program >= 0 && !fstat(program, &status) ? status.st_ino : 0;
    AUTO_FREE char *line = NULL;
    struct proc_mapping mapping;
    for (size_t room = 0; getline(&line, &room, maps) > 0;) {
        if (!parse_mapping(line, &mapping))
            continue;
        mapping.file.is_program = program_inode && mapping.file.inode == program_inode;
        visit(&mapping, context);
    }
    return 0;
}

char *proc_status_field(pid_t pid, const char *field)
{
    AUTO_FREE char *status = file_read(MAX_STATUS_BYTES, NULL, "/proc/%d/status", pid);
    char label[64];

    snprintf(label, sizeof(label), "\n%s:", field);
    const char *found = status ? strstr(status, label) : NULL;
    const char *value = found ? found + strlen(label) : NULL;
    return value ? strndup(value, strcspn(value, "\n")) : NULL;
}

long proc_status_number(pid_t pid, const char *field)
{
    AUTO_FREE char *value = proc_status_field(pid, field);

    return value ? strtol(value, NULL, 10) : -1;
}

char *proc_variable(pid_t pid, const char *name)
{
    size_t size = 0;
    AUTO_FREE char *environment = file_read(MAX_ENVIRONMENT_BYTES, &size, "/proc/%d/environ", pid);
    size_t length = strlen(name);

    for (size_t at = 0; at < size; at += strlen(environment + at) + 1)
        if (!strncmp(environment + at, name, length) && environment[at + length] == '=')
            return strdup(environment + at + length + 1);
    return NULL;
}

int proc_open_root(pid_t pid)
{
    return file_open(O_PATH | O_DIRECTORY, "/proc/%d/root", pid);
}

ssize_t proc_read_memory(pid_t pid, uint64_t address, void *into, size_t size)
{
    ssize_t got =
        process_vm_readv(pid, &(struct iovec){into, size}, 1, &(struct iovec){(void *)address, size}, 1, 0);

    return got < 0 ? -errno : got;
}

void mapped_file_from_record(struct mapped_file *file, const struct mapping_record *record)
{
    size_t end = MIN(record->path_bytes, sizeof(record->path));
    char *out = file->path;

    file->start = record->start;
    file->length = record->length;
    file->offset = record->offset;
    file->inode = record->inode;
    file->size = record->size;
    file->is_program = record->is_program;
    while (end > 1) {
        size_t start = end - 1;
        while (start && record->path[start - 1])
            start--;
        *out++ = '/';
        out = mempcpy(out, record->path + start, end - 1 - start);
        end = start;
    }
    *out = '\0';
}

/* Keeps `fd` only if it is the file that was mapped. */
static int keep_if_same(int fd, const struct mapped_file *file, bool by_inode)
{
    struct stat status;

    if (fd < 0)
        return fd;
    if (!fstat(fd, &status) && (!by_inode || status.st_ino == file->inode) &&
        (!file->size || (uint64_t)status.st_size == file->size))
        return fd;
    close(fd);
    return -ESTALE;
}

int mapped_file_open(const struct mapped_file *file, pid_t pid)
{
    AUTO_CLOSE int root = proc_open_root(pid);
    int fd = root < 0 ? root : keep_if_same(file_open_regular(root, file->path), file, true);

    if (fd < 0)
        fd = keep_if_same(file_open_regular(-1, file->path), file, true);
    if (fd >= 0)
        return fd;

    /* These links reach a deleted file too, and one whose file system shows other inode numbers. */
    const uint64_t page = (uint64_t)getpagesize();
    char link[64];
    if (file->is_program)
        snprintf(link, sizeof(link), "/proc/%d/exe", pid);
    else
        snprintf(link, sizeof(link), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, file->start,
                 file->start + roundup(file->length, page));
    return keep_if_same(file_open_regular(-1, link), file, false);
}

uint64_t file_key(const struct stat *status)
{
    uint64_t key =
        hash_word(hash_word(hash_word(0, status->st_dev), status->st_ino), (uint64_t)status->st_size);

    return hash_word(hash_word(key, (uint64_t)status->st_mtim.tv_sec), (uint64_t)status->st_mtim.tv_nsec);
}

bool has_capability(int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    return !syscall(SYS_capget, &header, sets) &&
           sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

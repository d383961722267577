#include "helper/discover.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/proc.h"
#include "helper/files.h"

struct survey {
    pid_t pid;
    bool maps_runtime;
};

/* Any of its lines will do, so that cgroup v1 works too. */
static bool is_in_cgroup(pid_t pid, const char *cgroup)
{
    AUTO_FREE char *text = *cgroup ? file_read(1 << 16, NULL, "/proc/%d/cgroup", pid) : NULL;
    size_t length = strlen(cgroup);

    for (const char *path = text; path && (path = strstr(path, ":/")); path = strchr(path, '\n'))
        if (!strncmp(path + 1, cgroup, length) && strchr("/\n", path[1 + length]))
            return true;
    return !*cgroup;
}

static void adopt(struct follower *follower, pid_t pid)
{
    if (pid != getpid() && pid != getppid())
        follow_attach(follower, pid, true);
}

static void find_runtime(const struct proc_mapping *mapping, void *context)
{
    struct survey *survey = context;

    if (survey->maps_runtime || !(mapping->protection & PROT_EXEC) || !mapping->file.inode)
        return;
    const struct known_file *file =
        files_adopt(mapped_file_open(&mapping->file, survey->pid), mapping->file.is_program);
    survey->maps_runtime = file && file->roles & ROLE_GPU_APIS;
}

int discover_begin(struct follower *follower, const char *cgroup)
{
    if (follower->caller_is_unprivileged)
        return -EPERM;
    if (!strncmp(cgroup, CGROUP_MOUNT, strlen(CGROUP_MOUNT)))
        cgroup += strlen(CGROUP_MOUNT);
    size_t length = (size_t)snprintf(follower->cgroup, sizeof(follower->cgroup), "%s%s",
                                     *cgroup == '/' ? "" : "/", cgroup);
    if (length >= sizeof(follower->cgroup))
        return -ENAMETOOLONG;
    while (length && follower->cgroup[length - 1] == '/')
        follower->cgroup[--length] = '\0';

    DIR *processes = opendir("/proc");
    if (!processes)
        return -errno;
    follower->discovers = true;
    kernel_begin_discovery(follower->kernel);
    for (const struct dirent *entry; (entry = readdir(processes));) {
        struct survey survey = {(pid_t)strtol(entry->d_name, NULL, 10), false};
        if (survey.pid > 0 && is_in_cgroup(survey.pid, follower->cgroup))
            proc_visit_mappings(survey.pid, find_runtime, &survey);
        if (survey.maps_runtime)
            adopt(follower, survey.pid);
        files_trim();
    }
    closedir(processes);
    return 0;
}

void discover_notice(struct follower *follower, const struct mapping_record *record)
{
    pid_t pid = (pid_t)record->head.pid;
    struct mapped_file mapped;

    mapped_file_from_record(&mapped, record);
    int fd = mapped_file_open(&mapped, pid);
    const struct known_file *file = files_adopt(fd, mapped.is_program);
    if (file && file->roles & ROLE_GPU_APIS) {
        if (is_in_cgroup(pid, follower->cgroup))
            adopt(follower, pid);
    } else if (fd >= 0) {
        kernel_ignore_file(follower->kernel, mapped_file_hash(record->device, record->inode, record->size));
    }
}

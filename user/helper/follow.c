#include "helper/follow.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>

#include "base/proc.h"
#include "base/util.h"
#include "helper/access.h"
#include "helper/burst.h"
#include "helper/discover.h"
#include "helper/emulators.h"
#include "helper/features.h"

#include "helper/search.h"

static bool runs_emulator(pid_t pid)
{
    char link[32];
    char path[PATH_MAX] = "";

    snprintf(link, sizeof(link), "/proc/%d/exe", pid);
    return readlink(link, path, sizeof(path) - 1) > 0 && is_emulator(path);
}

static void place_mapped(struct followed *process, const struct mapped_file *file)
{
    if (file->is_program && is_emulator(file->path))
        followed_spare_emulator(process);
    followed_place_file(process, files_adopt(mapped_file_open(file, process->pid), file->is_program), true);
}

static void place_expected(struct known_file *file, void *process)
{
    followed_place_file(process, file, false);
}

static void place_if_code(const struct proc_mapping *mapping, void *context)
{
    struct followed *process = context;

    if (!(mapping->protection & PROT_EXEC) || !mapping->file.inode)
        return;
    struct known_file *file =
        files_adopt(mapped_file_open(&mapping->file, process->pid), mapping->file.is_program);
    if (file && (process->may_probe_drivers || !(file->roles & ROLE_OPENCL_DRIVER)))
        followed_place_file(process, file, true);
    else if (file)
        process->maps_driver = true;
}

/* A driver comes last, when it is known whether a loader stands before it. */
static int place_on_all_code(struct followed *process)
{
    int error = proc_visit_mappings(process->pid, place_if_code, process);

    process->may_probe_drivers = true;
    if (!error && process->maps_driver && !followed_maps_opencl_loader(process))
        error = proc_visit_mappings(process->pid, place_if_code, process);
    return error;
}

/* Classic probes are too slow to place and to close for a runtime that may never be loaded. */
static bool guesses_are_cheap(const struct follower *follower)
{
    return follower->kernel->method != PROBES_CLASSIC && !follower->discovers;
}

static bool returns_are_safe(pid_t pid)
{
    return proc_status_number(pid, "Seccomp") <= 0 || !features_seccomp_filters_return_probes();
}

int follow_launch(struct follower *follower, pid_t pid)
{
    int error = pid > 0 ? 0 : -ESRCH;

    /* Asked again while the process is muted, since it may have exec'd a setuid program between. */
    if (!error && follower->caller_is_unprivileged)
        error = access_may_trace(pid);
    if (error || (error = kernel_add_process(follower->kernel, pid)))
        return error;
    if (follower->caller_is_unprivileged)
        error = access_may_trace(pid);
    if (!error)
        error = kernel_unmute_process(follower->kernel, pid);
    if (!error && !followed_add(follower, pid, !follower->no_return_probes && returns_are_safe(pid)))
        error = -ENOMEM;
    if (error)
        kernel_remove_process(follower->kernel, pid);
    return error;
}

static void expect(struct followed *process, struct search search, const char *program)
{
    search.with_runtimes = guesses_are_cheap(process->follower);
    search.found = place_expected;
    search.context = process;
    search_libraries(&search, program);
}

int follow_expect(struct follower *follower, pid_t pid, const char *program, const char *library_path,
                  const char *preload)
{
    struct followed *process = followed_find(follower, pid);

    if (!process)
        return -ESRCH;
    /* Later guesses may be for the command's children. */
    bool is_first = !process->count;
    if (is_first && is_emulator(program))
        followed_spare_emulator(process);
    expect(process, (struct search){.root = -1, .library_path = library_path, .preload = preload}, program);
    return 0;
}

int follow_attach(struct follower *follower, pid_t pid, bool was_discovered)
{
    int error = follow_launch(follower, pid);

    if (error)
        return error;
    struct followed *process = followed_find(follower, pid);
    if (was_discovered)
        kernel_note(follower->kernel, pid, NOTE_FOUND, NULL);
    if (runs_emulator(pid))
        followed_spare_emulator(process);
    if ((error = place_on_all_code(process))) {
        kernel_remove_process(follower->kernel, pid);
        followed_forget(process);
        return error == -ENOENT ? -ESRCH : error;
    }

    AUTO_CLOSE int root = proc_open_root(pid);
    AUTO_FREE char *library_path = proc_variable(pid, "LD_LIBRARY_PATH");
    if (root >= 0)
        expect(process, (struct search){.root = root, .library_path = library_path}, NULL);
    return 0;
}

static void on_fork(struct followed *parent, const struct fork_record *record)
{
    struct followed *child =
        record->untraced ? NULL : followed_add(parent->follower, (pid_t)record->child, parent->with_returns);

    if (child && parent->is_emulated)
        followed_spare_emulator(child);
    /* What the child can call at once comes first. */
    for (int mapped = true; child && mapped >= false; mapped--) {
        for (size_t i = 0; i < parent->count; i++) {
            const struct placement *placement = &parent->placements[i];
            if (placement->mapped == mapped && (mapped || guesses_are_cheap(parent->follower)))
                followed_place(child, placement->file, placement->api, mapped);
        }
    }
}

static void on_exec(struct followed *process, const struct exec_record *record)
{
    if (record->privileged) {
        followed_forget(process);
        return;
    }
    /* The new program is found again if it too maps a runtime. */
    if (process->follower->discovers) {
        kernel_remove_process(process->follower->kernel, process->pid);
        kernel_note(process->follower->kernel, process->pid, NOTE_DROPPED, NULL);
        followed_forget(process);
        return;
    }
    burst_end(process);
    for (size_t i = 0; i < process->count; i++)
        process->placements[i].mapped = false;
    /* A probe belongs to the process's first thread, which such an exec replaces. */
    if (record->by_other_thread)
        followed_replace_probes(process, BLIND_UNTIL_PROBED_AGAIN);
}

void follow_notice(const void *record, UNUSED size_t size, void *follower)
{
    const struct record *head = record;
    struct followed *process = followed_find(follower, (pid_t)head->pid);
    struct mapped_file file;

    if (!process && head->type == RECORD_MAPPING && ((struct follower *)follower)->discovers)
        discover_notice(follower, record);
    if (!process)
        return;
    switch (head->type) {
    case RECORD_FORK:
        on_fork(process, record);
        break;
    case RECORD_EXEC:
        on_exec(process, record);
        break;
    case RECORD_MAPPING:
        mapped_file_from_record(&file, record);
        place_mapped(process, &file);
        break;
    case RECORD_SECCOMP:
        if (process->with_returns && !(process->with_returns = returns_are_safe(process->pid)))
            followed_replace_probes(process, BLIND_TO_RETURNS);
        break;
    case RECORD_LEADER_EXIT:
        followed_lose_leader(process);
        break;
    case RECORD_BURST_SPENT:
        burst_end(process);
        break;
    case RECORD_EXIT:
        followed_forget(process);
        break;
    default:
        break;
    }
}

static void forget_all(struct follower *follower, bool even_if_alive)
{
    for (size_t i = 0; i < FOLLOW_BUCKETS; i++) {
        struct followed *next;
        for (struct followed *process = LIST_FIRST(&follower->buckets[i]); process; process = next) {
            next = LIST_NEXT(process, in_bucket);
            if (even_if_alive || !kernel_has_process(follower->kernel, process->pid))
                followed_forget(process);
        }
    }
}

void follow_sweep(struct follower *follower)
{
    forget_all(follower, false);
}

void follow_stop(struct follower *follower)
{
    forget_all(follower, true);
}

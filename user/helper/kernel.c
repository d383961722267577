#include "helper/kernel.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/stat.h>

#include "api/spec.h"
#include "base/file.h"
#include "base/proc.h"
#include "gputrace.skel.h"
#include "helper/features.h"

#define HOST_PID_NAMESPACE 0xeffffffcU /* PROC_PID_INIT_INO */
#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

#define NEEDS_PRIVILEGES                                                                                     \
    "tracing needs root, or CAP_BPF and CAP_PERFMON. Run it with sudo, or have an administrator run "        \
    "`setcap cap_bpf,cap_perfmon+ep` on gputrace-helper"

static bool lockdown_forbids_reading(void)
{
    AUTO_FREE char *modes = file_read(256, NULL, "/sys/kernel/security/lockdown");

    return modes && strstr(modes, "[confidentiality]");
}

/* The reason why loading cannot work, or NULL. */
static const char *obstacle(void)
{
    if (!has_capability(CAP_SYS_ADMIN) && !(has_capability(CAP_BPF) && has_capability(CAP_PERFMON)))
        return NEEDS_PRIVILEGES;
    if (access(KERNEL_BTF, R_OK))
        return "this kernel has no BTF (" KERNEL_BTF " is missing). Use one built with "
               "CONFIG_DEBUG_INFO_BTF=y, as most distributions' are; in a container, mount /sys";
    if (access("/sys/bus/event_source/devices/uprobe/type", R_OK))
        return "this kernel has no uprobes. Use one built with CONFIG_UPROBE_EVENTS=y";
    if (lockdown_forbids_reading())
        return "the kernel is locked down for confidentiality, which forbids tracing. Boot with "
               "lockdown=integrity";
    return NULL;
}

static int choose_programs(struct kernel *kernel)
{
    struct gputrace_bpf *bpf = kernel->bpf;
    bool session = kernel->method == PROBES_SESSION;

    bpf_program__set_autoload(bpf->progs.on_call, session);

    bpf_program__set_autoload(bpf->progs.on_return, !session);
    if (kernel->method == PROBES_CLASSIC)
        return 0;
    return bpf_program__set_expected_attach_type(bpf->progs.on_call, ATTACH_UPROBE_SESSION)
               ?: bpf_program__set_expected_attach_type(bpf->progs.on_entry, ATTACH_UPROBE_MULTI)
               ?: bpf_program__set_expected_attach_type(bpf->progs.on_return, ATTACH_UPROBE_MULTI);
}

static int configure(struct kernel *kernel, const struct helper_settings *settings,
                     bool caller_is_unprivileged)
{
    struct gputrace_bpf *bpf = kernel->bpf;
    struct stat namespace;

    if (stat("/proc/self/ns/pid", &namespace))
        return -errno;
    bpf->rodata->pid_namespace = namespace.st_ino == HOST_PID_NAMESPACE ? 0 : (__u32) namespace.st_ino;
    bpf->rodata->ring_bytes = settings->ring_bytes;
    bpf->rodata->stack_bytes = MIN(settings->stack_bytes, STACK_MAX_BYTES);
    bpf->rodata->caller_is_unprivileged = caller_is_unprivileged;
    for (unsigned id = 0; id < CALL_IDS; id++)
        if (call_by_id(id))
            bpf->rodata->call_specs[id] = call_spec_of(id);
    return bpf_map__set_max_entries(bpf->maps.events, (__u32)settings->ring_bytes)
               ?: bpf_map__set_max_entries(bpf->maps.notices, NOTICE_RING_BYTES)
               ?: bpf_map__set_max_entries(bpf->maps.processes, settings->max_processes)
               ?: bpf_map__set_max_entries(bpf->maps.pending_calls, settings->max_calls)
               ?: choose_programs(kernel);
}

static int load_and_attach(struct kernel *kernel, const struct helper_settings *settings,
                           bool caller_is_unprivileged)
{
    kernel->bpf = gputrace_bpf__open();
    if (!kernel->bpf)
        return -errno;
    int error = configure(kernel, settings, caller_is_unprivileged) ?: gputrace_bpf__load(kernel->bpf);
    if (error)
        return error;

    /* The uprobes and `send_note` name no place, so this attaches only tracepoints and the iterator. */
    struct gputrace_bpf *bpf = kernel->bpf;
    bpf_program__set_autoattach(bpf->progs.send_note, false);
    kernel->entry_program = bpf_program__fd(bpf->progs.on_entry);
    kernel->return_program =
        bpf_program__fd(kernel->method == PROBES_SESSION ? bpf->progs.on_call : bpf->progs.on_return);
    kernel->events = bpf_map__fd(bpf->maps.events);
    kernel->notices = bpf_map__fd(bpf->maps.notices);
    return gputrace_bpf__attach(bpf);
}

int kernel_load(struct kernel *kernel, const struct helper_settings *settings, bool caller_is_unprivileged,
                char *message, size_t message_size)
{
    const char *reason = obstacle();

    /* The helper program runs with an empty environment, so only root can turn the log on. */
    if (!getenv("GPUTRACE_LIBBPF_LOG"))
        libbpf_set_print(NULL);
    if (!reason) {
        kernel->method = features_probe_method();
        if (kernel->method == PROBES_CLASSIC && !has_capability(CAP_SYS_ADMIN))
            reason = "this kernel's uprobes need root, as it lacks the uprobe_multi of Linux 6.10. Run it "
                     "with sudo";
    }
    if (reason) {
        snprintf(message, message_size, "%s", reason);
        return -EPERM;
    }

    int error = load_and_attach(kernel, settings, caller_is_unprivileged);
    if (error == -EPERM)
        snprintf(message, message_size,
                 "the kernel refused the BPF programs (%s). Run it with sudo on the host, or in a container "
                 "that is privileged and has no user namespace",
                 strerror(-error));
    else if (error == -ENOMEM || error == -E2BIG)
        snprintf(message, message_size,
                 "the kernel has no room for the probes' tables. Lower --ring-size or --limit");
    else if (error)
        snprintf(message, message_size,
                 "this kernel cannot run the BPF programs (%s). They need ring buffers and attach cookies, "
                 "as in Linux 5.15, and a security policy that allows BPF. GPUTRACE_LIBBPF_LOG=1 shows the "
                 "details",
                 strerror(-error));
    return error;
}

void kernel_unload(struct kernel *kernel)
{
    gputrace_bpf__destroy(kernel->bpf);
    kernel->bpf = NULL;
}

static int processes(const struct kernel *kernel)
{
    return bpf_map__fd(kernel->bpf->maps.processes);
}

int kernel_add_process(struct kernel *kernel, pid_t pid)
{
    const struct process_state state = {.muted = true};

    return bpf_map_update_elem(processes(kernel), &pid, &state, BPF_NOEXIST);
}

int kernel_unmute_process(struct kernel *kernel, pid_t pid)
{
    const struct process_state state = {.epoch = monotonic_ns()};

    return bpf_map_update_elem(processes(kernel), &pid, &state, BPF_EXIST) ? -ESRCH : 0;
}

void kernel_remove_process(struct kernel *kernel, pid_t pid)
{
    bpf_map_delete_elem(processes(kernel), &pid);
}

bool kernel_has_process(struct kernel *kernel, pid_t pid)
{
    struct process_state state;

    return !bpf_map_lookup_elem(processes(kernel), &pid, &state);
}

int kernel_note(struct kernel *kernel, pid_t pid, enum note_kind kind, const uint64_t values[NOTE_VALUES])
{
    uint64_t args[2 + NOTE_VALUES] = {(uint64_t)pid, kind};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = args, .ctx_size_in = sizeof(args));

    if (values)
        memcpy(args + 2, values, NOTE_VALUES * sizeof(*values));
    return bpf_prog_test_run_opts(bpf_program__fd(kernel->bpf->progs.send_note), &run)
               ?: run.retval ? -ENOBUFS
                             : 0;
}

struct burst kernel_read_burst(struct kernel *kernel, pid_t pid)
{
    struct burst burst = {0};

    bpf_map_lookup_elem(bpf_map__fd(kernel->bpf->maps.bursts), &pid, &burst);
    return burst;
}

int kernel_write_burst(struct kernel *kernel, pid_t pid, const struct burst *burst)
{
    int map = bpf_map__fd(kernel->bpf->maps.bursts);

    return burst ? bpf_map_update_elem(map, &pid, burst, BPF_ANY) : bpf_map_delete_elem(map, &pid);
}

void kernel_begin_discovery(struct kernel *kernel)
{
    kernel->bpf->bss->discovering = true;
}

void kernel_ignore_file(struct kernel *kernel, uint64_t hash)
{
    bpf_map_update_elem(bpf_map__fd(kernel->bpf->maps.ignored_files), &hash, &(uint8_t){1}, BPF_ANY);
}

void kernel_learn_stack(struct kernel *kernel, const struct stack_lesson *lesson)
{
    bpf_map_update_elem(bpf_map__fd(kernel->bpf->maps.known_stacks), &lesson->hash, &lesson->id, BPF_ANY);
    if (lesson->shape_is_new)
        bpf_map_update_elem(bpf_map__fd(kernel->bpf->maps.shapes), &lesson->key, &lesson->shape, BPF_ANY);
}

int kernel_sample_threads(struct kernel *kernel)
{
    return bpf_iter_create(bpf_link__fd(kernel->bpf->links.sample_threads));
}

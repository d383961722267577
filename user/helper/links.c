#include "helper/links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "helper/closer.h"
#include "helper/features.h"

/* union bpf_attr as BPF_LINK_CREATE reads it for uprobe_multi, which libbpf 1.1 does not know. */
struct multi_attributes {
    uint32_t program, target, attach_type, link_flags;
    uint64_t path, offsets, reference_counters, cookies;
    uint32_t count, flags, pid, padding;
};

int links_create_multi(const struct multi_link *link)
{
    struct multi_attributes attributes = {
        .program = (uint32_t)link->program,
        .attach_type = (uint32_t)link->attach_type,
        .path = (uintptr_t)link->path,
        .offsets = (uintptr_t)link->offsets,
        .cookies = (uintptr_t)link->cookies,
        .count = link->count,
        .flags = link->on_return,
        .pid = (uint32_t)link->pid,
    };
    int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));

    return fd < 0 ? -errno : fd;
}

static uint32_t uprobe_event_type(void)
{
    static uint32_t type;

    if (!type) {
        AUTO_FREE char *text = file_read(32, NULL, "/sys/bus/event_source/devices/uprobe/type");
        type = text ? (uint32_t)strtoul(text, NULL, 10) : UINT32_MAX;
    }
    return type;
}

static int create_classic(const struct multi_link *link, size_t site)
{
    struct perf_event_attr attributes = {
        .type = uprobe_event_type(),
        .size = sizeof(attributes),
        .config = link->on_return,
        .uprobe_path = (uintptr_t)link->path,
        .probe_offset = link->offsets[site],
    };
    AUTO_CLOSE int event =
        (int)syscall(SYS_perf_event_open, &attributes, link->pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = link->cookies[site]);

    return event < 0 ? -errno : bpf_link_create(link->program, event, BPF_PERF_EVENT, &options);
}

static int keep(struct links *links, int fd)
{
    if (fd < 0)
        return fd;
    links->fds[links->count++] = fd;
    return 0;
}

/* A return or session link hijacks the return address of any process that hits one of its breakpoints,
 * whatever its PID. So only calls that need their return get one, and a process that may not have
 * return probes gets no breakpoint in those calls. */
static bool belongs_to_side(uint16_t call, const struct kernel *kernel, const struct probe_target *target,
                            bool on_return)
{
    if (!(call & CALL_WITH_RETURN))
        return !on_return;
    return target->with_returns && (on_return || kernel->method != PROBES_SESSION);
}

static int place_side(struct links *links, const struct kernel *kernel, const struct plan *plan,
                      const struct probe_target *target, bool on_return)
{
    uint64_t offsets[PLAN_MAX_SITES];
    uint64_t cookies[PLAN_MAX_SITES];
    bool is_session = on_return && kernel->method == PROBES_SESSION;
    char path[32];
    struct multi_link link = {
        .program = on_return ? kernel->return_program : kernel->entry_program,
        .attach_type = is_session ? ATTACH_UPROBE_SESSION : ATTACH_UPROBE_MULTI,
        .path = path,
        .offsets = offsets,
        .cookies = cookies,
        .on_return = on_return && !is_session,
        .pid = target->pid,
    };

    snprintf(path, sizeof(path), "/proc/self/fd/%d", target->file);
    for (size_t i = 0; i < plan->count; i++) {
        uint16_t call = plan->sites[i].call;
        if (!belongs_to_side(call, kernel, target, on_return))
            continue;
        offsets[link.count] = plan->sites[i].offset;
        cookies[link.count++] = COOKIE(target->pid, target->library, call);
    }
    if (kernel->method != PROBES_CLASSIC)
        return link.count ? keep(links, links_create_multi(&link)) : 0;

    int error = 0;
    for (size_t i = 0; i < link.count && !error; i++) {
        closer_hold_off();
        error = keep(links, create_classic(&link, i));
    }
    return error;
}

int links_place(struct links *links, const struct kernel *kernel, const struct plan *plan,
                const struct probe_target *target)
{
    /* A PID of 0 would probe every process. */
    if (target->pid <= 0)
        return -ESRCH;
    size_t most = kernel->method == PROBES_CLASSIC ? 2 * plan->count + 1 : 2;
    struct links placed = {.fds = malloc(most * sizeof(int))};
    if (!placed.fds)
        return -ENOMEM;

    int error = place_side(&placed, kernel, plan, target, true);
    if (!error)
        error = place_side(&placed, kernel, plan, target, false);
    if (error)
        links_close_later(&placed);
    else
        *links = placed;
    return error;
}

void links_close_later(struct links *links)
{
    for (size_t i = 0; i < links->count; i++)
        closer_add(links->fds[i]);
    free(links->fds);
    *links = (struct links){0};
}

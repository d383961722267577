/* floor PROGRAM [ARGUMENT...]: runs a program under empty BPF programs on gputrace's own probe sites and
 * tracepoints. What that costs is the kernel's, and no tracer of these calls can go below it.
 * Without arguments, prints how this kernel takes uprobes. */
#include <bpf/bpf.h>
#include <err.h>
#include <errno.h>
#include <string.h>
#include <sys/wait.h>

#include "base/util.h"
#include "helper/features.h"
#include "helper/links.h"
#include "helper/search.h"

#include "gputrace.skel.h" /* after the records that it names */

#define TRACEPOINT_SECTION "tp_btf/"
#define FAILED 125

struct floor {
    struct kernel kernel;
    pid_t pid;
    uint16_t libraries;
};

static const struct bpf_insn empty[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};

static int must(int result, const char *action)
{
    if (result < 0)
        errx(FAILED, "cannot %s: %s", action, strerror(-result));
    return result;
}

static int load_probe(enum probe_method method, bool for_returns)
{
    bool session = for_returns && method == PROBES_SESSION;
    LIBBPF_OPTS(bpf_prog_load_opts, options);

    if (method != PROBES_CLASSIC)
        options.expected_attach_type = session ? ATTACH_UPROBE_SESSION : ATTACH_UPROBE_MULTI;
    return must(bpf_prog_load(BPF_PROG_TYPE_KPROBE, "floor", "GPL", empty, ARRAY_SIZE(empty), &options),
                "load the probe");
}

static void attach_tracepoint(const char *name)
{
    int id = libbpf_find_vmlinux_btf_id(name, BPF_TRACE_RAW_TP);

    if (id < 0) {
        warnx("this kernel has no tracepoint %s", name);
        return;
    }
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_RAW_TP,
                .attach_btf_id = (uint32_t)id);
    int program = bpf_prog_load(BPF_PROG_TYPE_TRACING, "floor", "GPL", empty, ARRAY_SIZE(empty), &options);

    must(bpf_raw_tracepoint_open(NULL, must(program, "load a tracepoint's program")),
         "attach to a tracepoint");
}

/* The list comes from gputrace's own object, so the two cannot drift apart. */
static void attach_tracepoints(void)
{
    struct gputrace_bpf *bpf = gputrace_bpf__open();

    must(bpf ? 0 : -errno, "open gputrace's programs");
    for (struct bpf_program *program = NULL; (program = bpf_object__next_program(bpf->obj, program));) {
        const char *section = bpf_program__section_name(program);
        if (bpf_program__autoload(program) &&
            !strncmp(section, TRACEPOINT_SECTION, strlen(TRACEPOINT_SECTION)))
            attach_tracepoint(section + strlen(TRACEPOINT_SECTION));
    }
    gputrace_bpf__destroy(bpf);
}

/* The links stay open until this process ends. */
static void probe_file(struct known_file *file, void *context)
{
    struct floor *floor = context;

    for (enum api_id api = 0; api < API_COUNT; api++) {
        /* Allocators carry no probes by default. */
        if (!file->plans[api] || api == API_HEAP)
            continue;
        struct probe_target target = {
            .pid = floor->pid, .file = file->fd, .library = floor->libraries++, .with_returns = true};
        struct links links;
        must(links_place(&links, &floor->kernel, file->plans[api], &target), "place the probes");
        free(links.fds);
    }
}

static __attribute__((noreturn)) void run_when_told(int gate[2], char **command)
{
    char go;

    close(gate[1]);
    if (read(gate[0], &go, 1) != 1)
        _exit(FAILED);
    execv(command[0], command);
    err(FAILED, "%s", command[0]);
}

int main(int argc, char **argv)
{
    struct floor floor = {.kernel.method = features_probe_method()};
    int gate[2];
    int status;

    if (argc < 2) {
        puts(floor.kernel.method == PROBES_CLASSIC ? "classic"
             : floor.kernel.method == PROBES_MULTI ? "multi"
                                                   : "session");
        return 0;
    }
    if (pipe(gate) || (floor.pid = fork()) < 0)
        err(FAILED, "cannot start a process");
    if (!floor.pid)
        run_when_told(gate, argv + 1);

    floor.kernel.entry_program = load_probe(floor.kernel.method, false);
    floor.kernel.return_program = load_probe(floor.kernel.method, true);
    attach_tracepoints();
    struct search search = {
        .root = -1, .library_path = getenv("LD_LIBRARY_PATH"), .found = probe_file, .context = &floor};
    search_libraries(&search, argv[1]);
    if (!floor.libraries)
        errx(FAILED, "%s has no library to probe", argv[1]);
    if (write(gate[1], "", 1) != 1 || waitpid(floor.pid, &status, 0) < 0)
        err(FAILED, "cannot run %s", argv[1]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : FAILED;
}

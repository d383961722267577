#include "helper/features.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/util.h"
#include "helper/links.h"

#define NR_URETPROBE 335

static int load_empty_probe(int attach_type)
{
    const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = attach_type);

    return bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", code, ARRAY_SIZE(code), &options);
}

/* The path is a folder, so no probe is ever placed: a kernel that knows the link says EBADF. */
static bool knows_link(int attach_type)
{
    AUTO_CLOSE int program = load_empty_probe(attach_type);
    const uint64_t zero = 0;
    struct multi_link link = {program, attach_type, "/", &zero, &zero, 1, false, getpid()};

    if (program < 0 || links_create_multi(&link) != -EBADF)
        return false;
    /* The first multi links filtered by thread instead of process. The series that mended that
     * (Linux 6.10, "bpf: fix multi-uprobe PID filtering logic") also refuses a negative PID. */
    link.pid = -1;
    return links_create_multi(&link) == -EINVAL;
}

enum probe_method features_probe_method(void)
{
    if (!knows_link(ATTACH_UPROBE_MULTI))
        return PROBES_CLASSIC;
    return knows_link(ATTACH_UPROBE_SESSION) ? PROBES_SESSION : PROBES_MULTI;
}

static bool has_uretprobe_syscall(void)
{
    struct btf *kernel = btf__load_vmlinux_btf();
    bool found = kernel && (btf__find_by_name_kind(kernel, "__x64_sys_uretprobe", BTF_KIND_FUNC) > 0 ||
                            btf__find_by_name_kind(kernel, "__ia32_sys_uretprobe", BTF_KIND_FUNC) > 0 ||
                            btf__find_by_name_kind(kernel, "__do_sys_uretprobe", BTF_KIND_FUNC) > 0);

    btf__free(kernel);
    return found;
}

/* Where the call passes the filter, the kernel answers it, with SIGILL or an errno of its own. */
static bool filter_sees_uretprobe(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NR_URETPROBE, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {ARRAY_SIZE(code), code};
    int status = 0;
    pid_t child = fork();

    if (!child) {
        prctl(PR_SET_DUMPABLE, 0);
        _exit(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) ||
              (syscall(NR_URETPROBE) < 0 && errno == EDOM));
    }
    return child < 0 || waitpid(child, &status, 0) < 0 || (WIFEXITED(status) && WEXITSTATUS(status));
}

/* Linux 6.11 added the call, and 6.14 ("seccomp: passthrough uretprobe systemcall without
 * filtering") exempted it. */
bool features_seccomp_filters_return_probes(void)
{
    static int answer = -1;

    if (answer < 0)
        answer = filter_sees_uretprobe() && has_uretprobe_syscall();
    return answer;
}

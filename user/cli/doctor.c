/* gputrace doctor: what works on this machine, and how to mend the rest. */
#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "cli/commands.h"
#include "cli/complain.h"
#include "cli/session.h"
#include "helper/access.h"
#include "helper/features.h"
#include "helper/search.h"

static const char usage[] =
    "Usage: gputrace doctor [-p PID]\n\n"
    "Says what works on this machine, and with -p what would be probed in a process.\n"
    "Exits with 0 if tracing works, and with 1 if not.\n";

enum verdict { VERDICT_OK, VERDICT_NOTE, VERDICT_FAIL };

struct doctor {
    struct text text;
    bool has_failed;
    pid_t pid;
    GHashTable *seen;
    size_t runtimes;
};

static PRINTF_LIKE(3, 4) void say(struct doctor *doctor, enum verdict verdict, const char *format, ...)
{
    static const char *const labels[] = {"ok  ", "note", "FAIL"};
    static const enum ink inks[] = {INK_HELP, INK_NOTE, INK_ERROR};
    va_list args;

    va_start(args, format);
    g_autofree char *line = g_strdup_vprintf(format, args);
    va_end(args);
    doctor->has_failed |= verdict == VERDICT_FAIL;
    text_add(&doctor->text, inks[verdict], "%s", labels[verdict]);
    text_add(&doctor->text, INK_PLAIN, "  %s", line);
    text_end_line(&doctor->text);
}

static void check_kernel(struct doctor *doctor)
{
    AUTO_FREE char *lockdown = file_read(256, NULL, "/sys/kernel/security/lockdown");
    const char *mode = lockdown ? strchr(lockdown, '[') : NULL;
    struct utsname system = {0};

    uname(&system);
    say(doctor, VERDICT_OK, "kernel: Linux %s on %s", system.release, system.machine);
    if (access("/sys/kernel/btf/vmlinux", R_OK))
        say(doctor, VERDICT_FAIL,
            "BTF: /sys/kernel/btf/vmlinux is missing. Use a kernel built with CONFIG_DEBUG_INFO_BTF=y");
    else
        say(doctor, VERDICT_OK, "BTF: /sys/kernel/btf/vmlinux");
    if (mode && g_str_has_prefix(mode, "[confidentiality"))
        say(doctor, VERDICT_FAIL, "lockdown: confidentiality forbids tracing. Boot with lockdown=integrity");
    else
        say(doctor, VERDICT_OK, "lockdown: %.*s", mode ? (int)strcspn(mode + 1, "]") : 32,
            mode ? mode + 1 : "none is shown");
}

static void check_tracing(struct doctor *doctor, const struct options *options)
{
    static const char *const methods[] = {
        [PROBES_CLASSIC] = "classic uprobes, which need root and are slow to place: a runtime that is loaded "
                           "late may be probed late",
        [PROBES_MULTI] = "uprobe_multi links",
        [PROBES_SESSION] = "uprobe sessions",
    };
    g_autofree char *failure = NULL;
    struct helper_link helper;
    AUTO_CLOSE int ring = helper_start(&helper, options->helper, &failure);

    if (failure) {
        say(doctor, VERDICT_FAIL, "privileges and BPF: %s", failure);
        return;
    }
    helper_stop(&helper);
    say(doctor, VERDICT_OK, "privileges: %s",
        has_capability(CAP_SYS_ADMIN) ? "root"
                                      : "CAP_BPF and CAP_PERFMON, for the processes that you may ptrace");
    say(doctor, VERDICT_OK, "BPF: the programs load");
    say(doctor, helper.method == PROBES_CLASSIC ? VERDICT_NOTE : VERDICT_OK, "probes: %s",
        methods[helper.method]);
    if (features_seccomp_filters_return_probes())
        say(doctor, VERDICT_NOTE,
            "return probes: this kernel lets seccomp kill them, so a process with a filter gets none "
            "and its handles are not seen. Linux 6.12.14 and 6.14 mend that");
}

static void list_file(struct known_file *file, void *context)
{
    struct doctor *doctor = context;

    if (!file || !g_hash_table_add(doctor->seen, file))
        return;
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", file->fd);
    g_autofree char *path = g_file_read_link(link, NULL);
    if (file->roles & ROLE_OPENCL_DRIVER) {
        say(doctor, VERDICT_OK, "OpenCL driver: %s, seen through the loader", path ?: "?");
        return;
    }
    for (enum api_id id = 0; id < API_COUNT; id++) {
        if (!file->plans[id])
            continue;
        say(doctor, VERDICT_OK, "%s: %s, %zu probes", id == API_LIBC ? "threads" : api_get(id)->title,
            path ?: "?", file->plans[id]->count);
        doctor->runtimes += id != API_LIBC;
    }
}

static void list_mapping(const struct proc_mapping *mapping, void *context)
{
    struct doctor *doctor = context;

    if (!(mapping->protection & PROT_EXEC) || !mapping->file.inode)
        return;
    int fd = mapped_file_open(&mapping->file, doctor->pid);
    if (fd < 0)
        say(doctor, VERDICT_NOTE,
            "%s cannot be opened, and would not be probed. Root can open a deleted file", mapping->file.path);
    list_file(files_adopt(fd, mapping->file.is_program), doctor);
}

static void check_process(struct doctor *doctor, pid_t pid)
{
    int error = has_capability(CAP_SYS_PTRACE) ? 0 : access_may_trace(pid);

    doctor->pid = pid;
    doctor->runtimes = 0;
    g_hash_table_remove_all(doctor->seen);
    if (!error && (error = proc_visit_mappings(pid, list_mapping, doctor)) == -ENOENT)
        error = -ESRCH;
    if (error)
        say(doctor, VERDICT_FAIL, "process %d: %s", pid,
            error == -ESRCH ? "there is none. Check the PID with ps" : "you may not trace it. Use sudo");
    else if (!doctor->runtimes)
        say(doctor, VERDICT_NOTE,
            "process %d maps no GPU runtime yet; one that it loads later would be probed then", pid);
    else
        say(doctor, VERDICT_OK, "process %d: the above would be probed", pid);
}

int command_doctor(int argc, char **argv)
{
    AUTO_OPTIONS struct options options;
    const struct option_group groups[] = {{"Options", pid_options, &options}, {0}};
    g_autoptr(GString) out = g_string_new(NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    struct doctor doctor = {.text = {out, text_wants_colour(stdout)}, .seen = seen};

    options_init(&options);
    int status = options_parse(&options, argc, argv, groups, usage, false);
    if (status >= 0)
        return status;
    if (options.operands[0]) {
        complain("doctor takes no '%s'. For a process, give -p PID", options.operands[0]);
        return STATUS_FAILED;
    }
    check_kernel(&doctor);
    check_tracing(&doctor, &options);
    for (guint i = 0; i < options.pids->len; i++)
        check_process(&doctor, g_array_index(options.pids, pid_t, i));
    if (!options.pids->len) {
        search_libraries(&(struct search){-1, getenv("LD_LIBRARY_PATH"), NULL, true, list_file, &doctor},
                         NULL);
        if (!doctor.runtimes)
            say(&doctor, VERDICT_NOTE,
                "no GPU runtime is on the library path; a program's own copy is found when it is loaded");
    }
    fputs(out->str, stdout);
    return doctor.has_failed;
}

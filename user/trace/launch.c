#include "trace/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/util.h"
#include "model/containers.h"

static bool parse_id(const char *text, guint64 *id)
{
    return text && g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX - 1, id, NULL);
}

static void take_account(struct identity *identity, const struct passwd *account)
{
    identity->uid = account->pw_uid;
    identity->gid = account->pw_gid;
    identity->name = g_strdup(account->pw_name);
    identity->home = g_strdup(account->pw_dir);
    identity->shell = g_strdup(account->pw_shell);
    getgrouplist(identity->name, identity->gid, NULL, &identity->group_count);
    identity->groups = g_new(gid_t, identity->group_count + 1);
    if (getgrouplist(identity->name, identity->gid, identity->groups, &identity->group_count) < 0)
        identity->group_count = 0;
}

bool identity_find(struct identity *identity, const char *user, char **error)
{
    guint64 uid = 0;
    guint64 gid;

    *identity = (struct identity){.uid = geteuid(), .gid = getegid()};
    if (!user && (geteuid() || !parse_id(getenv("SUDO_UID"), &uid)))
        return true;
    const struct passwd *account = !user || parse_id(user, &uid) ? getpwuid((uid_t)uid) : getpwnam(user);
    if (account) {
        take_account(identity, account);
    } else if (user) {
        *error = g_strdup_printf("there is no user '%s'. Give --user a name from `getent passwd`", user);
        return false;
    } else {
        identity->uid = identity->gid = (uid_t)uid;
    }
    if (!user && parse_id(getenv("SUDO_GID"), &gid))
        identity->gid = (gid_t)gid;
    identity->differs = identity->uid != geteuid();
    if (identity->differs && geteuid()) {
        *error = g_strdup_printf("only root can run a command as '%s'. Use sudo, or leave --user out", user);
        return false;
    }
    return true;
}

void identity_clear(struct identity *identity)
{
    g_free(identity->groups);
    g_free(identity->name);
    g_free(identity->home);
    g_free(identity->shell);
}

char **launch_environment(const struct identity *identity, const GPtrArray *settings)
{
    char **environment = g_get_environ();
    const char *setting;

    if (identity->differs && identity->name) {
        environment = g_environ_setenv(environment, "HOME", identity->home, true);
        environment = g_environ_setenv(environment, "USER", identity->name, true);
        environment = g_environ_setenv(environment, "LOGNAME", identity->name, true);
        environment = g_environ_setenv(environment, "SHELL", identity->shell, true);
    }
    FOR_EACH_ITEM(setting, settings) {
        g_autofree char *name = g_strndup(setting, strcspn(setting, "="));
        environment = g_environ_setenv(environment, name, setting + strlen(name) + 1, true);
    }
    return environment;
}

/* Capabilities that were handed to gputrace are for tracing, and would outlive the exec. */
static int drop_privileges(const struct identity *identity)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    if (identity->differs && (setgroups((size_t)identity->group_count, identity->groups) ||
                              setgid(identity->gid) || setuid(identity->uid)))
        return -1;
    if (syscall(SYS_capget, &header, sets))
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
        sets[i].inheritable = 0;
    return (int)syscall(SYS_capset, &header, sets);
}

static __attribute__((noreturn)) void wait_and_exec(int go, int failure, char *const *argv,
                                                    char **environment, const struct identity *identity)
{
    char byte;

    if (TEMP_FAILURE_RETRY(read(go, &byte, 1)) != 1)
        _exit(125);
    environ = environment;
    if (!drop_privileges(identity))
        execvp(argv[0], argv);
    int error = errno;
    _exit(write(failure, &error, sizeof(error)) < 0 || error != ENOENT ? 126 : 127);
}

int launch_prepare(struct launch *launch, char *const *argv, char **environment,
                   const struct identity *identity)
{
    int go[2];
    int failure[2];

    if (pipe2(go, O_CLOEXEC) || pipe2(failure, O_CLOEXEC) || (launch->pid = fork()) < 0)
        return -errno;
    if (!launch->pid) {
        close(go[1]);
        wait_and_exec(go[0], failure[1], argv, environment, identity);
    }
    close(go[0]);
    close(failure[1]);
    launch->go = go[1];
    launch->failure = failure[0];
    return 0;
}

int launch_release(struct launch *launch)
{
    int error = 0;

    /* If the child has been killed, waiting for it tells. */
    if (write(launch->go, "", 1) == 1 &&
        TEMP_FAILURE_RETRY(read(launch->failure, &error, sizeof(error))) != sizeof(error))
        error = 0;
    close_fd(&launch->go);
    close_fd(&launch->failure);
    return error;
}

void launch_cancel(struct launch *launch)
{
    close_fd(&launch->go);
    close_fd(&launch->failure);
    kill(launch->pid, SIGKILL);
    waitpid(launch->pid, NULL, 0);
}

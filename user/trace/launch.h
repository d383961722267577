/* Starts the user's command as it would have started without us. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* Who a command runs as, or who owns the output files. */
struct identity {
    bool differs; /* from our own */
    uid_t uid;
    gid_t gid;
    int group_count;
    gid_t *groups;
    char *name, *home, *shell;
};

/* With a NULL `user`, whoever ran sudo. Returns false, with the reason in `*error`. */
bool identity_find(struct identity *identity, const char *user, char **error);
void identity_clear(struct identity *identity);

/* Our environment, with the user's home and name and then with `settings` ("VAR=VALUE"). */
char **launch_environment(const struct identity *identity, const GPtrArray *settings);

/* A child that waits before its exec. If we die first, it ends without having run anything. */
struct launch {
    pid_t pid;
    int go, failure;
};

/* Call it before anything that the command must not inherit. Returns 0 or -errno. */
int launch_prepare(struct launch *launch, char *const *argv, char **environment,
                   const struct identity *identity);

/* Returns 0 once the command runs, or the errno of its exec. */
int launch_release(struct launch *launch);
void launch_cancel(struct launch *launch);

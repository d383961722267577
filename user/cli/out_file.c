#include "cli/out_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/fsuid.h>

#include "cli/complain.h"

/* Returns what follows the variable, or NULL after complaining. */
static const char *expand_variable(GString *path, const char *at, const char *pattern,
                                   const struct path_context *context)
{
    const char *end = at[2] == '{' ? strchr(at, '}') : NULL;
    g_autofree char *name = end ? g_strndup(at + 3, (size_t)(end - at - 3)) : NULL;
    const char *value = name ? g_environ_getenv(context->environment, name) : NULL;
    bool leads_elsewhere = value && context->is_untrusted && (strchr(value, '/') || *value == '.');

    if (!name)
        complain("%%q in '%s' needs a name in braces, as in %%q{SLURM_PROCID}", pattern);
    else if (!value)
        complain("'%s' needs the variable %s, which is not set. Set it, or pass it through sudo with -E",
                 pattern, name);
    else if (leads_elsewhere)
        complain("the target's %s is '%s', and a target may not choose the folder. Write the path out", name,
                 value);
    else
        g_string_append(path, value);
    return value && !leads_elsewhere ? end + 1 : NULL;
}

static char *expand(const char *pattern, const struct path_context *context)
{
    g_autoptr(GString) path = g_string_new(NULL);

    for (const char *at = pattern; *at;) {
        if (*at != '%') {
            g_string_append_c(path, *at++);
            continue;
        }
        if (at[1] == 'q') {
            if (!(at = expand_variable(path, at, pattern, context)))
                return NULL;
            continue;
        }
        if (at[1] == 'p') {
            g_string_append_printf(path, "%d", context->pid);
        } else if (at[1] == 'h' || at[1] == '%') {
            g_string_append(path, at[1] == 'h' ? g_get_host_name() : "%");
        } else {
            complain("'%s' has a %% that is none of %%p, %%h and %%q{VAR}. Write %%%% for the sign itself",
                     pattern);
            return NULL;
        }
        at += 2;
    }
    return g_string_free(g_steal_pointer(&path), false);
}

static int open_or_create(struct out_file *out)
{
    int fd = open(out->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC | O_NOCTTY, 0666);

    out->was_created = fd >= 0;
    return fd < 0 && errno == EEXIST ? open(out->path, O_WRONLY | O_CLOEXEC | O_NOCTTY) : fd;
}

/* Under sudo, first with the user's own rights. Where those do not reach, root's do, as for any
 * command under sudo. */
static int open_for(struct out_file *out, const struct identity *owner)
{
    if (!owner || !owner->differs)
        return open_or_create(out);
    setfsgid(owner->gid);
    setfsuid(owner->uid);
    int fd = open_or_create(out);
    setfsuid(geteuid());
    setfsgid(getegid());
    if (fd < 0 && (fd = open_or_create(out)) >= 0 && out->was_created && fchown(fd, owner->uid, owner->gid))
        complain("%s stays root's: %s", out->path, g_strerror(errno));
    return fd;
}

void out_file_use_stream(struct out_file *out, FILE *stream, const char *name)
{
    *out = (struct out_file){.file = stream, .path = g_strdup(name)};
}

bool out_file_open(struct out_file *out, const char *pattern, const struct path_context *context)
{
    struct stat status;

    /* These may be files that the command writes too, and must not be emptied. */
    if (!strcmp(pattern, "-") || !strcmp(pattern, "/dev/stdout") || !strcmp(pattern, "/dev/stderr")) {
        out_file_use_stream(out, strcmp(pattern, "/dev/stderr") ? stdout : stderr, "the standard stream");
        return true;
    }
    *out = (struct out_file){.path = expand(pattern, context)};
    if (!out->path)
        return false;
    int fd = open_for(out, context->owner);
    if (fd < 0 || fstat(fd, &status) || !(out->file = fdopen(fd, "w"))) {
        complain("cannot write %s: %s. Name a file in a folder that exists and that you may write to",
                 out->path, g_strerror(errno));
        close_fd(&fd);
        return false;
    }
    out->is_regular = S_ISREG(status.st_mode);
    return true;
}

FILE *out_file_restart(struct out_file *out)
{
    out->has_begun = true;
    if (out->is_regular) {
        rewind(out->file);
        if (ftruncate(fileno(out->file), 0))
            out_file_flush(out);
    }
    return out->file;
}

FILE *out_file_append(struct out_file *out)
{
    return out->has_begun ? out->file : out_file_restart(out);
}

bool out_file_flush(struct out_file *out)
{
    if (!out->has_failed && (fflush(out->file) || ferror(out->file))) {
        out->has_failed = true;
        if (out->file != stderr)
            complain("cannot write %s: %s", out->path, g_strerror(errno));
    }
    return !out->has_failed;
}

bool out_file_is(const struct out_file *out, const struct stat *other)
{
    struct stat own;

    return out->is_regular && !fstat(fileno(out->file), &own) && own.st_dev == other->st_dev &&
           own.st_ino == other->st_ino;
}

/* The command may have put something else under the name, which is not ours to remove. */
static void remove_own(const struct out_file *out)
{
    struct stat named;

    if (!lstat(out->path, &named) && out_file_is(out, &named))
        unlink(out->path);
}

void out_file_discard(struct out_file *out)
{
    out_file_restart(out);
    remove_own(out);
}

void out_file_close(struct out_file *out)
{
    if (out->file && out->was_created && !out->has_begun)
        remove_own(out);
    if (out->file && out->file != stdout && out->file != stderr)
        fclose(out->file);
    g_free(out->path);
    *out = (struct out_file){0};
}

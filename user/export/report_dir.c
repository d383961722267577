#include "export/report_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "cli/complain.h"
#include "model/containers.h"

#define NAME_PATTERN "^gputrace-[0-9]{8}T[0-9]{6}Z-[0-9]+\\.json\\z"
#define DRAFT_NAME ".gputrace-draft"
#define BLOCK_BYTES 4096

struct user {
    uint64_t bytes;
    GQueue files; /* oldest first */
};

struct file {
    char *name;
    uint64_t bytes;
    struct user *user;
    GList link;
};

struct report_dir {
    int fd;
    char *path;
    uint64_t bytes, max_bytes;
    GHashTable *files; /* by name */
    GHashTable *users; /* by uid */
    bool is_failing, has_failed_to_give;
};

static void free_file(void *file)
{
    g_free(((struct file *)file)->name);
    g_free(file);
}

static void remember(struct report_dir *dir, const char *name, uid_t owner, uint64_t bytes)
{
    struct user *user = g_hash_table_lookup(dir->users, GUINT_TO_POINTER(owner));
    struct file *file = g_new(struct file, 1);

    if (!user)
        g_hash_table_insert(dir->users, GUINT_TO_POINTER(owner), user = g_new0(struct user, 1));
    *file = (struct file){g_strdup(name), roundup(MAX(bytes, 1), BLOCK_BYTES), user, {.data = file}};
    g_queue_push_tail_link(&user->files, &file->link);
    g_hash_table_insert(dir->files, file->name, file);
    user->bytes += file->bytes;
    dir->bytes += file->bytes;
}

static void forget(struct report_dir *dir, struct file *file)
{
    g_queue_unlink(&file->user->files, &file->link);
    file->user->bytes -= file->bytes;
    dir->bytes -= file->bytes;
    g_hash_table_remove(dir->files, file->name);
}

/* From whoever holds the most, so that one user's crash loop does not wipe out the others' reports. */
static void make_room(struct report_dir *dir, uint64_t bytes)
{
    while (dir->bytes && dir->bytes + bytes > dir->max_bytes) {
        struct user *largest = NULL;
        struct user *user;
        FOR_EACH_VALUE(user, dir->users)
            largest = !largest || user->bytes > largest->bytes ? user : largest;
        g_assert(largest);
        struct file *oldest = g_queue_peek_head(&largest->files);
        unlinkat(dir->fd, oldest->name, 0);
        forget(dir, oldest);
    }
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Files with other names are not ours, and are never touched. */
static void take_up_earlier_reports(struct report_dir *dir)
{
    g_autoptr(GDir) entries = g_dir_open(dir->path, 0, NULL);
    g_autoptr(GRegex) ours = g_regex_new(NAME_PATTERN, G_REGEX_RAW, 0, NULL);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    const char *name;
    struct stat status;

    while (entries && (name = g_dir_read_name(entries)))
        if (g_regex_match(ours, name, 0, NULL))
            g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, by_name);
    FOR_EACH_ITEM(name, names)
        if (!fstatat(dir->fd, name, &status, AT_SYMLINK_NOFOLLOW) && S_ISREG(status.st_mode))
            remember(dir, name, status.st_uid, (uint64_t)status.st_size);
    make_room(dir, 0);
}

static int open_draft(int folder)
{
    unlinkat(folder, DRAFT_NAME, 0);
    return openat(folder, DRAFT_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static char *check_folder(int fd, const char *path)
{
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return g_strdup_printf(
            "cannot use the folder %s: %s. Give --report-dir a folder, or a new name in one", path,
            g_strerror(errno));
    if (status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        return g_strdup_printf(
            "others may write to %s, and could replace reports. Give --report-dir a folder "
            "that gputrace's user owns, with mode 755",
            path);
    AUTO_CLOSE int trial = open_draft(fd);
    if (trial < 0)
        return g_strdup_printf("cannot write to %s: %s. Give --report-dir another folder", path,
                               g_strerror(errno));
    unlinkat(fd, DRAFT_NAME, 0);
    return NULL;
}

struct report_dir *report_dir_open(const char *path, uint64_t max_bytes, char **error)
{
    bool is_new = !mkdir(path, 0755);
    AUTO_CLOSE int fd = is_new || errno == EEXIST ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

    if ((*error = check_folder(fd, path)))
        return NULL;
    /* Whatever the umask, users must be able to reach their reports. */
    if (is_new)
        fchmod(fd, 0755);
    struct report_dir *dir = g_new(struct report_dir, 1);
    *dir = (struct report_dir){
        .fd = take_fd(&fd),
        .path = g_strdup(path),
        .max_bytes = max_bytes,
        .files = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_file),
        .users = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    take_up_earlier_reports(dir);
    return dir;
}

void report_dir_close(void *context)
{
    g_autofree struct report_dir *dir = context;

    g_hash_table_destroy(dir->files);
    g_hash_table_destroy(dir->users);
    g_free(dir->path);
    close(dir->fd);
}

void report_dir_name(struct parcel *parcel, uint64_t wall_clock_ns, pid_t pid)
{
    time_t seconds = (time_t)(wall_clock_ns / NS_PER_SECOND);
    struct tm utc = {0};

    gmtime_r(&seconds, &utc);
    size_t length = strftime(parcel->name, sizeof(parcel->name), "gputrace-%Y%m%dT%H%M%SZ", &utc);
    snprintf(parcel->name + length, sizeof(parcel->name) - length, "-%d.json", pid);
}

/* A reader sees a whole report or none. */
static int publish(struct report_dir *dir, const struct parcel *parcel)
{
    AUTO_CLOSE int fd = open_draft(dir->fd);
    int error = fd < 0 ? -errno : write_whole(fd, parcel->text);

    if (!error && fchown(fd, parcel->owner, (gid_t)-1) && !dir->has_failed_to_give) {
        dir->has_failed_to_give = true;
        complain("cannot give reports in %s to their users: %s. That needs CAP_CHOWN", dir->path,
                 g_strerror(errno));
    }
    if (!error && (close(take_fd(&fd)) || renameat(dir->fd, DRAFT_NAME, dir->fd, parcel->name)))
        error = -errno;
    if (error)
        unlinkat(dir->fd, DRAFT_NAME, 0);
    return error;
}

bool report_dir_write(void *context, const struct parcel *parcel)
{
    struct report_dir *dir = context;
    uint64_t bytes = roundup(g_bytes_get_size(parcel->text), BLOCK_BYTES);
    int error = bytes > dir->max_bytes ? -EFBIG : 0;

    if (!error) {
        make_room(dir, bytes);
        error = publish(dir, parcel);
    }
    if (error && !dir->is_failing)
        complain("cannot write %s/%s: %s. Check the free space and --report-dir-size", dir->path,
                 parcel->name, g_strerror(-error));
    dir->is_failing = error != 0;
    if (error)
        return false;
    struct file *former = g_hash_table_lookup(dir->files, parcel->name);
    if (former)
        forget(dir, former);
    remember(dir, parcel->name, parcel->owner, bytes);
    return true;
}

#include "helper/files.h"

#include "base/proc.h"
#include "base/util.h"

#define MAX_FILES 512
#define KEEP_NS (30 * NS_PER_SECOND)

static TAILQ_HEAD(file_list, known_file) files = TAILQ_HEAD_INITIALIZER(files);
static size_t file_count;

static bool read_file(struct known_file *file, bool is_program)
{
    struct elf_image image;

    if (elf_image_read(&image, file->fd))
        return false;
    file->roles = library_roles(&image, is_program);
    file->read_as_program = is_program;
    for (enum api_id id = 0; id < API_COUNT; id++)
        if (file->roles & 1u << id && !file->plans[id])
            file->plans[id] = plan_make(&image, api_get(id), is_program);
    return true;
}

static struct known_file *touch(struct known_file *file)
{
    TAILQ_REMOVE(&files, file, by_use);
    TAILQ_INSERT_HEAD(&files, file, by_use);
    file->last_used = monotonic_ns();
    return file;
}

struct known_file *files_adopt(int fd, bool is_program)
{
    AUTO_CLOSE int owned = fd;
    struct known_file *file;
    struct stat status;

    if (owned < 0 || fstat(owned, &status))
        return NULL;
    uint64_t key = file_key(&status);
    for (file = TAILQ_FIRST(&files); file; file = TAILQ_NEXT(file, by_use)) {
        if (file->key != key)
            continue;
        if (is_program && !file->read_as_program)
            read_file(file, true);
        return touch(file);
    }

    if (!(file = malloc(sizeof(*file))))
        return NULL;
    *file = (struct known_file){
        .fd = owned, .key = key, .inode = status.st_ino, .size = (uint64_t)status.st_size};
    if (!read_file(file, is_program)) {
        free(file);
        return NULL;
    }
    take_fd(&owned);
    TAILQ_INSERT_HEAD(&files, file, by_use);
    file_count++;
    return touch(file);
}

struct known_file *files_find(uint64_t inode, uint64_t size)
{
    for (struct known_file *file = TAILQ_FIRST(&files); file; file = TAILQ_NEXT(file, by_use))
        if (file->inode == inode && file->size == size)
            return file;
    return NULL;
}

void files_trim(void)
{
    uint64_t now = monotonic_ns();
    struct known_file *newer;

    for (struct known_file *file = TAILQ_LAST(&files, file_list); file; file = newer) {
        if (file_count <= MAX_FILES && now - file->last_used < KEEP_NS)
            return;
        newer = TAILQ_PREV(file, file_list, by_use);
        if (file->users)
            continue;
        TAILQ_REMOVE(&files, file, by_use);
        file_count--;
        close(file->fd);
        for (enum api_id id = 0; id < API_COUNT; id++)
            free(file->plans[id]);
        free(file);
    }
}

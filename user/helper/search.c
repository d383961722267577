#include "helper/search.h"

#include <limits.h>
#include <string.h>

#include "base/file.h"

#define MAX_LIBRARIES 512
#define MAX_DEPTH 16
#define MAX_CACHE_BYTES (16 << 20)
#define DEFAULT_FOLDERS "/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib"

/* glibc's /etc/ld.so.cache. Strings are offsets from the header. */
#define CACHE_MAGIC "glibc-ld.so.cache1.1"
#define CACHE_FLAGS_X86_64 0x0303

struct cache_header {
    char magic[20];
    uint32_t count, unused[6];
};

struct cache_entry {
    uint32_t flags, name, path, os_version;
    uint64_t hardware;
};

struct walk {
    const struct search *search;
    char *cache;
    size_t cache_size;
    size_t seen_count;
    const struct known_file *seen[MAX_LIBRARIES];
};

/* A file whose dependencies are being found. */
struct requester {
    const struct requester *parent;
    unsigned depth;
    bool has_runpath;
    char folder[PATH_MAX];
    char paths[PATH_MAX];
};

static bool visit(struct walk *walk, const char *path, const struct requester *parent, bool is_program);

static bool try_folders(struct walk *walk, const char *folders, const char *origin, const char *name,
                        const struct requester *requester)
{
    for (size_t length; folders && *folders; folders += length + (folders[length] != '\0')) {
        size_t skip = !strncmp(folders, "$ORIGIN", 7) ? 7 : !strncmp(folders, "${ORIGIN}", 9) ? 9 : 0;
        char path[PATH_MAX];
        length = strcspn(folders, ":;");
        int size = snprintf(path, sizeof(path), "%s%.*s/%s",
                            skip     ? origin
                            : length ? ""
                                     : ".",
                            (int)(length - skip), folders + skip, name);
        if (size < (int)sizeof(path) && visit(walk, path, requester, false))
            return true;
    }
    return false;
}

static bool try_cache(struct walk *walk, const char *name, const struct requester *requester)
{
    const char *start =
        walk->cache ? memmem(walk->cache, walk->cache_size, CACHE_MAGIC, strlen(CACHE_MAGIC)) : NULL;
    size_t size = start ? walk->cache_size - (size_t)(start - walk->cache) : 0;
    struct cache_header header;
    struct cache_entry entry;

    if (size < sizeof(header))
        return false;
    memcpy(&header, start, sizeof(header));
    for (size_t i = 0; i < header.count && sizeof(header) + (i + 1) * sizeof(entry) <= size; i++) {
        memcpy(&entry, start + sizeof(header) + i * sizeof(entry), sizeof(entry));
        if (entry.flags == CACHE_FLAGS_X86_64 && entry.name < size && entry.path < size &&
            !strcmp(start + entry.name, name) && visit(walk, start + entry.path, requester, false))
            return true;
    }
    return false;
}

/* In the order of ld.so(8). */
static bool find(struct walk *walk, const char *name, const struct requester *requester)
{
    if (strchr(name, '/'))
        return visit(walk, name, requester, false);
    for (const struct requester *up = requester; up && !requester->has_runpath; up = up->parent)
        if (!up->has_runpath && try_folders(walk, up->paths, up->folder, name, requester))
            return true;
    return try_folders(walk, walk->search->library_path, requester->folder, name, requester) ||
           (requester->has_runpath &&
            try_folders(walk, requester->paths, requester->folder, name, requester)) ||
           try_cache(walk, name, requester) || try_folders(walk, DEFAULT_FOLDERS, "", name, requester);
}

/* What a program loads without naming it as a dependency. */
static void find_extras(struct walk *walk, const struct requester *program)
{
    AUTO_FREE char *preload = walk->search->preload ? strdup(walk->search->preload) : NULL;

    for (char *rest = preload, *name; (name = strsep(&rest, ": "));)
        if (*name)
            find(walk, name, program);
    for (enum api_id id = 0; id < API_COUNT; id++)
        for (const char *const *name = api_get(id)->sonames;
             *name && (walk->search->with_runtimes || id == API_LIBC); name++)
            find(walk, *name, program);
}

static void read_search_paths(struct requester *self, const struct elf_image *image, const char *path,
                              bool resolve)
{
    const Elf64_Dyn *runpath = elf_image_dynamic(image, DT_RUNPATH);

    self->has_runpath = runpath != NULL;
    if (!elf_image_string(image, runpath ? runpath : elf_image_dynamic(image, DT_RPATH), self->paths,
                          sizeof(self->paths)))
        self->paths[0] = '\0';
    if (!resolve || !realpath(path, self->folder))
        snprintf(self->folder, sizeof(self->folder), "%s", path);
    char *slash = strrchr(self->folder, '/');
    if (slash)
        *slash = '\0';
}

static bool visit(struct walk *walk, const char *path, const struct requester *parent, bool is_program)
{
    struct known_file *file = files_adopt(file_open_regular(walk->search->root, path), is_program);
    struct requester self = {.parent = parent, .depth = parent ? parent->depth + 1 : 0};
    struct elf_image image;

    if (!file)
        return false;
    for (size_t i = 0; i < walk->seen_count; i++)
        if (walk->seen[i] == file)
            return true;
    if (walk->seen_count == MAX_LIBRARIES || self.depth > MAX_DEPTH || elf_image_read(&image, file->fd))
        return true;
    walk->seen[walk->seen_count++] = file;
    walk->search->found(file, walk->search->context);

    read_search_paths(&self, &image, path, is_program && walk->search->root < 0);
    for (size_t i = 0; i < image.dynamic_count; i++) {
        char name[NAME_MAX + 1];
        if (image.dynamic[i].d_tag == DT_NEEDED &&
            elf_image_string(&image, &image.dynamic[i], name, sizeof(name)))
            find(walk, name, &self);
    }
    if (is_program)
        find_extras(walk, &self);
    return true;
}

void search_libraries(const struct search *search, const char *program)
{
    AUTO_CLOSE int fd = file_open_regular(search->root, "/etc/ld.so.cache");
    struct walk walk = {.search = search};
    AUTO_FREE char *cache =
        fd < 0 ? NULL : file_read(MAX_CACHE_BYTES, &walk.cache_size, "/proc/self/fd/%d", fd);

    walk.cache = cache;
    if (!program || !visit(&walk, program, NULL, true))
        find_extras(&walk, &(struct requester){0});
}

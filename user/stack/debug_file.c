#include "stack/debug_file.h"

#include <dlfcn.h>
#include <glib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/file.h"

#define DEBUG_FOLDER "/usr/lib/debug"
#define MAX_CHECKSUMMED_BYTES (4LL << 30)

struct identity {
    struct build_id id;
    bool has_crc;
    uint32_t crc;
};

void debug_file_close(struct debug_file *file)
{
    if (!file)
        return;
    elf_end(file->elf);
    close(file->fd);
    g_free(file->path);
    g_free(file);
}

static bool has_crc(int fd, uint32_t expected)
{
    unsigned char block[1 << 15];
    unsigned long crc = 0;
    struct stat status;

    if (fstat(fd, &status) || status.st_size > MAX_CHECKSUMMED_BYTES)
        return false;
    for (off_t done = 0; done < status.st_size;) {
        ssize_t got = pread(fd, block, sizeof(block), done);
        if (got <= 0)
            return false;
        crc = crc32(crc, block, (unsigned)got);
        done += got;
    }
    return crc == expected;
}

static bool has_identity(const struct debug_file *file, const struct identity *wanted)
{
    struct build_id id = safe_elf_build_id(file->elf);

    if (id.size && wanted->id.size)
        return id.size == wanted->id.size && memcmp(id.bytes, wanted->id.bytes, id.size) == 0;
    return wanted->has_crc && has_crc(file->fd, wanted->crc);
}

/* Takes over `fd`, which may be an error. */
static struct debug_file *accept_file(int fd, const char *path, const struct identity *wanted)
{
    if (fd < 0)
        return NULL;

    struct debug_file *file = g_new(struct debug_file, 1);
    *file = (struct debug_file){fd, safe_elf_open(fd), g_strdup(path)};
    if (file->elf && has_identity(file, wanted))
        return file;
    debug_file_close(file);
    return NULL;
}

/* The first match with DWARF, or else the first with just symbols. A debuglink may well name the
 * stripped file itself, whose build id matches too. */
static struct debug_file *search_paths(int root, const GPtrArray *paths, const struct identity *wanted)
{
    const int roots[] = {root, -1};
    struct debug_file *fallback = NULL;

    for (size_t r = root < 0 ? 1 : 0; r < ARRAY_SIZE(roots); r++) {
        for (size_t i = 0; i < paths->len; i++) {
            const char *path = paths->pdata[i];
            struct debug_file *file = accept_file(file_open_regular(roots[r], path), path, wanted);
            if (file && safe_elf_has_dwarf(file->elf)) {
                debug_file_close(fallback);
                return file;
            }
            if (file && !fallback && safe_elf_section(file->elf, ".symtab"))
                fallback = file;
            else
                debug_file_close(file);
        }
    }
    return fallback;
}

bool debug_file_has_servers(void)
{
    const char *urls = getenv("DEBUGINFOD_URLS");

    return urls && urls[strspn(urls, " ")] != '\0';
}

/* Loaded here rather than linked, because it brings in curl and all that curl needs. */
static int download(const struct build_id *id)
{
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_NODELETE);

    if (!library)
        return -1;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *, const unsigned char *, int, char **) = dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    void *client = begin && find && end ? begin() : NULL;
    int fd = -1;

    if (client) {
        fd = find(client, id->bytes, (int)id->size, NULL);
        end(client);
    }
    dlclose(library);
    return fd;
}

static struct debug_file *find(const struct debug_search *search, const GPtrArray *paths,
                               const struct identity *wanted)
{
    struct debug_file *local = search_paths(search->root, paths, wanted);

    if ((local && safe_elf_has_dwarf(local->elf)) || !search->download || !wanted->id.size ||
        !debug_file_has_servers())
        return local;

    struct debug_file *downloaded = accept_file(download(&wanted->id), NULL, wanted);
    if (!downloaded)
        return local;
    debug_file_close(local);
    return downloaded;
}

static GPtrArray *paths_by_build_id(const struct build_id *id)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    char hex[2 * sizeof(id->bytes) + 1];

    for (size_t i = 0; i < id->size; i++)
        g_snprintf(hex + 2 * i, 3, "%02x", id->bytes[i]);
    if (id->size)
        g_ptr_array_add(paths, g_strdup_printf(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", hex, hex + 2));
    return paths;
}

struct debug_file *debug_file_find(const struct debug_search *search, Elf *elf, const char *path)
{
    struct identity wanted = {.id = safe_elf_build_id(elf)};
    g_autoptr(GPtrArray) paths = paths_by_build_id(&wanted.id);
    struct file_link link;

    if (path && safe_elf_link(elf, ".gnu_debuglink", &link) && link.rest_size >= sizeof(wanted.crc) &&
        !strchr(link.name, '/')) {
        g_autofree char *folder = g_path_get_dirname(path);
        wanted.has_crc = true;
        memcpy(&wanted.crc, link.rest + link.rest_size - sizeof(wanted.crc), sizeof(wanted.crc));
        g_ptr_array_add(paths, g_build_filename(folder, link.name, NULL));
        g_ptr_array_add(paths, g_build_filename(folder, ".debug", link.name, NULL));
        g_ptr_array_add(paths, g_build_filename(DEBUG_FOLDER, folder, link.name, NULL));
    }
    return find(search, paths, &wanted);
}

struct debug_file *debug_file_find_alternate(const struct debug_search *search, Elf *elf, const char *path)
{
    struct file_link link;

    if (!safe_elf_link(elf, ".gnu_debugaltlink", &link))
        return NULL;

    struct identity wanted = {.id = build_id_from(link.rest, link.rest_size)};
    g_autoptr(GPtrArray) paths = paths_by_build_id(&wanted.id);
    if (g_path_is_absolute(link.name)) {
        g_ptr_array_add(paths, g_strdup(link.name));
    } else if (path) {
        g_autofree char *folder = g_path_get_dirname(path);
        g_ptr_array_add(paths, g_build_filename(folder, link.name, NULL));
    }
    return find(search, paths, &wanted);
}

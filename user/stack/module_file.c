#include "stack/module_file.h"

#include <fcntl.h>
#include <string.h>

#include "base/proc.h"
#include "base/util.h"

#define MAX_NOTE_BYTES 4096

struct module_file {
    struct elf_image image;
    int root; /* -1 if it is ours */
    const char *path;
    bool may_download;
    struct symbols *symbols;
    struct cfi *cfi;
};

static char *find_build_id(const uint8_t *notes, size_t size)
{
    Elf64_Nhdr note;

    for (size_t at = 0; at + sizeof(note) <= size;) {
        memcpy(&note, notes + at, sizeof(note));
        size_t name = at + sizeof(note);
        size_t value = name + roundup((size_t)note.n_namesz, 4);
        at = value + roundup((size_t)note.n_descsz, 4);
        if (at > size || note.n_type != NT_GNU_BUILD_ID || note.n_namesz != 4 ||
            memcmp(notes + name, "GNU", 4) != 0)
            continue;
        GString *hex = g_string_new(NULL);
        for (size_t i = 0; i < note.n_descsz; i++)
            g_string_append_printf(hex, "%02x", notes[value + i]);
        return g_string_free(hex, false);
    }
    return NULL;
}

static char *read_build_id(const struct elf_image *image)
{
    uint8_t notes[MAX_NOTE_BYTES];
    char *id = NULL;

    for (size_t i = 0; i < image->segment_count && !id; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        size_t size = MIN(segment->p_filesz, sizeof(notes));
        if (segment->p_type == PT_NOTE && elf_image_copy(image, segment->p_vaddr, notes, size))
            id = find_build_id(notes, size);
    }
    return id;
}

static struct module *add_module(struct catalog *catalog, const struct elf_image *image, uint64_t key,
                                 const char *path)
{
    g_autofree char *build_id = read_build_id(image);
    struct module module = {.key = key, .path = path, .build_id = build_id, .start = UINT64_MAX};

    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type != PT_LOAD)
            continue;
        module.start = MIN(module.start, segment->p_vaddr);
        module.end = MAX(module.end, segment->p_vaddr + segment->p_memsz);
    }
    return module.start < module.end ? catalog_add_module(catalog, &module) : NULL;
}

static int keep_if_foreign(int root)
{
    struct stat theirs;
    struct stat ours;

    if (root < 0 || fstat(root, &theirs) || stat("/", &ours) ||
        (theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino))
        return -1;
    return fcntl(root, F_DUPFD_CLOEXEC, 0);
}

struct module *module_open(struct catalog *catalog, int fd, int root, const char *path, bool is_program)
{
    AUTO_CLOSE int owned = fd;
    struct stat status;

    if (owned < 0 || fstat(owned, &status))
        return NULL;
    struct module *module = catalog_find_module(catalog, file_key(&status));
    if (module && module->file)
        return module;

    g_autofree struct module_file *file = g_new0(struct module_file, 1);
    if (elf_image_read(&file->image, owned))
        return NULL;
    if (!module && !(module = add_module(catalog, &file->image, file_key(&status), path)))
        return NULL;
    module->roles = library_roles(&file->image, is_program);
    take_fd(&owned);
    file->root = keep_if_foreign(root);
    file->path = module->path;
    module->file = g_steal_pointer(&file);
    return module;
}

void module_file_free(struct module_file *file)
{
    if (!file)
        return;
    if (file->symbols)
        symbols_close(file->symbols);
    cfi_close(file->cfi);
    close_fd(&file->root);
    close(file->image.fd);
    g_free(file);
}

void module_close_file(struct module *module)
{
    g_clear_pointer(&module->file, module_file_free);
}

const struct elf_image *module_file_image(const struct module_file *file)
{
    return &file->image;
}

struct symbols *module_file_symbols(struct module_file *file)
{
    if (file && !file->symbols) {
        file->symbols = symbols_open(file->image.fd, file->root, file->path);
        if (file->symbols && file->may_download)
            symbols_allow_download(file->symbols);
    }
    return file ? file->symbols : NULL;
}

const struct cfi_row *module_file_cfi(struct module_file *file, uint64_t address)
{
    if (file && !file->cfi)
        file->cfi = cfi_open(&file->image);
    return file ? cfi_row_at(file->cfi, address) : NULL;
}

bool module_file_allow_download(struct module_file *file)
{
    file->may_download = true;
    return file->symbols && symbols_allow_download(file->symbols);
}

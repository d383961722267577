#include "trace/modules.h"

#include <limits.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/file.h"
#include "stack/module_file.h"

static void announce(struct tracer *tracer, pid_t pid, const struct module *module, uint64_t bias,
                     uint64_t time)
{
    tracer_feed(tracer, &(struct event){EVENT_LOAD, pid, pid, time, .load = {module, bias}});
}

/* If the process has gone with its root folder, the helper may have been quicker. */
static int open_mapped(struct tracer *tracer, pid_t pid, const struct mapped_file *file)
{
    int fd = mapped_file_open(file, pid);

    if (fd >= 0 || !file->size)
        return fd;
    struct request request = {.type = REQUEST_FILE, .file = {file->inode, file->size}};
    int kept = helper_ask(&tracer->helper, &request, REQUEST_BYTES(file));
    return kept > 0 ? kept : fd;
}

static const struct module *open_module(struct tracer *tracer, pid_t pid, const struct mapped_file *file)
{
    AUTO_CLOSE int root = proc_open_root(pid);
    int fd = open_mapped(tracer, pid, file);

    if (fd < 0)
        tracer_report_gap(tracer, pid,
                          "%s could not be opened, so it is not probed and its frames have no names",
                          file->path);
    const struct module *module =
        module_open(tracer->analysis->catalog, fd, root, file->path, file->is_program);
    if (!module && fd >= 0 && file->is_program)
        tracer_report_gap(tracer, pid, "%s is no x86-64 ELF program, so it is not probed", file->path);
    return module;
}

static bool find_bias(const struct module *module, const struct mapped_file *file, uint64_t *bias)
{
    const struct elf_image *image = module_file_image(module->file);
    uint64_t page = (uint64_t)getpagesize();

    for (const Elf64_Phdr *segment = image->segments; segment < image->segments + image->segment_count;
         segment++) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            file->offset >= segment->p_offset / page * page &&
            file->offset < segment->p_offset + segment->p_filesz) {
            *bias = file->start - (segment->p_vaddr - segment->p_offset + file->offset);
            return true;
        }
    }
    return false;
}

void modules_add_file(struct tracer *tracer, pid_t pid, const struct mapped_file *file, uint64_t time)
{
    const struct module *module = open_module(tracer, pid, file);
    uint64_t bias;

    if (module && find_bias(module, file, &bias))
        announce(tracer, pid, module, bias, time);
}

/* Every process has the same vDSO as ours. */
static const struct module *open_vdso(struct catalog *catalog)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    AUTO_CLOSE int copy = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;

    if (copy < 0 || write(copy, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)) < 0)
        return NULL;
    return module_open(catalog, take_fd(&copy), -1, "[vdso]", false);
}

void modules_add_vdso(struct tracer *tracer, pid_t pid, uint64_t address, uint64_t time)
{
    if (!tracer->vdso && (tracer->vdso = open_vdso(tracer->analysis->catalog)))
        ((struct module *)tracer->vdso)->roles |= ROLE_PLUMBING;
    if (tracer->vdso && address)
        announce(tracer, pid, tracer->vdso, address - tracer->vdso->start, time);
}

static void add_loader(struct tracer *tracer, const struct traced *traced, const struct module *program,
                       uint64_t time)
{
    AUTO_CLOSE int root = proc_open_root(traced->pid);
    char path[PATH_MAX];

    if (!traced->loader_base || !elf_image_interpreter(module_file_image(program->file), path, sizeof(path)))
        return;
    const struct module *loader =
        module_open(tracer->analysis->catalog, file_open_regular(root, path), root, path, false);
    if (loader)
        announce(tracer, traced->pid, loader, traced->loader_base, time);
}

void modules_add_mapped(struct tracer *tracer, const struct traced *traced,
                        const struct mapping_record *record)
{
    struct mapped_file file;

    mapped_file_from_record(&file, record);
    if (!file.is_program) {
        modules_add_file(tracer, traced->pid, &file, record->head.time);
        return;
    }
    /* The kernel maps these three itself, and says where in the auxiliary vector. */
    const struct module *program = open_module(tracer, traced->pid, &file);
    if (!program || !traced->program_entry)
        return;
    announce(tracer, traced->pid, program, traced->program_entry - module_file_image(program->file)->entry,
             record->head.time);
    add_loader(tracer, traced, program, record->head.time);
    modules_add_vdso(tracer, traced->pid, traced->vdso, record->head.time);
}

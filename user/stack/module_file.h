/* The open file behind a module. It is kept, so that names resolve after the process has died or
 * the file has been deleted. */
#pragma once

#include "stack/catalog.h"
#include "stack/cfi.h"

struct module_file;

/* Finds or adds the module for `fd`, which it takes. `root` is borrowed, and may be -1.
 * NULL if the file is no x86-64 ELF file. */
struct module *module_open(struct catalog *catalog, int fd, int root, const char *path, bool is_program);
void module_file_free(struct module_file *file);

/* Closes the file of a module that no process maps any more. Names that were looked up stay, and
 * module_open() takes the file back. */
void module_close_file(struct module *module);

const struct elf_image *module_file_image(const struct module_file *file);

/* Each takes NULL, and may return it. */
struct symbols *module_file_symbols(struct module_file *file);
const struct cfi_row *module_file_cfi(struct module_file *file, uint64_t address);

bool module_file_allow_download(struct module_file *file);

/* An ELF file as the dynamic loader sees it: through its program headers, with a few small reads.
 * That is quick enough to race the loader, and works where the section headers are damaged. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ELF_MAX_SEGMENTS 64
#define ELF_MAX_DYNAMIC 256

struct elf_image {
    int fd; /* borrowed */
    uint64_t entry;
    size_t segment_count, dynamic_count;
    Elf64_Phdr segments[ELF_MAX_SEGMENTS];
    Elf64_Dyn dynamic[ELF_MAX_DYNAMIC];
};

typedef void elf_symbol_visitor(const char *name, const Elf64_Sym *symbol, void *context);

/* Returns 0, or -ENOEXEC if the file is no x86-64 program or library. */
int elf_image_read(struct elf_image *image, int fd);

const Elf64_Phdr *elf_image_segment(const struct elf_image *image, uint32_t type);
bool elf_image_file_offset(const struct elf_image *image, uint64_t address, uint64_t *offset);
bool elf_image_copy(const struct elf_image *image, uint64_t address, void *into, size_t size);

/* The string of a DT_NEEDED, DT_RUNPATH or similar entry. */
bool elf_image_string(const struct elf_image *image, const Elf64_Dyn *entry, char *into, size_t size);
const Elf64_Dyn *elf_image_dynamic(const struct elf_image *image, int64_t tag);
bool elf_image_interpreter(const struct elf_image *image, char *into, size_t size);

bool elf_image_exports(const struct elf_image *image, const char *name);
void elf_image_visit_exports(const struct elf_image *image, elf_symbol_visitor *visit, void *context);

/* The defined symbols of .symtab, where a statically linked library shows. */
void elf_image_visit_symtab(const struct elf_image *image, elf_symbol_visitor *visit, void *context);

/* Addresses, each 0 if there is none. */
struct unwind_entry {
    uint64_t fde; /* of the last function that starts at or before the address */
    uint64_t next_function;
};

/* Returns false if the file has no usable .eh_frame_hdr. */
bool elf_image_find_unwind_entry(const struct elf_image *image, uint64_t address, struct unwind_entry *found);

/* How far it is from `address` to the next function that has unwind information; 0 if unknown. */
uint64_t elf_image_function_size(const struct elf_image *image, uint64_t address);

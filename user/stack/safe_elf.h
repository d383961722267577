/* libelf and libdw, set up for a file that may be hostile: it is read and never mapped, so cutting
 * it short raises no SIGBUS; its sections are limited in size; and libdw opens no path that it names. */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>
#include <stdbool.h>

struct build_id {
    size_t size; /* 0 if there is none */
    unsigned char bytes[64];
};

/* A section that names another file: a string, then the bytes that identify that file. */
struct file_link {
    const char *name;
    const unsigned char *rest;
    size_t rest_size;
};

/* Borrows `fd`. NULL unless it is a 64-bit ELF file; elf_end() frees the result. */
Elf *safe_elf_open(int fd);

/* NULL if the section is missing or has no contents. */
Elf_Scn *safe_elf_section(Elf *elf, const char *name);

/* The string at `offset` in the section numbered `table`, or NULL. */
const char *safe_elf_string(Elf *elf, size_t table, size_t offset);

struct build_id safe_elf_build_id(Elf *elf);
struct build_id build_id_from(const void *bytes, size_t size);
bool safe_elf_link(Elf *elf, const char *section, struct file_link *link);

/* The lowest address that holds code. */
uint64_t safe_elf_code_start(Elf *elf);

bool safe_elf_has_dwarf(Elf *elf);

/* Opens the DWARF that describes functions and lines. Other debug sections, the link to an
 * alternate file among them, can no longer be read afterwards. */
Dwarf *safe_elf_dwarf(Elf *elf);

/* Names for the addresses of one ELF file, from its symbols, its DWARF and its separate debug file.
 * Addresses are the file's own virtual addresses. Nothing is read until it is first needed, and a
 * damaged file yields fewer names and no other harm. Strings live as long as the `struct symbols`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SYMBOLS_MAX_INLINED 32

struct source_frame {
    const char *function; /* demangled; NULL if unknown */
    const char *file;     /* NULL if unknown */
    unsigned line;        /* 0 if unknown */
};

struct symbols;

/* `fd` is the file, `root` the root folder of the process that mapped it (or -1), and `path` its
 * path there. The descriptors are borrowed, and must stay open until symbols_close(). */
struct symbols *symbols_open(int fd, int root, const char *path);
void symbols_close(struct symbols *symbols);

/* From now on, also ask the debuginfod servers in DEBUGINFOD_URLS, which can take long.
 * Returns true if that may give names that earlier calls did not. */
bool symbols_allow_download(struct symbols *symbols);

/* The functions that hold the instruction at `address`, innermost inlined one first. Returns how
 * many were written, which is 0 if nothing is known. */
size_t symbols_resolve(struct symbols *symbols, uint64_t address,
                       struct source_frame frames[SYMBOLS_MAX_INLINED]);

/* The function that the code at `address` was compiled into, without reading any DWARF. NULL if unknown. */
const char *symbols_function_at(struct symbols *symbols, uint64_t address);

/* The variable that holds `address`, and how far into it that lies. NULL if unknown. */
const char *symbols_variable_at(struct symbols *symbols, uint64_t address, uint64_t *distance);

/* The address and size of a function or variable that the file defines, by its mangled name. */
bool symbols_find(struct symbols *symbols, const char *name, uint64_t *address, uint64_t *size);

/* The function that the call instruction ending at `return_address` names: directly, through the
 * PLT or through the GOT. NULL for a call through a pointer. This recovers an entry point that
 * left the stack by a tail jump. */
const char *symbols_callee(struct symbols *symbols, uint64_t return_address);

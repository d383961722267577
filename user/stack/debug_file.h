/* Finds the files that hold another file's debug information, and checks that they belong to it. */
#pragma once

#include "stack/safe_elf.h"

struct debug_search {
    int root;      /* the target's root, searched before ours; -1 if there is none */
    bool download; /* ask debuginfod when all else fails */
};

struct debug_file {
    int fd;
    Elf *elf;
    char *path; /* NULL if it was downloaded */
};

/* The separate debug file of `elf`, which lies at `path`, by build id or debuglink. NULL if none. */
struct debug_file *debug_file_find(const struct debug_search *search, Elf *elf, const char *path);

/* The file into which dwz moved the DWARF that `elf` shares with others. NULL if none. */
struct debug_file *debug_file_find_alternate(const struct debug_search *search, Elf *elf, const char *path);

void debug_file_close(struct debug_file *file);

/* Whether the user has named any debuginfod server. */
bool debug_file_has_servers(void);

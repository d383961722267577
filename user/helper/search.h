/* Guesses which files the dynamic loader will map, so that they can be probed beforehand. A wrong
 * guess costs an idle probe; a file that was not guessed is probed when it is mapped. */
#pragma once

#include "helper/files.h"

struct search {
    int root;                 /* the process's root folder, or -1 for ours */
    const char *library_path; /* LD_LIBRARY_PATH, or NULL */
    const char *preload;      /* LD_PRELOAD, or NULL */
    bool with_runtimes;       /* also the GPU runtimes that a dlopen by name would find */
    void (*found)(struct known_file *file, void *context);
    void *context;
};

/* `program` may be NULL, or no ELF file. */
void search_libraries(const struct search *search, const char *program);

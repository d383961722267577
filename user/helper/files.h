/* The files that traced processes map or are expected to, each read once. */
#pragma once

#include <sys/queue.h>

#include "api/library.h"
#include "helper/plan.h"

struct known_file {
    TAILQ_ENTRY(known_file) by_use;
    int fd;
    uint64_t key, inode, size;
    uint64_t last_used;
    unsigned users; /* while there are any, it is kept */
    unsigned roles;
    bool read_as_program;
    struct plan *plans[API_COUNT];
};

/* Takes `fd`, which may be negative. NULL if it is no x86-64 ELF file. */
struct known_file *files_adopt(int fd, bool is_program);

struct known_file *files_find(uint64_t inode, uint64_t size);

/* Closes the files that have long been unused: an open one keeps its disk space and its mount. */
void files_trim(void);

/* What /proc says of a process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "bpf/records.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

/* A file in a process's memory. */
struct mapped_file {
    uint64_t start, length, offset;
    uint64_t inode;
    uint64_t size; /* 0 if unknown */
    bool is_program;
    char path[MAPPING_PATH_BYTES + NAME_BYTES + 1]; /* from the process's root; empty for anonymous memory */
};

struct proc_mapping {
    struct mapped_file file;
    int protection;
    bool shared;
};

typedef void proc_mapping_visitor(const struct proc_mapping *mapping, void *context);

/* Returns 0 or -errno. */
int proc_visit_mappings(pid_t pid, proc_mapping_visitor *visit, void *context);

/* What follows a field's name in /proc/PID/status, or NULL. The caller frees it. */
char *proc_status_field(pid_t pid, const char *field);

/* A number from /proc/PID/status, as "PPid"; -1 if there is none. */
long proc_status_number(pid_t pid, const char *field);

/* A variable of the environment that the process started with, or NULL. The caller frees it. */
char *proc_variable(pid_t pid, const char *name);

/* Returns a descriptor of the process's root folder, or -errno. */
int proc_open_root(pid_t pid);

/* Stops at the first page that is not mapped. Returns the bytes read, or -errno. */
ssize_t proc_read_memory(pid_t pid, uint64_t address, void *into, size_t size);

void mapped_file_from_record(struct mapped_file *file, const struct mapping_record *record);

/* Opens the very file that was mapped, even if its path now leads to another. Returns a descriptor
 * or -errno. */
int mapped_file_open(const struct mapped_file *file, pid_t pid);

/* Names a file's contents, the same way in gputrace and in its helper. */
uint64_t file_key(const struct stat *status);

bool has_capability(int capability);

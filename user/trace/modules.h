/* Opens the files that a process maps as code, and tells the analysis where each lies. */
#pragma once

#include "trace/tracer.h"

void modules_add_mapped(struct tracer *tracer, const struct traced *traced,
                        const struct mapping_record *record);
void modules_add_file(struct tracer *tracer, pid_t pid, const struct mapped_file *file, uint64_t time);
void modules_add_vdso(struct tracer *tracer, pid_t pid, uint64_t address, uint64_t time);

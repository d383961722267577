/* gputrace export: traces until it is told to stop, and serves what it finds. */
#pragma once

#include "cli/options.h"
#include "export/roster.h"

struct export_settings {
    const char *address, *cgroup, *report_dir;
    uint64_t report_dir_bytes;
    bool serves_reports;
    struct roster_settings roster;
};

/* Returns the exit status. */
int exporter_run(const struct options *options, const struct export_settings *settings);

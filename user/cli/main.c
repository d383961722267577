#include <fcntl.h>
#include <string.h>

#include "base/util.h"
#include "cli/commands.h"

/* If a standard stream is closed, no file of ours may take its number. The command finds it closed. */
static void reserve_standard_streams(void)
{
    int fd;

    while ((fd = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO) {
    }
    close_fd(&fd);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(int argc, char **argv);
    } commands[] = {
        {"doctor", command_doctor},
        {"export", command_export},
        {"report", command_report},
    };

    reserve_standard_streams();
    for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(commands); i++)
        if (!strcmp(argv[1], commands[i].name))
            return commands[i].run(argc - 1, argv + 1);
    return command_trace(argc, argv);
}

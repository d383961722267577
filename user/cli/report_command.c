#include "cli/commands.h"
#include "cli/complain.h"

int command_report(UNUSED int argc, char **argv)
{
    complain("%s is not part of this version", argv[0]);
    return STATUS_FAILED;
}

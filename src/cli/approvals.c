#include "cli/commands.h"
#include "cli/report.h"

int command_approvals(const struct args *args)
{
    return EXIT_CORDON;
}

int command_approve(const struct args *args)
{
    return EXIT_CORDON;
}

int command_reject(const struct args *args)
{
    return EXIT_CORDON;
}

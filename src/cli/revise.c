#include "cli/commands.h"
#include "cli/report.h"

int command_policy_set(const struct args *args)
{
    return EXIT_CORDON;
}

int command_allow(const struct args *args)
{
    return EXIT_CORDON;
}

int command_hold(const struct args *args)
{
    return EXIT_CORDON;
}

int command_release(const struct args *args)
{
    return EXIT_CORDON;
}

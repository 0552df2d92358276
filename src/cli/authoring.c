#include "cli/commands.h"
#include "cli/report.h"

int command_policy_trust(const struct args *args)
{
    return EXIT_CORDON;
}

int command_policy_learn(const struct args *args)
{
    return EXIT_CORDON;
}

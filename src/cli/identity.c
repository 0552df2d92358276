#include "cli/commands.h"
#include "cli/report.h"

int command_identity_issue(const struct args *args)
{
    return EXIT_CORDON;
}

int command_identity_bundle(const struct args *args)
{
    return EXIT_CORDON;
}

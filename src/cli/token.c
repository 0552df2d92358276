#include "cli/commands.h"
#include "cli/report.h"

int command_token_create(const struct args *args)
{
    return EXIT_CORDON;
}

int command_token_list(const struct args *args)
{
    return EXIT_CORDON;
}

int command_token_rm(const struct args *args)
{
    return EXIT_CORDON;
}

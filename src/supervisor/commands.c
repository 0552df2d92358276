#include "supervisor/inside.h"

bool commands_prepare(const struct supervisor *sup, const struct policy *next, struct error *err)
{
    return true;
}

bool commands_load(struct supervisor *sup, struct error *err)
{
    return true;
}

#include "supervisor/supervisor.h"

bool commands_load(struct supervisor *sup, struct error *err)
{
    return true;
}

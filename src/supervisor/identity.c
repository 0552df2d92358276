#include "supervisor/supervisor.h"

bool identity_on_frame(struct supervisor *sup, struct frame *frame)
{
    return false;
}

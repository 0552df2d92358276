#include "node/approvals.h"

bool approvals_hear(struct box *box, struct frame *frame)
{
    return false;
}

void approvals_forget(struct box *box)
{
}

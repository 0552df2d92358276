#include "supervisor/supervisor.h"

struct asks *approvals_asks(struct supervisor *sup)
{
    return NULL;
}

void approvals_serve(struct supervisor *sup, int fd, const struct actor *actor)
{
    close(fd);
}

bool approvals_on_frame(struct supervisor *sup, struct frame *frame)
{
    return false;
}

void approvals_greet(struct supervisor *sup)
{
}

void approvals_revise(struct supervisor *sup)
{
}

void approvals_end(struct supervisor *sup)
{
}

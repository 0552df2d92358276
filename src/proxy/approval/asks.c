#include "proxy/approval/asks.h"

struct ask_wait *asks_raise(struct asks *asks, const struct ask *ask,
                            void (*done)(void *owner, const struct ask_answer *answer), void *owner)
{
    return NULL;
}

void ask_wait_free(struct ask_wait *wait)
{
}

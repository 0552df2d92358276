#include "proxy/inward.h"

#include "base/alloc.h"
#include "proxy/socket.h"

struct inward_dial {
    uint32_t id;
    void (*done)(void *owner, int fd);
    void *owner;
    LIST_ENTRY(inward_dial) link;
};

struct inward_dial *inward_dial(struct inward *inward, uint16_t port,
                                void (*done)(void *owner, int fd), void *owner)
{
    struct inward_dial *dial = xnew(struct inward_dial);
    *dial = (struct inward_dial){ ++inward->last_id, done, owner };
    LIST_INSERT_HEAD(&inward->dials, dial, link);
    inward->ask(inward->owner, dial->id, port);
    return dial;
}

void inward_dial_free(struct inward_dial *dial)
{
    if (dial)
        LIST_REMOVE(dial, link);
    free(dial);
}

void inward_answer(struct inward *inward, uint32_t id, int fd)
{
    const struct inward_dial *dial = LIST_FIRST(&inward->dials);
    while (dial && dial->id != id)
        dial = LIST_NEXT(dial, link);
    if (dial)
        dial->done(dial->owner, fd);
    else
        socket_reset(&fd);
}

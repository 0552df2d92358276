#include "node/revision.h"

#include "node/api.h"

bool revision_make(struct node *node, json_t *record, const json_t *change, const json_t *cause,
                   void (*done)(void *owner, const struct error *failure, const json_t *answer),
                   void *owner, struct error *err)
{
    return fail(err, "unsupported", "the compiler cannot revise a policy yet");
}

void revision_disown(struct node *node, const void *owner)
{
}

const struct api_route revision_routes[] = {
    { 0 },
};

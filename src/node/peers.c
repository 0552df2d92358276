#include "node/peers.h"

void peers_note(json_t *record, const struct policy *policy)
{
}

void peers_introduce(struct box *box)
{
}

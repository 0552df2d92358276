/* All that a site says of any path, in the order in which layout.c turns that into mounts. */
#pragma once

#include "driver/layout.h"

/* What the policy says of a path. For one path, the last of these wins. */
enum claim_kind {
    CLAIM_STORE, /* the exception: it goes on top of the winner */
    CLAIM_WORKDIR,
    CLAIM_LINK,
    CLAIM_READ_WRITE,
    CLAIM_READ_ONLY,
    CLAIM_PROTECT,
    CLAIM_OWN, /* a fixed step */
    CLAIM_HOME,
    CLAIM_DENY,
    CLAIM_AGENT, /* a file or a mount that an agent is set up with */
    CLAIM_LENT,
    CLAIM_TRUST,
};

struct claim {
    const char *path;
    enum claim_kind kind;
    struct step step; /* for CLAIM_OWN, CLAIM_LINK, CLAIM_AGENT and the two of trust */
};

/* Set the first two members, and zero the rest. */
struct claims {
    const struct site *site;
    struct layout *layout; /* has the account; its guard is told of what is lent */
    struct buf list;       /* of struct claim: by path, and for one path the winner first */
    struct strv texts;     /* that they borrow */
};

void claims_collect(struct claims *claims);
void claims_free(struct claims *claims);

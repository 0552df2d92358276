/* The node's key: 32 random bytes in STATE/node.key, from which every other is derived. Nothing
 * here starts OpenSSL. */
#pragma once

#include "node/node.h"
#include "record/hash.h"

#define NODE_KEY "node.key"

/* The same for one `purpose` in every node with this state. Makes the key if there is none. */
must_check bool notary_secret(struct node *node, const char *purpose, uint8_t ret[static 32],
                              struct error *err);

/* What seals stored receipts, and what signs those that leave the node. */
struct notary_keys {
    struct hash seal, signing;
};

must_check const struct notary_keys *notary_keys(struct node *node, struct error *err);

/* Without a node, and making nothing. *ret_found is false if this state has no key. */
must_check bool notary_read_keys(const struct dirs *dirs, struct notary_keys *ret, bool *ret_found,
                                 struct error *err);

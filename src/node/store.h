/* The node's records, in SQLite: each sandbox as docs/api.md shows it, what it takes to start it
 * again, and its receipts; and the providers. A commit survives the node's death at once, and a
 * power cut from the next checkpoint on. */
#pragma once

#include "base/json.h"

struct store;

must_check struct store *store_open(const char *state_dir, struct error *err);
void store_close(struct store *store);

/* Moves the write-ahead log into the database once it has grown. That waits for the disk. */
void store_tidy(struct store *store);

/* Adds the sandbox if `recipe` is given, and else updates it; the receipt goes in with it. */
must_check bool store_save(struct store *store, const json_t *sandbox, const json_t *recipe,
                           const json_t *receipt, struct error *err);
must_check bool store_remove(struct store *store, const char *name, struct error *err);

/* Adds or replaces a provider, or with NULL removes it. */
must_check bool store_set_provider(struct store *store, const char *name, const json_t *provider,
                                   struct error *err);

/* Leaves in the files no trace of what was replaced or removed, and waits for the disk. */
must_check bool store_purge(struct store *store, struct error *err);

enum store_query {
    STORE_SANDBOX, /* by name */
    STORE_RECIPE,
    STORE_RECEIPTS,
    STORE_RUNNING, /* these three take no key */
    STORE_PROVIDERS,
    STORE_ALL,
};

/* An array of what was found, oldest first. */
must_check json_t *store_find(struct store *store, enum store_query query, const char *key,
                              struct error *err);

/* The node's records, in SQLite: each sandbox as docs/api.md shows it, what it takes to start it
 * again, and its receipts; the providers; the journal; and items of any other kind. A commit
 * survives the node's death at once, and a power cut from the next checkpoint or store_sync on. */
#pragma once

#include "base/json.h"

struct store;

must_check struct store *store_open(const char *state_dir, struct error *err);
void store_close(struct store *store);

/* One that answers everything with `why`, as any does once it has found its file damaged. */
must_check struct store *store_refusing(const struct error *why);

/* Whether another program has committed since the last call; true the first time. */
bool store_edited(struct store *store);
void store_forget(struct store *store);    /* the pages that it has read */
bool store_has_moved(struct store *store); /* the file is no longer at its path */

/* Moves the write-ahead log into the database once it has grown. That waits for the disk. */
void store_tidy(struct store *store);

/* Waits until every commit so far would outlast a power cut. */
must_check bool store_sync(struct store *store);

enum store_change {
    STORE_ADD,     /* fails with name_taken if the sandbox is there */
    STORE_REPLACE, /* adds or replaces it */
    STORE_UPDATE,  /* keeps its recipe */
};

/* An `entry` is for the journal (node/web/journal.h). It is stored with the change that it tells
 * of, or neither is. */

/* For node/receipts.c: a sandbox and its next receipt, all or nothing. `row` is as in STORE_ROW. */
must_check bool store_commit(struct store *store, enum store_change change, const char *name,
                             const char *row, const char *recipe, const char *head,
                             const char *receipt, const json_t *entry, struct error *err);
must_check bool store_set_heads(struct store *store, const json_t *by_name, struct error *err);

/* The ends that could not be committed yet, as {NAME: {record, ...}}, for node/receipts.c to fill
 * and empty. store_find gives those records, so that none says "running" without a sandbox. */
json_t *store_owed(struct store *store);

must_check bool store_remove(struct store *store, const char *name, const json_t *entry,
                             struct error *err);

/* Adds or replaces a provider, or with NULL removes it. */
must_check bool store_set_provider(struct store *store, const char *name, const json_t *provider,
                                   struct error *err);

/* Leaves in the files no trace of what was replaced or removed, and waits for the disk. */
must_check bool store_purge(struct store *store, struct error *err);

enum store_query {
    STORE_SANDBOX, /* by name */
    STORE_RECIPE,
    STORE_ROW, /* only as text: 1 or 0 for whether it is among STORE_RUNNING, and its record */
    STORE_RECEIPTS,
    STORE_LAST_RECEIPT,
    STORE_HEAD,
    STORE_LOG_END, /* the last audit event that the journal has told of */
    STORE_ENTRY,   /* [number, entry]: the first from that number on, or with no key the last */
    STORE_WITH_ID, /* the records that claim it; this reads them all */
    STORE_RUNNING, /* these four take no key */
    STORE_RECENT,  /* those that run, and the last page's worth */
    STORE_PROVIDERS,
    STORE_ALL, /* only as text: parsed, each takes 12 KB. See store_page. */
};

/* An array of what was found, oldest first. */
must_check json_t *store_find(struct store *store, enum store_query query, const char *key,
                              struct error *err);

/* The next records after *position, which is 0 at first and again after the last page. */
must_check json_t *store_page(struct store *store, json_int_t *position, struct error *err);

/* The same as they are stored, for cursor_string; and one of them as store_page would give it. */
must_check bool store_page_texts(struct store *store, json_int_t *position, struct buf *ret,
                                 struct error *err);
must_check json_t *store_parse_record(const struct store *store, const char *text,
                                      struct error *err);

/* What store_find finds, as it is stored, even if that is not JSON, for cursor_string. */
must_check bool store_find_texts(struct store *store, enum store_query query, const char *key,
                                 struct buf *ret, struct error *err);

/* Adds or replaces an item, or with NULL removes it. */
must_check bool store_put(struct store *store, const char *kind, const char *key,
                          const json_t *item, struct error *err);
must_check bool store_put_noted(struct store *store, const char *kind, const char *key,
                                const json_t *item, const json_t *entry, struct error *err);
must_check bool store_note(struct store *store, const json_t *entry, struct error *err);

/* JSON's null if there is none. */
must_check json_t *store_get(struct store *store, const char *kind, const char *key,
                             struct error *err);

/* An array of the items, oldest first. */
must_check json_t *store_list(struct store *store, const char *kind, struct error *err);

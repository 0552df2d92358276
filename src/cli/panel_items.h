/* What the panel offers: a sandbox's pending asks, then its latest refusals. Each item carries the
 * very request that decides it, so a key acts on what was shown and on nothing that came later. */
#pragma once

#include "base/json.h"

struct panel_item {
    bool is_ask;
    struct strv lines; /* escaped. The first sums it up. */
    json_t *source;    /* as the node gave it */
};

struct panel_items {
    const char *sandbox;
    struct panel_item *items;
    size_t count, asks;
};

/* Replaces the items. After a failure there are none. */
must_check bool panel_items_load(struct panel_items *list, struct error *err);
void panel_items_free(struct panel_items *list);

/* Appends the keys that decide `item`, with what each does. */
void panel_item_describe_keys(const struct panel_item *item, struct buf *out);

/* False if `key` means nothing for this item. Else *ret_done says whether the node agreed, and
 * `outcome` is given a line about it. */
bool panel_item_decide(const struct panel_items *list, const struct panel_item *item, unsigned key,
                       bool *ret_done, struct buf *outcome);

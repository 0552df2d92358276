/* Values by name, of which the least recently used makes way. It is searched once for a handshake,
 * beside which a walk down the list is nothing. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

struct cache {
    TAILQ_HEAD(cache_entries, cache_entry) entries;
    size_t count, limit;
    void (*release)(void *value);
};

void cache_init(struct cache *cache, size_t limit, void (*release)(void *value));
void cache_clear(struct cache *cache);

/* Borrowed until the next cache_put; NULL if there is none. */
void *cache_get(struct cache *cache, const char *name);

/* Takes over `value`, in place of any that `name` had. */
void cache_put(struct cache *cache, const char *name, void *value);

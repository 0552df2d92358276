#include "tls/cache.h"

#include <string.h>

#include "base/alloc.h"

struct cache_entry {
    TAILQ_ENTRY(cache_entry) link;
    void *value;
    char name[];
};

void cache_init(struct cache *cache, size_t limit, void (*release)(void *value))
{
    *cache = (struct cache){ .limit = limit, .release = release };
    TAILQ_INIT(&cache->entries);
}

static void drop(struct cache *cache, struct cache_entry *entry)
{
    TAILQ_REMOVE(&cache->entries, entry, link);
    cache->count--;
    cache->release(entry->value);
    free(entry);
}

void cache_clear(struct cache *cache)
{
    for (struct cache_entry *entry = TAILQ_FIRST(&cache->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        drop(cache, entry);
    }
}

static struct cache_entry *find(const struct cache *cache, const char *name)
{
    struct cache_entry *entry = TAILQ_FIRST(&cache->entries);
    while (entry && strcmp(entry->name, name) != 0)
        entry = TAILQ_NEXT(entry, link);
    return entry;
}

void *cache_get(struct cache *cache, const char *name)
{
    struct cache_entry *entry = find(cache, name);
    if (!entry)
        return NULL;
    TAILQ_REMOVE(&cache->entries, entry, link);
    TAILQ_INSERT_HEAD(&cache->entries, entry, link);
    return entry->value;
}

void cache_put(struct cache *cache, const char *name, void *value)
{
    size_t size = strlen(name) + 1;
    struct cache_entry *old = find(cache, name), *entry = xcalloc(1, sizeof *entry + size);
    memcpy(entry->name, name, size);
    entry->value = value;
    TAILQ_INSERT_HEAD(&cache->entries, entry, link);
    cache->count++;
    if (old || cache->count > cache->limit)
        drop(cache, old ?: TAILQ_LAST(&cache->entries, cache_entries));
}

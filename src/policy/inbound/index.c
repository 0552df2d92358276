#include "policy/inbound/index.h"

#include <sys/param.h>

#include "base/alloc.h"

static size_t add_folded(char *key, size_t len, struct cursor text)
{
    size_t count = MIN(text.len, INDEX_KEY_BYTES - len);
    for (size_t i = 0; i < count; i++)
        key[len + i] = (char)(text.data[i] | ((uint8_t)(text.data[i] - 'A') < 26) << 5);
    return len + count;
}

static struct index_item spell(char room[static INDEX_KEY_BYTES], struct cursor head,
                               struct cursor tail)
{
    size_t len = add_folded(room, 0, head);
    if (tail.data)
        len = add_folded(room, add_folded(room, len, (struct cursor)CURSOR_OF(":")), tail);
    return (struct index_item){ room, len, SIZE_MAX };
}

void index_add(struct index *index, struct cursor head, struct cursor tail, void *value)
{
    char room[INDEX_KEY_BYTES];
    size_t len = spell(room, head, tail).len, count = index->count++;
    if ((count & (count - 1)) == 0)
        index->items = xreallocarray(index->items, MAX(1, 2 * count), sizeof *index->items);
    index->items[count] = (struct index_item){ xstrndup(room, len), len, count, value };
}

/* Of equal keys, the one that was added first comes last, and so is found first. */
static int compare_items(const void *left, const void *right)
{
    const struct index_item *a = left, *b = right;
    return strcmp(a->key, b->key) ?: (a->order < b->order) - (a->order > b->order);
}

/* Whatever starts a text also starts every key that sorts between the two. */
static const struct index_item *nearest_start(const struct index_item *from,
                                              const struct index_item *text)
{
    while (from && (from->len > text->len || memcmp(from->key, text->key, from->len) != 0))
        from = from->parent;
    return from;
}

void index_seal(struct index *index)
{
    if (index->count > 1)
        qsort(index->items, index->count, sizeof *index->items, compare_items);
    for (size_t i = 1; i < index->count; i++)
        index->items[i].parent = nearest_start(&index->items[i - 1], &index->items[i]);
}

const struct index_item *index_find(const struct index *index, struct cursor head,
                                    struct cursor tail)
{
    if (index->count == 0)
        return NULL;
    char room[INDEX_KEY_BYTES];
    struct index_item text = spell(room, head, tail);
    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        size_t middle = (low + high) / 2;
        const struct index_item *item = &index->items[middle];
        int order = memcmp(item->key, room, MIN(item->len, text.len));
        if (order < 0 || (order == 0 && item->len <= text.len))
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? nearest_start(&index->items[low - 1], &text) : NULL;
}

void index_free(struct index *index, void (*free_value)(void *value))
{
    for (size_t i = 0; i < index->count; i++) {
        free_value(index->items[i].value);
        free(index->items[i].key);
    }
    free(index->items);
    *index = (struct index){ 0 };
}

#include "base/strv.h"

#include <string.h>

#include "base/alloc.h"

void strv_free(struct strv *list)
{
    for (size_t i = 0; i < list->len; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strv){ 0 };
}

void strv_add_owned(struct strv *list, char *text)
{
    /* Doubles whenever the length reaches a power of two, so no capacity needs keeping. */
    if ((list->len & (list->len - 1)) == 0)
        list->items = xreallocarray(list->items, 2 * list->len + 2, sizeof(char *));
    list->items[list->len++] = text;
    list->items[list->len] = NULL;
}

void strv_add(struct strv *list, const char *text)
{
    strv_add_owned(list, xstrdup(text));
}

void strv_add_all(struct strv *list, const struct strv *more)
{
    strv_foreach (item, more)
        strv_add(list, item);
}

void strv_add_words(struct strv *list, const char *const *words)
{
    while (*words)
        strv_add(list, *words++);
}

bool strv_contains(const struct strv *list, const char *text)
{
    strv_foreach (item, list)
        if (strcmp(item, text) == 0)
            return true;
    return false;
}

bool strv_sets(const struct strv *env, const char *variable)
{
    size_t len = strcspn(variable, "=") + 1;
    strv_foreach (other, env)
        if (strncmp(other, variable, len) == 0)
            return true;
    return false;
}

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strv_sort_unique(struct strv *list)
{
    if (list->len < 2)
        return;
    qsort(list->items, list->len, sizeof(char *), compare);
    size_t kept = 1;
    for (size_t i = 1; i < list->len; i++) {
        if (strcmp(list->items[i], list->items[kept - 1]) == 0)
            free(list->items[i]);
        else
            list->items[kept++] = list->items[i];
    }
    list->items[list->len = kept] = NULL;
}

void buf_put_strv(struct buf *buf, const struct strv *list)
{
    buf_put_u32(buf, (uint32_t)list->len);
    strv_foreach (item, list)
        buf_put_string(buf, item);
}

bool cursor_strv(struct cursor *in, struct strv *list)
{
    uint32_t count;
    if (!cursor_u32(in, &count))
        return false;
    for (const char *item; count > 0; count--) {
        if (!cursor_string(in, &item))
            return false;
        strv_add(list, item);
    }
    return true;
}

#include "policy/canonical.h"

#include <string.h>

#include "base/alloc.h"

/* Section 3.2.2.2: only what must be escaped is, in the short form where there is one. */
static void write_string(struct buf *out, const char *text)
{
    static const char meant[] = "\"\\\b\f\n\r\t", written[] = "\"\\bfnrt";
    buf_add(out, "\"", 1);
    for (;; text++) {
        size_t plain = 0;
        while ((uint8_t)text[plain] >= ' ' && text[plain] != '"' && text[plain] != '\\')
            plain++;
        buf_add(out, text, plain);
        text += plain;
        if (!*text)
            break;
        const char *known = strchr(meant, *text);
        if (known)
            buf_printf(out, "\\%c", written[known - meant]);
        else
            buf_printf(out, "\\u%04x", (unsigned)*text);
    }
    buf_add(out, "\"", 1);
}

/* Section 3.2.3 sorts by UTF-16 code units. That is UTF-8's order, except that U+E000 to U+FFFF,
 * which start with these two bytes, come after the characters that need a surrogate pair. */
static int rank(char byte)
{
    return (uint8_t)byte + ((uint8_t)byte == 0xee || (uint8_t)byte == 0xef ? 0x100 : 0);
}

static int compare_keys(const void *left, const void *right)
{
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    for (; *a && *a == *b; a++)
        b++;
    return rank(*a) - rank(*b);
}

static void write_object(struct buf *out, const json_t *object)
{
    scoped_free const char **keys = xcalloc(json_object_size(object) + 1, sizeof(char *));
    size_t count = 0;
    const char *key;
    const json_t *member;
    json_object_foreach ((json_t *)object, key, member)
        keys[count++] = key;
    qsort(keys, count, sizeof(char *), compare_keys);

    buf_add(out, "{", 1);
    for (size_t i = 0; i < count; i++) {
        buf_add(out, ",", i > 0);
        write_string(out, keys[i]);
        buf_add(out, ":", 1);
        canonical_write(out, json_object_get(object, keys[i]));
    }
    buf_add(out, "}", 1);
}

static void write_array(struct buf *out, const json_t *array)
{
    buf_add(out, "[", 1);
    for (size_t i = 0; i < json_array_size(array); i++) {
        buf_add(out, ",", i > 0);
        canonical_write(out, json_array_get(array, i));
    }
    buf_add(out, "]", 1);
}

void canonical_write(struct buf *out, const json_t *value)
{
    if (json_is_object(value))
        write_object(out, value);
    else if (json_is_array(value))
        write_array(out, value);
    else if (json_is_string(value))
        write_string(out, json_string_value(value));
    else
        json_write(out, value);
}

struct spelt {
    const char *spelling;
    json_t *item;
};

static int compare_spellings(const void *a, const void *b)
{
    return strcmp(((const struct spelt *)a)->spelling, ((const struct spelt *)b)->spelling);
}

void canonical_sort(json_t *array)
{
    size_t count = json_array_size(array);
    if (count < 2)
        return;
    scoped_buf struct buf spellings = { 0 };
    scoped_free struct spelt *all = xcalloc(count, sizeof *all);
    for (size_t i = 0; i < count; i++) {
        all[i].item = json_incref(json_array_get(array, i));
        canonical_write(&spellings, all[i].item);
        buf_put_string(&spellings, "");
    }
    for (size_t i = 0, at = 0; i < count; at += strlen(all[i++].spelling) + 1)
        all[i].spelling = spellings.data + at;
    qsort(all, count, sizeof *all, compare_spellings);
    json_array_clear(array);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || compare_spellings(&all[i - 1], &all[i]) != 0)
            json_array_append(array, all[i].item);
        json_decref(all[i].item);
    }
}

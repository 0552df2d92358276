#include "backend/kubernetes/object.h"

json_t *object_dig(const json_t *object, const char *const *keys)
{
    json_t *member = json_object_get(object, *keys);
    return keys[1] ? object_dig(member, keys + 1) : member;
}

json_t *object_find(const json_t *list, const char *key, const char *text)
{
    size_t i;
    json_t *item;
    json_array_foreach (list, i, item)
        if (json_member_is(item, key, text))
            return item;
    return NULL;
}

double object_quantity(const json_t *quantity)
{
    static const struct {
        const char *suffix;
        double factor;
    } units[] = {
        { "n", 1e-9 },    { "u", 1e-6 },    { "m", 1e-3 },    { "", 1 },
        { "k", 1e3 },     { "M", 1e6 },     { "G", 1e9 },     { "T", 1e12 },
        { "P", 1e15 },    { "E", 1e18 },    { "Ki", 0x1p10 }, { "Mi", 0x1p20 },
        { "Gi", 0x1p30 }, { "Ti", 0x1p40 }, { "Pi", 0x1p50 }, { "Ei", 0x1p60 },
    };
    const char *text = json_string_value(quantity) ?: "";
    char *suffix;
    double number = strtod(text, &suffix);
    size_t len = (size_t)(suffix - text);
    /* strtod also reads spaces, hexadecimal and words. An exponent takes the place of a unit. */
    if (len == 0 || strspn(text, "+-.0123456789eE") < len || (strcspn(text, "eE") < len && *suffix))
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(units); i++)
        if (strcmp(suffix, units[i].suffix) == 0 && number * units[i].factor < 0x1p62)
            return number * units[i].factor;
    return -1;
}

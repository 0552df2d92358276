#include "node/web/query.h"

#include "base/alloc.h"
#include "base/text.h"
#include "protocol/target.h"

#define MAX_NUMBER (INT64_MAX / 2)

bool query_check(const struct call *call, const char *known, struct error *err)
{
    struct cursor query = cursor_of(call->query), name, value;
    while (target_query_next(&query, &name, &value)) {
        scoped_free char *word = xstrndup(name.data, name.len);
        if (word[0] && !query_admits(known, word)) {
            error_set(err, "bad_request", "this route has no parameter '%.64s'", word);
            return fail_hint(err, "it has %s", known);
        }
    }
    return true;
}

char *query_get(const struct call *call, const char *name)
{
    struct cursor query = cursor_of(call->query), found, value;
    while (target_query_next(&query, &found, &value)) {
        if (!cursor_equal_folded(found, cursor_of(name)))
            continue;
        scoped_free char *room = xcalloc(value.len + 1, 1);
        value = target_query_decode(value, room);
        return xstrndup(value.data ?: "", value.len);
    }
    return NULL;
}

bool query_admits(const char *list, const char *word)
{
    for (size_t len; list; list += len + 1) {
        len = strcspn(list, ",");
        if (len == strlen(word) && strncasecmp(list, word, len) == 0)
            return true;
        if (!list[len])
            return false;
    }
    return true;
}

size_t query_numbers(const char *text, json_int_t *ret, size_t most)
{
    size_t count = 0;
    scoped_free char *copy = xstrdup(text);
    for (char *rest = copy; rest; count++) {
        uint64_t number;
        if (count == most || !text_to_number(strsep(&rest, "-"), MAX_NUMBER, &number))
            return 0;
        ret[count] = (json_int_t)number;
    }
    return count;
}

bool query_refuse(struct error *err, const char *name, const char *hint)
{
    error_set(err, "bad_request", "the parameter `%s` is not as it must be", name);
    return fail_hint(err, "%s", hint);
}

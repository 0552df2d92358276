#include "inbound/lists.h"

#include "protocol/json_scan.h"

static const struct list {
    const char *member, *key, *use;
} lists[] = {
    { "tools", "name", "tools/call" },
    { "prompts", "name", "prompts/get" },
    { "resources", "uri", "resources/read" },
    { "resourceTemplates", "uriTemplate", "resources/read" },
};

/* Whatever is not replaced is copied as the server wrote it. */
struct filter {
    const struct admission *admission;
    const char *copied; /* up to here */
    struct buf *out;
};

static void replace(struct filter *filter, struct cursor old, const char *text, size_t len)
{
    buf_add(filter->out, filter->copied, (size_t)(old.data - filter->copied));
    buf_add(filter->out, text, len);
    filter->copied = old.data + old.len;
}

static bool string_is(const struct json_span *string, const char *word)
{
    scoped_free char *room = json_scan_room(string);
    return cursor_is(json_scan_string(string, room), word);
}

static bool is_shown(const struct filter *filter, const struct list *list, struct cursor item)
{
    bool shown = false;
    for (struct json_span key, value; json_scan_member(&item, &key, &value);) {
        if (!string_is(&key, list->key))
            continue;
        scoped_free char *room = json_scan_room(&value);
        shown = value.kind == JSON_KIND_STRING &&
                admission_may_use(filter->admission, list->use, json_scan_string(&value, room));
        if (!shown)
            break;
    }
    return shown;
}

static void filter_list(struct filter *filter, const struct list *list, struct cursor array)
{
    scoped_buf struct buf kept = { 0 };
    bool dropped = false;
    struct cursor rest = array;
    buf_add_text(&kept, "[");
    for (struct json_span item; json_scan_element(&rest, &item);) {
        if (!is_shown(filter, list, item.text)) {
            dropped = true;
            continue;
        }
        buf_add(&kept, ",", kept.len > 1);
        buf_add(&kept, item.text.data, item.text.len);
    }
    buf_add_text(&kept, "]");
    if (dropped)
        replace(filter, array, kept.data, kept.len);
}

/* What depends on the caller must not be served to another from a shared cache. */
static void filter_result(struct filter *filter, struct cursor result)
{
    for (struct json_span key, value; json_scan_member(&result, &key, &value);) {
        if (string_is(&key, "cacheScope") && !cursor_is(value.text, "\"private\""))
            replace(filter, value.text, "\"private\"", strlen("\"private\""));
        for (size_t i = 0; value.kind == JSON_KIND_ARRAY && i < ARRAY_LEN(lists); i++)
            if (string_is(&key, lists[i].member))
                filter_list(filter, &lists[i], value.text);
    }
}

static void filter_message(struct filter *filter, struct cursor message)
{
    for (struct json_span key, value; json_scan_member(&message, &key, &value);)
        if (value.kind == JSON_KIND_OBJECT && string_is(&key, "result"))
            filter_result(filter, value.text);
}

static bool may_hold_list(struct cursor text)
{
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        size_t len = strlen(lists[i].member);
        for (struct cursor rest = text; cursor_skip_past(&rest, lists[i].member);)
            if (rest.data - text.data > (ptrdiff_t)len && rest.data[-(ptrdiff_t)len - 1] == '"' &&
                cursor_take(&rest, "\""))
                return true;
    }
    return false;
}

bool lists_filter(const struct admission *admission, struct cursor text, struct buf *changed,
                  struct error *err)
{
    struct json_span whole;
    struct error why;
    if (!json_scan(text, NULL, 1, &whole, &why)) {
        if (!may_hold_list(text))
            return true;
        error_set(err, "reply_unreadable", "the service's list cannot be filtered: %.900s",
                  why.message);
        return fail_hint(err, "Have the server send strict JSON in UTF-8.");
    }
    struct filter filter = { admission, text.data, changed };
    struct cursor rest = whole.text;
    filter_message(&filter, whole.text);
    for (struct json_span message; json_scan_element(&rest, &message);)
        filter_message(&filter, message.text);
    if (filter.copied != text.data)
        buf_add(changed, filter.copied, (size_t)(text.data + text.len - filter.copied));
    return true;
}

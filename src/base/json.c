#include "base/json.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

json_t *json_parse(struct cursor text, struct error *err)
{
    json_error_t fault;
    json_t *value = json_loadb(text.len ? text.data : "", text.len, JSON_REJECT_DUPLICATES, &fault);
    if (!value)
        error_set(err, "bad_request", "malformed JSON at byte %d: %s", fault.position, fault.text);
    return value;
}

static int append(const char *bytes, size_t len, void *out)
{
    buf_add(out, bytes, len);
    return 0;
}

void json_write(struct buf *out, const json_t *value)
{
    json_dump_callback(value, append, out, JSON_COMPACT | JSON_ENCODE_ANY);
}

json_t *json_read_file(const char *path, size_t limit)
{
    struct error unheard;
    scoped_buf struct buf text = { 0 };
    return file_read(AT_FDCWD, path, limit, &text) ? json_parse(buf_view(&text), &unheard) : NULL;
}

bool json_write_file(const char *path, const char *draft, const json_t *value)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, value);
    return file_write(AT_FDCWD, draft, 0600, text.data, text.len) && rename(draft, path) == 0;
}

const char *json_get_string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

json_int_t json_get_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool json_get_bool(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

bool json_member_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(json_get_string(object, key) ?: "", text) == 0;
}

bool json_array_holds(const json_t *array, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), value))
            return true;
    return false;
}

json_t *json_values_by_key(const json_t *object)
{
    const char *key;
    json_t *value, *list = json_array();
    scoped_strv struct strv keys = { 0 };
    json_object_foreach ((json_t *)object, key, value)
        strv_add(&keys, key);
    strv_sort_unique(&keys);
    strv_foreach (name, &keys)
        json_array_append(list, json_object_get(object, name));
    return list;
}

struct cursor json_view(const json_t *string)
{
    return (struct cursor){ json_string_value(string), json_string_length(string) };
}

json_t *json_from_bytes(const char *bytes)
{
    json_t *value = json_string(bytes);
    if (value)
        return value;
    value = json_array();
    for (; *bytes; bytes++)
        json_array_append_new(value, json_integer((uint8_t)*bytes));
    return value;
}

char *json_to_bytes(const json_t *value)
{
    if (json_is_string(value))
        return xstrdup(json_string_value(value));
    if (!json_is_array(value))
        return NULL;
    scoped_free char *bytes = xcalloc(json_array_size(value) + 1, 1);
    for (size_t i = 0; i < json_array_size(value); i++) {
        json_int_t byte = json_integer_value(json_array_get(value, i));
        if (byte < 1 || byte > 255)
            return NULL;
        bytes[i] = (char)byte;
    }
    return move_ptr(&bytes);
}

json_t *json_from_strv(const struct strv *list)
{
    json_t *array = json_array();
    strv_foreach (item, list)
        json_array_append_new(array, json_from_bytes(item));
    return array;
}

bool json_to_strv(const json_t *array, struct strv *list)
{
    if (array && !json_is_array(array))
        return false;
    for (size_t i = 0; i < json_array_size(array); i++) {
        char *item = json_to_bytes(json_array_get(array, i));
        if (!item)
            return false;
        strv_add_owned(list, item);
    }
    return true;
}

json_t *json_escaped(const char *text)
{
    scoped_free char *escaped = text_escaped(text);
    return json_string(escaped);
}

json_t *json_from_error(const struct error *err)
{
    const char *hint = err->hint[0] ? err->hint
                       : strcmp(err->code, "bad_request") == 0
                           ? "correct the request"
                           : "run `cordon doctor` to check this machine";
    json_t *object = json_pack("{s:s, s:o, s:o}", "code", err->code, "message",
                               json_escaped(err->message), "hint", json_escaped(hint));
    if (err->file[0]) {
        json_object_set_new(object, "file", json_escaped(err->file));
        json_object_set_new(object, "line", json_integer(err->line));
        json_object_set_new(object, "column", json_integer(err->column));
    }
    return object;
}

void json_to_error(const json_t *object, struct error *ret)
{
    error_set(ret, json_get_string(object, "code") ?: "internal", "%s",
              json_get_string(object, "message") ?: "an error without a message");
    error_set_hint(ret, "%s", json_get_string(object, "hint") ?: "");
    error_set_position(ret, json_get_string(object, "file") ?: "",
                       (unsigned)json_get_integer(object, "line"),
                       (unsigned)json_get_integer(object, "column"));
}

/* The scanner against jansson: both accept the same texts, and find the same members in them. */
#include "base/alloc.h"
#include "base/json.h"
#include "protocol/json_scan.h"

enum {
    ROOT,
    A,
    B,
    B_KEY,
    COUNT
};

static const struct json_pick picks[COUNT] = {
    [A] = JSON_PICK(ROOT, "a"),
    [B] = JSON_PICK(ROOT, "b"),
    [B_KEY] = JSON_PICK(B, "key"),
};

static void require(bool holds)
{
    if (!holds)
        abort();
}

static json_t *load(struct cursor text, size_t flags, json_error_t *error)
{
    return json_loadb(text.data, text.len,
                      flags | JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, error);
}

static void compare(const struct json_span *span, const json_t *expected)
{
    require((span->kind == JSON_KIND_ABSENT) == !expected);
    if (!expected)
        return;
    scoped_json json_t *value = load(span->text, 0, NULL);
    require(json_equal(value, expected));
    require((span->kind == JSON_KIND_STRING) == json_is_string(value));
    require((span->kind == JSON_KIND_OBJECT) == json_is_object(value));
    require((span->kind == JSON_KIND_ARRAY) == json_is_array(value));
    if (span->kind == JSON_KIND_STRING) {
        scoped_free char *room = xcalloc(span->text.len, 1);
        require(
            cursor_equal(json_scan_string(span, room),
                         (struct cursor){ json_string_value(value), json_string_length(value) }));
    } else if (span->kind == JSON_KIND_ARRAY) {
        struct cursor rest = span->text;
        size_t count = 0;
        for (struct json_span element; json_scan_element(&rest, &element);)
            compare(&element, json_array_get(value, count++));
        require(count == json_array_size(value));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor text = { (const char *)data, size };
    struct json_span spans[COUNT];
    struct error err;
    json_error_t error;
    scoped_json json_t *tree = load(text, 0, &error);
    bool valid = json_scan(text, picks, 1, spans, &err);
    /* Where jansson departs from RFC 8259: it lacks huge numbers and NUL in keys, and it passes
     * over a NUL byte that follows a number or a literal. */
    if (memchr(data, '\0', size)) {
        require(!valid);
        return 0;
    }
    if (!tree && (json_error_code(&error) == json_error_numeric_overflow ||
                  json_error_code(&error) == json_error_null_byte_in_key))
        return 0;
    require(valid == (tree != NULL) || (!valid && strcmp(err.code, "json_too_large") == 0));
    if (!json_scan(text, picks, COUNT, spans, &err)) {
        if (strstr(err.message, "is repeated"))
            require(!load(text, JSON_REJECT_DUPLICATES, NULL));
        require(!valid || strcmp(err.code, "json_malformed") != 0);
        return 0;
    }
    require(valid);
    compare(&spans[ROOT], tree);
    compare(&spans[A], json_object_get(tree, "a"));
    compare(&spans[B_KEY], json_object_get(json_object_get(tree, "b"), "key"));
    return 0;
}

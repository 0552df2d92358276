/* A canonical target is its own canonical form, and leaves a server nothing to resolve. */
#include "base/alloc.h"
#include "protocol/target.h"

static void require(bool holds)
{
    if (!holds)
        abort();
}

static void check_path(struct cursor path)
{
    static const char *const never[] = { "//",  "/./",    "/../",   ";",     "\\",
                                         "%2E", "/..%2F", "/..%3B", "%2F../" };
    require(path.len > 0 && path.data[0] == '/');
    scoped_free char *text =
        xasprintf("%.*s%s", (int)path.len, path.data, path.data[path.len - 1] == '/' ? "" : "/");
    for (size_t i = 0; i < ARRAY_LEN(never); i++)
        require(!strstr(text, never[i]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor raw = { (const char *)data, size }, name, value;
    scoped(target_free) struct target first = { 0 }, second = { 0 }, matched = { 0 };
    struct error err;
    if (!target_canonicalize(raw, true, &first, &err) || cursor_is(raw, "*"))
        return 0;
    check_path(first.path);
    require(target_canonicalize(first.text, true, &second, &err));
    require(cursor_equal(first.text, second.text) && cursor_equal(first.path, second.path));
    require(cursor_equal(first.query,
                         (struct cursor){ raw.data + size - first.query.len, first.query.len }));
    require(target_canonicalize(first.path, true, &matched, &err));
    require(cursor_equal(matched.text, first.path));

    scoped_free char *room = xcalloc(size, 1);
    for (struct cursor query = first.query; target_query_next(&query, &name, &value);)
        require(target_query_decode(value, room).len <= value.len);
    return 0;
}

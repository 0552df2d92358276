/* A saved approval is refused, or the file gains that rule, whatever its words, and loses no byte.
 * The input is the file, and after a NUL a word of the command. */
#include "base/alloc.h"
#include "base/wire.h"
#include "policy/amend.h"
#include "policy/layer.h"
#include "policy/rulings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct cursor rest = { (const char *)data, size }, file;
    if (!cursor_until(&rest, '\0', &file))
        return 0;
    scoped_free char *word = xstrndup(rest.data, rest.len);
    scoped_json json_t *grant = json_pack("{s:s, s:{s:s, s:[o]}}", "kind", "command", "subject",
                                          "program", "/p", "argv", json_from_bytes(word));
    scoped_json json_t *ruling = ruling_from_grant(grant, &err);
    require(ruling != NULL);
    scoped_buf struct buf text = { 0 };
    if (!amend_can_write(ruling) || !amend_add_ruling("f", file, ruling, &text, &err))
        return 0;

    size_t same = 0;
    while (same < file.len && file.data[same] == text.data[same])
        same++;
    require(memcmp(file.data + same, text.data + text.len - (file.len - same), file.len - same) ==
            0);
    scoped(layer_free) struct layer layer = { 0 };
    require(layer_read(&layer, "f", buf_view(&text), &err));
    const char *id;
    const json_t *read;
    bool found = false;
    json_object_foreach (layer.rulings, id, read)
        found |= json_equal(json_object_get(read, "approved"), json_object_get(ruling, "approved"));
    require(found);
    return 0;
}

/* Leaving a file as it is is inert, and no text hides a key that is added after it. */
#include "policy/gitconfig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

static bool refuse_path(const void *context, const char *path)
{
    return false;
}

static bool is_inert(struct cursor before, struct cursor after)
{
    scoped_free char *key = NULL;
    bool inert = gitconfig_change_is_inert(
        before, after, &(struct gitconfig_place){ "modules/a", refuse_path }, &key);
    require(inert == !key);
    return inert;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor text = { (const char *)data, size };
    scoped_strv struct strv keys = { 0 }, values = { 0 };
    bool parsed = gitconfig_parse(text, &keys, &values);
    require(keys.len == values.len && is_inert(text, text) == parsed);

    scoped_buf struct buf armed = { 0 };
    buf_add(&armed, data, size);
    buf_add_text(&armed, "\n\n[core]\nfsmonitor = x\n");
    require(!is_inert(text, (struct cursor){ armed.data, armed.len }));
    return 0;
}

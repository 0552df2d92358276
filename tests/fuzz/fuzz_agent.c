/* An agent's file, and the files of settings that come along with one. */
#include "compiler/agent.h"
#include "compiler/sieve.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What has been through the sieve goes through again whole. */
static void sift(typeof(sieve_json) *sieve, const char *text, const struct tree *keep)
{
    scoped_buf struct buf once = { 0 }, twice = { 0 };
    scoped_strv struct strv dropped = { 0 }, more = { 0 };
    if (!sieve(text, keep, &once, &dropped) || once.len == 0)
        return;
    if (!sieve(once.data, keep, &twice, &more) || more.len > 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char keys[] = "[model, tui]";
    struct error err;
    scoped_tree struct tree *root =
        tree_parse("fuzz", (struct cursor){ (const char *)data, size }, &err);
    const struct tree *section = tree_find(root, "agent");
    if (section && !agent_check_section(section, &err) && !err.message[0])
        abort();

    scoped_tree struct tree *keep = tree_parse("keep", (struct cursor){ keys, strlen(keys) }, &err);
    scoped_free char *text = xstrndup((const char *)data, size);
    sift(sieve_json, text, keep);
    sift(sieve_toml, text, keep);
    return 0;
}

/* A glob, a line feed and a text. Short plain ones are held to the definition. */
#include "../unit/pattern_reference.h"
#include "base/alloc.h"
#include "policy/pattern.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_free char *glob = xstrndup((const char *)data, size);
    char *text = glob;
    strsep(&text, "\n");
    scoped_buf struct buf spelt = { 0 }, again = { 0 };
    if (!pattern_spell_path(glob, &spelt))
        require(!pattern_spell_path(spelt.data, &again) && strcmp(spelt.data, again.data) == 0);

    scoped(pattern_free) struct pattern pattern = { 0 };
    if (pattern_add(&pattern, glob) || !text)
        return 0;
    struct cursor view = { text, strlen(text) }, prefix = pattern_prefix(&pattern);
    for (unsigned path = 0; path <= PATTERN_PATH; path++) {
        bool strict = pattern_matches(&pattern, view, path);
        bool loose = pattern_matches(&pattern, view, path | PATTERN_LOOSE);
        require(loose || !strict);
        require(!loose || strncasecmp(text, prefix.data, prefix.len) == 0);
        if (size <= 24 && !strpbrk(glob, "[{\\"))
            require(strict == reference_matches(glob, glob, text, path));
    }
    return 0;
}

/* No reader trips, and a URL that is taken is safe between quotes and means the same again. */
#include <string.h>

#include "base/alloc.h"
#include "compiler/registry/toolconfig.h"
#include "compiler/url.h"

static void check_url(const char *text)
{
    struct url url, again;
    const char *why;
    if (!url_parse(text, &url, &why))
        return;
    scoped_free char *normal = url_format(&url);
    if (strpbrk(normal, "\"'\\$`;# \r\n") || !url_parse(normal, &again, &why) ||
        again.had_credentials || again.port != url.port || strcmp(again.path, url.path) != 0 ||
        strcmp(again.host.name, url.host.name) != 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static toolconfig_reader *const readers[] = {
        toolconfig_read_npmrc,    toolconfig_read_pip,         toolconfig_read_toml,
        toolconfig_read_apt_list, toolconfig_read_apt_sources, toolconfig_read_apt_mirrors,
        toolconfig_read_go,       toolconfig_read_yarnrc,
    };
    for (size_t i = 0; i < ARRAY_LEN(readers); i++) {
        const char *key;
        const json_t *value;
        scoped_json json_t *settings = json_object();
        const char *text = (const char *)data;
        const char *fault = readers[i]((struct cursor){ text, size }, settings);
        if (fault && (fault < text || fault > text + size))
            abort();
        json_object_foreach (settings, key, value) {
            check_url(key);
            check_url(json_string_value(value));
        }
    }
    return 0;
}

/* apt's archives: sources.list(5). apt inside reads the same files. */
#include <string.h>

#include "base/text.h"
#include "compiler/registry/find.h"

void registry_find_apt(struct preset *preset)
{
    const char *uri, *list;
    const json_t *unused;
    scoped_json json_t *uris = json_object(), *mirrors = json_object();
    preset_read(preset, "/etc/apt/sources.list", toolconfig_read_apt_list, uris);
    registry_read_matching(preset, "/etc/apt/sources.list.d/*.list", toolconfig_read_apt_list,
                           uris);
    registry_read_matching(preset, "/etc/apt/sources.list.d/*.sources", toolconfig_read_apt_sources,
                           uris);
    json_object_foreach (uris, uri, unused)
        if ((list = text_after(uri, "mirror+file:")))
            preset_read(preset, list, toolconfig_read_apt_mirrors, mirrors);
    json_object_update(uris, mirrors);
    json_object_foreach (uris, uri, unused) {
        const char *host = text_after(uri, "http://") ?: text_after(uri, "https://");
        if (host) {
            scoped_free char *archive = xstrndup(uri, registry_fixed_len(uri, host));
            registry_allow(preset, "sources.list", archive);
        }
    }
}

/* PDM's indexes: `pypi.url` and `pypi.NAME.url` in "Configurations" in its manual. */
#include <string.h>

#include "base/text.h"
#include "compiler/registry/find.h"

void registry_find_pdm(struct preset *preset)
{
    const char *key, *chosen = caller_variable(preset->c, "PDM_PYPI_URL");
    const json_t *value;
    scoped_json json_t *settings = json_object();
    scoped_buf struct buf config = { 0 };
    scoped_free char *usual = xasprintf("%s/pdm/config.toml", registry_config_home(preset));
    preset_read(preset, caller_variable(preset->c, "PDM_CONFIG_FILE") ?: usual,
                toolconfig_read_toml, settings);
    if (chosen)
        json_object_set_new(settings, "pypi.url", json_string(chosen));
    json_object_foreach (settings, key, value) {
        if (text_after(key, "pypi.") && text_ends_with(key, ".url")) {
            if (!registry_is_plain_name(key, "._-") && !preset->failed) {
                error_set(preset->c->err, "registry_invalid",
                          "--allow pip cannot use the name of PDM's `%.100s`", key);
                error_set_hint(preset->c->err, "use only letters, digits, '-' and '_' in it");
                preset->failed = true;
            }
            scoped_free char *url = registry_allow_index(preset, key, json_string_value(value));
            buf_printf(&config, "%s = \"%s\"\n", key, url);
        }
    }
    if (config.len > 0)
        compilation_seed(preset->c, ".config/pdm/config.toml", config.data);
}

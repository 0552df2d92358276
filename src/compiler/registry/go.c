/* Go's proxies: "Environment variables" in the modules reference. */
#include <string.h>

#include "base/text.h"
#include "compiler/registry/defaults.h"
#include "compiler/registry/find.h"

static const char *go_setting(const struct preset *preset, const json_t *settings, const char *name)
{
    const char *value = caller_variable(preset->c, name) ?: json_get_string(settings, name);
    return value && value[0] ? value : NULL;
}

static void allow_go_proxies(struct preset *preset, const char *list)
{
    scoped_buf struct buf inside = { 0 };
    for (size_t len; *list; list += len + (list[len] != '\0')) {
        len = strcspn(list, ",|");
        struct cursor trimmed = cursor_trimmed((struct cursor){ list, len });
        scoped_free char *word = xstrndup(trimmed.data, trimmed.len);
        bool remote = strpbrk(word, ".:") && !text_after(word, "file:"); /* not `direct` or `off` */
        scoped_free char *given = xasprintf("%s%s", strstr(word, "://") ? "" : "https://", word);
        scoped_free char *url = remote ? preset_allow(preset, "GOPROXY", given) : NULL;
        buf_add_text(&inside, url ?: word);
        buf_add(&inside, list + len, list[len] != '\0');
    }
    registry_set_variable(preset, "GOPROXY", inside.data);
}

/* `off`, or NAME[+KEY] [URL] */
static void allow_go_checksums(struct preset *preset, const char *setting)
{
    int name_len = (int)strcspn(setting, "+ "), key_len = (int)strcspn(setting, " ");
    const char *given = setting + key_len + strspn(setting + key_len, " ");
    scoped_free char *implied = xasprintf("https://%.*s", name_len, setting);
    scoped_free char *url = strcmp(setting, "off") == 0
                                ? NULL
                                : preset_allow(preset, "GOSUMDB", given[0] ? given : implied);
    scoped_free char *inside = given[0] ? xasprintf("%.*s %s", key_len, setting, url) : NULL;
    registry_set_variable(preset, "GOSUMDB", inside ?: setting);
}

void registry_find_go(struct preset *preset)
{
    /* Without these, the names of private modules would be sent to public servers. */
    static const char *const carried[] = { "GOPRIVATE", "GONOPROXY", "GONOSUMDB" };
    scoped_json json_t *settings = json_object();
    const char *file = caller_variable(preset->c, "GOENV");
    if (!file)
        registry_read_in(preset, registry_config_home(preset), "go/env", toolconfig_read_go,
                         settings);
    else if (strcmp(file, "off") != 0)
        preset_read(preset, file, toolconfig_read_go, settings);
    scoped_json json_t *defaults = json_object();
    defaults_of_go(preset, defaults);
    const char *usual = json_get_string(defaults, "GOPROXY");
    const char *proxies = go_setting(preset, settings, "GOPROXY") ?: usual;
    const char *checksums =
        go_setting(preset, settings, "GOSUMDB") ?: json_get_string(defaults, "GOSUMDB");
    if (!proxies) {
        registry_lack(preset, "export GOPROXY=$(go env GOPROXY) GOSUMDB=$(go env GOSUMDB)");
        return;
    }
    scoped_free char *public = usual ? xstrndup(usual, strcspn(usual, ",|")) : NULL;
    preset->public = public;
    allow_go_proxies(preset, proxies);
    if (checksums)
        allow_go_checksums(preset, checksums);
    for (size_t i = 0; i < ARRAY_LEN(carried); i++)
        registry_set_variable(preset, carried[i], go_setting(preset, settings, carried[i]));
}

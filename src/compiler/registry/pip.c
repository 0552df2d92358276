/* pip's indexes: "Configuration" in its manual. */
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "compiler/registry/defaults.h"
#include "compiler/registry/find.h"

/* Of the active virtual environment, or the project's. Conda's base is often active as well. */
static char *pip_site_file(const struct compilation *c)
{
    scoped_free char *own = path_join(c->repository.root, ".venv");
    const char *conda = access(own, F_OK) == 0 ? NULL : caller_variable(c, "CONDA_PREFIX");
    return path_join(caller_variable(c, "VIRTUAL_ENV") ?: conda ?: own, "pip.conf");
}

/* `site` may be NULL. */
static void read_pip_settings(struct preset *preset, const char *site, json_t *settings)
{
    const char *chosen = caller_variable(preset->c, "PIP_CONFIG_FILE");
    if (chosen && strcmp(chosen, "/dev/null") == 0)
        return;
    preset_read(preset, "/etc/xdg/pip/pip.conf", toolconfig_read_pip, settings);
    preset_read(preset, "/etc/pip.conf", toolconfig_read_pip, settings);
    scoped_json json_t *last = json_object();
    if (!chosen || !preset_read(preset, chosen, toolconfig_read_pip, last)) {
        preset_read(preset, "~/.pip/pip.conf", toolconfig_read_pip, settings);
        registry_read_in(preset, registry_config_home(preset), "pip/pip.conf", toolconfig_read_pip,
                         settings);
    }
    if (site)
        preset_read(preset, site, toolconfig_read_pip, settings);
    json_object_update(settings, last);
}

static const char *pip_setting(const json_t *settings, const char *key)
{
    static const char *const sections[] = { "install", "global", "DEFAULT" };
    const char *value = NULL;
    for (size_t i = 0; !value && i < ARRAY_LEN(sections); i++) {
        scoped_free char *whole = xasprintf("%s.%s", sections[i], key);
        value = json_get_string(settings, whole);
    }
    return value;
}

struct pip {
    json_t *settings;
    json_t *project;      /* of a virtual environment that the workload can write; may be NULL */
    struct buf trusted;   /* for PIP_TRUSTED_HOST */
    struct buf outranked; /* the lines that hold only outside that environment */
};

static void pip_free(struct pip *pip)
{
    json_decref(pip->settings);
    json_decref(pip->project);
    buf_free(&pip->trusted);
    buf_free(&pip->outranked);
}

/* pip takes plain HTTP only from loopback, which has another name inside, or a trusted host. */
static void allow_indexes(struct preset *preset, struct pip *pip, const char *key,
                          const char *variable, const char *fallback)
{
    const char *given = caller_variable(preset->c, variable);
    const char *chosen = given ?: pip_setting(pip->settings, key) ?: fallback;
    if (!chosen && json_array_size(preset->endpoints) == 0)
        registry_lack(preset, "set PIP_INDEX_URL");
    scoped_free char *list = xstrdup(chosen ?: "");
    scoped_buf struct buf urls = { 0 };
    for (char *rest = list, *word; (word = strsep(&rest, " \t\r\n"));) {
        if (!word[0] || text_after(word, "file:"))
            continue;
        scoped_free char *url = preset_allow(preset, key, word);
        const char *plain = text_after(url, "http://");
        buf_printf(&urls, "%s%s", urls.len ? " " : "", url);
        if (plain)
            buf_printf(&pip->trusted, "%s%.*s", pip->trusted.len ? " " : "",
                       (int)strcspn(plain, "/"), plain);
    }
    /* The variable would beat the project's index, and so ask this one for its private packages. */
    if (given || !pip_setting(pip->project, key))
        registry_set_variable(preset, variable, urls.data);
    else if (urls.len > 0)
        buf_printf(&pip->outranked, "%s = %s\n", key, urls.data);
}

void registry_find_pip(struct preset *preset)
{
    scoped(pip_free) struct pip pip = { json_object() };
    scoped_free char *site = pip_site_file(preset->c);
    scoped_trail struct trail trail = resolve(&preset->c->resolver, "/", site);
    if (grants_tainted(preset->c, &trail))
        pip.project = preset_peek(site, toolconfig_read_pip);
    read_pip_settings(preset, pip.project ? NULL : site, pip.settings);
    scoped_json json_t *defaults = json_object();
    defaults_of_pip(preset, defaults);
    const char *index = json_get_string(defaults, "index"),
               *files = json_get_string(defaults, "files");
    scoped_free char *usual = index && files ? xasprintf("%ssimple", index) : NULL;
    scoped_free char *downloads = usual ? xasprintf("https://%s", files) : NULL;
    preset->public = usual;
    preset->public_downloads = downloads;
    registry_find_uv(preset);
    registry_find_pdm(preset);
    allow_indexes(preset, &pip, "index-url", "PIP_INDEX_URL", usual);
    allow_indexes(preset, &pip, "extra-index-url", "PIP_EXTRA_INDEX_URL", "");
    registry_set_variable(preset, "PIP_TRUSTED_HOST", pip.trusted.data);
    if (pip.outranked.len > 0) {
        scoped_free char *text = xasprintf("[global]\n%s", pip.outranked.data);
        compilation_seed(preset->c, ".config/pip/pip.conf", text);
    }
}

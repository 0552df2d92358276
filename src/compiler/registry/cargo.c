/* Cargo's registries: "Source Replacement" and "Registry Index" in its book. */
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "compiler/registry/defaults.h"
#include "compiler/registry/find.h"

enum {
    MAX_REPLACEMENTS = 16,
    MAX_CARGO_FILES = 64,
};

static const char *cargo_setting(const json_t *settings, const char *table, const char *name,
                                 const char *key)
{
    scoped_free char *whole = xasprintf("%s.%s.%s", table, name, key);
    return json_get_string(settings, whole);
}

static const char *read_download_host(struct cursor text, json_t *hosts)
{
    struct error ignored;
    scoped_json json_t *config = json_parse(text, &ignored);
    const char *url = json_get_string(config, "dl"), *host = url ? strstr(url, "://") : NULL;
    if (host)
        json_object_setn_new(hosts, url, registry_fixed_len(url, host + 3), json_true());
    return NULL;
}

/* Only the index knows where its crates are, so that is taken from Cargo's copy, if it has one. */
static char *allow_crates(struct preset *preset, const char *home, const char *index)
{
    const char *sparse = text_after(index, "sparse+");
    scoped_free char *url = preset_allow(preset, "registry", sparse ?: index);
    const char *host = strchrnul(url, '/'), *key;
    host += strspn(host, "/");
    scoped_free char *copies =
        xasprintf("%s/registry/index/%.*s-*/config.json", home, (int)strcspn(host, ":/"), host);
    scoped_json json_t *hosts = json_object();
    const json_t *unused;
    registry_read_matching(preset, copies, read_download_host, hosts);
    json_object_foreach (hosts, key, unused)
        if (!strchr(key, '{'))
            registry_allow(preset, "dl", key);
    return xasprintf(sparse ? "sparse+%s/" : "%s", url);
}

/* The public registry keeps its crates on the host `static`, beside `index`. */
static void allow_usual_crates(struct preset *preset, const char *home)
{
    scoped_json json_t *defaults = json_object();
    defaults_of_cargo(preset, defaults);
    const char *index = json_get_string(defaults, "index");
    if (!index)
        return;
    scoped_free char *downloads = xasprintf("https://static%s", strchr(index, '.'));
    free(allow_crates(preset, home, index));
    registry_allow(preset, "dl", downloads);
}

static bool replaces_usual(const json_t *settings, const json_t *unused)
{
    return cargo_setting(settings, "source", "crates-io", "replace-with");
}

static void allow_main_crates(struct preset *preset, const char *home, const json_t *settings,
                              struct buf *config)
{
    const char *name = NULL, *next = cargo_setting(settings, "source", "crates-io", "replace-with");
    for (size_t i = 0; next && i < MAX_REPLACEMENTS; i++) {
        name = next;
        next = cargo_setting(settings, "source", name, "replace-with");
    }
    if (next && !preset->failed) {
        error_set(preset->c->err, "registry_invalid",
                  "--allow cargo cannot use your `replace-with`: it loops, or has over %d steps",
                  MAX_REPLACEMENTS);
        preset->failed = true;
    }
    if (!name) {
        registry_check_above(preset, ".cargo/config", toolconfig_read_toml, replaces_usual, NULL);
        registry_check_above(preset, ".cargo/config.toml", toolconfig_read_toml, replaces_usual,
                             NULL);
        allow_usual_crates(preset, home);
        return;
    }
    const char *index = cargo_setting(settings, "source", name, "registry")
                            ?: cargo_setting(settings, "registries", name, "index");
    if (!index) /* a directory, not a registry */
        return;
    scoped_free char *url = allow_crates(preset, home, index);
    buf_printf(
        config,
        "[source.crates-io]\nreplace-with = \"cordon\"\n[source.cordon]\nregistry = \"%s\"\n", url);
}

/* The file's own settings go over those of the files that it includes. */
static void read_cargo_settings(struct preset *preset, const char *dir, const char *name,
                                json_t *settings, unsigned *files)
{
    scoped_free char *path = path_join(dir, name);
    scoped_free char *beside = path_parent(path);
    scoped_json json_t *own = json_object();
    if (++*files > MAX_CARGO_FILES && !preset->failed) {
        error_set(preset->c->err, "registry_invalid",
                  "--allow cargo cannot use your `include`: it loops, or has over %d files",
                  MAX_CARGO_FILES);
        preset->failed = true;
    }
    if (!preset_read(preset, path, toolconfig_read_toml, own))
        return;
    const char *key;
    const json_t *value;
    json_object_foreach (own, key, value)
        if (strcmp(key, "include") == 0 ||
            (text_after(key, "include.") && !text_ends_with(key, ".optional")))
            read_cargo_settings(preset, beside, json_string_value(value), settings, files);
    json_object_update(settings, own);
}

void registry_find_cargo(struct preset *preset)
{
    struct compilation *c = preset->c;
    scoped_free char *home =
        caller_expand(c, c->files.workdir, caller_variable(c, "CARGO_HOME") ?: "~/.cargo");
    scoped_json json_t *settings = json_object();
    scoped_buf struct buf config = { 0 };
    unsigned files = 0;
    read_cargo_settings(preset, home, "config", settings, &files);
    if (json_object_size(settings) == 0)
        read_cargo_settings(preset, home, "config.toml", settings, &files);
    allow_main_crates(preset, home, settings, &config);

    const char *key;
    const json_t *value;
    json_object_foreach (settings, key, value) {
        if (text_after(key, "registries.") && text_ends_with(key, ".index") &&
            registry_is_plain_name(key, "._-") && !text_after(json_string_value(value), "ssh:")) {
            scoped_free char *url = allow_crates(preset, home, json_string_value(value));
            buf_printf(&config, "[%.*s]\nindex = \"%s\"\n", (int)(strlen(key) - strlen(".index")),
                       key, url);
        }
    }
    if (json_array_size(preset->endpoints) == 0 &&
        !cargo_setting(settings, "source", "crates-io", "replace-with"))
        registry_lack(preset, "install Cargo 1.68 or later, or name the hosts with --allow HOST");
    if (config.len > 0)
        compilation_seed(preset->c, ".cargo/config.toml", config.data);
}

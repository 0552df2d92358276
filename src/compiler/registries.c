/* Where each package manager keeps its choice of registry, and how the one inside is told of it.
 * No tool is run to find out: that would be slow, and the project may have a say in what runs. */
#include <ctype.h>
#include <glob.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "compiler/defaults.h"

enum {
    MAX_REPLACEMENTS = 16,
    MAX_CARGO_FILES = 64,
};

static void allow(struct preset *preset, const char *setting, const char *url)
{
    free(preset_allow(preset, setting, url));
}

/* How much of a URL comes before the first segment with a query or something to fill in. */
static size_t fixed_len(const char *url, const char *host)
{
    const char *path = strchrnul(host, '/'), *end = path + strcspn(path, "{$?#");
    if (*end)
        end = memrchr(path, '/', (size_t)(end - path));
    return (size_t)(end - url);
}

static void set_variable(struct preset *preset, const char *name, const char *value)
{
    if (value && value[0])
        strv_add_owned(&preset->c->out->env, xasprintf("%s=%s", name, value));
}

static void read_in(struct preset *preset, const char *dir, const char *name,
                    toolconfig_reader *read, json_t *settings)
{
    scoped_free char *path = path_join(dir, name);
    preset_read(preset, path, read, settings);
}

static void read_matching(struct preset *preset, const char *pattern, toolconfig_reader *read,
                          json_t *settings)
{
    scoped(globfree) glob_t found = { 0 };
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        preset_read(preset, found.gl_pathv[i], read, settings);
}

static const char *config_home(const struct preset *preset)
{
    return caller_variable(preset->c, "XDG_CONFIG_HOME") ?: "~/.config";
}

static void lack_registry(struct preset *preset, const char *hint)
{
    if (preset->failed)
        return;
    error_set(
        preset->c->err, "registry_invalid",
        "--allow %s finds no registry in your settings, and no %s on the PATH to name its default",
        preset->name, preset->name);
    error_set_hint(preset->c->err, "%s", hint);
    preset->failed = true;
}

/* npm: config(7) */

static const char *npm_variable(const struct preset *preset, const char *name)
{
    const char *key;
    const json_t *value;
    json_object_foreach (json_object_get(preset->c->request, "host_env"), key, value)
        if (strcasecmp(key, name) == 0 && json_string_length(value) > 0)
            return json_string_value(value);
    return NULL;
}

/* The package that holds the first npm on the PATH, past any shims; or NULL. */
static char *npm_installation(struct compilation *c)
{
    scoped_free char *path = xstrdup(c->search_path);
    for (char *rest = path, *dir; (dir = strsep(&rest, ":"));) {
        if (dir[0] != '/')
            continue;
        scoped_trail struct trail trail = resolve(&c->resolver, dir, "npm");
        if (text_ends_with(trail.real, "/bin/npm-cli.js") && !grants_tainted(c, &trail))
            return path_clean(trail.real, "../..");
    }
    return NULL;
}

static const char *read_npm_default(struct cursor text, json_t *settings)
{
    struct cursor url;
    if (cursor_skip_past(&text, "('registry', {") && cursor_skip_past(&text, "default: '") &&
        cursor_until(&text, '\'', &url))
        json_object_set_new(settings, "registry", json_stringn(url.data, url.len));
    return NULL;
}

static void read_npm_settings(struct preset *preset, json_t *settings)
{
    /* From npm 10, the same as distributions unbundle it, and npm 7 to 9. */
    static const char *const definitions[] = {
        "node_modules/@npmcli/config/lib/definitions/definitions.js",
        "../@npmcli/config/lib/definitions/definitions.js",
        "lib/utils/config/definitions.js",
    };
    scoped_free char *npm = npm_installation(preset->c);
    for (size_t i = 0; npm && i < ARRAY_LEN(definitions); i++)
        read_in(preset, npm, definitions[i], read_npm_default, settings);
    if (npm)
        read_in(preset, npm, "npmrc", toolconfig_read_npmrc, settings);
    const char *global = npm_variable(preset, "npm_config_globalconfig")
                             ?: json_get_string(settings, "globalconfig");
    if (global || npm)
        read_in(preset, npm ?: "/", global ?: "../../../etc/npmrc", toolconfig_read_npmrc,
                settings);
    preset_read(preset, npm_variable(preset, "npm_config_userconfig") ?: "~/.npmrc",
                toolconfig_read_npmrc, settings);
    const char *chosen = npm_variable(preset, "npm_config_registry");
    if (chosen)
        json_object_set_new(settings, "registry", json_string(chosen));
}

static bool is_plain_name(const char *name, const char *more)
{
    for (; *name; name++)
        if (!isalnum((unsigned char)*name) && !strchr(more, *name))
            return false;
    return true;
}

static void find_npm(struct preset *preset)
{
    scoped_json json_t *settings = json_object();
    read_npm_settings(preset, settings);
    if (!json_object_get(settings, "registry"))
        lack_registry(preset, "export npm_config_registry=$(npm config get registry)");
    const char *key;
    const json_t *value;
    scoped_buf struct buf npmrc = { 0 };
    json_object_foreach (settings, key, value) {
        bool scope =
            key[0] == '@' && text_ends_with(key, ":registry") && is_plain_name(key, "@:._-");
        if (scope || strcmp(key, "registry") == 0) {
            scoped_free char *url = preset_allow(preset, key, json_string_value(value));
            buf_printf(&npmrc, "%s=%s/\n", key, url);
        }
    }
    compilation_seed(preset->c, ".npmrc", npmrc.data ?: "");
}

/* pip: "Configuration" in its manual */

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
        read_in(preset, config_home(preset), "pip/pip.conf", toolconfig_read_pip, settings);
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
    json_t *project;    /* of a virtual environment that the workload can write; may be NULL */
    struct buf trusted; /* for PIP_TRUSTED_HOST */
};

static void pip_free(struct pip *pip)
{
    json_decref(pip->settings);
    json_decref(pip->project);
    buf_free(&pip->trusted);
}

/* pip takes plain HTTP only from loopback, which has another name inside, or a trusted host. */
static void allow_indexes(struct preset *preset, struct pip *pip, const char *key,
                          const char *variable, const char *fallback)
{
    const char *given = caller_variable(preset->c, variable);
    const char *chosen = given ?: pip_setting(pip->settings, key) ?: fallback;
    if (!chosen)
        lack_registry(preset, "set PIP_INDEX_URL");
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
        set_variable(preset, variable, urls.data);
}

static void find_pip(struct preset *preset)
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
    allow_indexes(preset, &pip, "index-url", "PIP_INDEX_URL", usual);
    allow_indexes(preset, &pip, "extra-index-url", "PIP_EXTRA_INDEX_URL", "");
    set_variable(preset, "PIP_TRUSTED_HOST", pip.trusted.data);
}

/* Cargo: "Source Replacement" and "Registry Index" in its book */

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
        json_object_setn_new(hosts, url, fixed_len(url, host + 3), json_true());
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
    read_matching(preset, copies, read_download_host, hosts);
    json_object_foreach (hosts, key, unused)
        if (!strchr(key, '{'))
            allow(preset, "dl", key);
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
    allow(preset, "dl", downloads);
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

static void find_cargo(struct preset *preset)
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
            is_plain_name(key, "._-") && !text_after(json_string_value(value), "ssh:")) {
            scoped_free char *url = allow_crates(preset, home, json_string_value(value));
            buf_printf(&config, "[%.*s]\nindex = \"%s\"\n", (int)(strlen(key) - strlen(".index")),
                       key, url);
        }
    }
    if (json_array_size(preset->endpoints) == 0 &&
        !cargo_setting(settings, "source", "crates-io", "replace-with"))
        lack_registry(preset, "install Cargo 1.68 or later, or name the hosts with --allow HOST");
    if (config.len > 0)
        compilation_seed(preset->c, ".cargo/config.toml", config.data);
}

/* Go: "Environment variables" in the modules reference */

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
    set_variable(preset, "GOPROXY", inside.data);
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
    set_variable(preset, "GOSUMDB", inside ?: setting);
}

static void find_go(struct preset *preset)
{
    /* Without these, the names of private modules would be sent to public servers. */
    static const char *const carried[] = { "GOPRIVATE", "GONOPROXY", "GONOSUMDB" };
    scoped_json json_t *settings = json_object();
    const char *file = caller_variable(preset->c, "GOENV");
    if (!file)
        read_in(preset, config_home(preset), "go/env", toolconfig_read_go, settings);
    else if (strcmp(file, "off") != 0)
        preset_read(preset, file, toolconfig_read_go, settings);
    scoped_json json_t *defaults = json_object();
    defaults_of_go(preset, defaults);
    const char *usual = json_get_string(defaults, "GOPROXY");
    const char *proxies = go_setting(preset, settings, "GOPROXY") ?: usual;
    const char *checksums =
        go_setting(preset, settings, "GOSUMDB") ?: json_get_string(defaults, "GOSUMDB");
    if (!proxies) {
        lack_registry(preset, "export GOPROXY=$(go env GOPROXY) GOSUMDB=$(go env GOSUMDB)");
        return;
    }
    scoped_free char *public = usual ? xstrndup(usual, strcspn(usual, ",|")) : NULL;
    preset->public = public;
    allow_go_proxies(preset, proxies);
    if (checksums)
        allow_go_checksums(preset, checksums);
    for (size_t i = 0; i < ARRAY_LEN(carried); i++)
        set_variable(preset, carried[i], go_setting(preset, settings, carried[i]));
}

/* apt inside reads the same files. */
static void find_apt(struct preset *preset)
{
    const char *uri, *list;
    const json_t *unused;
    scoped_json json_t *uris = json_object(), *mirrors = json_object();
    preset_read(preset, "/etc/apt/sources.list", toolconfig_read_apt_list, uris);
    read_matching(preset, "/etc/apt/sources.list.d/*.list", toolconfig_read_apt_list, uris);
    read_matching(preset, "/etc/apt/sources.list.d/*.sources", toolconfig_read_apt_sources, uris);
    json_object_foreach (uris, uri, unused)
        if ((list = text_after(uri, "mirror+file:")))
            preset_read(preset, list, toolconfig_read_apt_mirrors, mirrors);
    json_object_update(uris, mirrors);
    json_object_foreach (uris, uri, unused) {
        const char *host = text_after(uri, "http://") ?: text_after(uri, "https://");
        if (host) {
            scoped_free char *archive = xstrndup(uri, fixed_len(uri, host));
            allow(preset, "sources.list", archive);
        }
    }
}

void registries_find(struct preset *preset)
{
    static const struct {
        const char *name;
        void (*find)(struct preset *preset);
    } tools[] = {
        { "apt", find_apt }, { "cargo", find_cargo }, { "go", find_go },
        { "npm", find_npm }, { "pip", find_pip },
    };
    for (size_t i = 0; i < ARRAY_LEN(tools); i++)
        if (strcmp(tools[i].name, preset->name) == 0)
            tools[i].find(preset);
}

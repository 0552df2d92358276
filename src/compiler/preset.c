#include "compiler/preset.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/wipe.h"
#include "base/wire.h"
#include "compiler/builtin.h"
#include "compiler/registry/find.h"
#include "compiler/url.h"
#include "policy/endpoint.h"
#include "policy/schema.h"

enum {
    MAX_TOOL_CONFIG = 1 << 20,
    MAX_REGISTRIES = 1024,
};

/* The file, with the registry's path for each ${path}. */
static struct tree *fill_in(const struct preset *preset, const struct url *url)
{
    static const char mark[] = "${path}";
    scoped_buf struct buf text = { 0 };
    const char *rest = preset->text;
    for (const char *at; (at = strstr(rest, mark)); rest = at + strlen(mark))
        buf_printf(&text, "%.*s%s", (int)(at - rest), rest, url->path);
    buf_add_text(&text, rest);
    return tree_parse(preset->name, buf_view(&text), preset->c->err);
}

static bool add_endpoint(struct preset *preset, const char *text, const struct url *url)
{
    struct error *err = preset->c->err;
    scoped_tree struct tree *file = fill_in(preset, url);
    scoped_tree struct tree *endpoint =
        file ? url_endpoint(url, tree_find(file, "each"), err) : NULL;
    bool is_public = preset->public && strcmp(text, preset->public) == 0;
    return endpoint && endpoint_read("endpoint", endpoint, preset->endpoints, err) &&
           (!is_public || !preset->with_public ||
            schema_list("with_public", preset->with_public, endpoint_read, preset->endpoints, err));
}

char *preset_allow(struct preset *preset, const char *setting, const char *url)
{
    struct url parsed;
    const char *why = "is one registry too many";
    if (preset->failed)
        return xstrdup("");
    if (json_array_size(preset->endpoints) >= MAX_REGISTRIES || !url_parse(url, &parsed, &why)) {
        error_set(preset->c->err, "registry_invalid", "--allow %s cannot use your `%s`: it %s",
                  preset->name, setting, why);
        error_set_hint(preset->c->err, "make it a plain URL, or name the host with --allow HOST");
        preset->failed = true;
        return xstrdup("");
    }
    char *text = url_format(&parsed);
    if (parsed.had_credentials)
        caller_notice(preset->c, "--allow %s leaves out the credentials in your `%s`", preset->name,
                      setting);
    preset->failed = !add_endpoint(preset, text, &parsed);
    if (preset->public_downloads && strcmp(text, preset->public) == 0)
        free(preset_allow(preset, setting, move_ptr(&preset->public_downloads)));
    return text;
}

/* The line is not quoted, since it may hold a token. */
static void refuse_malformed(struct preset *preset, const char *path, const char *text,
                             const char *fault)
{
    unsigned line = 1;
    for (; text < fault; text++)
        line += *text == '\n';
    error_set(preset->c->err, "registry_invalid",
              "%s:%u: --allow %s cannot read this: it is malformed, or nested too deeply", path,
              line, preset->name);
    error_set_hint(preset->c->err, "mend it, or name the hosts with --allow HOST");
    preset->failed = true;
}

json_t *preset_peek(const char *path, toolconfig_reader *read)
{
    json_t *settings = json_object();
    scoped_buf struct buf text = { .secret = true };
    if (file_read(AT_FDCWD, path, MAX_TOOL_CONFIG, &text))
        read(buf_view(&text), settings);
    return settings;
}

/* A file that a workload could have written opens no host. But if it names one, going on without it
 * would ask another registry for the user's private packages. */
static void pass_over(struct preset *preset, const char *path, toolconfig_reader *read)
{
    const char *key;
    const json_t *value;
    scoped_json json_t *settings = preset_peek(path, read);
    json_object_foreach (settings, key, value)
        preset->failed |= strstr(json_string_value(value) ?: "", "://") != NULL;
    if (!preset->failed) {
        caller_notice(preset->c, "--allow %s ignores %s, which a sandbox could have written",
                      preset->name, path);
        return;
    }
    error_set(preset->c->err, "registry_invalid",
              "--allow %s cannot take a registry from %s, which a sandbox could have written",
              preset->name, path);
    error_set_hint(
        preset->c->err,
        "keep it outside the project and `read_write`, or name the hosts with --allow HOST");
}

bool preset_read(struct preset *preset, const char *path, toolconfig_reader *read, json_t *settings)
{
    struct compilation *c = preset->c;
    scoped_free char *expanded = caller_expand(c, c->files.workdir, path);
    scoped_trail struct trail trail = resolve(&c->resolver, "/", expanded);
    if (preset->failed || !S_ISREG(trail.st.st_mode))
        return false;
    if (grants_tainted(c, &trail)) {
        pass_over(preset, expanded, read);
        return false;
    }
    scoped_buf struct buf text = { .secret = true };
    if (file_read(AT_FDCWD, trail.real, MAX_TOOL_CONFIG, &text)) {
        const char *fault = read(buf_view(&text), settings);
        if (fault)
            refuse_malformed(preset, expanded, text.data, fault);
        return !fault;
    }
    if (errno == EACCES) /* nor can the tool */
        return false;
    error_set_errno(c->err, "registry_invalid", "--allow %s cannot read %s", preset->name,
                    expanded);
    error_set_hint(c->err, "it may have up to %d KiB", MAX_TOOL_CONFIG >> 10);
    preset->failed = true;
    return false;
}

static bool keep_key(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct preset *preset = target;
    if (strcmp(key, "with_public") == 0)
        preset->with_public = value;
    return true;
}

/* Merging takes the endpoints over, so the inputs keep a copy. */
static bool add_rule(struct compilation *c, const char *name, json_t *endpoints)
{
    c->preset_rules = c->preset_rules ?: json_object();
    json_object_set_new(c->preset_rules, name, json_deep_copy(endpoints));
    scoped(layer_free) struct layer layer = {
        .name = LAYER_FLAGS,
        .rules = json_pack("{s+:{s:O}}", "--allow ", name, "endpoints", endpoints),
    };
    return sources_add_layer(c, &layer);
}

/* The tools inside were pointed at the registries of the launch, whatever the settings say now. */
static bool apply_again(struct compilation *c, const struct builtin *file)
{
    scoped_json json_t *endpoints =
        json_deep_copy(json_object_get(json_object_get(c->previous, "presets"), file->name));
    return !endpoints || add_rule(c, file->name, endpoints);
}

static bool apply(struct compilation *c, const struct builtin *file)
{
    static const struct schema_key keys[] = {
        { "each", keep_key },
        { "with_public", keep_key },
        { 0 },
    };
    WIPE_JSON_IF(true); /* these files hold tokens too */
    scoped_json json_t *endpoints = json_array();
    struct preset preset = { c, file->name, file->text, .endpoints = endpoints };
    scoped_tree struct tree *root = tree_parse(file->name, cursor_of(file->text), c->err);
    if (!root || !schema_map("a preset", root, keys, &preset, c->err))
        return false;
    registries_find(&preset);
    if (preset.failed)
        return false;
    if (json_array_size(endpoints) == 0) {
        caller_notice(c, "--allow %s allows nothing: its settings name no registry", file->name);
        return true;
    }
    return add_rule(c, file->name, endpoints);
}

json_t *presets_split(struct compilation *c)
{
    const json_t *allow = json_object_get(c->request, "allow");
    if (!json_is_array(allow))
        return json_incref((json_t *)c->request);
    size_t i;
    json_t *word, *hosts = json_array(), *rest = json_copy((json_t *)c->request);
    json_array_foreach (allow, i, word) {
        const struct builtin *file = builtin_find(builtin_presets, json_string_value(word) ?: "");
        if (file)
            c->presets |= 1U << (file - builtin_presets);
        else
            json_array_append(hosts, word);
    }
    json_object_set_new(rest, "allow", hosts);
    return rest;
}

/* As a host, such a word would allow nothing that its tool needs. */
static bool check_not_near(const char *word, struct error *err)
{
    static const struct {
        const char *preset, *words[12];
    } rows[] = {
        { "apt", { "apt-get", "deb", "debian", "ubuntu" } },
        { "cargo", { "crate", "crates", "crates-io", "rust" } },
        { "go", { "golang", "gomod", "goproxy" } },
        { "npm", { "bun", "nmp", "node", "nodejs", "npmjs", "npx", "pnpm", "yarn" } },
        { "pip",
          { "pdm", "pip3", "pipenv", "pipx", "poetry", "pypi", "python", "python3", "uv", "uvx" } },
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        for (const char *const *near = rows[i].words; *near; near++) {
            if (strcasecmp(word, *near) != 0)
                continue;
            error_set(err, "policy_invalid", "--allow %s is no preset: that registry's is %s", word,
                      rows[i].preset);
            return fail_hint(err, "use --allow %s, or --allow %s:443 for a host of that name",
                             rows[i].preset, word);
        }
    }
    return true;
}

bool presets_apply(struct compilation *c)
{
    const json_t *allow = json_object_get(c->request, "allow");
    for (size_t i = 0; i < json_array_size(allow); i++)
        if (!check_not_near(json_string_value(json_array_get(allow, i)) ?: "", c->err))
            return false;
    for (unsigned i = 0; c->presets >> i; i++)
        if ((c->presets >> i & 1) && !(c->previous ? apply_again : apply)(c, &builtin_presets[i]))
            return false;
    return true;
}

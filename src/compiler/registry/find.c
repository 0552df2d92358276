#include "compiler/registry/find.h"

#include <ctype.h>
#include <glob.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"

void registry_allow(struct preset *preset, const char *setting, const char *url)
{
    free(preset_allow(preset, setting, url));
}

char *registry_allow_index(struct preset *preset, const char *setting, const char *url)
{
    bool is_local = !strchr(url, ':') || text_after(url, "file:"); /* else it may hold a password */
    for (const char *at = url; *at; at++)
        is_local &= !iscntrl((unsigned char)*at) && !strchr("\"\\", *at);
    return is_local && text_is_utf8(url, strlen(url)) ? xstrdup(url)
                                                      : preset_allow(preset, setting, url);
}

void registry_check_above(struct preset *preset, const char *name, toolconfig_reader *read,
                          bool (*differs)(const json_t *theirs, const json_t *ours),
                          const json_t *ours)
{
    struct compilation *c = preset->c;
    scoped_free char *dir = xstrdup(c->repository.root);
    for (char *slash; !preset->failed && (slash = strrchr(dir, '/'));) {
        *slash = '\0';
        scoped_free char *path = xasprintf("%s/%s", dir, name);
        scoped_json json_t *theirs = preset_peek(path, read);
        if (strcmp(dir, c->files.home) == 0 || !differs(theirs, ours))
            continue;
        error_set(c->err, "registry_invalid",
                  "--allow %s takes no registry from %s, which is above the project", preset->name,
                  path);
        error_set_hint(c->err, "move that setting to your home's file, or use --allow HOST");
        preset->failed = true;
    }
}

size_t registry_fixed_len(const char *url, const char *host)
{
    const char *path = strchrnul(host, '/'), *end = path + strcspn(path, "{$?#");
    if (*end)
        end = memrchr(path, '/', (size_t)(end - path));
    return (size_t)(end - url);
}

void registry_set_variable(struct preset *preset, const char *name, const char *value)
{
    if (value && value[0])
        strv_add_owned(&preset->c->out->env, xasprintf("%s=%s", name, value));
}

void registry_read_in(struct preset *preset, const char *dir, const char *name,
                      toolconfig_reader *read, json_t *settings)
{
    scoped_free char *path = path_join(dir, name);
    preset_read(preset, path, read, settings);
}

void registry_read_matching(struct preset *preset, const char *pattern, toolconfig_reader *read,
                            json_t *settings)
{
    scoped(globfree) glob_t found = { 0 };
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        preset_read(preset, found.gl_pathv[i], read, settings);
}

const char *registry_config_home(const struct preset *preset)
{
    return caller_variable(preset->c, "XDG_CONFIG_HOME") ?: "~/.config";
}

void registry_lack(struct preset *preset, const char *hint)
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

bool registry_is_plain_name(const char *name, const char *more)
{
    for (; *name; name++)
        if (!isalnum((unsigned char)*name) && !strchr(more, *name))
            return false;
    return true;
}

void registries_find(struct preset *preset)
{
    static const struct {
        const char *name;
        void (*find)(struct preset *preset);
    } tools[] = {
        { "apt", registry_find_apt }, { "cargo", registry_find_cargo }, { "go", registry_find_go },
        { "npm", registry_find_npm }, { "pip", registry_find_pip },
    };
    for (size_t i = 0; i < ARRAY_LEN(tools); i++)
        if (strcmp(tools[i].name, preset->name) == 0)
            tools[i].find(preset);
}

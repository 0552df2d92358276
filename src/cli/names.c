#include "cli/names.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/call.h"
#include "cli/guess.h"
#include "cli/report.h"
#include "compiler/builtin.h"

#define RECENT_SANDBOXES "/v1/sandboxes?recent"
#define DATA_SUFFIX ".yaml"

static const struct source {
    const char *noun;           /* in "there is no NOUN named 'NAME'" */
    const char *path, *about;   /* a list of the node's, and the member that describes each */
    const struct builtin *data; /* the files that come with Cordon */
    const char *folder;         /* and the user's own, in the config directory */
    const char *words;
} sources[] = {
    [NAMES_PLACES] = { .path = "/v1/sandboxes" },
    [NAMES_SANDBOXES] = { "sandbox", RECENT_SANDBOXES, "state" },
    [NAMES_RUNNING] = { .path = "/v1/sandboxes" },
    [NAMES_STOPPED] = { .path = RECENT_SANDBOXES },
    [NAMES_APPROVALS] = { .path = "/v1/approvals", "summary" },
    [NAMES_PROVIDERS] = { "provider", "/v1/providers", "type" },
    [NAMES_TYPES] = { .data = builtin_providers, "providers" },
    [NAMES_AGENTS] = { "agent", .data = builtin_agents, "agents", "none" },
    [NAMES_DRIVERS] = { "driver", "/v1/drivers", "state" },
    [NAMES_TOKENS] = { "token", "/v1/tokens", "role" },
    [NAMES_PRESETS] = { .data = builtin_presets },
    [NAMES_PROFILES] = { .words = "workspace-write read-only review" },
    [NAMES_ROLES] = { .words = "agent reviewer approver operator" },
    [NAMES_METHODS] = { .words = "GET HEAD POST PUT PATCH DELETE OPTIONS" },
    [NAMES_POLICY_FORMATS] = { .words = "openshell" },
    [NAMES_BUNDLE_FORMATS] = { .words = "spiffe pem" },
    [NAMES_SHELLS] = { .words = "bash zsh fish" },
};

static void add(json_t *list, const char *name, const char *about)
{
    if (name && call_name_is_plain(name))
        json_object_set_new(list, name, json_escaped(about ?: ""));
}

static void add_from_node(json_t *list, enum names names)
{
    struct error unheard;
    const struct source *source = &sources[names];
    scoped_json json_t *items = call_json(&(struct call){ "GET", NULL, source->path }, &unheard);
    size_t i;
    const json_t *item;
    json_array_foreach (items, i, item)
        if (names != NAMES_STOPPED || json_is_object(json_object_get(item, "end")))
            add(list, json_get_string(item, names == NAMES_APPROVALS ? "id" : "name"),
                source->about ? json_get_string(item, source->about) : NULL);
}

static void add_from_folder(json_t *list, const char *folder)
{
    struct error unheard;
    scoped(dirs_free) struct dirs dirs = { 0 };
    if (!dirs_find(&dirs, &unheard))
        return;
    scoped_free char *path = path_join(dirs.config, folder);
    scoped_strv struct strv files = { 0 };
    file_list_names(path, &files);
    strv_foreach (file, &files) {
        if (!text_ends_with(file, DATA_SUFFIX))
            continue;
        file[strlen(file) - strlen(DATA_SUFFIX)] = '\0';
        add(list, file, NULL);
    }
}

json_t *names_list(enum names names)
{
    const struct source *source = &sources[names];
    json_t *list = json_object();
    if (source->path)
        add_from_node(list, names);
    for (const struct builtin *file = source->data; file && file->name; file++)
        add(list, file->name, NULL);
    if (source->folder)
        add_from_folder(list, source->folder);
    scoped_free char *words = xstrdup(source->words ?: "");
    for (char *rest = words; rest;)
        add(list, strsep(&rest, " "), NULL);
    return list;
}

static void suggest_among(enum names names, const char *quoted, struct error *err)
{
    scoped_free char *typed = xstrndup(quoted, strcspn(quoted, "'"));
    scoped_json json_t *list = names_list(names);
    struct guess guess = { typed };
    const char *name;
    const json_t *about;
    json_object_foreach (list, name, about)
        guess_consider(&guess, name);
    scoped_free char *hint = xstrdup(err->hint);
    if (guess.best && strcmp(guess.best, typed) != 0)
        error_set_hint(err, "did you mean `%s`? If not, %s", guess.best, hint);
}

void names_suggest(struct error *err)
{
    const char *noun = text_after(err->message, "there is no ");
    for (enum names names = 0; noun && names < ARRAY_LEN(sources); names++) {
        const char *rest = sources[names].noun ? text_after(noun, sources[names].noun) : NULL;
        if (rest && text_after(rest, " named '"))
            suggest_among(names, text_after(rest, " named '"), err);
    }
}

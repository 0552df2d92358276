#include "compiler/trust.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
#include "base/path.h"
#include "base/wire.h"
#include "compiler/compilation.h"
#include "policy/changes.h"

enum {
    TRUST_VERSION = 1,
    MAX_RECORD = 64 << 10,
};

/* The records */

static char *record_path(const struct dirs *dirs, const char *path)
{
    char digest[DIGEST_SIZE];
    policy_digest(cursor_of(path), digest);
    return xasprintf("%s/trusted/%s.json", dirs->state, strchr(digest, ':') + 1);
}

enum trust_state trust_check(const struct dirs *dirs, const char *path, struct cursor text)
{
    struct error unused;
    scoped_buf struct buf bytes = { 0 };
    scoped_free char *place = record_path(dirs, path);
    if (!file_read(AT_FDCWD, place, MAX_RECORD, &bytes))
        return TRUST_NONE;
    scoped_json json_t *record = json_parse(buf_view(&bytes), &unused);
    const char *trusted = json_get_string(record, "digest");
    if (json_get_integer(record, "version") != TRUST_VERSION || !trusted)
        return TRUST_NONE;
    char digest[DIGEST_SIZE];
    policy_digest(text, digest);
    return strcmp(digest, trusted) == 0 ? TRUST_HOLDS : TRUST_LAPSED;
}

static bool unusable(const char *place, struct error *err)
{
    error_set_errno(err, "state_unusable", "cannot change %s", place);
    return fail_hint(err, "check that its disk has room, and that it is yours");
}

bool trust_store(const struct dirs *dirs, const char *path, struct cursor text, struct error *err)
{
    char digest[DIGEST_SIZE];
    policy_digest(text, digest);
    scoped_json json_t *record = json_pack("{s:i, s:o, s:s}", "version", TRUST_VERSION, "file",
                                           json_from_bytes(path), "digest", digest);
    scoped_free char *place = record_path(dirs, path);
    scoped_free char *folder = path_parent(place);
    scoped_free char *draft = path_join(folder, "draft");
    return (file_make_dirs(folder, 0700) && json_write_file(place, draft, record)) ||
           unusable(place, err);
}

/* The command */

struct project {
    const struct dirs *dirs;
    const json_t *providers;
    json_t *request; /* as if it came from the file's directory */
    char *root, *path;
};

static void project_free(struct project *project)
{
    json_decref(project->request);
    free(project->root);
    free(project->path);
}

static bool not_found_there(const char *file, const char *found, struct error *err)
{
    error_set(err, "usage", "%s is not the file that Cordon finds there, which is %s", file, found);
    return fail_hint(err, "trust that one; any other file applies in full with --policy");
}

static bool locate(struct project *project, const json_t *request, struct error *err)
{
    scoped_free char *file = json_to_bytes(json_object_get(request, "file"));
    scoped_free char *workdir = json_to_bytes(json_object_get(request, "workdir"));
    project->request =
        json_pack("{s:O*, s:O*, s:O*, s:b}", "workdir", json_object_get(request, "workdir"), "home",
                  json_object_get(request, "home"), "host_env",
                  json_object_get(request, "host_env"), "check", true);
    struct compiled unused = { 0 };
    scoped(compilation_free) struct compilation c = { project->request, .out = &unused, .err = err,
                                                      .links = json_object() };
    if (file && workdir) {
        scoped_free char *given = path_clean(workdir, file);
        scoped_free char *dir = path_parent(given);
        scoped_trail struct trail trail = resolve(&c.resolver, "/", dir);
        json_object_set_new(project->request, "workdir", json_from_bytes(trail.real));
        project->path = path_join(trail.real, path_name(given));
        /* Whatever has become of the place, its trust can be taken back. */
        if (json_get_bool(request, "revoke"))
            return true;
    }
    if (!caller_read(&c))
        return false;
    gitrepo_find(&c);
    project->root = xstrdup(c.repository.root);
    scoped_free char *found = path_join(project->root, PROJECT_POLICY);
    project->path = project->path ?: xstrdup(found);
    return strcmp(project->path, found) == 0 || not_found_there(project->path, found, err);
}

static bool suppose(const struct project *project, struct cursor text, bool trusted,
                    struct compiled *out, struct error *err)
{
    scoped(compilation_free) struct compilation c = {
        project->request,
        project->dirs,
        project->providers,
        out,
        err,
        .supposed = { text, trusted },
    };
    return compilation_run(&c);
}

static json_t *grant_trust(const struct project *project, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    if (!file_read(AT_FDCWD, project->path, TREE_MAX_BYTES, &text)) {
        error_set_errno(err, "policy_unreadable", "cannot read %s", project->path);
        error_set_hint(err, "write the project's policy there first");
        return NULL;
    }
    buf_add_text(&text, "");
    bool changed = trust_check(project->dirs, project->path, buf_view(&text)) != TRUST_HOLDS;
    scoped(compiled_free) struct compiled before = { 0 };
    scoped(compiled_free) struct compiled after = { 0 };
    if (!suppose(project, buf_view(&text), true, &after, err) ||
        !suppose(project, buf_view(&text), false, &before, err) ||
        !trust_store(project->dirs, project->path, buf_view(&text), err))
        return NULL;
    char digest[DIGEST_SIZE];
    policy_digest(buf_view(&text), digest);
    json_t *answer = changes_between(before.document, before.policy, after.document, after.policy);
    json_object_update_new(answer, json_pack("{s:b, s:b, s:s}", "trusted", true, "changed", changed,
                                             "digest", digest));
    return answer;
}

static json_t *revoke_trust(const struct project *project, struct error *err)
{
    scoped_free char *place = record_path(project->dirs, project->path);
    bool removed = unlink(place) == 0;
    if (!removed && errno != ENOENT && !unusable(place, err))
        return NULL;
    return json_pack("{s:b, s:b}", "trusted", false, "changed", removed);
}

json_t *trust_project(const json_t *request, const struct dirs *dirs, const json_t *providers,
                      struct error *err)
{
    scoped(project_free) struct project project = { dirs, providers };
    if (!locate(&project, request, err))
        return NULL;
    json_t *answer =
        json_get_bool(request, "revoke") ? revoke_trust(&project, err) : grant_trust(&project, err);
    json_object_set_new(answer, "file", json_escaped(project.path));
    return answer;
}

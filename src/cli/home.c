/* The homes that agents keep: STATE/projects/PROJECT-HASH/AGENT[+VARIANT]. */
#include "base/alloc.h"
#include "base/dirs.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wire.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/request.h"
#include "cli/table.h"

static char *find_homes(struct strv *ret_names, struct error *err)
{
    scoped(dirs_free) struct dirs dirs = { 0 };
    if (!dirs_find(&dirs, err))
        return NULL;
    char *top = path_join(dirs.state, STATE_HOMES);
    scoped_strv struct strv projects = { 0 };
    file_list_names(top, &projects);
    strv_foreach (project, &projects) {
        scoped_free char *dir = path_join(top, project);
        scoped_strv struct strv agents = { 0 };
        file_list_names(dir, &agents);
        strv_foreach (agent, &agents)
            if (agent[0] != '.')
                strv_add_owned(ret_names, path_join(project, agent));
    }
    return top;
}

int command_home_list(const struct args *args)
{
    struct error err;
    scoped_strv struct strv names = { 0 };
    scoped_free char *top = find_homes(&names, &err);
    if (!top)
        return report_error(&err, args->json);
    scoped_json json_t *homes = json_array();
    strv_foreach (name, &names) {
        scoped_free char *path = path_join(top, name);
        const char *agent = path_name(name);
        json_array_append_new(homes, json_pack("{s:s, s:s%, s:o}", "name", name, "agent", agent,
                                               strcspn(agent, HOME_VARIANT), "directory",
                                               json_from_bytes(path)));
    }
    static const struct column columns[] = { { .key = "name" } };
    struct table table = TABLE(columns, "no agent has a home yet");
    table_report(&table, homes, args->json);
    return 0;
}

/* Takes an `agent` section, or a plan. */
static const char *name_in(const json_t *agent)
{
    return text_after(json_get_string(agent, "home") ?: "", STATE_HOMES "/") ?: "";
}

/* The node knows which project the working directory is in. */
static char *name_here(const char *agent, struct error *err)
{
    scoped_json json_t *request = request_launch(&(struct args){ 0 }, err);
    if (!request)
        return NULL;
    json_object_set_new(request, "agent", json_from_bytes(agent));
    scoped_json json_t *plan =
        call_json(&(struct call){ "POST", .path = "/v1/agents/plan", request }, err);
    return plan ? xstrdup(name_in(plan)) : NULL;
}

/* Removing a file would also take away what is mounted on it, in a sandbox that runs there. */
static bool check_unused(const char *home, struct error *err)
{
    scoped_json json_t *running = call_json(&(struct call){ "GET", NULL, "/v1/sandboxes" }, err);
    size_t i;
    const json_t *sandbox;
    json_array_foreach (running, i, sandbox) {
        const char *name = json_get_string(sandbox, "name");
        scoped_json json_t *policy = call_json(&(struct call){ "GET", name, "/policy" }, err);
        if (!policy && strcmp(err->code, "not_found") != 0)
            return false;
        if (strcmp(name_in(json_object_get(policy, "agent")), home) != 0)
            continue;
        error_set(err, "still_running", "%s is running in the home %s", name, home);
        return fail_hint(err, "end it first, with `cordon stop %s`", name);
    }
    return running != NULL;
}

static bool remove_all(const char *top, const struct strv *paths, struct error *err)
{
    strv_foreach (path, paths)
        if (!check_unused(path_below(path, top), err))
            return false;
    strv_foreach (path, paths) {
        if (file_remove_tree(path))
            continue;
        error_set_errno(err, "state_unusable", "cannot remove all of %s", path);
        return fail_hint(err, "check that all in it is yours, and try again");
    }
    return true;
}

/* An agent's name alone means all of its homes for this project. */
static bool remove_home(const char *given, struct error *err)
{
    scoped_strv struct strv names = { 0 }, paths = { 0 };
    bool exact = strchr(given, '/');
    scoped_free char *name = exact ? xstrdup(given) : name_here(given, err);
    scoped_free char *top = name ? find_homes(&names, err) : NULL;
    if (!top)
        return false;
    scoped_free char *path = path_join(top, name);
    if (exact && strv_contains(&names, name))
        strv_add(&paths, path);
    else if (!exact && name[0])
        dirs_list_homes(path, &paths);
    if (paths.len > 0)
        return remove_all(top, &paths, err);
    error_set(err, "not_found", "there is no home named '%.200s'", name[0] ? name : given);
    return fail_hint(err, "`cordon home list` lists them");
}

int command_home_rm(const struct args *args)
{
    int status = 0;
    strv_foreach (name, &args->operands) {
        struct error err;
        if (!remove_home(name, &err))
            status = report_error(&err, args->json);
    }
    return status;
}

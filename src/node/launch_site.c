/* What a sandbox is made from, besides its policy: the node's settings, and its own directories. */
#include "base/file.h"
#include "base/path.h"
#include "compiler/resolve.h"
#include "compiler/settings.h"
#include "driver/stores.h"
#include "node/agent_home.h"
#include "node/box.h"
#include "node/images.h"
#include "node/launching.h"
#include "node/placement/roster.h"
#include "node/pool.h"
#include "node/review/routes.h"
#include "sandbox/lent.h"
#include "sandbox/trust.h"

/* The node runs a driver's program unasked, and outside any sandbox. */
static void protect_drivers(struct launch *launch)
{
    scoped_strv struct strv programs = { 0 };
    roster_add_all_programs(launch->settings, &programs);
    strv_foreach (program, &programs) {
        struct resolver resolver = { 0 };
        scoped_trail struct trail trail = resolve(&resolver, "/", program);
        buf_free(&resolver.last);
        strv_add(&trail.links, trail.real);
        strv_foreach (path, &trail.links)
            if (file_policy_access(&launch->compiled.policy->files, path) == FILE_WRITABLE &&
                !strv_contains(&launch->compiled.policy_files, path))
                strv_add(&launch->compiled.policy_files, path);
    }
}

bool launch_read_settings(struct launch *launch, bool keeps_home, struct error *err)
{
    const struct policy *policy = launch->compiled.policy;
    launch->settings = settings_load(&launch->node->dirs, policy->files.home, err);
    if (!launch->settings || !boxes_check_room(launch->node, launch->settings, err))
        return false;
    protect_drivers(launch);
    json_object_del(launch->settings, "drivers"); /* no business of a supervisor's */
    scoped_strv struct strv adopted = { 0 };
    settings_adopt(launch->settings, json_object_get(launch->request, "host_env"), &adopted,
                   &launch->compiled.notices);
    const char *extra_roots = json_get_string(launch->settings, "extra_ca_certs");
    bool terminates = policy_terminates(policy);
    /* One that is likely to live long enough for a revision has an authority standing by. */
    bool lasting = keeps_home || spawn_has_terminal(&launch->spawn.settings);
    bool authority = terminates || (lasting && stores_host_has_roots());
    if (authority) {
        pool_expect_tls(launch->node->pool);
        json_object_set_new(launch->settings, "authority", json_true());
    }
    launch->trust = trust_recipe(authority, extra_roots);
    if (terminates || extra_roots)
        trust_add_variables(&launch->spawn.env);
    else if (authority)
        trust_add_standby_variables(&launch->spawn.env);
    strv_foreach (variable, &adopted)
        strv_add(&launch->spawn.env, variable);
    return true;
}

/* A relaunch has no caller, and takes the agent that the first one had. */
static bool forward_ssh_agent(struct launch *launch, struct error *err)
{
    if (!launch->compiled.policy->ssh_agent)
        return true;
    const json_t *first = json_object_get(json_object_get(launch->recipe, "inputs"), "request");
    const char *path =
        json_get_string(json_object_get(launch->request, "host_env"), "SSH_AUTH_SOCK")
            ?: json_get_string(json_object_get(first, "host_env"), "SSH_AUTH_SOCK");
    strv_add(&launch->spawn.env, "SSH_AUTH_SOCK=" LENT_SSH_AGENT);
    launch->ssh =
        ssh_forwarding_new(path, launch->files->path, &launch->compiled.policy->files, err);
    return launch->ssh != NULL;
}

static char *make_store(const struct launch *launch, const char *name, struct error *err)
{
    scoped_free char *path = path_join(launch->files->path, name);
    char *real = file_make_dirs(path, 0700) ? realpath(path, NULL) : NULL;
    if (!real)
        error_set_errno(err, "state_unusable", "cannot make %s", path);
    return real;
}

bool launch_make_place(struct launch *launch, struct error *err)
{
    if (!forward_ssh_agent(launch, err))
        return false;
    struct placement *placement = &launch->placement;
    bool shares_files = placement_shares_files(json_object_get(launch->recipe, "inputs"));
    scoped_free char *gitconfig = json_to_bytes(json_object_get(launch->recipe, "gitconfig"));
    scoped_free char *real_home = NULL;
    bool has_agent = launch->compiled.policy->agent;
    if (json_get_bool(launch->recipe, "keep") && !has_agent && shares_files) {
        real_home = make_store(launch, BOX_HOME, err);
        if (!real_home)
            return false;
    }
    struct site site = {
        launch->compiled.policy,        real_home,     gitconfig,
        &launch->compiled.policy_files, launch->trust, json_object_get(launch->recipe, "home_files")
    };
    if (has_agent && shares_files) {
        site.home_store = real_home = agent_home_prepare(&launch->node->dirs, &site, err);
        if (!real_home)
            return false;
    }
    const json_t *login = json_object_get(site.policy->agent, "login");
    scoped_free char *store =
        login ? agent_home_login_store(&launch->node->dirs, login, err) : NULL;
    if (login && !store)
        return false;
    site.login_store = store;
    site.ssh_socket = launch->ssh ? launch->ssh->path : NULL;
    scoped_free char *image = NULL;
    if (!images_find_root(launch->node, site.policy, &image, err))
        return false;
    site.image = image;
    bool keeps_changes = site.policy->review || !shares_files;
    if (!shares_files)
        json_object_set_new(launch->settings, "keeps_changes", json_true());
    scoped_free char *review = keeps_changes ? make_store(launch, BOX_REVIEW, err) : NULL;
    if (keeps_changes && !review)
        return false;
    site.review_store = review;
    placement->layout = shares_files ? launch->node->driver->lay_out(&site, err) : NULL;
    if ((shares_files && !placement->layout) ||
        !setup_prepare(launch->node, site.policy, site.home_store, !shares_files, launch->record,
                       &launch->setup, err))
        return false;
    placement->settings = launch->settings;
    launch->supervisor = placement->contract->create(placement, &site, err);
    return launch->supervisor >= 0;
}

bool launch_rehearse(struct node *node, const json_t *recipe, const struct compiled *next,
                     struct error *err)
{
    struct site site = { .policy = next->policy,
                         .policy_files = &next->policy_files,
                         .home_files = json_object_get(recipe, "home_files") };
    scoped_free char *image = NULL;
    if (!images_find_root(node, site.policy, &image, err))
        return false;
    site.image = image;
    if (!placement_shares_files(next->inputs))
        return true;
    struct layout *layout = node->driver->lay_out(&site, err);
    bool possible = layout != NULL;
    node->driver->layout_free(layout);
    return possible;
}

/* The host may have come to obey more since the policy was made, say by core.hooksPath. */
bool launch_find_newcomers(const struct node *node, const struct file_policy *files,
                           const json_t *caller, struct strv *ret, struct error *err)
{
    scoped(compiled_free) struct compiled now = { 0 };
    scoped_json json_t *request =
        json_pack("{s:o, s:o, s:b, s:s, s:[{s:s, s:s}], s:O*}", "workdir",
                  json_from_bytes(files->workdir), "home", json_from_bytes(files->home), "check",
                  true, "profile", "workspace-write", "policies", "file", "/dev/null", "text", "",
                  "host_env", json_object_get(caller, "host_env"));
    if (!compile_request(request, NULL, &node->dirs, node->providers, &now, err))
        return false;
    strv_foreach (path, &now.policy->files.protect)
        strv_add(&now.policy_files, path);
    strv_foreach (path, &now.policy_files)
        if (!strv_contains(&files->protect, path) && !strv_contains(&files->read_write, path) &&
            !strv_contains(ret, path))
            strv_add(ret, path);
    return true;
}

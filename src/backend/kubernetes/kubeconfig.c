#include "backend/kubernetes/kubeconfig.h"

#include <fcntl.h>

#include "backend/kubernetes/options.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "credential/encode.h"
#include "policy/tree.h"

#define ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"
#define PLUGIN_GROUP "client.authentication.k8s.io/"

#define refuse_at(err, tree, ...) fail_at_as(err, "driver_unavailable", &(tree)->at, __VA_ARGS__)

/* In the order of KUBECONFIG. The first to define a name has the whole say on it. */
struct files {
    struct strv paths;
    struct tree **trees;
    size_t len;
};

static void files_free(struct files *files)
{
    for (size_t i = 0; i < files->len; i++)
        tree_release(&files->trees[i]);
    free(files->trees);
    strv_free(&files->paths);
}

void credential_free(struct credential *credential)
{
    struct buf *parts[] = { &credential->token, &credential->certificate, &credential->key };
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        parts[i]->secret = true;
        buf_free(parts[i]);
    }
}

void kubeconfig_free(struct kubeconfig *config)
{
    free(config->context);
    free(config->namespace);
    free(config->server);
    free(config->server_name);
    free(config->proxy);
    buf_free(&config->authority);
    credential_free(&config->credential);
    strv_free(&config->plugin.argv);
    strv_wipe(&config->plugin.env);
    free(config->plugin.version);
    free(config->plugin.install_hint);
    *config = (struct kubeconfig){ 0 };
}

/* Files */

static bool read_named(const char *path, struct buf *out, struct error *err)
{
    if (file_read(AT_FDCWD, path, TREE_MAX_BYTES, out))
        return true;
    error_set_errno(err, "driver_unavailable", "cannot read %s", path);
    return fail_hint(err, "check that the node's account can read it");
}

static bool files_read(struct files *files, struct error *err)
{
    const char *listed = getenv("KUBECONFIG");
    scoped_free char *paths =
        listed && *listed ? xstrdup(listed) : path_join(getenv("HOME") ?: "/", ".kube/config");
    for (char *rest = paths, *path; (path = strsep(&rest, ":"));) {
        if (*path && *path != '/') {
            error_set(err, "driver_unavailable", "KUBECONFIG has the relative path %s", path);
            return fail_hint(err, "write it in full in drivers.kubernetes.env of node.yaml");
        }
        if (access(path, F_OK) == 0 || errno != ENOENT)
            strv_add(&files->paths, path);
    }
    files->trees = xcalloc(files->paths.len + 1, sizeof(struct tree *));
    strv_foreach (path, &files->paths) {
        scoped_buf struct buf text = { .secret = true };
        if (!read_named(path, &text, err))
            return false;
        if (!(files->trees[files->len++] = tree_parse(path, view_of_buf(&text), err)))
            return false;
    }
    return true;
}

/* NULL if it is absent or empty, which kubectl takes for the same. */
static const char *text_of(const struct tree *map, const char *key)
{
    const struct tree *value = tree_find(map, key);
    return value && value->kind == TREE_TEXT && value->text[0] ? value->text : NULL;
}

static char *copy_of(const struct tree *map, const char *key)
{
    const char *text = text_of(map, key);
    return text ? xstrdup(text) : NULL;
}

static bool is_true(const struct tree *map, const char *key)
{
    return strcasecmp(text_of(map, key) ?: "", "true") == 0;
}

static const struct tree *list_of(const struct tree *map, const char *key)
{
    const struct tree *value = tree_find(map, key);
    return value && value->kind == TREE_LIST ? value : NULL;
}

static const struct tree *find_named(const struct tree *list, const char *name)
{
    tree_foreach_item (item, list)
        if (strcmp(text_of(item, "name") ?: "", name) == 0)
            return item;
    return NULL;
}

/* `kind` is context, cluster or user. */
static const struct tree *find_entry(const struct files *files, const char *kind, const char *name,
                                     struct error *err)
{
    scoped_free char *plural = xasprintf("%ss", kind);
    for (size_t i = 0; i < files->len; i++) {
        const struct tree *entry = find_named(list_of(files->trees[i], plural), name);
        if (tree_find(entry, kind))
            return tree_find(entry, kind);
    }
    error_set(err, "driver_unavailable", "the kubeconfig has no %s named '%s'", kind, name);
    error_set_hint(err, "`kubectl config get-%s` lists them", plural);
    return NULL;
}

/* A path is relative to the file that has it. */
static char *resolve(const struct tree *entry, const char *path)
{
    scoped_free char *dir = path_parent(entry->at.file);
    return path_join(dir, path);
}

/* From KEY-data, or else from the file that KEY names. */
static bool read_pem(const struct tree *entry, const char *key, struct buf *out, struct error *err)
{
    scoped_free char *data_key = xasprintf("%s-data", key);
    const char *data = text_of(entry, data_key), *name = text_of(entry, key);
    if (data)
        return decode_base64(out, cursor_trimmed(cursor_of(data))) ||
               refuse_at(err, entry, "write it on one line", "`%s` is not base64", data_key);
    scoped_free char *path = name ? resolve(entry, name) : NULL;
    return !path || read_named(path, out, err);
}

/* Entries */

static bool read_cluster(const struct tree *cluster, struct kubeconfig *config, struct error *err)
{
    static const char hint[] = "use https, with `certificate-authority`: a sandbox's secrets "
                               "cross this connection";
    if (!text_after(text_of(cluster, "server") ?: "", "https://"))
        return refuse_at(err, cluster, hint, "the cluster's `server` is not an https URL");
    if (is_true(cluster, "insecure-skip-tls-verify"))
        return refuse_at(err, cluster, hint, "`insecure-skip-tls-verify` is not supported");
    config->server = copy_of(cluster, "server");
    config->server_name = copy_of(cluster, "tls-server-name");
    config->proxy = copy_of(cluster, "proxy-url");
    return read_pem(cluster, "certificate-authority", &config->authority, err);
}

static bool read_plugin(const struct tree *exec, const struct tree *cluster, struct plugin *plugin,
                        struct error *err)
{
    static const char hint[] = "mend the user's `exec`, or give the driver a token by a provider";
    const char *command = text_of(exec, "command"), *version = text_of(exec, "apiVersion") ?: "";
    plugin->wants_cluster = is_true(exec, "provideClusterInfo");
    if (!command)
        return refuse_at(err, exec, hint, "the credential plugin has no `command`");
    if (strcmp(version, PLUGIN_GROUP "v1") != 0 && strcmp(version, PLUGIN_GROUP "v1beta1") != 0)
        return refuse_at(err, exec, hint, "a plugin's `apiVersion` must be %sv1 or v1beta1",
                         PLUGIN_GROUP);
    if (strcmp(text_of(exec, "interactiveMode") ?: "", "Always") == 0)
        return refuse_at(err, exec, hint, "the credential plugin needs a terminal");
    if (plugin->wants_cluster && find_named(list_of(cluster, "extensions"), PLUGIN_GROUP "exec"))
        return refuse_at(err, cluster, hint, "a cluster's extension for a plugin is not supported");

    plugin->version = xstrdup(version);
    plugin->install_hint = copy_of(exec, "installHint");
    strv_add_owned(&plugin->argv, strchr(command, '/') ? resolve(exec, command) : xstrdup(command));
    tree_foreach_item (word, list_of(exec, "args"))
        strv_add(&plugin->argv, word->text ?: "");
    tree_foreach_item (variable, list_of(exec, "env"))
        strv_add_owned(&plugin->env, xasprintf("%s=%s", text_of(variable, "name") ?: "",
                                               text_of(variable, "value") ?: ""));
    return true;
}

static bool read_user(const struct tree *user, const struct tree *cluster,
                      struct kubeconfig *config, struct error *err)
{
    static const char *const unsupported[] = {
        "auth-provider", "username", "password", "as", "as-uid", "as-groups", "as-user-extra",
    };
    for (size_t i = 0; i < ARRAY_LEN(unsupported); i++) {
        const struct tree *value = tree_find(user, unsupported[i]);
        if (value && (value->len > 0 || text_of(user, unsupported[i])))
            return refuse_at(err, value, "use a client certificate, a token or an `exec` plugin",
                             "a user's `%s` is not supported", unsupported[i]);
    }
    struct credential *credential = &config->credential;
    if (!read_pem(user, "client-certificate", &credential->certificate, err) ||
        !read_pem(user, "client-key", &credential->key, err))
        return false;
    if (!credential->certificate.len != !credential->key.len)
        return refuse_at(err, user, "give both", "a client certificate and its key go together");

    /* The file is the fresher of the two. */
    const char *token = text_of(user, "token"), *name = text_of(user, "tokenFile");
    scoped_free char *path = name ? resolve(user, name) : NULL;
    if (path && !read_named(path, &credential->token, err) && !token)
        return false;
    if (token && credential->token.len == 0)
        buf_add_text(&credential->token, token);

    const struct tree *exec = tree_find(user, "exec");
    return credential->token.len || credential->key.len || !exec || exec->kind == TREE_NULL ||
           read_plugin(exec, cluster, &config->plugin, err);
}

static bool has_other_context(const struct files *files, const char *name)
{
    for (size_t i = 0; i < files->len; i++)
        tree_foreach_item (item, list_of(files->trees[i], "contexts"))
            if (strcmp(text_of(item, "name") ?: name, name) != 0)
                return true;
    return false;
}

/* Only if there is no other, or `kubectl config use-context` would send secrets to a cluster that
 * was never admitted. */
static const char *current_context(const struct files *files, struct error *err)
{
    const char *name = NULL;
    for (size_t i = 0; !name && i < files->len; i++)
        name = text_of(files->trees[i], "current-context");
    if (!name) {
        error_set(err, "driver_unavailable", "the kubeconfig has no current context");
        error_set_hint(err, "set drivers.kubernetes.options.context in node.yaml");
        return NULL;
    }
    if (!has_other_context(files, name))
        return name;
    error_set(err, "driver_unavailable", "the kubeconfig has several contexts, and none is chosen");
    error_set_hint(
        err, "set drivers.kubernetes.options.context in node.yaml; the current one is %s", name);
    return NULL;
}

static bool read_context(const struct files *files, const char *name, struct kubeconfig *config,
                         struct error *err)
{
    if (!name && !(name = current_context(files, err)))
        return false;
    const struct tree *context = find_entry(files, "context", name, err);
    const struct tree *cluster =
        context ? find_entry(files, "cluster", text_of(context, "cluster") ?: "", err) : NULL;
    if (!cluster || !read_cluster(cluster, config, err))
        return false;
    config->context = xstrdup(name);
    config->namespace = config->namespace ?: xstrdup(text_of(context, "namespace") ?: "default");
    if (config->credential.token.len || !text_of(context, "user"))
        return true;
    const struct tree *user = find_entry(files, "user", text_of(context, "user"), err);
    return user && read_user(user, cluster, config, err);
}

static bool read_service_account(struct kubeconfig *config, struct error *err)
{
    if (access(ACCOUNT, F_OK) < 0) {
        error_set(
            err, "driver_unavailable",
            "there is no kubeconfig in KUBECONFIG or the account's ~/.kube, and this is no pod");
        return fail_hint(err, "set KUBECONFIG in drivers.kubernetes.env of node.yaml");
    }
    const char *host = getenv("KUBERNETES_SERVICE_HOST") ?: "kubernetes.default.svc";
    config->server = xasprintf(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host,
                               getenv("KUBERNETES_SERVICE_PORT") ?: "443");
    scoped_buf struct buf namespace = { 0 };
    if (!config->namespace && !read_named(ACCOUNT "/namespace", &namespace, err))
        return false;
    config->namespace = config->namespace ?: buf_take(&namespace);
    struct buf *token = &config->credential.token;
    return read_named(ACCOUNT "/ca.crt", &config->authority, err) &&
           (token->len || read_named(ACCOUNT "/token", token, err));
}

/* One secret may go by several variables. */
static bool take_provided(const json_t *provided, struct buf *token, struct error *err)
{
    const char *variable;
    const json_t *secret;
    json_object_foreach ((json_t *)provided, variable, secret) {
        const char *text = json_string_value(secret) ?: "";
        if (token->len == 0) {
            buf_add_text(token, text);
        } else if (strcmp(token->data, text) != 0) {
            error_set(err, "driver_unavailable", "the driver's provider has several secrets");
            return fail_hint(err, "name a provider whose one secret is the API server's token");
        }
    }
    return true;
}

static bool load(const json_t *site, const json_t *provided, struct kubeconfig *config,
                 struct error *err)
{
    scoped(files_free) struct files files = { 0 };
    const char *context = json_get_string(site, "context");
    const char *namespace = json_get_string(site, "namespace");
    config->namespace = namespace ? xstrdup(namespace) : NULL;
    if (!take_provided(provided, &config->credential.token, err) || !files_read(&files, err))
        return false;
    if (!(files.len || context ? read_context(&files, context, config, err)
                               : read_service_account(config, err)))
        return false;
    if (is_dns_label(config->namespace))
        return true;
    error_set(err, "driver_unavailable", "'%s' is no name of a namespace", config->namespace);
    return fail_hint(err, "set drivers.kubernetes.options.namespace in node.yaml");
}

bool kubeconfig_load(const json_t *site, const json_t *provided, struct kubeconfig *ret,
                     struct error *err)
{
    *ret = (struct kubeconfig){ .credential = { .token.secret = true, .key.secret = true } };
    if (load(site, provided, ret, err))
        return true;
    if (!err->file[0])
        return false;
    /* The contract's errors have no position of their own. */
    struct error at = *err;
    error_set(err, "driver_unavailable", "%s:%u: %s", at.file, at.line, at.message);
    return fail_hint(err, "%s", at.hint);
}

#include "backend/kubernetes/plugin.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "backend/kubernetes/object.h"
#include "base/child.h"
#include "base/file.h"
#include "base/host.h"
#include "base/wipe.h"
#include "credential/encode.h"

enum {
    OUTPUT_MAX = 1 << 20,
};

static json_t *describe_cluster(const struct kubeconfig *config)
{
    scoped_buf struct buf authority = { 0 };
    encode_base64(&authority, view_of_buf(&config->authority));
    return json_pack("{s:s, s:s*, s:s*, s:s*}", "server", config->server, "tls-server-name",
                     config->server_name, "proxy-url", config->proxy, "certificate-authority-data",
                     authority.len ? authority.data : NULL);
}

/* Of two settings of one variable, only the first is kept. */
static void add_variable(struct strv *env, const char *setting)
{
    if (!strv_sets(env, setting))
        strv_add(env, setting);
}

static void compose_env(const struct kubeconfig *config, struct strv *env)
{
    const struct plugin *plugin = &config->plugin;
    scoped_json json_t *info =
        json_pack("{s:s, s:s, s:{s:b, s:o*}}", "apiVersion", plugin->version, "kind",
                  "ExecCredential", "spec", "interactive", false, "cluster",
                  plugin->wants_cluster ? describe_cluster(config) : NULL);
    scoped_buf struct buf setting = { 0 };
    buf_add_text(&setting, "KUBERNETES_EXEC_INFO=");
    json_write(&setting, info);
    strv_add(env, setting.data);
    strv_foreach (own, &plugin->env)
        add_variable(env, own);
    for (char **inherited = environ; *inherited; inherited++)
        add_variable(env, *inherited);
}

/* Our own input and output are the node's. Its complaints go to the node's log. */
static pid_t start(const struct kubeconfig *config, int output)
{
    scoped(strv_wipe) struct strv env = { 0 };
    compose_env(config, &env);
    char **argv = config->plugin.argv.items;
    return child_start(&(struct child){
        argv[0], argv, env.items, CHILD_FDS(CHILD_NULL, output, CHILD_SAME), .search_path = true });
}

/* NULL for success. */
static const char *await_end(pid_t pid, int patience_ms)
{
    scoped_fd int process = host_watch_process(pid);
    bool ended = poll(&(struct pollfd){ process, POLLIN }, 1, patience_ms) > 0;
    if (!ended)
        kill(pid, SIGKILL);
    int status;
    if (waitpid(pid, &status, 0) == pid && status == 0)
        return NULL;
    return ended ? "failed" : "did not finish in time";
}

static const char *take_output(struct kubeconfig *config, int output)
{
    WIPE_JSON_IF(true);
    struct error unheard; /* it might quote a secret */
    scoped_buf struct buf text = { .secret = true };
    scoped_json json_t *printed =
        lseek(output, 0, SEEK_SET) == 0 && file_read_fd(output, OUTPUT_MAX, &text)
            ? json_parse(view_of_buf(&text), &unheard)
            : NULL;
    if (!json_member_is(printed, "kind", "ExecCredential") ||
        !json_member_is(printed, "apiVersion", config->plugin.version))
        return "printed no ExecCredential of its apiVersion";

    struct credential *credential = &config->credential;
    credential_free(credential);
    buf_add_text(&credential->token, dig_text(printed, "status", "token"));
    buf_add_text(&credential->certificate, dig_text(printed, "status", "clientCertificateData"));
    buf_add_text(&credential->key, dig_text(printed, "status", "clientKeyData"));
    bool whole = !credential->certificate.len == !credential->key.len &&
                 (credential->token.len || credential->key.len);
    return whole ? NULL : "printed neither a token nor a certificate with its key";
}

bool plugin_run(struct kubeconfig *config, int patience_ms, struct error *err)
{
    const char *program = config->plugin.argv.items[0];
    scoped_fd int output = host_scratch_file("credential");
    pid_t pid = output < 0 ? -1 : start(config, output);
    if (pid < 0) {
        error_set_errno(err, "driver_unavailable", "cannot run the credential plugin %s", program);
        return fail_hint(err,
                         "add its directory to PATH in drivers.kubernetes.env of node.yaml. %s",
                         config->plugin.install_hint ?: "");
    }
    const char *fault = await_end(pid, patience_ms) ?: take_output(config, output);
    if (!fault)
        return true;
    error_set(err, "driver_unavailable", "the credential plugin %s %s", program, fault);
    return fail_hint(err, "log in with kubectl first. The node's log has what the plugin said, "
                          "and it gets only the variables of drivers.kubernetes.env");
}

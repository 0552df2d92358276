#include "backend/kubernetes/plugin.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "backend/kubernetes/object.h"
#include "base/file.h"
#include "base/helper.h"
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
static bool start(const struct kubeconfig *config, int output, pid_t *ret)
{
    scoped(strv_wipe) struct strv env = { 0 };
    compose_env(config, &env);
    posix_spawnattr_t attributes;
    helper_default_signals(&attributes, 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    char **argv = config->plugin.argv.items;
    int failure = posix_spawnp(ret, argv[0], &actions, &attributes, argv, env.items);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = failure;
    return !failure;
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
    if (!object_has(printed, "kind", "ExecCredential") ||
        !object_has(printed, "apiVersion", config->plugin.version))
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
    pid_t pid;
    scoped_fd int output = host_scratch_file("credential");
    if (output < 0 || !start(config, output, &pid)) {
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

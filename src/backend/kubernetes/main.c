/* cordon-driver-kubernetes: a pod for each sandbox, with its supervisor. See docs/kubernetes.md. */
#include <signal.h>

#include "backend/kubernetes/kubeconfig.h"
#include "backend/kubernetes/object.h"
#include "backend/kubernetes/options.h"
#include "backend/kubernetes/pod.h"
#include "backend/kubernetes/survey.h"

static json_t *protections(const json_t *options)
{
    return json_pack("{s:s, s:b, s:O*, s:s, s:s}", "image", dig_text(options, "image"),
                     "pod_user_namespace", !json_get_bool(options, "host_users"), "runtime_class",
                     dig(options, "runtime_class"), "pod_seccomp",
                     json_get_string(options, "seccomp_profile") ?: "unconfined", "pod_apparmor",
                     json_get_string(options, "apparmor_profile") ?: "unconfined");
}

/* Neither the cluster nor a credential plugin is asked: every conversation begins here. */
static json_t *capabilities(struct conversation *talk, struct error *err)
{
    const json_t *options = talk->options;
    json_t *result =
        json_pack("{s:s, s:b, s:[ss], s:O*}", "os", "linux", "supervises", true, "enforces", "cpu",
                  "memory", "filesystem_baseline", dig(options, "filesystem_baseline"));
    scoped_kubeconfig config = { 0 };
    if (options_check(options, err) && kubeconfig_load(options, talk->credential, &config, err))
        json_object_set_new(result, "protections", protections(options));
    else
        json_object_set_new(result, "unavailable",
                            json_pack("{s:o, s:o}", "message", json_escaped(err->message), "hint",
                                      json_escaped(err->hint)));
    return result;
}

int main(void)
{
    static const struct backend backend = {
        capabilities, pod_create, pod_stream, survey_usage, pod_destroy, survey_pods,
    };
    signal(SIGPIPE, SIG_IGN);
    return backend_serve(&backend);
}

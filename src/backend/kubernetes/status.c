#include "backend/kubernetes/status.h"

#include <arpa/inet.h>

#include "backend/kubernetes/manifest.h"
#include "backend/kubernetes/object.h"
#include "base/alloc.h"
#include "base/text.h"

#define PULL_HINT "check the image's name and digest, and the option image_pull_secrets"
#define RUNTIME_HINT "check the cluster against what docs/kubernetes.md says that it needs"

enum {
    SAID_MAX = 600, /* bytes of the cluster's words that are passed on */
};

/* Why a container waits. ErrImagePull is the kubelet's first failure, and BackOff follows it. */
static const struct {
    const char *reason, *hint;
} dead_ends[] = {
    { "ErrImagePull", PULL_HINT },
    { "ImagePullBackOff", PULL_HINT },
    { "ErrImageNeverPull", PULL_HINT },
    { "InvalidImageName", PULL_HINT },
    { "CreateContainerConfigError", RUNTIME_HINT },
    { "CreateContainerError", RUNTIME_HINT },
    { "RunContainerError", RUNTIME_HINT },
};

static const json_t *state_of(const json_t *pod, const char *container, const char *state)
{
    return dig(object_find(dig(pod, "status", "containerStatuses"), "name", container), "state",
               state);
}

static const json_t *condition_of(const json_t *pod, const char *type, const char *status)
{
    const json_t *condition = object_find(dig(pod, "status", "conditions"), "type", type);
    return json_member_is(condition, "status", status) ? condition : NULL;
}

/* "reason: message", of anything that has either. */
static char *quote(const json_t *cause)
{
    const char *reason = dig_text(cause, "reason"), *message = dig_text(cause, "message");
    scoped_free char *text =
        xasprintf("%s%s%.*s", reason, *reason && *message ? ": " : "", SAID_MAX, message);
    return text_escaped(*text ? text : "no reason is given");
}

static json_t *end_as(const char *reason, const char *what, const json_t *cause)
{
    scoped_free char *said = cause ? quote(cause) : NULL;
    return json_pack("{s:s, s:s++}", "reason", reason, "message", what, said ? ": " : "",
                     said ?: "");
}

bool status_is_oom_killed(const json_t *pod)
{
    return json_member_is(state_of(pod, WORKLOAD, "terminated"), "reason", "OOMKilled");
}

json_t *status_end(const json_t *pod)
{
    if (!pod)
        return end_as("deleted", "the pod was deleted", NULL);
    const json_t *status = dig(pod, "status"), *station = state_of(pod, SUPERVISOR, "terminated");
    if (!station && !json_member_is(status, "phase", "Failed") &&
        !json_member_is(status, "phase", "Succeeded"))
        return NULL;
    const json_t *disruption = condition_of(pod, "DisruptionTarget", "True");
    if (disruption || json_member_is(status, "reason", "Evicted"))
        return end_as("evicted", "the pod was evicted", disruption ?: status);
    if (status_is_oom_killed(pod))
        return end_as("memory", "the workload ran out of memory", NULL);
    if (json_member_is(station, "reason", "OOMKilled"))
        return end_as("oom", "the supervisor ran out of memory", NULL);
    if (dig(pod, "metadata", "deletionTimestamp"))
        return status_end(NULL);
    return end_as("failed", "the pod has stopped", station ?: status);
}

bool status_is_running(const json_t *pod)
{
    return state_of(pod, SUPERVISOR, "running") && state_of(pod, WORKLOAD, "running") &&
           *dig_text(pod, "status", "podIP");
}

static bool blame(const json_t *container, const json_t *cause, const char *hint, struct error *err)
{
    scoped_free char *said = quote(cause), *name = text_escaped(dig_text(container, "name"));
    error_set(err, "driver_unavailable", "the pod's container %s cannot start: %s", name, said);
    error_set_hint(err, "%s", hint);
    return true;
}

static bool any_is_stuck(const json_t *containers, struct error *ret_why)
{
    size_t i;
    const json_t *container;
    json_array_foreach (containers, i, container) {
        const json_t *waiting = dig(container, "state", "waiting");
        const json_t *terminated = dig(container, "state", "terminated");
        if (terminated && (json_get_integer(terminated, "exitCode") != 0 ||
                           json_member_is(container, "name", WORKLOAD)))
            return blame(container, terminated, RUNTIME_HINT, ret_why);
        for (size_t j = 0; j < ARRAY_LEN(dead_ends); j++)
            if (json_member_is(waiting, "reason", dead_ends[j].reason))
                return blame(container, waiting, dead_ends[j].hint, ret_why);
    }
    return false;
}

bool status_is_hopeless(const json_t *pod, struct error *ret_why)
{
    if (any_is_stuck(dig(pod, "status", "initContainerStatuses"), ret_why) ||
        any_is_stuck(dig(pod, "status", "containerStatuses"), ret_why))
        return true;
    scoped_json json_t *end = status_end(dig(pod, "metadata", "deletionTimestamp") ? NULL : pod);
    if (!end)
        return false;
    error_set(ret_why, "driver_unavailable", "before it could run, %s", dig_text(end, "message"));
    error_set_hint(ret_why, "`kubectl get events` says more");
    return true;
}

void status_explain_delay(const json_t *pod, const char *warning, struct error *ret_why)
{
    if (!dig(pod, "spec", "nodeName")) {
        scoped_free char *said = quote(condition_of(pod, "PodScheduled", "False"));
        error_set(ret_why, "driver_unavailable", "the pod was not scheduled in time: %s", said);
        error_set_hint(ret_why, "lower the sandbox's limits, add a machine, or check the options "
                                "node_selector, tolerations and runtime_class");
        return;
    }
    scoped_free char *said = text_escaped(warning ?: "its image may still be on its way");
    error_set(ret_why, "driver_unavailable", "the pod did not start in time: %s", said);
    error_set_hint(ret_why, "%s", warning ? RUNTIME_HINT : "try again: the pull goes on");
}

/* The station listens on IPv4. */
static json_t *mesh_address(const json_t *pod)
{
    size_t i;
    const json_t *entry;
    json_array_foreach (dig(pod, "status", "podIPs"), i, entry)
        if (inet_pton(AF_INET, dig_text(entry, "ip"), &(struct in_addr){ 0 }) == 1)
            return json_sprintf("%s:" MESH_PORT, dig_text(entry, "ip"));
    return NULL;
}

json_t *status_details(const json_t *pod)
{
    return json_pack("{s:O*, s:O*, s:o*, s:o*}", "uid", dig(pod, "metadata", "uid"), "machine",
                     dig(pod, "spec", "nodeName"), "address", mesh_address(pod), "oom_killed",
                     status_is_oom_killed(pod) ? json_true() : NULL);
}

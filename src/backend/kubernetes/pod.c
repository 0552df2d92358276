#include "backend/kubernetes/pod.h"

#include <limits.h>

#include "backend/kubernetes/manifest.h"
#include "backend/kubernetes/object.h"
#include "backend/kubernetes/options.h"
#include "backend/kubernetes/random.h"
#include "backend/kubernetes/relay.h"
#include "backend/kubernetes/status.h"
#include "backend/kubernetes/upgrade.h"
#include "backend/kubernetes/watch.h"
#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define NODE_LINK "node.1" /* in the driver's directory; the number is that of the format */
#define NOTE_MANIFEST "manifest"

enum {
    NODE_BYTES = 8,
    EXPLAIN_MS = 5000,
    STREAM_S = 30,
    DOUBT_S = 3,
    DESTROY_S = 55, /* the contract gives 60 */
};

char *pod_node_label(const struct conversation *talk)
{
    char label[NAME_MAX] = "";
    scoped_free char *path = path_join(talk->directory, NODE_LINK);
    return readlink(path, label, sizeof label - 1) > 0 ? xstrdup(label) : NULL;
}

/* Random, since nodes on two machines may have the same directory. A symbolic link is made whole
 * or not at all, and only by the first of several conversations. */
static char *provide_node_label(const struct conversation *talk, struct error *err)
{
    char random[NODE_BYTES], text[2 * NODE_BYTES + 1];
    random_fill(random, sizeof random);
    text_hex(text, random, sizeof random);
    scoped_free char *path = path_join(talk->directory, NODE_LINK);
    char *label = symlink(text, path) == 0 || errno == EEXIST ? pod_node_label(talk) : NULL;
    if (!label)
        error_set_errno(err, "driver_failed", "cannot make %s", path);
    return label;
}

static bool fetch(struct api *api, const char *name, struct reply *ret, struct error *err)
{
    scoped_free char *path = xasprintf("pods/%s", name);
    return api_call(api, &(struct request){ "read the pod", .path = path }, ret, err);
}

/* create */

/* Admission and authorization both say 403, so only the words tell them apart. */
static void hint_at_refusal(const struct reply *reply, struct error *err)
{
    static const struct {
        const char *words, *hint;
    } refusals[] = {
        { "violates PodSecurity", "label the namespace pod-security.kubernetes.io/enforce="
                                  "privileged: docs/kubernetes.md says why, and what else works" },
        { " quota", "stop a sandbox, raise the ResourceQuota, or give the namespace a LimitRange" },
        { "RuntimeClass", "check the option runtime_class against `kubectl get runtimeclass`" },
        { "service account", "make that account, or set the option service_account" },
        { "namespaces \"", "make the namespace, or set the option namespace" },
        { "denied", "the cluster's admission policy must allow the pod in docs/kubernetes.md" },
        { " is invalid", "check the options that go into the pod, in node.yaml" },
    };
    for (size_t i = 0; i < ARRAY_LEN(refusals); i++) {
        if (strstr(dig_text(reply->body, "message"), refusals[i].words)) {
            error_set_hint(err, "%s", refusals[i].hint);
            return;
        }
    }
}

/* No one else uses the name, so if it is taken, it is by an attempt whose answer was lost. */
static bool submit(struct api *api, const json_t *manifest, struct reply *ret, struct error *err)
{
    struct request request = { "create the pod", "POST", .path = "pods?fieldValidation=Strict",
                               .body = manifest };
    for (unsigned failures = 0; !api_call(api, &request, ret, err); failures++) {
        if (json_member_is(ret->body, "reason", "AlreadyExists"))
            return fetch(api, dig_text(manifest, "metadata", "name"), ret, err);
        /* Any other conflict is over the namespace's quota, with a pod made at the same moment. */
        if (ret->status != STATUS_CONFLICT || !api_back_off(api, failures, 0)) {
            hint_at_refusal(ret, err);
            return false;
        }
    }
    return true;
}

static bool has_started_or_failed(const json_t *pod)
{
    struct error unheard;
    return status_is_hopeless(pod, &unheard) || status_is_running(pod);
}

static json_t *message_of(const json_t *event)
{
    return json_string(dig_text(event, "message"));
}

/* Only an event tells that the runtime cannot set the pod up. */
static void explain_delay(struct api *api, const json_t *pod, struct error *err)
{
    scoped_free char *selector =
        xasprintf("type=Warning,involvedObject.uid=%s", dig_text(pod, "metadata", "uid"));
    scoped_buf struct buf path = { 0 };
    buf_add_text(&path, "events?");
    api_add_parameter(&path, "fieldSelector", selector);
    api->deadline += EXPLAIN_MS;
    scoped_json json_t *warnings =
        api_list(api, &(struct request){ "list events", .path = path.data }, message_of, err);
    const json_t *last = json_array_get(warnings, json_array_size(warnings) - 1);
    status_explain_delay(pod, json_string_value(last), err);
}

static json_t *await_start(struct api *api, const char *name, struct error *err)
{
    scoped_sighting seen = { 0 };
    if (!watch_pod(api, name, has_started_or_failed, &seen, err) ||
        status_is_hopeless(seen.pod, err))
        return NULL;
    if (status_is_running(seen.pod))
        return json_incref(seen.pod);
    explain_delay(api, seen.pod, err);
    return NULL;
}

json_t *pod_create(struct conversation *talk, const struct backend_place *place,
                   const json_t *params, struct error *err)
{
    scoped_api api = { 0 };
    int seconds = (int)json_get_integer(talk->options, "start_timeout") ?: START_DEFAULT_S;
    scoped_free char *node =
        api_open(talk, talk->options, seconds, &api, err) ? provide_node_label(talk, err) : NULL;
    if (!node)
        return NULL;
    scoped_json json_t *manifest = manifest_compose(talk->options, node, params);
    scoped_json json_t *site =
        json_pack("{s:s*, s:s}", "context", api.config.context, "namespace", api.config.namespace);
    scoped_reply admitted = { 0 };
    if (!submit(&api, manifest, &admitted, err) || !backend_note(place, NOTE_SITE, site, err) ||
        !backend_note(place, NOTE_MANIFEST, manifest, err) ||
        !manifest_verify(manifest, admitted.body, err))
        return NULL;
    const char *name = dig_text(manifest, "metadata", "name");
    scoped_json json_t *pod = await_start(&api, name, err);
    if (!pod)
        return NULL;
    json_t *details =
        json_pack("{s:s, s:O, s:O*}", "pod", name, "image", dig(talk->options, "image"),
                  "workload_image", dig(talk->options, "workload_image"));
    json_object_update(details, site);
    json_object_update_new(details, status_details(pod));
    return details;
}

/* stream */

/* Secrets are about to be sent there. */
static bool is_still_ours(struct api *api, const struct backend_place *place, const json_t *details,
                          struct error *err)
{
    const char *name = dig_text(details, "pod");
    scoped_json json_t *manifest = backend_recall(place, NOTE_MANIFEST);
    scoped_reply reply = { 0 };
    if (!fetch(api, name, &reply, err))
        return false;
    if (!manifest || !json_equal(dig(reply.body, "metadata", "uid"), dig(details, "uid"))) {
        error_set(err, "driver_failed", "pod %s is not the one that was made", name);
        return fail_hint(err, "make the sandbox again");
    }
    return manifest_verify(manifest, reply.body, err);
}

void pod_stream(struct conversation *talk, const struct backend_place *place, struct error *err)
{
    scoped_json json_t *details = backend_recall(place, "details");
    scoped_free char *path = xasprintf("pods/%s/exec?container=" SUPERVISOR
                                       "&stdin=true&stdout=true&stderr=true&command=" STATION
                                       "&command=connect&command=" STATION_DIR,
                                       dig_text(details, "pod"));
    scoped_buf struct buf early = { 0 };
    struct request request = { "connect to the pod", .path = path, .owner = &early,
                               .exchange = upgrade_exchange };
    scoped_api api = { 0 };
    scoped_reply reply = { 0 };
    if (!api_open(talk, details, STREAM_S, &api, err) ||
        !is_still_ours(&api, place, details, err) || !api_call(&api, &request, &reply, err))
        return;
    credential_free(&api.config.credential);
    backend_begin_stream(talk);
    exit(relay_run(api.curl, &early, dig_text(details, "pod")) ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* destroy */

static bool is_gone(const json_t *pod)
{
    return !pod;
}

/* With no grace at all, the pod would be forgotten before its processes had ended. */
static bool delete_pod(struct api *api, const char *name, struct sighting *seen, bool *ret_refused,
                       struct error *err)
{
    scoped_free char *path = xasprintf("pods/%s?gracePeriodSeconds=1", name);
    scoped_reply reply = { 0 };
    if (!api_call(api, &(struct request){ "delete the pod", "DELETE", .path = path }, &reply,
                  err)) {
        *ret_refused = reply.status == STATUS_UNAUTHORIZED || reply.status == STATUS_FORBIDDEN;
        return json_member_is(reply.body, "reason", "NotFound");
    }
    seen->last = json_incref(reply.body);
    if (!watch_pod(api, name, is_gone, seen, err))
        return false;
    if (!seen->pod)
        return true;
    error_set(err, "driver_failed", "pod %s is still terminating", name);
    return fail_hint(err, "its machine may be down, or it has a finalizer: the node tries again");
}

bool pod_destroy(struct conversation *talk, const struct backend_place *place, struct error *err)
{
    scoped_free char *node = pod_node_label(talk);
    if (!node)
        return true;
    scoped_json json_t *site = backend_recall(place, NOTE_SITE);
    scoped_free char *name = manifest_name(node, place->id);
    scoped_api api = { 0 };
    scoped_sighting seen = { 0 };
    /* A server may have made the pod without our hearing of it. But one that would not make it may
     * never let us delete it either, so a refusal then leaves the search to `list`. */
    bool is_doubtful = !site && access(place->dir, F_OK) == 0;
    bool refused = false;
    bool gone =
        api_open(talk, site ?: talk->options, is_doubtful ? DOUBT_S : DESTROY_S, &api, err) &&
        delete_pod(&api, name, &seen, &refused, err);
    talk->out_of_memory = status_is_oom_killed(seen.last);
    return gone || (is_doubtful && (refused || !api.curl));
}

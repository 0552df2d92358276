#include "backend/kubernetes/survey.h"

#include <stdio.h>

#include "backend/kubernetes/api.h"
#include "backend/kubernetes/manifest.h"
#include "backend/kubernetes/object.h"
#include "backend/kubernetes/pod.h"
#include "backend/kubernetes/status.h"
#include "base/alloc.h"

enum {
    /* The contract gives `list` 30 seconds, and `usage` 3. */
    LIST_S = 20,
    FORMER_SITE_S = 4,
    USAGE_S = 2,
};

/* Gives {pod's name: what `digest` makes of it}. */
static json_t *list_ours(struct api *api, const char *group, const char *node,
                         json_t *(*digest)(const json_t *item), struct error *err)
{
    scoped_free char *path = xasprintf("pods?labelSelector=" NODE_LABEL "%%3D%s", node);
    struct request request = { "list pods", .group = group, .path = path };
    scoped_json json_t *items = api_list(api, &request, digest, err);
    json_t *item, *by_name = items ? json_object() : NULL;
    size_t i;
    json_array_foreach (items, i, item)
        json_object_set(by_name, dig_text(item, "name"), item);
    return by_name;
}

/* list */

static json_t *digest_pod(const json_t *pod)
{
    const json_t *annotations = dig(pod, "metadata", "annotations");
    return json_pack("{s:s, s:s, s:s, s:o*, s:o}", "name", dig_text(pod, "metadata", "name"), "id",
                     dig_text(annotations, PLACE_ANNOTATION), "digest",
                     dig_text(annotations, DIGEST_ANNOTATION), "ended", status_end(pod), "details",
                     status_details(pod));
}

/* Gives [{site, made: {ID: details}}]. Only a pod that had started before the server is asked can
 * be said to have gone, so this comes first. */
static json_t *group_by_site(const struct conversation *talk, json_t *rows)
{
    const char *id;
    json_t *row, *groups = json_array();
    json_object_foreach (rows, id, row) {
        scoped_json json_t *details = backend_recall_by_id(talk, id, "details");
        scoped_json json_t *site = details ? backend_recall_by_id(talk, id, NOTE_SITE) : NULL;
        if (!site)
            continue;
        size_t at = 0;
        while (at < json_array_size(groups) &&
               !json_equal(dig(json_array_get(groups, at), "site"), site))
            at++;
        if (at == json_array_size(groups))
            json_array_append_new(groups, json_pack("{s:O, s:{}}", "site", site, "made"));
        json_object_set(dig(json_array_get(groups, at), "made"), id, details);
    }
    return groups;
}

static void amend(json_t *rows, json_t *made, const json_t *pods)
{
    const char *id;
    json_t *details;
    json_object_foreach (made, id, details) {
        json_t *row = dig(rows, id), *pod = dig(pods, dig_text(details, "pod"));
        if (!json_equal(dig(pod, "details", "uid"), dig(details, "uid"))) {
            json_object_set_new(row, "ended", status_end(NULL));
            continue;
        }
        json_object_update(details, dig(pod, "details"));
        json_object_set(row, "details", details);
        if (dig(pod, "ended"))
            json_object_set(row, "ended", dig(pod, "ended"));
    }
}

/* A copy that someone has made of a pod has its labels, and not its name. */
static void add_strays(json_t *rows, const char *node, json_t *pods)
{
    const char *name;
    json_t *pod;
    json_object_foreach (pods, name, pod) {
        const char *id = dig_text(pod, "id");
        scoped_free char *ours = manifest_name(node, id);
        if (!dig(rows, id) && strcmp(name, ours) == 0)
            json_object_set_new(rows, id,
                                json_pack("{s:s, s:O}", "id", id, "digest", dig(pod, "digest")));
    }
}

static bool is_at(const struct api *api, const json_t *site)
{
    return json_member_is(site, "context", api->config.context ?: "") &&
           json_member_is(site, "namespace", api->config.namespace);
}

/* A cluster that is no longer ours must not keep the node from hearing of the one that is. */
static void survey_former(const struct conversation *talk, const char *node, const json_t *group,
                          json_t *rows)
{
    struct error err;
    scoped_api api = { 0 };
    scoped_json json_t *pods = api_open(talk, dig(group, "site"), FORMER_SITE_S, &api, &err)
                                   ? list_ours(&api, NULL, node, digest_pod, &err)
                                   : NULL;
    if (pods)
        amend(rows, dig(group, "made"), pods);
    else
        fprintf(stderr, "cordon-driver-kubernetes: %s\n", err.message);
}

bool survey_pods(struct conversation *talk, json_t *rows, struct error *err)
{
    scoped_free char *node = pod_node_label(talk);
    if (!node)
        return true;
    scoped_json json_t *groups = group_by_site(talk, rows);
    scoped_api api = { 0 };
    scoped_json json_t *pods = api_open(talk, talk->options, LIST_S, &api, err)
                                   ? list_ours(&api, NULL, node, digest_pod, err)
                                   : NULL;
    if (!pods)
        return false;
    size_t i;
    const json_t *group;
    json_array_foreach (groups, i, group) {
        if (is_at(&api, dig(group, "site")))
            amend(rows, dig(group, "made"), pods);
        else
            survey_former(talk, node, group, rows);
    }
    add_strays(rows, node, pods);
    return true;
}

/* usage */

/* The metrics API has a rate of CPU use, which is not the total that the contract asks for. */
static json_t *digest_metrics(const json_t *metrics)
{
    const json_t *workload = object_find(dig(metrics, "containers"), "name", WORKLOAD);
    double bytes = object_quantity(dig(workload, "usage", "memory"));
    return json_pack("{s:s, s:o*}", "name", dig_text(metrics, "metadata", "name"), "usage",
                     bytes >= 0 ? json_pack("{s:I}", "memory_bytes", (json_int_t)bytes) : NULL);
}

json_t *survey_usage(struct conversation *talk, const struct backend_place *place)
{
    static json_t *call, *measured; /* one request serves all the places of a call */
    scoped_free char *node = pod_node_label(talk);
    if (!node)
        return NULL;
    if (call != talk->call) {
        struct error unheard; /* a cluster need not have a metrics server */
        scoped_api api = { 0 };
        json_decref(call);
        json_decref(measured);
        call = json_incref((json_t *)talk->call);
        measured =
            api_open(talk, talk->options, USAGE_S, &api, &unheard)
                ? list_ours(&api, "apis/metrics.k8s.io/v1beta1", node, digest_metrics, &unheard)
                : NULL;
    }
    scoped_free char *name = manifest_name(node, place->id);
    return json_incref(dig(measured, name, "usage"));
}

#include "backend/kubernetes/manifest.h"

#include "backend/kubernetes/object.h"
#include "backend/kubernetes/options.h"
#include "base/alloc.h"
#include "base/text.h"
#include "credential/encode.h"
#include "policy/policy.h"

#define BASELINE_ANNOTATION "cordon.baseline"
#define IMAGE_PROGRAMS "/usr/local/bin"
#define COPIED_PROGRAMS "/cordon/bin"
#define WIRE_DIR "/cordon/wire"
#define WIRE WIRE_DIR "/socket"

enum {
    NAME_DIGITS = 16,
    SUPERVISOR_USER = 65532,
    WORKLOAD_USER = 65533,
    GRACE_S = 30, /* the station needs 25 to hand over what it has */
};

char *manifest_name(const char *node, const char *id)
{
    char digest[DIGEST_SIZE];
    policy_digest(cursor_of(id), digest);
    return xasprintf("cordon-%s-%.*s", node, NAME_DIGITS, text_after(digest, "sha256:"));
}

/* Composing */

/* The runtime's default profiles forbid the namespaces and mounts of which the wall is made. */
static json_t *profile(const json_t *options, const char *option)
{
    const char *name = json_get_string(options, option);
    return json_pack("{s:s, s:s*}", "type", name ? "Localhost" : "Unconfined", "localhostProfile",
                     name);
}

static json_t *confinement(const json_t *options, int user)
{
    return json_pack("{s:b, s:b, s:{s:[s]}, s:b, s:b, s:i, s:i, s:o, s:o}", "privileged", false,
                     "allowPrivilegeEscalation", false, "capabilities", "drop", "ALL",
                     "readOnlyRootFilesystem", true, "runAsNonRoot", true, "runAsUser", user,
                     "runAsGroup", user, "seccompProfile", profile(options, "seccomp_profile"),
                     "appArmorProfile", profile(options, "apparmor_profile"));
}

/* Takes over `command`. It asks for little, but enough not to be the first that is evicted. */
static json_t *container(const json_t *options, const char *name, int user, json_t *command)
{
    return json_pack("{s:s, s:O, s:s, s:o, s:s, s:o, s:[], s:{s:{s:s, s:s}}, s:s}", "name", name,
                     "image", dig(options, "image"), "imagePullPolicy", "IfNotPresent", "command",
                     command, "workingDir", "/", "securityContext", confinement(options, user),
                     "volumeMounts", "resources", "requests", "cpu", "10m", "memory", "32Mi",
                     "terminationMessagePolicy", "FallbackToLogsOnError");
}

static void mount_empty(json_t *spec, json_t *container, const char *volume, const char *path)
{
    if (!object_find(dig(spec, "volumes"), "name", volume))
        json_array_append_new(dig(spec, "volumes"),
                              json_pack("{s:s, s:{}}", "name", volume, "emptyDir"));
    json_array_append_new(dig(container, "volumeMounts"),
                          json_pack("{s:s, s:s}", "name", volume, "mountPath", path));
}

static void add_supervisor(json_t *spec, const json_t *options)
{
    json_t *supervisor =
        container(options, SUPERVISOR, SUPERVISOR_USER,
                  json_pack("[sssss]", STATION, "serve", STATION_DIR, WIRE, "0.0.0.0:" MESH_PORT));
    mount_empty(spec, supervisor, "state", STATION_DIR);
    mount_empty(spec, supervisor, "wire", WIRE_DIR);
    mount_empty(spec, supervisor, "supervisor-tmp", "/tmp");
    json_object_set_new(supervisor, "env",
                        json_pack("[{s:s, s:s}]", "name", "TMPDIR", "value", "/tmp"));
    json_array_append_new(dig(spec, "containers"), supervisor);
}

/* A limit is also the request, so that the sandbox has what it was promised. */
static void set_limit(json_t *workload, const char *resource, const json_t *amount,
                      const char *unit)
{
    if (!amount)
        return;
    json_t *resources = dig(workload, "resources");
    scoped_json json_t *quantity = json_sprintf("%lld%s", json_integer_value(amount), unit);
    if (!dig(resources, "limits"))
        json_object_set_new(resources, "limits", json_object());
    json_object_set(dig(resources, "limits"), resource, quantity);
    json_object_set(dig(resources, "requests"), resource, quantity);
}

static void copy_programs(json_t *spec, json_t *workload, const json_t *options)
{
    json_t *copier = container(options, "programs", SUPERVISOR_USER,
                               json_pack("[sssss]", "cp", IMAGE_PROGRAMS "/cordon-outpost",
                                         IMAGE_PROGRAMS "/cordon-init",
                                         IMAGE_PROGRAMS "/cordon-gate", COPIED_PROGRAMS));
    mount_empty(spec, copier, "programs", COPIED_PROGRAMS);
    mount_empty(spec, workload, "programs", COPIED_PROGRAMS);
    json_object_set_new(spec, "initContainers", json_pack("[o]", copier));
}

static void add_workload(json_t *spec, const json_t *options, const json_t *limits)
{
    json_t *image = dig(options, "workload_image");
    json_t *workload = container(options, WORKLOAD, WORKLOAD_USER,
                                 json_pack("[s+sss]", image ? COPIED_PROGRAMS : IMAGE_PROGRAMS,
                                           "/cordon-outpost", "--connect", WIRE, "--no-limits"));
    mount_empty(spec, workload, "wire", WIRE_DIR);
    mount_empty(spec, workload, "project", "/var/tmp");
    mount_empty(spec, workload, "workload-tmp", "/tmp");
    if (image) {
        json_object_set(workload, "image", image);
        copy_programs(spec, workload, options);
    }
    set_limit(workload, "cpu", dig(limits, "cpu_millis"), "m");
    set_limit(workload, "memory", dig(limits, "memory_bytes"), "");

    /* The kernel lets the wall have a /proc of its own only where no part of another is covered,
     * and Kubernetes uncovers it only in a user namespace. */
    if (!json_get_bool(options, "host_users")) {
        json_object_set_new(spec, "hostUsers", json_false());
        json_object_set_new(dig(workload, "securityContext"), "procMount", json_string("Unmasked"));
    }
    json_array_append_new(dig(spec, "containers"), workload);
}

static json_t *compose_spec(const json_t *options, const json_t *limits)
{
    json_t *spec = json_pack(
        "{s:s, s:i, s:b, s:b, s:{s:s}, s:O*, s:O*, s:O*, s:O*, s:[], s:[], s:[]}", "restartPolicy",
        "Never", "terminationGracePeriodSeconds", GRACE_S, "automountServiceAccountToken", false,
        "enableServiceLinks", false, "os", "name", "linux", "runtimeClassName",
        dig(options, "runtime_class"), "serviceAccountName", dig(options, "service_account"),
        "nodeSelector", dig(options, "node_selector"), "tolerations", dig(options, "tolerations"),
        "imagePullSecrets", "containers", "volumes");
    size_t i;
    json_t *name;
    json_array_foreach (dig(options, "image_pull_secrets"), i, name)
        json_array_append_new(dig(spec, "imagePullSecrets"), json_pack("{s:O}", "name", name));
    add_supervisor(spec, options);
    add_workload(spec, options, limits);
    return spec;
}

json_t *manifest_compose(const json_t *options, const char *node, const json_t *params)
{
    const char *id = dig_text(params, "id");
    scoped_free char *name = manifest_name(node, id);
    scoped_buf struct buf baseline = { 0 };
    if (dig(params, "filesystem_baseline"))
        json_write(&baseline, dig(params, "filesystem_baseline"));
    json_t *labels = json_pack("{s:s, s:s, s:s}", "app.kubernetes.io/name", "cordon-sandbox",
                               "app.kubernetes.io/managed-by", "cordon", NODE_LABEL, node);
    json_t *annotations =
        json_pack("{s:s, s:s, s:s, s:s}", PLACE_ANNOTATION, id, "cordon.sandbox",
                  dig_text(params, "name"), DIGEST_ANNOTATION, dig_text(params, "digest"),
                  BASELINE_ANNOTATION, baseline.data ?: "linux");
    return json_pack("{s:s, s:s, s:{s:s, s:o, s:o}, s:o}", "apiVersion", "v1", "kind", "Pod",
                     "metadata", "name", name, "labels", labels, "annotations", annotations, "spec",
                     compose_spec(options, dig(params, "limits")));
}

/* Verifying. Each gives the first part that differs, or NULL. */

static bool same(const json_t *ours, const json_t *theirs, const char *key)
{
    return !dig(ours, key) || json_equal(dig(ours, key), dig(theirs, key));
}

static const char *compare_container(const json_t *ours, const json_t *theirs)
{
    /* A mirror may serve the same digest under another name. */
    if (strcmp(image_digest(dig_text(ours, "image")) ?: "?",
               image_digest(dig_text(theirs, "image")) ?: "") != 0)
        return "image";
    if (!same(ours, theirs, "command") || dig(theirs, "args"))
        return "command";
    const char *key;
    json_t *value;
    json_object_foreach (dig(ours, "securityContext"), key, value)
        if (!json_equal(value, dig(theirs, "securityContext", key)))
            return key;
    json_object_foreach (dig(ours, "resources", "limits"), key, value) {
        double limit = object_quantity(dig(theirs, "resources", "limits", key));
        if (limit <= 0 || limit > object_quantity(value) * (1 + 1e-12)) /* for rounding */
            return "limits";
    }
    /* Such as the token of a cloud's workload identity. */
    if (json_member_is(ours, "name", WORKLOAD) && !same(ours, theirs, "volumeMounts"))
        return "volumeMounts";
    return NULL;
}

static const char *compare_spec(const json_t *ours, const json_t *theirs)
{
    static const char *const kept[] = {
        "automountServiceAccountToken",
        "enableServiceLinks",
        "hostUsers",
        "restartPolicy",
        "runtimeClassName",
    };
    static const char *const off[] = { "hostPID", "hostIPC", "hostNetwork",
                                       "shareProcessNamespace" };
    static const char *const lists[] = { "initContainers", "containers" };
    size_t j;
    const json_t *item;
    for (size_t i = 0; i < ARRAY_LEN(kept); i++)
        if (!same(ours, theirs, kept[i]))
            return kept[i];
    for (size_t i = 0; i < ARRAY_LEN(off); i++)
        if (json_get_bool(theirs, off[i]))
            return off[i];
    json_array_foreach (dig(ours, "volumes"), j, item)
        if (!dig(object_find(dig(theirs, "volumes"), "name", dig_text(item, "name")), "emptyDir"))
            return "volumes";
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        json_array_foreach (dig(ours, lists[i]), j, item) {
            const char *part = compare_container(
                item, object_find(dig(theirs, lists[i]), "name", dig_text(item, "name")));
            if (part)
                return part;
        }
    }
    return NULL;
}

bool manifest_verify(const json_t *manifest, const json_t *pod, struct error *err)
{
    const json_t *ours = dig(manifest, "metadata"), *theirs = dig(pod, "metadata");
    const char *name = dig_text(ours, "name");
    if (!same(dig(ours, "annotations"), dig(theirs, "annotations"), BASELINE_ANNOTATION)) {
        error_set(err, "baseline_changed",
                  "pod %s advertises another filesystem baseline than its policy has", name);
        return fail_hint(err, "make the sandbox again");
    }
    bool marked = same(dig(ours, "labels"), dig(theirs, "labels"), NODE_LABEL) &&
                  same(dig(ours, "annotations"), dig(theirs, "annotations"), PLACE_ANNOTATION);
    const char *part = marked ? compare_spec(dig(manifest, "spec"), dig(pod, "spec")) : "metadata";
    if (!part)
        return true;
    error_set(err, "driver_cannot_enforce", "the cluster has changed `%s` in pod %s", part, name);
    return fail_hint(err, "exempt the namespace from whatever changes pods. Before Kubernetes "
                          "1.33, turn on the gates UserNamespacesSupport and ProcMountType");
}

#include "backend/kubernetes/options.h"

#include "base/text.h"

enum {
    LABEL_MAX = 63,
    SHA256_DIGITS = 64,
};

const char *image_digest(const char *reference)
{
    const char *at = strchr(reference, '@');
    const char *digits = at && at != reference ? text_after(at, "@sha256:") : NULL;
    return digits && strspn(digits, "0123456789abcdef") == SHA256_DIGITS && !digits[SHA256_DIGITS]
               ? at + 1
               : NULL;
}

bool is_dns_label(const char *text)
{
    size_t len = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return len > 0 && len <= LABEL_MAX && !text[len] && text[0] != '-' && text[len - 1] != '-';
}

static bool is_text(const json_t *value)
{
    return json_string_length(value) > 0;
}

static bool is_object(const json_t *value)
{
    return json_is_object(value);
}

static bool is_flag(const json_t *value)
{
    return json_is_boolean(value);
}

static bool is_image(const json_t *value)
{
    return is_text(value) && image_digest(json_string_value(value));
}

static bool is_namespace(const json_t *value)
{
    return is_text(value) && is_dns_label(json_string_value(value));
}

static bool is_timeout(const json_t *value)
{
    return json_integer_value(value) > 0 && json_integer_value(value) <= START_MAX_S;
}

static bool is_list_of(const json_t *list, bool (*fits)(const json_t *))
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!fits(json_array_get(list, i)))
            return false;
    return json_is_array(list);
}

static bool is_texts(const json_t *value)
{
    return is_list_of(value, is_text);
}

static bool is_objects(const json_t *value)
{
    return is_list_of(value, is_object);
}

/* The node checks the baseline, and the API server what goes into a pod as it stands. */
static const struct option {
    const char *name;
    bool (*fits)(const json_t *value);
    const char *form;
} known[] = {
    { "image", is_image, "pinned by its digest, as NAME@sha256:HEX" },
    { "workload_image", is_image, "pinned by its digest, as NAME@sha256:HEX" },
    { "context", is_text, "a name" },
    { "namespace", is_namespace, "a name of lower-case letters, digits and hyphens" },
    { "runtime_class", is_text, "a name" },
    { "service_account", is_text, "a name" },
    { "image_pull_secrets", is_texts, "a list of names" },
    { "node_selector", is_object, "a map of labels" },
    { "tolerations", is_objects, "a list of maps" },
    { "seccomp_profile", is_text, "a path beneath the kubelet's seccomp directory" },
    { "apparmor_profile", is_text, "a name" },
    { "host_users", is_flag, "true or false" },
    { "filesystem_baseline", is_object, "a map with read_only and read_write" },
    { "start_timeout", is_timeout, "a number of seconds from 1 to 110" },
};

static bool check_one(const char *name, const json_t *value, struct error *err)
{
    for (const struct option *option = known; option < known + ARRAY_LEN(known); option++)
        if (strcmp(name, option->name) == 0)
            return option->fits(value) || fail(err, "driver_unavailable",
                                               "the option `%s` must be %s", name, option->form);
    return fail(err, "driver_unavailable", "the kubernetes driver has no option `%s`", name);
}

bool options_check(const json_t *options, struct error *err)
{
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)options, name, value)
        if (!check_one(name, value, err))
            return fail_hint(err, "mend drivers.kubernetes.options in node.yaml");
    if (json_object_get(options, "image"))
        return true;
    error_set(err, "driver_unavailable", "the kubernetes driver has no image");
    return fail_hint(err, "set drivers.kubernetes.options.image in node.yaml: docs/kubernetes.md");
}

#include "node/placement/capabilities.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "node/placement/conversation.h"
#include "policy/layer.h"

enum {
    MAX_OS = 32,
    MAX_PROTECTIONS = 16 << 10,
};

static bool read_paths(const char *driver, const json_t *baseline, const char *key,
                       struct strv *ret, struct error *err)
{
    size_t i;
    const json_t *list = json_object_get(baseline, key), *item;
    if (list && !json_is_null(list) &&
        (!json_is_array(list) || json_array_size(list) > LAYER_MAX_PATHS))
        return conversation_nonsense(err, driver,
                                     "has a `%s` baseline that is no list of up to %d paths", key,
                                     LAYER_MAX_PATHS);
    json_array_foreach (list, i, item) {
        const char *path = json_string_value(item) ?: "";
        if (path[0] != '/' || strlen(path) >= PATH_MAX || strstr(path, "/../") ||
            text_ends_with(path, "/..")) {
            scoped_free char *shown = text_escaped(path);
            return conversation_nonsense(
                err, driver, "has `%.200s` in its baseline, which is no absolute path without `..`",
                shown);
        }
        strv_add_owned(ret, path_clean("/", path));
    }
    strv_sort_unique(ret);
    return true;
}

static bool read_baseline(const char *driver, const json_t *said, json_t *advert, struct error *err)
{
    const char *key;
    const json_t *baseline = json_object_get(said, "filesystem_baseline"), *value;
    scoped_strv struct strv read_only = { 0 }, read_write = { 0 };
    if (!baseline || json_is_null(baseline))
        return true;
    bool is_known = json_is_object(baseline);
    json_object_foreach ((json_t *)baseline, key, value)
        is_known &= strcmp(key, "read_only") == 0 || strcmp(key, "read_write") == 0;
    if (!is_known)
        return conversation_nonsense(err, driver,
                                     "has a baseline that is not {read_only, read_write}");
    if (!read_paths(driver, baseline, "read_only", &read_only, err) ||
        !read_paths(driver, baseline, "read_write", &read_write, err))
        return false;
    json_object_set_new(advert, "filesystem_baseline",
                        json_pack("{s:o, s:o}", "read_only", json_from_strv(&read_only),
                                  "read_write", json_from_strv(&read_write)));
    return true;
}

static bool check_shape(const char *driver, const json_t *said, struct error *err)
{
    const char *os = json_get_string(said, "os") ?: "";
    const json_t *version = json_object_get(said, "version");
    const json_t *shares = json_object_get(said, "shares_files");
    const json_t *protections = json_object_get(said, "protections");
    if (version && json_integer_value(version) != CONTRACT_VERSION)
        return conversation_nonsense(err, driver, "does not speak version %d of the contract",
                                     CONTRACT_VERSION);
    if (!os[0] || strlen(os) > MAX_OS || os[strspn(os, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
        return conversation_nonsense(err, driver,
                                     "names no `os`, such as linux, in its capabilities");
    if (shares && !json_is_boolean(shares))
        return conversation_nonsense(err, driver, "has a `shares_files` that is not true or false");
    if (json_get_bool(said, "supervises") && json_is_true(shares))
        return conversation_nonsense(err, driver, "cannot both supervise and share files");
    if (protections && (!json_is_object(protections) ||
                        json_dumpb(protections, NULL, 0, JSON_COMPACT) > MAX_PROTECTIONS))
        return conversation_nonsense(err, driver,
                                     "has `protections` that are no object of up to 16 KiB");
    return true;
}

static void quote(const char *driver, const char *code, const char *message, const char *hint,
                  struct error *ret)
{
    scoped_free char *words = text_escaped(message ?: "it gave no reason");
    scoped_free char *advice = text_escaped(hint ?: "see node.log in Cordon's state directory");
    error_set(ret, code, "the driver %s: %s", driver, words);
    error_set_hint(ret, "%s", advice);
}

void capabilities_read_error(const char *driver, const json_t *said, struct error *ret)
{
    static const char *const codes[] = { "driver_unavailable", "driver_cannot_enforce",
                                         "baseline_changed" };
    const json_t *data = json_object_get(said, "data");
    const char *code = "driver_failed";
    for (size_t i = 0; i < ARRAY_LEN(codes); i++)
        if (json_member_is(data, "code", codes[i]))
            code = codes[i];
    quote(driver, code, json_get_string(said, "message"), json_get_string(data, "hint"), ret);
}

json_t *capabilities_read(const char *driver, const json_t *said, struct error *err)
{
    size_t i;
    const json_t *feature, *unavailable = json_object_get(said, "unavailable");
    if (!check_shape(driver, said, err))
        return NULL;
    scoped_json json_t *read =
        json_pack("{s:{s:O, s:b}, s:{}, s:o}", "advert", "os", json_object_get(said, "os"),
                  "shares_files", json_get_bool(said, "shares_files"), "enforces", "protections",
                  json_incref(json_object_get(said, "protections")) ?: json_object());
    if (json_get_bool(said, "supervises"))
        json_object_set_new(json_object_get(read, "advert"), "supervises", json_true());
    json_array_foreach (json_object_get(said, "enforces"), i, feature)
        json_object_set_new(json_object_get(read, "enforces"), json_string_value(feature),
                            json_true());
    if (json_is_object(json_object_get(said, "filesystem_baseline")))
        json_object_set(read, "spelling", json_object_get(said, "filesystem_baseline"));
    if (json_is_object(unavailable)) {
        struct error why;
        quote(driver, "driver_unavailable", json_get_string(unavailable, "message"),
              json_get_string(unavailable, "hint"), &why);
        json_object_set_new(read, "unavailable", json_from_error(&why));
    }
    return read_baseline(driver, said, json_object_get(read, "advert"), err) ? move_ptr(&read)
                                                                             : NULL;
}

bool capabilities_check_same(const char *driver, const json_t *capabilities, const json_t *advert,
                             struct error *err)
{
    scoped_json json_t *was = json_copy((json_t *)advert);
    json_object_del(was, "name");
    if (json_object_get(capabilities, "unavailable")) {
        json_to_error(json_object_get(capabilities, "unavailable"), err);
        return false;
    }
    if (json_equal(was, json_object_get(capabilities, "advert")))
        return true;
    error_set(err, "baseline_changed",
              "the driver %s now has another baseline than this policy was made with", driver);
    return fail_hint(err, "make a new sandbox, or compile this one's policy again with `cordon "
                          "policy set --relaunch`");
}

bool capabilities_check_enough(const json_t *capabilities, const struct policy *policy,
                               bool needs_sockets, struct error *err)
{
    bool shares = json_get_bool(json_object_get(capabilities, "advert"), "shares_files");
    const struct {
        bool needed, needs_files;
        const char *feature, *what;
    } needs[] = {
        { policy->limits[LIMIT_CPU], false, "cpu", "a CPU limit" },
        { policy->limits[LIMIT_MEMORY], false, "memory", "a memory limit" },
        { policy->limits[LIMIT_PIDS], false, "pids", "a limit on processes" },
        { policy->review, true, "review", "the review profile" },
        { policy->image, true, "image", "an image" },
        { policy->ssh_agent, true, "ssh_agent", "the SSH agent" },
        { json_object_get(policy->agent, "login"), true, "login", "a subscription's login" },
        { needs_sockets && !policy->ssh_agent, true, "sockets", "a Unix socket of this host's" },
    };
    for (size_t i = 0; i < ARRAY_LEN(needs); i++) {
        bool offered = json_get_bool(json_object_get(capabilities, "enforces"), needs[i].feature);
        if (needs[i].needed && !(offered && (shares || !needs[i].needs_files))) {
            error_set(err, "driver_cannot_enforce",
                      "the policy needs %s, which the driver %s cannot provide", needs[i].what,
                      policy->placement);
            return fail_hint(err,
                             "leave that out, or use another driver; see `cordon driver list`");
        }
    }
    return true;
}

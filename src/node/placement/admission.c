#include "node/placement/admission.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/wire.h"
#include "node/placement/roster.h"
#include "policy/tree.h"

#define RECORD "admission.json"

enum {
    ADMISSION_VERSION = 1,
    MAX_PROGRAM = 512 << 20,
    SETTLED_SECONDS = 2, /* a file's times are too coarse to show a change made sooner */
};

/* An interpreter is megabytes long, and is hashed once while it stays the same. */
static json_t *digest_of(const char *path)
{
    static json_t *known;
    struct stat st;
    scoped_buf struct buf bytes = { 0 };
    if (stat(path, &st) < 0)
        return NULL;
    scoped_json json_t *stamp = json_pack("[IIII]", (json_int_t)st.st_dev, (json_int_t)st.st_ino,
                                          (json_int_t)st.st_size, (json_int_t)st.st_ctime);
    known = known ?: json_object();
    const json_t *last = json_object_get(known, path);
    if (json_equal(stamp, json_object_get(last, "stamp")))
        return json_incref(json_object_get(last, "digest"));
    if (!file_read(AT_FDCWD, path, MAX_PROGRAM, &bytes))
        return NULL;
    char digest[DIGEST_SIZE];
    policy_digest(buf_view(&bytes), digest);
    if (time(NULL) - st.st_ctime > SETTLED_SECONDS)
        json_object_set_new(known, path, json_pack("{s:O, s:s}", "stamp", stamp, "digest", digest));
    return json_string(digest);
}

json_t *admission_identity(const json_t *driver, struct error *err)
{
    scoped_strv struct strv programs = { 0 };
    scoped_json json_t *digests = json_array();
    roster_add_programs(driver, &programs);
    strv_foreach (path, &programs) {
        if (json_array_append_new(digests, digest_of(path)) < 0) {
            error_set_errno(err, "driver_unavailable", "cannot read %s, the driver %s", path,
                            json_get_string(driver, "name"));
            error_set_hint(err, "install it, or correct its command in node.yaml");
            return NULL;
        }
    }
    /* One of Cordon's own is the same wherever that is installed. */
    return json_pack("{s:O*, s:O, s:O, s:O}", "command",
                     json_get_bool(driver, "builtin") ? NULL : json_object_get(driver, "command"),
                     "options", json_object_get(driver, "options"), "env",
                     json_object_get(driver, "env"), "digests", digests);
}

const char *admission_program_digest(const json_t *identity)
{
    const json_t *digests = json_object_get(identity, "digests");
    return json_string_value(json_array_get(digests, json_array_size(digests) - 1));
}

json_t *admission_load(const struct node *node, const char *name)
{
    scoped_free char *path = roster_path(node, name, RECORD);
    scoped_json json_t *result = json_read_file(path, TREE_MAX_BYTES);
    return json_get_integer(result, "version") == ADMISSION_VERSION ? move_ptr(&result) : NULL;
}

bool admission_store(const struct node *node, const char *name, const json_t *identity,
                     json_t *result, struct error *err)
{
    json_object_update_new(result,
                           json_pack("{s:i, s:I, s:s, s:O}", "version", ADMISSION_VERSION, "time",
                                     (json_int_t)clock_ms(CLOCK_REALTIME), "program_digest",
                                     admission_program_digest(identity), "identity", identity));
    scoped_free char *path = roster_path(node, name, RECORD);
    scoped_free char *draft = roster_path(node, name, "draft");
    if (json_write_file(path, draft, result))
        return true;
    error_set_errno(err, "state_unusable", "cannot write %s", path);
    unlink(path); /* an earlier pass must not outlast this result */
    return fail_hint(err, "check that its disk has room");
}

const char *admission_state(const json_t *result, const json_t *identity)
{
    if (!json_get_bool(result, "passed"))
        return "not_admitted";
    return json_equal(json_object_get(result, "identity"), identity) ? "ready" : "changed";
}

json_t *admission_check(const struct node *node, const char *name, struct error *err)
{
    scoped_json json_t *driver = roster_find(node, name, err);
    scoped_json json_t *identity = driver ? admission_identity(driver, err) : NULL;
    if (!identity)
        return NULL;
    scoped_json json_t *result = admission_load(node, name);
    const char *state = admission_state(result, identity);
    if (strcmp(state, "ready") == 0 || json_get_bool(driver, "on_trial"))
        return json_pack("{s:s, s:O?}", "program_digest", admission_program_digest(identity),
                         "admitted", json_object_get(result, "time"));
    error_set(err, "driver_not_admitted", "the driver %s %s", name,
              strcmp(state, "changed") == 0
                  ? "has another program or other settings than when it was admitted"
              : result ? "did not pass the escape suite"
                       : "is not admitted, so it can compile a policy but not launch");
    error_set_hint(err, "run `cordon driver admit %s`", name);
    return NULL;
}

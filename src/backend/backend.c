#include "backend/backend.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "driver/driver.h"

#define PLACES "places.1" /* in the driver's directory; the number is that of the format */
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

enum {
    MESSAGE_MAX = 16 << 20,
    ID_MAX = 128,

    /* JSON-RPC 2.0, section 5.1 */
    RPC_PARSE_ERROR = -32700,
    RPC_NO_METHOD = -32601,
    RPC_SERVER_ERROR = -32000,
};

struct server {
    const struct backend *backend;
    struct conversation talk;
    json_t *introduction; /* the parameters of `capabilities`, which `talk` borrows */
    json_t *advertised;   /* and its result */
    char *places;
    bool spent;
};

/* Places */

#define scoped_place scoped(place_free) struct backend_place

static void place_free(struct backend_place *place)
{
    free(place->dir);
}

static bool place_find(const struct server *self, const char *id, struct backend_place *ret,
                       struct error *err)
{
    size_t len = id ? strlen(id) : 0;
    if (len == 0 || len > ID_MAX || id[0] == '-' || strspn(id, ID_CHARACTERS) != len)
        return fail(err, "driver_failed", "the call has no valid sandbox id");
    *ret = (struct backend_place){ id, path_join(self->places, id) };
    return true;
}

static bool place_exists(const struct backend_place *place)
{
    return access(place->dir, F_OK) == 0;
}

bool backend_note(const struct backend_place *place, const char *name, const json_t *value,
                  struct error *err)
{
    scoped_free char *path = xasprintf("%s/%s.json", place->dir, name);
    scoped_free char *draft = xasprintf("%s.%d", path, getpid());
    if (!json_write_file(path, draft, value))
        return fail_errno(err, "driver_failed", "cannot write %s", path);
    return true;
}

json_t *backend_recall(const struct backend_place *place, const char *name)
{
    scoped_free char *path = xasprintf("%s/%s.json", place->dir, name);
    return json_load_file(path, 0, NULL);
}

json_t *backend_recall_by_id(const struct conversation *talk, const char *id, const char *name)
{
    scoped_place place = { id, xasprintf("%s/" PLACES "/%s", talk->directory, id) };
    return backend_recall(&place, name);
}

/* Gives {digest}, of the text that came with the call. */
static json_t *take_policy(const struct backend_place *place, const json_t *params,
                           struct error *err)
{
    const json_t *text = json_object_get(params, "policy");
    char digest[DIGEST_SIZE];
    policy_digest(json_view(text), digest);
    if (strcmp(digest, json_get_string(params, "digest") ?: "") != 0) {
        error_set(err, "driver_failed", "the policy does not have the digest that came with it");
        return NULL;
    }
    scoped_json json_t *taken = json_pack("{s:s}", "digest", digest);
    return backend_note(place, "policy", taken, err) ? move_ptr(&taken) : NULL;
}

/* Calls */

static json_t *on_capabilities(struct server *self, json_t *params, struct error *err)
{
    struct conversation *talk = &self->talk;
    if (self->introduction || json_get_integer(params, "version") != CONTRACT_VERSION ||
        !json_get_string(params, "directory") || !json_get_string(params, "programs")) {
        error_set(err, "driver_failed", "this driver speaks version %d of the contract",
                  CONTRACT_VERSION);
        return NULL;
    }
    self->introduction = json_incref(params);
    talk->directory = json_get_string(params, "directory");
    talk->programs = json_get_string(params, "programs");
    talk->options = json_object_get(params, "options");
    talk->credential = json_object_get(params, "credential");
    self->places = path_join(talk->directory, PLACES);
    self->advertised = self->backend->capabilities(talk, err);
    if (self->advertised)
        json_object_set_new(self->advertised, "version", json_integer(CONTRACT_VERSION));
    return json_incref(self->advertised);
}

static bool can_create(const struct server *self, const json_t *params, struct error *err)
{
    const json_t *unavailable = json_object_get(self->advertised, "unavailable");
    if (unavailable) {
        error_set(err, "driver_unavailable", "%s", json_get_string(unavailable, "message"));
        return fail_hint(err, "%s", json_get_string(unavailable, "hint"));
    }
    const json_t *then = json_object_get(params, "filesystem_baseline");
    const json_t *now = json_object_get(self->advertised, "filesystem_baseline");
    if ((then || now) && !json_equal(then, now)) {
        error_set(err, "baseline_changed", "the policy was made for another filesystem baseline");
        return fail_hint(err, "make the sandbox again");
    }
    return true;
}

static json_t *on_create(struct server *self, json_t *params, struct error *err)
{
    scoped_place place = { 0 };
    if (!place_find(self, json_get_string(params, "id"), &place, err) ||
        !can_create(self, params, err))
        return NULL;
    if (!file_make_dirs(self->places, 0700) || mkdir(place.dir, 0700) < 0) {
        error_set_errno(err, "driver_failed", "cannot make %s", place.dir);
        return NULL;
    }
    scoped_json json_t *result = take_policy(&place, params, err);
    scoped_json json_t *details =
        result ? self->backend->create(&self->talk, &place, params, err) : NULL;
    if (!details || !backend_note(&place, "details", details, err))
        return NULL;
    json_object_set(result, "details", details);
    return move_ptr(&result);
}

static json_t *on_stream(struct server *self, json_t *params, struct error *err)
{
    scoped_place place = { 0 };
    if (!place_find(self, json_get_string(params, "id"), &place, err))
        return NULL;
    scoped_json json_t *details = backend_recall(&place, "details");
    self->spent = details != NULL;
    if (details)
        self->backend->stream(&self->talk, &place, err);
    else
        error_set(err, "driver_failed", "sandbox %s was not created", place.id);
    return NULL;
}

static json_t *on_network_policy(struct server *self, json_t *params, struct error *err)
{
    scoped_place place = { 0 };
    if (!place_find(self, json_get_string(params, "id"), &place, err))
        return NULL;
    return take_policy(&place, params, err);
}

static json_t *on_usage(struct server *self, json_t *params, struct error *err)
{
    scoped_json json_t *result = json_object();
    const json_t *ids = json_object_get(params, "ids");
    for (size_t i = 0; i < json_array_size(ids); i++) {
        scoped_place place = { 0 };
        if (!place_find(self, json_string_value(json_array_get(ids, i)), &place, err))
            return NULL;
        json_t *usage = place_exists(&place) ? self->backend->usage(&self->talk, &place) : NULL;
        if (usage)
            json_object_set_new(result, place.id, usage);
    }
    return move_ptr(&result);
}

static json_t *on_list(struct server *self, json_t *params, struct error *err)
{
    scoped_strv struct strv ids = { 0 };
    file_list_names(self->places, &ids);
    scoped_json json_t *rows = json_object();
    strv_foreach (id, &ids) {
        scoped_place place = { 0 };
        if (!place_find(self, id, &place, err))
            continue;
        scoped_json json_t *policy = backend_recall(&place, "policy");
        json_object_set_new(
            rows, id,
            json_pack("{s:s, s:s}", "id", id, "digest", json_get_string(policy, "digest") ?: ""));
    }
    if (self->backend->survey && !self->backend->survey(&self->talk, rows, err))
        return NULL;
    const char *id;
    json_t *row, *result = json_array();
    json_object_foreach (rows, id, row)
        json_array_append(result, row);
    return result;
}

static json_t *on_destroy(struct server *self, json_t *params, struct error *err)
{
    scoped_place place = { 0 };
    if (!place_find(self, json_get_string(params, "id"), &place, err))
        return NULL;
    self->talk.out_of_memory = false;
    if ((place_exists(&place) || self->backend->survey) &&
        !self->backend->destroy(&self->talk, &place, err))
        return NULL;
    if (!file_remove_tree(place.dir)) {
        error_set_errno(err, "driver_failed", "cannot remove %s", place.dir);
        return NULL;
    }
    return json_pack("{s:o*}", "out_of_memory", self->talk.out_of_memory ? json_true() : NULL);
}

static const struct method {
    const char *name;
    json_t *(*handle)(struct server *self, json_t *params, struct error *err);
} methods[] = {
    { "capabilities", on_capabilities },
    { "create", on_create },
    { "stream", on_stream },
    { "network_policy", on_network_policy },
    { "usage", on_usage },
    { "list", on_list },
    { "destroy", on_destroy },
};

/* Messages */

/* Takes over `value`. If the node has gone, the input ends next. */
static void answer(const json_t *call, const char *member, json_t *value)
{
    scoped_json json_t *message = json_pack("{s:s, s:O?, s:o}", "jsonrpc", "2.0", "id",
                                            json_object_get(call, "id"), member, value);
    scoped_buf struct buf line = { 0 };
    json_write(&line, message);
    buf_add_text(&line, "\n");
    if (!file_write_fd(STDOUT_FILENO, line.data, line.len))
        perror("cannot answer the node");
}

static void refuse(const json_t *call, int number, const struct error *err)
{
    json_t *data = json_from_error(err);
    answer(call, "error",
           json_pack("{s:i, s:O, s:o}", "code", number, "message", json_object_get(data, "message"),
                     "data", data));
}

void backend_begin_stream(const struct conversation *talk)
{
    answer(talk->call, "result", json_object());
}

static void dispatch(struct server *self, const json_t *call)
{
    struct error err;
    const char *name = json_get_string(call, "method") ?: "";
    size_t offered = self->advertised ? ARRAY_LEN(methods) : 1;
    for (size_t i = 0; i < offered; i++) {
        if (strcmp(name, methods[i].name) != 0)
            continue;
        self->talk.call = call;
        json_t *result = methods[i].handle(self, json_object_get(call, "params"), &err);
        if (result)
            answer(call, "result", result);
        else
            refuse(call, RPC_SERVER_ERROR, &err);
        return;
    }
    error_set(&err, "driver_failed", "the driver takes no call `%s` at this point", name);
    refuse(call, RPC_NO_METHOD, &err);
}

/* Reading ahead takes nothing from the stream: the node sends none until it has the answer. */
static bool read_line(struct buf *line)
{
    for (int byte; line->len < MESSAGE_MAX && (byte = getchar()) != EOF;) {
        if (byte == '\n')
            return true;
        buf_add(line, &(char){ (char)byte }, 1);
    }
    return false;
}

int backend_serve(const struct backend *backend)
{
    struct server self = { backend };
    while (!self.spent) {
        scoped_buf struct buf line = { 0 };
        if (!read_line(&line))
            break;
        struct error err;
        scoped_json json_t *call = json_parse(buf_view(&line), &err);
        if (call)
            dispatch(&self, call);
        else
            refuse(NULL, RPC_PARSE_ERROR, &err);
    }
    json_decref(self.introduction);
    json_decref(self.advertised);
    free(self.places);
    return feof(stdin) ? EXIT_SUCCESS : EXIT_FAILURE;
}

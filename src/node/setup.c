/* A setup's record is STATE/setup/TREE/KEY. TREE stands for the working tree's path, and KEY for
 * the very directory that is there, the image and the command. On a file system without birth
 * times, a recreated directory can pass for the old one.
 *
 * A success counts only where its writes can still be seen. That is its scope: the host's files or
 * one sandbox's overlay, and, if it wrote to the home, that home as well. */
#include "node/setup.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/entries.h"
#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wire.h"
#include "node/api.h"
#include "record/hash.h"
#include "record/setup_state.h"
#include "supervisor/protocol.h"

#define HOST_FILES "host"

enum {
    NAME_LEN = 32,
};

static char *name_for(const char *text, size_t len)
{
    struct hash hash = hash_of(cursor_of(text));
    return xstrndup(hash_to_text(&hash).hex, len);
}

static char *tree_path(const struct node *node, const char *directory)
{
    scoped_free char *name = name_for(directory, NAME_LEN);
    return xasprintf("%s/setup/%s", node->dirs.state, name);
}

/* NULL where writes do not last. */
static json_t *scope_of(const char *files, const char *home)
{
    scoped_free char *text = files && home ? xasprintf("%s %s", files, home) : NULL;
    scoped_free char *name = text ? name_for(text, SETUP_SCOPE_LEN) : NULL;
    return json_string(name);
}

static json_t *describe_scopes(const struct policy *policy, const char *id, const char *home)
{
    bool writable = file_policy_access(&policy->files, policy->setup_directory) == FILE_WRITABLE;
    const char *files = !writable ? NULL : policy->review ? id : HOST_FILES;
    scoped_free char *kept = home ? host_file_identity(home) : NULL;
    return json_pack("{s:o*, s:o*, s:[o*o*o*o*]}", "scope", scope_of(files, ""), "scope_with_home",
                     scope_of(files, kept), "sees", scope_of(HOST_FILES, ""),
                     scope_of(HOST_FILES, kept), scope_of(files, ""), scope_of(files, kept));
}

bool setup_prepare(const struct node *node, const struct policy *policy, const char *home,
                   bool on_copy, json_t *record, struct setup_order *ret, struct error *err)
{
    json_t *shown = json_pack("{s:i, s:s}", "attempts", 0, "output", "");
    json_object_set_new(record, "setup", shown);
    if (!policy->setup)
        return true;
    scoped_free char *directory = host_file_identity(policy->setup_directory);
    scoped_free char *subject =
        xasprintf("%s\n%s\n%s", directory, policy->image ?: "", policy->setup);
    scoped_free char *key = name_for(subject, NAME_LEN);
    scoped_free char *tree = tree_path(node, policy->setup_directory);
    scoped_free char *path = path_join(tree, key);
    ret->state = file_make_dirs(tree, 0700) ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (ret->state < 0) {
        error_set_errno(err, "state_unusable", "cannot open %s", path);
        return fail_hint(err, "check that its disk has room, and that it is yours");
    }
    ret->body = on_copy ? json_pack("{s:[]}", "sees")
                        : describe_scopes(policy, json_get_string(record, "id"), home);
    json_object_set_new(shown, "directory", json_from_bytes(policy->setup_directory));
    json_object_set_new(shown, "key", json_string(key));
    return true;
}

void setup_send(struct setup_order *order, struct link *supervisor)
{
    if (order->body)
        link_send_json(supervisor, SUPERVISOR_SETUP, order->body, &(int){ move_fd(&order->state) },
                       1);
}

void setup_order_free(struct setup_order *order)
{
    if (order->body)
        close_fd(&order->state);
    json_decref(order->body);
}

/* Reading */

static char *state_path(const struct node *node, const json_t *setup)
{
    scoped_free char *directory = json_to_bytes(json_object_get(setup, "directory"));
    scoped_free char *tree = directory ? tree_path(node, directory) : NULL;
    return tree ? path_join(tree, path_name(json_get_string(setup, "key") ?: "")) : NULL;
}

/* JSON has no way to hold a stray byte. */
static json_t *as_text(struct buf *output)
{
    for (size_t at = 0, len; at < output->len; at += len ?: 1) {
        len = output->data[at] ? text_utf8_len(output->data + at, output->len - at) : 0;
        if (len == 0)
            output->data[at] = '?';
    }
    return json_stringn(output->data ?: "", output->len);
}

json_t *setup_fill_in(const struct node *node, const json_t *record, bool with_output)
{
    struct error unheard; /* the next launch says so */
    json_t *copy = json_copy((json_t *)record);
    scoped_free char *path = state_path(node, json_object_get(record, "setup"));
    scoped_fd int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    scoped_buf struct buf output = { 0 };
    scoped_json json_t *state =
        fd < 0 ? NULL : setup_state_read(fd, with_output ? &output : NULL, &unheard);
    if (!state)
        return copy;
    const char *outcome = json_get_string(state, "outcome");
    if (outcome && strcmp(outcome, "running") == 0 && !setup_state_is_locked(fd))
        outcome = "lost";
    json_t *setup = json_copy(json_object_get(record, "setup"));
    json_object_update_new(setup, json_pack("{s:I, s:o, s:s*, s:O*}", "attempts",
                                            json_get_integer(state, "attempts"), "output",
                                            as_text(&output), "outcome", outcome, "code",
                                            json_object_get(state, "code")));
    json_object_set_new(copy, "setup", setup);
    return copy;
}

/* Resetting */

/* It is emptied and not removed, since a launch may have it open. */
static bool reset_file(const char *path, struct error *err)
{
    scoped_fd int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd >= 0 && !setup_state_lock(fd)) {
        error_set(err, "still_running", "setup is running");
        return fail_hint(err, "wait for it, or stop its sandbox");
    }
    return (fd < 0 ? errno == ENOENT : ftruncate(fd, 0) == 0) ||
           fail_errno(err, "state_unusable", "cannot change %s", path);
}

static bool reset_sandbox(const struct call *call, struct error *err)
{
    const json_t *setup = json_object_get(call->record, "setup");
    scoped_free char *path = state_path(call->node, setup);
    return (!path || reset_file(path, err)) &&
           call_reply(call, json_pack("{s:O?}", "directory", json_object_get(setup, "directory")));
}

static bool reset_all(DIR *records, const char *tree, struct error *err)
{
    bool done = true;
    for (const struct dirent *entry; done && (entry = entries_next(records));) {
        scoped_free char *path = path_join(tree, entry->d_name);
        done = entry->d_name[0] == '.' || reset_file(path, err);
    }
    return done;
}

/* That of the nearest directory which has any, within the repository. */
static bool reset_tree(const struct call *call, struct error *err)
{
    scoped_free char *given = json_to_bytes(json_object_get(call->request, "workdir"));
    if (!given || given[0] != '/') {
        error_set(err, "workdir_unusable", "the working directory is not known");
        return fail_hint(err, "change to the project's directory, or name a sandbox");
    }
    for (char *next = path_clean("/", given); next;) {
        scoped_free char *directory = next;
        scoped_free char *tree = tree_path(call->node, directory);
        scoped_free char *dot_git = path_join(directory, ".git");
        scoped_entries DIR *records = opendir(tree);
        if (records)
            return reset_all(records, tree, err) &&
                   call_reply(call, json_pack("{s:o}", "directory", json_from_bytes(directory)));
        next = directory[1] && access(dot_git, F_OK) < 0 ? path_parent(directory) : NULL;
    }
    return call_reply(call, json_pack("{s:n}", "directory"));
}

const struct api_route setup_routes[] = {
    { "POST", "/v1/setup/reset", NO_SANDBOX, reset_tree },
    { "POST", "/setup/reset", ANY_SANDBOX, reset_sandbox },
    { 0 },
};

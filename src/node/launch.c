#include "node/launching.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/reserve.h"
#include "node/agent_home.h"
#include "node/box.h"
#include "node/delegate/delegate.h"
#include "node/delivery.h"
#include "node/hold.h"
#include "node/identity.h"
#include "node/images.h"
#include "node/kept.h"
#include "node/lending.h"
#include "node/peers.h"
#include "node/receipts.h"
#include "node/recipe.h"
#include "node/recovery.h"
#include "node/removal.h"
#include "node/request.h"
#include "node/review/routes.h"
#include "node/store.h"
#include "sandbox/messages.h"

#define DEFAULT_PATH "PATH=/usr/local/bin:/usr/bin:/bin"

enum {
    MAX_NAME = 63, /* a DNS label */
    NAME_STEM = 20,
    FIRST_REVISION = 1,
};

static void launch_free(struct launch *launch)
{
    compiled_free(&launch->compiled);
    spawn_free(&launch->spawn);
    json_decref(launch->settings);
    free(launch->trust);
    json_decref(launch->record);
    json_decref(launch->recipe);
    if (launch->files)
        (launch->is_new ? box_files_discard : box_files_free)(launch->files);
    placement_free(&launch->placement);
    ssh_forwarding_free(launch->ssh);
    close_fd(&launch->supervisor);
    setup_order_free(&launch->setup);
}

/* Whether the node can do for this caller what one that the caller had started could. */

static bool sees_same_workdir(const json_t *request)
{
    struct stat st;
    const char *workdir = json_get_string(request, "workdir");
    const json_t *inode = json_object_get(request, "workdir_inode");
    return !workdir || !inode ||
           (stat(workdir, &st) == 0 && (json_int_t)st.st_ino == json_integer_value(inode));
}

static bool suit_caller(struct launch *launch, struct error *err)
{
    struct node *node = launch->node;
    bool same_files = sees_same_workdir(launch->request);
    bool same_limits = !request_exceeds_node(&launch->spawn.settings);
    if (same_files && same_limits)
        return true;

    /* A node that has served nobody yet is most likely this caller's own. */
    boxes_poll(node);
    if (node->last_launch && node->clients == 1 && LIST_EMPTY(&node->running) &&
        client_can_replace_node(launch->client)) {
        node_leave(node);
        return fail(err, "node_leaving", "the node is making way for one that suits this caller");
    }
    if (!same_files) {
        error_set(err, "workdir_unusable", "the node does not see the same %s as you do",
                  json_get_string(launch->request, "workdir"));
        return fail_hint(err, "in a mount namespace of your own, set CORDON_HOME to get a node of "
                              "your own");
    }
    launch->limits_clamped = !same_limits;
    return true;
}

/* Names */

static bool is_name_char(char c)
{
    return isalnum((unsigned char)c) || c == '-' || c == '_' || c == '.';
}

static bool check_name(struct launch *launch, const char *name, struct error *err)
{
    size_t len = 0;
    while (is_name_char(name[len]))
        len++;
    if (name[len] || len > MAX_NAME || !isalnum((unsigned char)name[0])) {
        error_set(err, "name_invalid", "'%s' cannot name a sandbox", name);
        return fail_hint(err,
                         "use up to %d letters, digits, '-', '_' and '.', and start with a "
                         "letter or digit",
                         MAX_NAME);
    }
    scoped_json json_t *found = store_find(launch->node->store, STORE_SANDBOX, name, err);
    if (json_array_size(found) == 0)
        return found != NULL;
    error_set(err, "name_taken", "there is a sandbox named %s already", name);
    if (removal_is_under_way(json_array_get(found, 0)))
        return fail_hint(err, "choose another name, or wait: that one is being removed");
    return fail_hint(err, "choose another name, or remove that one with `cordon rm %s`", name);
}

static char *make_up_name(const char *program, const char *id)
{
    struct buf name = { 0 };
    for (const char *c = path_name(program); isalnum((unsigned char)*c) && name.len < NAME_STEM;
         c++)
        buf_add(&name, &(char){ (char)tolower(*c) }, 1);
    buf_add_text(&name, name.len > 0 ? "-" : "");
    buf_add_text(&name, id);
    return buf_take(&name);
}

/* Records */

void launch_note_policy(json_t *record, const struct policy *policy)
{
    json_t *ports = json_array();
    for (size_t i = 0; i < policy->published_count; i++)
        json_array_append_new(ports,
                              json_pack("{s:i, s:i}", "host_port", policy->published[i].host_port,
                                        "port", policy->published[i].port));
    json_object_set_new(json_object_get(record, "ports"), "published", ports);
    if (policy->image)
        json_object_set_new(record, "image", json_string(policy->image));
    else
        json_object_del(record, "image");
    peers_note(record, policy);
}

static json_t *variable_names(const struct strv *variables)
{
    json_t *names = json_array();
    strv_foreach (variable, variables) {
        scoped_free char *name = xstrndup(variable, strcspn(variable, "="));
        json_array_append_new(names, json_from_bytes(name));
    }
    return names;
}

static json_t *new_record(const struct launch *launch, const char *name, const struct strv *passed)
{
    const struct policy *policy = launch->compiled.policy;
    scoped_free char *file = path_join(launch->files->path, BOX_POLICY);
    scoped_free char *identity = identity_of(launch->settings, name);
    return json_pack(
        "{s:s, s:s, s:s, s:s, s:O, s:s, s:o, s:s, s:I,"
        " s:{s:s, s:i, s:i, s:o}, s:{s:i, s:s}, s:{s:[]}}",
        "name", name, "id", launch->files->id, "state", "running", "identity", identity, "command",
        json_object_get(launch->request, "command"), "workdir", policy->files.workdir, "passed_env",
        variable_names(passed), "driver", policy->placement ?: NATIVE_DRIVER, "created",
        (json_int_t)clock_ms(CLOCK_REALTIME), "policy", "digest", policy->digest, "revision",
        FIRST_REVISION, "provider_revision", 0, "file", json_from_bytes(file), "setup", "attempts",
        0, "output", "", "ports", "listening");
}

static bool record_launch(struct launch *launch, struct error *err)
{
    json_t *record = launch->record;
    json_int_t now = clock_ms(CLOCK_REALTIME);
    json_t *enforced = json_copy(json_object_get(record, "policy"));
    json_object_del(enforced, "file");
    json_object_set_new(enforced, "provider_revision", json_integer(0));
    json_object_set_new(enforced, "status", json_string("pending"));
    json_object_set_new(record, "enforced", enforced);
    json_object_set_new(record, "state", json_string("running"));
    json_object_set_new(record, "started", json_integer(now));
    json_object_set_new(record, "supervisor_pid", json_null());
    json_object_set_new(record, "end", json_null());

    scoped_json json_t *receipt = record_receipt(record, "launch", now);
    json_object_set(receipt, "command", json_object_get(record, "command"));
    json_object_set(receipt, "driver", json_object_get(record, "driver"));
    json_object_set_new(receipt, "also_protected", json_from_strv(&launch->compiled.policy_files));
    json_object_set_new(receipt, "login", agent_home_describe_login(launch->compiled.policy));
    launch->placement.contract->describe(&launch->placement, record, receipt);
    return receipts_commit(launch->node, record, launch->recipe, receipt, err);
}

/* The launch itself */

static void add_account(struct launch *launch)
{
    struct strv *env = &launch->spawn.env;
    if (launch->placement.layout)
        return launch->node->driver->account_env(launch->placement.layout, env);
    strv_add_owned(env, xasprintf("HOME=%s", launch->compiled.policy->files.home));
    strv_add(env, "USER=sandbox");
    strv_add(env, "LOGNAME=sandbox");
}

static bool describe_process(struct launch *launch, struct error *err)
{
    struct spawn *spawn = &launch->spawn;
    spawn->workdir = xstrdup(launch->compiled.policy->files.workdir);
    agent_home_add_arguments(launch->compiled.policy, &spawn->argv);
    strv_add(&spawn->env, DEFAULT_PATH);
    strv_add_owned(&spawn->env, xasprintf("PWD=%s", spawn->workdir));
    add_account(launch);
    images_add_env(launch->node, launch->compiled.policy, &spawn->env);
    if (launch->limits_clamped)
        strv_add(&launch->compiled.notices,
                 "the node was started under lower hard resource limits than yours, and those "
                 "apply; `cordon node stop` lets the next run start a new one");
    /* A later start keeps the first one's variables, but has its own caller's terminal. */
    return images_read_env(launch->compiled.policy->image, launch->recipe, &spawn->env, err) &&
           (launch->is_new || request_read_list(launch->request, "env", &spawn->env, err)) &&
           request_read_list(launch->request, "passed_env", &spawn->env, err);
}

static bool send_policy(struct launch *launch, struct error *err)
{
    uint8_t proof[PROOF_SIZE];
    if (!record_proof(launch->node, launch->files->id, proof, err))
        return false;
    json_object_set(launch->settings, "sandbox_id", json_object_get(launch->record, "id"));
    scoped_buf struct buf body = { 0 };
    buf_put_string(&body, json_get_string(launch->record, "name"));
    buf_put_string(&body, json_get_string(launch->record, "identity"));
    json_write(&body, launch->settings);
    buf_put_string(&body, "");
    buf_put_string(&body, launch->compiled.bytes.data);
    recipe_put_layers(&body, launch->recipe);
    buf_put_u32(&body, (uint32_t)record_number(launch->record, "policy", "revision"));
    buf_add(&body, proof, sizeof proof);

    struct wire wire = { .fd = launch->supervisor };
    wire_queue(&wire, SUPERVISOR_LOAD, buf_view(&body), launch->files->fds, LOAD_FDS);
    memset(launch->files->fds, -1, sizeof launch->files->fds);
    bool sent = wire_drain(&wire);
    wire.fd = -1;
    wire_close(&wire);
    return sent || fail(err, "sandbox_failed", "the sandbox's supervisor did not start");
}

static bool keep_policy(const struct launch *launch, struct error *err)
{
    const struct buf *bytes = &launch->compiled.bytes;
    if (!launch->is_new || file_write_fd(launch->files->policy, bytes->data, bytes->len))
        return true;
    error_set_errno(err, "state_unusable", "cannot store the policy in %s", launch->files->path);
    return fail_hint(err, "check that its disk has room");
}

/* Opens the gate once the receipt is stored. If that fails, the error goes by way of the gate too,
 * since the client is the supervisor's by now. */
static void admit(struct launch *launch, struct box *box, int gate)
{
    struct error err;
    scoped_buf struct buf word = { 0 };
    bool stored = keep_policy(launch, &err) && record_launch(launch, &err);
    if (stored)
        box_files_claim(launch->files->path);
    struct placement *placement = &launch->placement;
    if (stored && (!launch->ssh ||
                   ssh_forwarding_start(
                       launch->ssh, placement->contract->watch(placement, launch->record), &err)))
        buf_add_text(&word, SPAWN_GO);
    else
        buf_put_error(&word, &err);
    (void)!file_write_fd(gate, word.data, word.len);
    if (!stored)
        return box_abandon(box);
    box_files_free(move_ptr(&launch->files));
    placement->contract->conclude(placement, box);
}

/* Init mounts, the supervisor hashes and the process gets ready while the receipt is being stored.
 */
static bool carry_out(struct launch *launch, struct error *err)
{
    struct node *node = launch->node;
    const json_t *providers = json_object_get(launch->recipe, "providers");
    scoped_json json_t *lent = lending_collect(providers, launch->request, err);
    if (!lent || !peers_check_name(launch->record, launch->compiled.policy, err) ||
        !delivery_screen(node, launch->request, providers, &launch->compiled.notices, err) ||
        !delivery_prepare(node, providers, launch->record, err))
        return false;
    if (!identity_prepare(node, launch->compiled.policy, err) || !launch_make_place(launch, err) ||
        !describe_process(launch, err) || !send_policy(launch, err))
        return false;
    int gate[2];
    if (pipe2(gate, O_CLOEXEC) < 0)
        return fail_errno(err, "node_failed", "cannot make a pipe");
    scoped_fd int opener = gate[1];
    launch->spawn.settings.gated = true;

    json_object_set_new(launch->record, "supervisor_protocol", json_integer(SUPERVISOR_PROTOCOL));
    json_object_set_new(launch->recipe, "terminal",
                        json_boolean(spawn_has_terminal(&launch->spawn.settings)));
    delegate_keep_rlimits(launch->compiled.policy, &launch->spawn.settings, launch->recipe);
    struct box *box = box_new(node, launch->record, launch->recipe, move_fd(&launch->supervisor));
    box->sent.revision = record_number(launch->record, "policy", "revision");
    delivery_send_first(box, lent);
    launch_note_policy(launch->record, launch->compiled.policy);
    peers_introduce(box);
    identity_deliver(box);
    uint32_t flags = (json_get_bool(launch->request, "detach") ? RUN_DETACH | RUN_KEEP_OUTPUT : 0) |
                     (json_get_bool(launch->recipe, "keep") ? RUN_KEEP_OUTPUT : 0);
    setup_send(&launch->setup, box->link);
    request_run(box->link, launch->client, &launch->spawn, gate[0], flags,
                &launch->compiled.notices);
    admit(launch, box, opener);
    node_note_launch(node);
    return true;
}

static bool begin(struct launch *launch, const json_t *holder_of_command, struct error *err)
{
    if (!request_read_settings(launch->client, launch->request, &launch->spawn.settings, err) ||
        !request_read_list(holder_of_command, "command", &launch->spawn.argv, err))
        return false;
    if (launch->spawn.argv.len == 0) {
        error_set(err, "bad_request", "there is no command to run");
        return fail_hint(err, "put it after `--`");
    }
    return hold_check(launch->node, launch->record, err) && suit_caller(launch, err);
}

static void make_room(struct launch *launch)
{
    if (reserve_make_room())
        strv_add_owned(
            &launch->compiled.notices,
            xasprintf("the disk of %s is full; make room before Cordon's reserve runs out",
                      launch->node->dirs.state));
}

static bool check_unobstructed(const struct compiled *compiled, struct error *err)
{
    if (compiled->obstacle)
        json_to_error(compiled->obstacle, err);
    return !compiled->obstacle;
}

bool launch_new(struct client *client, const json_t *request, struct error *err)
{
    struct node *node = client->node;
    scoped(launch_free) struct launch launch = { node, client, request, .is_new = true,
                                                 .supervisor = -1 };
    const char *name = json_get_string(request, "name");
    scoped_strv struct strv passed = { 0 };
    if (!name && json_object_get(request, "name"))
        name = "";
    bool delegated = delegate_is(&client->who);
    bool keep = name || json_get_bool(request, "detach");
    if (!begin(&launch, request, err) || (name && !check_name(&launch, name, err)) ||
        !(delegated ? delegate_compile(client, request, &launch.compiled, err)
                    : placement_compile(node, request, &launch.compiled, err)) ||
        !check_unobstructed(&launch.compiled, err) ||
        !placement_admit(&launch.placement, node, &launch.compiled, launch.compiled.inputs, err) ||
        !request_read_list(request, "env", &launch.compiled.env, err) ||
        !request_read_list(request, "passed_env", &passed, err) ||
        !launch_read_settings(&launch, keep, err))
        return false;
    make_room(&launch);
    launch.files = move_ptr(&node->next_files) ?: box_files_create(node, err);
    if (!launch.files)
        return false;

    const char *gitconfig = launch.compiled.gitconfig;
    scoped_free char *made_up =
        name ? NULL : make_up_name(launch.spawn.argv.items[0], launch.files->id);
    launch.record = new_record(&launch, name ?: made_up, &passed);
    if (delegated && !delegate_adopt(client, request, launch.settings, launch.record, err))
        return false;
    lending_note(launch.record, launch.compiled.providers);
    launch.recipe =
        json_pack("{s:o, s:o*, s:b, s:O*, s:O*, s:O*}", "env", json_from_strv(&launch.compiled.env),
                  "gitconfig", gitconfig ? json_from_bytes(gitconfig) : NULL, "keep", keep,
                  "providers", launch.compiled.providers, "home_files", launch.compiled.home_files,
                  "inputs", launch.compiled.inputs);
    json_object_set(launch.recipe, "inherited", json_object_get(request, "inherited"));
    json_object_set(launch.recipe, "identity", json_object_get(launch.record, "identity"));
    if (launch.compiled.policy_files.len > 0)
        json_object_set_new(launch.recipe, "policy_files",
                            json_from_strv(&launch.compiled.policy_files));
    return carry_out(&launch, err);
}

static bool load_policy(struct launch *launch, struct error *err)
{
    scoped(kept_free) struct kept kept = { 0 };
    if (!kept_load(launch->node, launch->record, &kept, err))
        return false;
    launch->recipe = move_ptr(&kept.recipe);
    buf_add(&launch->compiled.bytes, kept.bytes.data, kept.bytes.len);
    launch->compiled.policy = policy_load(buf_view(&kept.bytes), err);
    return launch->compiled.policy != NULL;
}

bool launch_again(struct client *client, json_t *record, const json_t *request, struct error *err)
{
    struct node *node = client->node;
    scoped(launch_free) struct launch launch = { node, client, request,
                                                 .record = json_incref(record), .supervisor = -1 };
    if (!recovery_end_orphan(node, json_get_string(record, "id"), record, err) ||
        !load_policy(&launch, err) || !begin(&launch, record, err) ||
        !placement_admit(&launch.placement, node, &launch.compiled,
                         json_object_get(launch.recipe, "inputs"), err))
        return false;
    make_room(&launch);
    launch.files = box_files_reopen(node, json_get_string(record, "id"), err);
    return launch.files &&
           request_read_list(launch.recipe, "policy_files", &launch.compiled.policy_files, err) &&
           launch_find_newcomers(node, &launch.compiled.policy->files, request,
                                 &launch.compiled.policy_files, err) &&
           launch_read_settings(&launch, json_get_bool(launch.recipe, "keep"), err) &&
           carry_out(&launch, err);
}

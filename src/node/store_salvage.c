#include "node/store_salvage.h"

#include <fcntl.h>

#include "base/entries.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "node/box.h"
#include "node/daemon.h"
#include "node/store.h"

enum {
    LINGER_US = 200000,
};

/* Every event names its sandbox. */
static json_t *first_event(const struct node *node, const json_t *record)
{
    struct error unreadable;
    scoped_buf struct buf lines = { 0 };
    scoped(segments_stop_reading) struct segment_reader reader = { 0 };
    if (!box_files_open_audit(node, record, false, reader.fds, &unreadable) ||
        !segments_read(&reader, &lines))
        return NULL;
    return json_loadb(lines.data ?: "", lines.len, JSON_DISABLE_EOF_CHECK, NULL);
}

static json_t *make_up_record(const struct node *node, int dir, const char *id)
{
    struct error unreadable;
    char digest[DIGEST_SIZE];
    scoped_buf struct buf bytes = { 0 };
    scoped_json json_t *bare = json_pack("{s:s}", "id", id), *event = first_event(node, bare);
    scoped_json json_t *policy = file_read(dir, BOX_POLICY, WIRE_MAX_BODY, &bytes)
                                     ? json_parse(buf_view(&bytes), &unreadable)
                                     : NULL;
    policy_digest(buf_view(&bytes), digest);
    const json_t *device = json_object_get(event, "device");
    bool is_current = faccessat(dir, BOX_AUDIT_SECOND, F_OK, 0) == 0;
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:i, s:{s:s}, s:{}, s:{}}", "name",
                     json_get_string(device, "name") ?: id, "id", id, "state", "running",
                     "identity", json_get_string(device, "uid") ?: "", "workdir",
                     json_get_string(json_object_get(policy, "filesystem_policy"), "workdir")
                         ?: "/",
                     "supervisor_protocol", is_current ? SUPERVISOR_PROTOCOL : 1, "policy",
                     "digest", digest, "enforced", "ports");
}

static bool is_taken_back(const struct node *node, const char *id)
{
    const struct box *box;
    LIST_FOREACH (box, &node->running, entry)
        if (strcmp(json_get_string(box->record, "id"), id) == 0)
            return true;
    return false;
}

static void take_back(struct node *node, int parent, const char *id)
{
    struct error unheard;
    uint8_t proof[PROOF_SIZE];
    scoped_fd int dir = openat(parent, id, O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped_fd int supervisor = dir < 0 ? -1 : daemon_connect(dir, BOX_CONTROL);
    scoped_json json_t *record = supervisor < 0 ? NULL : make_up_record(node, dir, id);
    if (!record)
        return;
    bool is_current = json_get_integer(record, "supervisor_protocol") == SUPERVISOR_PROTOCOL;
    if (is_current && !record_proof(node, id, proof, &unheard))
        return;
    struct box *box = box_new(node, record, NULL, move_fd(&supervisor));
    if (is_current)
        link_send(box->link, SUPERVISOR_PROVE, (struct cursor){ (char *)proof, sizeof proof }, NULL,
                  0);
}

static void on_linger_over(evutil_socket_t fd, short what, void *arg)
{
    struct node *node = arg;
    if (node->clients == 0)
        node_leave(node);
    else
        event_base_once(node->loop, -1, EV_TIMEOUT, on_linger_over, node,
                        &(struct timeval){ 0, LINGER_US });
}

bool store_salvage(struct node *node, const struct error *why)
{
    if (strcmp(why->code, "store_damaged") != 0 && strcmp(why->code, "store_failed") != 0)
        return false;
    if (node->store)
        store_close(node->store);
    node->store = store_refusing(why);
    node->providers = node->providers ?: json_object();

    scoped_free char *path = path_join(node->dirs.state, "sandboxes");
    scoped_entries DIR *dir = opendir(path);
    for (const struct dirent *entry; (entry = entries_next(dir));)
        if (entry->d_name[0] != '.' && !is_taken_back(node, entry->d_name))
            take_back(node, dirfd(dir), entry->d_name);
    if (LIST_EMPTY(&node->running))
        return false;

    const struct box *box;
    struct error refusal = *why;
    scoped_buf struct buf names = { 0 };
    LIST_FOREACH (box, &node->running, entry)
        buf_printf(&names, " %s", json_get_string(box->record, "name"));
    error_set_hint(&refusal, "%s. These still run, and `cordon stop` ends them:%s", why->hint,
                   names.data);
    store_close(node->store);
    node->store = store_refusing(&refusal);
    event_base_once(node->loop, -1, EV_TIMEOUT, on_linger_over, node,
                    &(struct timeval){ 0, LINGER_US });
    return true;
}

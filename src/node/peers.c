#include "node/peers.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "node/delegate/delegate.h"
#include "node/mesh.h"
#include "node/placement/tether.h"
#include "policy/inbound/inbound.h"

static void note_list(json_t *record, const char *key, json_t *list)
{
    if (json_array_size(list) > 0)
        json_object_set(record, key, list);
    else
        json_object_del(record, key);
    json_decref(list);
}

static json_t *describe(const struct service *service)
{
    char address[ADDRESS_TEXT_SIZE];
    address_format(&service->listen, address);
    scoped_free char *listen =
        service->listen_port ? host_with_port(address, service->listen_port) : NULL;
    return json_pack("{s:s, s:i, s:s*, s:s*}", "name", service->name, "port", service->port,
                     "protocol",
                     service->protocol == PROTOCOL_TCP ? NULL : protocol_names[service->protocol],
                     "listen", listen);
}

void peers_note(json_t *record, const struct policy *policy)
{
    size_t count;
    const struct service *services = inbound_services(policy->inbound, &count);
    json_t *served = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(served, describe(&services[i]));
    note_list(record, "services", served);

    scoped_strv struct strv hosts = { 0 };
    network_sandbox_hosts(policy->network, &hosts);
    note_list(record, "calls", json_from_strv(&hosts));
}

bool peers_check_name(const json_t *record, const struct policy *policy, struct error *err)
{
    size_t count;
    inbound_services(policy->inbound, &count);
    if (count == 0)
        return true;
    const char *name = json_get_string(record, "name"), *why = "is the host's own loopback";
    scoped_free char *text = xasprintf("%s" HOST_SANDBOX_SUFFIX, name);
    struct host host;
    if (host_parse(cursor_of(text), &host, &why) && host.kind == HOST_INTERNAL)
        return true;
    error_set(err, "name_invalid", "a sandbox named %s cannot have services: %s %s", name, text,
              why);
    return fail_hint(err, "choose another --name");
}

bool peers_may_call(const struct box *caller, const struct box *callee)
{
    const json_t *calls = json_object_get(caller->record, "calls");
    if (!calls || !json_object_get(callee->record, "services") ||
        delegate_is_child(caller->record) || caller->last_words || callee->last_words)
        return false;
    char host[HOST_NAME_SIZE + sizeof HOST_SANDBOX_SUFFIX]; /* this runs for every pair */
    size_t len = 0;
    for (const char *at = json_get_string(callee->record, "name"); *at && len < HOST_NAME_SIZE;
         at++)
        host[len++] = (char)tolower((uint8_t)*at);
    memcpy(host + len, HOST_SANDBOX_SUFFIX, sizeof HOST_SANDBOX_SUFFIX);
    for (size_t i = 0; i < json_array_size(calls); i++)
        if (host_matches(json_string_value(json_array_get(calls, i)) ?: "", host))
            return true;
    return false;
}

static void tell(const struct box *box, const struct box *other, bool other_calls, int fd)
{
    scoped_buf struct buf body = { 0 };
    buf_put_u32(&body, other_calls);
    buf_put_string(&body, json_get_string(other->record, "name"));
    buf_put_string(&body, json_get_string(other->record, "identity"));
    link_send(box->link, SUPERVISOR_PEER, buf_view(&body), &fd, 1);
}

static void introduce(const struct box *caller, const struct box *callee)
{
    int wire[2];
    if (!peers_may_call(caller, callee) || mesh_joins(caller, callee))
        return;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, wire) < 0) {
        perror("cordond: cannot make a wire between two sandboxes");
        return;
    }
    tell(callee, caller, true, wire[0]);
    tell(caller, callee, false, wire[1]);
}

/* Whether what it serves or calls is not what it was last introduced by. */
static bool has_changed(struct box *box)
{
    json_t *calls = json_object_get(box->record, "calls");
    json_t *services = json_object_get(box->record, "services");
    char digest[DIGEST_SIZE] = "";
    if (calls || services) {
        scoped_json json_t *both = json_pack("[O?, O?]", calls, services);
        scoped_buf struct buf text = { 0 };
        json_write(&text, both);
        policy_digest(buf_view(&text), digest);
    }
    bool changed = strcmp(digest, box->introduced) != 0;
    memcpy(box->introduced, digest, sizeof digest);
    return changed;
}

/* One that has yet to be introduced will meet this one in its own turn. That of one whose link is
 * down comes with its next: until then a wire to it would lead nowhere. */
void peers_introduce(struct box *box)
{
    const struct box *other;
    if (tether_is_down(box) || !has_changed(box))
        return;
    mesh_introduce(box);
    LIST_FOREACH (other, &box->node->running, entry) {
        if (other->introduced[0])
            introduce(box, other);
        if (other->introduced[0] && other != box)
            introduce(other, box);
    }
}

void peers_introduce_anew(struct box *box)
{
    box->introduced[0] = '\0';
    peers_introduce(box);
}

void peers_forget(const struct box *box)
{
    if (mesh_includes(box))
        mesh_withdraw(box);
}

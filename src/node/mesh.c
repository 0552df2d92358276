#include "node/mesh.h"

#include "fleet/mesh/news.h"
#include "fleet/protocol.h"
#include "node/peers.h"
#include "node/placement/remote.h"
#include "node/placement/tether.h"

static const char *address_of(const struct box *box)
{
    const json_t *place = json_object_get(box->record, "place");
    return json_get_string(json_object_get(place, "details"), "address");
}

bool mesh_includes(const struct box *box)
{
    return tether_is(box->record) &&
           (json_object_get(box->record, "calls") || json_object_get(box->record, "services"));
}

/* An address means something only among the places of one driver. */
static bool are_neighbours(const struct box *one, const struct box *other)
{
    return tether_is(one->record) && tether_is(other->record) &&
           strcmp(remote_driver(one->record), remote_driver(other->record)) == 0;
}

bool mesh_joins(const struct box *caller, const struct box *callee)
{
    return are_neighbours(caller, callee) && address_of(callee);
}

static bool may_call(const struct box *caller, const struct box *callee)
{
    return peers_may_call(caller, callee) && are_neighbours(caller, callee);
}

/* What `other` is to `box`. */
static uint32_t roles_of(const struct box *other, const struct box *box)
{
    return (may_call(other, box) ? MESH_CALLER : 0) | (may_call(box, other) ? MESH_CALLEE : 0);
}

static void put_entry(struct buf *out, const struct box *other, uint32_t roles)
{
    buf_put_u32(out, roles);
    buf_put_string(out, json_get_string(other->record, "name"));
    buf_put_string(out, json_get_string(other->record, "identity"));
    buf_put_string(out, address_of(other) ?: "");
}

static void tell(const struct box *box, enum mesh_news kind, struct cursor news)
{
    scoped_buf struct buf body = { .secret = kind == MESH_IDENTITY };
    buf_put_u32(&body, kind);
    buf_add(&body, news.data, news.len);
    link_send_secret(box->link, ENVOY_MESH, buf_view(&body));
}

static void update(const struct box *box, const struct box *other, uint32_t roles)
{
    scoped_buf struct buf entry = { 0 };
    put_entry(&entry, other, roles);
    tell(box, MESH_UPDATE, buf_view(&entry));
}

/* One whose link is down gets a whole roster with its next. */
static bool is_listening(const struct box *box)
{
    return mesh_includes(box) && !tether_is_down(box);
}

void mesh_introduce(const struct box *box)
{
    scoped_buf struct buf roster = { 0 };
    const struct box *other;
    if (!tether_is(box->record))
        return;
    if (!mesh_includes(box))
        mesh_withdraw(box);
    LIST_FOREACH (other, &box->node->running, entry) {
        uint32_t roles = roles_of(other, box);
        if (roles)
            put_entry(&roster, other, roles);
        if (roles && other != box && is_listening(other))
            update(other, box, roles_of(box, other));
    }
    tell(box, MESH_ROSTER, buf_view(&roster));
}

void mesh_withdraw(const struct box *box)
{
    const struct box *other;
    LIST_FOREACH (other, &box->node->running, entry)
        if (other != box && is_listening(other))
            update(other, box, 0);
}

void mesh_send_identity(const struct box *box, struct cursor delivery)
{
    tell(box, MESH_IDENTITY, delivery);
}

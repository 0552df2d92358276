/* Whom this sandbox may call and be called by, as the node last said. */
#include <stdio.h>
#include <sys/socket.h>

#include "fleet/mesh/state.h"
#include "policy/inbound/reading.h"
#include "proxy/listener.h"
#include "proxy/socket.h"

struct entry {
    uint32_t roles;
    const char *name, *identity, *address;
};

void contact_release(struct contact *contact)
{
    if (!contact->retired || contact->count > 0)
        return;
    link_free(contact->wire);
    free(contact->name);
    free(contact->identity);
    free(contact->address);
    free(contact);
}

/* Its connections go on, so what a caller sent before it ended is still delivered. */
static void retire(struct contact *contact)
{
    if (!contact->retired)
        LIST_REMOVE(contact, entry);
    contact->retired = true;
    contact_release(contact);
}

struct contact *contact_find_caller(const struct mesh *mesh, const char *identity)
{
    struct contact *contact;
    LIST_FOREACH (contact, &mesh->contacts, entry)
        if (contact->role == MESH_CALLER && strcmp(contact->identity, identity) == 0)
            break;
    return contact;
}

/* The supervisor's wire */

void contact_tell(const struct contact *contact, enum peer_frame type, uint32_t number,
                  struct cursor rest, int fd)
{
    scoped_buf struct buf body = { 0 };
    buf_put_u32(&body, number);
    buf_add(&body, rest.data, rest.len);
    if (contact->wire)
        link_send(contact->wire, type, buf_view(&body), &fd, fd >= 0);
    else
        socket_reset(&fd);
}

static bool on_frame(void *owner, struct frame *frame)
{
    struct contact *contact = owner;
    uint32_t number;
    return cursor_u32(&frame->body, &number) &&
           (contact->role == MESH_CALLER ? incoming_hear : outgoing_hear)(contact, number, frame);
}

static void on_closed(void *owner)
{
    struct contact *contact = owner;
    link_free(move_ptr(&contact->wire));
    contact->count++;
    for (struct crossing *crossing = TAILQ_FIRST(&contact->crossings), *next; crossing;
         crossing = next) {
        next = TAILQ_NEXT(crossing, entry);
        if (!crossing->carried)
            crossing_free(crossing);
    }
    contact->count--;
    retire(contact);
}

static void contact_add(struct mesh *mesh, enum mesh_role role, const struct entry *entry)
{
    static const struct link_handlers handlers = { on_frame, on_closed };
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return perror("cordon-station: cannot make a wire for another sandbox");
    struct contact *contact = xnew(struct contact);
    *contact = (struct contact){
        .mesh = mesh,
        .role = role,
        .name = xstrdup(entry->name),
        .identity = xstrdup(entry->identity),
        .address = xstrdup(entry->address),
        .wire = link_new(mesh->turn.loop, ends[0], &handlers, contact),
    };
    TAILQ_INIT(&contact->crossings);
    LIST_INSERT_HEAD(&mesh->contacts, contact, entry);
    mesh->introduce(mesh->owner, role == MESH_CALLER, entry->name, entry->identity, ends[1]);
}

/* The node's news */

/* One that is named again keeps its wire. But while the node had no address for a callee, it may
 * have given the supervisor a wire of its own, which only a newer one displaces. */
static void take_entry(struct mesh *mesh, enum mesh_role role, const struct entry *entry)
{
    struct contact *known;
    LIST_FOREACH (known, &mesh->contacts, entry)
        if (known->role == role && strcmp(known->name, entry->name) == 0)
            break;
    bool wanted = entry->roles & role;
    bool placed = role == MESH_CALLER || entry->address[0];
    if (known && wanted && strcmp(known->identity, entry->identity) == 0) {
        known->stale = false;
        known->lost_address |= !placed;
        if (!placed || role == MESH_CALLER ||
            (!known->lost_address && strcmp(known->address, entry->address) == 0))
            return;
    }
    if (wanted && placed)
        contact_add(mesh, role, entry);
    if (known)
        retire(known);
}

static bool take_entries(struct mesh *mesh, struct cursor entries, bool complete)
{
    struct contact *contact, *next;
    LIST_FOREACH (contact, &mesh->contacts, entry)
        contact->stale = complete;
    for (struct entry entry; !cursor_empty(&entries);) {
        if (!cursor_u32(&entries, &entry.roles) || !cursor_string(&entries, &entry.name) ||
            !cursor_string(&entries, &entry.identity) || !cursor_string(&entries, &entry.address))
            return false;
        take_entry(mesh, MESH_CALLER, &entry);
        take_entry(mesh, MESH_CALLEE, &entry);
    }
    for (contact = LIST_FIRST(&mesh->contacts); contact; contact = next) {
        next = LIST_NEXT(contact, entry);
        if (contact->stale)
            retire(contact);
    }
    const struct crossing *stranger;
    TAILQ_FOREACH (stranger, &mesh->strangers, entry)
        transport_wake(stranger->far);
    return true;
}

bool mesh_hear(struct mesh *mesh, struct cursor body)
{
    struct error unheard;
    uint32_t kind;
    if (!cursor_u32(&body, &kind))
        return false;
    if (kind == MESH_IDENTITY)
        return verifier_load(mesh->verifier, body, &unheard);
    return (kind == MESH_ROSTER || kind == MESH_UPDATE) &&
           take_entries(mesh, body, kind == MESH_ROSTER);
}

struct mesh *mesh_new(struct event_base *loop, const char *listen, mesh_introduce_fn *introduce,
                      void *owner, struct error *err)
{
    struct in6_addr address;
    uint16_t port;
    int fd = -1;
    errno = EINVAL;
    if (listen && (!service_parse_listen(listen, &address, &port) ||
                   (fd = socket_listen(&address, port)) < 0)) {
        error_set_errno(err, "sandbox_failed", "cannot listen for other places at %s", listen);
        return NULL;
    }
    struct mesh *mesh = xnew(struct mesh);
    /* No token is ever checked, so there is no audience. */
    *mesh = (struct mesh){ .verifier = verifier_new(""), .introduce = introduce, .owner = owner };
    turn_init(&mesh->turn, loop);
    TAILQ_INIT(&mesh->strangers);
    mesh->listener = listen ? listener_new(loop, fd, incoming_accept, mesh) : NULL;
    return mesh;
}

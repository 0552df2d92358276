/* Making a place. The supervisor, the bridge and the receipt come first, and wait for nothing. Only
 * then is the driver asked, so that whatever it makes has a record; and what goes wrong from there
 * on reaches the client by way of the bridge, as if init had failed. */
#include <fcntl.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "bridge/bridge.h"
#include "node/identity.h"
#include "node/peers.h"
#include "node/placement/admission.h"
#include "node/placement/capabilities.h"
#include "node/placement/envoy.h"
#include "node/placement/remote.h"
#include "node/placement/tether.h"
#include "node/pool.h"
#include "sandbox/messages.h"

enum {
    CREATE_SECONDS = 120,
};

struct opening {
    struct node *node;
    struct box *box; /* NULL before the receipt, and once the sandbox has ended */
    char *driver, *project;
    json_t *advert, *capabilities, *admission;
    json_t *order;   /* the parameters of `create` */
    json_t *objects; /* more of the record's, for a driver that supervises */
    int bridge, ended;
};

static void opening_free(struct opening *opening)
{
    if (!opening)
        return;
    close_fd(&opening->bridge);
    close_fd(&opening->ended);
    json_decref(opening->advert);
    json_decref(opening->capabilities);
    json_decref(opening->admission);
    json_decref(opening->order);
    json_decref(opening->objects);
    free(opening->driver);
    free(opening->project);
    free(opening);
}

/* Before the receipt */

/* Gives the launch receipt's `admission`. */
static json_t *vet(const struct node *node, const struct policy *policy, const json_t *advert,
                   const json_t *capabilities, struct error *err)
{
    if (!capabilities_check_same(policy->placement, capabilities, advert, err))
        return NULL;
    scoped_json json_t *admission = admission_check(node, policy->placement, err);
    return admission && capabilities_check_enough(capabilities, policy, false, err) &&
                   (!json_get_bool(advert, "supervises") || envoy_admit(node, policy, err))
               ? move_ptr(&admission)
               : NULL;
}

bool placement_rehearse(const struct node *node, const struct compiled *compiled,
                        const json_t *capabilities, struct error *err)
{
    if (!capabilities)
        return true;
    scoped_json json_t *admission =
        vet(node, compiled->policy, json_object_get(compiled->inputs, "driver"), capabilities, err);
    return admission != NULL;
}

bool opening_admit(struct placement *placement, const json_t *inputs, struct error *err)
{
    const struct policy *policy = placement->compiled->policy;
    json_t *advert = json_object_get(inputs, "driver");
    const json_t *capabilities = placement_capabilities(placement->node, policy->placement, err);
    json_t *admission =
        capabilities ? vet(placement->node, policy, advert, capabilities, err) : NULL;
    if (!admission)
        return false;
    placement->opening = xnew(struct opening);
    *placement->opening = (struct opening){
        .node = placement->node,
        .driver = xstrdup(policy->placement),
        .project = json_to_bytes(json_object_get(inputs, "root")),
        .advert = json_incref(advert),
        .capabilities = json_incref((json_t *)capabilities),
        .admission = admission,
        .bridge = -1,
        .ended = -1,
    };
    return true;
}

static json_t *limits_of(const struct policy *policy)
{
    static const char *const names[] = {
        [LIMIT_CPU] = "cpu_millis", [LIMIT_MEMORY] = "memory_bytes", [LIMIT_PIDS] = "pids"
    };
    json_t *limits = json_object();
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (policy->limits[i])
            json_object_set_new(limits, names[i], json_integer((json_int_t)policy->limits[i]));
    return limits;
}

int opening_create(struct placement *placement, const struct site *site, struct error *err)
{
    struct opening *opening = placement->opening;
    const struct layout *layout = placement->layout;
    const struct buf *bytes = &placement->compiled->bytes;
    if (layout && !capabilities_check_enough(opening->capabilities, site->policy,
                                             bridge_needs_sockets(layout), err))
        return -1;
    opening->order =
        json_pack("{s:s, s:o, s:o*}", "policy", bytes->data, "limits", limits_of(site->policy),
                  "mounts", layout ? bridge_mounts(layout) : NULL);
    struct place place;
    struct bridge_order order = { site, buf_view(bytes), layout, opening->project };
    if (json_get_bool(opening->advert, "supervises"))
        return envoy_launch(placement->settings, &order, &opening->bridge, &opening->ended,
                            &opening->objects, err);
    opening->bridge = bridge_start(&order, &place, &opening->ended, err);
    return opening->bridge < 0 ? -1 : pool_supervise(placement->node->pool, &place, err);
}

/* Each start has an id of its own, so the last one's `destroy` cannot reach it. */
void opening_describe(struct placement *placement, json_t *record, json_t *receipt)
{
    struct opening *opening = placement->opening;
    scoped_free char *id = xasprintf("%s%08" PRIx32, json_get_string(record, "id"),
                                     (uint32_t)clock_ms(CLOCK_REALTIME));
    json_object_set_new(record, "objects",
                        json_pack("{s:s, s:[s]}", "place", id, "digests", record_digest(record)));
    json_object_update(json_object_get(record, "objects"), opening->objects);
    json_object_set_new(record, "place", json_object());
    json_object_set(receipt, "protections", json_object_get(opening->capabilities, "protections"));
    json_object_set(receipt, "admission", opening->admission);
}

int opening_watch(struct placement *placement, const json_t *record)
{
    return fcntl(placement->opening->ended, F_DUPFD_CLOEXEC, 0);
}

/* The bridge */

static void on_bridge_closed(void *owner)
{
    link_free(move_ptr(&((struct box *)owner)->remote->bridge));
}

/* The outpost's word is only noted. The supervisor starts nothing unless init has its digest. */
static bool on_bridge_frame(void *owner, struct frame *frame)
{
    struct box *box = owner;
    struct error malformed;
    scoped_json json_t *said =
        frame->type == BRIDGE_ATTACHED ? json_parse(frame->body, &malformed) : NULL;
    if (remote_is_modest(said))
        json_object_set(json_object_get(box->record, "place"), "protections",
                        json_object_get(said, "protections"));
    return false;
}

/* The driver */

static void finish(struct opening *opening, const struct error *failure, int stream)
{
    struct box *box = opening->box;
    struct link *bridge = box ? box->remote->bridge : NULL;
    scoped_buf struct buf why = { 0 };
    if (failure)
        buf_put_error(&why, failure);
    if (bridge)
        link_send(bridge, failure ? BRIDGE_REFUSE : BRIDGE_STREAM, buf_view(&why), &stream,
                  !failure);
    else
        close_fd(&stream);

    if (box)
        box->remote->maker = NULL;
    if (box && !failure)
        remote_tell(box);
    if (!box) { /* the `destroy` at its end may have come before there was anything */
        scoped_fd int unwatched = reconcile_destroy(opening->node, opening->driver,
                                                    json_get_string(opening->order, "id"), NULL);
    }
    opening_free(opening);
}

static void on_stream(struct conversation *talk, void *opening, const json_t *result,
                      const struct error *failure)
{
    finish(opening, failure, failure ? -1 : conversation_take_stream(talk));
}

static void on_created(struct conversation *talk, void *owner, const json_t *result,
                       const struct error *failure)
{
    struct opening *opening = owner;
    struct box *box = opening->box;
    struct error err;
    const json_t *digest = json_object_get(result, "digest");
    conversation_nonsense(&err, opening->driver, "answered `create` without the policy's digest");
    if (!box || !json_is_string(digest) || !remote_hear(box, box->remote->told, digest))
        return finish(opening, failure ?: &err, -1);
    if (remote_is_modest(json_object_get(result, "details")))
        json_object_set(json_object_get(box->record, "place"), "details",
                        json_object_get(result, "details"));
    if (tether_is(box->record)) { /* it has an address now, and its workload is yet to start */
        tether_bound(box);
        identity_deliver(box);
        peers_introduce_anew(box);
    }
    conversation_call(talk, "stream", json_pack("{s:s}", "id", remote_id(box->record)),
                      CREATE_SECONDS, on_stream);
}

/* The baseline goes in the driver's own spelling, which has been found to mean the policy's. */
static void create(struct conversation *talk, struct opening *opening, const json_t *capabilities)
{
    json_object_set(opening->order, "filesystem_baseline",
                    json_object_get(capabilities, "spelling"));
    conversation_call(talk, "create", json_incref(opening->order), CREATE_SECONDS, on_created);
}

/* This is another run of the program than the one that the policy was compiled for. */
static void on_capabilities(struct conversation *talk, void *owner, const json_t *capabilities,
                            const struct error *failure)
{
    struct opening *opening = owner;
    struct error err;
    if (failure || !capabilities_check_same(opening->driver, capabilities, opening->advert, &err))
        finish(opening, failure ?: &err, -1);
    else if (!opening->box)
        opening_free(opening);
    else
        create(talk, opening, capabilities);
}

void opening_conclude(struct placement *placement, struct box *box)
{
    static const struct link_handlers handlers = { on_bridge_frame, on_bridge_closed };
    struct opening *opening = move_ptr(&placement->opening);
    if (!box)
        return opening_free(opening);
    struct remote *remote = remote_of(box);
    opening->box = box;
    reconcile_defer(box->node, box->record, move_fd(&opening->ended));
    remote->maker = opening;
    remote->is_heard = true;
    remote->bridge = link_new(box->node->loop, move_fd(&opening->bridge), &handlers, box);
    remote->told = remote_status(box->record);
    json_object_update(opening->order, remote->told);
    json_object_set_new(opening->order, "id", json_string(remote_id(box->record)));
    json_object_set(opening->order, "name", json_object_get(box->record, "name"));
    conversation_open(box->node, opening->driver, CAPABILITIES_SECONDS, on_capabilities, opening);
}

void opening_disown(struct opening *opening)
{
    if (opening)
        opening->box = NULL;
}

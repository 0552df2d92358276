#include <poll.h>

#include "bridge/order.h"
#include "bridge/outpost/outpost.h"
#include "driver/account.h"
#include "driver/layout.h"
#include "driver/native.h"

enum {
    DYING_MS = 8000,
};

const char *account_name(void)
{
    return "sandbox";
}

static struct policy *load_policy(const json_t *order, struct error *err)
{
    const json_t *text = json_object_get(order, "policy");
    struct policy *policy =
        policy_load((struct cursor){ json_string_value(text), json_string_length(text) }, err);
    if (!policy || strcmp(policy->digest, json_get_string(order, "digest") ?: "") == 0)
        return policy;
    error_set(err, "policy_mismatch", "the outpost's copy of the policy has the digest %s",
              policy->digest);
    policy_free(policy);
    return NULL;
}

static struct layout *lay_out(const struct outpost *outpost, const json_t *order,
                              const struct policy *policy, struct error *err)
{
    struct layout *layout = order_read_layout(order, outpost->files, err);
    if (layout && !layout_take_policy(layout, policy, err))
        layout_free(move_ptr(&layout));
    return layout;
}

static void report(const struct outpost *outpost, const struct layout *layout)
{
    scoped_json json_t *attached = json_pack("{s:s, s:o}", "digest", layout->digest, "protections",
                                             native_driver.protections(layout));
    scoped_buf struct buf text = { 0 };
    json_write(&text, attached);
    mux_send(outpost->mux, &(struct packet){ PACKET_ATTACHED, .body = buf_view(&text) });
}

static int build(struct outpost *outpost, struct layout *layout, struct error *err)
{
    if (outpost->no_limits)
        layout->limits[LIMIT_CPU] = layout->limits[LIMIT_MEMORY] = layout->limits[LIMIT_PIDS] = 0;
    struct place *place = native_begin(layout, err);
    int init = -1;
    if (place && native_driver.attach(place, layout, err)) {
        outpost->objects = native_driver.name_objects(place);
        outpost->lifeline = move_fd(&place->lifeline);
        init = move_fd(&place->link);
        report(outpost, layout);
    }
    native_driver.place_free(place);
    return init;
}

int building_raise(struct outpost *outpost, const json_t *order, struct error *err)
{
    struct policy *policy = load_policy(order, err);
    struct layout *layout = policy ? lay_out(outpost, order, policy, err) : NULL;
    int init = layout ? build(outpost, layout, err) : -1;
    layout_free(layout);
    policy_free(policy);
    return init;
}

void building_raze(struct outpost *outpost)
{
    link_free(move_ptr(&outpost->init));
    close_fd(&outpost->lifeline);
    scoped_json json_t *objects = move_ptr(&outpost->objects);
    if (!objects)
        return;
    scoped_fd int init = native_driver.watch(objects);
    if (init >= 0)
        poll(&(struct pollfd){ init, POLLIN }, 1, DYING_MS);
    json_decref(native_driver.remains(objects));
}

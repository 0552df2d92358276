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

static struct layout *lay_out(const struct outpost *outpost, struct policy *policy,
                              const char *store, struct error *err)
{
    if (store)
        return order_lay_out(outpost->order, policy, store, err);
    struct layout *layout = order_read_layout(outpost->order, outpost->files, err);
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

void building_raise(struct outpost *outpost, const char *store)
{
    struct error err;
    struct policy *policy = order_read_policy(outpost->order, &err);
    struct layout *layout = policy ? lay_out(outpost, policy, store, &err) : NULL;
    int init = layout ? build(outpost, layout, &err) : -1;
    if (init < 0)
        outpost_fail(outpost, &err);
    else
        relay_open(outpost, init);
    layout_free(layout);
    policy_free(policy);
    json_decref(move_ptr(&outpost->order));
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

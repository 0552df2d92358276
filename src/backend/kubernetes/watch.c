#include "backend/kubernetes/watch.h"

#include "backend/kubernetes/object.h"
#include "base/alloc.h"

struct watch {
    bool (*settled)(const json_t *pod);
    char *collection; /* that holds just this pod */
    struct sighting *seen;
    char *version;     /* to go on from; NULL to list afresh */
    unsigned failures; /* watches since the last that told of a change */
};

static void watch_free(struct watch *watch)
{
    free(watch->collection);
    free(watch->version);
}

void sighting_free(struct sighting *sighting)
{
    json_decref(sighting->last);
    *sighting = (struct sighting){ 0 };
}

static void see(struct sighting *seen, json_t *pod, bool exists)
{
    if (pod) {
        json_decref(seen->last);
        seen->last = json_incref(pod);
    }
    seen->pod = exists ? pod : NULL;
}

static void go_on_from(struct watch *watch, const json_t *object)
{
    const char *version = dig_text(object, "metadata", "resourceVersion");
    free(watch->version);
    watch->version = *version ? xstrdup(version) : NULL;
}

static bool on_event(void *owner, json_t *event)
{
    struct watch *watch = owner;
    json_t *object = dig(event, "object");
    if (json_member_is(event, "type", "ERROR")) { /* 410 above all, and a list mends any */
        go_on_from(watch, NULL);
        return false;
    }
    go_on_from(watch, object);
    if (json_member_is(event, "type", "BOOKMARK"))
        return true;
    see(watch->seen, object, !json_member_is(event, "type", "DELETED"));
    watch->failures = 0;
    return !watch->settled(watch->seen->pod);
}

/* A list's version is of now. The pod's own may be older than the server remembers. */
static bool list(struct api *api, struct watch *watch, struct error *err)
{
    scoped_reply reply = { 0 };
    if (!api_call(api, &(struct request){ "look for the pod", .path = watch->collection }, &reply,
                  err))
        return false;
    see(watch->seen, json_array_get(dig(reply.body, "items"), 0), true);
    go_on_from(watch, reply.body);
    return watch->version ||
           fail(err, "driver_unavailable", "cannot look for the pod: the answer is no list");
}

static bool follow(struct api *api, struct watch *watch, struct error *err)
{
    scoped_buf struct buf path = { 0 };
    buf_printf(&path, "%s&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d", watch->collection,
               WATCH_SECONDS);
    api_add_parameter(&path, "resourceVersion", watch->version);
    struct request request = { "watch the pod", .path = path.data, .hear = on_event, watch };
    scoped_reply reply = { 0 };
    if (api_call(api, &request, &reply, err) || api_time_left(api) == 0)
        return true;
    go_on_from(watch, NULL);
    return reply.status == STATUS_GONE;
}

bool watch_pod(struct api *api, const char *name, bool (*settled)(const json_t *pod),
               struct sighting *seen, struct error *err)
{
    scoped(watch_free) struct watch watch = {
        settled, xasprintf("pods?fieldSelector=metadata.name%%3D%s", name), seen
    };
    do {
        if (!watch.version && !list(api, &watch, err))
            return false;
        if (!settled(seen->pod) && !follow(api, &watch, err))
            return false;
    } while (!settled(seen->pod) && api_back_off(api, watch.failures++, 0));
    return true;
}

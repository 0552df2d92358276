/* Waiting for a pod: a list, and then watches from its resourceVersion. */
#pragma once

#include "backend/kubernetes/api.h"

struct sighting {
    json_t *pod;  /* the same as `last`, or NULL if it does not exist */
    json_t *last; /* as it was last seen to exist, which may be as it was deleted */
};

#define scoped_sighting scoped(sighting_free) struct sighting
void sighting_free(struct sighting *sighting);

/* Keeps *seen up to date until `settled` says so of its pod, or the deadline has come. */
must_check bool watch_pod(struct api *api, const char *name, bool (*settled)(const json_t *pod),
                          struct sighting *seen, struct error *err);

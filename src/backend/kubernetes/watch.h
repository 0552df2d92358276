/* Waiting for a pod: a list, and then watches from its resourceVersion. */
#pragma once

#include "backend/kubernetes/api.h"

/* Waits until `settled` says so or the deadline has come, and then gives the pod as it was last
 * seen. A pod that does not exist is NULL, to both. */
must_check bool watch_pod(struct api *api, const char *name, bool (*settled)(const json_t *pod),
                          json_t **ret, struct error *err);

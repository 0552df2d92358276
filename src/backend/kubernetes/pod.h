/* A place's pod, from `create` to `destroy`. */
#pragma once

#include "backend/backend.h"

/* {context, namespace}: where the pod is, whatever the kubeconfig's current context has become. */
#define NOTE_SITE "site"

/* The value of NODE_LABEL, or NULL if this node has never made a pod. */
must_check char *pod_node_label(const struct conversation *talk);

/* As in struct backend. */
json_t *pod_create(struct conversation *talk, const struct backend_place *place,
                   const json_t *params, struct error *err);
void pod_stream(struct conversation *talk, const struct backend_place *place, struct error *err);
bool pod_destroy(struct conversation *talk, const struct backend_place *place, struct error *err);

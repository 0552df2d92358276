/* The pod of a sandbox. manifest.c gives the reasons, and docs/kubernetes.md must describe it
 * well enough for a cluster's admission policy. */
#pragma once

#include "backend/backend.h"

#define NODE_LABEL "cordon.node"
#define PLACE_ANNOTATION "cordon.place"
#define DIGEST_ANNOTATION "cordon.digest"

#define SUPERVISOR "supervisor" /* the containers */
#define WORKLOAD "workload"

#define STATION "/usr/local/bin/cordon-station"
#define STATION_DIR "/cordon/state"
#define MESH_PORT "7443"

/* The same each time, so that a second request to create a pod cannot make a second pod. */
must_check char *manifest_name(const char *node, const char *id);

/* `params` are those of `create`. */
must_check json_t *manifest_compose(const json_t *options, const char *node, const json_t *params);

/* Whether `pod` still has what the sandbox relies on. Admission may change any part of a new pod,
 * an old server drops what it does not know, and images and annotations can be edited later. */
must_check bool manifest_verify(const json_t *manifest, const json_t *pod, struct error *err);

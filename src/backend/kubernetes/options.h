/* drivers.kubernetes.options of node.yaml. */
#pragma once

#include "base/json.h"

enum {
    START_DEFAULT_S = 100,
    START_MAX_S = 110, /* the contract gives `create` 120 */
};

must_check bool options_check(const json_t *options, struct error *err);

/* What follows the @ of a reference that is pinned by its digest; else NULL. */
const char *image_digest(const char *reference);

/* RFC 1123, as Kubernetes has it for a namespace. */
bool is_dns_label(const char *text);

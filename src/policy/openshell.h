/* An effective policy as a file for OpenShell. docs/policy.md says how the two differ. */
#pragma once

#include "policy/policy.h"

#define OPENSHELL_MACHINE_NAME "host.openshell.internal"

/* Appends YAML. Fails with policy_unexportable, naming the key, where OpenShell would refuse the
 * file or allow more than `document` does. What no file can say is added to `notices`. */
must_check bool openshell_export(const json_t *document, const struct policy *policy,
                                 struct buf *out, struct strv *notices, struct error *err);

/* Its `network_policies`, from the effective ones. */
must_check json_t *openshell_rules(const json_t *rules, struct error *err);

/* Always false. */
must_check bool openshell_cannot(struct error *err, const char *key, const char *where,
                                 const char *why, const char *hint);

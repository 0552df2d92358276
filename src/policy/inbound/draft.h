/* `services`, `--expose` and `inbound_policy`, from their authors to the effective policy. */
#pragma once

#include "base/json.h"
#include "policy/schema.h"

enum {
    INBOUND_MAX_SERVICES = 256,
    INBOUND_MAX_ENTRIES = 16384, /* in one file */
};

/* Zero-initialized says nothing. Services and entries carry "at" until they are written. */
struct inbound_draft {
    json_t *services; /* [{name?, port, protocol?, path?, listen?}] */
    json_t *entries;  /* of one file; NULL if it has no `inbound_policy` */
    json_t *parts;    /* of the files merged so far: [{layer, standing, entries}] */
};

void inbound_draft_free(struct inbound_draft *draft);

/* Their target is a draft. The last is for one value of the flag. */
schema_reader inbound_read_services, inbound_read_entries, inbound_read_expose;

/* `locked` says that this layer makes its `inbound_policy` a ceiling. */
void inbound_merge(struct inbound_draft *into, const struct inbound_draft *draft, const char *layer,
                   bool locked);

/* For a layer that nobody has vouched for. The keys that would widen are added to `left_out`. */
void inbound_narrow(struct inbound_draft *into, const struct inbound_draft *draft,
                    const char *layer, struct strv *left_out);

/* Once all layers are merged: services that contradict each other or lack a protocol, and what
 * goes beyond a ceiling (rule_locked). */
must_check bool inbound_check(const struct inbound_draft *merged, struct error *err);

/* Adds the members that are used to an effective policy. */
void inbound_write(const struct inbound_draft *merged, json_t *document);

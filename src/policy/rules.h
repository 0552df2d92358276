/* `network_policies`, from what an author wrote to the effective form, which network.h reads:
 *
 *     {ID: {"endpoints": [{"host", "ports", "allowed_ips", ...}], "binaries": [{"path"}]}}
 *
 * A rule that came after the section was locked has "bounded": true, and can only tighten.
 */
#pragma once

#include "policy/provider.h"

enum {
    RULE_ID_MAX_BYTES = 128,
};

must_check bool rules_check_id(const struct tree *id, struct error *err);

/* Adds to the object `rules`. The paths of binaries stay as they were written. */
must_check bool rules_read(const char *key, const struct tree *value, json_t *rules,
                           struct error *err);

/* Adds what `--allow HOST[:PORT]` means, under the id "--allow". */
must_check bool rules_allow(json_t *rules, const char *flag, struct error *err);

/* Adds a provider's endpoints, each bound to it, under the id "provider:NAME". */
must_check bool rules_add_provider(json_t *rules, const struct provider_source *source,
                                   struct error *err);

/* The same rules with only what they deny. */
must_check json_t *rules_denials(const json_t *rules);

/* Replaces the path of each binary with what `resolve` makes of it, which is freed. */
void rules_resolve_binaries(json_t *rules, char *(*resolve)(void *context, const char *path),
                            void *context);

/* Unites a layer's rules with those before it. Rules of one id become one if they are for the same
 * binaries; otherwise the later is renamed ID#2, so that neither lends the other its programs.
 * `merged`, unless it is NULL, is given the id that each came to have. */
void rules_merge(json_t *into, json_t *rules, struct strv *merged);

/* The second needs the first, which holds for whatever was read, and is checked on loading. */
bool rules_ports_are_sorted(const json_t *ports);
bool rules_have_port(const json_t *ports, uint16_t port);
void rules_sort_ports(json_t *list);

/* Gives each rule its one spelling: lists sorted, and the ports of like endpoints joined. */
void rules_normalize(json_t *rules);

/* Inbound policies from text, for unit tests and fuzzers. */
#pragma once

#include "base/alloc.h"
#include "base/wire.h"
#include "policy/canonical.h"
#include "policy/inbound/draft.h"
#include "policy/inbound/inbound.h"

#define BOX "spiffe://t/s/"
#define ENTRY(caller, keys) "- {caller: '" BOX caller "', " keys "}\n"
#define MCP_ENTRY(caller, keys) ENTRY(caller, "protocol: mcp, " keys)
#define A2A_ENTRY(caller, keys) ENTRY(caller, "protocol: a2a, " keys)
#define ENTRIES "inbound_policy:\n"

static inline struct cursor rig_view(const char *text)
{
    return (struct cursor){ text, strlen(text) };
}

/* `layer` may also be "locked", for a workspace that locks, or "untrusted", for such a project. */
static inline bool rig_lay(struct inbound_draft *merged, const char *layer, const char *text,
                           struct error *err)
{
    static const struct schema_key keys[] = { { "services", inbound_read_services },
                                              { "inbound_policy", inbound_read_entries },
                                              { 0 } };
    scoped(inbound_draft_free) struct inbound_draft draft = { 0 };
    scoped_strv struct strv left_out = { 0 };
    scoped_tree struct tree *root = tree_parse("p.yaml", rig_view(text), err);
    if (!root || !schema_map("policy", root, keys, &draft, err))
        return false;
    bool locked = strcmp(layer, "locked") == 0;
    if (strcmp(layer, "untrusted") == 0)
        inbound_narrow(merged, &draft, "project", &left_out);
    else
        inbound_merge(merged, &draft, locked ? "workspace" : layer, locked);
    return true;
}

/* `layers` is a name, a text, and so on, and ends with NULL. */
static inline json_t *rig_document(const char *const *layers, struct error *err)
{
    scoped(inbound_draft_free) struct inbound_draft merged = { 0 };
    for (; *layers; layers += 2)
        if (!rig_lay(&merged, layers[0], layers[1], err))
            return NULL;
    if (!inbound_check(&merged, err))
        return NULL;
    json_t *document = json_object();
    inbound_write(&merged, document);
    return document;
}

#define LAYERS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static inline struct inbound_policy *rig_policy(const char *const *layers)
{
    struct error err;
    struct inbound_policy *policy;
    scoped_json json_t *document = rig_document(layers, &err);
    if (!document || !inbound_load(document, &policy, &err)) {
        fprintf(stderr, "%u:%u: %s\n", err.line, err.column, err.message);
        abort();
    }
    return policy;
}

/* The caller `a` at an MCP service. */
struct rig {
    struct inbound_policy *policy;
    struct admission *admission;
};

static inline struct rig rig_new(const char *keys)
{
    scoped_free char *text =
        xasprintf("services: {s: {port: 1}}\n" ENTRIES MCP_ENTRY("*", "%s"), keys);
    struct inbound_policy *policy = rig_policy(LAYERS("project", text));
    return (struct rig){ policy, admission_new(policy, inbound_find_service(policy, 1), BOX "a") };
}

static inline void rig_free(struct rig *rig)
{
    admission_free(rig->admission);
    inbound_free(rig->policy);
}

#define scoped_rig scoped(rig_free)

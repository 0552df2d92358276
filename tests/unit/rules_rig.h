/* Policies from text, for the tests of request rules. */
#pragma once

#include "expect.h"

#include <string.h>

#include "base/alloc.h"
#include "base/wire.h"
#include "policy/canonical.h"
#include "policy/layer.h"

/* A rule with one endpoint on a.test:443, and a policy of such rules. */
#define RULE(id, keys) "  " id ": {endpoints: [{host: a.test, port: 443, " keys "}]}\n"
#define POLICY(rules) "network_policies:\n" rules
#define ONE(keys) POLICY(RULE("a", keys))

static struct error err;

static inline struct cursor view(const char *text)
{
    return (struct cursor){ text, strlen(text) };
}

static inline void lay(struct layer *merged, const char *text, bool trusted)
{
    scoped(layer_free) struct layer layer = { 0 };
    scoped_strv struct strv left_out = { 0 };
    if (!layer_read(&layer, "p.yaml", view(text), &err))
        fail_msg("%u:%u: %s\n%s", err.line, err.column, err.message, text);
    if (trusted)
        layer_merge(merged, &layer);
    else
        layer_narrow(merged, &layer, &left_out);
}

static inline char *write_down(struct layer *merged)
{
    scoped_json json_t *document =
        layer_document(merged, &(struct file_policy){ .workdir = "/p", .home = "/h" });
    struct buf out = { 0 };
    canonical_write(&out, document);
    return buf_take(&out);
}

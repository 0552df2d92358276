/* Whatever an audit log holds, what is learnt from it is a valid policy, in ASCII. */
#include "base/wire.h"
#include "compiler/learn/learn.h"
#include "policy/canonical.h"
#include "policy/layer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct cursor authored =
    CURSOR_OF("network_policies: {n: {endpoints: [{host: a.test, port: 1, path: /v/**, access: "
              "read-only}]}}\n"
              "services: {s: {port: 1, protocol: mcp}}\n"
              "inbound_policy: [{caller: 'spiffe://a.test/*', protocol: mcp, allow: [ping]}]\n");

static void require(bool holds)
{
    if (!holds)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    scoped(layer_free) struct layer layer = { 0 }, merged = { 0 }, learnt = { 0 };
    require(layer_read(&layer, "f", authored, &err));
    layer_merge(&merged, &layer);
    scoped_json json_t *document =
        layer_document(&merged, &(struct file_policy){ .workdir = "/p", .home = "/h" });
    scoped_buf struct buf bytes = { 0 };
    canonical_write(&bytes, document);

    struct lessons *lessons = lessons_new();
    require(lessons_begin(lessons, buf_view(&bytes), NULL, &err));
    struct cursor log = { (const char *)data, size }, line;
    while (cursor_until(&log, '\n', &line))
        lessons_add_event(line, lessons);
    scoped_json json_t *report = lessons_report(lessons);
    lessons_free(lessons);

    const char *text = json_get_string(report, "text");
    for (const char *at = text; *at; at++)
        require(*at == '\n' || (*at >= ' ' && *at <= '~'));
    require(layer_read(&learnt, "f", (struct cursor){ text, strlen(text) }, &err));
    return 0;
}

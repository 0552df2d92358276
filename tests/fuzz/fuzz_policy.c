/* A file is refused with a place and a next step, or its effective policy loads and is canonical.
 */
#include <string.h>

#include "policy/canonical.h"
#include "policy/layer.h"
#include "policy/openshell.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    scoped(layer_free) struct layer layer = { 0 }, merged = { 0 };
    if (!layer_read(&layer, "policy.yaml", (struct cursor){ (const char *)data, size }, &err)) {
        require(err.file[0] && err.line > 0 && err.column > 0 && err.hint[0]);
        return 0;
    }
    layer_merge(&merged, &layer);
    scoped_json json_t *document =
        layer_document(&merged, &(struct file_policy){ .workdir = "/p", .home = "/h" });
    scoped_buf struct buf bytes = { 0 }, again = { 0 };
    canonical_write(&bytes, document);

    struct policy *policy = policy_load((struct cursor){ bytes.data, bytes.len }, &err);
    require(policy != NULL);
    scoped_buf struct buf yaml = { 0 };
    scoped_strv struct strv notices = { 0 };
    require(openshell_export(document, policy, &yaml, &notices, &err) || err.hint[0]);
    policy_free(policy);
    scoped_json json_t *parsed = json_parse((struct cursor){ bytes.data, bytes.len }, &err);
    require(json_equal(parsed, document));
    canonical_write(&again, parsed);
    require(strcmp(bytes.data, again.data) == 0);
    return 0;
}

/* --policy takes the place of every cordon.yaml, and so of their restrictions. Which of those are
 * lost shows when the request is compiled again with the files left to narrow. */
#include "compiler/compilation.h"
#include "policy/changes.h"

enum {
    MAX_NAMED = 3,
};

/* NULL if the files do not compile. */
static json_t *find_losses(const struct compilation *c)
{
    struct error unused;
    scoped(compiled_free) struct compiled kept = { 0 };
    scoped(compilation_free) struct compilation again = {
        c->request, c->dirs, c->providers, &kept, &unused, c->adverts, .keeps_found = true,
    };
    if (!compilation_run(&again))
        return NULL;
    scoped_json json_t *changes =
        changes_between(kept.document, kept.policy, c->out->document, c->out->policy);
    return json_incref(json_object_get(changes, "widens"));
}

void replaced_report(struct compilation *c)
{
    if (c->replaced.len == 0 || json_get_bool(c->request, "check"))
        return;
    scoped_json json_t *losses = find_losses(c);
    size_t count = json_array_size(losses);
    if (losses && count == 0)
        return;
    scoped_buf struct buf files = { 0 }, named = { 0 };
    strv_foreach (file, &c->replaced)
        buf_printf(&files, "%s%s", files.len ? " and " : "", file);
    for (size_t i = 0; i < count && i < MAX_NAMED; i++)
        buf_printf(&named, "%s %s", i ? ";" : ". Without them, the policy",
                   json_string_value(json_array_get(losses, i)));
    if (count > MAX_NAMED)
        buf_printf(&named, "; and %zu more", count - MAX_NAMED);
    caller_notice(c, "the policy that you gave replaces %s, so its restrictions do not apply%s",
                  files.data, named.data ?: "");
}

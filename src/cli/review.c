/* The commands that show and take what the review profile has kept aside. */
#include "cli/review.h"

#include "base/alloc.h"
#include "base/text.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/request.h"

static json_t *make_request(const struct strv *operands)
{
    scoped_free char *workdir = getcwd(NULL, 0);
    struct strv paths = { operands->items + 1, operands->len - 1 };
    return json_pack("{s:o, s:o*, s:o}", "paths", json_from_strv(&paths), "workdir",
                     workdir ? json_from_bytes(workdir) : NULL, "host_env", request_host_env());
}

static void report_path(const json_t *path, const char *what)
{
    scoped_free char *bytes = json_to_bytes(path);
    scoped_free char *line = xasprintf("%s %s", bytes ?: "", what);
    report_notice(line);
}

static void report_remarks(const json_t *summary)
{
    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(summary, "changes"), i, item) {
        const char *conflict = json_get_string(item, "conflict");
        scoped_free char *what =
            conflict ? xasprintf("was %s on the host too, so `apply` will refuse it", conflict)
                     : NULL;
        if (what)
            report_path(json_object_get(item, "path"), what);
    }
    json_array_foreach (json_object_get(summary, "protected"), i, item)
        report_path(item, "is protected, and is left out");
    if (json_get_bool(summary, "commits"))
        report_notice("commits were made inside; they are left out, with the rest of Git's own "
                      "files, unless you name the Git directory as a path");
}

/* Tabs stay, since they are most of some files' meaning. */
static void escape_patch(struct buf *out, struct cursor patch)
{
    for (size_t start = 0, at = 0; at < patch.len; at++) {
        if (patch.data[at] != '\n' && patch.data[at] != '\t')
            continue;
        text_escape(out, patch.data + start, at - start);
        buf_add(out, patch.data + at, 1);
        start = at + 1;
    }
}

static void report_empty_directories(const json_t *summary)
{
    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(summary, "changes"), i, item) {
        const char *change = json_get_string(item, "change") ?: "";
        scoped_free char *what = xasprintf("is an empty directory that was %s", change);
        if (json_member_is(item, "type", "directory") && strcmp(change, "modified") != 0)
            report_path(json_object_get(item, "path"), what);
    }
}

int command_diff(const struct args *args)
{
    struct error err;
    scoped_buf struct buf answer = { 0 };
    scoped_json json_t *request = make_request(&args->operands);
    json_object_set_new(request, "patch", json_boolean(!args->json));
    if (!call_bytes(&(struct call){ "POST", args->operands.items[0], "/diff", request }, &answer,
                    &err))
        return report_error(&err, args->json);
    struct cursor patch = buf_view(&answer), line;
    scoped_json json_t *summary = cursor_line(&patch, &line) ? json_parse(line, &err) : NULL;
    if (!summary || (size_t)json_get_integer(summary, "patch_bytes") != patch.len) {
        error_set(&err, "node_lost", "the node left in the middle of its answer");
        error_set_hint(&err, "try again");
        return report_error(&err, args->json);
    }
    if (args->json) {
        report_json(summary);
        return 0;
    }
    scoped_buf struct buf escaped = { 0 };
    if (isatty(STDOUT_FILENO)) {
        escape_patch(&escaped, patch);
        patch = buf_view(&escaped);
    }
    report_text(patch);
    report_empty_directories(summary);
    report_remarks(summary);
    return 0;
}

int command_apply(const struct args *args)
{
    struct error err;
    scoped_json json_t *request = make_request(&args->operands);
    scoped_json json_t *summary =
        call_json(&(struct call){ "POST", args->operands.items[0], "/apply", request }, &err);
    if (!summary)
        return report_error(&err, args->json);
    if (args->json) {
        report_json(summary);
        return 0;
    }
    size_t i;
    const json_t *item;
    scoped_buf struct buf text = { 0 };
    json_array_foreach (json_object_get(summary, "changes"), i, item) {
        scoped_free char *path = json_to_bytes(json_object_get(item, "path"));
        scoped_free char *shown = text_escaped(path ?: "");
        buf_printf(&text, "%-9s%s\n", json_get_string(item, "change") ?: "", shown);
    }
    report_text(buf_view(&text));
    if (text.len == 0)
        report_notice("nothing to apply");
    report_remarks(summary);
    return 0;
}

void review_announce(const char *name)
{
    struct error err;
    scoped_json json_t *request =
        json_pack("{s:b, s:o}", "peek", true, "host_env", request_host_env());
    scoped_json json_t *summary = call_json(&(struct call){ "POST", name, "/diff", request }, &err);
    size_t count = json_array_size(json_object_get(summary, "changes"));
    if (summary && count == 0) {
        scoped_free char *line = xasprintf(
            "commits are waiting; `cordon apply %s` takes them if you name the Git directory",
            name);
        if (json_get_bool(summary, "commits"))
            report_notice(line);
        return;
    }
    scoped_free char *what = !summary    ? xstrdup("changes may be")
                             : count > 1 ? xasprintf("%zu changes are", count)
                                         : xstrdup("1 change is");
    scoped_free char *line = xasprintf(
        "%s waiting; `cordon diff %s` shows, and `cordon apply %s` takes", what, name, name);
    report_notice(line);
}

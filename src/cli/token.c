/* API credentials. */
#include "base/alloc.h"
#include "cli/approvals.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/table.h"

int command_token_create(const struct args *args)
{
    struct error err;
    scoped_json json_t *body = json_pack(
        "{s:o, s:o, s:o*}", "name", json_from_bytes(args->operands.items[0]), "role",
        json_from_bytes(args->role ?: ""), "ttl", args->ttl ? json_from_bytes(args->ttl) : NULL);
    scoped_json json_t *token = call_json(&(struct call){ "POST", NULL, "/v1/tokens", body }, &err);
    if (!token)
        return report_error(&err, args->json);
    if (args->json) {
        report_json(token);
        return 0;
    }
    scoped_buf struct buf text = { 0 };
    buf_printf(&text, "%s\n", json_get_string(token, "token"));
    report_text(buf_view(&text));
    report_notice("it is shown only now; its holder sets CORDON_TOKEN to it");
    return 0;
}

static void add_expiry_cell(struct buf *out, const json_t *token)
{
    if (json_get_integer(token, "expires"))
        approvals_add_time_left(out, json_object_get(token, "expires"));
    else
        buf_add_text(out, "does not expire");
}

int command_token_list(const struct args *args)
{
    static const struct column columns[] = {
        { .key = "name" },
        { .key = "role" },
        { .add = add_expiry_cell, .fit = FIT_FOLD, .is_state = true },
    };
    struct table table = TABLE(columns, "there are no tokens; `cordon token create` makes one");
    return table_fetch(&table, NULL, "/v1/tokens", args->json);
}

static json_t *revoke_token(const char *name, struct error *err)
{
    if (!call_name_is_plain(name)) {
        error_set(err, "not_found", "there is no token named '%.100s'", name);
        error_set_hint(err, "`cordon token list` lists them");
        return NULL;
    }
    scoped_free char *path = xasprintf("/v1/tokens/%s", name);
    return call_json(&(struct call){ "DELETE", NULL, path }, err);
}

int command_token_rm(const struct args *args)
{
    int status = 0;
    strv_foreach (name, &args->operands) {
        struct error err;
        scoped_json json_t *token = revoke_token(name, &err);
        if (!token)
            status = report_error(&err, args->json);
        else if (args->json)
            report_json(token);
    }
    return status;
}

#include "cli/panel_items.h"

#include "base/alloc.h"
#include "base/text.h"
#include "cli/call.h"
#include "cli/report.h"

enum {
    MAX_REFUSALS = 20,
    ALLOW_KEY = 'y',
    REJECT_KEY = 'n',
};

static const struct scope {
    char key;
    const char *name, *words;
} scopes[] = {
    { 'o', "once", "once" },
    { 's', "sandbox", "in this sandbox" },
    { 'p', "project", "in the project" },
};

void panel_items_free(struct panel_items *list)
{
    for (size_t i = 0; i < list->count; i++) {
        strv_free(&list->items[i].lines);
        json_decref(list->items[i].source);
    }
    free(list->items);
    *list = (struct panel_items){ list->sandbox };
}

static struct panel_item *add_item(struct panel_items *list, json_t *source, bool is_ask)
{
    list->items = xreallocarray(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count] = (struct panel_item){ is_ask, .source = json_incref(source) };
    list->asks += is_ask;
    return &list->items[list->count++];
}

static void add_line(struct panel_item *item, const char *label, const json_t *value)
{
    if (!value)
        return;
    struct buf line = { 0 };
    buf_add_text(&line, label);
    report_add_value(&line, value);
    strv_add_owned(&item->lines, buf_take(&line));
}

static void add_ask(struct panel_items *list, json_t *approval)
{
    struct panel_item *item = add_item(list, approval, true);
    const json_t *detail = json_object_get(approval, "detail");
    add_line(item, "asks: ", json_object_get(approval, "summary") ?: json_null());
    add_line(item, "kind: ", json_object_get(approval, "kind"));
    add_line(item, "approval: ", json_object_get(approval, "id"));
    for (size_t i = 0; i < json_array_size(detail); i++)
        add_line(item, "", json_array_get(detail, i));
}

/* HOST:PORT, if allowing that would lift the refusal; or NULL. */
static json_t *destination_of(const json_t *refusal)
{
    const char *host = json_get_string(refusal, "host");
    if (!host || !text_after(json_get_string(refusal, "remedy") ?: "", "--allow "))
        return NULL;
    return json_sprintf(strchr(host, ':') ? "[%s]:%lld" : "%s:%lld", host,
                        json_get_integer(refusal, "port"));
}

static void add_refusal(struct panel_items *list, json_t *refusal)
{
    struct panel_item *item = add_item(list, refusal, false);
    scoped_json json_t *destination = destination_of(refusal);
    add_line(item, "refused: ", json_object_get(refusal, "subject") ?: json_null());
    add_line(item, "reason: ", json_object_get(refusal, "reason"));
    add_line(item, "rule: ", json_object_get(refusal, "rule"));
    add_line(item, "revision: ", json_object_get(refusal, "revision"));
    add_line(item, "times: ", json_object_get(refusal, "count"));
    add_line(item, "to be allowed, for any program: ", destination);
    add_line(item, "to allow it: ", destination ? NULL : json_object_get(refusal, "remedy"));
}

static json_t *take_latest(json_t *refusals)
{
    size_t latest = 0;
    for (size_t i = 1; i < json_array_size(refusals); i++)
        if (json_get_integer(json_array_get(refusals, i), "time") >=
            json_get_integer(json_array_get(refusals, latest), "time"))
            latest = i;
    json_t *refusal = json_incref(json_array_get(refusals, latest));
    json_array_remove(refusals, latest);
    return refusal;
}

bool panel_items_load(struct panel_items *list, struct error *err)
{
    panel_items_free(list);
    scoped_json json_t *asks = call_json(&(struct call){ "GET", list->sandbox, "/approvals" }, err);
    scoped_json json_t *refusals =
        asks ? call_json(&(struct call){ "GET", list->sandbox, "/refusals" }, err) : NULL;
    if (!refusals)
        return false;
    for (size_t i = 0; i < json_array_size(asks); i++)
        add_ask(list, json_array_get(asks, i));
    for (size_t i = 0; i < MAX_REFUSALS && json_array_size(refusals) > 0; i++) {
        scoped_json json_t *refusal = take_latest(refusals);
        add_refusal(list, refusal);
    }
    return true;
}

static bool offers(const struct panel_item *item, const struct scope *scope)
{
    scoped_json json_t *destination = item->is_ask ? NULL : destination_of(item->source);
    if (destination)
        return strcmp(scope->name, "once") != 0;
    const json_t *offered = json_object_get(item->source, "scopes");
    for (size_t i = 0; i < json_array_size(offered); i++)
        if (strcmp(json_string_value(json_array_get(offered, i)) ?: "", scope->name) == 0)
            return true;
    return false;
}

/* The scope in which `key` allows it, or NULL. */
static const struct scope *scope_of(const struct panel_item *item, unsigned key)
{
    const char *usual = json_get_string(item->source, "default_scope") ?: "sandbox";
    for (const struct scope *scope = scopes; scope < scopes + ARRAY_LEN(scopes); scope++)
        if (key == ALLOW_KEY ? strcmp(scope->name, usual) == 0 : key == (unsigned)scope->key)
            return offers(item, scope) ? scope : NULL;
    return NULL;
}

void panel_item_describe_keys(const struct panel_item *item, struct buf *out)
{
    const struct scope *usual = scope_of(item, ALLOW_KEY);
    if (usual)
        buf_printf(out, "%c allow %s   ", ALLOW_KEY, usual->words);
    for (const struct scope *scope = scopes; scope < scopes + ARRAY_LEN(scopes); scope++)
        if (scope != usual && offers(item, scope))
            buf_printf(out, "%c %s   ", scope->key, scope->words);
    if (item->is_ask)
        buf_printf(out, "%c reject", REJECT_KEY);
    else if (!usual)
        buf_add_text(out, "Only a change of policy allows this.");
}

/* Without a scope, it is rejected. */
static json_t *decide_ask(const json_t *approval, const struct scope *scope, struct error *err)
{
    scoped_free char *path = xasprintf("/v1/approvals/%s/%s", json_get_string(approval, "id") ?: "",
                                       scope ? "approve" : "reject");
    scoped_json json_t *body = json_pack("{s:s*}", "scope", scope ? scope->name : NULL);
    return call_json(&(struct call){ "POST", NULL, path, body }, err);
}

static json_t *allow_refused(const char *sandbox, const json_t *refusal, const struct scope *scope,
                             struct error *err)
{
    scoped_json json_t *body = json_pack("{s:[o], s:b}", "hosts", destination_of(refusal), "save",
                                         strcmp(scope->name, "project") == 0);
    return call_json(&(struct call){ "POST", sandbox, "/allow", body }, err);
}

bool panel_item_decide(const struct panel_items *list, const struct panel_item *item, unsigned key,
                       bool *ret_done, struct buf *outcome)
{
    struct error err;
    const struct scope *scope = scope_of(item, key);
    if (!scope && !(item->is_ask && key == REJECT_KEY))
        return false;
    scoped_json json_t *answer = item->is_ask
                                     ? decide_ask(item->source, scope, &err)
                                     : allow_refused(list->sandbox, item->source, scope, &err);
    *ret_done = answer != NULL;
    if (!answer) {
        scoped_free char *line = xasprintf("Not done: %s [%s]", err.message, err.code);
        text_escape(outcome, line, strlen(line));
    } else {
        buf_printf(outcome, "%s%s: %s", scope ? "Allowed " : "Rejected", scope ? scope->words : "",
                   strchr(item->lines.items[0], ' ') + 1);
    }
    return true;
}

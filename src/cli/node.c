/* cordon node ... */
#include <string.h>

#include "cli/call.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/report.h"

static const struct {
    const char *label, *key;
} facts[] = {
    { "pid", "pid" },       { "version", "version" }, { "sandboxes", "running" },
    { "config", "config" }, { "state", "state" },     { "run", "run" },
    { "url", "url" },
};

/* `node` is NULL if there is none. */
static int report_node(const json_t *node, bool json)
{
    scoped_buf struct buf text = { 0 };
    if (node && json) {
        report_json(node);
    } else if (node) {
        for (size_t i = 0; i < ARRAY_LEN(facts); i++) {
            if (!json_object_get(node, facts[i].key))
                continue;
            buf_printf(&text, "%-11s", facts[i].label);
            report_add_value(&text, json_object_get(node, facts[i].key));
            buf_add_text(&text, "\n");
        }
    } else {
        buf_add_text(&text, json ? "{\"pid\":null}\n" : "The node is not running.\n");
    }
    report_text(buf_view(&text));
    return 0;
}

static int ask_node(const struct args *args, bool never_start)
{
    struct error err;
    struct call call = { "GET", .path = "/v1/node", .never_start = never_start,
                         .connect = never_start ? node_connect_as_is : NULL };
    scoped_json json_t *node = call_json(&call, &err);
    if (!node && strcmp(err.code, NODE_ABSENT) != 0)
        return report_error(&err, args->json);
    return report_node(node, args->json);
}

int command_node_start(const struct args *args)
{
    return ask_node(args, false);
}

int command_node_status(const struct args *args)
{
    return ask_node(args, true);
}

int command_node_stop(const struct args *args)
{
    struct error err;
    scoped_json json_t *request = json_object();
    struct call call = { "POST", .path = "/v1/node/stop", request, .never_start = true,
                         .connect = node_connect_as_is };
    scoped_json json_t *answer = call_json(&call, &err);
    if (!answer && strcmp(err.code, NODE_ABSENT) != 0)
        return report_error(&err, args->json);
    return args->json ? report_node(NULL, true) : 0;
}

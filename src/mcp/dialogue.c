/* Up to 2025-11-25 a client agrees on a revision with `initialize`. From 2026-07-28 each request
 * names its own in `_meta`. Both kinds may come on one stream ("Versioning", dual-era servers). */
#include "mcp/dialogue.h"

#include "base/alloc.h"
#include "mcp/schema.h"

#define META "io.modelcontextprotocol/"

/* Revisions are dates, so they compare as text. */
#define ONLY_WITH_BATCHES "2025-03-26"
#define FIRST_STRUCTURED "2025-06-18"
#define LAST_WITH_HANDSHAKE "2025-11-25"
#define FIRST_STATELESS "2026-07-28"

static const char revisions[][sizeof FIRST_STATELESS] = {
    FIRST_STATELESS, LAST_WITH_HANDSHAKE, FIRST_STRUCTURED, ONLY_WITH_BATCHES, "2024-11-05",
};

enum {
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    METHOD_NOT_FOUND = -32601,
    INVALID_PARAMS = -32602,
    UNSUPPORTED_VERSION = -32022,

    CACHE_MS = 3600000,
};

/* The answer to one line, which for a batch waits for all of its calls. */
struct reply {
    struct buf text;
    bool is_batch;
    size_t holders;
};

struct request {
    struct dialogue *dialogue;
    struct reply *reply;
    json_t *id, *params;
    const char *revision;
};

static bool is_since(const char *revision, const char *first)
{
    return !revision || strcmp(revision, first) >= 0;
}

/* By length too, since a string may hold a NUL. */
static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && cursor_is(json_view(value), text);
}

static const char *find_revision(const json_t *name)
{
    for (size_t i = 0; i < ARRAY_LEN(revisions); i++)
        if (is_text(name, revisions[i]))
            return revisions[i];
    return NULL;
}

/* Answering */

static void release(struct dialogue *dialogue, struct reply *reply)
{
    if (!reply || --reply->holders > 0)
        return;
    if (reply->text.len > 0)
        buf_printf(&dialogue->out, reply->is_batch ? "[%s]\n" : "%s\n", reply->text.data);
    buf_free(&reply->text);
    free(reply);
}

/* An id that could not be read is null in JSON-RPC, and left out since 2025-11-25. */
static void respond(const struct request *request, const char *member, json_t *value)
{
    json_t *unknown = is_since(request->revision, LAST_WITH_HANDSHAKE) ? NULL : json_null();
    scoped_json json_t *response = json_pack("{s:s, s:O*, s:o}", "jsonrpc", "2.0", "id",
                                             request->id ?: unknown, member, value);
    struct buf *text = &request->reply->text;
    buf_add_text(text, text->len > 0 ? "," : "");
    json_write(text, response);
}

static void refuse(const struct request *request, int code, const char *message, json_t *data)
{
    respond(request, "error",
            json_pack("{s:i, s:o, s:o*}", "code", code, "message", json_escaped(message), "data",
                      data));
}

static json_t *server_info(void)
{
    return json_pack("{s:s, s:s}", "name", "cordon", "version", CORDON_VERSION);
}

static void answer(const struct request *request, json_t *result)
{
    if (request->revision && is_since(request->revision, FIRST_STATELESS))
        json_object_update_new(result, json_pack("{s:s, s:{s:o}}", "resultType", "complete",
                                                 "_meta", META "serverInfo", server_info()));
    respond(request, "result", result);
}

static void answer_cacheably(const struct request *request, json_t *result)
{
    if (is_since(request->revision, FIRST_STATELESS))
        json_object_update_new(result,
                               json_pack("{s:i, s:s}", "ttlMs", CACHE_MS, "cacheScope", "private"));
    answer(request, result);
}

static void answer_call(const struct request *request, const json_t *outcome)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, outcome);
    answer(request, json_pack("{s:[{s:s, s:s}], s:O*, s:b}", "content", "type", "text", "text",
                              text.data, "structuredContent",
                              is_since(request->revision, FIRST_STRUCTURED) ? outcome : NULL,
                              "isError", json_object_get(outcome, "error") != NULL));
}

json_t *outcome_of_error(const struct error *err)
{
    return json_pack("{s:o}", "error", json_from_error(err));
}

/* Methods */

static json_t *list_revisions(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < ARRAY_LEN(revisions); i++)
        json_array_append_new(list, json_string(revisions[i]));
    return list;
}

static void initialize(struct request *request)
{
    struct dialogue *dialogue = request->dialogue;
    const json_t *wanted = json_object_get(request->params, "protocolVersion");
    if (!json_is_string(wanted) || request->reply->is_batch) {
        refuse(request, INVALID_PARAMS, "`initialize` comes alone, with a protocolVersion", NULL);
        return;
    }
    const char *known = find_revision(wanted);
    dialogue->agreed = is_since(known, FIRST_STATELESS) ? LAST_WITH_HANDSHAKE : known;
    request->revision = dialogue->agreed;
    answer(request, json_pack("{s:s, s:{s:{}}, s:o, s:s}", "protocolVersion", dialogue->agreed,
                              "capabilities", "tools", "serverInfo", server_info(), "instructions",
                              dialogue->instructions));
}

static void discover(const struct request *request)
{
    answer_cacheably(request, json_pack("{s:o, s:{s:{}}, s:s}", "supportedVersions",
                                        list_revisions(), "capabilities", "tools", "instructions",
                                        request->dialogue->instructions));
}

static void list_tools(const struct request *request)
{
    if (json_is_string(json_object_get(request->params, "cursor")))
        refuse(request, INVALID_PARAMS, "there is only one page of tools", NULL);
    else
        answer_cacheably(request, json_pack("{s:O}", "tools", schema_tools()));
}

static bool start_call(const struct request *request, const json_t *tool, const json_t *arguments,
                       struct error *err)
{
    struct dialogue *dialogue = request->dialogue;
    if (dialogue->call_count == DIALOGUE_MAX_CALLS) {
        error_set(err, "mcp_busy", "%d tool calls are under way", DIALOGUE_MAX_CALLS);
        return fail_hint(err, "wait for one, or cancel it");
    }
    scoped_free struct tool_call *call = xnew(struct tool_call);
    if (!dialogue->start(call, json_get_string(tool, "name"), arguments, err))
        return false;
    call->id = json_incref(request->id);
    call->revision = request->revision;
    call->reply = request->reply;
    call->reply->holders++;
    struct tool_call *started = move_ptr(&call);
    LIST_INSERT_HEAD(&dialogue->calls, started, entry);
    dialogue->call_count++;
    return true;
}

/* Arguments that do not fit are the tool's error, so that the model gets to read it. */
static void call_tool(const struct request *request)
{
    struct error err;
    const json_t *tool = schema_find(json_object_get(request->params, "name"));
    if (!tool) {
        error_set(&err, "not_found", "there is no tool '%.128s'",
                  json_get_string(request->params, "name") ?: "");
        error_set_hint(&err, "tools/list names them; only a person approves or widens a policy");
        refuse(request, INVALID_PARAMS, err.message, outcome_of_error(&err));
        return;
    }
    json_t *given = json_object_get(request->params, "arguments");
    scoped_json json_t *arguments =
        given && !json_is_null(given) ? json_incref(given) : json_object();
    if (schema_admit(tool, arguments, &err) && start_call(request, tool, arguments, &err))
        return;
    scoped_json json_t *outcome = outcome_of_error(&err);
    answer_call(request, outcome);
}

static struct tool_call *find_call(const struct dialogue *dialogue, const json_t *id)
{
    struct tool_call *call;
    LIST_FOREACH (call, &dialogue->calls, entry)
        if (call->reply && json_equal(call->id, id))
            break;
    return call;
}

/* Nothing more may be said of it. One that is unknown has most likely just been answered. */
static void cancel(struct dialogue *dialogue, const json_t *id)
{
    struct tool_call *call = find_call(dialogue, id);
    if (!call)
        return;
    release(dialogue, move_ptr(&call->reply));
    dialogue->cancel(call);
}

/* Messages */

/* If it is false, the request has been refused. */
static bool settle_revision(struct request *request)
{
    const json_t *meta = json_object_get(request->params, "_meta");
    json_t *named = json_object_get(meta, META "protocolVersion");
    if (!named && request->revision)
        return true;
    if (json_is_string(named) && !find_revision(named)) {
        refuse(request, UNSUPPORTED_VERSION, "Unsupported protocol version",
               json_pack("{s:o, s:O}", "supported", list_revisions(), "requested", named));
        return false;
    }
    if (!json_is_string(named) ||
        !json_is_object(json_object_get(meta, META "clientCapabilities"))) {
        refuse(request, INVALID_PARAMS,
               "send `initialize` first, or put " META "protocolVersion and " META
               "clientCapabilities in `_meta`",
               NULL);
        return false;
    }
    request->revision = find_revision(named);
    return true;
}

static void serve(struct request *request, const json_t *method)
{
    bool early_ping = is_text(method, "ping") && !json_object_get(request->params, "_meta");
    if (is_text(method, "initialize"))
        initialize(request);
    else if (!early_ping && !settle_revision(request))
        return;
    else if (is_text(method, "ping"))
        answer(request, json_object());
    else if (is_text(method, "server/discover") && is_since(request->revision, FIRST_STATELESS))
        discover(request);
    else if (is_text(method, "tools/list"))
        list_tools(request);
    else if (is_text(method, "tools/call"))
        call_tool(request);
    else
        refuse(request, METHOD_NOT_FOUND, "this server has only tools", NULL);
}

static void hear_message(struct request request, const json_t *message)
{
    json_t *id = json_object_get(message, "id"), *method = json_object_get(message, "method");
    request.id = json_is_string(id) || json_is_integer(id) ? id : NULL;
    request.params = json_object_get(message, "params");
    if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        return; /* we have asked nothing, and must not answer an answer */
    if (!is_text(json_object_get(message, "jsonrpc"), "2.0") || !json_is_string(method) ||
        id != request.id || (request.params && !json_is_object(request.params)))
        refuse(&request, INVALID_REQUEST, "this is not a request of MCP's JSON-RPC 2.0", NULL);
    else if (id && find_call(request.dialogue, id))
        refuse(&request, INVALID_REQUEST, "a request with this id is under way", NULL);
    else if (id)
        serve(&request, method);
    else if (is_text(method, "notifications/cancelled"))
        cancel(request.dialogue, json_object_get(request.params, "requestId"));
}

static void hear_batch(const struct request *request, const json_t *batch)
{
    size_t count = json_array_size(batch);
    if (strcmp(request->revision ?: "", ONLY_WITH_BATCHES) != 0) {
        refuse(request, INVALID_REQUEST, "only " ONLY_WITH_BATCHES " has batches", NULL);
    } else if (count == 0 || count > DIALOGUE_MAX_BATCH) {
        scoped_free char *limit = xasprintf("a batch has 1 to %d messages", DIALOGUE_MAX_BATCH);
        refuse(request, INVALID_REQUEST, limit, NULL);
    } else {
        request->reply->is_batch = true;
        for (size_t i = 0; i < count; i++)
            hear_message(*request, json_array_get(batch, i));
    }
}

static void hear_line(struct dialogue *dialogue)
{
    struct cursor line = cursor_trimmed(buf_view(&dialogue->line));
    if (line.len == 0 && !dialogue->overlong)
        return;
    json_error_t fault;
    scoped_json json_t *message = json_loadb(
        line.data, line.len, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, &fault);
    struct request request = { dialogue, xnew(struct reply), .revision = dialogue->agreed };
    request.reply->holders = 1;
    if (dialogue->overlong) {
        scoped_free char *limit =
            xasprintf("a message may have %d MiB", DIALOGUE_MAX_MESSAGE >> 20);
        refuse(&request, INVALID_REQUEST, limit, NULL);
    } else if (!message) {
        refuse(&request, PARSE_ERROR, fault.text, NULL);
    } else if (json_is_array(message)) {
        hear_batch(&request, message);
    } else {
        hear_message(request, message);
    }
    release(dialogue, request.reply);
}

static void add_to_line(struct dialogue *dialogue, struct cursor bytes)
{
    dialogue->overlong |= bytes.len > DIALOGUE_MAX_MESSAGE - dialogue->line.len;
    if (dialogue->overlong)
        buf_free(&dialogue->line);
    else
        buf_add(&dialogue->line, bytes.data, bytes.len);
}

void dialogue_hear(struct dialogue *dialogue, struct cursor bytes)
{
    for (struct cursor rest; cursor_until(&bytes, '\n', &rest);) {
        add_to_line(dialogue, rest);
        hear_line(dialogue);
        buf_free(&dialogue->line);
        dialogue->overlong = false;
    }
    add_to_line(dialogue, bytes);
}

void dialogue_finish(struct dialogue *dialogue, struct tool_call *call, const json_t *outcome)
{
    if (call->reply)
        answer_call(
            &(struct request){ dialogue, call->reply, call->id, .revision = call->revision },
            outcome);
    release(dialogue, call->reply);
    LIST_REMOVE(call, entry);
    dialogue->call_count--;
    json_decref(call->id);
    free(call);
}

void dialogue_free(struct dialogue *dialogue)
{
    buf_free(&dialogue->out);
    buf_free(&dialogue->line);
}

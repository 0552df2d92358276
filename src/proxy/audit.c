/* Events are written straight into one buffer: a launch is on the start path, and a document
 * library would cost more than all the rest of a decision. docs/audit.md lists the members. */
#include "proxy/audit.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "proxy/audit_log.h"
#include "proxy/tally.h"

enum {
    MAX_TEXT = 1024,
    MAX_COMMAND_LINE = 256,
};

struct audit {
    struct audit_log log;
    unsigned revision;
    struct buf source; /* the members that every event has */
    struct buf event;
    struct tally tally;
};

struct activity {
    unsigned class, id;
    const char *name;
};

enum {
    CLASS_FILE = 1001,
    CLASS_PROCESS = 1007,
    CLASS_NETWORK = 4001,
    CLASS_HTTP = 4002,
};

static const struct activity launch = { CLASS_PROCESS, 1, "Launch" };
static const struct activity network_open = { CLASS_NETWORK, 1, "Open" };
static const struct activity network_refuse = { CLASS_NETWORK, 5, "Refuse" };

static const struct method {
    const char *name;
    struct activity activity;
} methods[] = {
    { "GET", { CLASS_HTTP, 3, "Get" } },         { "POST", { CLASS_HTTP, 6, "Post" } },
    { "PUT", { CLASS_HTTP, 7, "Put" } },         { "HEAD", { CLASS_HTTP, 4, "Head" } },
    { "PATCH", { CLASS_HTTP, 9, "Patch" } },     { "DELETE", { CLASS_HTTP, 2, "Delete" } },
    { "OPTIONS", { CLASS_HTTP, 5, "Options" } }, { "CONNECT", { CLASS_HTTP, 1, "Connect" } },
    { "TRACE", { CLASS_HTTP, 8, "Trace" } },     { NULL, { CLASS_HTTP, 99, "Other" } },
};

static const char *const outcomes[] = {
    [AUDIT_ALLOWED] = ",\"severity_id\":1,\"action_id\":1,\"action\":\"Allowed\","
                      "\"disposition_id\":1,\"disposition\":\"Allowed\"",
    [AUDIT_TOLERATED] = ",\"severity_id\":2,\"action_id\":1,\"action\":\"Allowed\","
                        "\"disposition_id\":17,\"disposition\":\"Logged\"",
    [AUDIT_REFUSED] = ",\"severity_id\":3,\"action_id\":2,\"action\":\"Denied\","
                      "\"disposition_id\":2,\"disposition\":\"Blocked\",\"status_id\":2",
};

static const struct file_operation {
    const char *name;
    struct activity activity;
    bool changes_directory;
} file_operations[] = {
    { "create", { CLASS_FILE, 1, "Create" }, true },
    { "read", { CLASS_FILE, 2, "Read" }, false },
    { "write", { CLASS_FILE, 3, "Update" }, false },
    { "delete", { CLASS_FILE, 4, "Delete" }, true },
    { "rename", { CLASS_FILE, 5, "Rename" }, true },
    { "chmod", { CLASS_FILE, 6, "Set Attributes" }, false },
    { "connect", { CLASS_FILE, 14, "Open" }, false },
    { NULL, { CLASS_FILE, 0, "Unknown" }, false },
};

static const struct file_rule {
    const char *name, *reason;
    bool grantable;
} file_rules[] = {
    { "deny", "the policy hides this path", false },
    { "read_only", "this path is not writable", true },
    { "protect", "the host would run or obey this file", false },
    { "git", "Git on the host would run or obey this", false },
    { "setid", "set-user-ID and set-group-ID bits are not allowed", false },
    { "host_socket", "the policy does not name this socket of the host", true },
    { NULL, "the policy does not allow it", false },
};

/* Most text is this, and needs no second look. */
static bool is_plain(const char *text, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if ((uint8_t)text[i] < ' ' || (uint8_t)text[i] > '~' || text[i] == '"' || text[i] == '\\')
            return false;
    return true;
}

static void put_escaped(struct buf *out, const char *text, size_t len)
{
    scoped_buf struct buf shown = { 0 };
    text_escape(&shown, text, len);
    for (size_t i = 0; i < shown.len; i++) {
        if (shown.data[i] == '"' || shown.data[i] == '\\')
            buf_add_text(out, "\\");
        buf_add(out, &shown.data[i], 1);
    }
}

/* `before`, then a JSON string that is harmless on a terminal even once it is decoded. */
static void put_bounded(struct buf *out, const char *before, struct cursor text, size_t most)
{
    size_t len = text.len < most ? text.len : most;
    buf_add_text(out, before);
    buf_add_text(out, "\"");
    if (is_plain(text.data, len))
        buf_add(out, text.data, len);
    else
        put_escaped(out, text.data, len);
    buf_add_text(out, text.len > len ? "...\"" : "\"");
}

static void put_text(struct buf *out, const char *before, const char *text)
{
    put_bounded(out, before, (struct cursor){ text, strnlen(text, MAX_TEXT + 1) }, MAX_TEXT);
}

static void put_number(struct buf *out, const char *before, uint64_t value)
{
    buf_add_text(out, before);
    audit_put_number(out, value);
}

static void put_file(struct buf *out, const char *path)
{
    put_text(out, ",\"file\":{\"type_id\":0,\"name\":", path_name(path));
    put_text(out, ",\"path\":", path);
    buf_add_text(out, "}");
}

struct audit *audit_new(int fd, const struct audit_source *source)
{
    struct audit *audit = xnew(struct audit);
    audit->log.fd = fd;
    audit->revision = source->revision;

    struct buf *out = &audit->source;
    buf_add_text(out, ",\"metadata\":{\"version\":\"1.8.0\",\"product\":{\"name\":\"Cordon\","
                      "\"version\":\"" CORDON_VERSION "\"},"
                      "\"profiles\":[\"host\",\"security_control\"]}");
    put_text(out, ",\"device\":{\"type_id\":99,\"type\":\"Sandbox\",\"name\":", source->sandbox);
    put_text(out, ",\"uid\":", source->identity);
    put_text(out, "},\"policy\":{\"uid\":", source->digest);
    put_number(out, ",\"version\":\"", source->revision);
    buf_add_text(out, "\"}");
    return audit;
}

void audit_free(struct audit *audit)
{
    if (!audit)
        return;
    audit_log_close(&audit->log);
    buf_free(&audit->source);
    buf_free(&audit->event);
    tally_free(&audit->tally);
    free(audit);
}

void audit_flush(struct audit *audit)
{
    audit_log_flush(&audit->log);
}

static struct buf *begin(struct audit *audit, const struct activity *activity,
                         enum audit_outcome outcome, const char *rule, const char *reason)
{
    struct buf *out = &audit->event;
    out->len = 0;
    put_number(out, "{\"class_uid\":", activity->class);
    put_number(out, ",\"category_uid\":", activity->class / 1000);
    put_number(out, ",\"activity_id\":", activity->id);
    put_text(out, ",\"activity_name\":", activity->name);
    put_number(out, ",\"type_uid\":", activity->class * 100 + activity->id);
    buf_add_text(out, outcomes[outcome]);
    if (reason)
        put_text(out, ",\"status_detail\":", reason);
    put_text(out, ",\"firewall_rule\":{\"name\":", rule);
    buf_add_text(out, "}");
    buf_add(out, audit->source.data, audit->source.len);
    return out;
}

/* The pid comes last, and what precedes it is returned as the key of a refusal: a shell loop is a
 * flood too. */
static size_t put_actor(struct buf *out, const struct actor *actor)
{
    if (!actor)
        return out->len;
    const char *program = actor->programs.len > 0 ? actor->programs.items[0] : "";
    put_text(out, ",\"actor\":{\"process\":{\"name\":", path_name(program));
    put_file(out, program);
    size_t key_len = out->len;
    put_number(out, ",\"pid\":", actor->pid);
    buf_add_text(out, "}}");
    return key_len;
}

static void finish_refusal(struct audit *audit, const struct actor *actor,
                           struct tally_entry *entry)
{
    if (entry->remedy) {
        put_text(&audit->event, ",\"unmapped\":{\"remedy\":", entry->remedy);
        buf_add_text(&audit->event, "}");
    }
    size_t key_len = put_actor(&audit->event, actor);
    audit_log_refused(&audit->log, &audit->event, key_len);
    entry->revision = audit->revision;
    tally_add(&audit->tally, entry);
}

bool audit_launch(struct audit *audit, const struct strv *argv)
{
    scoped_buf struct buf command = { 0 };
    for (size_t i = 0; i < argv->len && command.len <= MAX_COMMAND_LINE; i++) {
        buf_add_text(&command, i > 0 ? " " : "");
        buf_add(&command, argv->items[i], strnlen(argv->items[i], MAX_COMMAND_LINE + 1));
    }
    struct buf *out =
        begin(audit, &launch, AUDIT_ALLOWED, "launch", "the sandbox's owner asked for it");
    /* It has no pid yet. No two launches in a log share an offset. */
    put_number(out, ",\"actor\":{\"app_name\":\"cordon\"},\"process\":{\"uid\":\"",
               (uint64_t)audit_log_size(&audit->log));
    put_text(out, "\",\"name\":", argv->len > 0 ? path_name(argv->items[0]) : "");
    put_bounded(out, ",\"cmd_line\":", (struct cursor){ command.data, command.len },
                MAX_COMMAND_LINE);
    buf_add_text(out, "}");
    return audit_log_allowed(&audit->log, out);
}

/* Only for a path that the remedy can spell exactly. */
static char *file_remedy(const struct file_operation *operation, const char *path)
{
    size_t len = strlen(path);
    if (path[0] != '/' || len > MAX_TEXT / 2 || !text_is_utf8(path, len) || strpbrk(path, "\"\\"))
        return NULL;
    scoped_free char *grant = operation->changes_directory ? path_parent(path) : xstrdup(path);
    if (strcmp(grant, "/") == 0)
        return NULL;
    return xasprintf("filesystem_policy: {read_write: [\"%s\"]}", grant);
}

void audit_file_refusal(struct audit *audit, const struct actor *actor, const char *operation,
                        const char *path, const char *rule, const char *detail)
{
    const struct file_operation *kind = file_operations;
    while (kind->name && strcmp(kind->name, operation) != 0)
        kind++;
    const struct file_rule *known = file_rules;
    while (known->name && strcmp(known->name, rule) != 0)
        known++;

    scoped_free char *subject = xasprintf("%.16s %.*s", operation, MAX_TEXT, path);
    scoped_free char *reason =
        xasprintf("%s%s%.256s", known->reason, detail[0] ? ": " : "", detail);
    scoped_free char *remedy = known->grantable ? file_remedy(kind, path) : NULL;
    put_file(begin(audit, &kind->activity, AUDIT_REFUSED, rule, reason), path);
    finish_refusal(audit, actor, &(struct tally_entry){ subject, reason, rule, remedy });
}

static void put_endpoints(struct buf *out, const struct audit_connection *event)
{
    put_number(out, ",\"connection_info\":{\"protocol_name\":\"tcp\",\"direction_id\":",
               event->actor ? 2 : 1);
    put_number(out, "},\"dst_endpoint\":{\"port\":", event->port);
    if (event->name)
        put_text(out, ",\"hostname\":", event->name);
    if (event->address)
        put_text(out, ",\"ip\":", event->address);
    buf_add_text(out, "}");
}

bool audit_connection_allowed(struct audit *audit, const struct audit_connection *event)
{
    struct buf *out = begin(audit, &network_open, AUDIT_ALLOWED, event->rule, event->reason);
    put_endpoints(out, event);
    put_actor(out, event->actor);
    return audit_log_allowed(&audit->log, out);
}

void audit_connection_refused(struct audit *audit, const struct audit_connection *event)
{
    const char *host = event->name ? event->name : event->address;
    scoped_free char *subject =
        xasprintf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, event->port);
    put_endpoints(begin(audit, &network_refuse, AUDIT_REFUSED, event->rule, event->reason), event);
    finish_refusal(audit, event->actor,
                   &(struct tally_entry){ subject, event->reason, event->rule, event->remedy });
}

static const struct method *find_method(struct cursor name)
{
    const struct method *method = methods;
    while (method->name &&
           (strlen(method->name) != name.len || memcmp(method->name, name.data, name.len) != 0))
        method++;
    return method;
}

static void put_request(struct buf *out, const struct method *method,
                        const struct audit_request *event)
{
    buf_add_text(out, ",\"http_request\":{");
    if (method->name) {
        put_text(out, "\"http_method\":", method->name);
        buf_add_text(out, ",");
    }
    put_bounded(out,
                event->tls ? "\"url\":{\"scheme\":\"https\",\"path\":"
                           : "\"url\":{\"scheme\":\"http\",\"path\":",
                event->path, MAX_TEXT);
    buf_add_text(out, "}}");
    if (event->protocol) {
        put_text(out, ",\"unmapped\":{\"protocol\":", event->protocol);
        put_bounded(out, ",\"operation\":", event->operation, MAX_TEXT);
        if (event->target.len > 0)
            put_bounded(out, ",\"target\":", event->target, MAX_TEXT);
        buf_add_text(out, "}");
    } else if (!method->name && event->method.len > 0) {
        put_bounded(out, ",\"unmapped\":{\"operation\":", event->method, MAX_TEXT);
        buf_add_text(out, "}");
    }
}

static void refuse_request(struct audit *audit, const struct audit_connection *connection,
                           const struct audit_request *event, const struct method *method)
{
    const char *host = connection->name ? connection->name : connection->address;
    scoped_buf struct buf subject = { 0 };
    buf_add_text(&subject, event->under_way ? "the rest of " : "");
    if (event->websocket)
        buf_add_text(&subject, "the WebSocket to");
    else
        buf_add(&subject, event->method.data, event->method.len < 32 ? event->method.len : 32);
    buf_printf(&subject, strchr(host, ':') ? "%s[%s]:%u" : "%s%s:%u", subject.len > 0 ? " " : "",
               host, connection->port);
    buf_add(&subject, event->path.data, event->path.len < MAX_TEXT ? event->path.len : MAX_TEXT);

    struct buf *out = begin(audit, &method->activity, AUDIT_REFUSED, event->rule, event->reason);
    put_endpoints(out, connection);
    put_request(out, method, event);
    finish_refusal(audit, connection->actor,
                   &(struct tally_entry){ subject.data, event->reason, event->rule });
}

static struct cursor request_start(struct audit *audit, const struct audit_connection *connection,
                                   const struct audit_request *event,
                                   const struct activity *activity, struct audit_memo *memo)
{
    size_t rule_size = strlen(event->rule) + 1;
    if (event->reason || memo->activity != activity->id || memo->revision != audit->revision ||
        strcmp(memo->text.data, event->rule) != 0) {
        struct buf *out = begin(audit, activity, event->outcome, event->rule, event->reason);
        put_endpoints(out, connection);
        put_actor(out, connection->actor);
        memo->activity = event->reason ? 0 : activity->id;
        memo->revision = audit->revision;
        memo->text.len = 0;
        buf_put_string(&memo->text, event->rule);
        buf_add(&memo->text, out->data, out->len);
    }
    return (struct cursor){ memo->text.data + rule_size, memo->text.len - rule_size };
}

void audit_memo_free(struct audit_memo *memo)
{
    buf_free(&memo->text);
}

void audit_request(struct audit *audit, const struct audit_connection *connection,
                   const struct audit_request *event, struct audit_memo *memo)
{
    const struct method *method = find_method(event->method);
    if (event->outcome == AUDIT_REFUSED) {
        refuse_request(audit, connection, event, method);
        return;
    }
    struct cursor start = request_start(audit, connection, event, &method->activity, memo);
    buf_add(&audit->log.batch, start.data, start.len);
    put_request(&audit->log.batch, method, event);
    audit_log_end_event(&audit->log.batch);
}

bool audit_commit(struct audit *audit)
{
    return audit_log_commit(&audit->log);
}

json_t *audit_refusals(const struct audit *audit)
{
    return tally_to_json(&audit->tally);
}

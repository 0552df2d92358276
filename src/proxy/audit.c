/* What all events share: OCSF's base, and its profiles `host` and `security_control`.
 * docs/audit.md lists the classes and the main members. */
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "proxy/audit_event.h"

static const char *const outcomes[] = {
    [AUDIT_ALLOWED] = ",\"severity_id\":1,\"action_id\":1,\"action\":\"Allowed\","
                      "\"disposition_id\":1,\"disposition\":\"Allowed\"",
    [AUDIT_TOLERATED] = ",\"severity_id\":2,\"action_id\":1,\"action\":\"Allowed\","
                        "\"disposition_id\":17,\"disposition\":\"Logged\"",
    [AUDIT_REFUSED] = ",\"severity_id\":3,\"action_id\":2,\"action\":\"Denied\","
                      "\"disposition_id\":2,\"disposition\":\"Blocked\",\"status_id\":2",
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

void event_put_bounded(struct buf *out, const char *before, struct cursor text, size_t most)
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

void event_put_text(struct buf *out, const char *before, const char *text)
{
    event_put_bounded(out, before, (struct cursor){ text, strnlen(text, EVENT_MAX_TEXT + 1) },
                      EVENT_MAX_TEXT);
}

void event_put_number(struct buf *out, const char *before, uint64_t value)
{
    buf_add_text(out, before);
    audit_put_number(out, value);
}

void event_put_file(struct buf *out, const char *path)
{
    event_put_text(out, ",\"file\":{\"type_id\":0,\"name\":", path_name(path));
    event_put_text(out, ",\"path\":", path);
    buf_add_text(out, "}");
}

static void begin_in(struct buf *out, const struct audit *audit, const struct activity *activity,
                     enum audit_outcome outcome, const char *rule, const char *layer,
                     const char *reason)
{
    event_put_number(out, "{\"class_uid\":", activity->class);
    event_put_number(out, ",\"category_uid\":", activity->class / 1000);
    event_put_number(out, ",\"activity_id\":", activity->id);
    event_put_text(out, ",\"activity_name\":", activity->name);
    event_put_number(out, ",\"type_uid\":", activity->class * 100 + activity->id);
    buf_add_text(out, outcomes[outcome]);
    if (reason)
        event_put_text(out, ",\"status_detail\":", reason);
    event_put_text(out, ",\"firewall_rule\":{\"name\":", rule);
    event_put_text(out, ",\"category\":", layer);
    buf_add_text(out, "}");
    buf_add(out, audit->source.data, audit->source.len);
}

static void announce_rotation(struct buf *event, void *audit)
{
    static const struct activity rotate = { 1008, 5, "Rotate" };
    begin_in(event, audit, &rotate, AUDIT_ALLOWED, AUDIT_FAILURE_RULE, "default",
             "the log keeps within its budget by dropping its oldest events");
    buf_add_text(event, ",\"actor\":{\"app_name\":\"cordon\"},\"log_name\":\"audit\"");
}

struct audit *audit_new(int fd, const struct audit_source *source)
{
    struct audit *audit = xnew(struct audit);
    audit->log = (struct audit_log){ { .fds = { fd, -1 } }, announce_rotation, audit };

    struct buf *out = &audit->source;
    event_put_text(out,
                   ",\"device\":{\"type_id\":99,\"type\":\"Sandbox\",\"name\":", source->sandbox);
    event_put_text(out, ",\"uid\":", source->identity);
    audit->lasting = out->len;
    audit_revise(audit, source);
    return audit;
}

void audit_revise(struct audit *audit, const struct audit_source *source)
{
    struct buf *out = &audit->source;
    audit->policy = source->policy;
    audit->revision = source->revision;
    out->len = audit->lasting;
    event_put_text(out, "},\"policy\":{\"uid\":", source->digest);
    event_put_number(out, ",\"version\":\"", source->revision);
    buf_add_text(out, "\"}");
}

unsigned audit_revision(const struct audit *audit)
{
    return audit->revision;
}

const char *audit_layer(const struct audit *audit, const char *rule)
{
    return audit->policy ? policy_rule_layer(audit->policy, rule) : "default";
}

char *audit_cite(const struct audit *audit, const char *rule)
{
    scoped_free char *shown = text_escaped(rule);
    return xasprintf("rule %s, layer %s, revision %u", shown, audit_layer(audit, rule),
                     audit->revision);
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

void audit_rotate_with(struct audit *audit, int second_fd, off_t budget)
{
    audit->log.files.fds[1] = second_fd;
    audit->log.files.budget = budget;
}

json_t *audit_head(struct audit *audit)
{
    struct chain_link head = segments_head(&audit->log.files);
    return chain_link_to_json(&head);
}

void audit_end(struct audit *audit)
{
    audit_log_flush(&audit->log);
    segments_release(&audit->log.files);
}

struct buf *event_begin(struct audit *audit, const struct activity *activity,
                        enum audit_outcome outcome, const char *rule, const char *reason)
{
    struct buf *out = &audit->event;
    out->len = 0;
    begin_in(out, audit, activity, outcome, rule, audit_layer(audit, rule), reason);
    return out;
}

struct buf *event_begin_refusal(struct audit *audit, const struct activity *activity,
                                const struct tally_entry *entry)
{
    audit->event.len = 0;
    begin_in(&audit->event, audit, activity, AUDIT_REFUSED, entry->rule, entry->layer,
             entry->reason);
    return &audit->event;
}

size_t event_put_actor(struct buf *out, const struct actor *actor)
{
    if (!actor)
        return out->len;
    const char *program = actor->programs.len > 0 ? actor->programs.items[0] : "";
    event_put_text(out, ",\"actor\":{\"process\":{\"name\":", path_name(program));
    event_put_file(out, program);
    size_t key_len = out->len;
    event_put_number(out, ",\"pid\":", actor->pid);
    buf_add_text(out, "}}");
    return key_len;
}

void event_refused(struct audit *audit, const struct actor *actor, struct tally_entry *entry)
{
    if (entry->remedy) {
        event_put_text(&audit->event, ",\"unmapped\":{\"remedy\":", entry->remedy);
        buf_add_text(&audit->event, "}");
    }
    size_t key_len = event_put_actor(&audit->event, actor);
    audit_log_refused(&audit->log, &audit->event, key_len);
    entry->layer = entry->layer ?: audit_layer(audit, entry->rule);
    entry->revision = audit->revision;
    tally_add(&audit->tally, entry);
}

bool event_finish(struct audit *audit, enum audit_outcome outcome, const struct actor *actor,
                  struct tally_entry *entry)
{
    if (outcome == AUDIT_REFUSED) {
        event_refused(audit, actor, entry);
        return true;
    }
    event_put_actor(&audit->event, actor);
    return audit_log_allowed(&audit->log, &audit->event);
}

bool memo_fits(const struct audit *audit, const struct audit_memo *memo,
               const struct audit_request *request, unsigned activity)
{
    return !request->reason && memo->activity == activity && memo->revision == audit->revision &&
           strcmp(memo->text.data, request->rule) == 0;
}

void memo_keep(const struct audit *audit, struct audit_memo *memo,
               const struct audit_request *request, unsigned activity)
{
    memo->activity = request->reason ? 0 : activity;
    memo->revision = audit->revision;
    memo->text.len = 0;
    buf_put_string(&memo->text, request->rule);
    buf_add(&memo->text, audit->event.data, audit->event.len);
}

struct buf *memo_replay(struct audit *audit, const struct audit_memo *memo)
{
    size_t rule_size = strlen(memo->text.data) + 1;
    buf_add(&audit->log.batch, memo->text.data + rule_size, memo->text.len - rule_size);
    return &audit->log.batch;
}

void audit_memo_free(struct audit_memo *memo)
{
    buf_free(&memo->text);
}

bool audit_commit(struct audit *audit)
{
    return audit_log_commit(&audit->log);
}

json_t *audit_refusals(const struct audit *audit)
{
    return tally_to_json(&audit->tally);
}

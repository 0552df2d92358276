#include "protocol/hearing.h"

#include <sys/param.h>

#include "base/alloc.h"

enum {
    MAX_QUOTED = 200,
};

void judgement_free(struct judgement *judgement)
{
    struct judge_state *state = judgement->state;
    if (state) {
        target_free(&state->target);
        buf_free(&state->replacement);
        buf_free(&state->upgrade);
        buf_free(&state->parameters);
        buf_free(&state->decoded);
        classification_free(&state->found);
    }
    free(state);
    *judgement = (struct judgement){ 0 };
}

void judgement_adopt(struct judgement *kept, const struct judgement *fresh)
{
    kept->rule = fresh->rule;
    kept->layer = fresh->layer;
    kept->matcher = fresh->matcher;
    kept->options = fresh->options;
    kept->state->withheld = fresh->state->withheld; /* each route numbers its own ceilings */
}

struct judge_state *hearing_begin(struct judgement *judgement, enum protocol protocol,
                                  const struct http_head *head, const char *rule)
{
    struct judge_state *state = judgement->state = judgement->state ?: xnew(struct judge_state);
    classification_expect(&state->found, protocol, head);
    judgement->outcome = JUDGE_ALLOW;
    judgement->audited = false;
    judgement->rule = rule;
    judgement->overruled_status = 0;
    judgement->replacement = (struct cursor){ 0 };
    judgement->layer = judgement->code = judgement->reason = judgement->hint = NULL;
    judgement->matcher = NULL;
    judgement->protocol = protocol;
    judgement->target = judgement->subject = (struct cursor){ "", 0 };
    judgement->operation = head ? head->method : (struct cursor)CURSOR_OF("WEBSOCKET_TEXT");
    return state;
}

static void give_reason(struct judgement *judgement)
{
    const struct error *why = &judgement->state->why;
    judgement->code = why->code;
    judgement->reason = why->message;
    judgement->hint = why->hint[0] ? why->hint : NULL;
}

bool hearing_refuse(struct judgement *judgement, unsigned status)
{
    give_reason(judgement);
    judgement->outcome = JUDGE_DENY;
    judgement->audited = false;
    judgement->status = status;
    return false;
}

bool hearing_refuse_size(struct judgement *judgement, const char *what, const char *hint)
{
    error_set(&judgement->state->why, "body_too_large",
              "the %s is longer than the %zu bytes that are read", what, judgement->body_limit);
    error_set_hint(&judgement->state->why, "%s", hint);
    return hearing_refuse(judgement, 413);
}

void hearing_blame(struct judgement *judgement, const char *phrase)
{
    struct cursor name = judgement->operation, subject = judgement->subject;
    error_set(&judgement->state->why, "request_denied", "%.*s%s%.*s %s",
              (int)MIN(name.len, MAX_QUOTED), name.data, subject.len ? " " : "",
              (int)MIN(subject.len, MAX_QUOTED), subject.data ?: "", phrase);
    give_reason(judgement);
}

/* What followed any switch but to WebSocket could not be judged. */
bool hearing_check_switch(struct judgement *judgement, const struct http_head *head)
{
    bool refused = http_text_is(head->method, "CONNECT");
    for (size_t i = 0; i < head->field_count; i++)
        if (http_text_is(head->fields[i].name, "upgrade"))
            refused |= !http_text_is(head->fields[i].value, "websocket") ||
                       !cursor_is(head->method, "GET") || head->chunked || head->content_length > 0;
    if (!refused)
        return true;
    error_set(&judgement->state->why, "upgrade_refused",
              "an inspected endpoint takes no CONNECT, and no upgrade but to WebSocket");
    error_set_hint(&judgement->state->why,
                   "Allow the endpoint as a tunnel, without `protocol` or a provider.");
    return hearing_refuse(judgement, 403);
}

bool hearing_read_target(struct judgement *judgement, struct cursor raw, bool allow_encoded_slash)
{
    struct target *target = &judgement->state->target;
    target_free(target);
    if (!target_canonicalize(raw, allow_encoded_slash, target, &judgement->state->why))
        return hearing_refuse(judgement, 400);
    judgement->target = target->text;
    judgement->subject = target->path;
    return true;
}

bool hearing_classify(struct judgement *judgement, const struct classify_input *input)
{
    return classify(input, &judgement->state->found, &judgement->state->why) ||
           hearing_refuse(judgement, judgement->state->found.status ?: 400);
}

void judge_overrule(struct judgement *judgement, const char *rule, const struct error *why)
{
    judgement->state->why = *why;
    judgement->rule = rule;
    judgement->layer = NULL;
    judgement->matcher = NULL;
    hearing_refuse(judgement, judgement->overruled_status ?: 403);
}

void judge_write_refusal(const struct judgement *judgement, const char *layer, uint64_t revision,
                         struct buf *out)
{
    struct refusal refusal = { judgement->code,  judgement->reason, judgement->hint,
                               judgement->rule,  revision,          layer,
                               judgement->status };
    classify_write_refusal(&judgement->state->found, &refusal, out);
}

const struct operation *judge_operations(const struct judgement *judgement, size_t *ret_count)
{
    *ret_count = judgement->state->found.count;
    return judgement->state->found.operations;
}

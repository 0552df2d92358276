/* A revision applies to what is under way. A request that has gone on is judged again, apart from
 * its first judgement, into which its head and its record still point. */
#include "proxy/pipeline/exchange.h"

static bool same_options(const struct endpoint_options *a, const struct endpoint_options *b)
{
    bool same = a->websocket_rewrite == b->websocket_rewrite && a->redact == b->redact &&
                a->body_rewrite == b->body_rewrite && a->signing == b->signing &&
                a->provider_count == b->provider_count;
    for (size_t i = 0; same && i < a->provider_count; i++)
        same = strcmp(a->providers[i], b->providers[i]) == 0;
    return same;
}

/* Also if something else goes to the server in its place. */
static bool is_refused(const struct judgement *judgement)
{
    return judgement->code && !judgement->audited;
}

/* In the protocol's own shape, as if that had been its first judgement. */
static void refuse_as(struct exchange *exchange, struct judgement *fresh)
{
    struct judgement first = exchange->judgement;
    exchange->judgement = *fresh;
    refuse_as_judged(exchange);
    exchange->judgement = first;
}

static void hear_again(struct exchange *exchange)
{
    const struct conversation_config *config = &exchange->conversation->config;
    scoped_judgement struct judgement fresh = { 0 };
    struct http_head head = exchange->head;
    struct cursor body = request_judged_body(exchange);
    struct petition petition = exchange->petition;
    petition.head = &head;
    petition.again = true;
    petition.judgement = &fresh;
    head.target = exchange->path; /* as it was before any secret went in */
    config->ops->judge(config->owner, &petition);
    if (fresh.outcome == JUDGE_NEED_BODY && exchange->request.judged_body) {
        petition.body = &body;
        config->ops->judge(config->owner, &petition);
    }

    bool unchanged = same_options(&exchange->judgement.options, &fresh.options);
    bool newly_refused = is_refused(&fresh) && !is_refused(&exchange->judgement);
    judgement_adopt(&exchange->judgement, &fresh);
    if (fresh.outcome == JUDGE_ALLOW && unchanged && !newly_refused)
        return;
    if (fresh.outcome == JUDGE_DENY) {
        refuse_as(exchange, &fresh);
        return;
    }
    struct error why;
    if (newly_refused)
        error_set(&why, fresh.code, "%s", fresh.reason);
    else
        error_set(&why, "policy_changed", "a new revision treats this request differently");
    error_set_hint(&why, "The policy changed while it was under way.");
    refuse_with_error(exchange, 403, &why);
}

void conversation_revise(struct conversation *conversation, const char *rule)
{
    conversation->config.rule = rule;
    for (struct exchange *exchange = LIST_FIRST(&conversation->exchanges), *next; exchange;
         exchange = next) {
        next = LIST_NEXT(exchange, link);
        if (exchange->stage == EXCHANGE_HOLDING)
            request_judge_head(exchange);
        else if (exchange->stage != EXCHANGE_DISCARDING)
            hear_again(exchange);
        else
            exchange->judgement.rule = NULL;
        exchange_settle(exchange);
    }
}

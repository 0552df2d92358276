#include "proxy/pipeline/exchange.h"

/* One write stores every event of the turn, and only then does any of those requests go on. */
bool pipeline_commit(struct pipeline *pipeline)
{
    bool stored = audit_commit(pipeline->audit);
    for (struct exchange *exchange; (exchange = TAILQ_FIRST(&pipeline->recording));) {
        exchange_enqueue(exchange, NULL);
        request_recorded(exchange, stored);
    }
    return stored;
}

static void commit(void *pipeline)
{
    pipeline_commit(pipeline);
}

struct pipeline *pipeline_new(struct event_base *loop, struct audit *audit)
{
    struct pipeline *pipeline = xnew(struct pipeline);
    turn_init(&pipeline->turn, loop);
    pipeline->audit = audit;
    pipeline->commit = (struct task){ commit, pipeline };
    pipeline->spares_due.task = (struct task){ exchange_free_spares, pipeline };
    TAILQ_INIT(&pipeline->recording);
    TAILQ_INIT(&pipeline->spares);
    return pipeline;
}

void pipeline_free(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    exchange_free_spares(pipeline);
    turn_close(&pipeline->turn);
    free(pipeline);
}

void pipeline_set_keyring(struct pipeline *pipeline, const struct keyring *keyring)
{
    struct conversation *conversation;
    struct error err;
    error_set(&err, "provider_disabled",
              "a provider that this request needs is disabled or removed");
    error_set_hint(&err, "Outside the sandbox, see `cordon provider list`.");
    pipeline->keyring = keyring;
    LIST_FOREACH (conversation, &pipeline->conversations, link) {
        for (struct exchange *exchange = LIST_FIRST(&conversation->exchanges), *next; exchange;
             exchange = next) {
            next = LIST_NEXT(exchange, link);
            if (exchange->stage != EXCHANGE_DISCARDING && rewrite_is_revoked(&exchange->rewrite)) {
                refuse_with_error(exchange, 403, &err);
                exchange_settle(exchange);
            }
        }
    }
}

bool pipeline_charge(struct pipeline *pipeline, size_t bytes)
{
    if (bytes > PIPELINE_MAX_HELD - pipeline->held)
        return false;
    pipeline->held += bytes;
    return true;
}

void pipeline_discharge(struct pipeline *pipeline, size_t bytes)
{
    pipeline->held -= bytes;
}
